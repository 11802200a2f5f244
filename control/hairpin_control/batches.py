"""Sends a batch of changes in parts, and commits it."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Literal

from hairpin_daemon.connection import Report

from .entries import Change

Ask = Callable[..., Report]
"""Makes a request: a method, and its parameters by name."""

Connect = Callable[[], AbstractContextManager[Ask]]
"""Opens a connection, which nothing else uses until the `with` ends."""

# Even of the widest entries, a part stays within the protocol's longest line.
_CHANGES_A_PART = 250
_GROUP_MEMBERS_A_CHANGE = 64
_NOTE_BYTES_A_CHANGE = 1024


@dataclass(frozen=True)
class Batch:
    """A refusal has the line of its change. With a `source`, its message names the file too."""

    changes: Iterable[Change]
    rules: Literal["hairpin", "p4runtime", "bmv2"] = "hairpin"
    source: str | None = None
    lines: Sequence[int] = ()


def commit(ask: Ask, batch: Batch, revisions: Mapping[str, int] | None = None) -> bool:
    """Make all of the changes, or raise and make none.

    Returns False, having made none, if a table no longer has the revision that is given for it.
    """
    changes, offset = iter(batch.changes), 0
    while True:
        part, is_last = _next_part(changes)
        lines = batch.lines[offset : offset + len(part)]
        params = {"changes": part, "offset": offset, "rules": batch.rules}
        if batch.lines:
            params |= {"source": batch.source, "lines": lines}
        if is_last:
            return bool(ask("commit", **params, revisions=revisions)["committed"])
        ask("stage", **params)
        offset += len(part)


def _next_part(changes: Iterator[Change]) -> tuple[list[Change], bool]:
    """And whether there are no more."""
    part, size = [], 0
    for change in changes:
        part.append(change)
        if (size := size + 1 + _extra_size(change)) >= _CHANGES_A_PART:
            return part, False
    return part, True


def _extra_size(change: Change) -> int:
    """A group with many members, or a long note, counts as several changes."""
    match change:
        case ("set_group", _, list(members)) | ("set_profile_group", _, _, list(members), *_):
            return len(members) // _GROUP_MEMBERS_A_CHANGE
        case (
            ("insert" | "modify", *_, {"note": str(note)})
            | ("configure", _, _, {"note": str(note)}, _)
            | ("set_note", _, _, str(note), *_)
        ):
            return len(note) // _NOTE_BYTES_A_CHANGE
    return 0
