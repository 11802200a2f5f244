"""Capturing what comes into a running program and what leaves it."""

import time
from bisect import bisect
from collections.abc import Collection
from dataclasses import dataclass
from operator import attrgetter
from typing import Literal, Self

from hairpin_abi import HP_LONGEST_FRAME
from hairpin_daemon.connection import (
    DEFAULT_NAME,
    Connection,
    NotRunningError,
    RefusedError,
    Report,
)
from hairpin_p4.errors import HairpinError

CPU_PORT = "cpu"

Direction = Literal["in", "out"]

_WAIT_SECONDS = 0.01
# A frame that comes in is told of once its outcome is known, which may be after its copies.
_LATEST_NS = 5_000_000
_time_of = attrgetter("time_ns")


@dataclass(frozen=True, slots=True)
class Frame:
    """`data` is the start of `length` bytes. `tier` and `reason` are those of `hairpin stats`."""

    time_ns: int
    """Of the monotonic clock."""
    interface: str
    direction: Direction
    data: bytes
    length: int
    tier: str
    reason: str

    @property
    def is_lost(self) -> bool:
        """Whether the program has sent it, and Linux could not."""
        is_sent = self.tier == "fib" or self.reason in ("tx", "redirect")
        return self.direction == "out" and not is_sent


class Capture:
    """Of an instance in the calling thread's network namespace, from now until it is closed.

    The instance may start later, or start again. `interfaces` are those whose frames are wanted,
    or none for all; the CPU port is `cpu`.
    """

    def __init__(
        self,
        name: str = DEFAULT_NAME,
        interfaces: Collection[str] = (),
        snap_length: int = HP_LONGEST_FRAME,
    ) -> None:
        self.snap_length = snap_length
        self.ports: dict[int, str] = {}
        """The instance's interfaces, by the program's numbers."""
        self.lost = 0
        """The packets that came faster than they were taken, or before a new daemon was found."""
        self._name, self._wanted = name, frozenset(interfaces)
        self._daemon: Connection | None = None
        self._frames: list[Frame] = []
        self._connect(is_late=False)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def is_running(self) -> bool:
        """Whether the instance has a daemon."""
        return self._daemon is not None

    def take(self) -> list[Frame]:
        """The frames that have come, in their order. It waits for a moment if there are none."""
        if not self._daemon:
            time.sleep(_WAIT_SECONDS)
            self._connect(is_late=True)
        has_more = self._receive(_WAIT_SECONDS)
        frames = sorted(self._frames, key=_time_of)
        end = len(frames)
        if has_more and frames:
            end = bisect(frames, frames[-1].time_ns - _LATEST_NS, key=_time_of)
        self._frames = frames[end:]
        return frames[:end]

    def finish(self) -> list[Frame]:
        """Stop capturing, and return the frames that have not been taken."""
        self._receive(0, is_last=True)
        self.close()
        frames, self._frames = sorted(self._frames, key=_time_of), []
        return frames

    def close(self) -> None:
        if self._daemon:
            self._daemon.close()
            self._daemon = None

    def _connect(self, *, is_late: bool) -> None:
        try:
            self._daemon = daemon = Connection(self._name)
            if is_late:
                self.lost += sum(row["packets"] for row in daemon.request("stats")["counters"])
            self._read_ports(daemon)
            daemon.request("capture", snap_length=self.snap_length)
        except NotRunningError:
            self.close()
        except BaseException:
            self.close()
            raise

    def _read_ports(self, daemon: Connection) -> None:
        status = daemon.request("status")
        self.ports = {port["number"]: port["name"] for port in status["ports"]}
        if status["cpu_port"] is not None:
            self.ports[status["cpu_port"]] = CPU_PORT

    def _receive(self, timeout: float, *, is_last: bool = False) -> bool:
        """Returns whether anything came."""
        if not (daemon := self._daemon):
            return False
        try:
            if is_last:
                # A client that had fallen behind is told of its losses after the first reply.
                daemon.request("end_capture")
                daemon.request("status")
            events = daemon.take_events(timeout)
            for kind, members in events:
                if kind == "frame":
                    self._add(members)
                elif kind == "replaced":
                    self._read_ports(daemon)
                elif members["event"] == "frame":
                    self.lost += members["events"]
        except RefusedError:
            raise
        except HairpinError:
            self.close()
            return False
        return bool(events)

    def _add(self, members: Report) -> None:
        interface = self.ports.get(members["port"]) or f"port{members['port']}"
        if not self._wanted or interface in self._wanted:
            data = bytes.fromhex(members["packet"][: 2 * self.snap_length])
            rest = members["length"], members["tier"], members["reason"]
            frame = Frame(members["time_ns"], interface, members["direction"], data, *rest)
            self._frames.append(frame)
