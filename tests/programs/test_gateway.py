"""gateway.p4 with --established, beside plain Linux. The guest's tests have the flowtables."""

import json
import os
import signal
import time
from functools import partial
from ipaddress import ip_network

import pytest
from scapy.layers.inet import ICMP, IP, TCP, fragment
from scapy.layers.l2 import Ether
from support.commands import eventually, hairpin, kill_daemon
from support.gateways import (
    BACK,
    DIVERTED_PORT,
    FAST,
    OUT,
    PLAIN_PORT,
    Conversation,
    Mix,
    flows_of,
    make_gateways,
    nft,
    tune,
)
from support.plain_veths import plain_lab
from support.twins import FAR, FAR_PREFIX, Twins, address, frame, ip, via

from hairpin import HairpinError
from hairpin_p4.files import installed

KINDS = [(version, protocol) for version in (4, 6) for protocol in ("tcp", "udp")]
TO_CONNTRACK = ("stack", "conntrack")
FTP_HELPER = """table inet helpers {
    ct helper ftp { type "ftp" protocol tcp; }
    chain prerouting { type filter hook prerouting priority 0; tcp dport 21 ct helper set "ftp"; }
}"""


def start(twins, **options):
    return twins.up(**{"program": "gateway", "established": True, **options})


@pytest.fixture(scope="module")
def shared(sanitizer_logs):
    """For tests that leave the gateways as they were, but for flows of their own."""
    with Twins.build() as twins:
        make_gateways(twins)
        start(twins)
        yield twins


@pytest.fixture
def own(sanitizer_logs):
    with Twins.build() as twins:
        make_gateways(twins)
        yield twins


@pytest.mark.parametrize(("version", "protocol"), KINDS)
def test_each_translation_has_linuxs_bytes(shared, version, protocol):
    for conversation in (
        Conversation(shared, version, protocol, 1001),
        Conversation(shared, version, protocol, 1002, PLAIN_PORT),
        Conversation(shared, version, protocol, 7, DIVERTED_PORT),
        Conversation.incoming(shared, version, protocol, 1003),
    ):
        conversation.speed_up()
        for way, size in ((OUT, 0), (BACK, 1), (OUT, 1400), (BACK, 1400)):
            assert conversation.tier(way, "PA", os.urandom(size)) == FAST


def with_checksum(conversation, wanted, after_translation):
    """A packet whose payload makes its checksum right, and as wanted."""

    def checksum(payload):
        packet = bytes(conversation.packet(OUT, payload=payload))
        if after_translation:
            packet = conversation.twins.linux.exchange(packet, "in0")[0].data
        return Ether(packet)[conversation.protocol.upper()].chksum

    return conversation.packet(OUT, payload=((checksum(bytes(2)) - wanted) % 0xFFFF).to_bytes(2))


@pytest.mark.parametrize(("version", "protocol"), KINDS)
@pytest.mark.parametrize("to_port", [443, PLAIN_PORT])
def test_checksums_of_zero_and_all_ones(shared, version, protocol, to_port):
    conversation = Conversation(shared, version, protocol, 1010 + to_port, to_port).speed_up()
    (sent,) = shared.check(with_checksum(conversation, 0, True), *FAST)
    assert Ether(sent.data)[protocol.upper()].chksum == (0xFFFF if protocol == "udp" else 0)
    for written in (0, 0xFFFF):
        packet = with_checksum(conversation, 0, False)
        packet[protocol.upper()].chksum = written
        shared.check(packet, *FAST)


def test_each_ipv4_checksum_near_zero(shared):
    conversation = Conversation(shared, 4, "udp", 7, DIVERTED_PORT + 1).speed_up()
    packet = conversation.packet(OUT)
    (sent,) = shared.check(packet, *FAST)
    for checksum in (Ether(bytes(packet))[IP].chksum, Ether(sent.data)[IP].chksum):
        for wanted in (0, 1, 0xFE, 0xFF, 0x100, 0xFEFF, 0xFF00, 0xFFFE):
            packet[IP].id = (1 + checksum - wanted) % 0xFFFF
            shared.check(packet, *FAST)


@pytest.mark.parametrize("protocol", ["tcp", "udp"])
def test_a_wrong_checksum_stays_wrong(shared, protocol):
    conversation = Conversation(shared, 4, protocol, 1020).speed_up()
    right = Ether(bytes(conversation.packet(OUT)))
    (wanted,) = shared.check(right, *FAST)
    wrong = right.copy()
    wrong[protocol.upper()].chksum += 1
    (sent,), _ = shared.send(wrong)
    checksums = [Ether(each.data)[protocol.upper()].chksum for each in (sent, wanted)]
    assert checksums[0] == checksums[1] + 1
    right[IP].chksum ^= 1
    shared.check(right, "stack", "bad_checksum", to=None)


def test_what_conntrack_calls_invalid_goes_to_it(shared):
    tcp, udp = (Conversation(shared, 4, each, 1030).speed_up() for each in ("tcp", "udp"))
    for packet in (
        tcp.packet(OUT, dataofs=4),
        tcp.packet(OUT, dataofs=6),
        udp.packet(OUT, len=7),
        udp.packet(OUT, len=9),
    ):
        shared.check(packet, "stack", "bad_length", to=None)
    for port, flags in enumerate(("", "P", "SFA", "FRA"), 1031):
        odd = Conversation(shared, 4, "tcp", port).speed_up().packet(OUT, flags)
        shared.check(odd, *TO_CONNTRACK, to=None)


def test_fragments_icmp_and_expiring_packets_go_to_linux(shared):
    conversation = Conversation(shared, 4, "udp", 1040).speed_up()
    for part in fragment(conversation.packet(OUT, payload=bytes(100))[IP], 64):
        shared.check(frame(part), "stack")
    expiring = conversation.packet(OUT)
    expiring[IP].ttl = 1
    assert shared.check(expiring, "stack", "ttl_expired")
    (sent,) = shared.check(conversation.packet(OUT), *FAST)
    error = ip(4, address(4, "out0", 1), FAR[4]) / ICMP(type=3, code=3) / sent.data[14:]
    assert shared.check(frame(error, "out0"), "stack", into="out0")


def test_a_flow_is_fast_only_from_its_own_interface(shared):
    conversation = Conversation(shared, 6, "udp", 1050).speed_up()
    shared.check(conversation.packet(OUT, into="out1"), "stack", "firewall", into="out1")
    assert conversation.tier(OUT) == FAST


@pytest.mark.parametrize("version", [4, 6])
@pytest.mark.parametrize("gigabytes", [1, 3])
def test_a_connection_closes_after_what_linux_never_saw(shared, version, gigabytes):
    def ours_alone(conversation, way, flags):
        outputs, counted = shared.send(conversation.packet(way, flags), conversation.wire(way))
        conversation.skip(way, "F" in flags)
        assert len(outputs) == 1 and TCP in Ether(outputs[0].data)
        assert counted[0] == "stack"

    closed, reset = (
        Conversation(shared, version, "tcp", 1060 + gigabytes * 2 + at) for at in (0, 1)
    )
    for conversation in (closed, reset):
        conversation.speed_up()
        for way in (OUT, BACK):
            conversation.skip(way, gigabytes << 30)
    for way, flags in ((OUT, "FA"), (BACK, "A"), (BACK, "FA"), (OUT, "A")):
        ours_alone(closed, way, flags)
    assert closed.entry()[1] == "TIME_WAIT"
    ours_alone(reset, BACK, "R")
    assert reset.entry()[1] == "CLOSE"


def test_a_connection_with_unacknowledged_data_keeps_its_long_timeout(shared):
    conversation = Conversation(shared, 4, "tcp", 1070)
    assert conversation.open() and conversation.send(OUT, "PA", b"data")
    assert conversation.entry()[0] <= 300
    eventually(lambda: conversation.offer() and conversation.state() == "held")
    eventually(lambda: conversation.entry()[0] > 400_000)


@pytest.mark.parametrize("protocol", ["tcp", "udp"])
def test_deleting_or_flushing_ends_the_fast_path(shared, protocol):
    deleted, other = (Conversation(shared, 4, protocol, port).speed_up() for port in (1080, 1081))
    deleted.conntrack("--delete")
    assert deleted.state() == "untracked" and not deleted.send(BACK)
    assert other.tier(BACK) == FAST
    shared.run("conntrack --flush")
    assert not flows_of(shared)["held"] and not other.send(BACK)


def test_a_short_connection_is_never_offered(shared):
    before = flows_of(shared)
    conversation = Conversation(shared, 4, "tcp", 1090)
    assert conversation.open() and conversation.send(OUT, times=10)
    after = flows_of(shared)
    assert (after["taken"], after["refused"]) == (before["taken"], before["refused"])


def test_explain_stats_and_status_know_of_flows(shared):
    command = partial(hairpin, inside=shared.ours.router)
    Conversation(shared, 4, "tcp", 1100, DIVERTED_PORT).speed_up()
    question = ["explain", FAR[4], "--in", "in0", "--from", address(4, "in0", 2), "--tcp"]
    question += ["--dport", DIVERTED_PORT, "--sport"]
    said = command(*question, 1100).stdout
    assert "tier:   xdp" in said and "flow:   held" in said
    assert f"leaves from {address(4, 'out0', 1)} port 1100 to 203.0.113.99 port 443" in said
    answer = json.loads(command(*question, 1101, "--json").stdout)
    assert (answer["tier"], answer["flow"]["state"]) == ("stack", "untracked")
    assert "on the fast path, which takes established flows" in command("status").stdout
    assert " held, of " in command("stats").stdout
    assert "\nhairpin_flows " in command("stats", "--prometheus").stdout


def test_by_default_no_flow_is_taken(own):
    start(own, established=False)
    conversation = Conversation(own, 4, "tcp", 1000)
    assert conversation.open() and conversation.offer() and conversation.offer(BACK)
    assert conversation.state() == "not_in_flowtable"
    assert {tier for tier, _ in own.counters()} == {"stack"}
    said = hairpin("status", inside=own.ours.router).stdout
    assert "flowtable" in said and "--established" in said

    with pytest.raises(HairpinError, match="--established needs a program with a table of flows"):
        start(own, program="router")
    assert own.status()["program"] == "gateway"


def test_flows_that_are_left_to_linux(own):
    nft(own, FTP_HELPER)
    tune(own, nf_conntrack_events=0)
    unheard = Conversation(own, 4, "tcp", 1000)
    assert unheard.open()
    tune(own, nf_conntrack_events=1)
    start(own, bypass_to=[ip_network("203.0.113.6")])
    own.ip(f"route add 203.0.113.5 {via(4, 'side0', 2)}")
    unassured = Conversation(own, 4, "udp", 1001)
    assert unassured.send(OUT)
    others = {
        "not_forwarded": Conversation(own, 4, "tcp", 1002, destination="203.0.113.5"),
        "bypass": Conversation(own, 4, "tcp", 1003, DIVERTED_PORT, destination="203.0.113.6"),
        "special": Conversation(own, 4, "tcp", 1004, 21),
    }
    assert all(conversation.open() for conversation in others.values())
    for cause, conversation in {
        "no_events": unheard,
        "not_established": unassured,
        **others,
    }.items():
        assert conversation.state() == cause
        eventually(lambda: conversation.offer() and flows_of(own)["refused"][cause])  # noqa: B023
    assert not flows_of(own)["taken"]


def test_a_busy_flow_outlives_its_timeout_and_an_idle_one_does_not(own):
    tune(own, nf_conntrack_tcp_timeout_established=3)
    start(own)
    busy, idle = (Conversation(own, 4, "tcp", port).speed_up() for port in (1000, 1001))
    before = own.counters()
    eventually(lambda: busy.send(BACK) and not idle.entry(), pause=0.1)
    end = time.monotonic() + 1
    eventually(lambda: busy.send(BACK) and time.monotonic() > end, pause=0.1)
    assert set(own.counters() - before) == {FAST}
    assert busy.entry()[1] == "ESTABLISHED" and flows_of(own)["ended"]["idle"] == 1


def test_a_masqueraded_flow_ends_with_its_route_and_with_its_chains(own):
    start(own)
    moved, kept = (Conversation(own, version, "udp", 1000).speed_up() for version in (4, 6))
    own.ip(f"route add {FAR_PREFIX[4]} {via(4, 'out0', 3)}")
    assert moved.tier(OUT) == FAST
    own.ip(f"route replace {FAR_PREFIX[4]} {via(4, 'out1', 3)}")
    own.check(moved.packet(OUT), *TO_CONNTRACK, to=None)
    assert moved.state() == "untracked"

    stale = Conversation(own, 4, "udp", 1001)
    assert stale.open()
    own.ip(f"route replace {FAR_PREFIX[4]} {via(4, 'out0', 3)}")
    eventually(lambda: stale.offer(BACK) and flows_of(own)["refused"]["only_replies"])
    assert not stale.send(OUT)

    nft(own, "flush ruleset")
    own.status()
    assert kept.tier(OUT) == FAST and not flows_of(own)["held"]


@pytest.mark.parametrize("version", [4, 6])
def test_a_flow_ends_when_no_rule_needs_conntrack(own, version):
    """Linux then tracks and translates nothing, though the entry and a NAT chain are left."""
    start(own)
    conversation = Conversation(own, version, "udp", 1000).speed_up()
    nft(own, "flush table inet gateway")

    def has_ended():
        """Linux frees the rules some time after their event, and says nothing then."""
        own.run(silent=True)
        return flows_of(own)["ended"]["changed"]

    eventually(has_ended)
    nft(own, "chain inet gateway forward { policy accept; }")
    packet = conversation.packet(OUT)
    (output,) = own.check(packet, "stack", "nat")
    assert Ether(output.data).payload.src == packet.payload.src
    assert conversation.state() == "untracked"


def test_linux_forwards_after_a_full_table_lost_events_and_a_dead_daemon(own, p4_file):
    small = p4_file("#define FLOW_ENTRIES4 16\n#define FLOW_ENTRIES6 2\n#include <gateway.p4>\n")
    status = start(own, program=small, event_buffer_bytes=1)
    *doomed, kept = (Conversation(own, 4, "tcp", port).speed_up() for port in range(1000, 1008))
    extra = Conversation(own, 4, "tcp", 2000, 80)
    assert extra.open()
    eventually(lambda: extra.offer() and flows_of(own)["refused"]["table_full"])
    assert extra.tier(OUT)[0] == "stack"
    assert [table["role"] for table in own.status()["tables"] if table["full"]] == ["flows4"]

    os.kill(status["pid"], signal.SIGSTOP)
    for conversation in doomed:
        conversation.conntrack("--delete")
    os.kill(status["pid"], signal.SIGCONT)
    flows = flows_of(own)
    assert flows["overflows"] and not flows["held"]
    assert not doomed[-1].send(BACK)

    eventually(lambda: kept.offer() and kept.state() == "held")
    for _ in range(60):
        assert kept.send(OUT, "PA", bytes(1400)) and kept.send(BACK)
    kill_daemon(status)
    assert kept.send(OUT, "PA", bytes(1400)) and kept.send(BACK)
    kept.conntrack("--delete")
    assert not kept.send(BACK)


def test_a_table_of_flows_needs_use_flow(own, p4_file):
    text = (installed("include") / "flows.p4").read_text()
    text = text.replace("!use_flow(flow.id)", "false").replace("close_flow(flow.id);", "")
    with pytest.raises(HairpinError, match=r"must call use_flow\(\)"):
        start(own, program=p4_file(f"{text}#include <gateway.p4>\n"))


@pytest.mark.parametrize("seed", range(int(os.environ.get("HAIRPIN_TEST_SEEDS", 1))))
def test_random_mixes(own, seed):
    own.ours.router.sysctl("net/ipv4/conf/all/rp_filter", seed % 2 ^ 1)
    own.linux.router.sysctl("net/ipv4/conf/all/rp_filter", seed % 2 ^ 1)
    mix = Mix(own, seed, partial(start, own))
    mix.run(rounds=4)
    assert mix.seen["fast"] > 20 and mix.seen["opened"] and mix.seen["refused"], mix.seen


def test_a_long_transfer_behind_masquerade_a_firewall_and_rp_filter(sanitizer_logs):
    rules = """table ip gateway {
        chain forward {
            type filter hook forward priority 0; policy drop;
            ct state established,related accept
            iifname in0 ct state new accept
        }
        chain postrouting { type nat hook postrouting priority 100; oifname out0 masquerade; }
    }"""
    with plain_lab(is_routed=True) as lab:
        lab.router.run("nft", "-f", "-", stdin=rules)
        lab.router.sysctl("net/ipv4/conf/all/rp_filter", 1)
        lab.up(program="gateway", established=True)
        lab.transfer(200_000_000)
        counters = lab.counters()
        assert counters[FAST] > 0.95 * counters.total(), counters
        assert "TIME_WAIT" in lab.router.run("conntrack", "--dump")
