// A router in the subset of P4 that p4c's own eBPF back end accepts.
//
// It is here so that the two compilers can be compared on one program; router.p4 is the real one.
// That back end has no 128-bit keys, and copies every header to BPF's small stack. So IPv6 is
// routed on 64 bits, and only as much of its header is extracted as may change. The tables are
// filled by hand, and not from Linux.

#include <xdp_model.p4>

const bit<16> ETHERTYPE_IPV4 = 0x0800;
const bit<16> ETHERTYPE_VLAN = 0x8100;
const bit<16> ETHERTYPE_IPV6 = 0x86dd;

header ethernet_t {
    bit<48> dst;
    bit<48> src;
    bit<16> ether_type;
}

header vlan_tag_t {
    bit<16> id;  // with the priority, which is 0 in what is sent
    bit<16> ether_type;
}

header ipv4_t {
    bit<8>  version_ihl;
    bit<8>  tos;
    bit<16> total_length;
    bit<32> fragment;
    bit<8>  ttl;
    bit<8>  protocol;
    bit<16> checksum;
    bit<32> src;
    bit<32> dst;
}

header ipv6_start_t {
    bit<32> version_flow;
    bit<16> payload_length;
    bit<8>  next_header;
    bit<8>  hop_limit;
}

header ipv6_addresses_t {
    bit<64> src_network;
    bit<64> src_host;
    bit<64> dst_network;
}

struct headers_t {
    ethernet_t   ethernet;
    vlan_tag_t   vlan;
    ipv4_t       ipv4;
    ipv6_start_t ipv6;
    bit<64>      ipv6_network;
}

parser SubsetParser(packet_in packet, out headers_t hdr) {
    state start {
        packet.extract(hdr.ethernet);
        transition select(hdr.ethernet.ether_type) {
            ETHERTYPE_IPV4: parse_ipv4;
            ETHERTYPE_IPV6: parse_ipv6;
            ETHERTYPE_VLAN: parse_vlan;
            default:        accept;
        }
    }

    state parse_vlan {
        packet.extract(hdr.vlan);
        transition select(hdr.vlan.ether_type) {
            ETHERTYPE_IPV4: parse_ipv4;
            ETHERTYPE_IPV6: parse_ipv6;
            default:        accept;
        }
    }

    state parse_ipv4 {
        packet.extract(hdr.ipv4);
        transition accept;
    }

    state parse_ipv6 {
        packet.extract(hdr.ipv6);
        hdr.ipv6_network = packet.lookahead<ipv6_addresses_t>().dst_network;
        transition accept;
    }
}

// p4c's back end requires the names imd and omd.
control SubsetRouter(inout headers_t hdr, in xdp_input imd, out xdp_output omd) {
    bit<16> ether_type;

    // A VLAN of 0 is untagged.
    action forward(bit<48> dst_mac, bit<48> src_mac, bit<32> port, bit<16> vlan) {
        hdr.ethernet.dst = dst_mac;
        hdr.ethernet.src = src_mac;
        if (vlan == 0) {
            hdr.ethernet.ether_type = ether_type;
            hdr.vlan.setInvalid();
        } else {
            hdr.ethernet.ether_type = ETHERTYPE_VLAN;
            hdr.vlan.setValid();
            hdr.vlan.id = vlan;
            hdr.vlan.ether_type = ether_type;
        }
        omd.output_port = port;
        if (port == imd.input_port)
            omd.output_action = xdp_action.XDP_TX;
        else
            omd.output_action = xdp_action.XDP_REDIRECT;
    }

    table routes4 {
        key = { hdr.ipv4.dst: lpm @name("dst"); }
        actions = { forward; @defaultonly NoAction; }
        const default_action = NoAction();
        implementation = hash_table(1048576);
    }

    table routes6 {
        key = { hdr.ipv6_network: lpm @name("network"); }
        actions = { forward; @defaultonly NoAction; }
        const default_action = NoAction();
        implementation = hash_table(262144);
    }

    apply {
        omd.output_action = xdp_action.XDP_PASS;
        if (hdr.ipv4.isValid() && hdr.ipv4.version_ihl == 0x45 && hdr.ipv4.ttl > 1) {
            ether_type = ETHERTYPE_IPV4;
            if (routes4.apply().hit) {
                hdr.ipv4.ttl = hdr.ipv4.ttl - 1;
                if (hdr.ipv4.checksum >= 0xfeff)
                    hdr.ipv4.checksum = hdr.ipv4.checksum - 0xfeff;
                else
                    hdr.ipv4.checksum = hdr.ipv4.checksum + 0x0100;
            }
        } else if (hdr.ipv6.isValid() && hdr.ipv6.hop_limit > 1) {
            ether_type = ETHERTYPE_IPV6;
            if (routes6.apply().hit)
                hdr.ipv6.hop_limit = hdr.ipv6.hop_limit - 1;
        }
    }
}

control SubsetDeparser(in headers_t hdr, packet_out packet) {
    apply {
        packet.emit(hdr.ethernet);
        packet.emit(hdr.vlan);
        packet.emit(hdr.ipv4);
        packet.emit(hdr.ipv6);
    }
}

xdp(SubsetParser(), SubsetRouter(), SubsetDeparser()) main;
