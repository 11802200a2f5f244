"""The benchmarks' lab: one router with one table, and an ingress port for each forwarder.

So forwarders take turns with no reloading in between, and all meet the same FIB.

    tester  to-kernel ---- kernel  router
            to-fib ------- fib
            to-hairpin --- hairpin
            sink --------- out
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

from hairpin_daemon import client
from hairpin_offload.prefixes import Prefix

from . import lab
from .libbpf import LabProgram
from .namespaces import End, Namespace, connect, temporary_namespaces

FORWARDERS = ("kernel", "fib", "hairpin")
EGRESS, SINK = "out", "sink"
EGRESS_NETWORK = 0
GATEWAYS = range(2, 10)


@dataclass(frozen=True)
class Testbed:
    router: Namespace
    tester: Namespace
    cleanup: ExitStack

    @staticmethod
    def feed(forwarder: str) -> str:
        """The tester's end of a forwarder's ingress."""
        return f"to-{forwarder}"

    @staticmethod
    def router_mac(forwarder: str) -> str:
        return lab.mac(_network(forwarder), lab.ROUTER_HOST)

    @staticmethod
    def route_commands(prefixes: list[Prefix]) -> Iterator[str]:
        return lab.route_commands(prefixes, EGRESS_NETWORK, GATEWAYS)

    def start_fib(self) -> None:
        with self.router.entered():
            program = LabProgram("fib", self.cleanup)
            program.add_port(EGRESS)
            program.attach("fib", "fib_forward")

    def start_hairpin(self, program: str) -> client.Report:
        with self.router.entered():
            options = client.Options(program=program, mode=client.Mode.NATIVE)
            return client.up(["hairpin", EGRESS], options)


@contextmanager
def testbed() -> Iterator[Testbed]:
    client.require_root("hairpin bench")
    with temporary_namespaces("router", "tester") as (router, tester), ExitStack() as cleanup:
        router.forward()
        tester.sysctl("net/ipv6/conf/default/disable_ipv6", 1)
        cables = [(EGRESS, SINK, EGRESS_NETWORK)]
        cables += [(name, Testbed.feed(name), _network(name)) for name in FORWARDERS]
        for port, far_end, network in cables:
            near = End(router, port, lab.mac(network, lab.ROUTER_HOST))
            connect(near, End(tester, far_end, lab.mac(network, 255)))
            lab.add_addresses(router, port, network, lab.ROUTER_HOST)
        lab.add_neighbours(router, EGRESS, EGRESS_NETWORK, GATEWAYS)
        yield Testbed(router, tester, cleanup)


def _network(forwarder: str) -> int:
    return 1 + FORWARDERS.index(forwarder)
