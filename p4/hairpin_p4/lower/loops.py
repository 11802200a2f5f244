"""Lowers `for`."""

from collections.abc import Callable

from ..check import tree, types
from ..ir import build
from ..ir import statements as s
from ..ir.expressions import Const, Expression
from . import arithmetic, values
from .evaluator import Evaluator


class Loops:
    def __init__(self, code: Evaluator) -> None:
        self._code, self._out = code, code.out
        self._exits: list[tuple[str, str]] = []

    def lower(self, statement: tree.For | tree.ForEach | tree.Break | tree.Continue) -> None:
        code, out = self._code, self._out
        match statement:
            case tree.Break() | tree.Continue():
                out.add(s.Goto(out.span, self._exits[-1][isinstance(statement, tree.Continue)]))
            case tree.For(start=start, condition=condition, steps=steps, body=body):
                code.run(start)
                self._repeat(
                    lambda: code.scalar(condition), lambda: code.run(body), lambda: code.run(steps)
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
        out, signed = self._out, types.is_signed(loop.variable.type)
        low, high = map(values.scalar, self._code.in_order([ends.low, ends.high]))
        width = low.width + 1
        at, last = out.names.variable("at", width), out.copy("last", high)
        limit = arithmetic.resize(out, last, width, signed)
        out.assign(at, arithmetic.resize(out, low, width, signed))
        self._repeat(
            lambda: arithmetic.compare("<=", at, limit, signed),
            self._body_with(loop, arithmetic.resize(out, at, low.width, signed)),
            lambda: out.assign(at, build.binary("+", at, Const(width, 1))),
        )

    def _body_with(self, loop: tree.ForEach, element: values.Value) -> Callable[[], None]:
        def run() -> None:
            variable = values.allocate(self._out, loop.variable.name, loop.variable.type)
            values.store(self._out, variable, element)
            self._code.bound[loop.variable] = variable
            self._code.run(loop.body)

        return run

    def _repeat(
        self, test: Callable[[], Expression], body: Callable[[], None], step: Callable[[], None]
    ) -> None:
        out = self._out
        start, end = out.names.fresh("round"), out.names.fresh("after_loop")
        with out.loop():
            out.add(s.Label(out.span, start))
            with out.when(build.invert(test())):
                out.add(s.Goto(out.span, end))
            self._round(end, body)
            step()
            out.add(s.Goto(out.span, start))
        out.add(s.abort(out.span))
        out.add(s.Label(out.span, end))

    def _round(self, end: str, body: Callable[[], None]) -> None:
        self._exits.append((end, self._out.names.fresh("next_round")))
        body()
        self._out.add(s.Label(self._out.span, self._exits.pop()[1]))
