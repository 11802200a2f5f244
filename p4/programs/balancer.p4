// A layer-4 load balancer. It wraps a service's packets in IPv4 or IPv6 for one of its back ends,
// which answers the client directly, and sends them back to the router that they came from.
//
// A flow's hash names a slot, and `hairpin balance` shares the slots out by Maglev hashing, so that
// few flows move when a back end comes or goes. With -D CONNECTIONS=N, the balancer also remembers
// the back ends of N connections, and those do not move at all.
//
// Path MTU discovery works both ways. An ICMP error about a back end's answer goes to that back
// end, and a client is told if its packet would be too big once wrapped.

#include <xdp_model.p4>
#include <transport.p4>
#include <icmp.p4>
#include <lru.p4>

#if CONNECTIONS && (CONNECTIONS < 1024 || CONNECTIONS > 16777216)
#error "CONNECTIONS must be from 1024 to 16777216, as in -D CONNECTIONS=1000000"
#endif

// UDP has no SYN, so only silence ends a flow.
#ifndef UDP_TIMEOUT_MS
#define UDP_TIMEOUT_MS 30000
#endif

typedef bit<5>  service_t;
typedef bit<14> slot_t;
typedef bit<11> back_end_t;

const bit<8> HOP_LIMIT = 64;

// A shorter frame fits any tunnel.
const bit<32> LONG_FRAME_BYTES = 512;

// The client's side of a connection, and the service's port.
struct connection_t {
    bit<32> client;
    bit<8>  protocol;
    ports_t ports;
}

// What the table of connections needs to know of a packet.
struct tracking_t {
    bit<128> client;
    bool     is_syn;
    bool     is_error;
}

struct connection_key_t { service_t service; bit<16> port; bit<128> client; }

// TCP's header as far as its flags, alone and behind an IPv6 extension header.
struct tcp_flags_t          { bit<107> before; bit<1> ack; bit<2> between; bit<1> syn; bit<1> fin; }
struct extended_tcp_flags_t { extension_t extension; tcp_flags_t tcp; }

// The start of a long packet's payload. An error quotes some of it, and overwrites the rest.
header payload_t { bit<64> quoted; bit<384> rest; }

// An error, as far as the ports of the packet that it quotes.
struct error4_t          { icmp_t icmp; ipv4_t ip; ports_t ports; }
struct error6_t          { icmp_t icmp; ipv6_t ip; ports_t ports; }
struct fragment_error6_t { icmp_t icmp; ipv6_t ip; extension_t fragment; ports_t ports; }

// The balancer's own error.
header excerpt_t { bit<64> bytes; }
struct too_big_t { icmp_t icmp; ipv4_t ipv4; ipv6_t ipv6; excerpt_t excerpt; }

struct tunnelled_t {
    packet_t     inner;
    payload_t    payload;
    connection_t connection;
    tracking_t   tracking;
    ipv4_t       ipv4;
    ipv6_t       ipv6;
    too_big_t    too_big;
}

@reject_to_stack
parser BalancerParser(packet_in packet, out tunnelled_t hdr) {
    state start {
        PacketParser.apply(packet, hdr.inner);
        // Only the first fragment has ports, so the others could not follow it.
        if (hdr.inner.transport.shape != shape_t.whole)
            to_stack(reason_t.inspected);
        if (!hdr.inner.frame.ipv4.isValid() && !hdr.inner.frame.ipv6.isValid())
            to_stack(reason_t.not_ip);
        hdr.connection = { 0, hdr.inner.transport.protocol, hdr.inner.transport.ports };
        transition select(hdr.inner.frame.ipv4.isValid()) {
            true:  ipv4;
            false: ipv6;
        }
    }

    state ipv4 {
        hdr.connection.client = hdr.inner.frame.ipv4.src;
        hdr.tracking = { (bit<128>)hdr.inner.frame.ipv4.src, false, false };
        transition select(hdr.inner.frame.ipv4.protocol, hdr.inner.frame.ipv4.ihl) {
            (PROTOCOL_ICMP, 5): icmp4;
            default:            by_length;
        }
    }

    state ipv6 {
        hdr.connection.client = fold(hdr.inner.frame.ipv6.src);
        hdr.tracking = { hdr.inner.frame.ipv6.src, false, false };
        transition select(hdr.inner.frame.ipv6.next_header) {
            IPV6_ICMP: icmp6;
            default:   by_length;
        }
    }

    state by_length {
#if CONNECTIONS
        if (hdr.connection.protocol == PROTOCOL_TCP) {
            tcp_flags_t tcp;
            if (hdr.inner.frame.ipv6.isValid() && hdr.inner.frame.ipv6.next_header != PROTOCOL_TCP)
                tcp = packet.lookahead<extended_tcp_flags_t>().tcp;
            else
                tcp = packet.lookahead<tcp_flags_t>();
            hdr.tracking.is_syn = tcp.syn == 1 && tcp.ack == 0;
        }
#endif
        transition select(packet.length() >= LONG_FRAME_BYTES) {
            true:  payload;
            false: accept;
        }
    }

    state payload {
        packet.extract(hdr.payload);
        transition accept;
    }

    state icmp4 {
        transition select(packet.lookahead<icmp_t>().type) {
            ICMP_UNREACHABLE:       error4;
            ICMP_TIME_EXCEEDED:     error4;
            ICMP_PARAMETER_PROBLEM: error4;
            default:                accept;
        }
    }

    state icmp6 {
        transition select(packet.lookahead<icmp_t>().type) {
            ICMPV6_UNREACHABLE .. ICMPV6_PARAMETER_PROBLEM: error6;
            default:                                        accept;
        }
    }

    // The quoted packet went from the service to the client.
    state error4 {
        error4_t about = packet.lookahead<error4_t>();
        if (about.ip.ihl != 5 || about.ip.fragment_offset != 0)
            to_stack(reason_t.inspected);
        hdr.connection = { about.ip.dst, about.ip.protocol, { about.ports.dst, about.ports.src } };
        hdr.tracking = { (bit<128>)about.ip.dst, false, true };
        transition accept;
    }

    state error6 {
        error6_t about = packet.lookahead<error6_t>();
        hdr.connection = { fold(about.ip.dst), about.ip.next_header,
                           { about.ports.dst, about.ports.src } };
        hdr.tracking = { about.ip.dst, false, true };
        transition select(about.ip.next_header) {
            IPV6_FRAGMENT: fragment_error6;
            default:       accept;
        }
    }

    state fragment_error6 {
        fragment_error6_t about = packet.lookahead<fragment_error6_t>();
        if (about.fragment.fragment_offset != 0)
            to_stack(reason_t.inspected);
        hdr.connection.protocol = about.fragment.next_header;
        hdr.connection.ports = { about.ports.dst, about.ports.src };
        transition accept;
    }
}

// Turns a wrapped packet into an error for its client, from the service's address. P4 cannot cut a
// frame short, so the rest of the packet follows as padding, and the next router trims it.
control TellClient(inout tunnelled_t hdr, in bit<32> mtu) {
    // No error may go to an address that is not one host's (RFC 1812 and RFC 4443). A card cannot
    // match by mask, and so leaves all this to the host, which spares its program space.
    table special_sources {
        key = {
            hdr.inner.frame.ipv6.isValid():    exact @name("is_ipv6");
            hdr.inner.frame.ipv4.src[31:24]:   ternary @name("ipv4");
            hdr.inner.frame.ipv6.src[127:120]: ternary @name("ipv6");
        }
        actions = { leave_to_stack; NoAction; }
        const default_action = NoAction();
        const entries = {
            (false, 0, _):             leave_to_stack(reason_t.special_address);
            (false, 127, _):           leave_to_stack(reason_t.special_address);
            (false, 224 &&& 224, _):   leave_to_stack(reason_t.special_address);
            (true, _, 0):              leave_to_stack(reason_t.special_address);
            (true, _, 0xff):           leave_to_stack(reason_t.special_address);
        }
        size = 8;
    }

    apply {
        special_sources.apply();
        hdr.too_big.excerpt = { hdr.payload.quoted };
        hdr.payload.setInvalid();
        if (hdr.inner.frame.ipv4.isValid()) {
            const bit<16> LENGTH = (bit<16>)(IPV4_BYTES + ICMP_BYTES + IPV4_BYTES + 8);
            ipv4_t ip = hdr.inner.frame.ipv4;
            hdr.ipv6.setInvalid();
            hdr.ipv4 = { 4, 5, 0, LENGTH, 0, 0, 1, 0, 0,
                         HOP_LIMIT, PROTOCOL_ICMP, 0, ip.dst, ip.src };
            hdr.ipv4.checksum = internet_checksum(hdr.ipv4);
            hdr.too_big.icmp = { ICMP_UNREACHABLE, ICMP_FRAGMENTATION_NEEDED, 0, mtu };
            hdr.too_big.icmp.checksum = internet_checksum(
                { hdr.too_big.icmp, ip, hdr.too_big.excerpt });
            hdr.too_big.ipv4 = ip;
            hdr.inner.frame.ipv4.setInvalid();
        } else {
            const bit<16> LENGTH = (bit<16>)(ICMP_BYTES + IPV6_BYTES + 8);
            ipv6_t ip = hdr.inner.frame.ipv6;
            hdr.ipv4.setInvalid();
            hdr.ipv6 = { 6, 0, 0, LENGTH, IPV6_ICMP, HOP_LIMIT, ip.dst, ip.src };
            hdr.too_big.icmp = { ICMPV6_TOO_BIG, 0, 0, mtu };
            hdr.too_big.icmp.checksum = internet_checksum(
                { ip.src, ip.dst, LENGTH, (bit<16>)IPV6_ICMP,  // the pseudo-header
                  hdr.too_big.icmp, ip, hdr.too_big.excerpt });
            hdr.too_big.ipv6 = ip;
            hdr.inner.frame.ipv6.setInvalid();
        }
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
                     HOP_LIMIT, protocol, 0, source, address };
        hdr.ipv4.checksum = internet_checksum(hdr.ipv4);
    }

    action in_ipv6(bit<128> source, bit<128> address) {
        hdr.ipv6 = { 6, traffic_class, (bit<20>)slot, (bit<16>)length,
                     protocol, HOP_LIMIT, source, address };
        length = length + IPV6_BYTES;
    }

    table services4 {
        key = {
            hdr.inner.frame.ipv4.dst: exact @name("address");
            hdr.connection.protocol:  exact @name("protocol");
            hdr.connection.ports.dst: exact @name("port");
        }
        actions = { serve; leave_to_stack; }
        const default_action = leave_to_stack(reason_t.no_entry);
        size = 32;
    }

    table services6 {
        key = {
            hdr.inner.frame.ipv6.dst: exact @name("address");
            hdr.connection.protocol:  exact @name("protocol");
            hdr.connection.ports.dst: exact @name("port");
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

#if CONNECTIONS
    // A connection remembers its back end's address, as the number may pass to another back end.
    // An IPv4 address is mapped to IPv6, as in ::ffff:192.0.2.11.
    LruTable<connection_key_t, bit<128>>(CONNECTIONS) connections;
    bit<128> remembered;

    table back_end_numbers {
        key = { service: exact; remembered: exact @name("address"); }
        actions = { pick; NoAction; }
        const default_action = NoAction();
        size = 65536;
    }
#endif

    apply {
        if (hdr.inner.frame.ipv4.isValid()) {
            services4.apply();
            protocol = PROTOCOL_IPV4;
            traffic_class = hdr.inner.frame.ipv4.tos;
            length = (bit<32>)hdr.inner.frame.ipv4.total_length;
        } else {
            services6.apply();
            protocol = PROTOCOL_IPV6;
            traffic_class = hdr.inner.frame.ipv6.traffic_class;
            length = IPV6_BYTES + (bit<32>)hdr.inner.frame.ipv6.payload_length;
        }

        slot = flow_hash(hdr.connection.client, (bit<32>)hdr.connection.ports.src)[31:18];
#if CONNECTIONS
        connection_key_t id = { service, hdr.connection.ports.src, hdr.tracking.client };
        bool is_known = !hdr.tracking.is_syn && connections.lookup(id, remembered)
                        && back_end_numbers.apply().hit;
        if (!is_known)
            slots.apply();
        back_ends.apply();
        if (!is_known && !hdr.tracking.is_error)
            connections.update(id, hdr.ipv6.isValid() ? hdr.ipv6.dst : 96w0xffff ++ hdr.ipv4.dst,
                               hdr.connection.protocol == PROTOCOL_TCP ? 32w0 : UDP_TIMEOUT_MS);
#else
        slots.apply();
        back_ends.apply();
#endif
        if (length > (bit<32>)mtu) {
            if (!hdr.payload.isValid())
                to_stack(reason_t.too_big);
            TellClient.apply(hdr, (bit<32>)mtu - (hdr.ipv6.isValid() ? IPV6_BYTES : IPV4_BYTES));
        }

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
        packet.emit(hdr.too_big);
        packet.emit(hdr.inner.frame.ipv4);
        packet.emit(hdr.inner.frame.ipv6);
        packet.emit(hdr.payload);
    }
}

xdp(BalancerParser(), Balancer(), BalancerDeparser()) main;
