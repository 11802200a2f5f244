"""The architecture of xdp_model.p4: parser, control, deparser, verdict."""

from ..check import tree, types
from ..ir.expressions import Const, Expression, Input
from ..ir.statements import Conclude, HandOn, Names, Pipeline, abort
from ..ir.writer import Writer
from . import roles, values
from .code import Arguments, Lowerer
from .externs import Externs
from .packet import PacketIn, PacketOut
from .tables import Tables
from .values import VOID, Composite, Object, Value, composite, scalar


def lower_xdp(program: tree.Program, name: str) -> Pipeline:
    out = Writer(Names(), program.main.span)
    code = Lowerer(out)
    tables, externs = Tables(code), Externs(code)
    code.handlers["control.apply"] = lambda call: _apply_control(code, call)
    reasons = program.enums["reason_t"].members if "reason_t" in program.enums else {}
    package = code.instantiate(program.main.value, "main")
    parser, control, deparser = (_instance(package, stage) for stage in "psd")

    def reject(_error: Expression) -> None:
        """p4c aborts. A router must not: the packet may make sense to Linux."""
        if "reject_to_stack" in _block(parser).annotations:
            reason = Const(8, reasons.get("parser_error", 0), "parser_error")
            out.add(HandOn(out.span, "stack", reason))
        else:
            out.add(abort(out.span))

    headers_type, _, output_type = (each.type for each in _block(control).signature.parameters)
    headers = values.allocate(out, "" if _is_struct(headers_type) else "header", headers_type)
    output = composite(values.allocate(out, "", output_type))
    verdict, port = scalar(output.parts["output_action"]), scalar(output.parts["output_port"])

    packet_in = PacketIn(code, program.errors, reject)
    packet_in.parse(parser, _by_position(parser, Object("packet_in"), headers))

    inputs = Composite({"input_port": Input(32, "port")})
    with code.inside(control, _by_position(control, headers, inputs, output)) as block:
        code.run(block.body)

    packet_out = PacketOut(code)
    out.span = _block(deparser).span
    packet_out.collect(deparser, _by_position(deparser, headers, Object("packet_out")))
    deparse = packet_out.deparse(packet_in.cursor)
    out.add(Conclude(out.span, externs.pending_counts, deparse, verdict, port))

    roles.check_program(tables.all)
    return Pipeline(
        name, program.main.span, out.names, tables.all, externs.counters, reasons, out.body
    )


def _apply_control(code: Lowerer, call: tree.Call) -> Value:
    with code.inside(code.receiver(call), code.arguments(call)) as block:
        code.run(block.body)
    return VOID


def _instance(package: Object, parameter: str) -> Object:
    instance = package.arguments[parameter]
    assert isinstance(instance, Object)
    return instance


def _block(instance: Object) -> tree.Block:
    assert instance.block
    return instance.block


def _is_struct(type_: types.Type) -> bool:
    return isinstance(type_, types.Struct) and not isinstance(type_, types.Header)


def _by_position(instance: Object, *arguments: Value | Object) -> Arguments:
    parameters = _block(instance).signature.parameters
    return {each.name: argument for each, argument in zip(parameters, arguments, strict=True)}
