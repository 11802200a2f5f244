"""What the embedded generators share: bpf/lab/tester.bpf.c, and the sockets that feed it."""

import socket
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from weakref import WeakSet

import numpy as np

from hairpin_abi import TESTER_HEAD_BYTES, TESTER_MAX_HEADS, TESTER_STEPS
from hairpin_daemon.binding import dtype_of, ffi
from hairpin_p4.tools import find_tool, on_cpu

from .. import lab
from ..cases import CannotRunError
from ..libbpf import LabProgram
from ..namespaces import End, Namespace, connect
from ..sockets import packet_socket, receive_frame
from ..streams import Stream, UdpStream
from ..testbeds.cpus import NapiThreads, placed
from ..testbeds.dut import Dut
from ..xsk import Options, Task, Xsk, run_xsk
from .base import Deployment, settled

_DRAIN_SECONDS, _LONG_DRAIN_SECONDS = 0.002, 0.03
_ANSWER_SECONDS, _AFTERMATH_SECONDS = 3, 0.02
_GENTLE_BURST, _GENTLE_PAUSE_SECONDS = 32, 0.005


class Tester:
    """Two veths of its own convert packets: `pump` by a thread, and `seed` on the sender's CPU."""

    def __init__(self, namespace: Namespace, cleanup: ExitStack) -> None:
        self.namespace = namespace
        namespace.sysctl("net/ipv6/conf/default/disable_ipv6", 1)
        self._program = LabProgram("tester", cleanup)
        memory = self._program.variables()
        self._settings = ffi.from_buffer("struct tester_state *", memory)
        self._state = np.ndarray((), dtype_of("struct tester_state"), memory)
        # The memory cannot be unmapped while these look into it.
        cleanup.callback(vars(self).clear)
        self._watched: WeakSet[ExitStack] = WeakSet()
        for name in ("pump", "seed"):
            connect(*(End(namespace, at, lab.mac(255, 1)) for at in (f"hp.{name}", f"hp.{name}.x")))
            with namespace.entered():
                self._program.attach(f"hp.{name}.x", "pump")
        self._pump = NapiThreads(namespace, "hp.pump.x")
        # Kept, as closing one takes the kernel longer than many a trial.
        self._seeder = cleanup.enter_context(packet_socket(namespace, "hp.seed", listens=False))

    @contextmanager
    def counting(
        self, deployment: Deployment, *, is_timed: bool = False, is_deaf: bool = False
    ) -> Iterator[None]:
        """From zero. Outside this, or if it is deaf, what arrives goes to the stack."""
        dut, settings = deployment.dut, self._settings
        with self.namespace.entered():
            self._watch(dut)
            settings.feed = socket.if_nametoindex(dut.ingress.far_end)
            settings.sink = 0 if is_deaf else socket.if_nametoindex(deployment.egress.far_end)
        settings.is_timed = is_timed
        self._state["queues"] = self._state["delays"] = 0
        try:
            yield
        finally:
            settings.sink = settings.head_count = 0

    def received(self) -> int:
        return int(self._state["queues"]["received"].sum())

    def drained(self, awaited: int) -> int:
        """A count that is short may only mean that a CPU was taken away for a while."""
        received = settled(self.received, _DRAIN_SECONDS)
        return received if received >= awaited else settled(self.received, _LONG_DRAIN_SECONDS)

    def sent_again(self) -> int:
        return int(self._state["queues"]["sent_again"].sum())

    def delays(self) -> dict[float, int]:
        """By the middle of each bucket, in microseconds."""
        found = {}
        for bucket in map(int, np.flatnonzero(self._state["delays"])):
            doublings = max(bucket // TESTER_STEPS - 1, 0)
            middle = (bucket - doublings * TESTER_STEPS + 0.5) * 2**doublings
            found[middle / 1000] = int(self._state["delays"][bucket])
        return found

    def close_loop(self, stream: UdpStream, growth: int) -> None:
        self._settings.growth = growth
        count, most = len(stream.by_size[0]), TESTER_MAX_HEADS // len(stream.by_size)
        if count > most:
            raise CannotRunError(f"the closed loop takes {most:,} destinations of this traffic")
        for at, records in enumerate(stream.by_size):
            self._state["heads"][at * count :][:count] = records["head"][:, :TESTER_HEAD_BYTES]
            self._settings.sizes[at] = records["length"][0]
        self._settings.head_count = count

    def open_loop(self) -> None:
        self._settings.head_count = 0

    def seed(self, frames: list[bytes], cpu: int) -> None:
        """Into the queue that the CPU sends to."""
        with placed(cpu):
            for frame in frames:
                self._seeder.send(frame)

    @contextmanager
    def pushing(
        self, deployment: Deployment, stream: Stream, options: Options, cpu: int
    ) -> Iterator[Xsk]:
        """The sender and the threads on its CPU take turns, a batch at a time."""
        interface, launcher = deployment.dut.ingress.far_end, on_cpu(cpu)
        if deployment.dut.napi_threads:
            self._pump.place([cpu], is_urgent=True)
            interface, options = "hp.pump", replace(options, yields=True)
            launcher += [find_tool("chrt"), "--fifo", "1"]
        options, frames = stream.for_xsk(options, deployment.position)
        with ExitStack() as sending:
            with self.namespace.entered():
                sender = sending.enter_context(
                    run_xsk(Task.TXPUSH, interface, options, frames, launcher)
                )
            yield sender

    def exchange(self, deployment: Deployment, frames: list[bytes], awaited: int) -> list[bytes]:
        caught: list[bytes] = []
        with self.namespace.entered():
            self._watch(deployment.dut)
        with (
            packet_socket(self.namespace, deployment.dut.ingress.far_end, listens=False) as sender,
            packet_socket(self.namespace, deployment.egress.far_end) as receiver,
        ):

            def catch(count: int, seconds: float) -> None:
                receiver.settimeout(seconds)
                with suppress(TimeoutError):
                    while len(caught) < count:
                        if not (frame := receive_frame(receiver))[0] & 1:
                            caught.append(frame)

            for at, frame in enumerate(frames, start=1):
                sender.send(frame)
                if not at % _GENTLE_BURST:
                    time.sleep(_GENTLE_PAUSE_SECONDS)
            catch(awaited, _ANSWER_SECONDS)
            catch(awaited + 1, _AFTERMATH_SECONDS)
        return caught

    def _watch(self, dut: Dut) -> None:
        """Once for each clean-up, which a DUT shares with its reverse."""
        if dut.cleanup not in self._watched:
            for cable in dut.cables:
                self._program.attach(cable.far_end, "receive", until=dut.cleanup, is_native=False)
            self._watched.add(dut.cleanup)
