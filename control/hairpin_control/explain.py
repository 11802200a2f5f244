"""Finds out what would become of a packet, by running the loaded program on one."""

import errno
import os
import socket
from ipaddress import IPv4Address, IPv6Address, ip_address
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from hairpin_daemon.client import Report, require_root
from hairpin_daemon.connection import DEFAULT_NAME, Connection
from hairpin_p4.errors import HairpinError
from hairpin_p4.tools import ip_json

from .flows import FLOW_STATES
from .reasons import MEANINGS

if TYPE_CHECKING:
    from scapy.packet import Packet

Address = IPv4Address | IPv6Address

# From the ranges for documentation, so that they are nobody's own.
_SOURCES: dict[int, Address] = {4: IPv4Address("192.0.2.1"), 6: IPv6Address("2001:db8::1")}
_DROPS = {
    os.strerror(errno.ENETUNREACH): "it has no route",
    os.strerror(errno.EHOSTUNREACH): "its route is unreachable, or forwarding is off",
    os.strerror(errno.EACCES): "its route is prohibited",
}


class Segment(NamedTuple):
    """What follows the IP header: UDP, or a TCP ACK."""

    is_tcp: bool = False
    source_port: int = 9
    destination_port: int = 9


_DISCARD = Segment()


def explain(
    destination: Address,
    interface: str,
    source: Address | None,
    size: int,
    name: str = DEFAULT_NAME,
    segment: Segment = _DISCARD,
) -> Report:
    """`size` is that of the IP packet."""
    require_root("hairpin explain")
    source = source or _SOURCES[destination.version]
    if source.version != destination.version:
        raise HairpinError("the source and the destination must be of one family")
    with Connection(name) as daemon:
        status = daemon.request("status")
        port, vlan, mac = _way_in(interface, status)
        if port:
            frame = bytes(_frame(mac, vlan, source, destination, segment, size))
            (result,) = daemon.request("probe", port=port, packets=[frame.hex()])["results"]
        else:
            result = {"tier": "stack", "reason": "slow_interface", "port": None}
    family = f"ipv{destination.version}"
    is_filtered = destination.version == 4 and _has_rp_filter(interface)
    flow = _flow(result)
    routed = ip_address(flow["leaves_as"]["destination"]) if flow and flow["leaves_as"] else None
    linux = _ask_linux(routed or destination, source, interface, is_filtered)
    involved = (None, interface, port, linux.get("dev"), _port_of(linux.get("dev"), status))
    return {
        "destination": str(destination),
        "source": str(source),
        "interface": interface,
        "tier": "card" if result.get("card") == "finishes" else result["tier"],
        "card": result.get("card"),
        "reason": result["reason"],
        "meaning": MEANINGS.get(result["reason"], ""),
        "output": _output(result) if result["port"] else None,
        "flow": flow,
        "gates": [
            gate
            for gate in status["gates"]
            if gate["name"] == result["reason"]
            and family in gate["families"]
            and gate["interface"] in involved
        ],
        "notes": [
            f"{each['name']}: {note}"
            for each in status["ports"]
            if result["reason"] == "slow_interface" and each["name"] in involved
            for note in each["notes"]
        ],
        "linux": linux,
    }


def _has_rp_filter(interface: str) -> bool:
    settings = (Path("/proc/sys/net/ipv4/conf", name, "rp_filter") for name in ("all", interface))
    return any(setting.exists() and int(setting.read_text()) for setting in settings)


def _port_of(interface: str | None, status: Report) -> str | None:
    for port in status["ports"]:
        if interface == port["name"] or interface in port["vlans"].values():
            return str(port["name"])
    return None


def _way_in(interface: str, status: Report) -> tuple[str | None, int, str]:
    """The port, if the interface has one, and its VLAN and MAC."""
    try:
        socket.if_nametoindex(interface)
    except (OSError, ValueError):
        raise HairpinError(f"there is no interface {interface} in this network namespace") from None
    (link,) = ip_json("-details", "link", "show", "dev", interface)
    info = link.get("linkinfo", {})
    vlan = info["info_data"]["id"] if info.get("info_kind") == "vlan" else 0
    return _port_of(link["ifname"], status), vlan, link.get("address", "")


def _frame(
    mac: str, vlan: int, source: Address, destination: Address, segment: Segment, size: int
) -> "Packet":
    # Scapy takes a second to import, and only this needs it.
    from scapy.layers.inet import IP, TCP, UDP
    from scapy.layers.inet6 import IPv6
    from scapy.layers.l2 import Dot1Q, Ether

    ethernet = Ether(dst=mac, src="02:00:00:00:00:01")
    ip = (IP if source.version == 4 else IPv6)(src=str(source), dst=str(destination))
    packet = ip / (TCP(flags="A") if segment.is_tcp else UDP())
    packet.sport, packet.dport = segment.source_port, segment.destination_port
    frame: Packet = (ethernet / Dot1Q(vlan=vlan) if vlan else ethernet) / packet
    return frame / bytes(max(size - len(packet), 0))


def _output(result: Report) -> Report:
    frame = bytes.fromhex(result["packet"])
    is_tagged = frame[12:14] == b"\x81\x00"
    vlan = int.from_bytes(frame[14:16]) & 0xFFF if is_tagged else None
    return {"port": result["port"], "vlan": vlan, "mac": frame[:6].hex(":")}


def _flow(result: Report) -> Report | None:
    """None unless the program has a table of flows."""
    from scapy.layers.inet import IP
    from scapy.layers.inet6 import IPv6
    from scapy.layers.l2 import Ether

    if not (state := result.get("flow")):
        return None
    leaves_as = None
    if state == "held" and result["port"]:
        frame = Ether(bytes.fromhex(result["packet"]))
        ip = frame[IP if IP in frame else IPv6]
        leaves_as = {
            "source": ip.src,
            "source_port": ip.sport,
            "destination": ip.dst,
            "destination_port": ip.dport,
        }
    return {"state": state, "meaning": FLOW_STATES[state], "leaves_as": leaves_as}


def _cause_of_drop(error: str, destination: Address, is_filtered: bool) -> str:
    """Linux gives only an errno, and one of them for three causes."""
    if error in _DROPS:
        return _DROPS[error]
    try:
        ip_json("route", "get", str(destination))
    except HairpinError:
        return "its route is a blackhole"
    if is_filtered:
        return "its source fails the reverse-path check"
    return "its source or destination is a martian"


def _ask_linux(destination: Address, source: Address, interface: str, is_filtered: bool) -> Report:
    try:
        (route,) = ip_json("route", "get", str(destination), "from", str(source), "iif", interface)
    except HairpinError as error:
        cause = _cause_of_drop(str(error).rpartition(": ")[2], destination, is_filtered)
        return {"error": f"drops it, as {cause}"}
    route["gateway"] = route.get("via", {}).get("host") or route.get("gateway")
    return {name: route[name] for name in ("type", "gateway", "dev") if route.get(name)}
