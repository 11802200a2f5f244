// Ethernet, one 802.1Q tag and IP: the headers and the parser that the shipped programs share.
#ifndef _FRAMES_P4_
#define _FRAMES_P4_

#include <hairpin.p4>

const bit<16> ETHERTYPE_IPV4 = 0x0800;
const bit<16> ETHERTYPE_VLAN = 0x8100;
const bit<16> ETHERTYPE_IPV6 = 0x86dd;

const bit<8> PROTOCOL_ICMP = 1;
const bit<8> PROTOCOL_IPV4 = 4;
const bit<8> PROTOCOL_TCP  = 6;
const bit<8> PROTOCOL_UDP  = 17;
const bit<8> PROTOCOL_IPV6 = 41;

const bit<8> IPV6_HOP_BY_HOP     = 0;
const bit<8> IPV6_ROUTING        = 43;
const bit<8> IPV6_FRAGMENT       = 44;
const bit<8> IPV6_AUTHENTICATION = 51;
const bit<8> IPV6_ICMP           = 58;
const bit<8> IPV6_DESTINATION    = 60;

const bit<32> ETHERNET_BYTES    = 14;
const bit<32> VLAN_BYTES        = 4;
const bit<32> MIN_PAYLOAD_BYTES = 46;
const bit<32> IPV4_BYTES        = 20;
const bit<32> IPV6_BYTES        = 40;

header ethernet_t {
    mac_t   dst;
    mac_t   src;
    bit<16> ether_type;
}

header vlan_tag_t {
    bit<3>  priority;
    bit<1>  drop_eligible;
    vlan_t  id;
    bit<16> ether_type;
}

header ipv4_t {
    bit<4>  version;
    bit<4>  ihl;
    bit<8>  tos;
    bit<16> total_length;
    bit<16> identification;
    bit<1>  reserved;
    bit<1>  dont_fragment;
    bit<1>  more_fragments;
    bit<13> fragment_offset;
    bit<8>  ttl;
    bit<8>  protocol;
    bit<16> checksum;
    bit<32> src;
    bit<32> dst;
}

header ipv6_t {
    bit<4>   version;
    bit<8>   traffic_class;
    bit<20>  flow_label;
    bit<16>  payload_length;
    bit<8>   next_header;
    bit<8>   hop_limit;
    bit<128> src;
    bit<128> dst;
}

struct headers_t {
    ethernet_t ethernet;
    vlan_tag_t vlan;
    ipv4_t     ipv4;
    ipv6_t     ipv6;
    bit<32>    payload_bytes;  // what the frame holds after its Ethernet header and tag
    link_id_t  flow_link;      // 0, or the link by which its flow may come and bypass netfilter
}

@reject_to_stack
parser FrameParser(packet_in packet, out headers_t hdr) {
    state start {
        packet.extract(hdr.ethernet);
        hdr.payload_bytes = packet.length() - ETHERNET_BYTES;
        hdr.flow_link = 0;
        transition select(hdr.ethernet.ether_type) {
            ETHERTYPE_IPV4: parse_ipv4;
            ETHERTYPE_IPV6: parse_ipv6;
            ETHERTYPE_VLAN: parse_vlan;
            default:        accept;
        }
    }

    state parse_vlan {
        packet.extract(hdr.vlan);
        hdr.payload_bytes = hdr.payload_bytes - VLAN_BYTES;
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
        transition accept;
    }
}

// Four bytes of what follows the IP header, which must have no options.
bit<32> transport_word(in headers_t hdr, in bit<32> offset) {
    bit<32> ip_bytes = hdr.ipv6.isValid() ? IPV6_BYTES : IPV4_BYTES;
    return read_from_end(hdr.payload_bytes - ip_bytes - offset);
}

// How many bytes follow the IP header, without padding.
bit<16> transport_bytes(in headers_t hdr) {
    return hdr.ipv6.isValid() ? hdr.ipv6.payload_length
                              : hdr.ipv4.total_length - (bit<16>)IPV4_BYTES;
}

// Fibonacci hashing: the top bits of the product depend on all bits of the input.
bit<32> flow_hash(in bit<32> one, in bit<32> other) {
    const bit<32> GOLDEN_RATIO = 0x9e3779b1;
    bit<32> mixed = one * GOLDEN_RATIO + other;
    return (mixed ^ (mixed >> 16)) * GOLDEN_RATIO;
}

bit<32> fold(in bit<128> address) {
    return address[127:96] + address[95:64] + address[63:32] + address[31:0];
}

#endif
