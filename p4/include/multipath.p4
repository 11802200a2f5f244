// The hashes that choose among a route's next hops, by Linux's fib_multipath_hash_policy.
#ifndef _MULTIPATH_P4_
#define _MULTIPATH_P4_

#include <frames.p4>

bit<32> hash_by_addresses(in headers_t hdr) {
    return hdr.ipv6.isValid()
        ? flow_hash(fold(hdr.ipv6.src) + (bit<32>)hdr.ipv6.flow_label, fold(hdr.ipv6.dst))
        : flow_hash(hdr.ipv4.src, hdr.ipv4.dst);
}

// Hands on the packets in which Linux would look further for the fields.
bit<32> hash_by_policy(in headers_t hdr, in hash_fields_t fields) {
    const bit<8> DCCP = 33;
    const bit<8> GRE = 47;
    const bit<8> ESP = 50;
    const bit<8> SCTP = 132;
    const bit<8> UDP_LITE = 136;

    bool    is_ipv6 = hdr.ipv6.isValid();
    bit<8>  protocol = is_ipv6 ? hdr.ipv6.next_header : hdr.ipv4.protocol;
    bool    is_fragment = !is_ipv6 && hdr.ipv4.more_fragments ++ hdr.ipv4.fragment_offset != 0;
    bit<32> ports = transport_word(hdr, 0);

    if (protocol == IPV6_AUTHENTICATION || protocol == IPV6_ROUTING || protocol == IPV6_DESTINATION)
        to_stack(reason_t.inspected);
    bool is_tunnel = protocol == PROTOCOL_IPV4 || protocol == PROTOCOL_IPV6 || protocol == GRE;
    if (fields[6:6] == 1 && is_tunnel)
        to_stack(reason_t.inspected);

    // ESP's SPI stands for its ports. No fragment has any, so that all of a packet's stay together.
    bool has_ports = protocol == PROTOCOL_TCP || protocol == PROTOCOL_UDP || protocol == DCCP
        || protocol == ESP || protocol == SCTP || protocol == UDP_LITE;
    if (!has_ports || is_fragment || transport_bytes(hdr) < 4)
        ports = 0;

    bit<32> src   = fields[0:0] == 0 ? 0 : (is_ipv6 ? fold(hdr.ipv6.src) : hdr.ipv4.src);
    bit<32> dst   = fields[1:1] == 0 ? 0 : (is_ipv6 ? fold(hdr.ipv6.dst) : hdr.ipv4.dst);
    bit<8>  kind  = fields[2:2] == 0 ? 0 : protocol;
    bit<20> label = fields[3:3] == 0 || !is_ipv6 ? 0 : hdr.ipv6.flow_label;
    bit<16> from  = fields[4:4] == 0 ? 0 : ports[31:16];
    bit<16> to    = fields[5:5] == 0 ? 0 : ports[15:0];
    return flow_hash(flow_hash(src, dst) + (bit<32>)(kind ++ label), from ++ to);
}

#endif
