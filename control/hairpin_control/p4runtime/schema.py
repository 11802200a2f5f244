"""Joins a P4Info, whose IDs controllers use, to the manifest, whose names the daemon uses."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar
from zlib import crc32

from hairpin_p4 import manifest as described
from hairpin_p4.protobufs import Message, config

from .errors import Code, StatusError, invalid
from .fields import Field, Fields, Key, Members, Number, canonical, from_json, to_json

Item = TypeVar("Item")


def topic_of(kind: str, name: str) -> int:
    """Of an object's notes. The daemon keeps state by name, whatever becomes of the IDs."""
    return crc32(f"{kind} {name}".encode())


class Catalogue(Generic[Item]):
    """The objects of one kind, by their IDs."""

    def __init__(self, kind: str, items: Mapping[int, Item]) -> None:
        self._kind, self._items = kind, items

    def __getitem__(self, object_id: int) -> Item:
        if object_id in self._items:
            return self._items[object_id]
        code = Code.NOT_FOUND if object_id else Code.INVALID_ARGUMENT
        raise StatusError(code, f"the program uses no {self._kind} with the ID {object_id}")

    def select(self, object_id: int) -> list[Item]:
        """As a read does, for which 0 means all."""
        return [self[object_id]] if object_id else list(self._items.values())


@dataclass(frozen=True)
class Action:
    """`name` is the manifest's."""

    id: int
    name: str
    parameters: Fields
    scope: int


class Actions:
    """Those of a table or an action profile."""

    def __init__(self, owner: str, actions: Sequence[Action]) -> None:
        self._owner = owner
        self._by_id = {action.id: action for action in actions}
        self._by_name = {action.name: action for action in actions}

    def read(self, call: Message, *, as_default: bool = False) -> tuple[str, list[Number]]:
        """The name and the data, from an Action message."""
        if not (action := self._by_id.get(call.action_id)):
            raise invalid(f"{self._owner} has no action with the ID {call.action_id}")
        if action.scope == (
            config.ActionRef.TABLE_ONLY if as_default else config.ActionRef.DEFAULT_ONLY
        ):
            place = "the default" if as_default else "in an entry"
            raise StatusError(Code.PERMISSION_DENIED, f"{action.name} cannot be {place}")
        data = action.parameters.read([(param.param_id, param.value) for param in call.params])
        return action.name, list(map(to_json, data))

    def write(self, name: str, data: Sequence[Number]) -> Members | None:
        """An Action message, unless the P4Info lacks the action."""
        if not (action := self._by_name.get(name)):
            return None
        params = [
            {"param_id": field.id, "value": canonical(from_json(value))}
            for field, value in zip(action.parameters.in_order, data, strict=True)
        ]
        return {"action_id": action.id, "params": params}


@dataclass(frozen=True)
class Profile:
    id: int
    name: str
    info: Message
    actions: Actions

    @property
    def topic(self) -> int:
        return topic_of("action profile", self.name)


@dataclass(frozen=True)
class Table:
    id: int
    name: str
    key: Key
    actions: Actions
    profile: Profile | None
    counter_unit: int | None
    has_meter: bool
    has_timeouts: bool
    has_priorities: bool
    has_const_default: bool
    is_const: bool
    follows_linux: bool
    const_priorities: Sequence[int]
    """Of const entries, from the lowest. P4Runtime numbers those from 1."""

    @property
    def topic(self) -> int:
        return topic_of("table", self.name)


@dataclass(frozen=True)
class Array:
    """A counter, a meter or a register. `width` is a register's."""

    id: int
    name: str
    info: Message
    width: int = 0


@dataclass(frozen=True)
class Counter(Array):
    """`parts` has the manifest's counter for each field of CounterData that it counts."""

    parts: Sequence[tuple[str, str]] = ()


@dataclass(frozen=True)
class ValueSet:
    id: int
    name: str
    key: Key
    action: str


@dataclass(frozen=True)
class Header:
    """Of `size` bytes. `shifts` has the number of bits that follow each field."""

    fields: Fields
    shifts: Sequence[int]
    size: int


class Schema:
    """It lacks an object that the compiler has left out, as no packet can reach it."""

    def __init__(self, p4info: Message, type_info: Message, manifest: described.Manifest) -> None:
        """The P4Info may be a controller's, but the types must be the compiler's."""
        self.p4info, self.type_info = p4info, type_info
        self._tables = {table["name"]: table for table in manifest["tables"]}
        self._actions = {action.preamble.id: action for action in p4info.actions}
        self._counter_units = {
            info.direct_table_id: info.spec.unit for info in p4info.direct_counters
        }
        self._headers = {
            header["name"]: header["fields"] for header in manifest["controller_headers"]
        }
        self.digest_fields = {
            digest["name"]: [field["name"] for field in digest["fields"]]
            for digest in manifest["digests"]
        }
        symbols = {table["symbol"] for table in manifest["tables"]}
        self.multicasts, self.clones = "hp_multicast" in symbols, "hp_clone_sessions" in symbols

        profiles = {profile["name"]: profile for profile in manifest.get("profiles", ())}
        self._profiles = {
            info.preamble.id: self._profile(info, profile)
            for info, profile in _join(p4info.action_profiles, profiles)
        }
        self.profiles = Catalogue("action profile", self._profiles)
        self.tables = _catalogue(
            "table", [self._table(*pair) for pair in _join(p4info.tables, self._tables)]
        )
        self.value_sets = _catalogue(
            "value set", [_value_set(*pair) for pair in _join(p4info.value_sets, self._tables)]
        )
        arrays = {array["name"]: array for array in manifest["registers"]}
        self.registers = _catalogue("register", _arrays(p4info.registers, arrays))
        self.meters = _catalogue("meter", _arrays(p4info.meters, arrays))
        names = {counter["name"] for counter in manifest["counters"]}
        counters = (_counter(info, names) for info in p4info.counters)
        self.counters = _catalogue("counter", [counter for counter in counters if counter.parts])
        self.digests = Catalogue("digest", {info.preamble.id: info for info in p4info.digests})

    def header(self, name: str) -> Header:
        """The @controller_header of this name. A program may have none."""
        infos = [
            field
            for header in self.p4info.controller_packet_metadata
            if header.preamble.name == name
            for field in header.metadata
        ]
        laid_out = self._headers.get(name, ())
        shown = [field for field in laid_out if any(info.name == field["name"] for info in infos)]
        size = (sum(field["width"] for field in laid_out) + 7) // 8
        shifts = [8 * size - field["offset"] - field["width"] for field in shown]
        return Header(Fields(name, self._fields(infos, shown)), shifts, size)

    def _table(self, info: Message, table: described.Table) -> Table:
        name = table["name"]
        fields = [
            field._replace(match_kind=key["match_kind"])
            for field, key in zip(
                self._fields(info.match_fields, table["keys"]), table["keys"], strict=True
            )
        ]
        has_priorities = any(field.match_kind not in ("exact", "lpm") for field in fields)
        is_ranked = has_priorities and table["const_entries"]
        return Table(
            info.preamble.id,
            name,
            Key(name, fields),
            self._actions_of(name, info.action_refs, table["actions"]),
            profile=self._profiles.get(info.implementation_id),
            counter_unit=self._counter_units.get(info.preamble.id) if table["counter"] else None,
            has_meter="meter" in table,
            has_timeouts="last_hit_offset" in table,
            has_priorities=has_priorities,
            has_const_default=table["const_default"],
            is_const=table["const_entries"],
            follows_linux=bool(table["role"]),
            const_priorities=sorted({entry["priority"] for entry in table["entries"] if is_ranked}),
        )

    def _profile(self, info: Message, profile: described.Profile) -> Profile:
        tables = (
            table for table in self.p4info.tables if table.implementation_id == info.preamble.id
        )
        references = [reference for table in tables for reference in table.action_refs]
        actions = self._actions_of(profile["name"], references, profile["actions"])
        return Profile(info.preamble.id, profile["name"], info, actions)

    def _actions_of(
        self, owner: str, references: Iterable[Message], listed: Sequence[described.Action]
    ) -> Actions:
        """The manifest's name for an action is as short a tail of P4Info's as tells it apart."""
        by_name, actions = {action["name"]: action for action in listed}, []
        for reference in references:
            if not (info := self._actions.get(reference.id)):
                continue
            parts = info.preamble.name.split(".")
            tails = (".".join(parts[start:]) for start in range(len(parts)))
            if name := next((tail for tail in tails if tail in by_name), None):
                parameters = Fields(name, self._fields(info.params, by_name[name]["parameters"]))
                actions.append(Action(reference.id, name, parameters, reference.scope))
        return Actions(owner, actions)

    def _fields(
        self, infos: Iterable[Message], listed: Sequence[described.Field]
    ) -> Iterator[Field]:
        """A translated type's number goes to the data plane unchanged, so it has that width."""
        unused = list(infos)
        for position, field in enumerate(listed):
            # Two keys can have one name.
            info = unused.pop([info.name for info in unused].index(field["name"]))
            new_type = self.type_info.new_types.get(info.type_name.name)
            is_string = new_type and new_type.translated_type.HasField("sdn_string")
            yield Field(info.id, info.name, 0 if is_string else field["width"], position)


Identified = TypeVar("Identified", Table, ValueSet, Array, Counter)


def _catalogue(kind: str, items: Iterable[Identified]) -> Catalogue[Identified]:
    return Catalogue(kind, {item.id: item for item in items})


def _join(infos: Iterable[Message], by_name: Mapping[str, Item]) -> list[tuple[Message, Item]]:
    return [(info, by_name[info.preamble.name]) for info in infos if info.preamble.name in by_name]


def _value_set(info: Message, table: described.Table) -> ValueSet:
    """The daemon holds each field as ternary, whichever kind P4Info gives it."""
    fields = [
        Field(
            field.id,
            field.name or key["name"],
            key["width"],
            position,
            config.MatchField.MatchType.Name(field.match_type or config.MatchField.EXACT).lower(),
        )
        for position, (field, key) in enumerate(zip(info.match, table["keys"], strict=True))
    ]
    name = table["name"]
    return ValueSet(info.preamble.id, name, Key(name, fields), table["actions"][0]["name"])


def _arrays(infos: Iterable[Message], arrays: Mapping[str, described.Register]) -> list[Array]:
    return [
        Array(info.preamble.id, array["name"], info, array["width"])
        for info, array in _join(infos, arrays)
    ]


def _counter(info: Message, names: set[str]) -> Counter:
    name, unit = info.preamble.name, info.spec.unit
    if unit == config.CounterSpec.BOTH:
        parts = [("packet_count", f"{name}.packets"), ("byte_count", f"{name}.bytes")]
    else:
        parts = [("byte_count" if unit == config.CounterSpec.BYTES else "packet_count", name)]
    return Counter(info.preamble.id, name, info, parts=[part for part in parts if part[1] in names])
