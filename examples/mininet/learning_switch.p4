// An Ethernet switch. It tells its controller of each new source, and floods to unknown destinations.

#include <v1model.p4>

const bit<16> ALL_PORTS = 1;  // the multicast group that the controller sets up

header ethernet_t { bit<48> dst; bit<48> src; bit<16> ether_type; }
struct headers_t { ethernet_t ethernet; }
struct metadata_t {}
struct new_source_t { bit<48> mac; bit<9> port; }

parser Parse(packet_in packet, out headers_t hdr, inout metadata_t meta,
             inout standard_metadata_t standard) {
    state start { packet.extract(hdr.ethernet); transition accept; }
}

control Switch(inout headers_t hdr, inout metadata_t meta, inout standard_metadata_t standard) {
    action learn() { digest<new_source_t>(1, { hdr.ethernet.src, standard.ingress_port }); }
    action forward(bit<9> port) { standard.egress_spec = port; }
    action flood() { standard.mcast_grp = ALL_PORTS; }

    table sources {
        key = { hdr.ethernet.src: exact; standard.ingress_port: exact; }
        actions = { learn; NoAction; }
        const default_action = learn;
        size = 4096;
    }
    table destinations {
        key = { hdr.ethernet.dst: exact; }
        actions = { forward; flood; }
        const default_action = flood;
        size = 4096;
    }

    apply {
        sources.apply();
        destinations.apply();
    }
}

control Prune(inout headers_t hdr, inout metadata_t meta, inout standard_metadata_t standard) {
    apply {
        if (standard.egress_port == standard.ingress_port) {
            mark_to_drop(standard);
        }
    }
}

control Deparse(packet_out packet, in headers_t hdr) { apply { packet.emit(hdr); } }
control NoChecksums(inout headers_t hdr, inout metadata_t meta) { apply {} }

V1Switch(Parse(), NoChecksums(), Switch(), Prune(), NoChecksums(), Deparse()) main;
