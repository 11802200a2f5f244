"""The flows that cross a masquerading gateway, and their frames in both directions."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scapy.layers.inet import IP, TCP
from scapy.layers.inet6 import IPv6
from scapy.layers.l2 import Ether
from scapy.packet import Packet

from hairpin_offload.prefixes import Prefix

from . import lab
from .cases import CannotRunError
from .streams import PORT, SOURCE_MAC, UdpStream

INSIDE = {4: Prefix.parse("198.19.0.0/16"), 6: Prefix.parse("2001:2:0:100::/64")}
"""The clients' networks."""

Packets = Sequence[tuple[Packet, int]]

_CLIENTS = 4000
# Masquerading keeps a port from here on, if no other flow to that server has it.
_FIRST_PORT = 1024
_PORTS = (1 << 16) - _FIRST_PORT
_TCP_CHECKSUM_OFFSET = 16


def outside_address(family: int) -> Prefix:
    return Prefix.parse(lab.address(family, lab.OUT_VLAN, lab.ROUTER_HOST))


def client_of(server: Prefix, port: int) -> Prefix:
    """The host that talks to that server from that port."""
    number = 1 + (server.address + port) % _CLIENTS
    return Prefix(server.version, INSIDE[server.version].address + number, server.width)


@dataclass(frozen=True, eq=False)
class FlowStream(UdpStream):
    """One direction of some flows, which may also be TCP's. Each frame is of the next flow."""

    flows: "Flows"
    is_reply: bool

    def sample(self, count: int) -> list[bytes]:
        step = max(self.flows.count // count, 1)
        return [frame for at in range(count) for frame in self.frames(1, at * step)]

    def _vary(self, template: bytes) -> NDArray[np.void]:
        records = super()._vary(template)
        heads, start = records["head"], self.ip_offset + len(IP() if self.is_ipv4 else IPv6())
        ports = np.array(self.flows.ports, ">u2").view(np.uint8).reshape(-1, 2)
        heads[:, start + 2 * self.is_reply :][:, :2] = ports
        if TCP in self.packets[0][0]:
            # The addresses and the ports lie side by side, and are all that differs.
            varied = slice(self.offset_of("src"), start + 4)
            checksums = heads[:, start + _TCP_CHECKSUM_OFFSET :][:, :2]
            gain = _sums(heads[:, varied]) - _sums(np.frombuffer(template[varied], np.uint8)[None])
            fixed = (_sums(checksums) - gain) % 0xFFFF
            checksums[:] = fixed.astype(">u2").view(np.uint8).reshape(-1, 2)
        return records


def _sums(rows: NDArray[np.uint8]) -> NDArray[np.int64]:
    return np.asarray(rows.copy().view(">u2").sum(axis=1, dtype=np.int64))


class Flows:
    """No two have the same server and client's port, so their translation can be foreseen."""

    def __init__(self, hosts: Sequence[Prefix], count: int) -> None:
        self.hosts, self.count = list(dict.fromkeys(hosts)), count
        if count > len(self.hosts) * _PORTS:
            raise CannotRunError(
                f"one outside address has too few ports for {count:,} flows: give more destinations"
            )
        self.family = self.hosts[0].version
        self.servers = [self.hosts[at % len(self.hosts)] for at in range(count)]
        self.ports = [_FIRST_PORT + at // len(self.hosts) for at in range(count)]

    @cached_property
    def clients(self) -> list[Prefix]:
        return list(map(client_of, self.servers, self.ports))

    def requests(self, packets: Packets) -> FlowStream:
        """`packets` are frames of each size, with their weights."""
        return FlowStream(packets, {"src": self.clients, "dst": self.servers}, self, is_reply=False)

    def replies(self, packets: Packets) -> FlowStream:
        outside = [outside_address(self.family)] * self.count
        return FlowStream(packets, {"src": self.servers, "dst": outside}, self, is_reply=True)

    def frame(self, to_mac: str, segment: Packet) -> Packets:
        """One frame for `requests` or `replies`, which fill in the addresses and the ports."""
        anyone = lab.far_sender(self.family)
        ip = (IP if self.family == 4 else IPv6)(src=anyone, dst=anyone)
        frame = Ether(dst=to_mac, src=SOURCE_MAC) / ip / segment
        frame.sport = frame.dport = PORT
        return [(frame, 1)]
