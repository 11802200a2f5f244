"""The socket as docs/protocol.md describes it, and instances by name."""

import json
import os
import socket
from contextlib import ExitStack, contextmanager, suppress

import pytest
from support.commands import NOBODY, hairpin
from support.plain_veths import plain_lab
from support.programs import program

from hairpin import HairpinError
from hairpin_daemon.connection import Connection, instance_file
from hairpin_traffic.sockets import packet_socket

REPORTER = program("BPF_PERF_EVENT_OUTPUT();")


@pytest.fixture
def lab(sanitizer_logs):
    with plain_lab(is_routed=True) as built:
        built.up(program="sockets")
        with built.router.entered():
            yield built


@contextmanager
def raw_client():
    with socket.socket(socket.AF_UNIX) as raw, raw.makefile("rb") as lines:
        raw.connect(str(instance_file("default", ".sock")))
        raw.settimeout(60)
        yield raw, map(json.loads, lines)


@contextmanager
def as_nobody():
    os.seteuid(NOBODY)
    try:
        yield
    finally:
        os.seteuid(0)


def line(method, number=None, **params):
    request = {"jsonrpc": "2.0", "method": method, "params": params}
    return json.dumps(request | ({} if number is None else {"id": number})).encode() + b"\n"


def test_requests_are_answered_in_order_however_they_are_cut(lab):
    text = line("status", 1) + line("survey") + line("dance", "two") + line("stats", 3)
    with raw_client() as (raw, messages):
        assert next(messages) == {"jsonrpc": "2.0", "method": "hello", "params": {"version": 1}}
        for part in (text[:7], text[7:-30], text[-30:]):
            raw.sendall(part)
        raw.shutdown(socket.SHUT_WR)
        status, dance, stats = messages
    assert (status["id"], status["result"]["program"]) == (1, "sockets")
    assert (dance["id"], dance["error"]["code"]) == ("two", 1)
    result = {"counters": [], "lost_events": [], "flows": None}
    assert stats == {"jsonrpc": "2.0", "id": 3, "result": result}


@pytest.mark.parametrize(
    ("text", "code"),
    [
        (b"{", -32700),
        (b"\xff\0", -32700),
        (b"[" * 100_000, -32700),
        (b"[]", -32600),
        (b'{"method": "status"}', -32600),
        (b'{"jsonrpc": "2.0", "id": 1, "method": "status", "params": [1]}', -32600),
    ],
    ids=range(6),
)
def test_garbage_gets_an_error_and_the_connection_goes_on(lab, text, code):
    with raw_client() as (raw, messages):
        raw.sendall(text + b"\n" + line("status", 1))
        _, error, reply = next(messages), next(messages), next(messages)
    assert (error["id"], error["error"]["code"], reply["id"]) == (None, code, 1)


def test_a_line_that_is_too_long_ends_the_connection(lab):
    with raw_client() as (raw, messages):
        next(messages)
        with suppress(BrokenPipeError):
            raw.sendall(bytes(2 << 20))
        assert next(messages)["error"]["message"] == "the line is too long"


def test_only_root_may_write_or_listen(lab):
    with as_nobody(), Connection() as daemon:
        assert daemon.request("status")["in_step"]
        for method in ("stop", "replace", "probe", "survey", "subscribe", "manifest", "reports"):
            with pytest.raises(HairpinError, match="this needs root"):
                daemon.request(method)


def test_clients_that_stall_harm_no_other(lab):
    with Connection() as listener, Connection() as idle, ExitStack() as cleanup:
        listener.request("subscribe", events=["replaced"])
        with as_nobody():
            for _ in range(300):
                cleanup.enter_context(raw_client())[0].sendall(b'{"jsonrpc"')
        assert idle.request("status")["in_step"]
        for _ in range(300):
            raw, _ = cleanup.enter_context(raw_client())
            raw.sendall(b"{")
        # This one never reads its replies.
        raw.setblocking(False)
        with suppress(BlockingIOError):
            while True:
                raw.send(b"\n" + line("manifest", 1) * 100)
        lab.up(program="filter")
        assert listener.next_event() == ("replaced", {"program": "filter"})


def test_a_client_that_is_turned_out_is_not_told_that_the_daemon_died(lab):
    with as_nobody(), Connection() as first, ExitStack() as cleanup:
        for _ in range(32):
            cleanup.enter_context(Connection())
        with pytest.raises(HairpinError, match="has closed the connection"):
            first.request("status")


def test_reports_come_as_events(lab, p4_file):
    lab.up(program=p4_file(REPORTER))
    with Connection() as daemon, packet_socket(lab.left, "eth0") as wire:
        with pytest.raises(HairpinError, match="no event 'weather'; there are replaced, report, "):
            daemon.request("subscribe", events=["weather"])
        daemon.request("subscribe", events=["report"])
        frames = [bytes([number]) * 60 for number in range(3)]
        for frame in frames:
            wire.send(frame)
        port = socket.if_nametoindex("in0")
        events = sorted((daemon.next_event() for _ in frames), key=str)
        assert events == [("report", {"port": port, "packet": each.hex()}) for each in frames]


def test_instances_share_a_namespace(lab):
    def command(*words):
        result = hairpin(*words, inside=lab.router)
        return result.stdout + result.stderr

    lab.down()
    for name, port in (("s1", "in0"), ("s2", "out0")):
        assert f"port {port}" in command("up", port, "--program", "filter", "--name", name)
    assert "in0 already has an XDP program" in command("up", "in0", "--name", "s2")
    assert command("status").endswith("in this network namespace; --name can be s1 or s2\n")
    with lab.datagrams() as arrives:
        assert arrives()
    assert "pass" in command("stats", "--name", "s1")
    assert "pass" not in command("stats", "--name", "s2")
    assert "tier:   xdp" in command("explain", "192.0.2.9", "--in", "in0", "--name", "s1")
    command("down", "--name", "s1")
    assert "port out0" in command("status", "--name", "s2")
    assert "name is up to 48 letters" in command("status", "--name", "../s2")
