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
