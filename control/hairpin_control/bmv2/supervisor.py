"""Runs the instance of a stand-in switch, for as long as its standard input stays open."""

import json
import logging
import os
import signal
import socket
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from logging.handlers import RotatingFileHandler
from pathlib import Path
from queue import SimpleQueue
from tempfile import TemporaryDirectory
from threading import Thread

from hairpin_daemon import client
from hairpin_daemon.connection import RUN_DIR, Connection, instance_names
from hairpin_p4.errors import CompileError, HairpinError
from hairpin_p4.files import DEVICE_CONFIG_SUFFIX, read_text, writing

from .. import program_json
from ..capture_files import capturing_to_folder
from ..event_text import event_line
from ..p4runtime import launch
from ..state import running
from .console import server
from .console.address import console_socket
from .console.switch import Switch
from .settings import READY, Settings

# No table of a switch follows Linux, so a daemon that waits for a CPU does no harm.
_WATCHDOG_SECONDS = 120
_HANDOVER_SECONDS = 10
_LOG_BYTES, _LOG_FILES = 5 << 20, 3


class _Supervisor:
    def __init__(self, settings: Settings, cleanup: ExitStack) -> None:
        self._settings, self._cleanup = settings, cleanup
        self._endings: SimpleQueue[BaseException | None] = SimpleQueue()

    def run(self) -> None:
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, lambda *_: self._endings.put(None))
        self._beside(lambda: os.read(0, 1))
        client.require_root("a switch")
        settings, log = self._settings, _open_log(self._settings)
        program = _program(settings, Path(self._cleanup.enter_context(TemporaryDirectory())))
        RUN_DIR.mkdir(mode=0o755, exist_ok=True)
        ports = self._take_thrift_port()
        name = self._take_name(has_thrift_port=bool(ports))
        self._bring_up(name, program)
        if settings.pcap_folder:
            self._cleanup.enter_context(capturing_to_folder(Path(settings.pcap_folder), name=name))
        self._follow(name, log)
        if ports:
            self._serve(name, *ports)
        self._say(f"the instance {name} {READY}")
        if error := self._endings.get():
            raise error

    def _take_thrift_port(self) -> tuple[socket.socket, socket.socket] | None:
        """The TCP socket, which listens only once the switch is ready, and the console's."""
        port, thrift = self._settings.thrift_port, self._cleanup.enter_context(socket.socket())
        path = console_socket(port)
        try:
            thrift.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            self._lock(path, _HANDOVER_SECONDS if self._settings.needs_thrift_port else 1)
            thrift.bind(("127.0.0.1", port))
        except OSError as error:
            problem = f"cannot have the Thrift port {port}: {error.strerror}"
            if self._settings.needs_thrift_port:
                raise HairpinError(problem) from None
            self._say(f"{problem}; for simple_switch_CLI, give another with --thrift-port")
            return None
        console = self._cleanup.enter_context(socket.socket(socket.AF_UNIX))
        path.unlink(missing_ok=True)
        console.bind(str(path))
        self._cleanup.callback(path.unlink)
        path.chmod(0o600)
        console.listen()
        return thrift, console

    def _lock(self, path: Path, seconds: float) -> None:
        """The supervisor of a switch that was just killed may still be at work."""
        lock = self._cleanup.enter_context(socket.socket(socket.AF_UNIX))
        deadline = time.monotonic() + seconds
        while True:
            try:
                lock.bind(f"\0{path}")
                return
            except OSError:
                if time.monotonic() > deadline:
                    raise
                time.sleep(0.05)

    def _take_name(self, *, has_thrift_port: bool) -> str:
        settings = self._settings
        name = settings.name or f"bmv2-{settings.thrift_port if has_thrift_port else os.getpid()}"
        if name in instance_names():
            raise HairpinError(
                f"the instance {name} exists: end it with hairpin down --name {name}"
            )
        return name

    def _bring_up(self, name: str, program: Path | None) -> None:
        settings = self._settings
        options = client.Options(
            name=name,
            program=program or "",
            cpu_port=settings.cpu_port,
            watchdog_seconds=_WATCHDOG_SECONDS,
        )
        address = settings.grpc_address
        endpoint = launch.Endpoint(address, settings.device_id) if address else None
        self._cleanup.callback(_take_down, name)
        launch.up(settings.interfaces, options, endpoint, has_program=bool(program))

    def _follow(self, name: str, log: logging.Logger) -> None:
        """Also notices the end of the daemon."""
        daemon = Connection(name)
        daemon.request("subscribe", events=["log"] if log.handlers else [])

        def write_log() -> None:
            with suppress(HairpinError):
                while True:
                    log.info("%s", event_line(*daemon.next_event()).removeprefix("log "))
            # Or else it has taken the instance down, as it does when Mininet deletes the links.
            if name in instance_names():
                raise HairpinError(f"the daemon of the instance {name} has died")

        self._beside(write_log)

    def _serve(self, name: str, thrift: socket.socket, console: socket.socket) -> None:
        switch = Switch(Connection(name), running(name))
        self._cleanup.callback(switch.queues.remove)
        self._beside(lambda: server.serve(console, switch))
        # Scripts take a listener on this port as the sign that the switch has started.
        thrift.listen()

        def turn_away() -> None:
            while True:
                thrift.accept()[0].close()

        self._beside(turn_away)

    def _beside(self, work: Callable[[], object]) -> None:
        """In a thread, whose end is that of the switch. Its sockets close with the process."""

        def work_and_end() -> None:
            try:
                work()
                self._endings.put(None)
            except BaseException as error:
                self._endings.put(error)

        Thread(target=work_and_end, daemon=True).start()

    def _say(self, message: str) -> None:
        with suppress(OSError):  # nobody reads it any more
            print(f"{self._settings.command}: {message}", file=sys.stderr, flush=True)


def _program(settings: Settings, scratch: Path) -> Path | None:
    if not settings.program:
        return None
    text = read_text(path := Path(settings.program))
    if path.suffix == ".p4":
        return path.absolute()
    try:
        text = program_json.unwrap(text)
    except HairpinError as error:
        raise HairpinError(f"{path}: {error}") from None
    copy = scratch / f"{path.stem}{DEVICE_CONFIG_SUFFIX}"
    copy.write_bytes(text.encode(errors="surrogatepass"))  # the compiler says what is not UTF-8
    return copy


def _open_log(settings: Settings) -> logging.Logger:
    log = logging.Logger("bmv2")
    if settings.logs_to_console:
        log.addHandler(logging.StreamHandler(sys.stdout))
    if settings.log_file:
        with writing():
            log.addHandler(RotatingFileHandler(settings.log_file, "a", _LOG_BYTES, _LOG_FILES))
    layout = "[%(asctime)s.%(msecs)03d] [bmv2] [I] [thread %(process)d] %(message)s"
    for handler in log.handlers:
        handler.setFormatter(logging.Formatter(layout, "%H:%M:%S"))
    return log


def _take_down(name: str) -> None:
    with suppress(client.NotRunningError):
        launch.down(name)


def main() -> int:
    if not (line := sys.stdin.buffer.readline()):
        return 1
    settings = Settings(**json.loads(line))
    logging.basicConfig(format="%(message)s")
    try:
        with ExitStack() as cleanup:
            _Supervisor(settings, cleanup).run()
    except HairpinError as error:
        prefix = "" if isinstance(error, CompileError) else f"{settings.command}: "
        print(f"{prefix}{error}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
