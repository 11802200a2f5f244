"""Table entries by their P4 names, packed as the manifest lays them out."""

import re
from ipaddress import IPv4Address, IPv6Address, ip_address

from hairpin_p4.errors import HairpinError
from hairpin_p4.manifest import Manifest, pack
from hairpin_p4.source import suggestion

KeyValue = int | tuple[int, int]
"""A value, or a value and a prefix length. A bare value matches itself alone."""

_MAC = re.compile(r"[0-9a-f]{2}([:-][0-9a-f]{2}){5}", re.IGNORECASE)


def number(text: str) -> int:
    """Decimal, hex or binary; or an IP or MAC address."""
    try:
        if _MAC.fullmatch(text):
            return int(re.sub("[:-]", "", text), 16)
        if "." in text or ":" in text:
            return int(ip_address(text))
        return int(text) if text.isdecimal() else int(text, 0)
    except ValueError:
        raise HairpinError(f"'{text}' is not a number or an address") from None


def key_value(text: str) -> KeyValue:
    value, slash, length = text.partition("/")
    return (number(value), number(length)) if slash else number(value)


def changeable(manifest: Manifest, name: str, *, default: bool = False) -> Manifest:
    """A table, unless its entries, or its default, are const."""
    table = find(manifest["tables"], name, "table")
    if table["const_default" if default else "const_entries"]:
        what = "default action is" if default else "entries are"
        raise HairpinError(f"{table['name']}'s {what} const")
    return table


def find(candidates: list[Manifest], name: str, kind: str) -> Manifest:
    """By the whole name, or by its last parts. p4c's eBPF tests write dots as underscores."""

    def flat(text: str) -> str:
        return text.replace(".", "_")

    names = [each["name"] for each in candidates]
    for matches in (
        [each for each in names if each == name],
        [each for each in names if each.endswith(f".{name}")],
        [each for each in names if flat(each) == flat(name) or name.endswith(f".{each}")],
    ):
        if len(matches) == 1:
            return candidates[names.index(matches[0])]
        if matches:
            raise HairpinError(f"the {kind} '{name}' could be {' or '.join(matches)}")
    hint = suggestion(name, [*names, *(each.rpartition(".")[2] for each in names)])
    raise HairpinError(f"there is no {kind} '{name}'{hint}")


def key(table: Manifest, values: dict[str, KeyValue]) -> tuple[bytes, int]:
    """The key's bytes, and its prefix length."""
    if not table["keys"]:
        raise HairpinError(f"{table['name']} has no key, and so no entries")
    width = length = table["key_width"]
    packed = 0
    for field, given in _match_up(table["keys"], values, "key"):
        value, kept = given if isinstance(given, tuple) else (given, field["width"])
        ignored = field["width"] - kept
        if ignored and (field["match_kind"] != "lpm" or not 0 <= kept <= field["width"]):
            raise HairpinError(f"{field['name']} cannot have a prefix of {kept} bits")
        if value % (1 << ignored):
            raise HairpinError(f"{field['name']} has bits set beyond its prefix of {kept}")
        packed |= _place(field, value, width)
        length -= ignored
    return pack(packed, width), length


def choice(table: Manifest, name: str, values: dict[str, int]) -> tuple[int, bytes]:
    """The action's index, and its data."""
    action = find(table["actions"], name, "action")
    pairs = _match_up(action["parameters"], dict(values), "parameter")
    packed = 0
    for field, value in pairs:
        if isinstance(value, tuple):
            raise HairpinError(f"{field['name']} takes a value, not a prefix")
        packed |= _place(field, value, action["bits"])
    return table["actions"].index(action), pack(packed, action["bits"])


def show(table: Manifest, entry: Manifest) -> Manifest:
    """An entry of the manifest's form, by names and in text. One with no key is the default."""
    action = table["actions"][entry["action"]]
    keys = {}
    for field in table["keys"] if "key" in entry else ():
        keys[field["name"]] = _text(field, entry["key"])
        if field["match_kind"] == "lpm":
            keys[field["name"]] += f"/{entry['prefix_length'] - field['offset']}"
    data = {field["name"]: _text(field, entry["data"]) for field in action["parameters"]}
    return {"keys": keys, "action": action["name"], "data": data}


def _text(field: Manifest, packed: str) -> str:
    width = field["width"]
    value = int(packed, 16) >> 4 * len(packed) - field["offset"] - width & (1 << width) - 1
    if width == 32 and field.get("match_kind") == "lpm":
        return str(IPv4Address(value))
    if width == 128:
        return str(IPv6Address(value))
    return str(value.to_bytes(6).hex(":") if width == 48 else value)


def _match_up(
    fields: list[Manifest], values: dict[str, KeyValue], kind: str
) -> list[tuple[Manifest, KeyValue]]:
    given = {find(fields, name, kind)["name"]: value for name, value in values.items()}
    if missing := [field["name"] for field in fields if field["name"] not in given]:
        raise HairpinError(f"no value is given for the {kind} {missing[0]}")
    if len(given) < len(values):
        raise HairpinError(f"a {kind} is given twice")
    return [(field, given[field["name"]]) for field in fields]


def _place(field: Manifest, value: int, total_width: int) -> int:
    if not 0 <= value < 1 << field["width"]:
        raise HairpinError(f"{value:#x} does not fit in {field['name']}, of {field['width']} bits")
    return int(value << (total_width - field["offset"] - field["width"]))
