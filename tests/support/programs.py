"""Small P4 programs around the part that a test is about."""

TEMPLATE = """\
#include <xdp_model.p4>
#include <hairpin.p4>
{top}
struct headers_t {{ {headers} }}
parser P(packet_in packet, out headers_t hdr) {{
{parser}
}}
control C(inout headers_t hdr, in xdp_input imd, out xdp_output omd) {{
{locals}
apply {{ omd.output_action = xdp_action.XDP_PASS;
{apply}
}}
}}
control D(in headers_t hdr, packet_out packet) {{ apply {{ {deparser} }} }}
xdp(P(), C(), D()) main;
"""


def program(
    apply="",
    *,
    fields="bit<8> a; bit<8> b; bit<8> c; bit<8> d;",
    top="",
    headers="h_t h;",
    parser="state start { packet.extract(hdr.h); transition accept; }",
    locals="",
    deparser="packet.emit(hdr);",
):
    top = f"header h_t {{ {fields} }} {top}"
    parts = {"headers": headers, "parser": parser, "locals": locals, "deparser": deparser}
    return TEMPLATE.format(top=top, apply=apply, **parts)


REFLECTOR = program(
    "routes.apply();",
    fields="bit<48> mac; bit<136> a; bit<8> protocol; bit<48> b; bit<32> dst;",
    locals="""
        CounterArray(4, false) seen;
        action drop() { omd.output_action = xdp_action.XDP_DROP; }
        action reflect(bit<48> mac, bit<32> slot) {
            hdr.h.mac = mac; seen.increment(slot); omd.output_action = xdp_action.XDP_TX;
        }
        table routes {
            key = { hdr.h.protocol: exact; hdr.h.dst: lpm; }
            actions = { drop; reflect; } default_action = drop(); size = 100000;
        }""",
)


_V1MODEL = """\
#include <v1model.p4>
header h_t {{ {fields} }}
struct headers_t {{ h_t h; }}
struct empty_t {{}}
parser P(packet_in packet, out headers_t hdr, inout empty_t meta, inout standard_metadata_t std) {{
    state start {{ packet.extract(hdr.h); transition accept; }}
}}
control V(inout headers_t hdr, inout empty_t meta) {{ apply {{ {verify} }} }}
control I(inout headers_t hdr, inout empty_t meta, inout standard_metadata_t std) {{
{locals}
apply {{ {ingress} }}
}}
control E(inout headers_t hdr, inout empty_t meta, inout standard_metadata_t std) {{ apply {{ {egress} }} }}
control U(inout headers_t hdr, inout empty_t meta) {{ apply {{ {update} }} }}
control D(packet_out packet, in headers_t hdr) {{ apply {{ packet.emit(hdr); }} }}
V1Switch(P(), V(), I(), E(), U(), D()) main;
"""


def v1model(ingress="", *, fields="bit<8> a; bit<8> b;", **parts):
    empty = dict.fromkeys(("locals", "verify", "egress", "update"), "")
    return _V1MODEL.format(ingress=ingress, fields=fields, **empty | parts)
