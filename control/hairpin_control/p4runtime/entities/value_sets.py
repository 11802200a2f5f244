"""ValueSetEntry. The daemon holds a value set as a table whose keys are all ternary."""

from collections.abc import Iterator

from hairpin_p4 import masks
from hairpin_p4.protobufs import Message

from ...batches import Ask
from ...entries import Change
from ..errors import Code, StatusError, unimplemented
from ..fields import Field, Match, Members, from_json, to_json
from ..schema import Schema, ValueSet
from .base import Planned, listed, require_modify

Member = tuple[Match, ...]
"""A value and a mask for each field."""


class ValueSets:
    def __init__(self, schema: Schema, ask: Ask, planned: Planned[dict[Member, None]]) -> None:
        self._schema, self._ask, self._planned = schema, ask, planned

    def changes(self, update: int, entity: Message) -> list[Change]:
        """A member that stays is not touched, so that no packet misses it."""
        require_modify(update, "a value set")
        value_set = self._schema.value_sets[entity.value_set_id]
        wanted = dict.fromkeys(_member(value_set, member) for member in entity.members)
        if len(wanted) < len(entity.members):
            raise StatusError(Code.ALREADY_EXISTS, f"a member of {value_set.name} is given twice")
        held = self._planned.get(value_set.id, lambda: dict.fromkeys(self._members(value_set)))
        self._planned.put(value_set.id, wanted)
        name, action = value_set.name, value_set.action
        return [
            *(("remove", name, _keys(member)) for member in held if member not in wanted),
            *(("add", name, _keys(member), action, []) for member in wanted if member not in held),
        ]

    def read(self, query: Message) -> Iterator[Members]:
        for value_set in self._schema.value_sets.select(query.value_set_id):
            members = [
                {"match": value_set.key.write(member)} for member in self._members(value_set)
            ]
            yield {"value_set_id": value_set.id, "members": members}

    def _members(self, value_set: ValueSet) -> Iterator[Member]:
        for entry in listed(self._ask, "entries", table=value_set.name, numbers=True):
            yield tuple((from_json(value), from_json(mask)) for value, mask in entry["keys"])


def _member(value_set: ValueSet, member: Message) -> Member:
    return tuple(map(_masked, value_set.key.fields, value_set.key.read(member.match)))


def _masked(field: Field, match: Match) -> Match:
    if field.match_kind == "range":
        raise unimplemented("a range in a value set")
    if field.match_kind == "lpm":
        value, mask = masks.of_prefix(*match, field.width)
        return value, mask
    return match


def _keys(member: Member) -> list[object]:
    return [(to_json(value), to_json(mask)) for value, mask in member]
