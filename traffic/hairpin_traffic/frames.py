"""Test frames."""

import socket
from collections.abc import Iterable
from ipaddress import ip_address

from scapy.layers.inet import IP, UDP
from scapy.layers.inet6 import IPv6
from scapy.layers.l2 import Ether
from scapy.utils import checksum

from hairpin_offload.prefixes import Prefix

from . import lab

FRAME_BYTES = 64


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


def source_address(version: int) -> str:
    """One sender for all forwarders, so that their output can be compared."""
    return lab.address(version, 99, 2)


def frames_to(router_mac: str, hosts: list[Prefix]) -> list[bytes]:
    frames: dict[Prefix, bytes] = {}
    for version in (4, 6):
        its = list({host for host in hosts if host.version == version})
        made = udp_frames(router_mac, source_address(version), (host.host(0) for host in its))
        frames |= zip(its, made, strict=True)
    return [frames[host] for host in hosts]


def with_tag(frame: bytes, vlan: int) -> bytes:
    return frame[:12] + b"\x81\x00" + vlan.to_bytes(2) + frame[12:]
