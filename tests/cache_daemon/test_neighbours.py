"""Neighbours, which Linux stops checking once it no longer sees the traffic."""

import json
import subprocess

import pytest
from support.commands import eventually, patient
from support.twins import hop, udp

from hairpin_daemon import client
from hairpin_traffic.lab import address, temporary_lab

both_families = pytest.mark.parametrize("v", [4, 6])


@pytest.fixture
def lab(sanitizer_logs):
    """Real hosts, and timers so short that a neighbour is stale within a second."""
    with temporary_lab() as built:
        for family in ("ipv4", "ipv6"):
            timers = {
                "base_reachable_time_ms": 500,
                "delay_first_probe_time": 0,
                "retrans_time_ms": 100,
            }
            for name, value in timers.items():
                built.router.sysctl(f"net/{family}/neigh/out0/{name}", value)
        with built.router.entered():
            client.up(["in0", "out0"], patient(survey_seconds=0.05))
        yield built


def entry(lab, target):
    (found,) = json.loads(lab.router.run("ip", "-json", "neighbour", "show", target)) or [{}]
    return found


def answers(lab, target):
    with lab.left.entered():
        return not subprocess.run(["ping", "-c1", "-W0.1", target], capture_output=True).returncode


@both_families
@pytest.mark.parametrize("tier", ["xdp", "fib"])
def test_the_gateway_changes_its_mac_in_silence(lab, v, tier):
    gateway, target = address(v, 2, 2), "203.0.113.1" if v == 4 else "2001:db8::1"
    lab.right.ip(f"address add {target} dev lo")
    lab.router.ip(f"route add {target} via {gateway}")
    if tier == "fib":
        lab.router.run("ip", f"-{v}", "rule", "add", "from", target, "table", "7")
    eventually(lambda: answers(lab, target))

    # With the router pinned, the gateway has no cause to speak, and so to give its MAC away.
    pin = f"neighbour replace {address(v, 2, 1)} lladdr 02:00:00:00:02:01 dev eth0"
    lab.right.ip("link set eth0 address 02:00:00:00:02:99", pin)
    eventually(lambda: answers(lab, target))
    assert entry(lab, gateway)["lladdr"] == "02:00:00:00:02:99"
    with lab.router.entered():
        assert tier in {row["tier"] for row in client.request("stats")["counters"]}


@both_families
def test_only_plain_stale_neighbours_with_traffic_are_probed(twins, v):
    twins.up(survey_seconds=0.02)
    kinds = {6: "nud permanent", 7: "nud stale extern_learn", 8: "nud stale", 9: "nud stale"}
    hosts = {host: address(v, 3, host) for host in kinds}
    twins.ip(
        *(
            f"neighbour add {hosts[n]} lladdr {hop('out1', n)[1]} dev out1 {kind}"
            for n, kind in kinds.items()
        )
    )
    before = {host: entry(twins.ours, hosts[host]) for host in kinds}

    for host in (6, 7, 9):
        twins.check(udp(v, hosts[host]), "xdp", to=hop("out1", host))
    eventually(lambda: entry(twins.ours, hosts[9])["state"] != ["STALE"])
    assert [entry(twins.ours, hosts[host]) for host in (6, 7, 8)] == [
        before[host] for host in (6, 7, 8)
    ]


@both_families
def test_a_neighbour_comes_changes_and_goes(twins, v):
    gateway = address(v, 2, 2)
    twins.ip(f"neighbour replace {gateway} lladdr {hop('out0', 9)[1]} dev out0")
    twins.check(udp(v), "xdp", to=hop("out0", 9))
    twins.ip(f"neighbour delete {gateway} dev out0")
    twins.check(udp(v), "stack", "no_neighbour", to=None)
    twins.ip(f"neighbour replace {gateway} dev out0 nud failed")
    twins.check(udp(v), "stack", "no_neighbour", to=None)
