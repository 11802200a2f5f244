"""The offload benchmark: the kernel, native XDP and the card, on the same Zipf traffic."""

import pickle
import sys
from bisect import bisect_left
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np

from hairpin_daemon.build import build_program
from hairpin_daemon.client import Options
from hairpin_daemon.drivers import driver_of
from hairpin_daemon.tools import ip_json
from hairpin_offload.prefixes import Prefix, pick_destinations
from hairpin_offload.study import Settings, study, traces
from hairpin_offload.virtual_card import machine_with_card
from hairpin_offload.vm import SHARED
from hairpin_p4.errors import HairpinError

from . import closed_loop, lab, trunk
from .forwarding import Progress, compare_forwarders
from .frames import frames_to, with_tag
from .results import Capacity, Results, Row
from .trunk import Plan, Trial

_EXPONENT = 1.0
# What software emulation can keep up with, and for how long.
_VIRTUAL_RATE, _VIRTUAL_SECONDS = 4000, 15
_VM_SECONDS = 1800
_CARD_WARM_UP_SECONDS, _CARD_TRIAL_SECONDS = 60, 0.5
# A forwarder that returns this much of the flood was not at its limit.
_KEPT_UP = 0.99
_BLOCK_LENGTHS = {4: 24, 6: 48}


@dataclass(frozen=True)
class Cable:
    """A card's port, and the interface of this machine that is cabled to it."""

    port: str
    peer: str

    def check(self) -> None:
        for name in (self.port, self.peer):
            if not (links := [each for each in ip_json("address") if each["ifname"] == name]):
                raise HairpinError(f"there is no interface {name} in this network namespace")
            if "master" in links[0] or any(at["scope"] != "link" for at in links[0]["addr_info"]):
                raise HairpinError(f"{name} is in use: the benchmark would remove its settings")
        if not (driver := driver_of(self.port)).is_nfp:
            raise HairpinError(f"{self.port} has the {driver.name} driver, and only nfp offloads")


def measure_offload(
    prefixes: list[Prefix],
    options: Options,
    destinations: int,
    rounds: int,
    cable: Cable | None,
    progress: Progress,
) -> Results:
    """With no cable, on the virtual card."""
    if cable:
        cable.check()
    is_virtual = not cable or driver_of(cable.port).is_virtual_card
    prefixes = lab.outside_lab(prefixes)
    hosts = lab.outside_lab(pick_destinations(prefixes, destinations))
    packets = 2 * _VIRTUAL_RATE * _VIRTUAL_SECONDS if is_virtual else trunk.MAX_SEQUENCE
    order = traces.zipf_trace(hosts, packets, _EXPONENT, _VIRTUAL_RATE).packets

    progress("Compiling the program for the card and for the host")
    build = build_program(options.program, options.toolchain, options.card)
    frames = frames_to(lab.mac(trunk.IN, lab.ROUTER_HOST), hosts)
    routes = routes_that_matter(prefixes, hosts) if is_virtual else prefixes
    plan = Plan(
        options=options,
        build=build,
        route_commands=list(lab.route_commands(routes, trunk.OUT, trunk.GATEWAYS)),
        frames=[with_tag(frame, trunk.IN) for frame in frames],
        sequence=order.astype(np.uint16).tobytes(),
        rate=_VIRTUAL_RATE if is_virtual else None,
        cache_warm_up_seconds=_VIRTUAL_SECONDS if is_virtual else _CARD_WARM_UP_SECONDS,
        trial_seconds=_VIRTUAL_SECONDS if is_virtual else _CARD_TRIAL_SECONDS,
        trials=1 if is_virtual else rounds,
    )
    trials = (
        trunk.run_plan(plan, cable.port, cable.peer, progress) if cable else _in_vm(plan, progress)
    )
    settings: dict[str, object] = {
        "program": str(options.program),
        "card": "virtual" if is_virtual else driver_of(cable.port if cable else "").firmware,
        "routes": len(prefixes),
        "traffic": f"synthetic Zipf, exponent {_EXPONENT:g}, VLAN to VLAN",
        "destinations": len(hosts),
        "cache_size": options.card.cache_size,
        "message_budget": options.card_messages,
    }
    if not is_virtual:
        rows = throughput_rows(trials) + _share_rows(trials["offloaded"], "measured")
        return Results("offload", settings, rows)

    rows = _virtual_rows(trials) + _study_rows(prefixes, hosts, trials["offloaded"][0], options)
    if cable:  # inside the virtual machine, where no speed means anything
        return Results("offload", settings, rows)
    traffic = {"host on veth:": [hosts[at] for at in order[: closed_loop.MAX_FRAMES]]}
    rates, _costs = compare_forwarders(prefixes, str(options.program), traffic, rounds, progress)
    kernel, _, native = (replace(each, times_fib=None) for each in rates)
    on_host = 1 - _share(trials["offloaded"][0])
    capacity = Capacity(median(kernel.samples), median(native.samples), on_host)
    return Results("offload", settings, [*rows, kernel, native, *capacity.rows()], capacity)


def routes_that_matter(prefixes: list[Prefix], hosts: list[Prefix]) -> list[Prefix]:
    """Those that overlap a host's block. The rest make no difference to this traffic."""
    blocks = (host._replace(length=_BLOCK_LENGTHS[host.version]) for host in hosts)
    ends = sorted(
        {(each.version, each.address | each.host_mask, each.host_mask) for each in blocks}
    )

    def overlaps(prefix: Prefix) -> bool:
        at = bisect_left(ends, (prefix.version, prefix.address))
        if at == len(ends):
            return False
        version, end, size = ends[at]
        return version == prefix.version and end - size <= prefix.address | prefix.host_mask

    return list(filter(overlaps, prefixes))


def throughput_rows(trials: dict[str, list[Trial]]) -> list[Row]:
    rows = []
    for name, its in trials.items():
        kept_up = median(each.received / each.sent for each in its) >= _KEPT_UP
        label = f"{name} (at least: the generator was the limit)" if kept_up else name
        rows.append(Row(label, "Mpps", [each.received / each.seconds / 1e6 for each in its]))
    return rows


def _in_vm(plan: Plan, progress: Progress) -> dict[str, list[Trial]]:
    machine = machine_with_card(progress)
    progress("Forwarding from VLAN to VLAN on the virtual card, which takes a minute or two")
    with TemporaryDirectory() as shared:
        Path(shared, "exchange").write_bytes(pickle.dumps(plan))
        code = f"from {trunk.__name__} import serve_guest; serve_guest()"
        command = [sys.executable, "-c", code, str(SHARED / "exchange")]
        result = machine.run(command, Path(shared), seconds=_VM_SECONDS)
        if result.returncode:
            raise HairpinError(f"on the virtual card:\n{result.stdout.strip()}")
        trials: dict[str, list[Trial]] = pickle.loads(Path(shared, "exchange").read_bytes())
    return trials


def _share(trial: Trial) -> float:
    return trial.counts["card"] / max(
        sum(trial.counts[at] for at in ("card", "xdp", "fib", "stack")), 1
    )


def _share_rows(trials: list[Trial], provenance: str) -> list[Row]:
    figures = (
        ("offloaded: on the card", "%", [100 * _share(each) for each in trials]),
        ("offloaded: on the host", "%", [100 - 100 * _share(each) for each in trials]),
        (
            "control messages",
            "a second",
            [at.counts["messages"] / at.seconds for at in trials],
        ),
    )
    return [Row(*each, provenance=provenance) for each in figures]


def _virtual_rows(trials: dict[str, list[Trial]]) -> list[Row]:
    counts = trials["offloaded"][0].counts
    delivered = (
        (f"{name}: forwarded", "%", [100 * each.received / each.sent for each in its])
        for name, its in trials.items()
    )
    costs = (
        (f"NFP {name}", "a packet", [counts[name] / counts["packets"]])
        for name in ("instructions", "lookups")
    )
    return [
        *(Row(*each, provenance="virtual card") for each in delivered),
        *_share_rows(trials["offloaded"], "virtual card"),
        *(Row(*each, provenance="virtual card") for each in costs),
    ]


def _study_rows(
    prefixes: list[Prefix], hosts: list[Prefix], trial: Trial, options: Options
) -> list[Row]:
    """For the whole table, and the rate that the virtual machine reached."""
    trace = traces.zipf_trace(hosts, 2 * trial.sent, _EXPONENT, trial.sent / trial.seconds)
    settings = Settings(sizes=[options.card.cache_size], messages=options.card_messages)
    rows = study(prefixes, trace, settings, lambda _: None)["rows"]
    names = {"hairpin": "on the card, by study", "best_fixed": "the best fixed set"}
    return [
        Row(names[row["policy"]], "%", [row["hit_percent"]], provenance="simulated")
        for row in rows
        if row["policy"] in names
    ]
