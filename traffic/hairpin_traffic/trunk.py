"""Sends one trace from VLAN to VLAN of an nfp port, through the kernel, native XDP and the card.

    tester  PEER ==== PORT  router

The same code drives a card and the virtual one.
"""

import ctypes
import pickle
import re
import socket
import sys
import time
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

from hairpin_daemon import client
from hairpin_daemon.build import Build
from hairpin_daemon.tools import run
from hairpin_p4.errors import HairpinError

from . import lab
from .libbpf import LabProgram
from .namespaces import Namespace, temporary_namespaces
from .sockets import packet_socket

FORWARDERS = {"kernel": None, "native": client.Mode.NATIVE, "offloaded": client.Mode.OFFLOAD}
IN, OUT = 10, 20
"""Each is a VLAN, and the number of its network."""
GATEWAYS = range(2, 10)
FRAME_BYTES = 68
MAX_FRAMES = 65536
MAX_SEQUENCE = 1 << 22

_CHECKED_PACKETS = 200
_BURST = 1 << 20
# Each costs the kernel some grace periods.
_BURSTS_A_SECOND = 8
_DRAIN_SECONDS = 0.3
_LINK_SECONDS = 30


@dataclass(frozen=True, kw_only=True)
class Plan:
    """`sequence` has 16 bits for each packet: its frame's index. With no `rate`, it floods."""

    options: client.Options
    build: Build
    route_commands: list[str]
    frames: list[bytes]
    sequence: bytes
    rate: int | None
    cache_warm_up_seconds: float
    trial_seconds: float
    trials: int


@dataclass(frozen=True)
class Trial:
    """`counts` has the packets of each tier, the daemon's messages, and a virtual card's counts."""

    sent: int
    received: int
    seconds: float
    counts: Counter[str]


class _State(ctypes.Structure):
    _fields_ = (
        ("received", ctypes.c_uint64),
        *((name, ctypes.c_uint32) for name in ("ifindex", "length", "next")),
        ("padding", ctypes.c_uint32 * 11),
    )


def add_trunk(router: Namespace, port: str) -> None:
    router.forward()
    router.run("ethtool", "-K", port, "rxvlan", "off")
    router.ip(f"link set {port} up")
    for vlan in (IN, OUT):
        name, mac = f"vlan{vlan}", lab.mac(vlan, lab.ROUTER_HOST)
        router.ip(f"link add link {port} name {name} address {mac} up type vlan id {vlan}")
        lab.add_addresses(router, name, vlan, lab.ROUTER_HOST)


def run_plan(
    plan: Plan, port: str, peer: str, progress: Callable[[str], None]
) -> dict[str, list[Trial]]:
    """The two interfaces are moved into namespaces, and come back without their settings."""
    with temporary_namespaces("router", "tester") as (router, tester), ExitStack() as cleanup:
        tester.sysctl("net/ipv6/conf/default/disable_ipv6", 1)
        run("ip", "link", "set", "dev", port, "netns", router.name, "name", "trunk")
        cleanup.callback(router.ip, "link set trunk down", f"link set trunk name {port}")
        run("ip", "link", "set", "dev", peer, "netns", tester.name, "up", "promisc", "on")
        add_trunk(router, "trunk")
        lab.add_neighbours(router, f"vlan{OUT}", OUT, GATEWAYS)
        progress(f"Loading {len(plan.route_commands):,} routes into Linux")
        router.batch(plan.route_commands)
        generator = _Generator(plan, router, tester, peer, cleanup)

        trials, outputs = {}, {}
        for name, mode in FORWARDERS.items():
            progress(f"Forwarding from VLAN to VLAN: {name}")
            if mode:
                with router.entered():
                    client.up(["trunk"], replace(plan.options, mode=mode), plan.build)
            generator.rewind()
            if mode is client.Mode.OFFLOAD:
                generator.trial(plan.cache_warm_up_seconds)
            # The others have no cache, and on the virtual card no speed: a moment is enough.
            is_brief = plan.rate and mode is not client.Mode.OFFLOAD
            seconds = min(plan.trial_seconds, 1) if is_brief else plan.trial_seconds
            trials[name] = [generator.trial(seconds) for _ in range(plan.trials)]
            outputs[name] = generator.capture()
            if outputs[name] != outputs["kernel"]:
                raise HairpinError(f"the {name} forwarder does not send what Linux does")
        with router.entered():
            client.down()
        return trials


class _Generator:
    def __init__(
        self, plan: Plan, router: Namespace, tester: Namespace, peer: str, cleanup: ExitStack
    ) -> None:
        self._plan, self._router, self._tester, self._peer = plan, router, tester, peer
        with tester.entered():
            self._program = LabProgram("replay", cleanup)
            self._program.attach(peer, "count")
            self._ifindex = socket.if_nametoindex(peer)
        self._memory = self._program.variables()
        frames, start = b"".join(plan.frames), ctypes.sizeof(_State)
        self._memory[start : start + len(frames)] = frames
        start += MAX_FRAMES * FRAME_BYTES
        self._memory[start : start + len(plan.sequence)] = plan.sequence
        deadline = time.monotonic() + _LINK_SECONDS
        while "LOWER_UP" not in router.run("ip", "link", "show", "trunk"):
            if time.monotonic() > deadline:
                raise HairpinError(f"the port has no carrier: is it cabled to {peer}?")
            time.sleep(0.1)

    def rewind(self) -> None:
        self._write(_State(ifindex=self._ifindex, length=len(self._plan.sequence) // 2))

    def trial(self, seconds: float) -> Trial:
        counts, received = self._counts(), self._read().received
        rate, sent, start = self._plan.rate, 0, time.monotonic()
        burst = rate // _BURSTS_A_SECOND if rate else _BURST
        with self._tester.entered():
            while sent < rate * seconds if rate else time.monotonic() < start + seconds:
                self._program.transmit("send", FRAME_BYTES, burst)
                sent += burst
                time.sleep(max(start + sent / rate - time.monotonic(), 0) if rate else 0)
        elapsed = time.monotonic() - start
        time.sleep(_DRAIN_SECONDS)
        return Trial(sent, self._read().received - received, elapsed, self._counts() - counts)

    def capture(self) -> list[bytes]:
        """What comes back of the first frames, which are the most popular."""
        self._write(_State())
        caught = []
        with packet_socket(self._tester, self._peer) as raw:
            raw.settimeout(5)
            for frame in self._plan.frames[:_CHECKED_PACKETS]:
                raw.send(frame)
                try:
                    while (output := raw.recv(2048))[0] & 1:
                        continue
                except TimeoutError:
                    raise HairpinError(f"a packet did not come back to {self._peer}") from None
                caught.append(output)
        return caught

    def _counts(self) -> Counter[str]:
        shown = self._router.run("ethtool", "-S", "trunk")
        found = re.findall(r"^\s*(packets|instructions|lookups): (\d+)$", shown, re.MULTILINE)
        counts = Counter({name: int(number) for name, number in found})
        with self._router.entered():
            if client.socket_path().exists():
                for row in client.request("stats")["counters"]:
                    counts[row["tier"]] += row["packets"]
                card = client.request("status")["ports"][0]["card"]
                counts["messages"] = card["messages"] if card else 0
        return counts

    def _read(self) -> _State:
        return _State.from_buffer_copy(self._memory[: ctypes.sizeof(_State)])

    def _write(self, state: _State) -> None:
        self._memory[: ctypes.sizeof(state)] = bytes(state)


def serve_guest() -> None:
    exchange = Path(sys.argv[1])
    try:
        trials = run_plan(pickle.loads(exchange.read_bytes()), "nfp0", "wire0", print)
    except HairpinError as error:
        sys.exit(str(error))
    exchange.write_bytes(pickle.dumps(trials))
