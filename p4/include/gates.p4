// Hands on the packets that netfilter's rules may act on. hairpind works out which those are.
#ifndef _GATES_P4_
#define _GATES_P4_

#include <frames.p4>

// For a routed packet, if its interface's entry asks for it. The caller must have handed on what
// has IPv4 options and, as the entry `inspects`, fragments, extension headers and ICMPv6.
control Gates(in headers_t hdr, in link_id_t link, in next_hop_t hop, in bool is_multipath) {
    const bit<16> TCP_HEADER_BYTES = 20;
    const bit<16> SHORTEST_HEADER_BYTES = 8;
    const bit<32> TCP_FLAGS_WORD = 12;

    bit<8> protocol = hdr.ipv6.isValid() ? hdr.ipv6.next_header : hdr.ipv4.protocol;
    bit<8> tcp_flags = 0;
    bool   is_icmp_error = false;
    bool   is_truncated = transport_bytes(hdr)
        < (protocol == PROTOCOL_TCP ? TCP_HEADER_BYTES : SHORTEST_HEADER_BYTES);

    @linux("gates4") table ipv4_rules {
        key = {
            link: ternary; hop.port: ternary; hop.vlan: ternary;
            is_multipath: ternary; is_icmp_error: ternary; is_truncated: ternary;
            protocol: ternary; tcp_flags: ternary;
            hdr.ipv4.src: ternary; hdr.ipv4.dst: ternary;
        }
        actions = { leave_to_stack; NoAction; }
        const default_action = NoAction();
        size = 4096;
    }

    @linux("gates6") table ipv6_rules {
        key = {
            link: ternary; hop.port: ternary; hop.vlan: ternary;
            is_multipath: ternary; is_icmp_error: ternary; is_truncated: ternary;
            protocol: ternary; tcp_flags: ternary;
            hdr.ipv6.src: ternary; hdr.ipv6.dst: ternary;
        }
        actions = { leave_to_stack; NoAction; }
        const default_action = NoAction();
        size = 4096;
    }

    apply {
        if (protocol == PROTOCOL_TCP) {
            tcp_flags = transport_word(hdr, TCP_FLAGS_WORD)[23:16];
        } else if (protocol == PROTOCOL_ICMP) {
            // Unreachable, source quench, redirect, time exceeded and parameter problem.
            bit<8> kind = transport_word(hdr, 0)[31:24];
            is_icmp_error = (kind >= 3 && kind <= 5) || kind == 11 || kind == 12;
        }

        if (hdr.ipv6.isValid())
            ipv6_rules.apply();
        else
            ipv4_rules.apply();
    }
}

#endif
