"""How long `hairpin up` takes, and how much memory it leaves in use."""

import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from hairpin_daemon import client
from hairpin_p4.tools import run

from ..harness import Harness, Point
from .base import Figure, Kind, peak_memory, require_speed


def _fields(path: Path) -> dict[str, str]:
    return dict(line.split(":", 1) for line in path.read_text().splitlines() if ":" in line)


def _measure(harness: Harness, point: Point) -> Iterator[Figure]:
    require_speed(harness)
    dut = harness.empty_dut(point)
    dut.load_routes(harness.inputs.routes.table(dut.setup))
    command = [sys.executable, "-m", "hairpin", "up", *dut.ports, "--mode", "native"]
    command += [f"--program={harness.inputs.program}"]
    command += [f"-D{definition}" for definition in harness.inputs.defines]
    figures = []
    with TemporaryDirectory() as cache, dut.namespace.entered():
        for metric in ("first hairpin up", "hairpin up"):
            start = time.monotonic()
            run("env", f"XDG_CACHE_HOME={cache}", *command)
            figures.append(Figure(metric, "s", time.monotonic() - start))
            try:
                memory = _memory(client.request("status")["pid"])
            finally:
                client.down()
    yield from figures + memory


def _memory(pid: int) -> list[Figure]:
    descriptors = []
    for path in Path(f"/proc/{pid}/fdinfo").iterdir():
        with suppress(FileNotFoundError):  # the daemon is just closing our connection
            descriptors.append(_fields(path))
    maps = {
        descriptor["map_id"]: int(descriptor["memlock"])
        for descriptor in descriptors
        if "map_id" in descriptor
    }
    return [
        Figure("BPF maps", "MiB", sum(maps.values()) / 2**20),
        Figure("daemon's peak memory", "MiB", peak_memory(pid)),
    ]


START_UP = Kind(
    _measure,
    "This experiment times the command hairpin up, with the routes already in Linux. The command "
    "loads the program and fills its tables. The first time, it also compiles the program.",
    ranked="s",
    only="hairpin",
)
