"""Carries out the lines that clients send. Each message is a line of JSON."""

import json
import socket
from collections.abc import Iterator
from contextlib import suppress
from threading import Lock, Thread

from hairpin_daemon.connection import MAX_REQUEST_BYTES
from hairpin_p4.errors import HairpinError
from hairpin_p4.source import suggestion

from ...switch_commands import split_command
from . import externs, profiles, replication, tables
from .commands import Command, Commands, integer
from .switch import OperationError, Switch

_own = Commands()

_LACKING = {
    **dict.fromkeys(("port_add", "port_remove"), "give all ports with -i"),
    **dict.fromkeys(("load_new_config_file", "swap_configs"), "set a program by P4Runtime"),
}


@_own.add("help", "[COMMAND]")
def _help(_switch: Switch, *names: str) -> Iterator[str]:
    for name in names or sorted(COMMANDS):
        yield f"{name} {_find(name).usage}".rstrip()


@_own.add("show_ports")
def _show_ports(switch: Switch) -> Iterator[str]:
    yield f"{'port #':^10}{'iface name':^20}{'status':^10}extra info"
    yield "=" * 50
    for number, name, is_up in switch.ports():
        yield f"{number:^10}{name:^20}{'UP' if is_up else 'DOWN':^10}"


@_own.add("set_queue_rate", "PACKETS_A_SECOND [PORT]")
def _set_queue_rate(switch: Switch, rate: str, *port: str) -> Iterator[str]:
    return switch.queues.set(_interfaces(switch, *port), rate=integer(rate, "rate_pps"))


@_own.add("set_queue_depth", "PACKETS [PORT]")
def _set_queue_depth(switch: Switch, depth: str, *port: str) -> Iterator[str]:
    return switch.queues.set(_interfaces(switch, *port), depth=integer(depth, "nb_pkts"))


def _interfaces(switch: Switch, port: str | None = None) -> list[str]:
    """Of one port, or of all."""
    by_number = {number: name for number, name, _is_up in switch.ports()}
    if port is None:
        return list(by_number.values())
    if (number := integer(port, "egress_port")) not in by_number:
        raise HairpinError(f"the switch has no port {port}")
    return [by_number[number]]


COMMANDS = _own | tables.commands | profiles.commands | externs.commands | replication.commands


def serve(listener: socket.socket, switch: Switch) -> None:
    """For ever, with a thread for each client. Their lines take turns."""
    turn = Lock()
    while True:
        Thread(target=_converse, args=(listener.accept()[0], switch, turn), daemon=True).start()


def execute(switch: Switch, line: str) -> list[str]:
    """The lines to print. As in BMv2, a refusal is one of them."""
    if not (words := split_command(line)):
        return []
    try:
        switch.follow_replacement()
        return _find(words[0]).run(switch, words[1:])
    except OperationError as error:
        return [str(error)]
    except HairpinError as error:
        return [f"Error: {error}"]


def _find(name: str) -> Command:
    if name not in COMMANDS:
        hint = f": {_LACKING[name]}" if name in _LACKING else suggestion(name[:100], COMMANDS)
        raise HairpinError(f"Hairpin has no command '{name}'{hint}")
    return COMMANDS[name]


def _converse(client: socket.socket, switch: Switch, turn: Lock) -> None:
    with client, client.makefile("rb") as requests, suppress(ConnectionError, HairpinError):
        with turn:
            switch.follow_replacement()
            reply: object = {"commands": sorted(COMMANDS), "names": switch.names()}
        while True:
            client.sendall(json.dumps(reply).encode() + b"\n")
            if not (request := requests.readline(MAX_REQUEST_BYTES)).endswith(b"\n"):
                return
            with turn:
                reply = {"lines": execute(switch, json.loads(request))}
