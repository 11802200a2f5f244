"""Lets headers that no packet has together share one pointer, as BPF has few registers."""

from ..ir import build
from ..ir import statements as s
from ..ir.expressions import Op, Var
from ..ir.renaming import rename

Companions = dict[Var, set[Var]]
"""For each header's pointer, those that were already set on some path that set it."""


def share_pointers(
    body: list[s.Statement], companions: Companions, names: s.Names
) -> list[s.Statement]:
    operands = [value for statement in s.walk(body) for value in s.operands(statement)]
    parts = [part for value in operands for part in build.parts(value)]
    # One that is compared with NULL tells whether its own header was there.
    compared = {each for part in parts if isinstance(part, Op) for each in part.operands}
    used = {part for part in parts if isinstance(part, Var)} - compared

    groups: list[list[Var]] = []
    for pointer in filter(used.__contains__, companions):
        for group in groups:
            if not any(
                each in companions[pointer] or pointer in companions[each] for each in group
            ):
                group.append(pointer)
                break
        else:
            groups.append([pointer])
    shared: dict[Var, str] = {}
    for group in groups:
        if len(group) > 1:
            name = names.fresh("_or_".join(each.name for each in group[:3]))
            shared |= dict.fromkeys(group, name)
    return rename(body, shared)
