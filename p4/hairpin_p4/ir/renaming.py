"""Gives variables other names."""

from dataclasses import replace

from . import build
from . import statements as s
from .expressions import Advance, Expression, Lacks, Position, Read, Var


def rename(body: list[s.Statement], names: dict[Var, str]) -> list[s.Statement]:
    return _Renamer(names).block(body)


class _Renamer:
    def __init__(self, names: dict[Var, str]) -> None:
        self._names = names

    def block(self, body: list[s.Statement]) -> list[s.Statement]:
        return [self._statement(s.rewrite(each, self._expression)) for each in body]

    def _statement(self, statement: s.Statement) -> s.Statement:
        match statement:
            case s.Assign() | s.Lookup():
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
