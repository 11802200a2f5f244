"""Reads table entries: the runtime JSON of P4's tutorials, or simple_switch_CLI's commands."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from hairpin_p4.errors import HairpinError
from hairpin_p4.files import read_text
from hairpin_p4.manifest import Manifest
from hairpin_p4.masks import MAX_PRIORITY

from . import entries
from .entries import Change

MAX_FILE_BYTES = 64 << 20

_SEPARATORS = {"lpm": "/", "ternary": "&&&", "range": "->"}


def read_changes(path: Path, manifest: Manifest) -> list[tuple[str, list[Change]]]:
    """Each entry's place in the file, and what it changes. Any fault is found here."""
    if path.is_file() and path.stat().st_size > MAX_FILE_BYTES:
        raise HairpinError(f"{path}: a file of entries may have at most {MAX_FILE_BYTES >> 20} MiB")
    text = read_text(path)
    is_json = path.suffix.lower() == ".json" or text.lstrip().startswith("{")
    found = []
    for line, item in _json_items(path, text) if is_json else enumerate(text.split("\n"), start=1):
        try:
            changes = _from_json(item, manifest) if is_json else _from_command(item, manifest)
        except HairpinError as error:
            raise HairpinError(f"{path}:{line}: {error}") from None
        found += [(f"{path}:{line}", changes)] * bool(changes)
    if not found and not is_json:
        raise HairpinError(f"{path}: there is no entry in this file")
    return found


def _json_items(path: Path, text: str) -> Iterator[tuple[int, Any]]:
    try:
        document = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise HairpinError(f"{path}: {error}") from None
    document = document if isinstance(document, dict) else {}
    for name in ("multicast_group_entries", "clone_session_entries"):
        if document.get(name):
            raise HairpinError(f"{path}: Hairpin does not support {name}")
    if not isinstance(items := document.get("table_entries"), list):
        raise HairpinError(f'{path}: expected a list "table_entries"')
    starts = (found.start() for found in re.finditer(r'"table"\s*:', text))
    line, counted = 1, 0
    for item in items:
        start = next(starts, counted) if isinstance(item, dict) and "table" in item else counted
        line, counted = line + text.count("\n", counted, start), start
        yield line, item


def _from_json(item: Any, manifest: Manifest) -> list[Change]:  # noqa: ANN401
    match item:
        case {"table": str(name), "action_name": str(action), **rest} if all(
            isinstance(rest.get(member, {}), dict) for member in ("match", "action_params")
        ):
            pass
        case _:
            raise HairpinError('an entry has "table", "action_name", "match" and "action_params"')
    data = {
        key: entries.number(_text(value)) for key, value in item.get("action_params", {}).items()
    }
    if item.get("default_action") is True:
        return entries.default(manifest, name, action, data)
    fields = entries.find(manifest["tables"], name, "table")["keys"]
    keys = {}
    for key, given in item.get("match", {}).items():
        separator = _SEPARATORS.get(entries.find(fields, key, "key")["match_kind"], " ")
        parts = given if isinstance(given, list) else [given]
        keys[key] = entries.key_value(separator.join(map(_text, parts)))
    priority = entries.number(_text(item.get("priority", 0)))
    return entries.addition(manifest, name, keys, action, data, priority)


def _text(value: object) -> str:
    return str(int(value) if isinstance(value, bool) else value)


def _from_command(line: str, manifest: Manifest) -> list[Change]:
    match line.partition("#")[0].replace("=>", " => ").split():
        case []:
            return []
        case ["table_set_default", name, action, *values]:
            table = entries.find(manifest["tables"], name, "table")
            return entries.default(manifest, name, action, _data(table, action, values))
        case ["table_add", name, action, *rest]:
            table = entries.find(manifest["tables"], name, "table")
            at = rest.index("=>") if "=>" in rest else len(rest)
            values, priority = rest[at + 1 :], 0
            if "list" in table:
                if not values:
                    raise HairpinError(f"an entry of {table['name']} ends with its priority")
                priority = MAX_PRIORITY - entries.number(values.pop())  # there, the lowest wins
            keys = {key: entries.key_value(text) for key, text in _named(table["keys"], rest[:at])}
            return entries.addition(
                manifest, name, keys, action, _data(table, action, values), priority
            )
    raise HairpinError("expected table_add TABLE ACTION KEY... => VALUE..., or table_set_default")


def _data(table: Manifest, action: str, values: list[str]) -> dict[str, int]:
    parameters = entries.find(table["actions"], action, "action")["parameters"]
    return {name: entries.number(text) for name, text in _named(parameters, values)}


def _named(fields: list[Manifest], texts: list[str]) -> Iterator[tuple[str, str]]:
    names = [field["name"] for field in fields]
    if len(names) != len(texts):
        raise HairpinError(f"expected {len(names)} values ({', '.join(names)}), found {len(texts)}")
    return zip(names, texts, strict=True)
