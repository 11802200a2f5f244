"""The architectures of xdp_model.p4 and of ebpf_model.p4's filter."""

from collections.abc import Callable

from ..ir import build
from ..ir import statements as s
from ..ir.expressions import PACKET, Const, Expression, Input
from .architecture import Architecture
from .commits import Commits
from .values import Composite, Object, Value, composite, scalar


def lower_xdp(model: Architecture, name: str) -> s.Pipeline:
    headers, output = model.allocate("s", 0), composite(model.allocate("s", 2))
    packet = model.parse("p", _rejecting(model, "p"), headers)
    commits = Commits(model, headers)
    model.diversions.offer()
    model.code.handlers["read_from_end"] = model.externs.read_from_end
    model.apply("s", headers, Composite({"input_port": Input(32, "port")}), output)
    del model.code.handlers["commit"]

    def deparse(emitted: Value) -> s.Deparse:
        return model.deparse("d", packet, emitted, Object("packet_out"))

    verdict, port = scalar(output.parts["output_action"]), scalar(output.parts["output_port"])
    pipeline = model.conclude(name, deparse(headers), verdict, port)
    pipeline.commits = commits.are_made
    commits.add_ending(deparse)
    return pipeline


def lower_filter(model: Architecture, name: str) -> s.Pipeline:
    """It has no deparser, so what it accepts goes to Linux as it came."""
    out = model.out
    headers, accepts = model.allocate("filt", 0), model.allocate("filt", 1, "accepts")
    model.parse("prs", _rejecting(model, "prs"), headers)
    model.diversions.offer()
    model.apply("filt", headers, accepts)
    out.span = model.block("filt").span
    verdict = out.copy("verdict", build.choose(scalar(accepts), s.XDP_PASS, s.XDP_DROP))
    return model.conclude(name, s.Deparse(out.span, PACKET, []), verdict, Const(32, 0))


def _rejecting(model: Architecture, parser: str) -> Callable[[Expression], None]:
    def reject(_error: Expression) -> None:
        """p4c aborts. A router must not: the packet may make sense to Linux."""
        if "reject_to_stack" in model.block(parser).annotations:
            model.externs.hand_on("stack", model.reason("parser_error"))
        else:
            model.out.add(s.abort(model.out.span))

    return reject
