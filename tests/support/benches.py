"""Scenarios, and harnesses made from them."""

import os
import pty
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from hairpin_traffic.harness import Harness
from hairpin_traffic.namespaces import Cleanup
from hairpin_traffic.plan import check_names, points_of
from hairpin_traffic.runner import Run, read_inputs
from hairpin_traffic.scenario import read_scenario

from .fake_trex import RPC_PORT

# Two benchmarks at once would pin their threads to the same CPUs.
BENCHMARKING = [pytest.mark.usefixtures("plain_daemon"), pytest.mark.xdist_group("benchmarks")]

REMOTE = f'[testbed]; ports = ["eth0", "eth1"]; [trex]; server = "127.0.0.1"; rpc_port = {RPC_PORT}'

ROUTES = "default\n10.0.0.0/16\n10.0.1.0/24\n198.18.0.0/25\n2001:db8::/32\n"


def write_scenario(folder, *experiments, top=""):
    """Each experiment is its keys, between semicolons. They are brief unless they say otherwise."""
    (folder / "routes").write_text(ROUTES)
    lines = ['routes = "routes"', *top.split("; ")]
    for number, experiment in enumerate(experiments):
        keys = {"title": f'"{number}"', "rounds": "1", "seconds": "0.02"}
        keys |= dict(each.split(" = ", 1) for each in experiment.split("; ") if each)
        lines += ["[[experiment]]", *(f"{key} = {value}" for key, value in keys.items())]
    (folder / "scenario.toml").write_text("\n".join(lines) + "\n")
    return folder / "scenario.toml"


def measure(path):
    check_names(scenario := read_scenario(path), str(path))
    run = Run("test", scenario, read_inputs(scenario))
    run.measure(lambda *_: None, lambda _: None)
    return run.results()


@contextmanager
def harness_of(path):
    """With the points of its first experiment."""
    scenario = read_scenario(path)
    with Cleanup() as cleanup:
        yield Harness(scenario, read_inputs(scenario), cleanup), points_of(scenario.experiment[0])


@contextmanager
def on_terminal(command):
    """Yields the process, and its standard error, which is a terminal and so shows each step."""
    ours, theirs = pty.openpty()
    with (
        os.fdopen(ours, errors="replace") as terminal,
        subprocess.Popen(
            command,
            stdout=subprocess.DEVNULL,
            stderr=theirs,
            env=os.environ | {"TERM": "xterm", "COLUMNS": "200"},
        ) as process,
    ):
        os.close(theirs)
        yield process, _lines_until_closed(terminal)


def _lines_until_closed(terminal):
    with suppress(OSError):
        yield from terminal


def leftovers():
    """Namespaces whose maker has ended, and processes that this test has started."""
    namespaces = Path("/run/netns").glob("hairpin-*")
    found = {each for each in namespaces if not Path("/proc", each.name.split("-")[1]).exists()}
    mark = f"PYTEST_CURRENT_TEST={os.environ['PYTEST_CURRENT_TEST']}\0".encode()
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if mark in (process / "environ").read_bytes():
                found.add((process / "cmdline").read_text())
    return found
