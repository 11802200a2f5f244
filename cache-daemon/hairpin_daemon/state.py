"""A running program's tables, counters and registers, by their P4 names."""

from pathlib import Path

from hairpin_p4.errors import HairpinError
from hairpin_p4.manifest import Manifest

from . import entries
from .client import Report, request
from .entries import Change, KeyValue
from .entry_files import read_changes

_IDENTITY = ("key", "prefix_length", "mask", "priority")


def add(
    table: str, keys: dict[str, KeyValue], action: str, data: dict[str, int], priority: int = 0
) -> None:
    """Add an entry, or change the one with this key and priority."""
    _apply([("", entries.addition(request("manifest"), table, keys, action, data, priority))])


def remove(table: str, keys: dict[str, KeyValue], priority: int = 0) -> None:
    _apply([("", entries.removal(request("manifest"), table, keys, priority))])


def set_default(table: str, action: str, data: dict[str, int]) -> None:
    _apply([("", entries.default(request("manifest"), table, action, data))])


def load(path: Path) -> int:
    """All of a file's entries, or none. Returns how many."""
    found = read_changes(path, request("manifest"))
    _apply(found)
    return len(found)


def list_entries(table: str) -> Report:
    """Values are text, as `entries.key_value` reads it."""
    described = entries.find(request("manifest")["tables"], table, "table")
    found = request("entries", table=described["name"])
    in_order = sorted(
        found["entries"], key=lambda each: (-each.get("priority", 0), *_identity(each))
    )
    return {
        "table": described["name"],
        "entries": [entries.show(described, each) for each in in_order],
        "default": entries.show(described, found["default"]),
    }


def read_counter(name: str, index: int) -> int:
    counter = entries.find(request("manifest")["counters"], name, "counter")
    if not counter["sparse"]:
        _check_index(counter, index)
    return int(request("counter", name=counter["name"], index=index)["count"]) % (1 << 64)


def access_register(name: str, index: int, value: int | None = None) -> int:
    """Returns what the element holds, after setting it if a value is given."""
    register = entries.find(request("manifest")["registers"], name, "register")
    _check_index(register, index)
    written = {}
    if value is not None:
        if not 0 <= value < 1 << register["width"]:
            raise HairpinError(f"{value:#x} does not fit in {register['width']} bits")
        written["value"] = value.to_bytes(-(-register["width"] // 64) * 8, "little").hex()
    held = request("register", name=register["name"], index=index, **written)["value"]
    return int.from_bytes(bytes.fromhex(held), "little")


def _check_index(array: Manifest, index: int) -> None:
    if not 0 <= index < array["size"]:
        raise HairpinError(f"the last index of {array['name']} is {array['size'] - 1}")


def _identity(entry: Report) -> tuple[object, ...]:
    return tuple(entry.get(name) for name in _IDENTITY if name in entry)


def _apply(items: list[tuple[str, list[Change]]]) -> None:
    """If a write fails, as in a table that is full, the earlier ones are taken back."""
    writes = [(place, *change) for place, changes in items for change in changes]
    held: dict[tuple[object, ...], Report] = {}
    for table in {table for _, table, _ in writes} if len(writes) > 1 else ():
        found = request("entries", table=table)
        held |= {(table, *_identity(each)): each for each in (*found["entries"], found["default"])}
    touched: dict[tuple[object, ...], Change] = {}
    for place, table, entry in writes:
        try:
            request("write", table=table, entry=entry)
        except HairpinError as error:
            for its_table, earlier in reversed(touched.values()):
                request("write", table=its_table, entry=earlier)
            raise HairpinError(f"{place}: {error}" if place else str(error)) from None
        identity = table, *_identity(entry)
        absent = {name: entry[name] for name in _IDENTITY if name in entry}
        touched.setdefault(identity, Change(table, held.get(identity, absent)))
