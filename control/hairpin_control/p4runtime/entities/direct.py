"""DirectCounterEntry and DirectMeterEntry."""

from collections.abc import Callable, Iterator

from hairpin_daemon.connection import Report
from hairpin_p4.protobufs import Message

from ...entries import Change
from ..errors import Code, StatusError, invalid, unimplemented
from ..fields import Members
from ..schema import Table
from . import resources
from .base import require_modify
from .tables import TableEntries, address_of, configuration, key_of


class _Direct:
    def __init__(self, entries: TableEntries, kind: str, has: Callable[[Table], bool]) -> None:
        self._entries, self._kind, self._has = entries, kind, has

    def _configure(self, update: int, entry: Message, settings: Members) -> list[Change]:
        require_modify(update, f"an entry's {self._kind}")
        table = self._entries.writable_table(entry)
        self._check(table, entry)
        return [configuration(table, address_of(table, entry), settings)]

    def _selected(self, query: Message) -> Iterator[tuple[Table, Report]]:
        tables, is_found = self._entries.tables_of(query), False
        if query.table_id:
            self._check(tables[0], query)
        for table in filter(self._has, tables):
            for entry in self._entries.listing(table, query):
                is_found = True
                yield table, entry
        if query.match and not is_found:
            raise StatusError(Code.NOT_FOUND, f"{tables[0].name}: there is no such entry")

    def _check(self, table: Table, entry: Message) -> None:
        if not self._has(table):
            raise invalid(f"{table.name} has no {self._kind}")
        if entry.is_default_action:
            raise unimplemented(f"a {self._kind} for a default entry")


class DirectCounters(_Direct):
    def __init__(self, entries: TableEntries) -> None:
        super().__init__(entries, "direct counter", lambda table: table.counter_unit is not None)

    def changes(self, update: int, entity: Message) -> list[Change]:
        settings = {"counts": resources.read_counts(entity.data)} if entity.HasField("data") else {}
        return self._configure(update, entity.table_entry, settings)

    def read(self, query: Message) -> Iterator[Members]:
        for table, entry in self._selected(query.table_entry):
            assert table.counter_unit is not None
            data = resources.write_counts(table.counter_unit, entry)
            yield {"table_entry": key_of(table, entry), "data": data}


class DirectMeters(_Direct):
    def __init__(self, entries: TableEntries) -> None:
        super().__init__(entries, "direct meter", lambda table: table.has_meter)

    def changes(self, update: int, entity: Message) -> list[Change]:
        resources.refuse_colour_counts(entity)
        settings = {"rates": resources.read_rates(entity, "config")}
        return self._configure(update, entity.table_entry, settings)

    def read(self, query: Message) -> Iterator[Members]:
        resources.refuse_colour_counts(query)
        for table, entry in self._selected(query.table_entry):
            yield {
                "table_entry": key_of(table, entry),
                "config": resources.write_rates(entry["rates"]),
            }
