"""What short connections cost a gateway, whose fast path cannot help them."""

import time
from collections.abc import Iterator
from dataclasses import replace

from scapy.layers.inet import TCP

from hairpin_p4.errors import HairpinError

from .. import conntrack
from ..flows import Flows, FlowStream
from ..generators.base import Deployment
from ..generators.bursts import send_burst
from ..generators.checking import check_output
from ..harness import Harness, Point
from ..testbeds.cpus import process_seconds
from ..testbeds.dut import Dut
from ..workloads.gateway import Gateway
from .base import Figure, Kind

_CHECKED_CONNECTIONS = 8
_TRIES = 20
# A lookup removes the expired entries that it passes, which counts as the packet's time.
_LEAST_COLLECTED = 0.8
_PAYLOAD = bytes(6)
# Whether each is the server's, its flags and its payload.
_SEGMENTS = (
    (False, "S", b""),
    (True, "SA", b""),
    (False, "A", b""),
    (False, "PA", _PAYLOAD),
    (True, "PA", _PAYLOAD),
    (False, "FA", b""),
    (True, "FA", b""),
    (False, "A", b""),
)

_Step = tuple[Dut, FlowStream]


def _measure(harness: Harness, point: Point) -> Iterator[Figure]:
    experiment = point.experiment.model_copy(update={"workload": "gateway"})
    deployment, count = harness.deployment(replace(point, experiment=experiment)), point.case.flows
    gateway = deployment.forwarder
    assert isinstance(gateway, Gateway)
    conntrack.require_room(router := gateway.dut.namespace, count)
    router.sysctl("net/netfilter/nf_conntrack_tcp_timeout_time_wait", 0)
    steps = harness.kept(point, lambda _: _checked_steps(harness, point, gateway))
    trials = (_trial(harness, gateway, steps, count) for _ in range(_TRIES))
    if not (spent := next(filter(None, trials), None)):
        raise HairpinError("conntrack's entries did not expire when their connections closed")
    yield Figure("new connections", "a second", count / sum(spent.values()))
    for part, seconds in spent.items():
        yield Figure(f"CPU time of the {part}", "µs a connection", seconds / count * 1e6)


def _trial(
    harness: Harness, gateway: Gateway, steps: list[_Step], count: int
) -> dict[str, float] | None:
    """The CPU seconds of each part; or None if the kernel's collector did some of the work."""

    def cpu_seconds() -> dict[str, float]:
        return {
            "packets": gateway.dut.cpu_seconds() + gateway.outside.cpu_seconds(),
            "daemon": process_seconds(gateway.pid) if gateway.pid else 0,
        }

    gateway.close_flows()
    router, before = gateway.dut.namespace, cpu_seconds()
    for dut, stream in steps:
        send_burst(harness.tester, gateway, dut, stream, count)
    # Ending an entry is part of its cost, and sends an event if anyone listens.
    expired, start = conntrack.count_entries(router), time.thread_time()
    conntrack.collect_expired(router)
    removal = time.thread_time() - start
    if expired < _LEAST_COLLECTED * count or gateway.has_flows():
        return None
    spent = {part: seconds - before[part] for part, seconds in cpu_seconds().items()}
    return spent | {"removal": removal}


def _checked_steps(harness: Harness, point: Point, gateway: Gateway) -> list[_Step]:
    """Each is one segment of every connection."""
    flows = Flows(harness.inputs.routes.hosts(point.case), point.case.flows)
    steps = list(_steps(gateway, flows))
    gateway.close_flows()
    for dut, stream in steps:
        sample = stream.sample(min(_CHECKED_CONNECTIONS, flows.count))
        check_output(harness.generator(point), Deployment(dut, gateway), sample)
    return steps


def _steps(gateway: Gateway, flows: Flows) -> Iterator[_Step]:
    sequence = {False: 1000, True: 5000}
    for is_reply, flags, payload in _SEGMENTS:
        acknowledged = sequence[not is_reply] if "A" in flags else 0
        segment = TCP(flags=flags, seq=sequence[is_reply], ack=acknowledged) / payload
        sequence[is_reply] += len(payload) + ("S" in flags or "F" in flags)
        dut, stream = (
            (gateway.outside, flows.replies) if is_reply else (gateway.dut, flows.requests)
        )
        yield dut, stream(flows.frame(dut.ingress.mac, segment))


NEW_CONNECTIONS = Kind(
    _measure,
    "The forwarders are gateways with masquerade and a stateful firewall, whose output was first "
    "compared with what it should be. Each flow is a TCP connection of eight packets, which "
    "opens, carries a request and a response, and closes. All connections take each step "
    "together, and their entries in conntrack then expire at once. The figure is the number of "
    "connections for each second of CPU time. That counts the threads that serve both ports, the "
    "removal of the entries, and any daemon.",
    ranked="a second",
    only="hairpin",
    peers=["nftables"],
    keys=("family", "table", "destinations", "flows"),
)
