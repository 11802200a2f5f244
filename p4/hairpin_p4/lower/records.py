"""What an entry keeps in its own record: a direct counter, a direct meter, and its last hit."""

from collections.abc import Iterator

from ..check import tree, types
from ..ir import build
from ..ir.expressions import POINTER_WIDTH, Const, Expression, Input, Query, Record, Var
from ..ir.resources import DirectMeter, Table
from ..ir.statements import Effect
from ..source import ProgramError
from . import values
from .code import Lowerer
from .values import VOID, Value


def record_of(table: Table, word: Var) -> Record:
    return Record(POINTER_WIDTH, table, build.shift(">>", word, Const(32, table.action_bits)))


class DirectState:
    def __init__(self, code: Lowerer) -> None:
        self._code, self._out = code, code.out
        # For each direct meter: whether its table's last lookup hit, and the colour then.
        self._results: dict[str, tuple[Var, Var]] = {}
        code.handlers["direct_meter.read"] = self._read

    def meter_of(self, table: tree.Table) -> DirectMeter | None:
        """Call it once for each table."""
        if not table.meters:
            return None
        instance = self._code.calls.attached(table, "meters", table.meters)
        unit = instance.arguments["type"]
        assert isinstance(unit, Const)
        if instance.name in self._results:
            raise ProgramError(table.meters.span, f"another table has the meter {instance.name}")
        variable = self._out.names.variable
        self._results[instance.name] = (
            variable(f"{table.name}_metered", 1),
            variable(f"{table.name}_colour", 32),
        )
        return DirectMeter(instance.name, "bytes" if unit.label == "bytes" else "packets")

    def update(self, table: Table, word: Var, hit: Expression) -> None:
        """Count, meter and stamp the entry that was hit, if one was."""
        if not table.state_bytes:
            return
        out, record = self._out, record_of(table, word)
        if table.meter:
            out.assign(self._results[table.meter.name][0], hit)
        with out.when(hit):
            if table.counter:
                out.add(Effect(out.span, "count_in_record", None, (record, Input(32, "length"))))
            if table.has_timeouts:
                offset = Const(32, table.last_hit_offset)
                out.add(Effect(out.span, "note_hit", None, (record, offset)))
                if trace := self._code.trace:
                    trace.add("refresh", table.name)
            if meter := table.meter:
                amount = Input(32, "length") if meter.unit == "bytes" else Const(32, 1)
                operands = record, Const(32, table.meter_offset), amount
                colour = self._results[meter.name][1]
                out.assign(colour, Query(32, "meter_in_record", None, operands, has_effect=True))
                if trace := self._code.trace:
                    trace.add("meter", meter.name, {"colour": colour})

    def colour_before_action(self, table: tree.Table, meter: DirectMeter) -> None:
        """As in BMv2, the field that one action reads the meter into is set for all actions."""
        block = self._code.calls.owner.block
        assert block
        declared = (local.variable for local in block.locals if isinstance(local, tree.Declare))
        in_scope = {*block.signature.parameters, *declared}
        for call in _calls([tree.Evaluate(listed.span, listed) for listed in table.actions], set()):
            if (
                call.callee.name == "read"
                and call.receiver
                and table.meters
                and _root(call.receiver) is _root(table.meters)
                and _root(result := call.arguments["result"]) in in_scope
            ):
                self._set(meter.name, self._code.place(result), result)
                return

    def _read(self, call: tree.Call) -> Value:
        result = call.arguments["result"]
        self._set(self._code.calls.receiver(call).name, self._code.place(result), result)
        return VOID

    def _set(self, meter: str, target: Value, written: tree.Expression) -> None:
        """After a miss, the field keeps its value."""
        if not (width := types.scalar_width(written.type)):
            raise ProgramError(written.span, "a meter's colour must be a number")
        if meter in self._results:
            was_hit, colour = self._results[meter]
            with self._out.when(was_hit):
                values.store(self._out, target, build.resize(colour, width))


def _root(expression: tree.Expression) -> tree.Declaration | None:
    while isinstance(expression, tree.Member | tree.Slice):
        expression = expression.base
    return expression.target if isinstance(expression, tree.Reference) else None


def _calls(body: list[tree.Statement], seen: set[tree.Function]) -> Iterator[tree.Call]:
    """The calls that are statements of a body, or of the actions that it calls."""
    for statement in body:
        match statement:
            case tree.Evaluate(call=tree.Call(callee=tree.Function() as callee)):
                if callee not in seen:
                    seen.add(callee)
                    yield from _calls(callee.body, seen)
            case tree.Evaluate(call=call):
                yield call
            case tree.If(then=then, otherwise=otherwise):
                yield from _calls(then + otherwise, seen)
            case tree.Switch(cases=cases, default=default):
                for inner in (*(case for _, case in cases), default):
                    yield from _calls(inner, seen)
            case tree.Atomic() | tree.For() | tree.ForEach():
                yield from _calls(statement.body, seen)
