"""What every kind of experiment gives, and is."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from hairpin_p4.errors import HairpinError

from ..cases import CannotRunError
from ..harness import Harness, Point
from ..results import Provenance, Row

_PATIENCE_SECONDS = 60


@dataclass(frozen=True)
class Figure:
    """One sample. It `is_limited` if the generator, and not the forwarder, decided it.

    `forwarder` and `case` are for a figure that is not simply of the point that was measured.
    """

    metric: str
    unit: str
    value: float
    is_limited: bool = False
    provenance: Provenance = "measured"
    forwarder: str | None = None
    case: dict[str, int] = field(default_factory=dict)


@dataclass(frozen=True)
class Stacks:
    """Samples by call stack: function names from the outermost, between semicolons."""

    samples: dict[str, int]


@dataclass(frozen=True)
class Kind:
    """Ratios are taken of the metrics whose unit is `ranked`.

    The report explains an experiment by its `method`, and by those `details` that one of its rows
    calls for.
    """

    measure: Callable[[Harness, Point], Iterator[Figure | Stacks]]
    method: str
    ranked: str | None = None
    needs_rate: bool = False
    only: str | None = None
    """The one forwarder that it is about. It then starts that by itself."""
    peers: Sequence[str] = ()
    """What it sets beside that one, and also starts by itself."""
    ratios: Sequence[tuple[str, str]] = ()
    """The usual ones, if they are not those of its forwarder to each peer."""
    keys: Sequence[str] = ()
    """The keys of a case that it takes, if those are not the keys of a stream of packets."""
    details: Mapping[str, Callable[[Row], bool]] = field(default_factory=dict)

    def explain(self, rows: list[Row]) -> str:
        needed = (text for text, applies in self.details.items() if any(map(applies, rows)))
        return " ".join([self.method, *needed])


def require_speed(harness: Harness) -> None:
    if harness.is_virtual:
        raise CannotRunError("the virtual card says nothing of speed")


def peak_memory(pid: int) -> float:
    """The most that a process has had resident, in MiB."""
    kibibytes = Path(f"/proc/{pid}/status").read_text().partition("VmHWM:")[2].split()[0]
    return int(kibibytes) / 2**10


def seconds_until(is_done: Callable[[], bool], start: float, complaint: str) -> float:
    """Since `start`, by perf_counter(). It polls, and raises the complaint after a minute."""
    while not is_done():
        if time.perf_counter() - start > _PATIENCE_SECONDS:
            raise HairpinError(complaint)
        time.sleep(0.00005)  # what it waits for may need this CPU
    return time.perf_counter() - start
