"""Starting, stopping and asking the instances of the calling thread's network namespace."""

import json
import os
import re
import select
import subprocess
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from ipaddress import IPv4Network, IPv6Network
from pathlib import Path
from tempfile import NamedTemporaryFile, TemporaryFile
from typing import NoReturn

from hairpin_abi import HP_GROUP_PORTS
from hairpin_abi import Gate as Gate
from hairpin_abi import Mode as Mode
from hairpin_p4.errors import HairpinError
from hairpin_p4.manifest import Manifest
from hairpin_p4.targets.profiles import Card
from hairpin_p4.toolchain import OWN, Backend, Toolchain
from hairpin_p4.tools import own_binary

from .build import Build, build_loadable, build_program
from .connection import ANSWER_SECONDS, DEFAULT_NAME, RUN_DIR, Connection, instance_file
from .connection import NotRunningError as NotRunningError
from .connection import Report as Report
from .drivers import driver_of
from .loading import with_general_fallback
from .orphans import orphan_status

_CATCH_UP_SECONDS = 120
_NUMBERED = re.compile(r"([0-9]{1,9})@(.+)")
_HIGHEST_PORT = HP_GROUP_PORTS - 2  # the last is v1model's port for drops


class Keep(StrEnum):
    """What a new program takes over of the state of the one that it replaces."""

    WHAT_FITS = "what_fits"
    ALL = "all"
    """The new program is refused if anything would be lost."""
    NOTHING = "nothing"


@dataclass(frozen=True, kw_only=True)
class Options:
    name: str = DEFAULT_NAME
    program: str | Path = "router"
    toolchain: Toolchain = OWN
    mode: Mode = Mode.AUTO
    waive: Sequence[Gate] = ()
    established: bool = False
    trust: Sequence[str] = ()
    bypass_from: Sequence[IPv4Network | IPv6Network] = ()
    bypass_to: Sequence[IPv4Network | IPv6Network] = ()
    watchdog_seconds: float = 2.5
    survey_seconds: float = 1.0
    card: Card = field(default_factory=Card)
    card_messages: int = 2000
    cpu_port: int | None = None
    keep: Keep = Keep.WHAT_FITS
    # An event takes about 830 bytes here. The kernel uses the memory only while we lag.
    event_buffer_bytes: int = 128 << 20


def require_root(doing: str) -> None:
    if os.geteuid():
        raise HairpinError(f"{doing} needs root: try sudo")


def request(method: str, /, **params: object) -> Report:
    """One request to the default instance, on a connection of its own."""
    with Connection() as connection:
        return connection.request(method, **params)


def status(name: str = DEFAULT_NAME) -> Report:
    """Also of an instance whose daemon has died."""
    try:
        with Connection(name) as connection:
            return connection.request("status")
    except NotRunningError:
        if found := orphan_status(name):
            return found
        raise


def is_running(name: str) -> bool:
    """Whether the instance has a daemon."""
    try:
        Connection(name).close()
    except NotRunningError:
        return False
    return True


def up(
    interfaces: Sequence[str],
    options: Options,
    build: Build | None = None,
    batch: Report | None = None,
) -> Report:
    """Start the daemon, or replace its program. Return its status once it is in step.

    `batch` has the parameters of a commit that the new program gets before its first packet.
    """
    require_root("hairpin up")
    instance_file(options.name)

    def start(chosen: Build) -> None:
        configuration = json.dumps(
            _configure(interfaces, options, chosen) | ({"batch": batch} if batch else {})
        )
        try:
            with Connection(options.name) as daemon, NamedTemporaryFile("w", dir=RUN_DIR) as file:
                file.write(configuration)
                file.flush()
                daemon.request("replace", file=file.name)
        except NotRunningError:
            _run([*_command(options.name), "--background"], configuration)

    if build:
        start(build)
    else:
        card = card_of(interfaces, options)
        with_general_fallback(
            options.toolchain, lambda chosen: start(build_program(options.program, chosen, card))
        )
    try:
        return wait_until_in_step(options.name)
    except NotRunningError:
        raise HairpinError("hairpind ended while starting; the system log may say why") from None


def run_in_foreground(
    interfaces: Sequence[str], options: Options, build: Build | None = None
) -> NoReturn:
    """Become the daemon, for a service manager."""
    require_root("hairpin up")
    instance_file(options.name)
    build = build or build_loadable(
        options.program, options.toolchain, card_of(interfaces, options)
    )
    configuration = _configure(interfaces, options, build)
    with TemporaryFile() as file:
        file.write(json.dumps(configuration).encode())
        file.seek(0)
        os.dup2(file.fileno(), 0)
    command = _command(options.name)
    os.execv(command[0], command)


def down(name: str = DEFAULT_NAME) -> list[Report]:
    """Detach the program, forget its state and end the daemon, if that is still alive.

    Returns the features that were restored.
    """
    require_root("hairpin down")
    try:
        with Connection(name) as connection:
            process = os.pidfd_open(connection.request("status")["pid"])
            try:
                reply = connection.request("stop")
                select.select([process], [], [], ANSWER_SECONDS)
            finally:
                os.close(process)
    except NotRunningError:
        if not any(RUN_DIR.glob(instance_file(name, ".*").name)):
            raise
        reply = json.loads(_run([*_command(name), "--down"]))
    return list(reply["restored"])


def wait_until_in_step(name: str = DEFAULT_NAME) -> Report:
    deadline = time.monotonic() + _CATCH_UP_SECONDS
    with Connection(name) as connection:
        while not _is_ready(current := connection.request("status")):
            if time.monotonic() > deadline:
                raise HairpinError(
                    "hairpind has not caught up with Linux, which goes on forwarding"
                )
            time.sleep(0.005)
    return current


def _is_ready(status: Report) -> bool:
    cards = [port["card"] for port in status["ports"] if port["card"]]
    return status["in_step"] and all(card["on"] or card["overflowing"] for card in cards)


def _run(command: list[str], stdin: str = "") -> str:
    result = subprocess.run(
        command, input=stdin, capture_output=True, encoding="utf-8", errors="replace", check=False
    )
    if result.returncode:
        raise HairpinError(result.stderr.strip() or "hairpind ended without a word")
    return result.stdout


def _command(name: str) -> list[str]:
    RUN_DIR.mkdir(exist_ok=True)
    RUN_DIR.chmod(0o755)
    # The tests put a build with sanitizers in its place.
    return [os.environ.get("HAIRPIND") or own_binary("hairpind"), str(instance_file(name))]


def card_of(interfaces: Sequence[str], options: Options) -> Card | None:
    """With as many ports as can be offloaded."""
    is_own = options.toolchain.backend is Backend.HAIRPIN
    may_offload = options.mode is Mode.OFFLOAD or (options.mode is Mode.AUTO and is_own)
    names = (found[2] if (found := _NUMBERED.fullmatch(each)) else each for each in interfaces)
    ports = sum(may_offload and driver_of(name).is_nfp for name in names)
    return replace(options.card, ports=ports) if ports else None


def _configure(interfaces: Sequence[str], options: Options, build: Build) -> Report:
    numbered = [_NUMBERED.fullmatch(each) for each in interfaces]
    numbers = [int(found[1]) if found else at for at, found in enumerate(numbered)]
    interfaces = [
        found[2] if found else name for found, name in zip(numbered, interfaces, strict=True)
    ]
    if options.mode is Mode.OFFLOAD:
        build.require_card(options.program)
    for_card = {
        "object": build.card_object,
        "refusal": build.card_refusal and _causes(build.card_refusal),
    }
    sides = ((options.bypass_from, True), (options.bypass_to, False))
    return {
        "object": build.host_object,
        "manifest": build.manifest,
        "card": {"messages": options.card_messages}
        | {name: text for name, text in for_card.items() if text},
        "ports": interfaces,
        **_numbers(numbers, any(numbered), json.loads(build.manifest)),
        "cpu_port": options.cpu_port,
        "keep": options.keep,
        "mode": options.mode,
        "trust": list(options.trust),
        "waive": list(options.waive),
        "established": options.established,
        "bypass": [
            {"address": str(each.network_address), "length": each.prefixlen, "source": is_source}
            for networks, is_source in sides
            for each in networks
        ],
        "watchdog_ms": round(options.watchdog_seconds * 1000),
        "survey_ms": round(options.survey_seconds * 1000),
        "event_buffer": options.event_buffer_bytes,
    }


def _causes(diagnostics: str) -> str:
    """Without their places and excerpts, for one line of `status`."""
    return "; ".join(dict.fromkeys(re.findall(r"^\S.*?: error: (.*)", diagnostics, re.MULTILINE)))


def _numbers(numbers: list[int], are_chosen: bool, manifest: Manifest) -> Report:
    if not manifest["numbers_ports"]:
        if are_chosen:
            raise HairpinError("only v1model's ports are numbered; this program's are ifindexes")
        return {}
    if len(set(numbers)) < len(numbers) or max(numbers, default=0) > _HIGHEST_PORT:
        raise HairpinError(f"each port needs a number of its own, from 0 to {_HIGHEST_PORT}")
    return {"numbers": numbers}
