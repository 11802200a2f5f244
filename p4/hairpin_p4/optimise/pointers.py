"""Lets headers that no packet has together share one pointer, as BPF has few registers."""

from dataclasses import replace

from ..ir import build
from ..ir import statements as s
from ..ir.expressions import Advance, Expression, Lacks, Op, Position, Read, Var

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
    return _Renamer(shared).block(body)


class _Renamer:
    def __init__(self, names: dict[Var, str]) -> None:
        self._names = names

    def block(self, body: list[s.Statement]) -> list[s.Statement]:
        return [self._statement(s.rewrite(each, self._expression)) for each in body]

    def _statement(self, statement: s.Statement) -> s.Statement:
        match statement:
            case s.Assign():
                return replace(statement, target=self._variable(statement.target))
            case s.Store():
                return replace(statement, pointer=self._variable(statement.pointer))
            case s.If(then=then, otherwise=otherwise):
                return replace(statement, then=self.block(then), otherwise=self.block(otherwise))
        return statement

    def _expression(self, value: Expression) -> Expression:
        if isinstance(value, Read | Advance | Position | Lacks):
            value = replace(value, pointer=self._variable(value.pointer))
        if isinstance(value, Var):
            return self._variable(value)
        return build.rebuild(value, self._expression)

    def _variable(self, variable: Var) -> Var:
        return replace(variable, name=self._names.get(variable, variable.name))
