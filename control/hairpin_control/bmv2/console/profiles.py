"""The console's commands for action profiles. Each takes a profile, or a table that has one."""

from collections.abc import Iterator
from functools import partial

from hairpin_daemon.connection import Report
from hairpin_p4.manifest import Profile

from ...state import list_profile
from . import display
from .commands import RULE, STARS, Commands, integer
from .switch import OperationError, Switch

commands = Commands()

_PLAIN_CHANGES = (
    *("modify_member", "delete_member", "delete_group"),
    *("add_member_to_group", "remove_member_from_group"),
)


def _create(command: str, kind: str, switch: Switch, name: str, *rest: str) -> Iterator[str]:
    taken = {item["id"] for item in list_profile(switch.ask, name)[f"{kind}s"]}
    switch.apply(command, name, *rest)
    lowest_free = min({*range(len(taken) + 1)} - taken)
    yield f"{kind.capitalize()} has been created with handle {lowest_free}"


@commands.add("act_prof_dump", "PROFILE")
def _dump(switch: Switch, name: str) -> Iterator[str]:
    profile, listing = _read(switch, name)
    for kind in ("member", "group")[: 1 + profile["selects"]]:
        yield from (RULE, f"{kind.upper()}S")
        for item in listing[f"{kind}s"]:
            yield from (STARS, *_dump_item(profile, kind, item))


def _dump_one(kind: str, switch: Switch, name: str, handle: str) -> Iterator[str]:
    profile, listing = _read(switch, name)
    for item in listing[f"{kind}s"]:
        if item["id"] == integer(handle, f"{kind} handle"):
            return _dump_item(profile, kind, item)
    raise OperationError("INVALID_MBR_HANDLE" if kind == "member" else "INVALID_GRP_HANDLE")


def _dump_item(profile: Profile, kind: str, item: Report) -> Iterator[str]:
    yield f"Dumping {kind} {item['id']}"
    if kind == "member":
        yield display.dump_action(profile["actions"], item)
    else:
        yield f"Members: {[member for member, _weight in item['members']]}"


def _read(switch: Switch, name: str) -> tuple[Profile, Report]:
    listing = list_profile(switch.ask, name)
    profiles = switch.manifest["profiles"]
    return next(at for at in profiles if at["name"] == listing["profile"]), listing


for _prefix in ("act_prof", "table_indirect"):
    for _verb in _PLAIN_CHANGES:
        commands.add_change(f"{_prefix}_{_verb}")
    for _kind in ("member", "group"):
        _name = f"{_prefix}_create_{_kind}"
        commands.add(_name)(partial(_create, _name, _kind))
for _kind in ("member", "group"):
    commands.add(f"act_prof_dump_{_kind}", f"PROFILE {_kind.upper()}")(partial(_dump_one, _kind))
    commands.add(f"table_dump_{_kind}", f"TABLE {_kind.upper()}")(partial(_dump_one, _kind))
