"""The convergence benchmark: how soon a change in Linux is live in the attached program."""

import random
import subprocess
import time
from collections.abc import Callable
from statistics import quantiles

from hairpin_daemon import client
from hairpin_daemon.tools import find_tool
from hairpin_offload.prefixes import Prefix
from hairpin_p4.errors import HairpinError

from . import lab
from .forwarding import Progress
from .frames import source_address, udp_frames
from .libbpf import AttachedProgram, attached_program
from .results import Results, Row
from .testbed import EGRESS, EGRESS_NETWORK, Testbed, testbed

_CHANGES = 1000
_PAUSE_SECONDS = 0.005
_PATIENCE_SECONDS = 60
_SEED = 1

# No route of the table goes through this gateway, so its MAC shows that a change is live.
_NEW_GATEWAY = 100
_SENTINELS = (Prefix.parse("198.19.0.0/24"), Prefix.parse("2001:2:0:ffff::/64"))


def measure_convergence(prefixes: list[Prefix], program: str, progress: Progress) -> Results:
    prefixes = lab.outside_lab(prefixes)
    with testbed() as bed:
        lab.add_neighbours(bed.router, EGRESS, EGRESS_NETWORK, [_NEW_GATEWAY])
        bed.start_hairpin(program)
        with bed.router.entered(), attached_program("hairpin") as attached:
            progress(f"Announcing {len(prefixes):,} routes in one burst")
            lag = _time_burst(bed, attached, prefixes)
            progress(f"Changing {_CHANGES:,} routes, one at a time")
            delays = _time_changes(bed, attached, prefixes)
            overflows = client.request("status")["overflows"]
    rows = [
        Row("one route change", "ms", delays),
        Row("one route change, 99th percentile", "ms", [quantiles(delays, n=100)[98]]),
        Row("in step after the burst's end", "s", [lag]),
        Row("netlink overflows", "", [overflows]),
    ]
    settings = {"program": program, "routes": len(prefixes), "changes": _CHANGES}
    return Results("convergence", settings, rows)


def _route(verb: str, prefix: Prefix) -> str:
    gateway = lab.address(prefix.version, EGRESS_NETWORK, _NEW_GATEWAY)
    return f"route {verb} {prefix} via {gateway} metric 1"


def _watcher(
    bed: Testbed, attached: AttachedProgram, prefix: Prefix, host: int
) -> Callable[[], bool]:
    """A test of whether the program sends a host of the prefix to the new gateway."""
    source = source_address(prefix.version)
    (frame,) = udp_frames(bed.router_mac("hairpin"), source, [prefix.host(host)])
    wanted = lab.mac(EGRESS_NETWORK, _NEW_GATEWAY)
    return lambda: attached.edit(frame)[:6].hex(":") == wanted


def _wait_for(is_live: Callable[[], bool], start: float, wanted: bool = True) -> float:
    while is_live() != wanted:
        if time.perf_counter() - start > _PATIENCE_SECONDS:
            raise HairpinError("a route never reached the program's tables")
        time.sleep(0.00005)  # the daemon and ip may need this CPU
    return time.perf_counter() - start


def _time_burst(bed: Testbed, attached: AttachedProgram, prefixes: list[Prefix]) -> float:
    """Events are in order, so the burst is in when the routes that end it are."""
    watchers = [_watcher(bed, attached, prefix, 1) for prefix in _SENTINELS]
    last = (_route("add", prefix) for prefix in _SENTINELS)
    bed.router.batch([*bed.route_commands(prefixes), *last])
    return _wait_for(lambda: all(is_live() for is_live in watchers), time.perf_counter())


def _time_changes(bed: Testbed, attached: AttachedProgram, prefixes: list[Prefix]) -> list[float]:
    """From just before ip is told to add a better route, to when the program follows it."""
    generator = random.Random(_SEED)
    known = set(prefixes)
    candidates = [prefix for prefix in prefixes if prefix.length >= 16 and prefix.is_routable]
    if not candidates:
        raise HairpinError("the list has no routable prefix of length 16 or more to change")
    delays: list[float] = []
    command = [find_tool("ip"), "-batch", "-"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, text=True, bufsize=1) as ip:
        while len(delays) < _CHANGES:
            prefix, host = generator.choice(candidates), generator.getrandbits(128)
            if _has_longer_match(prefix, host, known):
                continue
            is_live = _watcher(bed, attached, prefix, host)
            start = time.perf_counter()
            print(_route("add", prefix), file=ip.stdin)
            delays.append(_wait_for(is_live, start) * 1000)
            print(_route("delete", prefix), file=ip.stdin)
            _wait_for(is_live, start, wanted=False)
            time.sleep(_PAUSE_SECONDS)
    return delays


def _has_longer_match(prefix: Prefix, host: int, known: set[Prefix]) -> bool:
    address = prefix.address | host & prefix.host_mask
    longer = (prefix._replace(length=n) for n in range(prefix.length + 1, prefix.width + 1))
    return any(each._replace(address=address & ~each.host_mask) in known for each in longer)
