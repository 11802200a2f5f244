"""Stands in for simple_switch_CLI."""

import json
import socket
import sys
from cmd import Cmd
from contextlib import suppress
from io import TextIOWrapper

from hairpin_daemon.connection import MAX_REQUEST_BYTES, Report
from hairpin_p4.errors import HairpinError

from ..stand_ins import DEFAULT_THRIFT_PORT, Flags, tcp_port
from .address import console_socket


class _Shell(Cmd):
    prompt = "RuntimeCmd: "
    intro = "Control utility for runtime P4 table manipulation"

    def __init__(self, connection: socket.socket) -> None:
        super().__init__()
        self._connection, self._replies = connection, connection.makefile("rb")
        greeting = self._receive()
        self._commands, self._names = greeting["commands"], greeting["names"]

    def onecmd(self, line: str) -> bool:
        if line.strip() in ("EOF", "exit", "quit"):
            print()
            return True
        if len(request := json.dumps(line).encode()) >= MAX_REQUEST_BYTES:
            print(f"Error: a line may have at most {MAX_REQUEST_BYTES:,} bytes")
            return False
        with suppress(ConnectionError):  # then there is no reply either
            self._connection.sendall(request + b"\n")
        for answer in self._receive()["lines"]:
            print(answer)
        return False

    def completenames(self, text: str, *_: object) -> list[str]:
        return [command for command in self._commands if command.startswith(text)]

    def completedefault(self, *arguments: object) -> list[str]:
        return [name for name in self._names if name.startswith(str(arguments[0]))]

    def _receive(self) -> Report:
        with suppress(ConnectionError):
            if (reply := self._replies.readline()).endswith(b"\n"):
                return dict(json.loads(reply))
        raise HairpinError("the switch has ended")


def main(name: str, arguments: list[str]) -> int:
    flags = Flags(name, "Hairpin's stand-in for BMv2's CLI. It reads commands, one a line.")
    flags.add_argument("--thrift-port", type=tcp_port, default=DEFAULT_THRIFT_PORT, metavar="PORT")
    flags.add_argument("--thrift-ip", choices=("localhost", "127.0.0.1", "::1", "0.0.0.0"))
    flags.ignore("--json=", "--pre=")
    port = flags.read(arguments).thrift_port
    if isinstance(sys.stdin, TextIOWrapper):
        sys.stdin.reconfigure(encoding="utf-8-sig", errors="replace")
    with socket.socket(socket.AF_UNIX) as connection:
        _connect(connection, port)
        shell = _Shell(connection)
        print("Obtaining JSON from switch...\nDone")
        shell.cmdloop()
    return 0


def _connect(connection: socket.socket, port: int) -> None:
    try:
        connection.connect(str(console_socket(port)))
    except PermissionError:
        raise HairpinError("changing a switch needs root: try sudo") from None
    except OSError:
        raise HairpinError(
            f"no switch of this network namespace has the Thrift port {port}"
        ) from None
