"""The test harness: it joins a testbed, forwarders and generators, and runs single trials."""

import os
from collections import Counter
from collections.abc import Callable, Hashable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TypeVar, cast

from hairpin_p4.errors import HairpinError

from .capture_streams import CaptureStream
from .cases import CannotRunError, Case
from .generators.base import Deployment, Generator, Load, TrialResult
from .generators.bursts import send_burst
from .generators.checking import CHECKED_PACKETS, ScapyGenerator, check_output
from .generators.closed_loop import ClosedLoop
from .generators.open_loop import OpenLoop
from .generators.tester import Tester
from .generators.trex.generator import Trex
from .generators.trex.rpc import Session
from .generators.trex.server import PORTS, start_server
from .namespaces import Cleanup, temporary_namespaces
from .scenario import Experiment, Scenario
from .scenario import Trex as TrexSettings
from .streams import Stream
from .testbeds.dut import Dut, Verdict
from .testbeds.nics import require_unused
from .testbeds.physical import PhysicalTestbed, has_carrier, usual_order, wait_for_carrier
from .testbeds.veths import VethTestbed
from .workloads import WORKLOADS
from .workloads.base import Inputs

_WARM_UP_SECONDS = 0.05
_BUSY = 0.8

_Kept = TypeVar("_Kept")


@dataclass(frozen=True, eq=False)
class Point:
    """One forwarder, in one case of an experiment."""

    experiment: Experiment
    case: Case
    forwarder: str


class Harness:
    def __init__(self, scenario: Scenario, inputs: Inputs, cleanup: ExitStack) -> None:
        self.scenario, self.inputs = scenario, inputs
        self.log: list[tuple[Point, Load, TrialResult]] = []
        self.notes: dict[str, None] = {}
        self.versions: dict[str, str] = {}
        self._generators: dict[str, Generator] = {}
        self._duts: dict[object, Dut] = {}
        self._deployments: dict[object, Deployment] = {}
        self._streams: dict[object, Stream] = {}
        self._growths: dict[tuple[Deployment, Stream], int] = {}
        self._kept: dict[Hashable, object] = {}
        self._far_end_has_carrier: Callable[[str], bool]

        allowed = sorted(os.sched_getaffinity(0))
        if missing := {*(scenario.cpus or ())} - {*allowed}:
            raise HairpinError(f"the scenario names CPU {min(missing)}, which is not ours to use")
        ports = scenario.testbed.ports if scenario.testbed else []
        self.cpus = cpus = scenario.cpus or usual_order(allowed, ports)
        self.testbed = (
            self._with_trex(scenario.trex, cpus, cleanup)
            if scenario.trex
            else self._with_tester(cpus, cleanup)
        )
        self._dut_cleanup = cleanup.enter_context(Cleanup())
        self._deployment_cleanup = cleanup.enter_context(Cleanup())
        self._kept_cleanup = cleanup.enter_context(Cleanup())

    @property
    def is_virtual(self) -> bool:
        return any(driver.is_virtual_card for driver in self.testbed.nics.values())

    def generator_name(self, experiment: Experiment) -> str:
        if self.scenario.trex:
            return "trex"
        forwarders = WORKLOADS[experiment.workload].forwarders.values()
        finds_capacity = experiment.kind in ("rate", "flame", "virtual-card")
        can_loop = self.testbed.is_lab and not any(forwarder.is_process for forwarder in forwarders)
        return experiment.generator or (
            "closed-loop" if finds_capacity and can_loop else "open-loop"
        )

    def dut(self, point: Point) -> Dut:
        """Where the point's forwarder runs, or would."""
        key = self._deployment_key(point) if self.testbed.is_lab else point.case.setup
        if key not in self._duts:
            if not self.testbed.is_lab:
                self._stop_deployments()
                self._duts.clear()
                self._dut_cleanup.close()
            with Cleanup() as cleanup:
                dut = self.testbed.build(point.case.setup, cleanup)
                dut.configure()
                if self.inputs.capture:  # whose frames may be addressed to anyone
                    dut.namespace.ip(f"link set dev {dut.ingress.port} promisc on")
                dut.cleanup = self._dut_cleanup.enter_context(cleanup.pop_all())
            self._duts[key] = dut
        return self._duts[key]

    def empty_dut(self, point: Point) -> Dut:
        """For an experiment that starts the daemon itself."""
        if not self.testbed.is_lab:
            self._stop_deployments()
        return self.dut(replace(point, forwarder=point.experiment.kind))

    def kept(self, key: Hashable, make: Callable[[ExitStack], _Kept]) -> _Kept:
        """What an experiment makes once for all its rounds. It is cleaned up when the run ends."""
        if key not in self._kept:
            with Cleanup() as cleanup:
                self._kept[key] = make(cleanup)
                self._kept_cleanup.enter_context(cleanup.pop_all())
        return cast(_Kept, self._kept[key])

    def deployment(self, point: Point) -> Deployment:
        if (key := self._deployment_key(point)) not in self._deployments:
            if not self.testbed.is_lab:
                self._stop_deployments()
            dut = self.dut(point)
            forwarder = WORKLOADS[point.experiment.workload].forwarders[point.forwarder](
                dut, self.inputs
            )
            with Cleanup() as cleanup, dut.namespace.entered():
                forwarder.start(cleanup)
                self._deployment_cleanup.enter_context(cleanup.pop_all())
            wait_for_carrier(dut, self._far_end_has_carrier)
            self._deployments[key] = Deployment(dut, forwarder)
        return self._deployments[key]

    def stream(self, point: Point, *, is_timed: bool = False) -> Stream:
        workload, case = point.experiment.workload, replace(point.case, rate=None, load=None)
        mac = self.deployment(point).dut.ingress.mac
        family = case.family if point.experiment.family else None
        if (key := (workload, case, family, mac, is_timed)) not in self._streams:
            self._streams[key] = WORKLOADS[workload].stream(
                self.inputs, case, family, mac, is_timed=is_timed
            )
        return self._streams[key]

    def ready(self, point: Point, *, is_timed: bool = False) -> tuple[Deployment, Stream]:
        """The forwarder is running, has been found right, and is warm."""
        deployment, stream = self.deployment(point), self.stream(point, is_timed=is_timed)
        with deployment.dut.namespace.entered():
            deployment.forwarder.prepare(point.case, stream)
        deployment.forwarder.open_flows(
            stream, lambda *burst: send_burst(self.tester, deployment.forwarder, *burst)
        )
        if (deployment, stream) not in self._growths:
            deployment.growth = self.check(point, stream)
            has_cache = deployment.forwarder.has_cache
            seconds = point.experiment.cache_warm_up if has_cache else _WARM_UP_SECONDS
            self._run(point, stream, Load(seconds, point.case.rate))
            self._growths[deployment, stream] = (
                self.check(point, stream) if has_cache else deployment.growth
            )
        deployment.growth = self._growths[deployment, stream]
        return deployment, stream

    def note(self, stream: Stream) -> None:
        """Have the report describe a stream that a figure rests on."""
        if isinstance(stream, CaptureStream):
            self.notes[stream.note] = None

    def check(self, point: Point, stream: Stream) -> int:
        """Returns the bytes by which the forwarder's frames grow."""
        deployment, before = self.deployment(point), self.counts(point)
        with deployment.forwarder.awake(), deployment.dut.pinned():
            _, growth = check_output(
                self.generator(point), deployment, stream.sample(CHECKED_PACKETS)
            )
        consumed = (self.counts(point) - before)["consumed"]
        if deployment.forwarder.verdict is Verdict.DROP and consumed < CHECKED_PACKETS:
            raise HairpinError(f"it took only {consumed} of {CHECKED_PACKETS} packets")
        return growth

    def trial(self, point: Point, load: Load) -> TrialResult:
        _, stream = self.ready(point, is_timed=load.is_timed)
        if seconds := point.experiment.warm_up:
            self._run(point, stream, replace(load, seconds=seconds))
        result = self._run(point, stream, load)
        if result.received > result.sent > 0 and isinstance(self.generator(point), OpenLoop):
            # A thread that was kept from its CPU can deliver the last trial's packets in this one.
            result = self._run(point, stream, load)
        self.note(stream)
        self.log.append((point, load, result))
        return result

    def generator(self, point: Point) -> Generator:
        name = self.generator_name(point.experiment)
        if name == "closed-loop" and not self.testbed.is_lab:
            raise CannotRunError("the closed loop runs only in the lab")
        return self._generators[name]

    def counts(self, point: Point) -> Counter[str]:
        deployment = self.deployment(point)
        with deployment.dut.namespace.entered():
            return deployment.forwarder.counts()

    def _run(self, point: Point, stream: Stream, load: Load) -> TrialResult:
        deployment, before = self.deployment(point), self.counts(point)
        transmitted = deployment.dut.transmitted(deployment.egress)
        if deployment.forwarder.originates:
            load = replace(load, rate=0)
        forwarder = deployment.forwarder
        with forwarder.awake(), forwarder.changing(point.case), deployment.dut.pinned():
            result = self.generator(point).run(deployment, stream, load)
        deployment.position += result.sent
        counts = self.counts(point) - before
        received = result.received
        # The forwarder counts the far end's own multicast too.
        if forwarder.verdict is Verdict.DROP:
            received = min(counts["consumed"], result.sent)
        elif forwarder.has_other_verdicts:
            received += min(counts["consumed"], max(result.sent - received, 0))
        transmitted = deployment.dut.transmitted(deployment.egress) - transmitted
        is_idle = result.cpu_seconds < _BUSY * result.seconds * point.case.cores
        return replace(
            result,
            counts=counts,
            received=received,
            transmitted=transmitted,
            had_time_left=bool(deployment.dut.napi_threads) and is_idle,
        )

    def _deployment_key(self, point: Point) -> object:
        return point.experiment.workload, point.forwarder, point.case.setup

    def _stop_deployments(self) -> None:
        self._deployments.clear()
        self._deployment_cleanup.close()

    def _with_tester(self, cpus: list[int], cleanup: ExitStack) -> VethTestbed | PhysicalTestbed:
        (namespace,) = cleanup.enter_context(temporary_namespaces("tester"))
        testbed: VethTestbed | PhysicalTestbed = VethTestbed(cpus, namespace)
        if physical := self.scenario.testbed:
            testbed = PhysicalTestbed(
                cpus, physical.ports, dict.fromkeys(physical.peers or ()), namespace
            )
        self._far_end_has_carrier = partial(has_carrier, namespace)
        self.tester = tester = Tester(namespace, cleanup)
        self._generators = {
            "closed-loop": ClosedLoop(tester),
            "open-loop": OpenLoop(tester),
            "scapy": ScapyGenerator(tester),
        }
        return testbed

    def _with_trex(
        self, trex: TrexSettings, cpus: list[int], cleanup: ExitStack
    ) -> PhysicalTestbed:
        home = None
        if trex.server and (testbed := self.scenario.testbed):
            ports, far_ports = testbed.ports, trex.ports
            for port in ports:
                require_unused(port)
            session = Session(trex.server, trex.rpc_port, far_ports, cleanup)
        else:
            ports, far_ports = PORTS, list(range(len(PORTS)))
            home, session = start_server(Path(trex.folder or ""), cpus[0], cleanup)
        if self.inputs.capture:
            for far_port in far_ports:
                session.make_promiscuous(far_port, cleanup)
        self._generators, self.versions["trex"] = {"trex": Trex(session)}, session.version
        self._far_end_has_carrier = lambda port: session.status(int(port))["attr"]["link"]["up"]
        macs = {
            str(at): session.status(at)["attr"]["layer_cfg"]["ether"]["src"] for at in far_ports
        }
        if home:
            cleanup.enter_context(home.entered())
        return PhysicalTestbed(cpus, ports, macs, None)
