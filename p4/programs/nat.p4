// One-to-one NAT for IPv4, in front of the router. It keeps no state, so a host needs an entry in
// each table: its own address in `sources`, and the one that it shows outside in `destinations`.
//
// A packet that ends inside a header that may need mending is dropped, and never leaks untranslated.

#define ROUTER_WITHOUT_MAIN
#include <router.p4>

const bit<8> ICMP_UNREACHABLE       = 3;
const bit<8> ICMP_TIME_EXCEEDED     = 11;
const bit<8> ICMP_PARAMETER_PROBLEM = 12;

// Of an ICMP header, a quoted IPv4 header, and as much of TCP's as holds its checksum.
const bit<16> QUOTE_WITH_TCP_CHECKSUM = 8 + 20 + 18;

header option_t  { bit<32> word; }
header tcp_t     { bit<128> start; bit<16> checksum; }
header udp_t     { bit<48> start; bit<16> checksum; }
header icmp_t    { bit<8> type; bit<8> code; bit<16> checksum; bit<32> rest; }

struct segment_t {
    tcp_t tcp;
    udp_t udp;
}

struct translated_t {
    headers_t    frame;
    option_t[10] options;
    segment_t    segment;
    icmp_t       icmp;
    ipv4_t       quoted;  // the packet that an ICMP error is about
    segment_t    quoted_segment;
}

parser NatParser(packet_in packet, out translated_t hdr) {
    state start {
        FrameParser.apply(packet, hdr.frame);
        transition select(hdr.frame.ipv4.isValid(), hdr.frame.ipv4.fragment_offset, hdr.frame.ipv4.ihl) {
            (true, 0, 5): segment;
            (true, 0, _): option;
            default:      accept;
        }
    }

    state option {
        packet.extract(hdr.options.next);
        transition select((bit<32>)hdr.frame.ipv4.ihl - hdr.options.lastIndex) {
            6:       segment;
            default: option;
        }
    }

    state segment {
        transition select(hdr.frame.ipv4.protocol) {
            PROTOCOL_TCP:  tcp;
            PROTOCOL_UDP:  udp;
            PROTOCOL_ICMP: icmp;
            default:       accept;
        }
    }

    state tcp { packet.extract(hdr.segment.tcp); transition accept; }
    state udp { packet.extract(hdr.segment.udp); transition accept; }

    state icmp {
        packet.extract(hdr.icmp);
        transition select(hdr.icmp.type) {
            ICMP_UNREACHABLE:       quoted;
            ICMP_TIME_EXCEEDED:     quoted;
            ICMP_PARAMETER_PROBLEM: quoted;
            default:                accept;
        }
    }

    // Behind a quoted header's own options, the checksum is left as it is.
    state quoted {
        packet.extract(hdr.quoted);
        bit<16> length = hdr.frame.ipv4.total_length - (bit<16>)hdr.frame.ipv4.ihl * 4;
        transition select(hdr.quoted.ihl, hdr.quoted.fragment_offset, hdr.quoted.protocol, length) {
            (5, 0, PROTOCOL_TCP, QUOTE_WITH_TCP_CHECKSUM .. 0xffff): quoted_tcp;
            (5, 0, PROTOCOL_UDP, _):                                 quoted_udp;
            default:                                                 accept;
        }
    }

    state quoted_tcp { packet.extract(hdr.quoted_segment.tcp); transition accept; }
    state quoted_udp { packet.extract(hdr.quoted_segment.udp); transition accept; }
}

// RFC 1624. A checksum that was wrong stays wrong.
bit<16> mended(in bit<16> checksum, in bit<16> change) {
    return internet_checksum({ ~checksum, change });
}

// Gives a packet new addresses.
control Readdress(inout ipv4_t ip, inout segment_t segment, in bit<32> src, in bit<32> dst) {
    apply {
        if (src == ip.src && dst == ip.dst)
            return;
        bit<16> change = ~internet_checksum({ ~ip.src, ~ip.dst, src, dst });
        ip.src = src;
        ip.dst = dst;
        ip.checksum = mended(ip.checksum, change);
        if (segment.tcp.isValid())
            segment.tcp.checksum = mended(segment.tcp.checksum, change);
        // In UDP, zero means that there is no checksum.
        if (segment.udp.isValid() && segment.udp.checksum != 0) {
            bit<16> checksum = mended(segment.udp.checksum, change);
            segment.udp.checksum = checksum == 0 ? 0xffff : checksum;
        }
    }
}

bit<16> checksum_of(in segment_t segment) {
    return segment.tcp.isValid() ? segment.tcp.checksum
         : (segment.udp.isValid() ? segment.udp.checksum : 0);
}

control Nat(inout translated_t hdr, in xdp_input imd, out xdp_output omd) {
    Router() router;
    bit<32> source;
    bit<32> destination;

    action set_source(bit<32> address)      { source = address; }
    action set_destination(bit<32> address) { destination = address; }

    table sources {
        key = { source: exact @name("address"); }
        actions = { set_source; }
        size = 65536;
    }

    table destinations {
        key = { destination: exact @name("address"); }
        actions = { set_destination; }
        size = 65536;
    }

    apply {
        if (hdr.frame.ipv4.isValid()) {
            source = hdr.frame.ipv4.src;
            destination = hdr.frame.ipv4.dst;
            sources.apply();
            destinations.apply();
            Readdress.apply(hdr.frame.ipv4, hdr.segment, source, destination);
        }

        // The quoted packet went the other way.
        if (hdr.quoted.isValid()) {
            source = hdr.quoted.dst;
            destination = hdr.quoted.src;
            sources.apply();
            destinations.apply();
            // An IP header sums to the same with any addresses, so ICMP sees only this change.
            bit<16> old = checksum_of(hdr.quoted_segment);
            Readdress.apply(hdr.quoted, hdr.quoted_segment, destination, source);
            if (old != checksum_of(hdr.quoted_segment))
                hdr.icmp.checksum = csum_replace2(hdr.icmp.checksum, old, checksum_of(hdr.quoted_segment));
        }

        commit();  // what the router cannot forward, Linux gets translated
        if (hdr.options[0].isValid())
            to_stack(reason_t.options);
        router.apply(hdr.frame, imd, omd);
    }
}

control NatDeparser(in translated_t hdr, packet_out packet) {
    apply {
        packet.emit(hdr.frame.ethernet);
        packet.emit(hdr.frame.vlan);
        packet.emit(hdr.frame.ipv4);
        packet.emit(hdr.frame.ipv6);
        packet.emit(hdr.options);
        packet.emit(hdr.segment);
        packet.emit(hdr.icmp);
        packet.emit(hdr.quoted);
        packet.emit(hdr.quoted_segment);
    }
}

xdp(NatParser(), Nat(), NatDeparser()) main;
