"""MulticastGroupEntry and CloneSessionEntry.

Each is kept as a note, as it was written. That makes it read back the same, and lets a program that
never copies a packet take it, as on BMv2. Where another client has changed the daemon's tables,
those count.
"""

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from hairpin_abi import HP_GROUP_PORTS, HP_SESSION_BITS
from hairpin_p4.protobufs import Message, runtime

from ... import copies
from ...batches import Ask
from ...entries import Change
from ..errors import Code, StatusError, invalid, unimplemented
from ..fields import Members, canonical
from ..schema import Schema, topic_of
from .base import DELETE, INSERT, from_note, listed, notes_on, to_note

_HIGHEST_ID = (1 << HP_SESSION_BITS) - 1  # the groups above are those of the sessions
_HIGHEST_INSTANCE = 0xFFFF
_WAITING = topic_of("replication", "waiting")
"""Has a note for each kind whose entries a program has taken that had no use for them."""


class _Kind(NamedTuple):
    name: str
    field: str
    id_field: str
    message_type: Message

    @property
    def topic(self) -> int:
        return topic_of("replication", self.name)


_GROUP = _Kind(
    "multicast group", "multicast_group_entry", "multicast_group_id", runtime.MulticastGroupEntry
)
_SESSION = _Kind("clone session", "clone_session_entry", "session_id", runtime.CloneSessionEntry)
_KINDS = {kind.field: kind for kind in (_GROUP, _SESSION)}


class _Copies(NamedTuple):
    """What the data plane does: the sorted ports and instances, and a length to cut to or 0."""

    replicas: tuple[tuple[int, int], ...] = ()
    max_length: int = 0


class Replication:
    def __init__(self, schema: Schema, ask: Ask) -> None:
        self._schema, self._ask = schema, ask

    def changes(self, update: int, entity: Message) -> list[Change]:
        if not (kind := _KINDS.get(entity.WhichOneof("type"))):
            raise invalid("expected a multicast group or a clone session")
        entry = getattr(entity, kind.field)
        if not 0 < (number := getattr(entry, kind.id_field)) <= _HIGHEST_ID:
            raise invalid(f"the ID of a {kind.name} is from 1 to {_HIGHEST_ID}")
        wanted = None if update == DELETE else _copies(kind, entry)
        is_foreign = number in self._foreign[kind]
        if is_foreign and update == INSERT:
            raise StatusError(Code.ALREADY_EXISTS, f"there already is a {kind.name} {number}")
        self._foreign[kind].discard(number)
        note = to_note(_canonical(entry)) if wanted else None
        must_exist = update != INSERT and not is_foreign
        return [
            ("set_note", kind.topic, number, note, must_exist),
            *self._realise(kind, number, wanted),
        ]

    def read(self, query: Message) -> Iterator[Members]:
        chosen = query.WhichOneof("type")
        for kind in [_KINDS[chosen]] if chosen else _KINDS.values():
            only = getattr(getattr(query, kind.field), kind.id_field)
            notes, held = notes_on(self._ask, kind.topic, only or None), self._held(kind)
            for number in sorted(notes.keys() | held.keys()):
                if only in (0, number):
                    yield {kind.field: self._entry(kind, number, notes.get(number), held)}

    def waiting_changes(self) -> list[Change]:
        """For the entries that an earlier program had no use for, and that this one has."""
        changes: list[Change] = []
        waiting = notes_on(self._ask, _WAITING)
        for kind in _KINDS.values():
            if self._is_used(kind) and kind.topic in waiting:
                changes.append(("set_note", _WAITING, kind.topic, None))
                for number, note in notes_on(self._ask, kind.topic).items():
                    wanted = _copies(kind, from_note(kind.message_type, note))
                    changes += self._realise(kind, number, wanted)
        return changes

    def _is_used(self, kind: _Kind) -> bool:
        return self._schema.multicasts if kind is _GROUP else self._schema.clones

    def _realise(self, kind: _Kind, number: int, wanted: _Copies | None) -> list[Change]:
        """A removal first sets what it removes, which another client may have removed already."""
        if not self._is_used(kind):
            return [("set_note", _WAITING, kind.topic, "yes")]
        replicas, max_length = wanted or _Copies()
        group = number if kind is _GROUP else copies.group_of_session(number)
        changes = [copies.group(group, replicas)]
        if kind is _SESSION:
            changes.append(copies.session(number, None, group, max_length))
            changes += [] if wanted else [("remove_session", number)]
        return changes if wanted else [*changes, ("destroy_group", group)]

    @cached_property
    def _foreign(self) -> dict[_Kind, set[int]]:
        """The IDs of those that another client has made."""
        return {
            kind: self._held(kind).keys() - notes_on(self._ask, kind.topic).keys()
            for kind in _KINDS.values()
        }

    def _held(self, kind: _Kind) -> dict[int, _Copies]:
        """By the daemon's tables, in which a group with no replicas leaves no trace."""
        if not self._is_used(kind):
            return {}
        replicas = defaultdict(list)
        for entry in listed(self._ask, "entries", table="multicast", numbers=True):
            (group, _), (port, _), _ = entry["keys"]
            replicas[group].append((port, entry["data"][0]))
        groups = {group: tuple(sorted(pairs)) for group, pairs in replicas.items()}
        if kind is _GROUP:
            return {
                group: _Copies(pairs) for group, pairs in groups.items() if group <= _HIGHEST_ID
            }
        sessions = {}
        for entry in listed(self._ask, "entries", table="clone_sessions", numbers=True):
            target, max_length = entry["data"]
            pairs = ((target, 0),) if entry["action"] == "to_port" else groups.get(target, ())
            sessions[entry["keys"][0][0]] = _Copies(pairs, max_length)
        return sessions

    def _entry(
        self, kind: _Kind, number: int, note: str | None, held: dict[int, _Copies]
    ) -> Message:
        entry = (
            from_note(kind.message_type, note)
            if note
            else kind.message_type(**{kind.id_field: number})
        )
        if self._is_used(kind) and (actual := held.get(number, _Copies())) != _copies(kind, entry):
            del entry.replicas[:]
            for port, instance in actual.replicas:
                entry.replicas.add(port=canonical(port), instance=instance)
            if kind is _SESSION:
                entry.packet_length_bytes = actual.max_length
        return entry


def _copies(kind: _Kind, entry: Message) -> _Copies:
    replicas = sorted(map(_replica, entry.replicas))
    if len(set(replicas)) < len(replicas):
        raise invalid("two replicas have the same port and instance")
    if (max_length := entry.packet_length_bytes if kind is _SESSION else 0) < 0:
        raise invalid("packet_length_bytes cannot be negative")
    return _Copies(tuple(replicas), max_length)


def _replica(replica: Message) -> tuple[int, int]:
    if replica.backup_replicas:
        raise unimplemented("backup replicas")
    if not replica.port and not replica.HasField("egress_port"):
        raise invalid("a replica needs a port")
    if (port := replica.egress_port or int.from_bytes(replica.port)) >= HP_GROUP_PORTS:
        raise invalid(f"a port is from 0 to {HP_GROUP_PORTS - 1}")
    if replica.instance > _HIGHEST_INSTANCE:
        raise invalid(f"an instance is from 0 to {_HIGHEST_INSTANCE}")
    return port, replica.instance


def _canonical(entry: Message) -> Message:
    for replica in entry.replicas:
        if replica.port:
            replica.port = canonical(int.from_bytes(replica.port))
    return entry
