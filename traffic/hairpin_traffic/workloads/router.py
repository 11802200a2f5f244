"""Routing: by Linux, by the FIB helper, and by P4."""

import json
import socket
from contextlib import AbstractContextManager, ExitStack, nullcontext
from dataclasses import replace
from functools import cached_property
from itertools import product

from scapy.layers.inet import IP
from scapy.layers.inet6 import IPv6
from scapy.layers.l2 import Dot1Q, Ether
from scapy.packet import Packet

from hairpin_control import entries
from hairpin_control.entries import Number
from hairpin_control.state import State
from hairpin_daemon.build import Build
from hairpin_offload.prefixes import Prefix
from hairpin_p4.errors import HairpinError
from hairpin_p4.files import installed
from hairpin_p4.ir.resources import HOST_ONLY_ROLES
from hairpin_p4.manifest import Manifest, Table
from hairpin_p4.toolchain import Backend, Toolchain
from hairpin_p4.tools import find_tool, run

from .. import lab
from ..capture_streams import Replay
from ..cases import CannotRunError, Case
from ..libbpf import LabProgram
from ..testbeds.dut import INGRESS
from .bare import Redirect
from .base import Forwarder, Generic, Offloaded, P4Forwarder, Workload, to_hosts
from .route_changes import RouteChanges
from .static_routes import write_routes

_MTU = 1500


def ip_of(packet: Packet) -> Packet:
    ip: Packet = packet[IP if IP in packet else IPv6]
    return ip


def one_hop_on(ip: Packet) -> Packet:
    ip = ip.copy()
    if isinstance(ip, IP):
        ip.ttl, ip.chksum = ip.ttl - 1, None
    else:
        ip.hlim -= 1
    return ip


class Routing(Forwarder):
    @cached_property
    def _changes(self) -> RouteChanges:
        return RouteChanges(self.dut, self.table)

    @property
    def table(self) -> dict[Prefix, int]:
        return self.inputs.routes.table(self.dut.setup)

    def expected(self, sent: Packet, got: Packet) -> Packet:
        dut, ip = self.dut, ip_of(sent)
        link = Ether(dst=self.gateway_mac(Prefix.parse(ip.dst)), src=dut.egress(self.verdict).mac)
        if dut.setup.tags_output:
            link /= Dot1Q(vlan=lab.OUT_VLAN)
        return link / one_hop_on(ip)

    def gateway_mac(self, host: Prefix) -> str:
        route, macs = self.inputs.routes.longest_match(self.dut.setup, host), self.dut.gateway_macs
        return macs[self.table[route] % len(macs)]

    def changing(self, case: Case) -> AbstractContextManager[None]:
        if case.changes and not self.dut.has_routes:
            raise CannotRunError("it does not take its routes from Linux, where they would change")
        return self._changes.running(case.family, case.changes) if case.changes else nullcontext()

    def hops(self) -> list[dict[str, int]]:
        """The parameters of the action `forward`, for each gateway."""
        cable = self.dut.egress(self.verdict)
        shared = {
            "src_mac": entries.number(cable.mac),
            "port": socket.if_nametoindex(cable.port),
            "vlan": lab.OUT_VLAN * self.dut.setup.tags_output,
        }
        return [shared | {"dst_mac": entries.number(mac)} for mac in self.dut.gateway_macs]


class _Rewrite(Routing):
    """The limit of any router: it has no routes, and sends everything to the first gateway."""

    def start(self, cleanup: ExitStack) -> None:
        if self.dut.setup.vlan != "none":
            raise CannotRunError("it knows no VLANs")
        egress, program = self.dut.egress(self.verdict), LabProgram("rewrite", cleanup)
        program.variables().write(bytes(Ether(dst=self.dut.gateway_macs[0], src=egress.mac))[:12])
        program.add_port(0, egress.port)
        LabProgram("bare", cleanup).attach(egress.port, "pass")
        program.attach(INGRESS, "rewrite")

    def gateway_mac(self, host: Prefix) -> str:
        return self.dut.gateway_macs[0]

    def changing(self, case: Case) -> AbstractContextManager[None]:
        return nullcontext()


class Kernel(Routing):
    def start(self, cleanup: ExitStack) -> None:
        self.dut.load_routes(self.table)


class _Fib(Kernel):
    def start(self, cleanup: ExitStack) -> None:
        super().start(cleanup)
        program = LabProgram("fib", cleanup)
        for port in self.dut.ports:
            program.attach(port, "fib_forward")
            program.add_port(socket.if_nametoindex(port), port)


class _XdpForward(Kernel):
    def start(self, cleanup: ExitStack) -> None:
        tool, ports = find_tool("xdp-forward"), self.dut.ports
        super().start(cleanup)
        cleanup.callback(self.dut.namespace.batch, [f"link set {port} xdp off" for port in ports])
        # Its dispatcher would be pinned in the machine's own /sys/fs/bpf.
        run("env", "LIBXDP_SKIP_DISPATCHER=1", tool, "load", *ports)


class Hairpin(Routing, P4Forwarder):
    @property
    def _follows_linux(self) -> bool:
        return self.dut.setup.vlan == "none" or self.dut.has_vlans

    @cached_property
    def _roles(self) -> dict[str, Table]:
        manifest: Manifest = json.loads(super().build().manifest)
        return {table["role"]: table for table in manifest["tables"] if table["role"]}

    def start(self, cleanup: ExitStack) -> None:
        if not self._follows_linux:
            self.note = "this kernel has no 802.1Q, so the benchmark itself filled the tables"
        elif self._roles:
            self.dut.load_routes(self.table)
        else:
            raise HairpinError('the program does not follow Linux: give it workload = "program"')
        super().start(cleanup)

    def build(self) -> Build:
        build = super().build()
        if self._follows_linux:
            return build
        manifest = json.loads(build.manifest)
        for resource in (*manifest["tables"], *manifest["counters"]):
            resource["role"] = None
        return replace(build, manifest=json.dumps(manifest))

    def fill(self, state: State) -> None:
        if self._follows_linux:
            return
        if not {"interfaces", "next_hops"} <= self._roles.keys():
            raise CannotRunError("the program has no tables for Linux's interfaces and next hops")

        def add(role: str, key: list[int], action: str, data: dict[str, Number]) -> None:
            names = [field["name"] for field in self._roles[role]["keys"]]
            state.add(self._roles[role]["name"], dict(zip(names, key, strict=True)), action, data)

        interface: dict[str, Number] = {"mac": self.dut.ingress.mac, "link": 1, "inspects": 0}
        for vlan, is_ipv6 in product((0, lab.IN_VLAN), (0, 1)):
            add("interfaces", [socket.if_nametoindex(INGRESS), vlan, is_ipv6], "receive", interface)
        hops = dict(enumerate(self.hops(), start=1))
        for number, hop in hops.items():
            add(
                "next_hops",
                [number],
                "forward",
                {**hop, "mtu": _MTU, "redirects_on": 0, "stale": 0},
            )
        tables = {
            v: self._roles[f"routes{v}"]["name"] for v in (4, 6) if f"routes{v}" in self._roles
        }
        write_routes(tables, self.table, "via", [{"next_hop": number} for number in hops])


class _Generic(Hairpin, Generic):
    pass


class _Offloaded(Hairpin, Offloaded):
    pass


_RARE_ACTIONS = ("receive_gated", "receive_strict", "receive_loose", "spread_by")


def handwritten(router: Build) -> Build:
    """bpf/lab/router.bpf.c, which has router.p4's tables but not those for its rare checks."""
    manifest = json.loads(router.manifest)
    manifest["tables"] = [it for it in manifest["tables"] if it["role"] not in HOST_ONLY_ROLES]
    for table in manifest["tables"]:
        table["actions"] = [it for it in table["actions"] if it["name"] not in _RARE_ACTIONS]
    code = installed("lab/router.bpf.o").read_bytes().hex()
    return replace(router, manifest=json.dumps(manifest), host_object=code)


class _Handwritten(Hairpin):
    program = "router"

    def build(self) -> Build:
        return handwritten(super().build())


class _Subset(Routing, P4Forwarder):
    program = "subset_router"

    def fill(self, state: State) -> None:
        write_routes({4: "routes4", 6: "routes6"}, self.table, "forward", self.hops())


class _P4c(_Subset):
    toolchain = Toolchain(backend=Backend.P4C_EBPF)


ROUTER = Workload(
    to_hosts,
    Replay.routed,
    {
        "kernel": Kernel,
        "fib": _Fib,
        "xdp-forward": _XdpForward,
        "p4c": _P4c,
        "subset": _Subset,
        "generic": _Generic,
        "hairpin": Hairpin,
        "handwritten": _Handwritten,
        "offloaded": _Offloaded,
        "rewrite": _Rewrite,
        "redirect": Redirect,
    },
    usual=["kernel", "fib", "hairpin"],
    baseline="fib",
)
