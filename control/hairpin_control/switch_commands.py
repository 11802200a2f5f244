"""The commands of BMv2's simple_switch_CLI that set a program up."""

from collections.abc import Sequence

from hairpin_abi import HP_GROUP_ACTION, HP_MEMBER_ACTION
from hairpin_p4.errors import HairpinError
from hairpin_p4.source import suggestion

from . import entries
from .entries import Change

# Each follows act_prof_ or, in older files, table_indirect_.
_OF_PROFILES = {
    "create_member": "ACTION VALUE...",
    "modify_member": "ACTION MEMBER VALUE...",
    "delete_member": "MEMBER",
    "create_group": "",
    "delete_group": "GROUP",
    "add_member_to_group": "MEMBER GROUP",
    "remove_member_from_group": "MEMBER GROUP",
}
_CRC_USAGE = "NAME POLYNOMIAL INITIAL FINAL_XOR REFLECT_DATA REFLECT_REMAINDER"

USAGES = {
    "table_add": "TABLE ACTION KEY... => VALUE...",
    "table_set_default": "TABLE ACTION VALUE...",
    "table_reset_default": "TABLE",
    "table_clear": "TABLE",
    "table_set_timeout": "TABLE HANDLE MILLISECONDS",
    "table_indirect_add": "TABLE KEY... => MEMBER",
    "table_indirect_add_with_group": "TABLE KEY... => GROUP",
    "table_indirect_delete": "TABLE HANDLE",
    "table_indirect_set_default": "TABLE MEMBER",
    "table_indirect_set_default_with_group": "TABLE GROUP",
    "table_indirect_reset_default": "TABLE",
    **{f"act_prof_{verb}": f"PROFILE {words}".strip() for verb, words in _OF_PROFILES.items()},
    **{f"table_indirect_{verb}": f"TABLE {words}".strip() for verb, words in _OF_PROFILES.items()},
    "pvs_add": "VALUE_SET VALUE",
    "pvs_remove": "VALUE_SET VALUE",
    "pvs_clear": "VALUE_SET",
    "register_write": "REGISTER INDEX VALUE",
    "register_reset": "REGISTER",
    "meter_set_rates": "METER INDEX RATE:BURST RATE:BURST",
    "meter_array_set_rates": "METER RATE:BURST RATE:BURST",
    "set_crc16_parameters": _CRC_USAGE,
    "set_crc32_parameters": _CRC_USAGE,
    "mc_mgrp_create": "GROUP",
    "mc_mgrp_destroy": "GROUP",
    "mc_node_create": "RID PORT...",
    "mc_node_update": "NODE PORT...",
    "mc_node_destroy": "NODE",
    "mc_node_associate": "GROUP NODE",
    "mc_node_dissociate": "GROUP NODE",
    "mirroring_add": "SESSION PORT",
    "mirroring_add_mc": "SESSION GROUP",
    "mirroring_delete": "SESSION",
}

# The commands whose words are the arguments of a change, as they stand.
_CHANGES = {
    "table_reset_default": "reset_default",
    "table_clear": "clear",
    "table_indirect_delete": "remove",
    "table_indirect_reset_default": "reset_default",
    "pvs_add": "add_member",
    "pvs_remove": "remove_member",
    "pvs_clear": "clear",
    "register_write": "set_register",
    "mc_mgrp_create": "create_group",
    "mc_mgrp_destroy": "destroy_group",
    "mc_node_destroy": "destroy_node",
    "mc_node_associate": "associate_node",
    "mc_node_dissociate": "dissociate_node",
    "mirroring_delete": "remove_session",
}

# Files often end with some of these. They only print.
_QUERIES = frozenset(
    (
        *("show_tables", "show_actions", "show_ports", "show_pvs", "switch_info", "mc_dump"),
        *("table_dump", "table_info", "table_num_entries", "table_show_actions"),
        *("counter_read", "register_read", "meter_get_rates", "pvs_get", "mirroring_get"),
        *("act_prof_dump", "act_prof_dump_member", "act_prof_dump_group", "table_dump_entry"),
        *("table_dump_member", "table_dump_group"),
    )
)

_MICROSECOND = 1e-6


def read_command(line: str) -> Change | None:
    """The change that a line makes, if any. It is to be staged under BMv2's rules."""
    return read_words(split_command(line))


def split_command(line: str) -> list[str]:
    return line.partition("#")[0].partition("//")[0].replace("=>", " => ").split()


def read_words(words: Sequence[str]) -> Change | None:
    """As `read_command`, for a line that has been split."""
    match words:
        case ["table_add", table, action, *rest]:
            arrow = rest.index("=>") if "=>" in rest else len(rest)
            return "add", table, rest[:arrow], action, rest[arrow + 1 :]
        case ["table_set_default", table, action, "=>", *values] | [
            "table_set_default",
            table,
            action,
            *values,
        ]:
            return "set_default", table, action, values
        case [command, *rest] if command in _CHANGES and len(rest) == len(USAGES[command].split()):
            return _CHANGES[command], *rest
        case ["register_reset", register]:
            return "set_register", register, None, 0
        case ["meter_set_rates", meter, index, committed, peak]:
            return entries.rates(meter, index, _rate(committed), _rate(peak))
        case ["meter_array_set_rates", meter, committed, peak]:
            return entries.rates(meter, None, _rate(committed), _rate(peak))
        case ["mc_node_create", replica_id, *ports]:
            return "create_node", replica_id, _without_lags(ports)
        case ["mc_node_update", node, *ports]:
            return "update_node", node, _without_lags(ports)
        case ["table_set_timeout", table, handle, milliseconds]:
            return "configure", table, handle, {"timeout_ms": milliseconds}
        case [command, *rest] if command in USAGES and (
            change := _read_crc(command, rest) or _read_indirect(command, rest)
        ):
            return change
        case ["mirroring_add" | "mirroring_add_mc" as command, session, target]:
            return "set_session", session, "group" if "mc" in command else "port", target, 0
        case [command, *_] if command not in _QUERIES:
            raise HairpinError(_complaint(command))
    return None


def _read_crc(command: str, words: list[str]) -> Change | None:
    width = {"set_crc16_parameters": 16, "set_crc32_parameters": 32}.get(command)
    if not width or len(words) != len(_CRC_USAGE.split()):
        return None
    numbers = ({"true": "1", "false": "0"}.get(word.lower(), word) for word in words[1:])
    return *entries.crc_parameters(words[0], *numbers), width


def _read_indirect(command: str, words: list[str]) -> Change | None:
    """A command for an action profile, or for an entry that names a member or a group."""
    verb = command.removeprefix("act_prof_").removeprefix("table_indirect_")
    action = HP_GROUP_ACTION if verb.endswith("_with_group") else HP_MEMBER_ACTION
    match verb.removesuffix("_with_group"), words:
        case "add", [table, *rest] if "=>" in rest:
            arrow = rest.index("=>")
            return "add", table, rest[:arrow], action, rest[arrow + 1 :]
        case "set_default", [table, named]:
            return "set_default", table, action, [named]
        case "create_member", [profile, action, *values]:
            return "set_profile_member", profile, None, action, _without_arrow(values)
        case "modify_member", [profile, action, member, *values]:
            return "set_profile_member", profile, member, action, _without_arrow(values)
        case "delete_member", [profile, member]:
            return "remove_profile_member", profile, member
        case "create_group", [profile]:
            return "set_profile_group", profile, None, []
        case "delete_group", [profile, group]:
            return "remove_profile_group", profile, group
        case "add_member_to_group", [profile, member, group]:
            return "join_profile_group", profile, group, member
        case "remove_member_from_group", [profile, member, group]:
            return "leave_profile_group", profile, group, member
    return None


def _without_arrow(values: list[str]) -> list[str]:
    return values[1:] if values[:1] == ["=>"] else values


def _complaint(command: str) -> str:
    if command in USAGES:
        return f"expected {command} {USAGES[command]}"
    if command in ("table_modify", "table_delete"):
        return f"entries have no handles for {command}; use table_add, or hairpin table delete"
    return f"Hairpin has no command '{command}'{suggestion(command, USAGES)}"


def _rate(text: str) -> entries.Rate:
    return entries.read_rate(text, _MICROSECOND)


def _without_lags(ports: list[str]) -> list[str]:
    if "|" in ports[:-1]:
        raise HairpinError("a node cannot have link aggregation groups; use a bond as its port")
    return [port for port in ports if port != "|"]
