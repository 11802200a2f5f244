"""The changes that move routes and send no route event."""

import pytest
from scapy.layers.inet6 import ICMPv6ND_NS, IPv6ExtHdrDestOpt
from support.commands import eventually
from support.twins import FAR, FAR_PREFIX, address, frame, hop, ip, udp, via

both_families = pytest.mark.parametrize("v", [4, 6])
DEFAULT = hop("out0", 2)


@both_families
@pytest.mark.parametrize("skip_notify", [0, 1])
def test_a_link_goes_down_and_its_routes_do_not_come_back(twins, v, skip_notify):
    twins.sysctl("ipv6/route/skip_notify_on_dev_down", skip_notify, silent=True)
    twins.ip(f"route add {FAR_PREFIX[v]} {via(v, 'out1', 2)}")
    twins.ip("link set out1 down")
    twins.check(udp(v), "xdp", to=DEFAULT)
    twins.check(udp(v, address(v, "out1", 2)), "xdp", to=DEFAULT)
    twins.ip("link set out1 up")
    twins.check(udp(v), "xdp", to=DEFAULT)


@both_families
def test_a_flap_that_is_over_before_the_daemon_looks(twins, v):
    twins.ip(f"route add {FAR_PREFIX[v]} {via(v, 'out1', 2)}")
    twins.run("printf 'link set out1 down\\nlink set out1 up\\n' | ip -batch -")
    twins.check(udp(v), "xdp", to=DEFAULT)


@both_families
def test_a_link_is_deleted(twins, v):
    twins.ip(f"route add {FAR_PREFIX[v]} {via(v, 'out1', 2)}", "link delete out1")
    twins.check(udp(v), "xdp", to=DEFAULT)
    twins.check(udp(v, address(v, "out1", 1)), "xdp", to=DEFAULT)


def test_a_link_with_only_its_own_routes_costs_no_dump(twins):
    dumps = twins.status()["dumps"]
    twins.ip("link set out1 down")
    twins.check(udp(4, address(4, "out1", 255)), "xdp", to=DEFAULT)
    twins.check(udp(4, address(4, "out1", 1)), "stack", "local")
    twins.ip("link set out1 up", "neighbour add 198.18.3.2 lladdr 02:00:00:00:03:02 dev out1")
    twins.check(udp(4, address(4, "out1", 2)), "xdp", to=hop("out1", 2))
    assert twins.status()["dumps"] == dumps


def test_the_last_address_is_removed(twins):
    twins.ip(*(f"route add {FAR_PREFIX[v]} {via(v, 'out1', 2)}" for v in (4, 6)))
    twins.ip("address delete 198.18.3.1/24 dev out1", "address delete 2001:2:0:3::1/64 dev out1")
    twins.check(udp(4), "xdp", to=DEFAULT)
    twins.check(udp(6), "xdp", to=hop("out1", 2))


def test_an_address_is_removed_and_another_remains(twins):
    twins.ip(f"route add {FAR_PREFIX[4]} {via(4, 'out1', 2)}", "address add 10.0.0.1/24 dev out1")
    twins.ip("address delete 198.18.3.1/24 dev out1")
    twins.check(udp(4), "xdp", to=hop("out1", 2))


@both_families
def test_the_preferred_source_is_removed(twins, v):
    twins.ip(f"route add {FAR_PREFIX[v]} {via(v, 'out1', 2)} src {address(v, 'side0', 1)}")
    twins.ip(f"address delete {address(v, 'side0', 1)}/{24 if v == 4 else 64} dev side0")
    twins.check(udp(v), "xdp", to=DEFAULT if v == 4 else hop("out1", 2))


@both_families
def test_carrier_loss_fails_over_only_when_asked(twins, v):
    twins.ip(
        f"route add {FAR_PREFIX[v]} {via(v, 'out1', 2)} metric 1",
        f"route add {FAR_PREFIX[v]} {via(v, 'out0', 3)} metric 2",
    )
    twins.ip("link set out1 down", far_side=True)
    twins.check(udp(v), "stack", "link_down", to=None)
    for scope in ("out1", "all"):
        twins.sysctl(f"ipv{v}/conf/{scope}/ignore_routes_with_linkdown", 1)
        twins.check(udp(v), "xdp", to=hop("out0", 3))
        twins.sysctl(f"ipv{v}/conf/{scope}/ignore_routes_with_linkdown", 0)
        twins.check(udp(v), "stack", "link_down", to=None)
    twins.sysctl(f"ipv{v}/conf/all/ignore_routes_with_linkdown", 1)
    twins.ip("link set out1 up", far_side=True)
    twins.check(udp(v), "xdp", to=hop("out1", 2))


@pytest.mark.parametrize("compat", [0, 1])
@both_families
class TestNexthopObjects:
    @pytest.fixture(autouse=True)
    def route(self, twins, v, compat):
        twins.sysctl("ipv4/nexthop_compat_mode", compat)
        twins.ip(
            f"nexthop add id 1 {via(v, 'out1', 2)} dev out1", f"route add {FAR_PREFIX[v]} nhid 1"
        )
        twins.check(udp(v), "xdp", to=hop("out1", 2))

    def test_replaced(self, twins, v):
        twins.ip(f"nexthop replace id 1 {via(v, 'out0', 4)} dev out0")
        twins.check(udp(v), "xdp", to=hop("out0", 4))
        twins.ip(f"-{v} nexthop replace id 1 blackhole")
        twins.check(udp(v), "stack", to=None)
        twins.ip(f"nexthop replace id 1 {via(v, 'out1', 5)} dev out1")
        twins.check(udp(v), "xdp", to=hop("out1", 5))
        twins.ip(f"route delete {FAR_PREFIX[v]}")
        twins.check(udp(v), "xdp", to=DEFAULT)

    def test_deleted(self, twins, v):
        twins.ip("nexthop delete id 1", f"nexthop add id 1 {via(v, 'out1', 3)} dev out1")
        twins.check(udp(v), "xdp", to=DEFAULT)

    def test_carrier_lost(self, twins, v):
        twins.ip("link set out1 down", far_side=True)
        twins.ip("link set out1 up", far_side=True)
        twins.check(udp(v), "xdp", to=DEFAULT)

    def test_without_a_gateway(self, twins, v):
        twins.ip(
            f"-{v} nexthop replace id 1 dev out1",
            f"neighbour add {FAR[v]} lladdr 02:00:00:00:03:07 dev out1",
        )
        twins.check(udp(v), "xdp", to=hop("out1", 7))


def test_the_ipv6_mtu_of_an_interface_is_polled(twins):
    twins.up(survey_seconds=0.05)
    twins.sysctl("ipv6/conf/out0/mtu", 1300)
    eventually(lambda: twins.send(udp(6, size=1301))[1][0] == "stack")
    twins.check(udp(6, size=1301), "stack", "too_big", to=hop("in0", 2))
    twins.check(udp(4, size=1301), "xdp")


@pytest.mark.parametrize("setting", ["accept_local", "route_localnet"])
def test_settings_for_packets_that_always_go_to_the_stack(twins, setting):
    twins.sysctl(f"ipv4/conf/all/{setting}", 1)
    twins.check(udp(4, src=address(4, "out1", 1)), "stack", "own_source")
    twins.check(udp(4, src="127.0.0.1"), "stack", "special_address")


def test_a_proxied_neighbour(twins):
    twins.sysctl("ipv6/conf/all/proxy_ndp", 1)
    twins.ip(f"neighbour add proxy {FAR[6]} dev in0")
    for packet in (ip(6, hlim=255), ip(6, hlim=9), ip(6, hlim=255) / IPv6ExtHdrDestOpt()):
        outputs, counted = twins.send(frame(packet / ICMPv6ND_NS(tgt=FAR[6])))
        assert counted == ("stack", "inspected")
        assert DEFAULT not in [output.hop for output in outputs]
    twins.check(udp(6), "xdp", to=DEFAULT)


def test_the_interface_gets_another_mac(twins):
    twins.ip("link set out0 address 02:00:00:00:02:77")
    twins.check(udp(4), "stack", "no_neighbour", to=None)
    twins.ip("neighbour replace 198.18.2.2 lladdr 02:00:00:00:02:02 dev out0")
    (output,) = twins.check(udp(4, "192.0.2.1"), "xdp", to=DEFAULT)
    assert output.data[6:12].hex(":") == "02:00:00:00:02:77"
