"""The study of the router: how its cache of routes would do on a table and a trace."""

import json
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from hairpin_abi import HP_UNROUTED
from hairpin_daemon.binding import checked, dtype_of, ffi
from hairpin_daemon.client import Options, Report
from hairpin_p4.describe import describe
from hairpin_p4.driver import lower_program
from hairpin_p4.errors import HairpinError
from hairpin_p4.manifest import CardMaps, Entry, Table, pack
from hairpin_p4.targets.placement import place
from hairpin_p4.targets.profiles import Card, Profile

from ..prefixes import Prefix
from .rivals import RIVALS, Blocks
from .traces import ADDRESS, SEED, Trace, addresses, study_library

FORMAT_VERSION = 1
MAX_CHANGES = 10_000_000

_NEXT_HOPS = 8
_PORT = 1
_CHANGE = dtype_of("struct hp_route_change", prefix=ADDRESS)


@dataclass(frozen=True, kw_only=True)
class Settings:
    """A size is the blocks of each family. `churn` is in route changes a second."""

    sizes: Sequence[int]
    churn: float = 0
    messages: int = Options.card_messages


def study(
    prefixes: list[Prefix], trace: Trace, settings: Settings, progress: Callable[[str], None]
) -> Report:
    """The trace's first half warms the caches up, and its second half is counted.

    With no `prefixes`, every unicast destination has a route, and no route splits a block.
    """
    first = len(trace.packets) // 2
    seconds = float(trace.times[-1] - trace.times[first])
    if not seconds:
        raise HairpinError("no time passes in the second half of the trace")
    progress(f"Running the daemon's cache over {len(trace.packets):,} packets")
    blocks, ours = _run_daemon(prefixes or _unicast_space(), trace, first, settings)
    is_routed = blocks != HP_UNROUTED
    if not (counted := int(is_routed[first:].sum())):
        raise HairpinError("the table has no route for any packet in the second half of the trace")

    progress("Running the other policies")
    is_ipv6 = trace.destinations["is_ipv6"].astype(bool)[trace.packets]
    families = [is_routed & ~is_ipv6, is_routed & is_ipv6]
    outcomes = {"hairpin": ours}
    outcomes |= {policy: np.zeros_like(ours) for policy in RIVALS}
    for family in families:
        its_blocks, its_first = blocks[family], int(family[:first].sum())
        for policy, run in RIVALS.items():
            runs = (run(its_blocks, its_first, size) for size in settings.sizes)
            outcomes[policy] += np.array([(hits.sum(), cost) for hits, cost in runs], np.uint64)
    return {
        "format_version": FORMAT_VERSION,
        "provenance": "simulated",
        "synthetic": [*trace.synthetic, *(["route_changes"] if settings.churn else [])],
        "settings": {
            "routes": len(prefixes),
            "traffic": trace.description,
            "packets": len(trace.packets),
            "seconds": round(float(trace.times[-1]), 3),
            "packets_without_a_route": int((~is_routed).sum()),
            "route_changes_a_second": settings.churn,
            "message_budget": settings.messages,
        },
        "rows": [
            {
                "size": size,
                "policy": policy,
                "hit_percent": 100 * int(its[at][0]) / counted,
                "messages_a_second": int(its[at][1]) / seconds,
            }
            for at, size in enumerate(settings.sizes)
            for policy, its in outcomes.items()
        ],
    }


def _unicast_space() -> list[Prefix]:
    every = (
        Prefix(version, first_byte << width - 8, 8)
        for version, width in ((4, 32), (6, 128))
        for first_byte in range(256)
    )
    return [prefix for prefix in every if prefix.is_routable]


def _run_daemon(
    prefixes: list[Prefix], trace: Trace, first: int, settings: Settings
) -> tuple[Blocks, NDArray[np.uint64]]:
    changes = _changes(prefixes, settings.churn, float(trace.times[-1]))
    blocks = np.zeros(len(trace.packets), np.uint32)
    outcomes = np.zeros((len(settings.sizes), 2), np.uint64)
    described = json.dumps(_describe(settings)).encode()
    checked(
        study_library().hp_study_routes(
            described,
            trace.for_c(),
            first,
            ffi.from_buffer("struct hp_route_change[]", changes),
            len(changes),
            ffi.from_buffer("uint32_t[]", blocks),
            ffi.from_buffer("struct hp_outcome[]", outcomes),
        )
    )
    return blocks, outcomes


def _describe(settings: Settings) -> Report:
    """The router's tables, as its manifest has them, and a card for each size."""
    router = lower_program("router").pipeline
    tables, roles = describe(router)["tables"], [table.role for table in router.tables]
    next_hops = tables[roles.index("next_hops")]
    next_hops["entries"] = [_next_hop(next_hops, number + 1) for number in range(_NEXT_HOPS)]

    def card(size: int) -> CardMaps | None:
        """It has room for both caches, even where the open firmware has not."""
        profile = replace(Profile(), entries=Profile.entries + 2 * size)
        return describe(router, place(router, Card(profile, size)))["card"]

    return {
        "tables": tables,
        "routes": [roles.index("routes4"), roles.index("routes6")],
        "cards": list(map(card, settings.sizes)),
        "port": _PORT,
        "messages": settings.messages,
    }


def _next_hop(table: Table, number: int) -> Entry:
    """A gateway behind the card's own port, with a MAC address of its own."""
    index = [action["name"] for action in table["actions"]].index("forward")
    bits, values = table["actions"][index]["bits"], {"dst_mac": number, "port": _PORT, "mtu": 1500}
    data = sum(
        values.get(field["name"], 0) << bits - field["offset"] - field["width"]
        for field in table["actions"][index]["parameters"]
    )
    return {
        "key": pack(number, table["key_width"]).hex(),
        "prefix_length": table["key_width"],
        "action": index,
        "data": pack(data, bits).hex(),
    }


def _changes(prefixes: list[Prefix], churn: float, seconds: float) -> NDArray[np.void]:
    """The table, and then changes to random routes: a new next hop, a withdrawal or a return."""
    if churn * seconds > MAX_CHANGES:
        raise HairpinError(f"a study may have at most {MAX_CHANGES:,} route changes")
    table = np.zeros(len(prefixes), _CHANGE)
    table["time"] = -1
    table["prefix"] = addresses(prefixes)
    table["length"] = [each.length for each in prefixes]
    table["next_hop"] = 1 + np.arange(len(prefixes)) % _NEXT_HOPS

    generator = random.Random(SEED)
    hops, withdrawn = table["next_hop"].tolist(), list[int]()
    routes, new_hops = [], []
    for _ in range(int(churn * seconds)):
        kind, route = generator.randrange(3), generator.randrange(len(prefixes))
        if kind == 0 and withdrawn:
            route = withdrawn.pop()
        if kind == 1 and hops[route]:
            withdrawn.append(route)
            hops[route] = 0
        else:
            hops[route] = 1 + hops[route] % _NEXT_HOPS
        routes.append(route)
        new_hops.append(hops[route])
    later = table[routes]
    later["time"] = np.linspace(0, seconds, len(later), endpoint=False)
    later["next_hop"] = new_hops
    return np.concatenate([table, later], dtype=_CHANGE)
