"""BMv2's queues, which have a rate and a depth in packets, as qdiscs.

tbf counts bytes. A size table that rounds every frame up to the same size makes it count packets.
"""

import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

from hairpin_p4.errors import HairpinError
from hairpin_p4.tools import run

_HANDLE = "b2:"
_PACKET_BYTES = 16384
_LIMITS = {"rate": 10_000_000, "depth": 100_000}


@dataclass(frozen=True)
class _Queue:
    """A rate of 0 is no limit. The depth starts as BMv2's."""

    rate: int = 0
    depth: int = 64


class Queues:
    def __init__(self) -> None:
        self._queues: dict[str, _Queue] = {}

    def set(self, interfaces: Iterable[str], **changes: int) -> Iterator[str]:
        """Set the `rate` or the `depth`. Gives a note for each other qdisc that it meets."""
        for what, value in changes.items():
            if not (lowest := int(what == "depth")) <= value <= _LIMITS[what]:
                raise HairpinError(f"a queue's {what} is from {lowest} to {_LIMITS[what]:,}")
        for interface in interfaces:
            queue = replace(self._queues.get(interface, _Queue()), **changes)
            self._queues[interface] = queue
            kind, handle = _root_qdisc(interface)
            if handle not in (_HANDLE, "0:"):
                fate = "is replaced" if queue.rate else "stays as it is until the port gets a rate"
                yield f"The {kind} qdisc of {interface} {fate}"
            if queue.rate or handle == _HANDLE:
                _install(interface, queue, replaces=handle != "0:")

    def remove(self) -> None:
        for interface in self._queues:
            with suppress(HairpinError):  # it has none of ours, or is gone
                run("tc", "qdisc", "delete", "dev", interface, "root", "handle", _HANDLE)


def _root_qdisc(interface: str) -> tuple[str, str]:
    """Its kind and its handle, which is 0: for the kernel's default."""
    for qdisc in json.loads(run("tc", "-json", "qdisc", "show", "dev", interface, "root") or "[]"):
        return qdisc["kind"], qdisc["handle"]
    return "noqueue", "0:"


def _install(interface: str, queue: _Queue, *, replaces: bool) -> None:
    if replaces:
        run("tc", "qdisc", "delete", "dev", interface, "root")
    if queue.rate:
        sizes = f"stab mpu {_PACKET_BYTES} mtu {_PACKET_BYTES} tsize 16"
        # A millisecond's worth of tokens, as timers cannot keep up with single packets.
        burst = (1 + queue.rate // 1000) * _PACKET_BYTES + _PACKET_BYTES // 2
        shape = f"rate {queue.rate * _PACKET_BYTES}bps limit {queue.depth * _PACKET_BYTES}"
        options = f"root handle {_HANDLE} {sizes} tbf {shape} burst {burst}"
        run("tc", "qdisc", "add", "dev", interface, *options.split())
