"""The externs of v1model.p4."""

from hairpin_abi import HP_MAX_VALUE_BITS, HP_METER_BYTES

from ..check import tree, types
from ..ir import build
from ..ir.expressions import WORD_WIDTH, Const, Expression, Input, Query, Var
from ..ir.resources import Register
from ..ir.statements import Effect, Pipeline, abort
from ..source import ProgramError, unsupported
from . import arithmetic, numbers, values
from .calculations import Calculations
from .code import Lowerer
from .digests import Digests
from .externs import Externs, counter_units
from .logs import Logs
from .truncation import Truncation
from .values import VOID, Composite, Object, Value, scalar

DROP_PORT = Const(9, 511)
MAX_REGISTER_WIDTH = HP_MAX_VALUE_BITS
MAX_REGISTER_WORDS = 1 << 24

_METER_WIDTH = 8 * HP_METER_BYTES


class V1Externs:
    def __init__(self, code: Lowerer, shared: Externs, standard: Composite) -> None:
        self._code, self._out, self._shared, self._standard = code, code.out, shared, standard
        self._registers: dict[Object, Register] = {}
        self._digests, self._logs = Digests(code), Logs(code)
        self._truncation = Truncation(code)
        self._calculations = Calculations(code, standard, self._truncation.kept_bytes)
        code.handlers |= {
            "mark_to_drop": self._mark_to_drop,
            "counter.count": self._count,
            "direct_counter.count": lambda _: VOID,  # as in BMv2, the table counts by itself
            "meter.execute_meter": self._meter,
            "register.read": self._read,
            "register.write": self._write,
            "random": self._random,
            "assert": self._assert,
            "assume": self._assert,
        }

    def end_parser(self, payload: Var) -> None:
        """`payload` points to what the parser has not taken."""
        self._calculations.payload = payload

    def end_ingress(self) -> None:
        """Write what happens when ingress ends, before the packet is dropped or sent anywhere."""
        self._digests.send()
        group = scalar(self._standard.parts["mcast_grp"])
        self._truncation.forget_if(build.binary("!=", group, Const(group.width, 0)))

    def end_deparser(self) -> None:
        self._truncation.settle()

    def add_resources(self, pipeline: Pipeline) -> None:
        """Give a finished pipeline what its calls need: state, messages, and the final cut."""
        self._truncation.add_cut(pipeline)
        pipeline.registers += self._registers.values()
        pipeline.crcs = self._calculations.name_crcs({array.name for array in pipeline.registers})
        pipeline.digests, pipeline.logs = self._digests.all, self._logs.all

    def _mark_to_drop(self, call: tree.Call) -> Value:
        given = self._code.calls.arguments(call).get("standard_metadata", self._standard)
        values.store(self._out, values.composite(given).parts["egress_spec"], DROP_PORT)
        values.store(self._out, values.composite(given).parts["mcast_grp"], Const(16, 0))
        return VOID

    def _count(self, call: tree.Call) -> Value:
        instance = self._code.calls.receiver(call)
        size = instance.arguments["size"]
        assert isinstance(size, Const)
        index = self._index(call, self._code.calls.arguments(call)["index"])
        amounts = {"packets": Const(32, 1), "bytes": Input(32, "length")}
        for name, unit in counter_units(instance).items():
            self._shared.count(
                self._shared.counter(instance, name, size.value), index, amounts[unit]
            )
        return VOID

    def _index(self, call: tree.Call, given: Value | Object) -> Expression:
        if not isinstance(given, Expression) or given.width > 32:
            raise ProgramError(call.span, "an index is a number of at most 32 bits")
        return self._out.share("index", build.resize(given, 32))

    def _register(self, call: tree.Call, value: tree.Expression) -> Register:
        width = types.wire_width(value.type)
        if not width or width > MAX_REGISTER_WIDTH or types.holds_headers(value.type):
            raise unsupported(value.span, f"a register of {value.type}")
        return self._array(call, width)

    def _array(self, call: tree.Call, width: int) -> Register:
        instance = self._code.calls.receiver(call)
        size = instance.arguments["size"]
        assert isinstance(size, Const)
        if not 0 < size.value <= (most := MAX_REGISTER_WORDS // -(-width // WORD_WIDTH)):
            raise ProgramError(call.span, f"the size of {instance.name} must be from 1 to {most:,}")
        if instance not in self._registers:
            identifier = self._out.names.fresh(instance.name.partition(".")[2] or instance.name)
            self._registers[instance] = Register(instance.name, identifier, size.value, width)
        return self._registers[instance]

    def _meter(self, call: tree.Call) -> Value:
        meters = self._array(call, _METER_WIDTH)
        unit = self._code.calls.receiver(call).arguments["type"]
        assert isinstance(unit, Const)
        meters.meters = "bytes" if unit.label == "bytes" else "packets"
        arguments = self._code.calls.arguments(call)
        amount = Input(32, "length") if meters.meters == "bytes" else Const(32, 1)
        index = self._index(call, arguments["index"])
        execute = Query(32, "meter_execute", meters, (index, amount), has_effect=True)
        with self._out.atomic():
            colour = self._out.copy("colour", execute)
        numbers.store(self._out, call, "result", arguments, colour)
        return VOID

    def _read(self, call: tree.Call) -> Value:
        register = self._register(call, call.arguments["result"])
        arguments = self._code.calls.arguments(call)
        index = self._index(call, arguments["index"])
        reads = (
            Query(WORD_WIDTH, "register_read", register, (index, Const(32, at)))
            for at in range(register.words)
        )
        with self._out.atomic():
            words = [self._out.copy("held", read) for read in reads]
        whole = build.resize(build.concat(reversed(words)), register.width)
        result = values.allocate(self._out, "held", call.arguments["result"].type)
        for (_, leaf), field in zip(values.fields(result), values.layout(result), strict=True):
            values.store(
                self._out,
                leaf,
                build.bits(whole, whole.width - field.offset - field.width, field.width),
            )
        target = arguments["result"]
        assert not isinstance(target, Object)
        values.store(self._out, target, result)
        return VOID

    def _write(self, call: tree.Call) -> Value:
        register = self._register(call, call.arguments["value"])
        arguments = self._code.calls.arguments(call)
        index, value = self._index(call, arguments["index"]), arguments["value"]
        assert not isinstance(value, Object)
        words = build.cut(build.resize(values.contents(value), register.words * WORD_WIDTH))
        with self._out.atomic():
            for at, word in enumerate(reversed(words)):
                operands = index, Const(32, at), word
                self._out.add(Effect(self._out.span, "register_write", register, operands))
        return VOID

    def _random(self, call: tree.Call) -> Value:
        arguments = self._code.calls.arguments(call)
        low, high = (numbers.word(self._out, call, arguments[name]) for name in ("lo", "hi"))
        draws = [self._out.copy("draw", Query(32, "random", None, ())) for _ in range(2)]
        count = build.binary("+", build.binary("-", high, low), Const(WORD_WIDTH, 1))
        offset = arithmetic.binary(self._out, "%", build.concat(draws), count, signed=False)
        numbers.store(self._out, call, "result", arguments, build.binary("+", low, offset))
        return VOID

    def _assert(self, call: tree.Call) -> Value:
        with self._out.when(build.invert(scalar(self._code.calls.arguments(call)["check"]))):
            self._out.add(abort(self._out.span))
        return VOID
