import os
import socket

import pytest
from support.twins import address, udp
from support.use_cases import FILTER_ENTRIES, FILTERED, LINK

import hairpin


@pytest.fixture(scope="module", params=["filter", "filtered_router"])
def loaded(request):
    with hairpin.load(request.param) as program:
        program.load_entries(FILTER_ENTRIES)
        yield program


def counts(state):
    return [state.counter("rules", rule) for rule in range(9)]


@pytest.mark.parametrize("name", FILTERED)
def test_a_packet_meets_its_rule_and_only_that_counts(loaded, name):
    """Where the router follows, it has no interface, and hands on all that is allowed."""
    packet, verdict, rule = FILTERED[name]
    before, result = counts(loaded), loaded.run(LINK / packet, 1)
    assert result.outputs == ({1: bytes(LINK / packet)} if verdict == "pass" else {})
    assert counts(loaded) == [count + (at == rule) for at, count in enumerate(before)]


def test_a_packet_that_is_cut_before_its_ports_does_not_pass(loaded):
    whole = bytes(LINK / FILTERED["a denied port"][0])
    assert [size for size in range(len(whole)) if loaded.run(whole[:size]).outputs] == []


def test_ten_thousand_scattered_hosts_fit():
    with hairpin.load("filter") as program:
        for at in range(10_000):
            program.add("sources4", {"src": at * 0x9E3779B1 % 2**32}, "deny", {"rule": at})
        assert len(program.entries("sources4")["entries"]) == 10_000


def test_the_router_behind_it_still_follows_linux(twins):
    twins.up(program="filtered_router")
    with twins.ours.router.entered():
        hairpin.running().add("filter.destinations4", {"dst": "203.0.113.66"}, "deny", {"rule": 1})
    twins.check(udp(4, "203.0.113.1"), "xdp")
    twins.check(udp(6, "2001:db8::1"), "xdp")
    twins.check(udp(4, "203.0.113.1", ttl=1), "stack")
    assert twins.ours.exchange(bytes(udp(4, "203.0.113.66")), "in0") == []


def test_what_passes_goes_to_the_chosen_cpus(twins):
    twins.up(program="filter")
    with twins.ours.router.entered(), socket.socket(type=socket.SOCK_DGRAM) as server:
        state = hairpin.running()
        server.bind((address(4, "in0", 1), 0))
        server.connect((address(4, "in0", 2), 9))  # only then is its CPU recorded
        server.settimeout(10)
        packet = udp(4, address(4, "in0", 1))
        packet["UDP"].sport, packet["UDP"].dport = 9, server.getsockname()[1]
        for cpu in sorted(os.sched_getaffinity(0))[:2] * 2:
            state.set_default("cpus", "spread", {"first": cpu, "count": 1})
            twins.ours.exchange(bytes(packet), "in0")
            server.recv(100)
            assert server.getsockopt(socket.SOL_SOCKET, socket.SO_INCOMING_CPU) == cpu
        state.set_default("cpus", "spread", {"first": 4095, "count": 1})
        twins.ours.exchange(bytes(packet), "in0")
        server.recv(100)
    diverted = [row for row in twins.ask("stats")["counters"] if row["reason"] == "diverted"]
    assert diverted[0]["packets"] >= 4
