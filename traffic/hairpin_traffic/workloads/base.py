"""A workload is a task, such as routing. Each of its forwarders is one implementation of it."""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from scapy.packet import Packet

from hairpin_control.state import State, running
from hairpin_daemon import client
from hairpin_daemon.build import Build, build_loadable
from hairpin_daemon.drivers import driver_of
from hairpin_offload.prefixes import Prefix
from hairpin_p4.targets.profiles import Card
from hairpin_p4.toolchain import OWN, Toolchain

from ..capture_streams import Replay
from ..captures import Capture
from ..cases import CannotRunError, Case
from ..lookups.rules import Rules
from ..route_list import RouteList
from ..streams import Addresses, Stream, udp_stream
from ..testbeds.dut import INGRESS, Dut, Verdict

# The daemon may wait long for a CPU here, above all under emulation.
_WATCHDOG_SECONDS = 60

Send = Callable[[Dut, Stream, int], None]
"""Sends so many frames into a DUT's ingress, and raises unless all of them come out."""


@dataclass
class Inputs:
    """The files that a scenario names, read and compiled once for all its forwarders."""

    routes: RouteList
    program: str
    entries: Path | None = None
    defines: tuple[str, ...] = ()
    """For `program`, and not for those that a workload brings."""
    capture: Capture | None = None
    rule_files: dict[str, Rules] = field(default_factory=dict)
    builds: dict[object, Build] = field(default_factory=dict)

    def build(self, program: str, toolchain: Toolchain = OWN, card: Card | None = None) -> Build:
        if program == self.program:
            toolchain = replace(toolchain, defines=self.defines)
        if (key := (program, toolchain, card)) not in self.builds:
            self.builds[key] = build_loadable(*key)
        return self.builds[key]


class Forwarder:
    """Its methods are called inside its DUT's namespace."""

    verdict = Verdict.REDIRECT
    note: str | None = None
    """For the report."""
    has_cache = False
    is_process = False
    originates = False
    """Whether it sends packets of its own, and is given none."""
    has_other_verdicts = False
    """Whether some of the current stream's packets may rightly not get its `verdict`."""
    pid: int | None = None

    def __init__(self, dut: Dut, inputs: Inputs) -> None:
        self.dut, self.inputs = dut, inputs

    def start(self, cleanup: ExitStack) -> None:
        pass

    def prepare(self, case: Case, stream: Stream) -> None:
        """Before each trial."""

    def open_flows(self, stream: Stream, send: Send) -> None:
        """Likewise, for a forwarder that must have seen each flow begin."""

    def forwards(self, frame: bytes) -> bool:
        """Whether the frame should come out of the port that its verdict leads to."""
        return self.verdict is not Verdict.DROP

    def expected(self, sent: Packet, got: Packet) -> Packet:
        """What should come out. `got` may settle only what the forwarder is free to choose."""
        raise NotImplementedError

    def counts(self) -> Counter[str]:
        """Packets by tier, and as "consumed" those that it handles and does not forward."""
        return Counter()

    @contextmanager
    def awake(self) -> Iterator[None]:
        """For a process that would take a CPU even between its trials."""
        yield

    def changing(self, case: Case) -> AbstractContextManager[None]:
        """Meanwhile, its routes change as often as the case says."""
        return nullcontext()


class P4Forwarder(Forwarder):
    """A P4 program, run by the daemon."""

    program: str | None = None
    """By default, the scenario's."""
    mode = client.Mode.NATIVE
    toolchain = OWN

    def start(self, cleanup: ExitStack) -> None:
        if self.mode is client.Mode.OFFLOAD and not (driver := driver_of(INGRESS)).is_nfp:
            raise CannotRunError(f"it needs a Netronome card, and the driver is {driver.name}")
        build = self.build()
        cleanup.callback(self._stop)
        client.up(self.dut.ports, self.options(), build)
        self.fill(running())

    def options(self) -> client.Options:
        return client.Options(
            program=self.program or self.inputs.program,
            mode=self.mode,
            watchdog_seconds=_WATCHDOG_SECONDS,
        )

    def build(self) -> Build:
        card = None
        if self.mode is client.Mode.OFFLOAD:
            card = Card(cache_size=self.dut.setup.cache_size, ports=len(self.dut.ports))
        return self.inputs.build(self.program or self.inputs.program, self.toolchain, card)

    def fill(self, state: State) -> None:
        pass

    def counts(self) -> Counter[str]:
        counts: Counter[str] = Counter()
        for row in client.request("stats")["counters"]:
            counts[row["tier"]] += row["packets"]
            counts["consumed"] += row["packets"] * self.consumes(row["reason"])
        return counts

    def consumes(self, reason: str) -> bool:
        """Whether a packet that `hairpin stats` counts so was handled, and not forwarded."""
        return reason == "drop"

    def _stop(self) -> None:
        with self.dut.namespace.entered(), suppress(client.NotRunningError):
            client.down()


class Generic(P4Forwarder):
    mode = client.Mode.GENERIC


class Offloaded(P4Forwarder):
    mode = client.Mode.OFFLOAD
    has_cache = True

    def counts(self) -> Counter[str]:
        """Also the daemon's messages, and the work that a virtual card has done."""
        shown = self.dut.namespace.run("ethtool", "-S", INGRESS)
        found = re.findall(r"^\s*(packets|instructions|lookups): (\d+)$", shown, re.MULTILINE)
        work = Counter({name: int(number) for name, number in found})
        work["messages"] = client.request("status")["ports"][0]["card"]["messages"]
        return super().counts() + work


class NftablesForwarder(Forwarder):
    """Linux, with rules in a table named bench. A counter named consumed counts what they drop."""

    def rules(self) -> str:
        raise NotImplementedError

    def start(self, cleanup: ExitStack) -> None:
        router = self.dut.namespace
        router.run("nft", "--file", "-", stdin=self.rules())
        cleanup.callback(router.run, "nft", "flush", "ruleset")

    def counts(self) -> Counter[str]:
        listed = json.loads(self.dut.namespace.run("nft", "--json", "list", "counters"))["nftables"]
        counters = (item["counter"] for item in listed if "counter" in item)
        return Counter({counter["name"]: counter["packets"] for counter in counters})


@dataclass(frozen=True)
class Workload:
    """`addresses` makes synthetic packets' addresses of a sequence of hosts.

    `replay` makes its stream of a capture, if it takes any traffic. Ratios are to the `baseline`.
    """

    addresses: Callable[[Sequence[Prefix], Case], Addresses]
    replay: Callable[[Replay], Stream] | None
    forwarders: dict[str, type[Forwarder]]
    usual: list[str]
    baseline: str

    def stream(
        self, inputs: Inputs, case: Case, family: int | None, mac: str, *, is_timed: bool = False
    ) -> Stream:
        """Its traffic to the port that has `mac`. `family` is the case's, if that was given."""
        if inputs.capture and self.replay:
            return self.replay(Replay(inputs.capture, inputs.routes, case, family, mac, is_timed))
        addresses = self.addresses(inputs.routes.sequence(case), case)
        return udp_stream(case, mac, addresses, is_timed=is_timed)


def to_hosts(hosts: Sequence[Prefix], case: Case) -> Addresses:
    return {"dst": hosts}
