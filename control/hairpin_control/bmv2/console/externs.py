"""The console's commands for counters, registers, meters, value sets and CRCs."""

from collections.abc import Iterator

from hairpin_daemon.connection import Report
from hairpin_p4.errors import HairpinError
from hairpin_p4.manifest import Table

from ...entries import Change, number
from .commands import Commands, hex_bytes, integer
from .switch import Switch, find

commands = Commands()

_UNITS = "packets", "bytes"

for _name in (
    *("register_write", "register_reset", "meter_set_rates", "meter_array_set_rates"),
    *("pvs_add", "pvs_remove", "pvs_clear", "set_crc16_parameters", "set_crc32_parameters"),
):
    commands.add_change(_name)


@commands.add("register_read", "REGISTER [INDEX]")
def _read_register(switch: Switch, name: str, index: str | None = None) -> Iterator[str]:
    if index is None:
        yield f"{name}= " + ", ".join(map(str, switch.state.registers(name).values()))
    else:
        at = integer(index, "index")
        yield f"{name}[{at}]= {switch.state.register(name, at)}"


@commands.add("counter_read", "COUNTER INDEX")
def _read_counter(switch: Switch, name: str, index: str) -> Iterator[str]:
    at, counts = integer(index, "index"), dict.fromkeys(_UNITS, 0)
    if table := _table_with(switch, "counter", name):
        counts |= switch.entry(table, at)
        yield f"this is the direct counter for table {table['name']}"
    else:
        for unit, array in _counter_arrays(switch, name).items():
            counts[unit] = switch.state.counter(array, at)
    yield f"{name}[{at}]= ({counts['bytes']} bytes, {counts['packets']} packets)"


@commands.add("counter_write", "COUNTER INDEX PACKETS BYTES")
def _write_counter(switch: Switch, name: str, index: str, *values: str) -> Iterator[str]:
    counts = dict(zip(_UNITS, values, strict=True))
    if table := _table_with(switch, "counter", name):
        switch.commit([_direct_counts(table, switch.entry(table, integer(index, "index")), counts)])
        yield f"writing to direct counter for table {table['name']}"
    else:
        arrays = _counter_arrays(switch, name)
        switch.commit(("set_counter", array, index, counts[unit]) for unit, array in arrays.items())
    yield f"{name}[{index}] has been updated"


@commands.add("counter_reset", "COUNTER")
def _reset_counter(switch: Switch, name: str) -> Iterator[str]:
    if table := _table_with(switch, "counter", name):
        zeros, entries = dict.fromkeys(_UNITS, "0"), switch.listing(table)["entries"]
        switch.commit(_direct_counts(table, entry, zeros) for entry in entries)
        yield f"this is the direct counter for table {table['name']}"
    else:
        switch.commit(("set_counter", at, None, 0) for at in _counter_arrays(switch, name).values())


@commands.add("meter_get_rates", "METER INDEX")
def _get_rates(switch: Switch, name: str, index: str) -> Iterator[str]:
    if table := _table_with(switch, "meter", name):
        rates = switch.entry(table, integer(index, "index"))["rates"]
    else:
        ((_, rates),) = switch.ask("meter", meter=name, index=index)["elements"]
    if not rates:
        yield "WARNING: expected 2 rates but only received 0"
    for position, (each_second, burst) in enumerate(rates or ()):
        yield f"{position}: info rate = {each_second / 1e6:.12g}, burst size = {burst}"


@commands.add("pvs_get", "VALUE_SET")
def _get_members(switch: Switch, name: str) -> Iterator[str]:
    table = switch.table(name)
    for entry in switch.listing(table)["entries"]:
        value = 0
        for key in table["keys"]:
            value = value << key["width"] | number(entry["keys"][key["name"]].partition("&")[0])
        yield hex_bytes(value, sum(key["width"] for key in table["keys"]))


def _direct_counts(table: Table, entry: Report, counts: dict[str, str]) -> Change:
    settings = {"counts": [counts["packets"], counts["bytes"]]}
    return "configure", table["name"], entry["keys"], settings, entry["priority"]


def _table_with(switch: Switch, kind: str, name: str) -> Table | None:
    """The table that has this direct counter or direct meter."""
    owners = {}
    for table in switch.tables():
        meter = table["meter"]["name"] if "meter" in table else None
        if whole := {"counter": table["counter"], "meter": meter}[kind]:
            owners[whole] = table
    return owners.get(find(name, owners) or "")


def _counter_arrays(switch: Switch, name: str) -> dict[str, str]:
    """By unit. A counter of packets and bytes is two arrays, whose names end in their units."""
    counters: dict[str, dict[str, str]] = {}
    for array in switch.manifest["counters"]:
        unit = array.get("unit") or "packets"
        counters.setdefault(array["name"].removesuffix(f".{unit}"), {})[unit] = array["name"]
    if not (whole := find(name, counters)):
        raise HairpinError(f"Invalid counter name ({name})")
    return counters[whole]
