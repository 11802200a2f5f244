// Tables that follow Linux's conntrack, and the controls that put them around a router.
//
// ROLE    key                                                  actions
// flows4  source, destination, their two ports, protocol: exact  translate4, NoAction
// flows6  the same                                             translate6, NoAction
//
// hairpind gives each flow an entry for each direction. It learns of flows from the packets that
// the program hands on, and takes only those that may bypass the firewall's rules.
#ifndef _FLOWS_P4_
#define _FLOWS_P4_

#include <xdp_model.p4>
#include <frames.p4>

// A flow takes two entries.
#ifndef FLOW_ENTRIES4
#define FLOW_ENTRIES4 516000
#endif
#ifndef FLOW_ENTRIES6
#define FLOW_ENTRIES6 129000
#endif

typedef bit<24> flow_id_t;  // the same for both directions

// Keeps the flow alive. If it returns false, conntrack must see the packet.
extern bool use_flow(in flow_id_t flow);

// Leaves both directions to Linux from now on, so that conntrack sees the connection end.
extern void close_flow(in flow_id_t flow);

// What becomes of a flow's packets. A change is what a checksum's sum gains (RFC 1624).
struct translation_t {
    flow_id_t id;
    link_id_t link;            // by which they must arrive
    port_t    port;            // by which they must leave, with this VLAN, unless it is 0
    vlan_t    vlan;
    bit<128>  src;
    bit<128>  dst;
    bit<16>   src_port;
    bit<16>   dst_port;
    bit<16>   src_change;      // to IPv4's checksum
    bit<16>   dst_change;
    bit<16>   segment_change;  // to TCP's or UDP's
}

action translate4(out translation_t flow, bit<32> src, bit<32> dst, bit<16> src_port,
                  bit<16> dst_port, bit<16> src_change, bit<16> dst_change, port_t port,
                  bit<16> segment_change, link_id_t link, flow_id_t id, bit<16> vlan) {
    flow = { id, link, port, (vlan_t)vlan, (bit<128>)src, (bit<128>)dst, src_port, dst_port,
             src_change, dst_change, segment_change };
}

action translate6(out translation_t flow, bit<128> src, bit<128> dst, bit<16> src_port,
                  bit<16> dst_port, port_t port, bit<16> segment_change, link_id_t link,
                  flow_id_t id, bit<16> vlan) {
    flow = { id, link, port, (vlan_t)vlan, src, dst, src_port, dst_port, 0, 0, segment_change };
}

const bit<8>  TCP_FIN   = 0x01;
const bit<8>  TCP_SYN   = 0x02;
const bit<8>  TCP_RST   = 0x04;
const bit<8>  TCP_ACK   = 0x10;
const bit<16> TCP_BYTES = 20;
const bit<16> UDP_BYTES = 8;

header tcp_header_t {
    bit<16> src_port;
    bit<16> dst_port;
    bit<32> sequence;
    bit<32> acknowledgement;
    bit<4>  data_offset;
    bit<4>  reserved;
    bit<8>  flags;
    bit<16> window;
    bit<16> checksum;
    bit<16> urgent;
}

header udp_header_t {
    bit<16> src_port;
    bit<16> dst_port;
    bit<16> length;
    bit<16> checksum;
}

struct segment_t {
    tcp_header_t tcp;
    udp_header_t udp;
}

// To be applied after FrameParser. It finds nothing in a fragment, or behind options.
@reject_to_stack
parser SegmentParser(packet_in packet, in headers_t frame, out segment_t segment) {
    state start {
        transition select(frame.ipv4.isValid(), frame.ipv6.isValid()) {
            (true, _): ipv4;
            (_, true): ipv6;
            default:   accept;
        }
    }

    state ipv4 {
        transition select(frame.ipv4.ihl, frame.ipv4.more_fragments ++ frame.ipv4.fragment_offset,
                          frame.ipv4.protocol) {
            (5, 0, PROTOCOL_TCP): tcp;
            (5, 0, PROTOCOL_UDP): udp;
            default:              accept;
        }
    }

    state ipv6 {
        transition select(frame.ipv6.next_header) {
            PROTOCOL_TCP: tcp;
            PROTOCOL_UDP: udp;
            default:      accept;
        }
    }

    state tcp { packet.extract(segment.tcp); transition accept; }
    state udp { packet.extract(segment.udp); transition accept; }
}

// A checksum that was wrong stays wrong. A change of 0 keeps even 0xffff as it is.
bit<16> changed_checksum(in bit<16> checksum, in bit<16> change) {
    return internet_checksum({ ~checksum, change });
}

// Before routing, as in Linux: finds the packet's flow, and gives it its new destination.
control EnterFlow(inout headers_t frame, in segment_t segment, out translation_t flow) {
    bit<16> src_port;
    bit<16> dst_port;

    @linux("flows4") table flows4 {
        key = {
            frame.ipv4.src:      exact @name("src");
            frame.ipv4.dst:      exact @name("dst");
            src_port:            exact;
            dst_port:            exact;
            frame.ipv4.protocol: exact @name("protocol");
        }
        actions = { translate4(flow); leave_to_stack; NoAction; }
        const default_action = NoAction();
        size = FLOW_ENTRIES4;
    }

    @linux("flows6") table flows6 {
        key = {
            frame.ipv6.src:         exact @name("src");
            frame.ipv6.dst:         exact @name("dst");
            src_port:               exact;
            dst_port:               exact;
            frame.ipv6.next_header: exact @name("protocol");
        }
        actions = { translate6(flow); leave_to_stack; NoAction; }
        const default_action = NoAction();
        size = FLOW_ENTRIES6;
    }

    apply {
        if (!segment.tcp.isValid() && !segment.udp.isValid())
            return;
        src_port = segment.tcp.isValid() ? segment.tcp.src_port : segment.udp.src_port;
        dst_port = segment.tcp.isValid() ? segment.tcp.dst_port : segment.udp.dst_port;

        bit<16> bytes;
        if (frame.ipv6.isValid()) {
            if (flows6.apply().miss)
                return;
            bytes = frame.ipv6.payload_length;
            frame.ipv6.dst = flow.dst;
        } else {
            if (flows4.apply().miss)
                return;
            bytes = frame.ipv4.total_length - (bit<16>)IPV4_BYTES;
            frame.ipv4.dst = (bit<32>)flow.dst;
            frame.ipv4.checksum = changed_checksum(frame.ipv4.checksum, flow.dst_change);
        }
        frame.flow_link = flow.link;

        // What conntrack would call invalid must not be translated.
        if (segment.tcp.isValid()) {
            if (segment.tcp.flags & (TCP_FIN | TCP_SYN | TCP_RST | TCP_ACK) != TCP_ACK) {
                close_flow(flow.id);
                to_stack(reason_t.conntrack);
            }
            bit<16> header_bytes = (bit<16>)segment.tcp.data_offset * 4;
            if (header_bytes < TCP_BYTES || header_bytes > bytes)
                to_stack(reason_t.bad_length);
        } else if (segment.udp.length < UDP_BYTES || segment.udp.length > bytes) {
            to_stack(reason_t.bad_length);
        }
        if (!use_flow(flow.id))
            to_stack(reason_t.conntrack);
    }
}

// After routing: gives a flow's packet its new source and ports.
control LeaveFlow(inout headers_t frame, inout segment_t segment, in translation_t flow,
                  in port_t port) {
    apply {
        if (frame.flow_link == 0)
            return;
        // Linux ends a masqueraded flow that is routed out by another interface.
        vlan_t vlan = frame.vlan.isValid() ? frame.vlan.id : 0;
        if (flow.port != 0 && (flow.port != port || flow.vlan != vlan))
            to_stack(reason_t.conntrack);

        if (frame.ipv6.isValid()) {
            frame.ipv6.src = flow.src;
        } else {
            frame.ipv4.src = (bit<32>)flow.src;
            frame.ipv4.checksum = changed_checksum(frame.ipv4.checksum, flow.src_change);
        }

        if (segment.tcp.isValid()) {
            segment.tcp.src_port = flow.src_port;
            segment.tcp.dst_port = flow.dst_port;
            segment.tcp.checksum = changed_checksum(segment.tcp.checksum, flow.segment_change);
        } else {
            segment.udp.src_port = flow.src_port;
            segment.udp.dst_port = flow.dst_port;
            // In UDP, zero means that there is no checksum.
            if (segment.udp.checksum != 0) {
                bit<16> checksum = changed_checksum(segment.udp.checksum, flow.segment_change);
                segment.udp.checksum = checksum == 0 ? 0xffff : checksum;
            }
        }
    }
}

#endif
