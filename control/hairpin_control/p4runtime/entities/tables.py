"""TableEntry. What the daemon has no place for, such as `metadata`, is in the entry's note."""

from collections.abc import Iterator, Sequence

from hairpin_abi import HP_GROUP_ACTION, HP_MEMBER_ACTION
from hairpin_daemon.connection import Report
from hairpin_p4.protobufs import Message, runtime

from ...batches import Ask
from ...entries import Change
from ..errors import Code, StatusError, invalid, unimplemented
from ..fields import Members, Number
from ..schema import Profile, Schema, Table
from . import resources
from .action_sets import ActionSets
from .base import (
    DELETE,
    INSERT,
    MODIFY,
    Planned,
    from_note,
    listed,
    notes_on,
    require_modify,
    to_note,
)
from .profiles import Styles

_MILLISECOND = 1_000_000
_LONGEST_TIMEOUT_MS = (1 << 32) - 1
_DIRECT_RESOURCES = "counter_data", "meter_config", "meter_counter_data"

Address = tuple[list[object], int]
"""An entry's keys and priority, as the daemon takes them."""

Call = tuple[str, list[Number]]
"""An action's name and data."""


class TableEntries:
    def __init__(
        self, schema: Schema, ask: Ask, styles: Styles, planned: Planned[Sequence[int]]
    ) -> None:
        self._schema, self._ask, self._planned = schema, ask, planned
        self._styles, self._sets = styles, ActionSets(ask, styles)

    def changes(self, update: int, entity: Message) -> list[Change]:
        table = self.writable_table(entity)
        if entity.is_default_action:
            require_modify(update, "a default entry")
            return _default_changes(table, entity)
        keys, priority = address = address_of(table, entity)
        has_action = entity.HasField("action")
        if table.is_const and (update != MODIFY or has_action):
            raise StatusError(Code.PERMISSION_DENIED, f"{table.name}'s entries are const")
        if update == DELETE:
            return [("remove", table.name, keys, priority), *self._replace_set(table, address, ())]
        settings = _settings(table, entity, update)
        if not has_action and update == MODIFY:
            return [configuration(table, address, settings)]
        verb = "insert" if update == INSERT else "modify"
        if not table.profile:
            return [
                (verb, table.name, keys, *_own_action(table, entity.action), priority, settings)
            ]
        before, action, ids = self._indirect_action(table, table.profile, entity.action)
        after = self._replace_set(table, address, ids, is_new=update == INSERT)
        return [*before, (verb, table.name, keys, *action, priority, settings), *after]

    def writable_table(self, entity: Message) -> Table:
        table = self._schema.tables[entity.table_id]
        if table.follows_linux:
            message = f"{table.name} follows Linux: change it there, as with ip route"
            raise StatusError(Code.PERMISSION_DENIED, message)
        if entity.is_const:
            raise invalid("is_const cannot be set in a write")
        return table

    def read(self, query: Message) -> Iterator[Members]:
        if query.HasField("meter_counter_data"):
            raise unimplemented("counters for a meter's colours")
        has_extras = any(map(query.HasField, (*_DIRECT_RESOURCES, "time_since_last_hit")))
        for table in self.tables_of(query):
            if query.table_id and query.HasField("time_since_last_hit"):
                _check_timeouts(table, query)
            if query.is_default_action:
                found: Iterator[Members] = iter([self._default(table, query)])
            else:
                found = self._entries(table, query, has_extras)
            yield from _filtered(found, query)

    def tables_of(self, query: Message) -> list[Table]:
        if not query.table_id and (query.match or query.priority or query.HasField("action")):
            raise invalid("a read of all tables cannot have a match, a priority or an action")
        return self._schema.tables.select(query.table_id)

    def listing(self, table: Table, query: Message) -> Iterator[Report]:
        """The daemon's entries, in numbers, that have the query's match and priority."""
        if query.match:
            return self._at(table, address_of(table, query))
        entries = listed(self._ask, "entries", table=table.name, numbers=True)
        if wanted := query.priority:
            return (entry for entry in entries if _priority(table, entry) == wanted)
        return entries

    def _at(self, table: Table, address: Address) -> Iterator[Report]:
        keys, priority = address
        return listed(
            self._ask, "entries", table=table.name, keys=keys, priority=priority, numbers=True
        )

    def _indirect_action(
        self, table: Table, profile: Profile, action: Message
    ) -> tuple[list[Change], Call, Sequence[int]]:
        """The changes that must come before the entry's, its action, and the IDs of its set."""
        kind = action.WhichOneof("type")
        if kind == "action_profile_action_set":
            changes, ids = self._sets.create(profile, action.action_profile_action_set)
            return changes, (HP_GROUP_ACTION, [ids[0]]), ids
        if kind == "action" or not kind:
            raise invalid(f"an entry of {table.name} names a member, a group or a set of actions")
        return self._styles.use_members(profile), _reference(table, action), ()

    def _replace_set(
        self, table: Table, address: Address, ids: Sequence[int], *, is_new: bool = False
    ) -> list[Change]:
        """Remove the group and the members of the set of actions that an entry had until now."""
        if not (profile := table.profile) or not self._styles.is_one_shot(profile):
            return []

        def held() -> Sequence[int]:
            match list(self._at(table, address)):
                case [{"action": action, "data": [group]}] if action == HP_GROUP_ACTION:
                    return self._sets.ids_of(profile, group)
            return ()

        key = table.id, *address[0], address[1]
        old = () if is_new else self._planned.get(key, held)
        self._planned.put(key, ids)
        return self._sets.remove(profile, old)

    def _entries(self, table: Table, query: Message, has_extras: bool) -> Iterator[Members]:
        has_sets = table.profile and self._styles.is_one_shot(table.profile)
        entries = self.listing(table, query)
        # Reading a set takes a listing of its own.
        for entry in list(entries) if has_sets else entries:
            written = identity_of(table, entry) | {"action": self._written_action(table, entry)}
            if table.is_const or table.follows_linux or "const" in entry:
                written["is_const"] = True
            yield written | _extras(table, entry, query) if has_extras else written

    def _default(self, table: Table, query: Message) -> Members:
        _check_default(query)
        entry = self._ask("entries", table=table.name, only_default=True, numbers=True)["default"]
        return {
            "table_id": table.id,
            "is_default_action": True,
            "is_const": table.has_const_default or table.follows_linux,
            "action": self._written_action(table, entry),
            **_cookies(notes_on(self._ask, table.topic, 0).get(0)),
        }

    def _written_action(self, table: Table, entry: Report) -> Members:
        name, data = entry["action"], entry["data"]
        if table.profile and name == HP_GROUP_ACTION:
            if self._styles.is_one_shot(table.profile):
                return {"action_profile_action_set": self._sets.read(table.profile, data[0])}
            return {"action_profile_group_id": data[0]}
        if name == HP_MEMBER_ACTION:
            return {"action_profile_member_id": data[0]}
        return {"action": table.actions.write(name, data)}


def address_of(table: Table, entry: Message) -> Address:
    if not table.key.fields:
        raise invalid(f"{table.name} has no key, and so only a default entry")
    keys, priority = table.key.for_daemon(entry.match), entry.priority
    if table.has_priorities and priority <= 0:
        raise invalid(f"an entry of {table.name} needs a priority above 0")
    if priority and not table.has_priorities:
        raise invalid(f"an entry of {table.name} has no priority")
    if 0 < priority <= len(table.const_priorities):
        return keys, table.const_priorities[priority - 1]
    return keys, priority


def configuration(table: Table, address: Address, settings: Members) -> Change:
    """With no settings, it only requires that the entry exists."""
    keys, priority = address
    if not settings:
        return "expect", table.name, keys, priority
    return "configure", table.name, keys, settings, priority


def key_of(table: Table, entry: Report) -> Members:
    """The fields of a TableEntry that tell a listed entry from the others."""
    match = table.key.write(entry["keys"])
    return {"table_id": table.id, "match": match, "priority": _priority(table, entry)}


def identity_of(table: Table, entry: Report) -> Members:
    """The same with its cookies and timeout, as an IdleTimeoutNotification has it."""
    written = key_of(table, entry)
    if "note" in entry:
        written |= _cookies(entry["note"])
    # The note has the nanoseconds, unless another client has changed the timeout since.
    if (
        table.has_timeouts
        and _milliseconds(written.get("idle_timeout_ns", 0)) != entry["timeout_ms"]
    ):
        written["idle_timeout_ns"] = entry["timeout_ms"] * _MILLISECOND
    return written


def _priority(table: Table, entry: Report) -> int:
    if table.const_priorities:
        return table.const_priorities.index(entry["priority"]) + 1
    return entry["priority"] or 0


def _milliseconds(nanoseconds: int) -> int:
    return min(-(-nanoseconds // _MILLISECOND), _LONGEST_TIMEOUT_MS)


def _own_action(table: Table, action: Message) -> Call:
    if not action.HasField("action"):
        raise invalid(f"an entry of {table.name} needs an action of its own")
    return table.actions.read(action.action)


def _reference(table: Table, action: Message) -> Call:
    if action.HasField("action_profile_member_id"):
        return HP_MEMBER_ACTION, [action.action_profile_member_id]
    if not (table.profile and table.profile.info.with_selector):
        raise invalid(f"{table.name} has no action_selector, and so no groups")
    return HP_GROUP_ACTION, [action.action_profile_group_id]


def _check_timeouts(table: Table, entry: Message) -> None:
    if entry.is_default_action:
        raise invalid("a default entry has no idle timeout")
    if not table.has_timeouts:
        raise invalid(f"{table.name} does not have support_timeout = true")


def _check_default(entry: Message) -> None:
    if entry.match or entry.priority:
        raise invalid("a default entry has no match and no priority")


def _note(table: Table, entry: Message) -> str | None:
    timeout = entry.idle_timeout_ns
    if timeout:
        _check_timeouts(table, entry)
    if timeout < 0 or entry.HasField("time_since_last_hit"):
        raise invalid("a write has no time_since_last_hit, and no negative timeout")
    is_rounded = timeout and timeout != _milliseconds(timeout) * _MILLISECOND
    if not (is_rounded or entry.controller_metadata or entry.metadata):
        return None
    kept = {"controller_metadata": entry.controller_metadata, "metadata": entry.metadata}
    return to_note(runtime.TableEntry(**kept, idle_timeout_ns=timeout))


def _cookies(note: str | None) -> Members:
    fields = from_note(runtime.TableEntry, note).ListFields() if note else ()
    return {descriptor.name: value for descriptor, value in fields}


def _settings(table: Table, entry: Message, update: int) -> Members:
    """A MODIFY resets what it leaves out, but for the counts.

    One without an action, a cookie and a timeout is only about the direct resources.
    """
    settings: Members = {}
    note = _note(table, entry)
    is_whole = update == INSERT or note or entry.idle_timeout_ns or entry.HasField("action")
    if note or (is_whole and update == MODIFY):
        settings["note"] = note
    if is_whole and table.has_timeouts:
        settings["timeout_ms"] = _milliseconds(entry.idle_timeout_ns)
    if table.has_meter or entry.HasField("meter_config"):
        settings["rates"] = resources.read_rates(entry, "meter_config")
    if entry.HasField("counter_data"):
        settings["counts"] = resources.read_counts(entry.counter_data)
    if entry.HasField("meter_counter_data"):
        raise unimplemented("counters for a meter's colours")
    return settings


def _default_changes(table: Table, entry: Message) -> list[Change]:
    _check_default(entry)
    note, kind = _note(table, entry), entry.action.WhichOneof("type")
    if table.has_const_default:
        raise StatusError(Code.PERMISSION_DENIED, f"{table.name}'s default action is const")
    if any(map(entry.HasField, _DIRECT_RESOURCES)) or kind == "action_profile_action_set":
        raise unimplemented("direct resources, or a set of actions, in a default entry")
    if not kind:
        return [("reset_default", table.name), ("set_note", table.topic, 0, None)]
    if kind == "action":
        action = table.actions.read(entry.action.action, as_default=True)
    elif table.profile:
        action = _reference(table, entry.action)
    else:
        raise invalid(f"{table.name} has no action profile")
    return [("set_default", table.name, *action), ("set_note", table.topic, 0, note)]


def _extras(table: Table, entry: Report, query: Message) -> Members:
    """What a read has only if its query asks for it."""
    extras: Members = {}
    if table.counter_unit is not None and query.HasField("counter_data"):
        extras["counter_data"] = resources.write_counts(table.counter_unit, entry)
    if table.has_meter and query.HasField("meter_config"):
        extras["meter_config"] = resources.write_rates(entry["rates"])
    if table.has_timeouts and query.HasField("time_since_last_hit"):
        extras["time_since_last_hit"] = {"elapsed_ns": entry["idle_ms"] * _MILLISECOND}
    return extras


def _filtered(entries: Iterator[Members], query: Message) -> Iterator[Members]:
    action = query.action.action.action_id
    cookies = {
        name: value
        for name in ("controller_metadata", "metadata")
        if (value := getattr(query, name))
    }
    if not action and not cookies:
        return entries
    return (
        entry
        for entry in entries
        if cookies.items() <= entry.items()
        and action in (0, (entry["action"].get("action") or {}).get("action_id"))
    )
