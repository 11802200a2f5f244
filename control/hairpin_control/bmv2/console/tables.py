"""The console's commands for tables and their entries."""

import errno
from collections.abc import Iterator, Sequence
from functools import partial

from hairpin_daemon.connection import RefusedError, Report
from hairpin_p4.errors import HairpinError
from hairpin_p4.manifest import Table

from . import display
from .commands import RULE, STARS, Commands, integer
from .switch import OperationError, Switch

commands = Commands()

_CODES = {errno.EEXIST: "DUPLICATE_ENTRY", errno.ENOSPC: "TABLE_FULL"}

commands.add_change("table_reset_default")
commands.add_change("table_indirect_reset_default")
commands.add_change("table_indirect_set_default")
commands.add_change("table_indirect_set_default_with_group")
commands.add_change("table_set_timeout", "Setting a {2} ms timeout for entry {1}")


@commands.add("show_tables")
def _show_tables(switch: Switch) -> list[str]:
    return sorted(map(display.table_line, switch.tables()))


@commands.add("show_actions")
def _show_actions(switch: Switch) -> Iterator[str]:
    return display.action_lines(action for table in switch.tables() for action in table["actions"])


@commands.add("table_show_actions", "TABLE")
def _show_actions_of(switch: Switch, name: str) -> Iterator[str]:
    return display.action_lines(switch.table(name)["actions"])


@commands.add("table_info", "TABLE")
def _info(switch: Switch, name: str) -> list[str]:
    table = switch.table(name)
    return [display.table_line(table), "*" * 80, *display.action_lines(table["actions"])]


@commands.add("table_num_entries", "TABLE")
def _count(switch: Switch, name: str) -> Iterator[str]:
    yield str(len(switch.listing(switch.table(name))["entries"]))


@commands.add("table_clear")
def _clear(switch: Switch, name: str) -> list[str]:
    switch.apply("table_clear", name)
    switch.listing(switch.table(name))  # frees the handles
    return []


@commands.add("table_set_default")
def _set_default(switch: Switch, name: str, action: str, *data: str) -> Iterator[str]:
    switch.apply("table_set_default", name, action, *data)
    table = switch.table(name)
    yield f"Setting default action of {name}"
    default = switch.ask("entries", table=name, only_default=True)["default"]
    yield from display.echo_action(table, default, action)


@commands.add("table_add")
def _add(switch: Switch, name: str, action: str, *rest: str) -> Iterator[str]:
    table = switch.table(name)
    entry = _insert(switch, table, ("table_add", name, action), rest)
    yield f"Adding entry to {display.match_kind(table)} match table {name}"
    yield display.echo_key(table, entry)
    yield from display.echo_action(table, entry, action)
    yield f"Entry has been added with handle {entry['handle']}"


def _add_indirect(command: str, switch: Switch, name: str, *rest: str) -> Iterator[str]:
    entry = _insert(switch, switch.table(name), (command, name), rest)
    yield f"Adding entry to indirect match table {name}"
    yield f"Entry has been added with handle {entry['handle']}"


for _name in ("table_indirect_add", "table_indirect_add_with_group"):
    commands.add(_name)(partial(_add_indirect, _name))


@commands.add("table_modify", "TABLE ACTION HANDLE VALUE...")
def _modify(switch: Switch, name: str, action: str, handle: str, *data: str) -> Iterator[str]:
    table = switch.table(name)
    entry = switch.entry(table, integer(handle, "entry handle"))
    values = [word for word in data if word != "=>"]
    switch.commit([("modify", name, entry["keys"], action, values, entry["priority"])])
    yield f"Modifying entry {handle} for {display.match_kind(table)} match table {name}"


@commands.add("table_delete", "TABLE HANDLE")
@commands.add("table_indirect_delete")
def _delete(switch: Switch, name: str, handle: str) -> Iterator[str]:
    table = switch.table(name)
    entry = switch.entry(table, integer(handle, "entry handle"))
    switch.commit([("remove", name, entry["keys"], entry["priority"])])
    switch.handles(table).release(entry)
    yield f"Deleting entry {handle} from {name}"


@commands.add("table_dump", "TABLE")
def _dump(switch: Switch, name: str) -> Iterator[str]:
    table = switch.table(name)
    listing = switch.listing(table)
    yield from (RULE, "TABLE ENTRIES")
    for entry in listing["entries"]:
        yield from (STARS, *display.dump_entry(table, entry))
    default = display.dump_action(table["actions"], listing["default"])
    yield from (RULE, "Dumping default entry", default, RULE)


@commands.add("table_dump_entry", "TABLE HANDLE")
def _dump_entry(switch: Switch, name: str, handle: str) -> Iterator[str]:
    table = switch.table(name)
    return display.dump_entry(table, switch.entry(table, integer(handle, "entry handle")))


@commands.add("table_dump_entry_from_key", "TABLE KEY...")
def _dump_entry_from_key(switch: Switch, name: str, *words: str) -> Iterator[str]:
    table = switch.table(name)
    switch.handles(table)
    return display.dump_entry(table, _find(switch, table, words))


def _insert(switch: Switch, table: Table, start: Sequence[str], rest: Sequence[str]) -> Report:
    """`rest` has the keys, the data and the priority. Returns the entry as it is listed."""
    switch.handles(table)  # those that are there have the first
    count = len(table["keys"])
    if "=>" not in rest:
        rest = *rest[:count], "=>", *rest[count:]
    try:
        switch.insert(*start, *rest)
    except RefusedError as error:
        raise OperationError(_CODES[error.errno]) if error.errno in _CODES else error from None
    priority = rest[-1:] if _has_priorities(table) else ()
    return _find(switch, table, [*rest[:count], *priority])


def _find(switch: Switch, table: Table, words: Sequence[str]) -> Report:
    """By its keys, and its priority if it has one."""
    count = len(table["keys"])
    if len(words) != count + _has_priorities(table):
        needed = " and a priority" * _has_priorities(table)
        raise HairpinError(f"Table {table['name']} needs {count} key fields{needed}")
    priority = words[count] if _has_priorities(table) else None
    key = {"keys": words[:count], "priority": priority, "rules": "bmv2"}
    for entry in switch.ask("entries", table=table["name"], **key)["entries"]:
        switch.handles(table).assign(entry)
        return dict(entry)
    raise OperationError("BAD_MATCH_KEY")


def _has_priorities(table: Table) -> bool:
    return any(key["match_kind"] not in ("exact", "lpm") for key in table["keys"])
