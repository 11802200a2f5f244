"""Byte strings and matches, between P4Runtime's form and the numbers that the daemon takes."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from hairpin_p4.protobufs import Message

from .errors import invalid, unimplemented

Members = dict[str, Any]
"""The fields of a protobuf message, as its constructor takes them."""

Number = int | str
"""The daemon's JSON has a number of more than 63 bits as text."""

_LARGEST_INTEGER = (1 << 63) - 1


def to_json(number: int) -> Number:
    return number if number <= _LARGEST_INTEGER else hex(number)


def from_json(number: Number) -> int:
    return number if isinstance(number, int) else int(number, 0)


def canonical(number: int) -> bytes:
    """The shortest byte string of an unsigned number."""
    return number.to_bytes((number.bit_length() + 7) // 8 or 1)


class Field(NamedTuple):
    """A match field, a parameter, or a packet's metadata. A `width` of 0 means a string."""

    id: int
    name: str
    width: int
    position: int
    match_kind: str = "exact"

    @property
    def ones(self) -> int:
        return (1 << self.width) - 1

    def read(self, value: bytes) -> int:
        """Leading zeros may be there or not."""
        number = int.from_bytes(value)
        if value and self.width and not number >> self.width:
            return number
        if not self.width:
            raise unimplemented(f"translating strings, as for {self.name}")
        if not value:
            raise invalid(f"the value of {self.name} is empty")
        raise invalid(f"the value of {self.name} does not fit in {self.width} bits")


class Fields:
    """Of an action or a controller header."""

    def __init__(self, owner: str, fields: Iterable[Field]) -> None:
        self.owner, self.in_order = owner, tuple(fields)
        self._by_id = {field.id: field for field in self.in_order}

    def read(self, given: Iterable[tuple[int, bytes]], *, needs_all: bool = True) -> list[int]:
        """From IDs and values, in any order. Unless it needs all, one that is left out is 0."""
        numbers = [-1] * len(self.in_order)
        for field_id, value in given:
            if not (field := self._by_id.get(field_id)):
                raise invalid(f"{self.owner} has nothing with the ID {field_id}")
            if numbers[field.position] >= 0:
                raise invalid(f"{field.name} is given twice")
            numbers[field.position] = field.read(value)
        if not needs_all:
            return [max(number, 0) for number in numbers]
        if -1 in numbers:
            raise invalid(f"{self.owner} needs a value for {self.in_order[numbers.index(-1)].name}")
        return numbers


Match = tuple[int, int]
"""A value and its mask, the length of its prefix, or the end of its range."""


def _exact(field: Field, match: Message) -> Match:
    return field.read(match.value), field.ones


def _lpm(field: Field, match: Message) -> Match:
    value, length = field.read(match.value), match.prefix_len
    if not 0 < length <= field.width:
        raise invalid(f"the prefix of {field.name} has 1 to {field.width} bits, or is left out")
    if value & field.ones >> length:
        raise invalid(f"{field.name} has bits set beyond its prefix of {length}")
    return value, length


def _ternary(field: Field, match: Message) -> Match:
    value, mask = field.read(match.value), field.read(match.mask)
    if not mask:
        raise invalid(f"the mask of {field.name} is 0: leave the field out instead")
    if value & ~mask:
        raise invalid(f"{field.name} has bits set outside its mask")
    return value, mask


def _range(field: Field, match: Message) -> Match:
    low, high = field.read(match.low), field.read(match.high)
    if low > high:
        raise invalid(f"the range of {field.name} ends before it starts")
    if (low, high) == (0, field.ones):
        raise invalid(f"the range of {field.name} has all values: leave the field out instead")
    return low, high


_READERS = {"exact": _exact, "optional": _exact, "lpm": _lpm, "ternary": _ternary, "range": _range}


class Key:
    """The match fields of a table or a value set."""

    def __init__(self, owner: str, fields: Iterable[Field]) -> None:
        self.owner, self.fields = owner, tuple(fields)
        self._by_id = {field.id: field for field in self.fields}

    def read(self, given: Iterable[Message]) -> list[Match]:
        """From FieldMatch messages. A field that is left out matches anything."""
        matches: list[Any] = [None] * len(self.fields)
        for match in given:
            if not (field := self._by_id.get(match.field_id)):
                raise invalid(f"{self.owner} has no match field with the ID {match.field_id}")
            if match.WhichOneof("field_match_type") != (kind := field.match_kind):
                raise invalid(f"{field.name} takes a match of the kind {kind}")
            if matches[field.position]:
                raise invalid(f"{field.name} is given twice")
            matches[field.position] = _READERS[kind](field, getattr(match, kind))
        if None in matches:
            return [
                match or _wildcard(field) for field, match in zip(self.fields, matches, strict=True)
            ]
        return matches

    def for_daemon(self, given: Iterable[Message]) -> list[object]:
        """The same, as the keys of a change."""
        return [
            to_json(first) if field.match_kind == "exact" else (to_json(first), to_json(second))
            for field, (first, second) in zip(self.fields, self.read(given), strict=True)
        ]

    def write(self, listed: Sequence[Sequence[Number]]) -> list[Members]:
        """FieldMatch messages, from the keys of a listing in numbers."""
        return [
            {"field_id": field.id, field.match_kind: match}
            for field, (first, second) in zip(self.fields, listed, strict=True)
            if (match := _write_match(field, from_json(first), from_json(second)))
        ]


def _wildcard(field: Field) -> Match:
    if field.match_kind == "exact":
        raise invalid(f"the exact field {field.name} cannot be left out")
    return 0, field.ones if field.match_kind == "range" else 0


def _write_match(field: Field, first: int, second: int) -> Members | None:
    """None for a wildcard."""
    if field.match_kind == "range":
        is_whole = (first, second) == (0, field.ones)
        return None if is_whole else {"low": canonical(first), "high": canonical(second)}
    if not second:
        return None
    if field.match_kind == "lpm":
        return {"value": canonical(first), "prefix_len": second.bit_count()}
    if field.match_kind == "ternary":
        return {"value": canonical(first), "mask": canonical(second)}
    return {"value": canonical(first)}
