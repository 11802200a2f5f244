"""Packets for the filter and the balancer, on the host and on the card alike."""

import random

from scapy.layers.inet import ICMP, IP, TCP, UDP, IPOption_NOP
from scapy.layers.inet6 import (
    ICMPv6PacketTooBig,
    IPv6,
    IPv6ExtHdrDestOpt,
    IPv6ExtHdrFragment,
    IPv6ExtHdrHopByHop,
    PadN,
)
from scapy.layers.l2 import Dot1AD, Dot1Q, Ether

from hairpin_control.balancer import Balancer, Service, parse_address, parse_weights
from hairpin_p4.files import installed
from hairpin_traffic.lab import add_addresses, address, mac
from hairpin_traffic.namespaces import End, connect

LINK = Ether(dst="02:00:00:00:01:01", src="02:00:00:00:01:02")
FILTER_ENTRIES = installed("programs/filter.entries")

_V4, _V6 = IP(src="198.51.100.1", dst="203.0.113.1"), IPv6(src="2001:db8::1", dst="2001:db8::2")
_DNS, _NTP = UDP(sport=7, dport=53), UDP(sport=123, dport=9)
_OPTIONS = [IPOption_NOP()] * 4


def _v4(**fields):
    return IP(**{"src": _V4.src, "dst": _V4.dst} | fields)


# What follows the Ethernet header, the verdict under the example entries, and the rule.
FILTERED = {
    "no rule": (_V4 / _DNS, "pass", None),
    "no rule, IPv6": (_V6 / TCP(dport=22), "pass", None),
    "not IP": (bytes(46), "pass", None),
    "an allowed host, before its ports": (_v4(src="192.0.2.7") / _NTP, "pass", 1),
    "a denied network": (_v4(src="192.0.2.8") / ICMP(), "drop", 2),
    "a denied network, tagged": (Dot1Q(vlan=5) / _v4(src="192.0.2.8") / _DNS, "drop", 2),
    "a denied network, IPv6": (IPv6(src="2001:db8:bad::1", dst="::2") / _DNS, "drop", 3),
    "a denied destination": (_v4(dst="203.0.113.66") / _DNS, "drop", 4),
    "a denied port": (_V4 / TCP(dport=23), "drop", 5),
    "that port of another protocol": (_V4 / UDP(sport=7, dport=23), "pass", None),
    "a denied source port, IPv6": (_V6 / _NTP, "drop", 6),
    "a first fragment": (_v4(flags="MF") / _NTP, "drop", 6),
    "a first fragment of no rule": (_v4(flags="MF") / _DNS, "pass", None),
    "a first fragment, IPv6": (_V6 / IPv6ExtHdrFragment(m=1) / _NTP, "drop", 6),
    "a later fragment": (_v4(frag=1, proto=17) / b"x", "drop", 8),
    "a later fragment, IPv6": (_V6 / IPv6ExtHdrFragment(offset=1, nh=17) / b"x", "drop", 8),
    "ports behind one extension": (_V6 / IPv6ExtHdrDestOpt() / _NTP, "drop", 6),
    "MLD": (_V6 / IPv6ExtHdrHopByHop(nh=58) / bytes(24), "pass", None),
    "IGMP": (_v4(options=_OPTIONS, proto=2) / bytes(8), "pass", None),
    "ports behind options": (_v4(options=_OPTIONS) / _DNS, "drop", 0),
    "ports behind two extensions": (_V6 / IPv6ExtHdrHopByHop() / IPv6ExtHdrFragment() / _DNS, "drop", 0),
    "ports behind a long one": (_V6 / IPv6ExtHdrDestOpt(options=[PadN(optdata=bytes(10))]) / _DNS, "drop", 0),
    "two tags": (Dot1Q(vlan=0) / Dot1Q(vlan=0) / _V4 / _DNS, "drop", 0),
    "a service tag": (Dot1AD(vlan=0) / _V4 / _DNS, "drop", 0),
}  # fmt: skip


def deny_by_default(state):
    state.add("filter.sources4", {"src": "10.0.0.0/8"}, "allow", {"rule": 1})
    state.set_default("filter.sources4", "deny", {"rule": 2})
    state.add("destination_ports", {"protocol": 17, "port": 53}, "allow", {"rule": 3})
    state.add("source_ports", {"protocol": 17, "port": 123}, "deny", {"rule": 4})
    state.set_default("source_ports", "allow", {"rule": 5})


# The same, under those entries and defaults.
DENIED_BY_DEFAULT = {
    "no entry": (_V4 / TCP(), "drop", 2),
    "the same table's allow": (_v4(src="10.1.2.3") / TCP(), "pass", 1),
    "a later table's allow": (_V4 / _DNS, "pass", 3),
    "a later table's deny": (_V4 / _NTP, "drop", 4),
    "the other family": (_V6 / TCP(), "pass", 5),
    "not IP": (bytes(46), "pass", None),
}

SERVICES = {4: "203.0.113.10", 6: "2001:db8::10"}
SOURCES = {4: "192.0.2.1", 6: "2001:db8:1::1"}

# This kernel may have no tunnels, so the back end unwraps in P4.
UNWRAPPER = """
#include <xdp_model.p4>
#include <frames.p4>
control Unwrap(inout headers_t hdr, in xdp_input imd, out xdp_output omd) { apply {
    if (hdr.ipv4.isValid() && hdr.ipv4.protocol == PROTOCOL_IPV4) hdr.ipv4.setInvalid();
    if (hdr.ipv6.isValid() && hdr.ipv6.next_header == PROTOCOL_IPV6) hdr.ipv6.setInvalid();
    omd.output_action = xdp_action.XDP_PASS;
} }
control Emit(in headers_t hdr, packet_out packet) { apply {
    packet.emit(hdr.ethernet); packet.emit(hdr.vlan); packet.emit(hdr.ipv4); packet.emit(hdr.ipv6);
} }
xdp(FrameParser(), Unwrap(), Emit()) main;
"""


def cable_star(router, hosts, version):
    """Each host gets a network of its own, numbered from 1, and a default route."""
    router.forward()
    for network, host in enumerate(hosts, 1):
        port = f"port{network}"
        connect(End(router, port, mac(network, 1)), End(host, "eth0", mac(network, 2)))
        add_addresses(router, port, network, 1)
        add_addresses(host, "eth0", network, 2)
        host.ip(f"route add default via {address(version, network, 1)}")


def serve(open_connection, version, back_ends, port=80):
    service = Service(parse_address(SERVICES[version]), port, "tcp")
    sources = list(map(parse_address, SOURCES.values()))
    Balancer(open_connection).set(service, parse_weights(back_ends), sources, 1500)


def answer_to(ip):
    """The back end's, to a client's TCP packet."""
    return type(ip)(src=ip.dst, dst=ip.src) / TCP(sport=ip.dport, dport=ip.sport)


def too_big(answer):
    """The error of a router on the way to the client."""
    if answer.version == 4:
        return IP(src="192.0.2.99", dst=answer.src) / ICMP(type=3, code=4) / bytes(answer)
    return IPv6(src="2001:db8:9::9", dst=answer.src) / ICMPv6PacketTooBig() / bytes(answer)


def clients(count):
    """Frames to both services, of which some are tagged, and some are errors."""
    rng = random.Random(1)
    for _ in range(count):
        host, mark = rng.randrange(256), rng.randrange(256)
        ip = rng.choice(
            [
                IP(src=f"198.51.100.{host}", dst=SERVICES[4], tos=mark),
                IPv6(src=f"2001:db8:2::{host}", dst=SERVICES[6], tc=mark),
            ]
        )
        link = rng.choice([LINK, LINK / Dot1Q(vlan=10, prio=3)])
        ip /= TCP(sport=rng.randrange(65536), dport=80) / rng.randbytes(rng.randrange(10, 900))
        yield link / (too_big(answer_to(ip)) if rng.random() < 0.25 else ip)
