// Hairpin's extensions: handing a packet on, and tables that follow Linux.
#ifndef _HAIRPIN_P4_
#define _HAIRPIN_P4_

#include <core.p4>

// Why a packet was handed on. `hairpin stats` counts by these names.
enum bit<8> reason_t {
    unspecified       = 0,

    // The packet.
    parser_error      = 1,
    not_ip            = 2,
    foreign_mac       = 3,
    bad_header        = 4,
    bad_checksum      = 5,
    bad_length        = 6,
    options           = 7,
    inspected         = 8,
    ttl_expired       = 9,
    special_address   = 10,
    too_big           = 11,
    icmp_redirect     = 12,
    no_entry          = 13,
    conntrack         = 14,

    // Its way through Linux.
    unknown_interface = 16,
    forwarding_off    = 17,
    own_source        = 18,
    local             = 19,
    no_route          = 20,
    special_route     = 21,
    no_neighbour      = 22,
    link_down         = 23,
    slow_interface    = 24,

    // The daemon.
    behind            = 32,
    table_full        = 33,
    bypass            = 34,

    // Safety gates.
    firewall          = 40,
    nat               = 41,
    ipsec             = 42,
    rules             = 43,
    rp_filter         = 44,
    qdisc             = 45,
    tc                = 46
}

// End the program, discard its edits and counts, and give the packet to Linux's stack.
extern void to_stack();
extern void to_stack(in reason_t reason);

// Likewise, but try the kernel's FIB helper first. It checks no header: the caller must have.
extern void to_fib();
extern void to_fib(in reason_t reason);

// Keep the edits and counts made so far, even if the packet is handed on later. What is kept is the
// headers that main's control was given.
extern void commit();

// If the verdict is XDP_PASS, Linux gets the packet on this CPU; or the AF_XDP socket of its port
// and queue does. The last call counts. Without such a CPU or socket, it is passed as usual.
extern void pass_to_cpu(in bit<32> cpu);
extern void pass_to_socket();

// The Internet checksum of a header, struct or list; zero if `data` holds its right checksum.
extern bit<16> internet_checksum<T>(in T data);

// Four bytes of the packet as it came, which start `distance` bytes before its end; zero if they
// are not all among its first 256. It spares the parser what few packets need. Not on a card.
extern bit<32> read_from_end(in bit<32> distance);

// ---- Tables that follow Linux ----
//
// hairpind fills each table that is annotated @linux("ROLE"). Its name and its key expressions
// are the program's own; the role fixes the key's types and the actions. Every such table also
// lists leave_to_stack. Only next_hops and one of the route tables are needed.
//
// ROLE         key                                   actions
// interfaces   port_t, vlan_t, bool (IPv6): exact    receive, [receive_gated],
//                                                    [receive_strict, receive_loose]
// sources4/6   address: lpm                          NoAction
// routes4/6    address: lpm                          via, [spread], [spread_by], [on_link],
//                                                    [leave_to_fib]
// groups       group_id_t, flow_t: exact             via
// neighbours4/6  link_id_t, address: exact           via
// flows4/6     see flows.p4                          translate4/6
// next_hops    next_hop_id_t: exact                  forward, [leave_to_fib]
// gates4/6     see gates.p4                          NoAction
// reverse_paths4  route_t's three, link_id_t: exact  NoAction
// locals4      address: lpm                          NoAction
// icmp_errors4 port_t: exact                         NoAction
//
// reverse_paths4 takes the route to the source, with zeros for what that does not set, and the
// packet's link or, in loose mode, 0.
//
// The last two are for a program that commits new addresses. locals4 hands on what is for the
// router itself. With icmp_errors4, the ICMP errors that Linux makes come through the program, by
// a port that is that table's only entry; Linux sends those that are passed or handed on.
// Unlike the others, these two stay in use, as they last were, if the daemon dies.
//
// An action in brackets may be left out; the traffic that needs it is then handed on. So is all
// that gates4/6 or reverse_paths4 would have judged, if the program lacks the table. Without
// spread_by, spread serves every hash policy.

typedef bit<32> port_t;
typedef bit<12> vlan_t;          // 0 is untagged
typedef bit<48> mac_t;
typedef bit<16> link_id_t;       // names one of Linux's interfaces: a port and a VLAN
typedef bit<16> next_hop_id_t;
typedef bit<12> group_id_t;
typedef bit<8>  flow_t;          // any hash that is the same for all packets of a flow
typedef bit<7>  hash_fields_t;   // as Linux's fib_multipath_hash_fields; bit 6 is any inner field

struct interface_t {
    mac_t     mac;
    link_id_t link;
    bool      inspects;          // Linux may look past the IP header: conntrack, an NDP proxy
}

// What a packet must still pass: gates4/6 and, for rp_filter's two modes, reverse_paths4 as well.
enum bit<2> ingress_check_t { none = 0, gates = 1, strict = 2, loose = 3 }

struct multipath_t {
    bool          is_spread;
    bool          has_policy;    // fib_multipath_hash_policy is not 0
    hash_fields_t fields;
}

struct route_t {
    next_hop_id_t next_hop;
    group_id_t    group;
    link_id_t     link;
}

struct next_hop_t {
    mac_t     dst_mac;
    mac_t     src_mac;
    port_t    port;
    vlan_t    vlan;
    bit<16>   mtu;
    link_id_t redirects_on;      // packets that came in by this link may earn an ICMP redirect
    bool      stale;             // count its packets in @linux("stale_use"), and Linux probes it
}

action leave_to_stack(reason_t reason) { to_stack(reason); }
action leave_to_fib(reason_t reason)   { to_fib(reason); }

action receive(out interface_t interface, mac_t mac, link_id_t link, bool inspects) {
    interface = { mac, link, inspects };
}

action receive_gated(out interface_t interface, out ingress_check_t check,
                     mac_t mac, link_id_t link, bool inspects) {
    interface = { mac, link, inspects };
    check = ingress_check_t.gates;
}

action receive_strict(out interface_t interface, out ingress_check_t check,
                      mac_t mac, link_id_t link, bool inspects) {
    interface = { mac, link, inspects };
    check = ingress_check_t.strict;
}

action receive_loose(out interface_t interface, out ingress_check_t check,
                     mac_t mac, link_id_t link, bool inspects) {
    interface = { mac, link, inspects };
    check = ingress_check_t.loose;
}

action via(inout route_t route, next_hop_id_t next_hop) { route.next_hop = next_hop; }
action spread(inout route_t route, group_id_t group)    { route.group = group; }
action on_link(inout route_t route, link_id_t link)     { route.link = link; }

action spread_by(inout route_t route, inout multipath_t multipath, group_id_t group,
                 hash_fields_t fields) {
    route.group = group;
    multipath = { true, true, fields };
}

action forward(out next_hop_t hop, mac_t dst_mac, mac_t src_mac, port_t port, vlan_t vlan,
               bit<16> mtu, link_id_t redirects_on, bool stale) {
    hop = { dst_mac, src_mac, port, vlan, mtu, redirects_on, stale };
}

#endif
