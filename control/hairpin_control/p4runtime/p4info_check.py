"""Whether a controller's P4Info describes the program that it has sent with it."""

from collections.abc import Callable, Iterable

from hairpin_p4.protobufs import Message

from .errors import invalid

_LOWEST_ID = 1 << 24  # an ID's top byte says what it is of


def _fields(fields: Iterable[Message]) -> list[object]:
    return [(field.name, field.bitwidth) for field in fields]


def _matches(fields: Iterable[Message]) -> list[object]:
    return [(field.name, field.bitwidth, field.match_type) for field in fields]


_SHAPES: dict[str, Callable[[Message], object]] = {
    "tables": lambda table: _matches(table.match_fields),
    "actions": lambda action: _fields(action.params),
    "action_profiles": lambda profile: profile.with_selector,
    "counters": lambda counter: (counter.spec.unit, counter.size),
    "direct_counters": lambda counter: counter.spec.unit,
    "meters": lambda meter: (meter.spec.unit, meter.size),
    "direct_meters": lambda meter: meter.spec.unit,
    "controller_packet_metadata": lambda header: _fields(header.metadata),
    "value_sets": lambda value_set: _matches(value_set.match),
    "registers": lambda register: (register.type_spec, register.size),
    "digests": lambda digest: digest.type_spec,
}


def check_p4info(given: Message, compiled: Message) -> None:
    """It may leave objects out, and have IDs and annotations of its own."""
    ids: set[int] = set()
    for kind, shape in _SHAPES.items():
        own = {info.preamble.name: shape(info) for info in getattr(compiled, kind)}
        for info in getattr(given, kind):
            name, object_id = info.preamble.name, info.preamble.id
            if name not in own:
                raise invalid(f"the P4Info is another program's: this one has no {name}")
            if shape(info) != own[name]:
                raise invalid(f"the P4Info is another program's: this one's {name} differs")
            if object_id < _LOWEST_ID or object_id in ids:
                raise invalid(f"{name} cannot have the ID {object_id}")
            ids.add(object_id)
    if not _profiles_of_tables(given).items() <= _profiles_of_tables(compiled).items():
        raise invalid("the P4Info is another program's: a table's action profile differs")


def _profiles_of_tables(p4info: Message) -> dict[str, str | None]:
    names = {profile.preamble.id: profile.preamble.name for profile in p4info.action_profiles}
    return {table.preamble.name: names.get(table.implementation_id) for table in p4info.tables}
