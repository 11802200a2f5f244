"""Unrolls `for`, as the IR has no loops.

A round's statements are followed as far as they assign constants, which is how most loops end.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from ..check import tree
from ..ir import build
from ..ir import statements as s
from ..ir.expressions import Concat, Const, Expression, Op, Var
from . import arithmetic, values

if TYPE_CHECKING:
    from .code import Lowerer

# Of the rounds that a packet decides: in a loop that is alone, and in each of nested ones.
MAX_ROUNDS = 256
MAX_NESTED_ROUNDS = 16


class Loops:
    def __init__(self, code: Lowerer) -> None:
        self._code, self._out = code, code.out
        self._exits: list[tuple[str, str]] = []
        self._begun = 0

    def lower(self, statement: tree.For | tree.ForEach | tree.Break | tree.Continue) -> None:
        code, out = self._code, self._out
        match statement:
            case tree.Break() | tree.Continue():
                out.add(s.Goto(out.span, self._exits[-1][isinstance(statement, tree.Continue)]))
            case tree.For(start=start, condition=condition, steps=steps, body=body):
                self._unroll(
                    lambda: code.run(start),
                    lambda: code.scalar(condition),
                    lambda: code.run(body),
                    lambda: code.run(steps),
                )
            case tree.ForEach(collection=tree.Range() as ends):
                self._over_range(statement, ends)
            case tree.ForEach(collection=tree.Expression() as collection):
                elements = values.snapshot(out, "each", code.value(collection))
                end = out.names.fresh("after_loop")
                for element in values.composite(elements).parts.values():
                    self._round(end, self._body_with(statement, element))
                out.add(s.Label(out.span, end))

    def _over_range(self, loop: tree.ForEach, ends: tree.Range) -> None:
        """It counts in one more bit, so that a range can end at its type's last value."""
        out, signed = self._out, arithmetic.is_signed(loop.variable.type)
        low, high = map(values.scalar, self._code.in_order([ends.low, ends.high]))
        width = low.width + 1
        at, last = out.names.variable("at", width), out.copy("last", high)
        limit = arithmetic.resize(out, last, width, signed)
        self._unroll(
            lambda: out.assign(at, arithmetic.resize(out, low, width, signed)),
            lambda: arithmetic.compare("<=", at, limit, signed),
            self._body_with(loop, build.resize(at, low.width)),
            lambda: out.assign(at, build.binary("+", at, Const(width, 1))),
        )

    def _body_with(self, loop: tree.ForEach, element: values.Value) -> Callable[[], None]:
        def run() -> None:
            variable = values.allocate(self._out, loop.variable.name, loop.variable.type)
            values.store(self._out, variable, element)
            self._code.bound[loop.variable] = variable
            self._code.run(loop.body)

        return run

    def _unroll(
        self,
        start: Callable[[], None],
        test: Callable[[], Expression],
        body: Callable[[], None],
        step: Callable[[], None],
    ) -> None:
        out, end = self._out, self._out.names.fresh("after_loop")
        self._begun += 1
        begun, undecided = self._begun, 0
        known = _Constants(out.body)
        start()
        while True:
            condition = test()
            known.catch_up(trusts=True)
            if (condition := known.simplify(condition)) == build.FALSE:
                break
            with out.when(build.invert(condition)):
                out.add(s.Goto(out.span, end))
            undecided += condition != build.TRUE or not known.has_changed()
            is_nested = self._exits or self._begun > begun
            if undecided > (most := MAX_NESTED_ROUNDS if is_nested else MAX_ROUNDS):
                self._code.warn(out.span, f"a packet that needs more than {most} rounds is dropped")
                out.add(s.abort(out.span))
                break
            self._round(end, body)
            known.catch_up(trusts=False)
            step()
        out.add(s.Label(out.span, end))

    def _round(self, end: str, body: Callable[[], None]) -> None:
        self._exits.append((end, self._out.names.fresh("next_round")))
        body()
        self._out.add(s.Label(self._out.span, self._exits.pop()[1]))


class _Constants:
    """What is known at the end of a body that is still being written."""

    def __init__(self, body: list[s.Statement]) -> None:
        self._body, self._seen = body, len(body)
        self._values: dict[Var, Const] = {}
        self._earlier: set[frozenset[tuple[Var, Const]]] = set()

    def catch_up(self, *, trusts: bool) -> None:
        """It trusts assignments unless a jump, such as `continue`, may pass them by."""
        new, self._seen = self._body[self._seen :], len(self._body)
        trusts &= not any(isinstance(each, s.Goto) for each in s.walk(new))
        for statement in new:
            value = self.simplify(statement.value) if isinstance(statement, s.Assign) else None
            for target in s.assigned([statement]):
                self._values.pop(target, None)
                if trusts and isinstance(value, Const):
                    self._values[target] = value

    def has_changed(self) -> bool:
        """Whether this round starts as no earlier one did. If not, only a `break` ends the loop."""
        state = frozenset(self._values.items())
        is_new = state not in self._earlier
        self._earlier.add(state)
        return is_new

    def simplify(self, value: Expression) -> Expression:
        if isinstance(value, Var):
            return self._values.get(value, value)
        match value := build.rebuild(value, self.simplify):
            case Op(operator="<" | "<=" as symbol, operands=(Const(value=low), right)) if low + (
                symbol == "<"
            ) > _highest(right):
                return build.FALSE
        return value


def _highest(value: Expression) -> int:
    match value:
        case Concat(parts=(Const(width=zeros, value=0), *_)):
            return (1 << value.width - zeros) - 1
    return (1 << value.width) - 1
