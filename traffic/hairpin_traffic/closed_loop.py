"""The embedded generator: frames circle between the router and bpf/lab/loop.bpf.c.

It finds how many packets a forwarder handles for each second of its CPU. The router's ports and
the sink are polled by kernel threads on two different CPUs, so the router's share can be timed.
"""

import ctypes
import os
import socket
import time
from dataclasses import dataclass
from pathlib import Path

from hairpin_p4.errors import HairpinError

from .frames import FRAME_BYTES
from .libbpf import LabProgram
from .namespaces import Namespace
from .sockets import packet_socket
from .testbed import FORWARDERS, SINK, Testbed

MAX_FRAMES = 65536

# Fewer than a veth's ring of 256 holds, so that none is dropped.
_IN_FLIGHT = 192
_POLL_SECONDS = 0.05
_STALLED_SECONDS = 2


class _State(ctypes.Structure):
    _fields_ = (
        ("budget", ctypes.c_uint64),
        ("received", ctypes.c_uint64),
        ("ifindex", ctypes.c_uint32),
        ("frame_count", ctypes.c_uint32),
        ("next", ctypes.c_uint64),
        ("padding", ctypes.c_uint64 * 4),
    )


@dataclass(frozen=True)
class Trial:
    packets: int
    cpu_seconds: float

    @property
    def mpps(self) -> float:
        return self.packets / self.cpu_seconds / 1e6


class ClosedLoop:
    def __init__(self, bed: Testbed) -> None:
        *_, tester_cpu, router_cpu = [-1, *sorted(os.sched_getaffinity(0))]
        if tester_cpu < 0:
            raise HairpinError("the benchmark needs two CPUs: one to forward, and one to send")
        self._bed = bed
        with bed.tester.entered():
            program = LabProgram("loop", bed.cleanup)
            program.attach(SINK, "loop")
        self._memory = program.variables()
        _poll_by_thread(bed.tester, SINK, tester_cpu)
        self._threads = {name: _poll_by_thread(bed.router, name, router_cpu) for name in FORWARDERS}

    def run(self, forwarder: str, frames: list[bytes], packets: int) -> Trial:
        feed = self._bed.feed(forwarder)
        with self._bed.tester.entered():
            ifindex = socket.if_nametoindex(feed)
        start = ctypes.sizeof(_State)
        self._memory[start : start + len(frames) * FRAME_BYTES] = b"".join(frames)
        self._write(_State(budget=packets - _IN_FLIGHT, ifindex=ifindex, frame_count=len(frames)))
        try:
            before = self._cpu_seconds(forwarder)
            with packet_socket(self._bed.tester, feed, listens=False) as sender:
                for at in range(_IN_FLIGHT):
                    sender.send(frames[at % len(frames)])
            self._wait(forwarder, packets)
            return Trial(packets, self._cpu_seconds(forwarder) - before)
        finally:
            self._write(_State())

    def _wait(self, forwarder: str, packets: int) -> None:
        received, progressed = 0, time.monotonic()
        while received < packets:
            time.sleep(_POLL_SECONDS)
            state = _State.from_buffer_copy(self._memory[: ctypes.sizeof(_State)])
            if state.received > received:
                received, progressed = state.received, time.monotonic()
            elif time.monotonic() - progressed > _STALLED_SECONDS:
                lost = packets - state.budget - received
                raise HairpinError(f"the {forwarder} forwarder lost {lost} packets")

    def _write(self, state: _State) -> None:
        self._memory[: ctypes.sizeof(state)] = bytes(state)

    def _cpu_seconds(self, forwarder: str) -> float:
        files = (Path(f"/proc/{pid}/schedstat") for pid in self._threads[forwarder])
        return sum(int(file.read_text().split()[0]) for file in files) / 1e9


def _poll_by_thread(namespace: Namespace, interface: str, cpu: int) -> set[int]:
    """Give the interface's NAPI a kernel thread on one CPU, and return that thread."""
    before = _napi_threads(interface)
    # Only a process that `ip netns exec` starts sees the namespace's /sys.
    switch = f"/sys/class/net/{interface}/threaded"
    namespace.run("ip", "netns", "exec", namespace.name, "tee", switch, stdin="1")
    threads = _napi_threads(interface) - before
    if not threads:
        raise HairpinError("the benchmark must see the kernel's threads, which a container hides")
    for pid in threads:
        os.sched_setaffinity(pid, {cpu})
    return threads


def _napi_threads(interface: str) -> set[int]:
    found = set()
    for file in Path("/proc").glob("[0-9]*/comm"):
        try:
            if file.read_bytes().startswith(f"napi/{interface}-".encode()):
                found.add(int(file.parent.name))
        except OSError:
            continue  # it has ended
    return found
