"""A running program's tables and counters, by their P4 names."""

from hairpin_p4.errors import HairpinError
from hairpin_p4.manifest import Manifest

from . import entries
from .client import Report, request
from .entries import KeyValue


def add(table: str, keys: dict[str, KeyValue], action: str, data: dict[str, int]) -> None:
    """Add an entry, or change the one with this key."""
    described = entries.changeable(request("manifest"), table)
    _write(described, _key(described, keys) | _choice(described, action, data))


def remove(table: str, keys: dict[str, KeyValue]) -> None:
    described = entries.changeable(request("manifest"), table)
    _write(described, _key(described, keys))


def set_default(table: str, action: str, data: dict[str, int]) -> None:
    described = entries.changeable(request("manifest"), table, default=True)
    _write(described, _choice(described, action, data))


def list_entries(table: str) -> Report:
    """Values are text, as `entries.number` reads it."""
    described = entries.find(request("manifest")["tables"], table, "table")
    found = request("entries", table=described["name"])
    in_order = sorted(found["entries"], key=lambda each: (each["key"], each["prefix_length"]))
    return {
        "table": described["name"],
        "entries": [entries.show(described, each) for each in in_order],
        "default": entries.show(described, found["default"]),
    }


def read_counter(name: str, index: int) -> int:
    counter = entries.find(request("manifest")["counters"], name, "counter")
    if not counter["sparse"] and index >= counter["size"]:
        raise HairpinError(f"the last index of {counter['name']} is {counter['size'] - 1}")
    return int(request("counter", name=counter["name"], index=index)["count"]) % (1 << 64)


def _key(table: Manifest, keys: dict[str, KeyValue]) -> Report:
    key, length = entries.key(table, keys)
    return {"key": key.hex(), "prefix_length": length}


def _choice(table: Manifest, action: str, data: dict[str, int]) -> Report:
    number, packed = entries.choice(table, action, data)
    return {"action": number, "data": packed.hex()}


def _write(table: Manifest, entry: Report) -> None:
    request("write", table=table["name"], entry=entry)
