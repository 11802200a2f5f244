"""What a program tells the control plane unasked, and subscriptions to it."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass

from hairpin_abi import EventKind
from hairpin_daemon.connection import Connection, Notification
from hairpin_daemon.connection import Report as Members

from . import entries

Field = int | bool | str | bytes
"""A number, a truth value, the name of an enum's member, or the bytes of a varbit."""


@dataclass(frozen=True)
class Digest:
    """From digest(). `name` is that of its struct."""

    name: str
    fields: dict[str, Field]


@dataclass(frozen=True)
class Log:
    """From log_msg(), with the values filled in."""

    message: str


@dataclass(frozen=True)
class Report:
    """From BPF_PERF_EVENT_OUTPUT()."""

    port: int
    packet: bytes


@dataclass(frozen=True)
class PacketIn:
    """A packet that has left by the CPU port, as the deparser made it."""

    packet: bytes


@dataclass(frozen=True)
class Timeout:
    """An entry has been idle for its timeout. It stays until `remove(table, keys, priority)`."""

    table: str
    keys: dict[str, str]
    priority: int
    idle_seconds: float


@dataclass(frozen=True)
class Replaced:
    """`hairpin up` has put another program in place. The subscription goes on."""

    program: str


@dataclass(frozen=True)
class Lost:
    """So many events of one kind came faster than they were taken."""

    kind: str
    count: int


Event = Digest | Log | Report | PacketIn | Timeout | Replaced | Lost

Receive = Callable[[float | None], list[Notification]]
"""Returns the events that have come, and waits up to so many seconds if there are none."""

Listen = Callable[[list[str]], AbstractContextManager[Receive]]
"""Subscribes to some kinds of event until the `with` ends."""


class Subscription:
    """The events since it was made, in their order. Iterating over it waits for each."""

    def __init__(self, receive: Receive) -> None:
        self._receive = receive
        self._untaken: list[Event] = []

    def take(self, timeout: float | None = 0) -> list[Event]:
        """All that have come. If none has, wait so many seconds for one, or with None for ever."""
        taken, self._untaken = self._untaken[::-1], []
        return taken + [read_event(*event) for event in self._receive(0 if taken else timeout)]

    def __iter__(self) -> Iterator[Event]:
        # Kept here, so that leaving a loop loses none.
        while self._untaken or (events := self.take(None)):
            self._untaken = self._untaken or events[::-1]
            yield self._untaken.pop()


def kinds_or_all(kinds: Iterable[str]) -> list[str]:
    return list(kinds) or list(EventKind)


@contextmanager
def listen(name: str, kinds: list[str]) -> Iterator[Receive]:
    """To the daemon of an instance in the calling thread's network namespace."""
    with Connection(name) as connection:
        connection.request("subscribe", events=kinds)
        yield connection.take_events


def read_event(kind: str, members: Members) -> Event:
    """From the form that docs/protocol.md gives."""
    match kind:
        case "digest":
            fields = {name: read_field(value) for name, value in members["fields"].items()}
            return Digest(members["name"], fields)
        case "log":
            return Log(members["message"])
        case "report":
            return Report(members["port"], bytes.fromhex(members["packet"]))
        case "packet_in":
            return PacketIn(bytes.fromhex(members["packet"]))
        case "timeout":
            entry = members["table"], members["keys"], members["priority"] or 0
            return Timeout(*entry, members["idle_ms"] / 1000)
        case "replaced":
            return Replaced(members["program"])
    return Lost(members["event"], members["events"])


def read_field(value: str | bool) -> Field:
    if isinstance(value, bool) or value.isidentifier():
        return value
    return bytes.fromhex(value[2:]) if value.startswith("0x") else entries.number(value)
