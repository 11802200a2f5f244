"""The externs that give a passed packet to another CPU, or to an AF_XDP socket."""

from ..check import tree
from ..ir import build
from ..ir import statements as s
from ..ir.expressions import Const, Expression, Input, Query
from .code import Lowerer
from .values import VOID, Value, scalar


class Diversions:
    def __init__(self, code: Lowerer) -> None:
        self._code, self._out = code, code.out
        self._called: dict[str, tuple[Expression, ...]] = {}

    def offer(self) -> None:
        """For an architecture that can pass a packet."""
        names = self._out.names
        self._chosen, self._cpu = names.variable("diversion", 2), names.variable("cpu", 32)
        self._code.handlers |= dict.fromkeys(("pass_to_cpu", "pass_to_socket"), self._choose)

    def divert(self, verdict: Expression) -> None:
        out = self._out
        for name, operands in self._called.items():
            tests = (verdict, s.XDP_PASS), (self._chosen, self._number(name))
            with out.when(build.logical("&&", (build.binary("==", *each) for each in tests))):
                out.add(s.Finish(out.span, Query(3, name, None, operands), Const(32, 0)))

    def _choose(self, call: tree.Call) -> Value:
        name = call.callee.name
        if cpu := self._code.calls.arguments(call).get("cpu"):
            self._out.assign(self._cpu, scalar(cpu))
        self._called[name] = (self._cpu if cpu else Input(64, "context"),)
        self._out.assign(self._chosen, self._number(name))
        return VOID

    def _number(self, name: str) -> Const:
        return Const(2, 1 + list(self._called).index(name))
