"""Seeded random changes and packets, into both routers. HAIRPIN_TEST_SEEDS=N runs more."""

import os
import random

import pytest
from support.twins import HOSTS, NETWORKS, address, mac, udp, via

INTERFACES = ("out0", "out0", "out1", "out1", "side0", "in0")
PREFIXES = {
    4: [
        "0.0.0.0/0",
        "10.0.0.0/8",
        "10.1.0.0/16",
        "10.1.1.0/24",
        "10.1.1.0/25",
        "10.1.1.1",
        "198.18.3.0/25",
    ],
    6: [
        "::/0",
        "2001:db8::/32",
        "2001:db8:1::/48",
        "2001:db8:1::/64",
        "2001:db8:1::1",
        "2001:2:0:3::/80",
    ],
}
TARGETS = {
    4: [
        "10.1.1.1",
        "10.1.1.2",
        "10.1.1.200",
        "10.1.2.1",
        "10.2.0.1",
        "192.0.2.1",
        "198.18.3.2",
        "198.18.2.3",
    ],
    6: [
        "2001:db8:1::1",
        "2001:db8:1::2",
        "2001:db8:1:1::1",
        "2001:db8:2::1",
        "2001:db9::1",
        "2001:2:0:3::2",
    ],
}


def restore(interface):
    network = NETWORKS[interface]
    commands = [f"link set {interface} up"]
    for v, length in ((4, 24), (6, 64)):
        commands += [
            f"address replace {address(v, network, 1)}/{length} dev {interface} {'nodad' * (v == 6)}"
        ]
        commands += [
            f"neighbour replace {address(v, network, n)} lladdr {mac(network, n)} dev {interface}"
            for n in HOSTS
        ]
    return commands


def random_change(rng):
    """Commands for `ip`, some of which it will refuse."""
    v, interface = rng.choice([4, 6]), rng.choice(INTERFACES)
    outer = rng.choice(["out0", "out1", "side0"])
    prefix = f"{rng.choice(PREFIXES[v])} metric {rng.choice([1, 2])}"
    number = rng.randint(1, 3) + 10 * v

    def gateway():
        return via(v, rng.choice(INTERFACES), rng.choice(HOSTS))

    verb = rng.choice(["add", "add", "replace", "replace", "append", "prepend"])
    choices = [
        (8, [f"route {verb} {prefix} {gateway()} {rng.choice(['', '', '', 'mtu 1300'])}"]),
        (2, [f"route {verb} {prefix} nexthop {gateway()} nexthop {gateway()} weight 2"]),
        (3, [f"route {verb} {prefix} nhid {number}"]),
        (1, [f"route {verb} {prefix} dev {interface}"]),
        (1, [f"route {verb} {rng.choice(['blackhole', 'unreachable', 'throw'])} {prefix}"]),
        (6, [f"route delete {prefix}"]),
        (2, [f"route delete {prefix} {gateway()}"]),
        (3, [f"nexthop replace id {number} {via(v, outer, rng.choice(HOSTS))} dev {outer}"]),
        (1, [f"nexthop replace id {10 * v + 3} group {10 * v + 1}/{10 * v + 2}"]),
        (1, [f"nexthop delete id {number}"]),
        (1, [f"link set {outer} down"]),
        (1, [f"link set {outer} mtu {rng.choice([1300, 1400, 1500])}"]),
        (1, [f"address delete {address(v, outer, 1)}/{24 if v == 4 else 64} dev {outer}"]),
        (
            1,
            [
                f"neighbour replace {address(v, outer, 2)} lladdr {mac(outer, rng.randint(2, 9))} dev {outer}"
            ],
        ),
        (4, restore(outer)),
    ]
    return rng.choices([commands for _, commands in choices], [weight for weight, _ in choices])[0]


def random_packet(rng):
    v = rng.choice([4, 6])
    hops = {"ttl" if v == 4 else "hlim": rng.choice([64, 64, 64, 64, 2, 1])}
    return v, udp(v, rng.choice(TARGETS[v]), size=rng.choice([64, 64, 64, 1350, 1450]), **hops)


def forwarded(outputs):
    """Linux limits redirects and unreachables by the clock, and gives up on a neighbour by it."""
    return [each for each in outputs if not _depends_on_the_clock(each.data)]


def _depends_on_the_clock(data):
    if data[12] == 0x86:
        return data[20] == 58 and (data[54] == 137 or data[54:56] == b"\x01\x03")
    return data[23] == 1 and (data[34] == 5 or (data[34] == 3 and data[35] != 4))


def linux_might_send(twins, v, packet, ours):
    """Whether Linux gives some other flow to that destination the same next hop and edits."""
    for n in range(1, 100):
        other = packet.copy()
        other.payload.src = f"100.64.0.{n}" if v == 4 else f"2001:db8:ffff::{n}"
        if ours.hop in [each.hop for each in twins.linux.exchange(bytes(other), "in0")]:
            expected = packet.payload.copy()
            expected.setfieldval(
                "ttl" if v == 4 else "hlim", bytes(packet)[22 if v == 4 else 21] - 1
            )
            return ours.data[6:] == bytes.fromhex(mac(ours.interface, 1).replace(":", "")) + bytes(
                packet
            )[12:14] + bytes(expected)
    return False


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(int(os.environ.get("HAIRPIN_TEST_SEEDS", 2))))
def test_random_changes_and_packets(twins, seed):
    rng = random.Random(seed)
    twins.sysctl("ipv4/nexthop_compat_mode", seed % 2)
    history = []
    for _ in range(250):
        # Several at once, so that the daemon also meets changes while it is dumping.
        commands = [line for _ in range(rng.choice([1, 1, 4])) for line in random_change(rng)]
        history += commands
        twins.run("ip -force -batch - <<END\n" + "\n".join(commands) + "\nEND", may_fail=True)
        if rng.random() < 0.06:
            history.append(f"far side: link set out1 {rng.choice(['down', 'up', 'up'])}")
            twins.ip(history[-1].removeprefix("far side: "), far_side=True)
        for _ in range(8):
            v, packet = random_packet(rng)
            ours, (tier, _) = twins.send(packet)
            ours, linux = forwarded(ours), forwarded(twins.linux.exchange(bytes(packet), "in0"))
            if ours != linux:
                routes = twins.linux.shell(f"ip -{v} route").stdout
                context = "\n".join(map(str, [*history[-30:], routes, packet, tier, ours, linux]))
                assert tier == "xdp" and len(ours) == 1, context
                assert linux_might_send(twins, v, packet, ours[0]), context
    assert twins.counters()["xdp", "redirect"] > 300
