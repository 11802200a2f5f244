"""How long `hairpin up` takes, and how much memory it leaves in use."""

import sys
import time
from collections.abc import Iterator
from pathlib import Path

from hairpin_daemon import client

from ..rig import Point, Rig
from .base import Figure, Kind, require_speed


def _fields(path: Path) -> dict[str, str]:
    return dict(line.split(":", 1) for line in path.read_text().splitlines() if ":" in line)


def _measure(rig: Rig, point: Point) -> Iterator[Figure]:
    require_speed(rig)
    site = rig.empty_site(point)
    site.load_routes(rig.supplies.routes.table(site.setup))
    command = ["-m", "hairpin", "up", *site.ports, "--mode", "native"]
    start = time.monotonic()
    site.router.run(sys.executable, *command, f"--program={rig.supplies.program}")
    seconds = time.monotonic() - start
    with site.router.entered():
        try:
            process = Path("/proc", str(client.request("status")["pid"]))
            descriptors = list(map(_fields, (process / "fdinfo").iterdir()))
            peak = int(_fields(process / "status")["VmHWM"].split()[0])
        finally:
            client.down()
    maps = {each["map_id"]: int(each["memlock"]) for each in descriptors if "map_id" in each}
    yield Figure("hairpin up", "s", seconds)
    yield Figure("BPF maps", "MiB", sum(maps.values()) / 2**20)
    yield Figure("daemon's peak memory", "MiB", peak / 2**10)


START_UP = Kind(
    _measure,
    "The whole command, with the routes already in Linux: it compiles the program, loads it and "
    "fills its tables.",
    ranked="s",
    only="hairpin",
)
