"""What all architectures share: a package of blocks, lowered one after another into a pipeline."""

from collections.abc import Callable

from ..check import tree, types
from ..ir.expressions import Const, Expression
from ..ir.statements import Conclude, Deparse, Names, Pipeline
from ..ir.writer import Writer
from . import roles, values
from .calls import Arguments
from .code import Lowerer
from .diversions import Diversions
from .externs import Externs
from .flows import offer_flows
from .lru_tables import LruTables
from .packet_in import PacketIn
from .packet_out import PacketOut
from .tables import Tables
from .trace import Trace
from .unaligned import UnalignedIn, UnalignedOut
from .values import VOID, Object, Value


class Architecture:
    """A stage is named as the package's parameter is."""

    def __init__(self, program: tree.Program, traced: bool) -> None:
        self.program = program
        self.out = Writer(Names(), program.main.span)
        self.code = Lowerer(program, self.out, Trace(self.out) if traced else None)
        self.tables, self.externs = Tables(self.code), Externs(self.code)
        self.diversions, self._lru_tables = Diversions(self.code), LruTables(self.code)
        offer_flows(self.code)
        self.code.handlers["control.apply"] = self._apply_control
        self.reasons = program.enums["reason_t"].members if "reason_t" in program.enums else {}
        self._package = self.code.calls.instantiate(program.main.value, "main")

    def block(self, stage: str) -> tree.Block:
        block = self._instance(stage).block
        assert block
        return block

    def reason(self, name: str) -> Const:
        return Const(8, self.reasons.get(name, 0), name)

    def allocate(self, stage: str, position: int, name: str = "") -> Value:
        """A value for one of a stage's parameters. A struct's parts go by their own names."""
        type_ = self.block(stage).signature.parameters[position].type
        is_struct = type(type_) is types.Struct
        return values.allocate(self.out, "" if is_struct else name or "header", type_)

    def parse(self, stage: str, reject: Callable[[Expression], None], *rest: Value) -> PacketIn:
        kind = UnalignedIn if self.program.splits_bytes else PacketIn
        packet = kind(self.code, self.tables, self.program.errors, reject)
        packet.parse(self._instance(stage), self._arguments(stage, Object("packet_in"), *rest))
        return packet

    def apply(self, stage: str, *arguments: Value) -> None:
        self._run_control(self._instance(stage), self._arguments(stage, *arguments))

    def deparse(self, stage: str, packet: PacketIn, *arguments: Value | Object) -> Deparse:
        packet_out = (
            UnalignedOut(self.code, packet)
            if isinstance(packet, UnalignedIn)
            else PacketOut(self.code)
        )
        self.out.span = self.block(stage).span
        packet_out.collect(self._instance(stage), self._arguments(stage, *arguments))
        return packet_out.deparse(packet.cursor)

    def conclude(
        self, name: str, deparse: Deparse, verdict: Expression, port: Expression
    ) -> Pipeline:
        out, tables = self.out, self.tables.all
        ending = Conclude(out.span, [], deparse, verdict, port)
        with out.into(ending.unreachable):
            self.externs.hand_on("stack", self.reason("slow_interface"))
        with out.into(ending.diversions):
            self.diversions.divert(verdict)
        out.add(ending)
        roles.check_program(tables)
        span, counters = self.program.main.span, self.externs.counters
        pipeline = Pipeline(name, span, out.names, tables, counters, self.reasons, out.body)
        pipeline.registers += self._lru_tables.all
        pipeline.warnings = self.code.warnings
        pipeline.events = self.code.trace.events if self.code.trace else []
        return pipeline

    def _apply_control(self, call: tree.Call) -> Value:
        self._run_control(*self.code.calls.application(call))
        return VOID

    def _run_control(self, control: Object, arguments: Arguments) -> None:
        with self.code.calls.inside(control, arguments) as block:
            self.code.run(block.body)

    def _instance(self, stage: str) -> Object:
        instance = self._package.arguments[stage]
        assert isinstance(instance, Object)
        return instance

    def _arguments(self, stage: str, *arguments: Value | Object) -> Arguments:
        parameters = self.block(stage).signature.parameters
        return {each.name: given for each, given in zip(parameters, arguments, strict=True)}
