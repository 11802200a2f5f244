"""The contract between `@linux` tables and the daemon that fills them. hairpin.p4 explains it."""

from hairpin_abi import TABLE_ROLES

from ..check import tree
from ..check.annotated import Annotations
from ..ir import resources
from ..source import ProgramError, suggestion

COUNTER_ROLE = "stale_use"


def role_of(annotations: Annotations) -> str | None:
    return annotations["linux"].text if "linux" in annotations else None


def check_table(
    table: tree.Table, described: resources.Table, earlier: list[resources.Table]
) -> None:
    annotation = table.annotations["linux"]
    name = annotation.text
    if name not in TABLE_ROLES:
        raise ProgramError(annotation.span, f"no role '{name}'{suggestion(name, TABLE_ROLES)}")
    if any(other.role == name for other in earlier):
        raise ProgramError(annotation.span, f"another table already has the role {name}")
    required_key, required_action = TABLE_ROLES[name]
    key = ", ".join(f"{each.match_kind} bit<{each.width}>" for each in described.keys)
    if key != required_key:
        raise ProgramError(table.span, f"the key of a {name} table is: {required_key}")
    listed = {action.name for action in described.actions}
    for action in (required_action, "leave_to_stack"):
        if action not in listed:
            raise ProgramError(table.span, f"a {name} table needs hairpin.p4's action {action}")
    if table.entries:
        raise ProgramError(table.entries[0].span, f"the entries of a {name} table are Linux's")
    # What the daemon has not written yet, or has taken back, must not be dropped or forwarded.
    default = described.actions[described.default.action].name
    # A packet without a flow goes on to meet the gates.
    if described.holds_flows and default == "NoAction":
        return
    if default != "leave_to_stack" and (required_action != "NoAction" or name == "reverse_paths4"):
        message = f"the default action of a {name} table must be leave_to_stack"
        raise ProgramError(table.span, message)


def check_program(tables: list[resources.Table]) -> None:
    with_roles = [table for table in tables if table.role]
    if with_roles and all(table.role != "next_hops" for table in with_roles):
        message = 'a program that follows Linux also needs a table with @linux("next_hops")'
        raise ProgramError(with_roles[0].span, message)
