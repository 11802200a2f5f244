"""AF_XDP: the program chooses what a socket sees."""

import json

import pytest
from support.commands import eventually, hairpin
from support.twins import udp

from hairpin import running
from hairpin_p4.files import installed
from hairpin_traffic.sockets import packet_socket
from hairpin_traffic.xsk import Options, Task, Waiting, run_xsk


def to_port(port):
    packet = udp(4, "203.0.113.1")
    packet["UDP"].dport = port
    return bytes(packet)


def back_from(wire, frame):
    wire.send(frame)
    while (output := wire.recv(2048))[0] & 1:
        continue
    return output


@pytest.fixture
def router(twins):
    twins.up(program="sockets")
    with twins.ours.router.entered():
        running().load_entries(installed("programs/sockets.entries"))
        yield twins.ours


@pytest.mark.parametrize("waiting", Waiting)
def test_l2fwd_sends_back_what_was_chosen_and_linux_routes_the_rest(router, waiting):
    chosen = to_port(9)
    with run_xsk(Task.L2FWD, "in0", Options(waiting=waiting, ring=256, batch=7, seconds=60)) as xsk:
        assert [each.interface for each in router.exchange(to_port(10), "in0")] == ["out0"]
        with packet_socket(router.wire, "in0") as wire:
            wire.settimeout(10)
            outputs = {back_from(wire, chosen) for _ in range(600)}  # more than it has chunks
        assert (xsk.stop()[0], xsk.is_zero_copy) == (600, False)
    assert outputs == {chosen[6:12] + chosen[:6] + chosen[12:]}
    eventually(lambda: [each.interface for each in router.exchange(chosen, "in0")] == ["out0"])


def test_the_command_reports_and_refuses(twins):
    def xsk(*words):
        return hairpin("xsk", *words, "--seconds", 0.05, inside=twins.ours.router)

    assert json.loads(xsk("txpush", "in0", "--json").stdout)["packets"] > 0
    assert "never calls pass_to_socket()" in xsk("rxdrop", "in0").stderr
    assert "cannot bind to queue 9 of in0" in xsk("txpush", "in0", "--queue", 9).stderr
    assert "there is no interface x" in xsk("txpush", "x").stderr
    assert xsk("txpush", "in0", "--ring", 300).returncode == 2
