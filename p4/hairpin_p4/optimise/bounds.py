"""Merges the bounds checks of headers that are extracted one after another."""

from dataclasses import replace

from ..ir import statements as s
from ..ir.expressions import Advance, Const, Lacks


def merge_bounds_checks(body: list[s.Statement]) -> list[s.Statement]:
    """A check may move up past assignments if it fails in the same way as the one it joins."""
    merged: list[s.Statement] = []
    first: s.If | None = None
    advanced = 0
    for statement in body:
        check = first.condition if first else None
        match statement, check:
            case s.If(condition=Lacks() as later), Lacks() if (
                first and later.pointer == check.pointer and _fails_like(statement, first)
            ):
                first.condition = replace(check, count=max(check.count, advanced + later.count))
                continue
            case s.If(then=then, otherwise=otherwise), _:
                then, otherwise = merge_bounds_checks(then), merge_bounds_checks(otherwise)
                statement = replace(statement, then=then, otherwise=otherwise)
                first, advanced = statement, 0
            case s.Assign(target=target, value=value), Lacks() if target == check.pointer:
                match value:
                    case Advance(pointer=check.pointer, count=Const(value=count)):
                        advanced += count
                    case _:
                        first = None
            case ((s.Assign() | s.Note()), _):
                pass
            case _:
                first = None
        merged.append(statement)
    return merged


def _fails_like(later: s.If, first: s.If) -> bool:
    match first.then:
        case [s.HandOn() | s.Finish() as end] if not first.otherwise and not later.otherwise:
            return later.then == [end] and all(isinstance(each, Const) for each in s.operands(end))
    return False
