"""CounterEntry, MeterEntry and RegisterEntry. Without an index, each means the whole array."""

from collections.abc import Iterator
from typing import Any, TypeVar

from hairpin_p4.protobufs import Message

from ...batches import Ask
from ...entries import Change
from ..data import Types
from ..errors import Code, StatusError, invalid
from ..fields import Members, to_json
from ..schema import Array, Catalogue, Schema
from . import resources
from .base import require_modify

SomeArray = TypeVar("SomeArray", bound=Array)

_COUNT_BITS = 63  # CounterData's fields are signed


def _index(array: Array, entity: Message) -> int | None:
    if not entity.HasField("index"):
        return None
    if (index := int(entity.index.index)) < 0:
        raise invalid("an index cannot be negative")
    if index >> 32:
        raise StatusError(Code.OUT_OF_RANGE, f"{array.name} has no index {index}")
    return index


def _selected(arrays: Catalogue[SomeArray], array_id: int, query: Message) -> list[SomeArray]:
    if not array_id and query.HasField("index"):
        raise invalid("a read of all arrays cannot have an index")
    return arrays.select(array_id)


class _Arrays:
    def __init__(self, schema: Schema, ask: Ask) -> None:
        self._schema, self._ask = schema, ask

    def _elements(self, kind: str, name: str, index: int | None) -> Iterator[tuple[int, Any]]:
        page = self._ask(kind, **{kind: name}, index=index)
        yield from page["elements"]
        while page["next"] is not None:
            page = self._ask(kind, **{kind: name}, after=page["next"])
            yield from page["elements"]


class Counters(_Arrays):
    def changes(self, update: int, entity: Message) -> list[Change]:
        require_modify(update, "a counter")
        counter = self._schema.counters[entity.counter_id]
        index = _index(counter, entity)
        resources.read_counts(entity.data)
        if not entity.HasField("data"):
            next(self.read(entity), None)  # which checks the index
            return []
        return [
            ("set_counter", name, index, getattr(entity.data, field))
            for field, name in counter.parts
        ]

    def read(self, query: Message) -> Iterator[Members]:
        for counter in _selected(self._schema.counters, query.counter_id, query):
            only = _index(counter, query)
            parts = [self._elements("counter", name, only) for _, name in counter.parts]
            for elements in zip(*parts, strict=True):
                data = {
                    field: int(count) % (1 << _COUNT_BITS)
                    for (field, _), (_, count) in zip(counter.parts, elements, strict=True)
                }
                yield {"counter_id": counter.id, "index": {"index": elements[0][0]}, "data": data}


class Meters(_Arrays):
    def changes(self, update: int, entity: Message) -> list[Change]:
        require_modify(update, "a meter")
        resources.refuse_colour_counts(entity)
        meter = self._schema.meters[entity.meter_id]
        committed, peak = resources.read_rates(entity, "config") or (None, None)
        return [("set_meter", meter.name, _index(meter, entity), committed, peak)]

    def read(self, query: Message) -> Iterator[Members]:
        resources.refuse_colour_counts(query)
        for meter in _selected(self._schema.meters, query.meter_id, query):
            for index, rates in self._elements("meter", meter.name, _index(meter, query)):
                yield {
                    "meter_id": meter.id,
                    "index": {"index": index},
                    "config": resources.write_rates(rates),
                }


class Registers(_Arrays):
    def changes(self, update: int, entity: Message) -> list[Change]:
        require_modify(update, "a register")
        register = self._schema.registers[entity.register_id]
        value = self._types().pack(register.info.type_spec, entity.data, register.width)
        return [("set_register", register.name, _index(register, entity), to_json(value))]

    def read(self, query: Message) -> Iterator[Members]:
        types = self._types()
        for register in _selected(self._schema.registers, query.register_id, query):
            for index, value in self._elements("register", register.name, _index(register, query)):
                data = types.unpack(register.info.type_spec, int(value), register.width)
                yield {"register_id": register.id, "index": {"index": index}, "data": data}

    def _types(self) -> Types:
        return Types(self._schema.type_info)
