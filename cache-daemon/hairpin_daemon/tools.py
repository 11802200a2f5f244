"""Running the system's own network tools."""

import json
import os
import shutil
import subprocess

from hairpin_p4.errors import HairpinError, MissingToolError

from .client import Report

_PACKAGES = {
    "busybox": "busybox-static",
    "chrt": "util-linux",
    "depmod": "kmod",
    "dpdk-testpmd": "dpdk-dev",
    "insmod": "kmod",
    "ip": "iproute2",
    "modprobe": "kmod",
    "nft": "nftables",
    "perf": "linux-perf",
    "qemu-system-x86_64": "qemu-system-x86",
    "rmmod": "kmod",
    "setpriv": "util-linux",
    "taskset": "util-linux",
    "tc": "iproute2",
    "xdp-forward": "xdp-tools (1.5 or later)",
    "xz": "xz-utils",
}


def find_tool(name: str) -> str:
    path = shutil.which(name, path=f"{os.environ.get('PATH', os.defpath)}:/usr/sbin:/sbin")
    if not path:
        package = _PACKAGES.get(name, name)
        raise MissingToolError(f"{name} is not installed: apt install {package}")
    return path


def run(tool: str, *arguments: str, stdin: str = "") -> str:
    """Ctrl-C does not reach the tool, so that a clean-up is not cut short by a second one."""
    result = subprocess.run(
        [find_tool(tool), *arguments],
        input=stdin,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        start_new_session=True,
        check=False,
    )
    if result.returncode:
        raise HairpinError(f"{tool} {' '.join(arguments)}: {result.stderr.strip()}")
    return result.stdout


def ip_json(*arguments: str) -> list[Report]:
    listed: list[Report] = json.loads(run("ip", "-json", *arguments) or "[]")
    return listed
