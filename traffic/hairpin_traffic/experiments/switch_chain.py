"""TCP through three switches in a line, as Mininet would lay them out, beside Linux's bridges."""

import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from hairpin_control.state import running
from hairpin_daemon import client
from hairpin_p4.errors import HairpinError
from hairpin_p4.tools import ending_with_us, find_tool

from ..harness import Harness, Point
from ..namespaces import End, Namespace, connect, temporary_namespaces
from .base import Figure, Kind, require_speed, seconds_until
from .l2_switch import l2_switch

_SWITCHES = ("s1", "s2", "s3")
_HOST_MACS = "02:00:00:00:00:01", "02:00:00:00:00:02"
_ADDRESSES = "198.18.0.1", "198.18.0.2"
_MAC_TABLE_SIZE = 4096
_WATCHDOG_SECONDS = 600  # TCP may keep every CPU busy
_BITS_A_SECOND = 8  # the column in iperf's CSV


class _Chain(NamedTuple):
    sender: Namespace
    server: subprocess.Popen[str]


def _build(forwarder: str, cleanup: ExitStack) -> _Chain:
    iperf = find_tool("iperf")
    *hosts, middle = cleanup.enter_context(temporary_namespaces("h1", "h2", "switches"))
    ports = [
        End(middle, f"{switch}-eth{port}", f"02:00:00:00:0{number}:0{port}")
        for number, switch in enumerate(_SWITCHES, start=1)
        for port in (1, 2)
    ]
    first, last = (End(host, "eth0", mac) for host, mac in zip(hosts, _HOST_MACS, strict=True))
    ends = [first, *ports, last]
    for link in list(pairwise(ends))[::2]:
        connect(*link)
    for host, address in zip(hosts, _ADDRESSES, strict=True):
        host.ip(f"address add {address}/24 dev eth0")
    if forwarder == "hairpin":
        _start_switches(middle)
    else:
        _start_bridges(middle)
    if forwarder == "bridge-no-gro":
        for end in ends:
            end.namespace.run("ethtool", "-K", end.interface, "gro", "off")
    with hosts[1].entered():
        command = [*ending_with_us(), iperf, "--server", "--reportstyle", "C"]
        server = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
    cleanup.enter_context(server)
    cleanup.callback(server.kill)
    is_listening = partial(hosts[1].run, "ss", "--listening", "--tcp", "--no-header")
    seconds_until(lambda: bool(is_listening()), time.perf_counter(), "iperf does not listen")
    return _Chain(hosts[0], server)


def _start_switches(namespace: Namespace) -> None:
    with TemporaryDirectory() as folder, namespace.entered():
        program = l2_switch(Path(folder), _MAC_TABLE_SIZE)
        for name in _SWITCHES:
            options = client.Options(name=name, program=program, watchdog_seconds=_WATCHDOG_SECONDS)
            client.up([f"1@{name}-eth1", f"2@{name}-eth2"], options)
            state = running(name)
            state.set_multicast_group(1, [1, 2])
            for port, mac in enumerate(_HOST_MACS, start=1):
                state.add("sources", {"src": mac}, "NoAction")
                state.add("destinations", {"dst": mac}, "forward", {"port": port})


def _start_bridges(namespace: Namespace) -> None:
    for name in _SWITCHES:
        namespace.ip(
            f"link add {name} up type bridge",
            *(f"link set {name}-eth{port} master {name}" for port in (1, 2)),
        )
    with namespace.entered():
        for hook in Path("/proc/sys/net/bridge").glob("bridge-nf-call-*"):
            hook.write_text("0")


def _measure(harness: Harness, point: Point) -> Iterator[Figure]:
    require_speed(harness)
    sender, server = harness.kept((_Chain, point.forwarder), partial(_build, point.forwarder))
    seconds = point.experiment.seconds
    arguments = "--client", _ADDRESSES[1], f"--time={seconds}", "--reportstyle=C"
    if not sender.run("timeout", f"{seconds + 30}", "iperf", *arguments):
        raise HairpinError("iperf could not connect through the switches")
    assert server.stdout
    received = server.stdout.readline().split(",")
    yield Figure("TCP throughput", "Gbit/s", float(received[_BITS_A_SECOND]) / 1e9)


SWITCH_CHAIN = Kind(
    _measure,
    "iperf sends one TCP stream through three switches in a line, which share a namespace and are "
    "joined by veths with an MTU of 1,500. The figure is the receiver's. Each Hairpin switch runs "
    "a v1model program that looks up both MAC addresses, and can flood. All veths have checksum, "
    "segmentation and VLAN offloads off and GRO on, as XDP needs them. So do those of bridge, "
    "which is Linux's; bridge-no-gro has GRO off too. The scheduler places all threads.",
    ranked="Gbit/s",
    only="hairpin",
    peers=("bridge", "bridge-no-gro"),
)
