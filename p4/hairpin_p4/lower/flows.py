"""The externs of flows.p4, whose other side is bpf/flows.h."""

from ..check import tree
from ..ir import build
from ..ir.expressions import Expression, Query
from ..ir.statements import Effect
from .code import Lowerer
from .values import VOID, Value, scalar


def offer_flows(code: Lowerer) -> None:
    out = code.out

    def flow_of(call: tree.Call) -> tuple[Expression]:
        return (build.resize(scalar(code.calls.arguments(call)["flow"]), 32),)

    def use(call: tree.Call) -> Value:
        return out.copy("is_open", Query(1, "use_flow", None, flow_of(call), has_effect=True))

    def close(call: tree.Call) -> Value:
        out.add(Effect(out.span, "close_flow", None, flow_of(call)))
        return VOID

    code.handlers |= {"use_flow": use, "close_flow": close}
