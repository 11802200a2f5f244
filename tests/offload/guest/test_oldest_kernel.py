"""Under Linux 6.1, whose verifier knows less than later ones."""

import json
import time
from pathlib import Path

from support import nat
from support.controlled import CLONE, CONTROLLED, CPU, CUT, DEPTH, FLOOD, frame
from support.plain_veths import check_tcp_and_udp, plain_lab
from support.twins import Twins, address, hop, mac, udp

from hairpin import running
from hairpin_control.capture import Capture
from hairpin_control.events import PacketIn
from hairpin_daemon import client
from hairpin_daemon.client import Mode
from hairpin_p4.files import installed
from hairpin_traffic.sockets import packet_socket, receive_frame


def test_the_router_routes(twins):
    twins.ip("link add link out0 name v20 up type vlan id 20")
    twins.configure("v20", 20)
    for v in (4, 6):
        twins.check(udp(v), "xdp", "redirect", to=hop("out0", 2))
        twins.check(udp(v, address(v, 20, 2)), "xdp", to=("out0", mac(20, 2)))
        tagged = udp(v, address(v, "in0", 2), address(v, 20, 2), into="out0", vlan=20)
        twins.check(tagged, "xdp", to=hop("in0", 2), into="out0")
    twins.check(udp(4, ttl=1), "stack", to=hop("in0", 2))


def test_a_gate_is_narrow_and_rp_filter_is_fast(twins):
    chain = "chain c { type filter hook forward priority 0; ip saddr 10.0.0.0/8 drop; }"
    twins.run(f"nft 'table ip t {{ {chain}; }}'")
    twins.sysctl("ipv4/conf/in0/rp_filter", 2)
    twins.check(udp(4, src="10.0.0.1"), "stack", "firewall", to=None)
    twins.check(udp(4), "xdp")


def test_each_shipped_program_attaches():
    with Twins.build() as twins:
        for path in installed("programs").glob("*.p4"):
            (port,) = twins.up(["in0"], program=path)["ports"]
            assert port["mode"] == "native", path


def test_the_balancer_attaches_with_a_table_of_connections():
    with Twins.build() as twins:
        for _ in range(2):
            status = twins.up(["in0"], program=Path(__file__).with_name("remembering.p4"))
            assert (status["ports"][0]["mode"], status["not_kept"]) == ("native", [])


def test_linuxs_errors_pass_through_the_nat():
    with nat.nat_lab() as lab:
        nat.start(lab)
        for way in ("out", "in"):
            nat.check_each_error(lab, way)


def test_the_router_on_untouched_veths():
    check_tcp_and_udp("router", "redirect")


def test_a_switch_on_untouched_veths():
    check_tcp_and_udp(Path(__file__).with_name("crossover.p4"), "redirect")


def test_a_switch_makes_copies():
    for mode in (Mode.NATIVE, Mode.GENERIC):
        with plain_lab(is_routed=False) as lab:
            lab.set_mtu(9000)
            lab.up(program=Path(__file__).with_name("hub.p4"), mode=mode)
            with lab.router.entered():
                running().set_multicast_group(1, [0, 1])
                running().set_clone_session(1, port=1, max_length=64)
            with packet_socket(lab.right, "eth0") as tap, lab.datagrams() as arrives:
                for size in (100, 8000):
                    assert arrives(size)
                    clone, whole = receive_frame(tap), receive_frame(tap)
                    assert clone == whole[:64]
            assert lab.counters() == {("xdp", "multicast"): 2}
            lab.down()
            assert "clsact" not in lab.router.run("tc", "qdisc")


def test_what_an_old_kernel_cannot_redirect_is_left_to_it():
    """It does not say which drivers take XDP frames, and redirects none that spans buffers."""
    with plain_lab(is_routed=True) as lab, lab.datagrams() as arrives:
        lab.set_mtu(9000)
        lab.up()
        assert arrives(100)
        assert arrives(8000)
        assert lab.counters() == {("xdp", "redirect"): 1, ("stack", "slow_interface"): 1}

        lab.down()
        lab.router.ip(
            "address flush dev out0",
            f"link add over link out0 address {mac(2, 1)[:-1]}9 up type macvlan",
            f"address add {address(4, 2, 1)}/24 dev over",
            f"neighbour add {address(4, 2, 2)} lladdr {mac(2, 2)} dev over",
        )
        lab.settle()
        lab.up(["in0", "over"])
        assert arrives(100)
        assert lab.counters() == {("stack", "slow_interface"): 1}


def test_a_switch_has_a_cpu_port_and_netem_and_is_captured():
    with (
        plain_lab(is_routed=False) as lab,
        lab.router.entered(),
        packet_socket(lab.left, "eth0") as left,
        packet_socket(lab.right, "eth0") as right,
    ):
        right.settimeout(60)
        lab.set_mtu(9000)
        lab.up(program=CONTROLLED, cpu_port=CPU)
        running().set_multicast_group(1, [1])
        running().set_clone_session(1, port=CPU)
        _check_the_cpu_port(left, right)
        _check_netem(lab, left, right)


def _check_the_cpu_port(left, right):
    jumbo = frame(CLONE, length=9000)
    with running().subscribe("packet_in") as events, Capture() as capture:
        left.send(frame(CUT, 3))
        assert events.take(60) == [PacketIn(bytes([0, CUT, 3]))]
        client.request("packet_out", packets=[(bytes([CLONE]) + jumbo).hex()])
        assert (receive_frame(right), events.take(60)) == (jumbo, [PacketIn(b"\0" + jumbo)])
        assert [(seen.interface, seen.direction, seen.length) for seen in capture.finish()] == [
            ("in0", "in", 60),
            ("cpu", "out", 3),
            ("cpu", "in", 9001),
            ("cpu", "out", 9001),
            ("out0", "out", 9000),
        ]


def _check_netem(lab, left, right):
    def netem(settings):
        lab.router.run("tc", *f"qdisc replace dev out0 root netem {settings}".split())
        lab.status()

    netem("delay 2s")
    start = time.monotonic()
    for order, length in ((1, 60), (FLOOD, 60), (1, 9000)):
        left.send(frame(order, DEPTH, length=length))
    assert [receive_frame(right)[11] for _ in range(3)] == [0, 1, 2]
    assert time.monotonic() - start >= 2

    netem("loss 50%")
    for _ in range(200):
        left.send(frame(1))
    netem("loss 0%")
    left.send(frame(1, 1))
    arrived = len(list(iter(lambda: receive_frame(right), frame(1, 1))))
    qdisc, *_ = json.loads(lab.router.run("tc", "-s", "-j", "qdisc", "show", "dev", "out0"))
    assert 40 < arrived == 200 - qdisc["drops"] < 160
