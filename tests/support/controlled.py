"""A switch with a CPU port, which does what a packet's first bytes say."""

import random

CPU = 255
FLOOD, CLONE, CUT, STRIP, DEPTH, DROP = range(200, 206)

# Any other order is a port. A packet-out starts with its order, and a packet-in with its port.
TO_PORT = f"""
#include <v1model.p4>
header cpu_t {{ bit<8> value; }}
header ethernet_t {{ bit<8> order; bit<8> argument; bit<80> rest; bit<16> type; }}
struct headers_t {{ cpu_t cpu; ethernet_t ethernet; }}
struct meta_t {{}}
parser P(packet_in packet, out headers_t hdr, inout meta_t meta, inout standard_metadata_t std) {{
    state start {{ transition select(std.ingress_port) {{ {CPU}: cpu; default: ethernet; }} }}
    state cpu {{ packet.extract(hdr.cpu); transition accept; }}
    state ethernet {{ packet.extract(hdr.ethernet); transition accept; }}
}}
control I(inout headers_t hdr, inout meta_t meta, inout standard_metadata_t std) {{
    apply {{
        bit<8> order = hdr.cpu.isValid() ? hdr.cpu.value : hdr.ethernet.order;
        std.egress_spec = (bit<9>)order;
        if (order == {FLOOD}) std.mcast_grp = 1;
        if (order == {CLONE}) {{ clone(CloneType.I2E, 1); std.egress_spec = 1; }}
        if (order == {CUT}) {{ truncate((bit<32>)hdr.ethernet.argument); std.egress_spec = {CPU}; }}
        if (order == {STRIP}) {{
            std.egress_spec = hdr.ethernet.argument == 1 ? 9w1 : 9w{CPU};
            hdr.ethernet.setInvalid();
        }}
        if (order == {DROP}) mark_to_drop(std);
    }}
}}
control E(inout headers_t hdr, inout meta_t meta, inout standard_metadata_t std) {{
    apply {{
        hdr.cpu.setInvalid();
        if (std.egress_port == {CPU}) hdr.cpu = {{ (bit<8>)std.ingress_port }};
        if (hdr.ethernet.isValid() && hdr.ethernet.argument == {DEPTH})
            hdr.ethernet.rest = (bit<64>)std.enq_qdepth ++ (bit<16>)std.deq_qdepth;
    }}
}}
control N(inout headers_t hdr, inout meta_t meta) {{ apply {{}} }}
control D(packet_out packet, in headers_t hdr) {{ apply {{ packet.emit(hdr); }} }}
V1Switch(P(), N(), I(), E(), N(), D()) main;
"""


def frame(order, argument=0, *, length=60, type_=b"\x88\xb5"):
    return (
        bytes([order, argument, *bytes(10)]) + type_ + random.Random(length).randbytes(length - 14)
    )
