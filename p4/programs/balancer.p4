// A layer-4 load balancer. It wraps a service's packets in IPv4 or IPv6 for one of its back ends,
// which answers the client directly, and sends them back to the router that they came from.
//
// It keeps no state: a flow's hash names a slot, and `hairpin balance` shares the slots out by
// Maglev hashing, so that few flows move when a back end comes or goes.

#include <xdp_model.p4>
#include <transport.p4>

typedef bit<5>  service_t;
typedef bit<14> slot_t;
typedef bit<11> back_end_t;

const bit<8> TUNNEL_HOPS = 64;

struct tunnelled_t {
    packet_t inner;
    ipv4_t   ipv4;
    ipv6_t   ipv6;
}

@reject_to_stack
parser BalancerParser(packet_in packet, out tunnelled_t hdr) {
    state start {
        PacketParser.apply(packet, hdr.inner);
        transition accept;
    }
}

control Balancer(inout tunnelled_t hdr, in xdp_input imd, out xdp_output omd) {
    service_t  service;
    slot_t     slot;
    back_end_t back_end;
    bit<16>    mtu;

    // Of the client's packet.
    bit<8>  protocol;
    bit<8>  traffic_class;
    bit<32> length;

    action serve(service_t number, bit<16> link_mtu) { service = number; mtu = link_mtu; }
    action pick(back_end_t number)                   { back_end = number; }

    action in_ipv4(bit<32> source, bit<32> address) {
        length = length + IPV4_BYTES;
        hdr.ipv4 = { 4, 5, traffic_class, (bit<16>)length, 0, 0, 1, 0, 0,
                     TUNNEL_HOPS, protocol, 0, source, address };
        hdr.ipv4.checksum = internet_checksum(hdr.ipv4);
    }

    action in_ipv6(bit<128> source, bit<128> address) {
        hdr.ipv6 = { 6, traffic_class, (bit<20>)slot, (bit<16>)length,
                     protocol, TUNNEL_HOPS, source, address };
        length = length + IPV6_BYTES;
    }

    table services4 {
        key = {
            hdr.inner.frame.ipv4.dst:      exact @name("address");
            hdr.inner.transport.protocol:  exact @name("protocol");
            hdr.inner.transport.ports.dst: exact @name("port");
        }
        actions = { serve; leave_to_stack; }
        const default_action = leave_to_stack(reason_t.no_entry);
        size = 32;
    }

    table services6 {
        key = {
            hdr.inner.frame.ipv6.dst:      exact @name("address");
            hdr.inner.transport.protocol:  exact @name("protocol");
            hdr.inner.transport.ports.dst: exact @name("port");
        }
        actions = { serve; leave_to_stack; }
        const default_action = leave_to_stack(reason_t.no_entry);
        size = 32;
    }

    table slots {
        key = { service: exact; slot: exact; }
        actions = { pick; }
        default_action = pick(0);
        size = 524288;
    }

    table back_ends {
        key = { service: exact; back_end: exact; }
        actions = { in_ipv4; in_ipv6; leave_to_stack; }
        const default_action = leave_to_stack(reason_t.no_entry);
        size = 65536;
    }

    apply {
        // Only the first fragment has ports, so the others could not follow it.
        if (hdr.inner.transport.shape != shape_t.whole)
            to_stack(reason_t.inspected);

        bit<32> client;
        if (hdr.inner.frame.ipv4.isValid()) {
            services4.apply();
            client = hdr.inner.frame.ipv4.src;
            protocol = PROTOCOL_IPV4;
            traffic_class = hdr.inner.frame.ipv4.tos;
            length = (bit<32>)hdr.inner.frame.ipv4.total_length;
        } else if (hdr.inner.frame.ipv6.isValid()) {
            services6.apply();
            client = fold(hdr.inner.frame.ipv6.src);
            protocol = PROTOCOL_IPV6;
            traffic_class = hdr.inner.frame.ipv6.traffic_class;
            length = IPV6_BYTES + (bit<32>)hdr.inner.frame.ipv6.payload_length;
        } else {
            to_stack(reason_t.not_ip);
        }

        slot = flow_hash(client, (bit<32>)hdr.inner.transport.ports.src)[31:18];
        slots.apply();
        back_ends.apply();
        if (length > (bit<32>)mtu)
            to_stack(reason_t.too_big);

        bit<16> ether_type = hdr.ipv6.isValid() ? ETHERTYPE_IPV6 : ETHERTYPE_IPV4;
        ethernet_t ethernet = hdr.inner.frame.ethernet;
        hdr.inner.frame.ethernet = { ethernet.src, ethernet.dst, ethernet.ether_type };
        if (hdr.inner.frame.vlan.isValid())
            hdr.inner.frame.vlan.ether_type = ether_type;
        else
            hdr.inner.frame.ethernet.ether_type = ether_type;
        omd.output_action = xdp_action.XDP_TX;
    }
}

control BalancerDeparser(in tunnelled_t hdr, packet_out packet) {
    apply {
        packet.emit(hdr.inner.frame.ethernet);
        packet.emit(hdr.inner.frame.vlan);
        packet.emit(hdr.ipv4);
        packet.emit(hdr.ipv6);
        packet.emit(hdr.inner.frame.ipv4);
        packet.emit(hdr.inner.frame.ipv6);
    }
}

xdp(BalancerParser(), Balancer(), BalancerDeparser()) main;
