// A switch that does what a packet's first byte says. An order without a name is a port.
// A packet-out starts with its order, and a packet-in with the port that it came in by.
#include <v1model.p4>
const bit<9> CPU = 255;
const bit<8> FLOOD = 200;
const bit<8> CLONE = 201;
const bit<8> CUT = 202;
const bit<8> STRIP = 203;
const bit<8> DEPTH = 204;
const bit<8> DROP = 205;
header cpu_t { bit<8> value; }
header ethernet_t { bit<8> order; bit<8> argument; bit<80> rest; bit<16> type; }
struct headers_t { cpu_t cpu; ethernet_t ethernet; }
struct meta_t {}
parser P(packet_in packet, out headers_t hdr, inout meta_t meta, inout standard_metadata_t std) {
    state start { transition select(std.ingress_port) { CPU: cpu; default: ethernet; } }
    state cpu { packet.extract(hdr.cpu); transition accept; }
    state ethernet { packet.extract(hdr.ethernet); transition accept; }
}
control I(inout headers_t hdr, inout meta_t meta, inout standard_metadata_t std) {
    apply {
        bit<8> order = hdr.cpu.isValid() ? hdr.cpu.value : hdr.ethernet.order;
        std.egress_spec = (bit<9>)order;
        if (order == FLOOD) std.mcast_grp = 1;
        if (order == CLONE) { clone(CloneType.I2E, 1); std.egress_spec = 1; }
        if (order == CUT) { truncate((bit<32>)hdr.ethernet.argument); std.egress_spec = CPU; }
        if (order == STRIP) {
            std.egress_spec = hdr.ethernet.argument == 1 ? 9w1 : CPU;
            hdr.ethernet.setInvalid();
        }
        if (order == DROP) mark_to_drop(std);
    }
}
control E(inout headers_t hdr, inout meta_t meta, inout standard_metadata_t std) {
    apply {
        hdr.cpu.setInvalid();
        if (std.egress_port == CPU) hdr.cpu = { (bit<8>)std.ingress_port };
        if (hdr.ethernet.isValid() && hdr.ethernet.argument == DEPTH)
            hdr.ethernet.rest = (bit<64>)std.enq_qdepth ++ (bit<16>)std.deq_qdepth;
    }
}
control N(inout headers_t hdr, inout meta_t meta) { apply {} }
control D(packet_out packet, in headers_t hdr) { apply { packet.emit(hdr); } }
V1Switch(P(), N(), I(), E(), N(), D()) main;
