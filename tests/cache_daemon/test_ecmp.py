"""Multipath routes. Which of Linux's live next hops a flow is given is ours to choose."""

from collections import Counter

import pytest
from support.twins import FAR, FAR_PREFIX, address, hop, mac, udp, via

from hairpin_traffic.streams import udp_frames

both_families = pytest.mark.parametrize("v", [4, 6])
FLOWS = 4000
A, B, C = hop("out0", 3), hop("out0", 4), hop("out1", 2)


def spread(twins, v):
    """The hop of each of many flows, all of which must be fast."""
    frames = [
        frame.hex()
        for n in range(FLOWS // 100)
        for frame in udp_frames(
            mac("in0", 1),
            f"10.0.{n}.1" if v == 4 else f"2001:db8:{n:x}::1",
            [FAR[v].removesuffix("77") + str(host) for host in range(100)],
        )
    ]
    results = twins.ask("probe", port="in0", packets=frames)["results"]
    assert {each["tier"] for each in results} == {"xdp"}
    return [(each["port"], bytes.fromhex(each["packet"][:12]).hex(":")) for each in results]


def assert_shares(hops, weights):
    shares = {each: count / FLOWS for each, count in Counter(hops).items()}
    total = sum(weights.values())
    assert shares == pytest.approx(
        {each: weight / total for each, weight in weights.items()}, abs=0.03
    )


def add_three_legs(twins, v):
    legs = f"nexthop {via(v, 'out0', 3)} weight 1 nexthop {via(v, 'out0', 4)} weight 2"
    twins.ip(f"route add {FAR_PREFIX[v]} {legs} nexthop {via(v, 'out1', 2)} weight 5")


@both_families
def test_weights_hold_and_the_bytes_are_linuxs(twins, v):
    add_three_legs(twins, v)
    assert_shares(spread(twins, v), {A: 1, B: 2, C: 5})
    (ours,), counted = twins.send(udp(v))
    (linux,) = twins.linux.exchange(bytes(udp(v)), "in0")
    assert (counted[0], ours.data[12:]) == ("xdp", linux.data[12:])
    assert ours.hop in (A, B, C)
    assert ours.data[6:12].hex(":") == mac(ours.interface, 1)


@both_families
def test_a_flow_keeps_its_hop(twins, v):
    add_three_legs(twins, v)
    variants = [udp(v, size=size, dport=size) for size in range(64, 80)]
    assert len({twins.send(packet)[0][0].hop for packet in variants}) == 1
    before = spread(twins, v)
    twins.up()
    assert spread(twins, v) == before


@both_families
@pytest.mark.parametrize("far_side", [False, True], ids=["link down", "carrier lost"])
def test_a_dead_leg_is_dropped_and_moves_only_its_own_flows(twins, v, far_side):
    twins.sysctl("ipv6/conf/all/keep_addr_on_down", 1)
    add_three_legs(twins, v)
    before = spread(twins, v)
    twins.ip("link set out1 down", far_side=far_side)
    after = spread(twins, v)
    assert_shares(after, {A: 1, B: 2})
    assert all(old in (new, C) for old, new in zip(before, after, strict=True))
    twins.ip("link set out1 up", far_side=far_side)
    twins.ip(f"neighbour replace {address(v, 'out1', 2)} lladdr {C[1]} dev out1")
    assert spread(twins, v) == before


def test_deleting_an_ipv4_route_by_its_first_leg_removes_all(twins):
    add_three_legs(twins, 4)
    twins.ip(f"route delete {FAR_PREFIX[4]} {via(4, 'out0', 3)}")
    twins.check(udp(4), "xdp", to=hop("out0", 2))


def test_ipv6_legs_come_and_go_singly(twins):
    prefix = FAR_PREFIX[6]
    twins.ip(
        f"route add {prefix} {via(6, 'out0', 3)}", f"route append {prefix} {via(6, 'out0', 4)}"
    )
    twins.ip(f"route prepend {prefix} {via(6, 'out1', 2)} pref high")
    by_events = spread(twins, 6)
    assert_shares(by_events, {A: 1, B: 1, C: 1})
    twins.up()
    assert spread(twins, 6) == by_events

    twins.ip(f"route delete {prefix} {via(6, 'out0', 3)}")
    assert_shares(spread(twins, 6), {B: 1, C: 1})
    twins.ip(f"route replace {prefix} {via(6, 'out0', 5)}")
    twins.check(udp(6), "xdp", to=hop("out0", 5))
    twins.ip(f"route append {prefix} {via(6, 'out0', 4)}", f"route delete {prefix}")
    twins.check(udp(6), "xdp", to=hop("out0", 2))


@both_families
@pytest.mark.parametrize("compat", [0, 1])
def test_nexthop_groups(twins, v, compat):
    twins.sysctl("ipv4/nexthop_compat_mode", compat)
    legs = enumerate((("out0", 3), ("out0", 4), ("out1", 2)), start=1)
    twins.ip(*(f"nexthop add id {n} {via(v, *leg)} dev {leg[0]}" for n, leg in legs))
    twins.ip("nexthop add id 9 group 1/2", f"route add {FAR_PREFIX[v]} nhid 9")
    assert_shares(spread(twins, v), {A: 1, B: 1})
    twins.ip("nexthop replace id 9 group 1,1/2,2/3,5")
    assert_shares(spread(twins, v), {A: 1, B: 2, C: 5})
    twins.ip("nexthop delete id 2")
    assert_shares(spread(twins, v), {A: 1, C: 5})
    twins.ip("link set out1 down", far_side=True)
    assert_shares(spread(twins, v), {A: 1})
    twins.ip("nexthop delete id 1")
    twins.check(udp(v), "xdp", to=hop("out0", 2))


def test_a_resilient_group_is_linuxs_to_keep(twins):
    twins.ip(
        f"nexthop add id 1 {via(4, 'out1', 2)} dev out1",
        "nexthop add id 9 group 1 type resilient buckets 8",
        f"route add {FAR_PREFIX[4]} nhid 9",
    )
    twins.check(udp(4), "stack", "special_route", to=C)


def test_the_mtu_of_one_ipv6_leg_outlives_a_dump(twins):
    twins.ip(
        f"route add {FAR_PREFIX[6]} {via(6, 'out1', 2)}",
        f"route append {FAR_PREFIX[6]} {via(6, 'out0', 3)} mtu 1300",
    )
    twins.ip("link set out1 down")
    twins.check(udp(6, size=1300), "xdp", to=A)
    twins.check(udp(6, size=1301), "stack", "too_big", to=hop("in0", 2))
