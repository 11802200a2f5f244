"""Routing the established flows of a network that is behind masquerade and a stateful firewall."""

import re
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import ClassVar

from scapy.layers.inet import TCP, UDP
from scapy.layers.l2 import Ether
from scapy.packet import Packet

from hairpin_daemon import client
from hairpin_offload.prefixes import Prefix
from hairpin_p4.errors import HairpinError
from hairpin_p4.tools import find_tool, run

from .. import conntrack, lab
from ..cases import CannotRunError, Case
from ..flows import INSIDE, Flows, FlowStream, client_of, outside_address
from ..streams import Stream, udp_stream
from ..testbeds.cpus import NapiThreads
from ..testbeds.dut import EGRESS, IN_NETWORK, INGRESS, Dut
from .base import Inputs, NftablesForwarder, P4Forwarder, Send, Workload, to_hosts
from .router import Routing, ip_of, one_hop_on

_INSIDE_ROUTER = 2
# Conntrack calls a UDP flow assured only after two seconds.
_ASSURED_SECONDS = 2.1
# A fast path gives up a flow that has been idle for 30.
_FRESH_SECONDS = 15
# The daemon checks each flow again a second after it took it, which is no part of forwarding.
_ADMISSION_SECONDS = 1.5
_MOST_SLOW_SHARE = 0.001
_PASSES_WITHOUT_PROGRESS = 8
_CYCLES_A_PASS = 4
_FLUSH_SECONDS = 60

_RULES = f"""table inet bench {{
    %(declarations)s
    chain forward {{
        type filter hook forward priority filter; policy drop
        %(first_rule)s
        ct state established,related accept
        ct state new iifname {INGRESS} accept
    }}
    chain translate {{
        type nat hook postrouting priority srcnat
        oifname {EGRESS} masquerade
    }}
}}"""


class Gateway(Routing, NftablesForwarder):
    """Linux alone. The others have the same rules, and a fast path for established flows.

    All namespaces share conntrack's hash table. So only one gateway has flows at a time, or each
    would lengthen the chains of the others.
    """

    _holder: ClassVar["tuple[Gateway, Flows] | None"] = None
    _fresh_until = 0.0

    def start(self, cleanup: ExitStack) -> None:
        dut = self.dut
        if not dut.napi_threads or dut.setup.vlan != "none":
            raise CannotRunError("the gateways are compared in the lab, without VLANs")
        dut.load_routes(self.table)
        lab.add_neighbours(dut.namespace, INGRESS, IN_NETWORK, [_INSIDE_ROUTER])
        for family, network in INSIDE.items():
            via = lab.address(family, IN_NETWORK, _INSIDE_ROUTER)
            dut.namespace.ip(f"route add {network} via {via}")
        NftablesForwarder.start(self, cleanup)
        if not isinstance(self, P4Forwarder):
            # Or it would make events too, as soon as a daemon listens in any namespace.
            dut.namespace.sysctl("net/netfilter/nf_conntrack_events", 0)
        cleanup.callback(setattr, Gateway, "_holder", None)

    def rules(self) -> str:
        return _RULES % {"declarations": "", "first_rule": ""}

    @cached_property
    def outside(self) -> Dut:
        """The DUT as replies see it: its two ports have changed places."""
        threads = NapiThreads(self.dut.namespace, EGRESS)
        return replace(self.dut, cables=self.dut.cables[::-1], napi_threads=threads)

    def expected(self, sent: Packet, got: Packet) -> Packet:
        ip, outside = one_hop_on(ip_of(sent)), outside_address(ip_of(sent).version)
        if Prefix.parse(ip.dst) == outside:
            link = Ether(dst=lab.mac(IN_NETWORK, _INSIDE_ROUTER), src=self.dut.ingress.mac)
            ip.dst = client_of(Prefix.parse(ip.src), ip.dport).host(0)
        else:
            link = Ether(dst=self.gateway_mac(Prefix.parse(ip.dst)), src=self.outside.ingress.mac)
            ip.src = outside.host(0)
        if TCP in ip:
            ip[TCP].chksum = None
        return link / ip

    def open_flows(self, stream: Stream, send: Send) -> None:
        assert isinstance(stream, FlowStream)
        if Gateway._holder != (self, stream.flows) or time.monotonic() > self._fresh_until:
            self._open_afresh(stream, send)
        self._fresh_until = time.monotonic() + _FRESH_SECONDS

    def _open_afresh(self, stream: FlowStream, send: Send) -> None:
        flows, router = stream.flows, self.dut.namespace
        conntrack.require_room(router, flows.count)
        self.close_flows()
        Gateway._holder, self._fresh_until = (self, flows), 0
        send(self.dut, stream, flows.count)
        assured_at = time.monotonic() + _ASSURED_SECONDS
        replies = flows.replies(flows.frame(self.outside.ingress.mac, UDP(chksum=0)))
        send(self.outside, replies, flows.count)
        time.sleep(max(assured_at - time.monotonic(), 0))
        self._fill_fast_path(lambda count: send(self.dut, stream, count), flows.count)
        if (tracked := conntrack.count_entries(router)) != flows.count:
            raise HairpinError(f"conntrack holds {tracked:,} entries for {flows.count:,} flows")

    def close_flows(self) -> None:
        """Empties its table, and that of the gateway which has flows."""
        holder, Gateway._holder = Gateway._holder, None
        for gateway in {self, holder[0]} if holder else {self}:
            conntrack.flush(gateway.dut.namespace)
            deadline = time.monotonic() + _FLUSH_SECONDS
            while gateway.has_flows():
                if time.monotonic() > deadline:
                    raise HairpinError("flows are left a minute after conntrack was flushed")
                time.sleep(0.01)

    def has_flows(self) -> bool:
        return conntrack.count_entries(self.dut.namespace) > 0

    def slow_packets(self) -> int:
        """Those that have missed its fast path, if it has one."""
        return 0

    def _fill_fast_path(self, send: Callable[[int], None], flows: int) -> None:
        """Or the figure would be that of a mixture of two paths."""
        shares: list[float] = []
        while not shares or shares[-1] > _MOST_SLOW_SHARE:
            if shares and shares.index(min(shares)) < len(shares) - _PASSES_WITHOUT_PROGRESS:
                raise HairpinError(f"{min(shares):.1%} of the packets keep missing its fast path")
            before, count = self.slow_packets(), flows * (_CYCLES_A_PASS if shares else 1)
            send(count)
            shares.append((self.slow_packets() - before) / count)


class _Flowtable(Gateway):
    def start(self, cleanup: ExitStack) -> None:
        probe = "table inet probe { flowtable probe { hook ingress priority 0; }; }"
        find_tool("nft")
        try:
            self.dut.namespace.run("nft", "--check", "--file", "-", stdin=probe)
        except HairpinError:
            raise CannotRunError("this kernel has no flowtables") from None
        super().start(cleanup)

    def rules(self) -> str:
        devices = ", ".join(self.dut.ports)
        return _RULES % {
            "declarations": f"""counter slow {{}}
                flowtable fast {{ hook ingress priority filter; devices = {{ {devices} }}; }}""",
            "first_rule": "counter name slow ct state established flow add @fast",
        }

    def slow_packets(self) -> int:
        return self.counts()["slow"]


class _XdpFlowtable(_Flowtable):
    def start(self, cleanup: ExitStack) -> None:
        super().start(cleanup)
        if "bpf_xdp_flow_lookup" not in Path("/proc/kallsyms").read_text():
            raise CannotRunError("it needs Linux 6.11's flowtable lookup for XDP")
        tool, ports = find_tool("xdp-forward"), self.dut.ports
        cleanup.callback(self.dut.namespace.batch, [f"link set {port} xdp off" for port in ports])
        # Its dispatcher would be pinned in the machine's own /sys/fs/bpf.
        run("env", "LIBXDP_SKIP_DISPATCHER=1", tool, "load", "--fwd-mode", "flowtable", *ports)

    def slow_packets(self) -> int:
        shown = self.dut.namespace.run("ethtool", "-S", INGRESS)
        seen, redirected = (
            sum(map(int, re.findall(rf"rx_queue_\d+_xdp_{name}: (\d+)", shown)))
            for name in ("packets", "redirect")
        )
        return seen - redirected


class _Hairpin(P4Forwarder, Gateway):
    program = "gateway"
    note = "the daemon's CPU time counts as the forwarder's"

    def start(self, cleanup: ExitStack) -> None:
        Gateway.start(self, cleanup)
        super().start(cleanup)
        self.pid = client.request("status")["pid"]

    def options(self) -> client.Options:
        return replace(super().options(), established=True)

    def _open_afresh(self, stream: FlowStream, send: Send) -> None:
        super()._open_afresh(stream, send)
        time.sleep(_ADMISSION_SECONDS)

    def has_flows(self) -> bool:
        with self.dut.namespace.entered():
            return super().has_flows() or client.request("stats")["flows"]["held"] > 0

    def slow_packets(self) -> int:
        with self.dut.namespace.entered():
            return self.counts()["stack"]


class _GatewayWorkload(Workload):
    def stream(
        self, inputs: Inputs, case: Case, family: int | None, mac: str, *, is_timed: bool = False
    ) -> Stream:
        if case.zipf:
            raise CannotRunError("the gateway's flows take turns, and have no Zipf popularity")
        flows = Flows(inputs.routes.hosts(case), case.flows)
        return flows.requests(udp_stream(case, mac, {}, is_timed=is_timed).packets)


GATEWAY = _GatewayWorkload(
    to_hosts,
    None,
    {
        "nftables": Gateway,
        "flowtable": _Flowtable,
        "xdp-forward": _XdpFlowtable,
        "hairpin": _Hairpin,
    },
    usual=["nftables", "flowtable", "xdp-forward", "hairpin"],
    baseline="nftables",
)
