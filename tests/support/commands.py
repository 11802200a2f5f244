"""Running Hairpin as its users do, and waiting for what takes its time."""

import subprocess
import sys
import time
from pathlib import Path

from hairpin_daemon.client import Options

ROOT = Path(__file__).parents[2]
CHECKS = ROOT / "build/checks"
HAIRPIN = str(Path(sys.executable).with_name("hairpin"))

NOBODY = 65534

# Becomes an ordinary user only after importing, as the checkout may be in root's home.
_AS_USER = f"""
import os, sys
import hairpin_daemon.explain, hairpin_offload.check, hairpin_p4.driver
from hairpin.command import main
os.setgroups([]); os.setgid({NOBODY}); os.setuid({NOBODY})
main()
"""


def hairpin(*arguments, inside=None, as_user=False, **options):
    command = [sys.executable, "-c", _AS_USER] if as_user else [HAIRPIN]
    if inside:
        command = ["ip", "netns", "exec", inside.name, *command]
    return subprocess.run(
        [*command, *map(str, arguments)], capture_output=True, text=True, timeout=600, **options
    )


def patient(**options):
    """A busy machine must not look like a daemon that hangs."""
    return Options(**{"watchdog_seconds": 60, **options})


def eventually(condition, seconds=60, pause=0.02):
    """The bound only ends a test that has failed."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(pause)
    return result
