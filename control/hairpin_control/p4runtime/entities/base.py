"""What all kinds of entity have in common."""

from base64 import b64decode, b64encode
from collections.abc import Callable, Hashable, Iterator
from typing import Generic, Protocol, TypeVar

from hairpin_daemon.connection import Report
from hairpin_p4.protobufs import Message, runtime

from ...batches import Ask
from ...entries import Change
from ..errors import invalid, unimplemented
from ..fields import Members

Value = TypeVar("Value")

INSERT: int = runtime.Update.INSERT
MODIFY: int = runtime.Update.MODIFY
DELETE: int = runtime.Update.DELETE


class Entities(Protocol):
    """Both raise a HairpinError for what they refuse."""

    def changes(self, update: int, entity: Message) -> list[Change]:
        """What the daemon must do, all or none, for an INSERT, MODIFY or DELETE."""

    def read(self, query: Message) -> Iterator[Members]:
        """The entities that it selects."""


class Externs:
    """v1model has none beyond those of PSA."""

    def changes(self, update: int, entity: Message) -> list[Change]:
        raise unimplemented("any extern_entry")

    def read(self, query: Message) -> Iterator[Members]:
        if query.extern_type_id or query.extern_id:
            raise unimplemented("any extern_entry")
        return iter(())


class Planned(Generic[Value]):
    """What the earlier updates of an all-or-none batch will write, which the daemon cannot show.

    In any other batch an update may fail alone, so only the daemon knows.
    """

    def __init__(self, is_one_batch: bool) -> None:
        self._is_one_batch = is_one_batch
        self._values: dict[Hashable, Value] = {}

    def get(self, key: Hashable, read: Callable[[], Value]) -> Value:
        return self._values[key] if key in self._values else read()

    def put(self, key: Hashable, value: Value) -> None:
        if self._is_one_batch:
            self._values[key] = value


def require_modify(update: int, what: str) -> None:
    if update != MODIFY:
        raise invalid(f"{what} is always there, so it can only be modified")


def listed(ask: Ask, method: str, **params: object) -> Iterator[Report]:
    """A page at a time. No other listing may be started before this one has ended."""
    page: Report = {"next": 0}
    while page["next"] is not None:
        page = ask(method, **params, offset=page["next"])
        yield from page["entries"]


def to_note(message: Message) -> str:
    """It is never empty, which would mean no note."""
    return "+" + b64encode(message.SerializeToString()).decode()


def from_note(message_type: Message, note: str) -> Message:
    return message_type.FromString(b64decode(note[1:]))


def notes_on(ask: Ask, topic: int, number: int | None = None) -> dict[int, str]:
    """The notes of a topic that stand alone, or just one, by their numbers."""
    found = listed(ask, "notes", topic=topic, number=number)
    return {note["number"]: note["note"] for note in found}
