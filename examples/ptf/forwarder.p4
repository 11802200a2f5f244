// Forwards IPv4 by the longest prefix, and counts what it drops.

#include <v1model.p4>

const bit<16> ETHERTYPE_IPV4 = 0x0800;

header ethernet_t { bit<48> dst; bit<48> src; bit<16> ether_type; }
header ipv4_t {
    bit<8> version_ihl; bit<8> tos; bit<16> length; bit<16> id; bit<16> fragment;
    bit<8> ttl; bit<8> protocol; bit<16> checksum; bit<32> src; bit<32> dst;
}
struct headers_t { ethernet_t ethernet; ipv4_t ip; }
struct metadata_t {}

parser Parse(packet_in packet, out headers_t hdr, inout metadata_t meta,
             inout standard_metadata_t standard) {
    state start {
        packet.extract(hdr.ethernet);
        transition select(hdr.ethernet.ether_type) { ETHERTYPE_IPV4: ipv4; default: accept; }
    }
    state ipv4 { packet.extract(hdr.ip); transition accept; }
}

control Route(inout headers_t hdr, inout metadata_t meta, inout standard_metadata_t standard) {
    counter(512, CounterType.packets) drops;

    action drop() {
        drops.count((bit<32>) standard.ingress_port);
        mark_to_drop(standard);
    }
    action forward(bit<9> port, bit<48> mac) {
        standard.egress_spec = port;
        hdr.ethernet.src = hdr.ethernet.dst;
        hdr.ethernet.dst = mac;
        hdr.ip.ttl = hdr.ip.ttl - 1;
    }
    table routes {
        key = { hdr.ip.dst: lpm; }
        actions = { forward; drop; }
        default_action = drop;
    }

    apply {
        if (hdr.ip.isValid() && hdr.ip.version_ihl == 0x45 && hdr.ip.ttl > 1) {
            routes.apply();
        } else {
            drop();
        }
    }
}

control UpdateChecksum(inout headers_t hdr, inout metadata_t meta) {
    apply {
        update_checksum(
            hdr.ip.isValid(),
            { hdr.ip.version_ihl, hdr.ip.tos, hdr.ip.length, hdr.ip.id, hdr.ip.fragment,
              hdr.ip.ttl, hdr.ip.protocol, hdr.ip.src, hdr.ip.dst },
            hdr.ip.checksum, HashAlgorithm.csum16);
    }
}

control Verify(inout headers_t hdr, inout metadata_t meta) { apply {} }
control NoEgress(inout headers_t hdr, inout metadata_t meta, inout standard_metadata_t standard) {
    apply {}
}
control Deparse(packet_out packet, in headers_t hdr) { apply { packet.emit(hdr); } }

V1Switch(Parse(), Verify(), Route(), NoEgress(), UpdateChecksum(), Deparse()) main;
