// An IPv4 and IPv6 router with 802.1Q, whose tables hairpind keeps in step with Linux.
//
// It finishes only the packets that Linux would forward without a second look, and sends them
// with the same bytes. All others go to Linux untouched, each with its reason.

#include <xdp_model.p4>
#include <hairpin.p4>
#include <frames.p4>
#include <gates.p4>
#include <multipath.p4>

// Linux trims what follows a packet. Padding may stay, or every bare TCP ACK would be slow.
bool fills_frame(in bit<32> length, in bit<32> payload_bytes) {
    return length == payload_bytes
        || (length < payload_bytes && payload_bytes <= MIN_PAYLOAD_BYTES);
}

// Not 0/8, loopback, multicast or broadcast.
bool is_ordinary_ipv4(in bit<32> address) {
    return address[31:24] != 0 && address[31:24] != 127 && address[31:24] < 224;
}

// Not ::/8 (unspecified, loopback, IPv4-mapped), link-local or multicast.
bool is_ordinary_ipv6(in bit<128> address) {
    return address[127:120] != 0 && address[127:120] < 0xfe;
}

// Comes after the route, as a packet for the router itself needs no further hop.
void require_hop(in bit<8> hops_left) {
    if (hops_left <= 1)
        to_stack(reason_t.ttl_expired);
}

// Checks an IPv4 header, counts the hop and finds the route.
control RouteIPv4(inout ipv4_t ip, in bit<32> payload_bytes, in interface_t ingress,
                  in ingress_check_t check, out route_t route, inout multipath_t multipath) {
    bool    is_reverse = false;  // whether the route is that of the source
    route_t found = { 0, 0, 0 };

    // hairpin.p4's actions, for a packet that is to be forwarded and so may have expired.
    @name("leave_to_fib") action ask_fib(reason_t reason) {
        require_hop(ip.ttl);
        if (is_reverse)
            to_stack(reason_t.rp_filter);
        to_fib(reason);
    }

    @name("leave_to_stack") action leave(in bool has_better, in reason_t better, reason_t reason) {
        to_stack(has_better ? better : reason);
    }

    @linux("sources4") table sources {
        key = { ip.src: lpm; }
        actions = { leave_to_stack; NoAction; }
        const default_action = NoAction();
        size = 16384;
    }

    @linux("routes4") table routes {
        key = { (is_reverse ? ip.src : ip.dst): lpm @name("ip.dst"); }
        actions = {
            via(found); spread(found); on_link(found); ask_fib;
            leave(is_reverse, reason_t.rp_filter); spread_by(found, multipath);
        }
        default_action = leave(is_reverse, reason_t.rp_filter, reason_t.no_route);
        size = 2000000;
    }

    @linux("neighbours4") table neighbours {
        key = { found.link: exact @name("route.link"); ip.dst: exact; }
        actions = { via(found); leave(ip.ttl <= 1, reason_t.ttl_expired); }
        const default_action = leave(ip.ttl <= 1, reason_t.ttl_expired, reason_t.no_neighbour);
        size = 32768;
    }

    @linux("reverse_paths4") table reverse_paths {
        key = {
            found.next_hop: exact;
            found.group:    exact;
            found.link:     exact;
            (check == ingress_check_t.strict ? ingress.link : 0): exact @name("ingress");
        }
        actions = { NoAction; leave_to_stack; }
        const default_action = leave_to_stack(reason_t.rp_filter);
        size = 32768;
    }

    apply {
        if (ip.version ++ ip.ihl != 0x45)
            to_stack(ip.version == 4 && ip.ihl > 5 ? reason_t.options : reason_t.bad_header);
        if (internet_checksum(ip) != 0)
            to_stack(reason_t.bad_checksum);
        bit<32> length = (bit<32>)ip.total_length;
        if (length < IPV4_BYTES || !fills_frame(length, payload_bytes))
            to_stack(reason_t.bad_length);
        if (!is_ordinary_ipv4(ip.src) || !is_ordinary_ipv4(ip.dst))
            to_stack(reason_t.special_address);
        if (ingress.inspects && ip.more_fragments ++ ip.fragment_offset != 0)
            to_stack(reason_t.inspected);
        sources.apply();

        switch (routes.apply().action_run) {
            spread:  { multipath.is_spread = true; }
            on_link: { neighbours.apply(); }
        }
        route = found;
        require_hop(ip.ttl);

        if (check == ingress_check_t.strict || check == ingress_check_t.loose) @unlikely {
            is_reverse = true;
            found = { 0, 0, 0 };
            multipath_t of_destination = multipath;
            routes.apply();
            reverse_paths.apply();
            multipath = of_destination;
        }

        // Linux carries one step early, so that a checksum of 0xfeff becomes 0, not 0xffff.
        ip.ttl = ip.ttl - 1;
        ip.checksum = ip.checksum + (ip.checksum >= 0xfeff ? 16w0x0101 : 16w0x0100);
    }
}

// The same for IPv6.
control RouteIPv6(inout ipv6_t ip, in bit<32> payload_bytes, in bool inspects,
                  inout route_t route, inout multipath_t multipath) {
    @name("leave_to_fib") action ask_fib(reason_t reason) {
        require_hop(ip.hop_limit);
        to_fib(reason);
    }

    @name("leave_to_stack") action unresolved(reason_t reason) {
        to_stack(ip.hop_limit <= 1 ? reason_t.ttl_expired : reason);
    }

    @linux("sources6") table sources {
        key = { ip.src: lpm; }
        actions = { leave_to_stack; NoAction; }
        const default_action = NoAction();
        size = 256;
    }

    @linux("routes6") table routes {
        key = { ip.dst: lpm; }
        actions = {
            via(route); spread(route); on_link(route); ask_fib; leave_to_stack;
            spread_by(route, multipath);
        }
        default_action = leave_to_stack(reason_t.no_route);
        size = 300000;
    }

    @linux("neighbours6") table neighbours {
        key = { route.link: exact; ip.dst: exact; }
        actions = { via(route); unresolved; }
        const default_action = unresolved(reason_t.no_neighbour);
        size = 32768;
    }

    apply {
        if (ip.version != 6)
            to_stack(reason_t.bad_header);
        if (!fills_frame(IPV6_BYTES + (bit<32>)ip.payload_length, payload_bytes))
            to_stack(reason_t.bad_length);
        if (!is_ordinary_ipv6(ip.src) || !is_ordinary_ipv6(ip.dst))
            to_stack(reason_t.special_address);
        switch (ip.next_header) {
            IPV6_HOP_BY_HOP: { to_stack(reason_t.options); }
            IPV6_ICMP: {
                // Neighbour discovery always has the greatest hop limit.
                if (inspects || ip.hop_limit == 255)
                    to_stack(reason_t.inspected);
            }
            IPV6_ROUTING:
            IPV6_FRAGMENT:
            IPV6_AUTHENTICATION:
            IPV6_DESTINATION: {
                if (inspects)
                    to_stack(reason_t.inspected);
            }
        }
        sources.apply();

        switch (routes.apply().action_run) {
            spread:  { multipath.is_spread = true; }
            on_link: { neighbours.apply(); }
        }
        require_hop(ip.hop_limit);

        ip.hop_limit = ip.hop_limit - 1;
    }
}

control Router(inout headers_t hdr, in xdp_input imd, out xdp_output omd) {
    RouteIPv4() ipv4;
    RouteIPv6() ipv6;
    Gates() gates;
    @linux("stale_use") CounterArray(65536, false) stale_use;

    vlan_t          vlan;
    interface_t     ingress;
    ingress_check_t check = ingress_check_t.none;
    route_t         route = { 0, 0, 0 };
    multipath_t     multipath = { false, false, 0 };
    flow_t          flow;
    next_hop_t      hop;

    @linux("interfaces") table interfaces {
        key = {
            imd.input_port:     exact;
            vlan:               exact;
            hdr.ipv6.isValid(): exact @name("is_ipv6");
        }
        actions = {
            receive(ingress); leave_to_stack; receive_gated(ingress, check);
            receive_strict(ingress, check); receive_loose(ingress, check);
        }
        default_action = leave_to_stack(reason_t.unknown_interface);
        size = 32768;
    }

    @linux("groups") table groups {
        key = { route.group: exact; flow: exact; }
        actions = { via(route); leave_to_stack; }
        const default_action = leave_to_stack(reason_t.behind);
        size = 1048576;
    }

    @linux("next_hops") table next_hops {
        key = { route.next_hop: exact; }
        actions = { forward(hop); leave_to_fib; leave_to_stack; }
        const default_action = leave_to_stack(reason_t.behind);
        size = 65536;
    }

    action address_frame() {
        bit<16> ether_type = hdr.ipv6.isValid() ? ETHERTYPE_IPV6 : ETHERTYPE_IPV4;
        if (hop.vlan == 0) {
            hdr.ethernet = { hop.dst_mac, hop.src_mac, ether_type };
            hdr.vlan.setInvalid();
        } else {
            hdr.ethernet = { hop.dst_mac, hop.src_mac, ETHERTYPE_VLAN };
            hdr.vlan = { 0, 0, hop.vlan, ether_type };
        }
    }

    apply {
        if (!hdr.ipv4.isValid() && !hdr.ipv6.isValid())
            to_stack(reason_t.not_ip);

        vlan = hdr.vlan.isValid() ? hdr.vlan.id : 0;
        interfaces.apply();
        if (hdr.ethernet.dst != ingress.mac)
            to_stack(reason_t.foreign_mac);
        if (hdr.flow_link != 0 && hdr.flow_link != ingress.link)
            to_stack(reason_t.firewall);

        bit<32> length;
        if (hdr.ipv6.isValid()) {
            ipv6.apply(hdr.ipv6, hdr.payload_bytes, ingress.inspects, route, multipath);
            length = IPV6_BYTES + (bit<32>)hdr.ipv6.payload_length;
        } else {
            ipv4.apply(hdr.ipv4, hdr.payload_bytes, ingress, check, route, multipath);
            length = (bit<32>)hdr.ipv4.total_length;
        }

        if (multipath.is_spread) {
            bit<32> hash;
            if (multipath.has_policy)
                hash = hash_by_policy(hdr, multipath.fields);
            else
                hash = hash_by_addresses(hdr);
            flow = hash[31:24];
            groups.apply();
        }

        next_hops.apply();
        // Linux may have given a multipath flow another next hop, and translated it for that one.
        bool may_bypass = hdr.flow_link != 0 && !multipath.is_spread;
        if (check != ingress_check_t.none && !may_bypass) @unlikely {
            gates.apply(hdr, ingress.link, hop, multipath.is_spread);
        }
        if (length > (bit<32>)hop.mtu)
            to_stack(reason_t.too_big);
        if (hop.redirects_on == ingress.link)
            to_stack(reason_t.icmp_redirect);
        if (hop.stale)
            stale_use.increment((bit<32>)route.next_hop);

        address_frame();
        omd.output_port = hop.port;
        omd.output_action = hop.port == imd.input_port ? xdp_action.XDP_TX : xdp_action.XDP_REDIRECT;
    }
}

control RouterDeparser(in headers_t hdr, packet_out packet) {
    apply {
        packet.emit(hdr.ethernet);
        packet.emit(hdr.vlan);
        packet.emit(hdr.ipv4);
        packet.emit(hdr.ipv6);
    }
}

// A program that builds on the router defines this, includes <router.p4> and has its own main.
#ifndef ROUTER_WITHOUT_MAIN
xdp(FrameParser(), Router(), RouterDeparser()) main;
#endif
