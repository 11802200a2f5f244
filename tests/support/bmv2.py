"""A stand-in switch in a sandbox, with a cable on each of its ports 1 to 3."""

import os
import select
import socket
import struct
from contextlib import ExitStack, contextmanager
from functools import cache

from hairpin_control.bmv2.environment import prepare

from .commands import ROOT, eventually

PROGRAM = ROOT / "tests/bmv2/console.p4"
PORTS = "-i 1@port1 -i 2@port2 -i 3@port3"
_ALL_PROTOCOLS, _IGNORE_OUTGOING = 3, (263, 23)


_environment = cache(prepare)


def stand_in(name):
    """What `hairpin bmv2 NAME` runs, without the time that it takes to start."""
    return os.fspath(_environment() / "bin" / name)


def lay_cables(box):
    box.run(
        "for n in 1 2 3; do ip link add port$n up type veth peer far$n; ip link set far$n up; done"
    )


def start_switch(box, command, log="switch.log"):
    pid = box.background(command, log)
    eventually(
        lambda: "is ready" in box.text(log) or not box.run(f"ps -o pid= {pid}; :"), pause=0.1
    )
    assert "is ready" in box.text(log), box.text(log)
    return pid


def probe(address="10.0.0.1", port=80, mark=0, dst="020000000002"):
    header = socket.inet_aton(address) + struct.pack("!HB", port, mark)
    return (bytes.fromhex(f"{dst} 020000000001 88b5") + header).ljust(60, b"\0")


@contextmanager
def far_ends(box):
    """Yields a function that sends frames into port 1, and returns so many that came out."""
    with ExitStack() as cleanup:
        ends = {}
        with box.network.entered():
            for port in (1, 2, 3):
                end = cleanup.enter_context(socket.socket(socket.AF_PACKET, socket.SOCK_RAW))
                end.setsockopt(*_IGNORE_OUTGOING, 1)
                end.bind((f"far{port}", _ALL_PROTOCOLS))
                ends[end] = port

        def exchange(*frames, count=1):
            for frame in frames:
                next(iter(ends)).send(frame)
            found = []
            while ready := select.select(ends, [], [], 30 if len(found) < count else 0.05)[0]:
                found += [(ends[end], end.recv(2000)) for end in ready]
            return sorted(found)

        yield exchange
