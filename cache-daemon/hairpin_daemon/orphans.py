"""What can be said of an instance whose daemon has died, from the record that it left."""

import json

from hairpin_p4.tools import ip_json

from .connection import Report, instance_file
from .drivers import driver_of

_MODES = {1: "native", 2: "generic"}  # XDP_ATTACHED_*


def orphan_status(name: str) -> Report | None:
    """As the daemon's own, with a null `pid`. None if none of its programs is attached."""
    try:
        record = json.loads(instance_file(name, ".attachments").read_bytes())
    except FileNotFoundError:
        return None
    own = {entry["id"]: entry for entry in record}
    found = [
        (link["ifname"], _MODES[attached["mode"]], own[attached["prog"]["id"]])
        for link in ip_json("link", "show")
        for attached in link.get("xdp", {}).get("attached", ())
        if attached["prog"]["id"] in own
    ]
    if not found:
        return None
    *_, entry = found[0]
    return {
        "program": entry["program"],
        "numbers_ports": entry["numbers_ports"],
        "cpu_port": entry.get("cpu_port"),
        "pid": None,
        "flows": None,
        "in_step": False,
        "behind": ["ipv4", "ipv6"],
        "ports": [_port(*each) for each in found],
        **{member: [] for member in ("gates", "tables", "bypass", "not_kept")},
        **dict.fromkeys(("events", "overflows", "dumps"), 0),
    }


def _port(name: str, mode: str, entry: Report) -> Report:
    return {
        "name": name,
        "ifindex": entry["ifindex"],
        "number": entry["number"],
        "driver": driver_of(name).name,
        "mode": mode,
        "host_mode": mode,
        **dict.fromkeys(("card", "redirects", "transmits", "sees_tags", "shaped")),
        "vlans": {},
        "notes": [],
        "changes": [],
    }
