"""Digests and log messages, from packets on real ports to the daemon's clients."""

import json
import os
import signal
import subprocess
from collections import Counter
from contextlib import contextmanager

import pytest
from support.commands import HAIRPIN, eventually
from support.commands import hairpin as command
from support.plain_veths import plain_lab
from support.programs import v1model

import hairpin
from hairpin import Digest, Log, Lost, Replaced
from hairpin_daemon.connection import Connection
from hairpin_traffic.sockets import packet_socket

PADDING = "x" * 10_000
FIELDS = "bit<48> dst; bit<48> src; bit<16> type; bit<32> number;"
LEARNING, SHORT_LOG, LONG_LOG, WIDE_LOG = range(0x9001, 0x9005)
SWITCH = v1model(
    f"""std.egress_spec = 1;
    if (hdr.h.type == {LEARNING}) digest(0, {{ hdr.h.src, hdr.h.number }});
    if (hdr.h.type == {SHORT_LOG}) log_msg("number\\n{{}}", {{ hdr.h.number }});
    if (hdr.h.type == {LONG_LOG}) log_msg("{PADDING}");
    if (hdr.h.type == {WIDE_LOG}) log_msg("{{}}", {{ (bit<2048>)hdr.h.number }});""",
    fields=FIELDS,
)
SOURCE = 0x020000000007


def frame(kind, number=0):
    return (b"\xff" * 6 + SOURCE.to_bytes(6) + kind.to_bytes(2) + number.to_bytes(4)).ljust(60)


def learnt(number):
    return Digest("digest_0", {"hdr.h.src": SOURCE, "hdr.h.number": number})


@pytest.fixture
def lab(sanitizer_logs, p4_file):
    with plain_lab(is_routed=False) as built:
        built.up(program=p4_file(SWITCH))
        with built.router.entered():
            yield built


@pytest.fixture
def send(lab):
    """Returns once the frames have come out of the other port."""
    with packet_socket(lab.left, "eth0") as near, packet_socket(lab.right, "eth0") as far:
        far.settimeout(60)

        def send_all(*frames):
            for sent in frames:
                near.send(sent)
                while far.recv(100) != sent:
                    pass

        yield send_all


def take(subscription, count):
    taken = []
    while len(taken) < count:
        more = subscription.take(60)
        assert more
        taken += more
    return taken


def losses():
    with Connection() as daemon:
        return {row.pop("event"): row for row in daemon.request("stats")["lost_events"]}


def tally(subscription, total):
    """How many came and how many were lost, by kind, once those add up to `total`."""
    counts = Counter()
    while counts.total() < total:
        for event in take(subscription, 1):
            is_loss = isinstance(event, Lost)
            counts[f"lost {event.kind}" if is_loss else type(event)] += (
                event.count if is_loss else 1
            )
    return counts


@contextmanager
def daemon_stopped():
    with Connection() as daemon:
        pid = daemon.request("status")["pid"]
    os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(pid, signal.SIGCONT)


def test_events_go_to_those_who_listen_at_the_time(send):
    state = hairpin.running()
    send(frame(LEARNING, 1))
    with state.subscribe("digest") as digests, state.subscribe() as everything:
        send(frame(SHORT_LOG, 2))
        assert take(everything, 1) == [Log("number\n2")]
        send(frame(LEARNING, 3))
        assert take(digests, 1) == take(everything, 1) == [learnt(3)]
        assert digests.take() == []
    assert losses()["digest"] == {"no_listener": 1, "ring_full": 0, "slow_listener": 0}
    assert "digest events lost: 1 had no listener" in command("stats").stdout
    metric = 'hairpin_lost_events_total{cause="no_listener",event="digest"} 1.0'
    assert metric in command("stats", "--prometheus").stdout


def test_a_subscription_outlasts_the_program(lab, send, p4_file):
    with hairpin.running().subscribe("digest", "replaced") as events:
        send(frame(LEARNING, 1))
        lab.up(program=p4_file(SWITCH, "second.p4"))
        send(frame(LEARNING, 2))
        assert take(events, 3) == [learnt(1), Replaced("second"), learnt(2)]


def test_a_probe_sends_no_event(send):
    with hairpin.running().subscribe() as events, Connection() as daemon:
        daemon.request("probe", port="in0", packets=[frame(LEARNING, 1).hex()])
        send(frame(LEARNING, 2))
        assert take(events, 1) == [learnt(2)]


def test_a_slow_listener_loses_only_its_own_events(send):
    state, count = hairpin.running(), 1000
    with state.subscribe("log") as slow, state.subscribe("log") as quick:
        for _ in range(count):
            send(frame(LONG_LOG))
            assert take(quick, 1) == [Log(PADDING)]
        counts = tally(slow, count)
    assert counts["lost log"] > 0
    assert counts[Log] + counts["lost log"] == count


def test_a_full_ring_costs_no_packet_and_no_event_of_another_kind(send):
    count = 4000
    with hairpin.running().subscribe() as events:
        with daemon_stopped():
            send(*[frame(WIDE_LOG)] * count, frame(LEARNING))
        counts = tally(events, count + 1)
    assert counts["lost log"] == losses()["log"]["ring_full"] > 0
    assert (counts[Log] + counts["lost log"], counts[Digest]) == (count, 1)


@pytest.mark.parametrize("as_json", [False, True])
def test_the_command_prints_each_as_it_comes(as_json, send):
    words = [HAIRPIN, "events", "digest", "log", "--count", "2", *["--json"] * as_json]
    with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as run:
        assert run.stderr.readline() == "listening\n"
        lines = []
        for kind in (LEARNING, SHORT_LOG):
            send(frame(kind, 7))
            lines.append(run.stdout.readline())
        assert eventually(lambda: run.poll() is not None) and run.returncode == 0
    fields = {"hdr.h.src": "02:00:00:00:00:07", "hdr.h.number": "7"}
    if as_json:
        assert list(map(json.loads, lines)) == [
            {"kind": "digest", "name": "digest_0", "fields": fields},
            {"kind": "log", "message": "number\n7"},
        ]
    else:
        assert lines == [
            "digest digest_0 hdr.h.src=02:00:00:00:00:07 hdr.h.number=7\n",
            "log number\\n7\n",
        ]
