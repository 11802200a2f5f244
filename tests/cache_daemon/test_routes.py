"""Choosing the route that Linux chooses, among all the kinds that it has."""

import pytest
from support.commands import eventually
from support.twins import FAR, FAR_PREFIX, address, hop, udp, via

both_families = pytest.mark.parametrize("v", [4, 6])
DEFAULT = hop("out0", 2)


@both_families
def test_longest_prefix_and_withdrawal(twins, v):
    twins.ip(
        f"route add {FAR_PREFIX[v]} {via(v, 'out1', 2)}", f"route add {FAR[v]} {via(v, 'out1', 3)}"
    )
    twins.check(udp(v), "xdp", to=hop("out1", 3))
    twins.ip(f"route delete {FAR[v]}")
    twins.check(udp(v), "xdp", to=hop("out1", 2))
    twins.ip(f"route delete {FAR_PREFIX[v]}")
    twins.check(udp(v), "xdp", to=DEFAULT)
    twins.ip(f"-{v} route delete default")
    twins.check(udp(v), "stack", "no_route", to=hop("in0", 2))


@both_families
def test_the_lowest_metric_wins_and_the_next_takes_over(twins, v):
    for metric in (3, 2, 4):
        twins.ip(f"route add {FAR_PREFIX[v]} {via(v, 'out1', metric)} metric {metric}")
    for metric in (2, 3, 4):
        twins.check(udp(v), "xdp", to=hop("out1", metric))
        twins.ip(f"route delete {FAR_PREFIX[v]} metric {metric}")


@both_families
def test_replace(twins, v):
    for host in (2, 3):
        twins.ip(f"route replace {FAR_PREFIX[v]} {via(v, 'out1', host)}")
        twins.check(udp(v), "xdp", to=hop("out1", host))
    twins.ip(f"route delete {FAR_PREFIX[v]}")
    twins.check(udp(v), "xdp", to=DEFAULT)


def test_a_tos_route(twins):
    twins.ip(f"route add {FAR_PREFIX[4]} tos 0x10 {via(4, 'out1', 2)}")
    for tos in (0, 0x10, 0x13, 0x30):
        twins.check(udp(4, tos=tos), "stack", "special_route")


@pytest.mark.parametrize(("verb", "winner"), [("append", 2), ("prepend", 3)])
def test_ipv4_ties_are_ordered_and_not_ecmp(twins, verb, winner):
    prefix = FAR_PREFIX[4]
    twins.ip(
        f"route add {prefix} {via(4, 'out1', 2)}", f"route {verb} {prefix} {via(4, 'out1', 3)}"
    )
    twins.check(udp(4), "stack", "special_route", to=hop("out1", winner))
    twins.ip(f"route delete {prefix} {via(4, 'out1', winner)}")
    twins.check(udp(4), "xdp", to=hop("out1", 5 - winner))


def test_replacing_one_of_a_tie_is_settled_by_a_dump(twins):
    prefix = FAR_PREFIX[4]
    twins.ip(*(f"route append {prefix} {via(4, 'out1', host)}" for host in (2, 3)))
    twins.ip(f"route replace {prefix} {via(4, 'out1', 4)}")
    twins.check(udp(4), "stack", to=hop("out1", 4))
    twins.ip(f"route delete {prefix} {via(4, 'out1', 4)}")
    twins.check(udp(4), "stack", to=hop("out1", 3))
    eventually(lambda: twins.send(udp(4))[1][0] == "xdp")
    twins.check(udp(4), "xdp", to=hop("out1", 3))


def test_ipv6_replace_beside_a_device_route(twins):
    prefix = FAR_PREFIX[6]
    twins.ip(f"route add {prefix} dev out0", f"route append {prefix} {via(6, 'out1', 2)}")
    twins.ip(f"route replace {prefix} {via(6, 'out1', 3)}")
    twins.check(udp(6), "stack", "special_route")


def test_ipv4_through_an_ipv6_next_hop(twins):
    twins.ip(f"route add {FAR_PREFIX[4]} via inet6 {address(6, 'out1', 4)} dev out1")
    twins.check(udp(4), "xdp", to=hop("out1", 4))


def test_a_link_local_gateway(twins):
    twins.ip(
        "neighbour add fe80::4 lladdr 02:00:00:00:03:04 dev out1",
        "neighbour add fe80::4 lladdr 02:00:00:00:02:04 dev out0",
        f"route add {FAR_PREFIX[6]} via fe80::4 dev out1",
    )
    twins.check(udp(6), "xdp", to=hop("out1", 4))


@both_families
@pytest.mark.parametrize("kind", ["blackhole", "unreachable", "prohibit", "throw"])
def test_routes_that_do_not_forward(twins, v, kind):
    twins.ip(f"route add {kind} {FAR_PREFIX[v]}")
    twins.check(udp(v), "stack", "special_route", to=None if kind == "blackhole" else hop("in0", 2))


@both_families
def test_the_table_named_default(twins, v):
    twins.ip(
        f"-{v} route delete default", f"route add {FAR_PREFIX[v]} {via(v, 'out1', 2)} table default"
    )
    twins.check(udp(v), "stack", "no_route", to=hop("out1" if v == 4 else "in0", 2))


def test_a_subnets_first_address_is_a_host_for_ipv4(twins):
    twins.ip("neighbour add 198.18.3.0 lladdr 02:00:00:00:03:00 dev out1")
    twins.check(udp(4, "198.18.3.0"), "xdp", to=hop("out1", 0))


@both_families
def test_a_short_local_route_over_a_longer_one(twins, v):
    twins.ip(f"route add {FAR[v]} {via(v, 'out1', 2)}", f"route add local {FAR_PREFIX[v]} dev lo")
    twins.check(udp(v), "stack", "local")
    twins.ip(f"-{v} rule add from {FAR[v]} table 7", f"-{v} rule delete from {FAR[v]} table 7")
    twins.check(udp(v), "stack", "local")
    if v == 4:
        twins.check(udp(4, "192.0.2.1", src="203.0.113.9"), "stack", "own_source", to=None)
    twins.ip(f"route delete local {FAR_PREFIX[v]} dev lo")
    twins.check(udp(v), "xdp", to=hop("out1", 2))


@both_families
def test_connected_hosts(twins, v):
    twins.check(udp(v, address(v, "out1", 4)), "xdp", to=hop("out1", 4))
    twins.check(udp(v, address(v, "out1", 9)), "stack", "no_neighbour", to=None)
    twins.check(udp(v, address(v, "side0", 2)), "stack", to=hop("side0", 2))
    twins.ip(f"route add {address(v, 'out1', 4)} {via(v, 'out0', 3)}")
    twins.check(udp(v, address(v, "out1", 4)), "xdp", to=hop("out0", 3))


@both_families
def test_a_route_out_of_an_interface_that_is_not_a_port(twins, v):
    twins.ip(f"route add {FAR_PREFIX[v]} {via(v, 'side0', 2)}")
    twins.check(udp(v), "stack", "slow_interface", to=hop("side0", 2))


@both_families
@pytest.mark.parametrize("lock", ["", "lock"])
def test_a_routes_mtu(twins, v, lock):
    twins.ip(f"route add {FAR_PREFIX[v]} {via(v, 'out1', 2)} mtu {lock} 1300")
    twins.check(udp(v, size=1300), "xdp", to=hop("out1", 2))
    twins.check(
        udp(v, size=1301, **({"flags": "DF"} if v == 4 else {})),
        "stack",
        "too_big",
        to=hop("in0", 2),
    )


@both_families
def test_encapsulation(twins, v):
    twins.ip(f"route add {FAR_PREFIX[v]} encap ip id 1 dst 192.0.2.1 {via(v, 'out1', 2)}")
    twins.check(udp(v), "stack", "special_route")


def test_an_ipv6_source_route_hides_the_plain_one(twins):
    twins.ip(
        f"route add {FAR_PREFIX[6]} {via(6, 'out1', 2)}",
        f"route add {FAR_PREFIX[6]} from 2001:db8:5::/48 {via(6, 'out1', 3)}",
    )
    twins.check(udp(6, src="2001:db8:5::1"), "stack", "special_route", to=hop("out1", 3))
    twins.check(udp(6), "stack", "special_route")


def test_an_expiring_route(twins):
    twins.ip(f"route add {FAR_PREFIX[6]} {via(6, 'out1', 2)} expires 1000")
    twins.check(udp(6), "stack", "special_route", to=hop("out1", 2))
    twins.ip(f"route append {FAR_PREFIX[6]} {via(6, 'out1', 2)} expires 1", may_fail=True)
    for side in (twins.ours, twins.linux):
        eventually(lambda side=side: side.exchange(bytes(udp(6)), "in0")[0].hop == DEFAULT)


@both_families
def test_no_failover_for_a_gateway_that_does_not_answer(twins, v):
    twins.ip(
        *(
            f"route add {FAR_PREFIX[v]} {via(v, 'out1', host)} metric {n}"
            for n, host in ((1, 9), (2, 2))
        )
    )
    twins.check(udp(v), "stack", "no_neighbour", to=None)


def test_back_out_of_the_same_interface_without_redirects(twins):
    twins.sysctl("ipv4/conf/in0/send_redirects", 0, silent=True)
    twins.check(udp(4, address(4, "in0", 3)), "stack", "icmp_redirect")
    twins.sysctl("ipv4/conf/all/send_redirects", 0, silent=True)
    twins.check(udp(4, address(4, "in0", 3)), "xdp", "tx", to=hop("in0", 3))
