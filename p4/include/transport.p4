// Finds a packet's protocol and ports. It only looks ahead, so there is nothing more to emit.
#ifndef _TRANSPORT_P4_
#define _TRANSPORT_P4_

#include <frames.p4>

const bit<16> ETHERTYPE_SERVICE_VLAN = 0x88a8;

enum bit<2> shape_t {
    whole          = 0,
    first_fragment = 1,
    later_fragment = 2,  // has no ports
    // TCP or UDP behind IPv4 options; or anything behind a second VLAN tag, a second IPv6
    // extension header, or one of more than eight bytes.
    hidden         = 3
}

struct ports_t {
    bit<16> src;
    bit<16> dst;
}

struct transport_t {
    shape_t shape;
    bit<8>  protocol;
    ports_t ports;  // 0 unless it is TCP or UDP, and they can be seen
}

struct extension_t {
    bit<8>  next_header;
    bit<8>  more_words;
    bit<13> fragment_offset;  // in a fragment header
    bit<35> rest;
}

struct extended_ports_t {
    extension_t extension;
    ports_t     ports;
}

// To be applied after FrameParser.
parser TransportParser(packet_in packet, in headers_t hdr, out transport_t transport) {
    extension_t extension;

    state start {
        transport = { shape_t.whole, 0, { 0, 0 } };
        transition select(hdr.vlan.isValid() ? hdr.vlan.ether_type : hdr.ethernet.ether_type) {
            ETHERTYPE_VLAN:         hidden;
            ETHERTYPE_SERVICE_VLAN: hidden;
            default:                by_version;
        }
    }

    state by_version {
        transition select(hdr.ipv4.isValid(), hdr.ipv6.isValid()) {
            (true, _): ipv4;
            (_, true): ipv6;
            default:   accept;
        }
    }

    state ipv4 {
        transport.protocol = hdr.ipv4.protocol;
        transport.shape = hdr.ipv4.more_fragments == 1 ? shape_t.first_fragment : shape_t.whole;
        transition select(hdr.ipv4.fragment_offset, hdr.ipv4.ihl, transport.protocol) {
            (0, 5, PROTOCOL_TCP): ports;
            (0, 5, PROTOCOL_UDP): ports;
            (0, _, PROTOCOL_TCP): hidden;
            (0, _, PROTOCOL_UDP): hidden;
            (0, _, _):            accept;
            default:              later_fragment;
        }
    }

    state ipv6 {
        transport.protocol = hdr.ipv6.next_header;
        transition select(transport.protocol) {
            PROTOCOL_TCP:     ports;
            PROTOCOL_UDP:     ports;
            IPV6_FRAGMENT:    ipv6_fragment;
            IPV6_HOP_BY_HOP:  ipv6_extension;
            IPV6_ROUTING:     ipv6_extension;
            IPV6_DESTINATION: ipv6_extension;
            default:          accept;
        }
    }

    state ipv6_fragment {
        extension = packet.lookahead<extension_t>();
        transport = { shape_t.first_fragment, extension.next_header, { 0, 0 } };
        transition select(extension.fragment_offset) {
            0:       behind_extension;
            default: later_fragment;
        }
    }

    state ipv6_extension {
        extension = packet.lookahead<extension_t>();
        transport.protocol = extension.next_header;
        transition select(extension.more_words) {
            0:       behind_extension;
            default: hidden;
        }
    }

    state behind_extension {
        transition select(transport.protocol) {
            PROTOCOL_TCP:     extended_ports;
            PROTOCOL_UDP:     extended_ports;
            IPV6_FRAGMENT:    hidden;
            IPV6_HOP_BY_HOP:  hidden;
            IPV6_ROUTING:     hidden;
            IPV6_DESTINATION: hidden;
            default:          accept;
        }
    }

    state ports {
        transport.ports = packet.lookahead<ports_t>();
        transition accept;
    }

    state extended_ports {
        transport.ports = packet.lookahead<extended_ports_t>().ports;
        transition accept;
    }

    state later_fragment {
        transport.shape = shape_t.later_fragment;
        transition accept;
    }

    state hidden {
        transport.shape = shape_t.hidden;
        transition accept;
    }
}

// For a program that needs no other headers.
struct packet_t {
    headers_t   frame;
    transport_t transport;
}

parser PacketParser(packet_in packet, out packet_t hdr) {
    state start {
        FrameParser.apply(packet, hdr.frame);
        TransportParser.apply(packet, hdr.frame, hdr.transport);
        transition accept;
    }
}

control PacketDeparser(in packet_t hdr, packet_out packet) {
    apply {
        packet.emit(hdr.frame.ethernet);
        packet.emit(hdr.frame.vlan);
        packet.emit(hdr.frame.ipv4);
        packet.emit(hdr.frame.ipv6);
    }
}

#endif
