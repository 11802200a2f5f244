"""The forwarding benchmark: the kernel, the FIB helper and Hairpin, side by side."""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from scapy.layers.inet import UDP
from scapy.layers.l2 import Ether

from hairpin_daemon import client
from hairpin_offload.prefixes import Prefix, pick_destinations
from hairpin_p4.errors import HairpinError

from . import lab
from .closed_loop import ClosedLoop
from .frames import FRAME_BYTES, frames_to
from .results import Results, Row
from .sockets import packet_socket
from .testbed import FORWARDERS, SINK, Testbed, testbed

Progress = Callable[[str], None]

_CHECKED_PACKETS = 200
_WARM_UP_PACKETS = 100_000
_TRIAL_SECONDS = 0.2


@dataclass(frozen=True)
class _Case:
    traffic: str
    forwarder: str


def measure_forwarding(
    prefixes: list[Prefix], program: str, destinations: int, rounds: int, progress: Progress
) -> Results:
    prefixes = lab.outside_lab(prefixes)
    traffic = {}
    for version in (4, 6):
        its = [prefix for prefix in prefixes if prefix.version == version]
        if hosts := lab.outside_lab(pick_destinations(its, destinations)):
            traffic[f"IPv{version}"] = hosts
    if not traffic:
        raise HairpinError("no prefix in the list has addresses that a router forwards to")
    rates, others = compare_forwarders(prefixes, program, traffic, rounds, progress)
    settings = {
        "program": program,
        "ipv4_routes": sum(prefix.version == 4 for prefix in prefixes),
        "ipv6_routes": sum(prefix.version == 6 for prefix in prefixes),
        "destinations": destinations,
        "frame_bytes": FRAME_BYTES,
        "rounds": rounds,
    }
    return Results("forwarding", settings, rates + others)


def compare_forwarders(
    prefixes: list[Prefix],
    program: str,
    traffic: dict[str, list[Prefix]],
    rounds: int,
    progress: Progress,
) -> tuple[list[Row], list[Row]]:
    """The rate of each forwarder on each list of destinations; and what else was learnt."""
    with testbed() as bed:
        frames = {
            _Case(name, forwarder): frames_to(bed.router_mac(forwarder), hosts)
            for name, hosts in traffic.items()
            for forwarder in FORWARDERS
        }
        progress(f"Loading {len(prefixes):,} routes into Linux")
        bed.router.batch(bed.route_commands(prefixes))
        progress("Compiling the program and filling its tables")
        bed.start_fib()
        start = time.monotonic()
        status = bed.start_hairpin(program)
        costs = _start_up_rows(time.monotonic() - start, status["pid"])

        progress("Checking that packets come out as Linux sends them")
        _check_output(bed, frames)
        loop = ClosedLoop(bed)
        progress("Warming up")
        budgets = {
            case: int(loop.run(case.forwarder, its, _WARM_UP_PACKETS).mpps * 1e6 * _TRIAL_SECONDS)
            for case, its in frames.items()
        }
        rates: dict[_Case, list[float]] = {case: [] for case in frames}
        for number in range(rounds):
            progress(f"Measuring: round {number + 1} of {rounds}")
            # Back and forth, so that a drift in the machine's speed favours nobody.
            for case in list(frames)[:: -1 if number % 2 else 1]:
                rates[case].append(loop.run(case.forwarder, frames[case], budgets[case]).mpps)
        with bed.router.entered():
            counters = client.request("stats")["counters"]

    fast = sum(row["packets"] for row in counters if row["tier"] == "xdp")
    share = 100 * fast / sum(row["packets"] for row in counters)
    return _rate_rows(rates), [Row("hairpin: finished in P4", "%", [share]), *costs]


def _check_output(bed: Testbed, frames: dict[_Case, list[bytes]]) -> None:
    """No figure counts unless the forwarder's bytes are the kernel's."""
    outputs = {case: _pass_through(bed, case.forwarder, its) for case, its in frames.items()}
    for case, found in outputs.items():
        for ours, linux in zip(found, outputs[_Case(case.traffic, "kernel")], strict=True):
            if ours != linux:
                raise HairpinError(
                    f"the {case.forwarder} forwarder does not send what Linux does\n"
                    f"  Linux: {Ether(linux).command()}\n"
                    f"  {case.forwarder}: {Ether(ours).command()}"
                )


def _pass_through(bed: Testbed, forwarder: str, frames: list[bytes]) -> list[bytes]:
    caught = []
    with (
        packet_socket(bed.tester, bed.feed(forwarder), listens=False) as sender,
        packet_socket(bed.tester, SINK) as receiver,
        suppress(TimeoutError),
    ):
        receiver.settimeout(2)
        for frame in frames[:_CHECKED_PACKETS]:
            sender.send(frame)
            while UDP not in Ether(output := receiver.recv(2048)):
                continue  # the router's own multicast reports
            caught.append(output)
    if len(caught) < len(frames[:_CHECKED_PACKETS]):
        lost = Ether(frames[len(caught)]).summary()
        raise HairpinError(f"the {forwarder} forwarder did not forward {lost}")
    return caught


def _rate_rows(rates: dict[_Case, list[float]]) -> list[Row]:
    rows = []
    for case, samples in rates.items():
        # Round by round: the machine's speed can change by half within a run.
        pairs = zip(samples, rates[_Case(case.traffic, "fib")], strict=True)
        ratio = median(rate / baseline for rate, baseline in pairs)
        name = f"{case.traffic} {case.forwarder}"
        rows.append(Row(name, "Mpps per CPU", samples, times_fib=ratio))
    return rows


def _start_up_rows(seconds: float, pid: int) -> list[Row]:
    def fields(path: Path) -> dict[str, str]:
        return dict(line.split(":", 1) for line in path.read_text().splitlines() if ":" in line)

    descriptors = [fields(path) for path in Path(f"/proc/{pid}/fdinfo").iterdir()]
    maps = {each["map_id"]: int(each["memlock"]) for each in descriptors if "map_id" in each}
    peak = int(fields(Path(f"/proc/{pid}/status"))["VmHWM"].split()[0])
    return [
        Row("hairpin: compile, load and fill", "s", [seconds]),
        Row("hairpin: BPF maps", "MiB", [sum(maps.values()) / 2**20]),
        Row("hairpin: daemon's peak memory", "MiB", [peak / 2**10]),
    ]
