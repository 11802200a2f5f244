"""Test frames, and sending and catching them."""

import socket
from collections.abc import Iterable
from ipaddress import ip_address

from scapy.layers.inet import IP, UDP
from scapy.layers.inet6 import IPv6
from scapy.layers.l2 import Ether
from scapy.utils import checksum

from .namespaces import Namespace

FRAME_BYTES = 64

_ETH_P_ALL = 3
_SO_RCVBUFFORCE = 33
_SOL_PACKET, _PACKET_IGNORE_OUTGOING = 263, 23


def udp_frames(router_mac: str, source: str, destinations: Iterable[str]) -> list[bytes]:
    """Scapy builds one, and the rest are patched from it: that is a hundred times as fast."""
    is_ipv4 = ip_address(source).version == 4
    ip = (IP if is_ipv4 else IPv6)(src=source, dst=source)
    template = Ether(dst=router_mac, src="02:00:00:00:ff:ff") / ip / UDP(sport=9, dport=9, chksum=0)
    frame = bytearray(bytes(template / bytes(FRAME_BYTES - len(template))))
    frames = []
    for destination in destinations:
        if is_ipv4:
            frame[24:26] = bytes(2)
            frame[30:34] = socket.inet_pton(socket.AF_INET, destination)
            frame[24:26] = checksum(bytes(frame[14:34])).to_bytes(2)
        else:
            frame[38:54] = socket.inet_pton(socket.AF_INET6, destination)
        frames.append(bytes(frame))
    return frames


def packet_socket(namespace: Namespace, interface: str, *, listens: bool = True) -> socket.socket:
    with namespace.entered():
        raw = socket.socket(socket.AF_PACKET, socket.SOCK_RAW)
        raw.setsockopt(socket.SOL_SOCKET, _SO_RCVBUFFORCE, 16 << 20)
        raw.setsockopt(_SOL_PACKET, _PACKET_IGNORE_OUTGOING, 1)
        raw.bind((interface, _ETH_P_ALL if listens else 0))
    return raw
