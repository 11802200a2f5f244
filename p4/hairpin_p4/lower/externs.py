"""The externs of hairpin.p4, and those that p4c's eBPF architectures share."""

from typing import Literal

from hairpin_abi import NEXT_HOP_COUNT

from ..check import tree, types
from ..ir import build
from ..ir.expressions import Const, Expression, Input, Query
from ..ir.resources import Counter
from ..ir.statements import Count, Effect, HandOn
from ..source import ProgramError
from . import checksums, roles, values
from .code import Lowerer
from .values import VOID, Object, Value, scalar

MAX_COUNTERS = 1 << 20

Tier = Literal["fib", "stack"]


def counter_units(instance: Object) -> dict[str, str]:
    """The arrays that a v1model counter has: each one's unit, by its name."""
    if not isinstance(kind := instance.arguments.get("type"), Const):
        return {}
    units = kind.label.split("_and_")
    return {f"{instance.name}.{unit}" if units[1:] else instance.name: unit for unit in units}


class Externs:
    def __init__(self, code: Lowerer) -> None:
        self._code, self._out = code, code.out
        self._counters: dict[tuple[Object, str], Counter] = {}
        code.handlers |= {
            "to_stack": lambda call: self._hand_on("stack", call),
            "to_fib": lambda call: self._hand_on("fib", call),
            "internet_checksum": self._checksum,
            "ebpf_ipv4_checksum": self._ipv4_checksum,
            "csum_replace2": self._update_checksum,
            "csum_replace4": self._update_checksum,
            "BPF_KTIME_GET_NS": lambda _: self._out.copy(
                "now", build.resize(Input(64, "time"), 32)
            ),
            "BPF_PERF_EVENT_OUTPUT": self._report,
            "CounterArray.increment": self._count,
            "CounterArray.add": self._count,
        }

    @property
    def counters(self) -> list[Counter]:
        return list(self._counters.values())

    def _hand_on(self, tier: Tier, call: tree.Call) -> Value:
        reason = self._code.calls.arguments(call).get("reason", Const(8, 0, "unspecified"))
        self.hand_on(tier, scalar(reason))
        return VOID

    def hand_on(self, tier: Tier, reason: Expression) -> None:
        self._out.add(HandOn(self._out.span, tier, reason))

    def read_from_end(self, call: tree.Call) -> Value:
        """For an architecture whose controls all run on the frame that XDP was given."""
        offset = build.binary("-", Input(32, "length"), *self._scalars(call))
        word = Query(32, "read_word_at", None, (Input(64, "context"), offset))
        return self._out.copy("word", word)

    def _report(self, _call: tree.Call) -> Value:
        self._out.add(Effect(self._out.span, "report", None, (Input(64, "context"),)))
        return Const(32, 0)

    def _checksum(self, call: tree.Call) -> Value:
        data = call.arguments["data"]
        if not types.wire_width(data.type):
            raise ProgramError(data.span, f"{data.type} has no bits to sum")
        return checksums.checksum(self._out, values.contents(self._code.value(data)))

    def _ipv4_checksum(self, call: tree.Call) -> Value:
        return checksums.checksum(self._out, build.concat(self._scalars(call)))

    def _update_checksum(self, call: tree.Call) -> Value:
        return checksums.update(self._out, *self._scalars(call))

    def _scalars(self, call: tree.Call) -> list[Expression]:
        arguments = self._code.calls.arguments(call)
        return [scalar(arguments[parameter.name]) for parameter in call.callee.parameters]

    def _count(self, call: tree.Call) -> Value:
        instance = self._code.calls.receiver(call)
        size, sparse = instance.arguments["max_index"], instance.arguments["sparse"]
        assert isinstance(size, Const) and isinstance(sparse, Const)
        counter = self.counter(instance, instance.name, size.value, sparse=bool(sparse.value))
        index, amount, *_ = *self._scalars(call), Const(32, 1)
        self.count(counter, index, amount)
        return VOID

    def count(self, counter: Counter, index: Expression, amount: Expression) -> None:
        self._out.add(Count(self._out.span, counter, index, amount))

    def counter(self, instance: Object, name: str, size: int, *, sparse: bool = False) -> Counter:
        if (instance, name) in self._counters:
            return self._counters[instance, name]
        if not 0 < size <= MAX_COUNTERS:
            raise ProgramError(self._out.span, f"an array has from 1 to {MAX_COUNTERS} counters")
        role = roles.role_of(instance.annotations)
        if role and (role, size) != (roles.COUNTER_ROLE, NEXT_HOP_COUNT):
            message = f"a counter's role is {roles.COUNTER_ROLE}, of size {NEXT_HOP_COUNT}"
            raise ProgramError(instance.annotations["linux"].span, message)
        identifier = self._out.names.fresh(name.partition(".")[2] or name)
        unit = counter_units(instance).get(name)
        self._counters[instance, name] = Counter(name, identifier, role, size, sparse, unit=unit)
        return self._counters[instance, name]
