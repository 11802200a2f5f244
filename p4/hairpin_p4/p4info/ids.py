"""The IDs and aliases of P4Info's objects. Controllers store them, so they must be p4c's."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import count

from ..check.annotated import Annotation, Annotations
from ..protobufs import config
from ..source import ProgramError
from .annotations import number

_PREFIX_SHIFT = 24
_WORD = 0xFFFF_FFFF


@dataclass(frozen=True)
class Symbol:
    """`kind` is the name of a P4Ids.Prefix, such as "TABLE"."""

    kind: str
    name: str
    annotations: Annotations


class Symbols:
    def __init__(self, symbols: Iterable[Symbol]) -> None:
        self._ids: dict[tuple[str, str], int] = {}
        self._taken: set[int] = set()
        unique = {(symbol.kind, symbol.name): symbol for symbol in symbols}
        for symbol in unique.values():
            if given := symbol.annotations.get("id"):
                self._assign(symbol.kind, symbol.name, self._given_id(symbol.kind, given))
        # Of two names with one hash, the later in the alphabet takes the next free ID.
        for kind, name in sorted(unique.keys() - self._ids.keys()):
            probes = (_with_prefix(kind, value) for value in count(_jenkins_hash(name)))
            self._assign(kind, name, next(id_ for id_ in probes if id_ not in self._taken))
        names = {name for _, name in unique}
        self._tails = Counter(tail for name in names for tail in _tails(name))

    def id(self, kind: str, name: str) -> int:
        return self._ids[kind, name]

    def alias(self, name: str) -> str:
        """The fewest last parts of a name that no other name ends with, whatever its kind."""
        return next((tail for tail in _tails(name) if self._tails[tail] < 2), name)

    def _assign(self, kind: str, name: str, id_: int) -> None:
        self._ids[kind, name] = id_
        self._taken.add(id_)

    def _given_id(self, kind: str, given: Annotation) -> int:
        value = number(given, 32)
        id_ = _with_prefix(kind, value)
        if value >> _PREFIX_SHIFT and value != id_:
            message = f"this @id must have 24 bits, or {id_ >> _PREFIX_SHIFT:#04x} as its top byte"
            raise ProgramError(given.span, message)
        if id_ in self._taken:
            raise ProgramError(given.span, f"@id({given.body}) is given twice")
        return id_


def field_ids(fields: Sequence[Annotations]) -> list[int]:
    """For keys, parameters or a header's fields: each one's @id, or else about its position."""
    given: dict[int, int] = {}
    taken = set()
    for position, annotations in enumerate(fields):
        if annotation := annotations.get("id"):
            if not (id_ := number(annotation, 32)) or id_ in taken:
                problem = "is given twice" if id_ else "is not an ID: the first is 1"
                raise ProgramError(annotation.span, f"@id({annotation.body}) {problem}")
            given[position] = id_
            taken.add(id_)
    ids, free = [], 1
    for position in range(len(fields)):
        if position in given:
            free += 1
        else:
            free = next(id_ for id_ in count(free) if id_ not in taken)
            taken.add(free)
        ids.append(given.get(position, free))
    return ids


def _with_prefix(kind: str, value: int) -> int:
    prefix: int = config.P4Ids.Prefix.Value(kind)
    return prefix << _PREFIX_SHIFT | value % (1 << _PREFIX_SHIFT)


def _tails(name: str) -> list[str]:
    parts = name.split(".")
    return [".".join(parts[-length:]) for length in range(1, len(parts) + 1)]


def _jenkins_hash(name: str) -> int:
    """Bob Jenkins's one-at-a-time hash."""
    value = 0
    for byte in name.encode():
        value = (value + byte) * 0x401 & _WORD
        value ^= value >> 6
    value = value * 9 & _WORD
    value ^= value >> 11
    return value * 0x8001 & _WORD
