"""Tables, entries and actions, in the forms that simple_switch_CLI prints and scripts parse."""

import re
from collections.abc import Iterable, Iterator

from hairpin_abi import HP_GROUP_ACTION, HP_MAX_PRIORITY, HP_MEMBER_ACTION
from hairpin_daemon.connection import Report
from hairpin_p4.manifest import Action, Key, Table

from ...entries import number
from .commands import hex_bytes

_INDEXES = {HP_MEMBER_ACTION: "member", HP_GROUP_ACTION: "group"}


def match_kind(table: Table) -> str:
    kinds = {_kind(key) for key in table["keys"]}
    return next((kind for kind in ("range", "ternary", "lpm") if kind in kinds), "exact")


def table_line(table: Table) -> str:
    keys = ",\t".join(f"{key['name']}({_kind(key)}, {key['width']})" for key in table["keys"])
    return f"{table['name']:30} [implementation={table.get('profile')}, mk={keys}]"


def action_lines(actions: Iterable[Action]) -> Iterator[str]:
    for name, action in sorted({action["name"]: action for action in actions}.items()):
        if name not in _INDEXES:
            data = ",\t".join(f"{at['name']}({at['width']})" for at in action["parameters"])
            yield f"{name:30} [{data}]"


def echo_key(table: Table, entry: Report) -> str:
    matches = (
        f"{_kind(key).upper()}-{_match(key, entry['keys'][key['name']], ':')}"
        for key in table["keys"]
    )
    return f"{'match key:':20} " + "\t".join(matches)


def echo_action(table: Table, entry: Report, typed_name: str) -> Iterator[str]:
    yield f"{'action:':20} {typed_name}"
    yield f"{'runtime data:':20} " + "\t".join(_data(table["actions"], entry, ":"))


def dump_action(actions: Iterable[Action], entry: Report) -> str:
    if kind := _INDEXES.get(entry["action"]):
        return f"Index: {kind}({entry['data']['id']})"
    return f"Action entry: {entry['action']} - {', '.join(_data(actions, entry, ''))}"


def dump_entry(table: Table, entry: Report) -> Iterator[str]:
    yield f"Dumping entry {entry['handle']:#x}"
    yield "Match key:"
    width = max([20, *(len(key["name"]) for key in table["keys"])])
    for key in table["keys"]:
        match = _match(key, entry["keys"][key["name"]], "")
        yield f"* {key['name']:{width}}: {_kind(key).upper():10}{match}"
    if entry["priority"] is not None:
        yield f"Priority: {HP_MAX_PRIORITY - entry['priority']}"
    yield dump_action(table["actions"], entry)
    if "timeout_ms" in entry:
        yield f"Life: {entry['idle_ms']}ms since hit, timeout is {entry['timeout_ms']}ms"


def _kind(key: Key) -> str:
    return "ternary" if key["match_kind"] == "optional" else key["match_kind"]


def _match(key: Key, listed: str, separator: str) -> str:
    first, *rest = map(number, re.split(r"/|&&&|\.\.", listed))
    shown = hex_bytes(first, key["width"], separator)
    match _kind(key):
        case "lpm":
            return f"{shown}/{rest[0]}"
        case "ternary":
            return f"{shown} &&& {hex_bytes(rest[0] if rest else -1, key['width'], separator)}"
        case "range":
            return f"{shown} -> {hex_bytes(rest[0] if rest else first, key['width'], separator)}"
    return shown


def _data(actions: Iterable[Action], entry: Report, separator: str) -> Iterator[str]:
    action = next(action for action in actions if action["name"] == entry["action"])
    for parameter in action["parameters"]:
        yield hex_bytes(number(entry["data"][parameter["name"]]), parameter["width"], separator)
