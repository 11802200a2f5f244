"""The architecture of v1model.p4, as BMv2's simple_switch has it."""

from ..ir import build
from ..ir import statements as s
from ..ir.expressions import Const, Expression, Input, Query, Var
from . import replication, values
from .architecture import Architecture
from .replication import Part, part
from .requests import Requests
from .v1model_copies import V1Copies
from .v1model_externs import DROP_PORT, V1Externs
from .values import Object

_WARNINGS = {
    "deq_timedelta": "egress runs before a port's queue, so {} is always 0",
    "priority": "a port's qdisc orders its queue, so {} has no effect",
}
_DEPTHS = ("enq_qdepth", "deq_qdepth")
_EGRESS_TIMESTAMPS = ("egress_global_timestamp", "enq_timestamp")
_TIMESTAMPS = ("ingress_global_timestamp", *_EGRESS_TIMESTAMPS)


def lower_v1model(model: Architecture, name: str) -> s.Pipeline:
    out, code, requests = model.out, model.code, Requests(model)
    headers, own = model.allocate("ig", 0), model.allocate("ig", 1, "metadata")
    standard = values.composite(model.allocate("ig", 2))
    field = {key: values.variable(value) for key, value in standard.parts.items()}
    externs = V1Externs(code, model.externs, standard)
    V1Copies(code, requests, own, model.block("ig").signature.parameters[1].type, standard)
    code.cautions |= {field[key]: text.format(key) for key, text in _WARNINGS.items()}

    def reject(error: Expression) -> None:
        out.assign(field["parser_error"], error)
        code.calls.leave()

    with part(model) as arrival:
        ingress_port = out.copy("ingress", build.resize(Input(32, "port"), DROP_PORT.width))
        out.assign(field["ingress_port"], ingress_port)
    with part(model) as parser:
        out.assign(field["packet_length"], Input(32, "length"))
        packet = model.parse("p", reject, headers, own, standard)
        externs.end_parser(packet.cursor)
    with part(model) as ingress:
        model.apply("vr", headers, own)
        with requests.within("ingress"):
            model.apply("ig", headers, own, standard)
        out.span = model.block("ig").span
        externs.end_ingress()
    with part(model) as egress, requests.within("egress"):
        model.apply("eg", headers, own, standard)
        out.span = model.block("eg").span
    with part(model) as deparser:
        model.apply("ck", headers, own)
        deparse = model.deparse("dep", packet, Object("packet_out"), headers)
        externs.end_deparser()

    metadata = _StandardMetadata(model, field, (parser, ingress, egress, deparser))
    parser.body[:0] = metadata.read_the_clock(_TIMESTAMPS)
    switch = replication.Switch(
        *(headers, arrival, parser, ingress, egress, deparser, deparse),
        ingress_port=ingress_port,
        group=field["mcast_grp"],
        port=field["egress_spec"],
        drops=build.binary("==", field["egress_spec"], DROP_PORT),
        enter_ingress=metadata.enter_ingress,
        enter_egress=metadata.enter_egress,
        describe_copy=metadata.describe_copy,
    )
    pipeline = replication.join(model, name, switch, requests)
    pipeline.numbers_ports = True
    externs.add_resources(pipeline)
    return pipeline


class _StandardMetadata:
    """What the switch writes to it."""

    def __init__(self, model: Architecture, field: dict[str, Var], parts: tuple[Part, ...]) -> None:
        self._out, self._trace, self._field = model.out, model.code.trace, field
        self._used = {variable for part in parts for variable in s.read(part.body)}
        self._span = parts[0].body[0].span

    def read_the_clock(self, names: tuple[str, ...]) -> list[s.Statement]:
        """Only if the program looks: a card has none."""
        now = build.binary("/", Input(64, "time"), Const(64, 1000))
        stamps = (self._field[name] for name in names if self._field[name] in self._used)
        return [s.Assign(self._span, stamp, build.resize(now, stamp.width)) for stamp in stamps]

    def enter_ingress(self, path: Expression) -> None:
        self._out.assign(self._field["instance_type"], path)

    def enter_egress(self, port: Expression) -> None:
        self._out.assign(self._field["egress_port"], port)
        self._out.assign(self._field["egress_spec"], Const(DROP_PORT.width, 0))
        self._measure_the_queue(port)

    def _measure_the_queue(self, port: Expression) -> None:
        """Only if the program looks. Egress runs before the queue, so both depths are the same."""
        if depths := [self._field[name] for name in _DEPTHS if self._field[name] in self._used]:
            query = Query(32, "queue_depth", None, (build.resize(port, 32),), has_effect=True)
            measured = self._out.copy("queue_depth", query)
            for depth in depths:
                self._out.assign(depth, build.resize(measured, depth.width))

    def describe_copy(self, path: Expression, replica_id: Expression) -> None:
        out, field = self._out, self._field
        out.assign(field["instance_type"], path)
        out.assign(field["egress_rid"], build.resize(replica_id, field["egress_rid"].width))
        out.assign(field["packet_length"], Input(32, "length"))
        out.body += self.read_the_clock(_EGRESS_TIMESTAMPS)
        if self._trace:
            shown = {name: field[name] for name in ("egress_port", "egress_rid", "instance_type")}
            self._trace.add("copy", "to egress", shown)
