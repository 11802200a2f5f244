"""Starting and stopping an instance together with its P4Runtime server, if it is to have one."""

import os
import pickle
import select
import signal
import subprocess
import sys
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from threading import Thread
from typing import NoReturn

from hairpin_daemon import client
from hairpin_daemon.build import Build, build_loadable, build_program
from hairpin_daemon.client import Options
from hairpin_daemon.connection import ANSWER_SECONDS, DEFAULT_NAME, Report
from hairpin_daemon.loading import with_general_fallback
from hairpin_p4.errors import HairpinError
from hairpin_p4.files import find_program
from hairpin_p4.toolchain import OWN, Toolchain

from .endpoint import Endpoint as Endpoint
from .endpoint import Setup
from .endpoint import Tls as Tls
from .files import ServerFiles

_NO_PROGRAM = Path(__file__).with_name("no_program.p4")

Builder = Callable[[str | Path, Toolchain], Build]


def up(
    interfaces: Sequence[str], options: Options, endpoint: Endpoint | None, has_program: bool = True
) -> Report:
    """As client.up does, and with an endpoint also start a server there, in place of any other.

    The switch goes on with the program that a controller has given it if it has none of its own
    here, or if a server that was started in the same way has died. With neither program, it drops
    every packet.
    """
    if not endpoint:
        client.up(interfaces, options)
        _stop_server(files := ServerFiles(options.name))
        files.remove()
        return status(options.name)

    def start(program: str | Path, toolchain: Toolchain) -> Build:
        def start_as(chosen: Toolchain) -> Build:
            card = client.card_of(interfaces, options)
            build = build_program(program, chosen, card, for_p4runtime=True)
            client.up(interfaces, options, build)
            return build

        return with_general_fallback(toolchain, start_as)

    with closing(_Server(options.name, endpoint)) as server:
        server.take_over(_set_up(interfaces, options, has_program, start))
        server.await_answer()
    return status(options.name)


def run_in_foreground(
    interfaces: Sequence[str], options: Options, endpoint: Endpoint | None, has_program: bool = True
) -> NoReturn:
    """The same, but become the daemon, for a service manager."""
    client.require_root("hairpin up")
    if client.is_running(options.name):
        raise HairpinError("hairpind is running already: run hairpin up without --foreground")
    if not endpoint:
        ServerFiles(options.name).remove()
        client.run_in_foreground(interfaces, options)

    def build(program: str | Path, toolchain: Toolchain) -> Build:
        card = client.card_of(interfaces, options)
        return build_loadable(program, toolchain, card, for_p4runtime=True)

    with closing(_Server(options.name, endpoint)) as server:
        server.take_over(setup := _set_up(interfaces, options, has_program, build))
    client.run_in_foreground(interfaces, options, setup.build)


def down(name: str = DEFAULT_NAME) -> list[Report]:
    """As client.down does."""
    client.require_root("hairpin down")
    _stop_server(files := ServerFiles(name))
    files.remove()
    return client.down(name)


def status(name: str = DEFAULT_NAME) -> Report:
    """The daemon's, with the member `p4runtime`."""
    return client.status(name) | {"p4runtime": ServerFiles(name).describe_server()}


def _set_up(
    interfaces: Sequence[str], options: Options, has_program: bool, builder: Builder
) -> Setup:
    from hairpin_p4.protobufs import runtime

    from . import programs

    files, own = ServerFiles(options.name), replace(OWN, form=options.toolchain.form)
    if not files.attachments.exists():
        files.remove()
    config = None
    if files.pipeline.exists():
        config = runtime.ForwardingPipelineConfig.FromString(files.pipeline.read_bytes())
    given = str(find_program(options.program).resolve()) if has_program else None
    old = files.describe_server()
    is_recovering = config and old and not old["pid"] and old["given_program"] == given
    if has_program and not is_recovering:
        build = builder(options.program, options.toolchain)
        # The same program keeps the P4Info and the cookie that its controller gave it.
        if not config or programs.source_of(config).decode() != build.device_config:
            files.pipeline.unlink(missing_ok=True)
            config = programs.config_of(build)
    else:
        with ExitStack() as cleanup:
            source = config and cleanup.enter_context(programs.as_file(programs.source_of(config)))
            build = builder(source or _NO_PROGRAM, own)
    return Setup(interfaces, options, build, config and config.SerializeToString(), given)


def _stop_server(files: ServerFiles) -> None:
    """It holds nothing that could be lost."""
    if not (server := files.describe_server()) or not server["pid"]:
        return
    with suppress(ProcessLookupError), os.fdopen(os.pidfd_open(server["pid"])) as process:
        signal.pidfd_send_signal(process.fileno(), signal.SIGKILL)
        select.select([process], [], [], ANSWER_SECONDS)
    if server["address"].startswith("unix:"):
        Path(server["address"].removeprefix("unix:")).unlink(missing_ok=True)


class _Server:
    """A new server's process. It ends when this is closed, unless it has taken over."""

    def __init__(self, name: str, endpoint: Endpoint) -> None:
        client.require_root("hairpin up")
        if not find_spec("grpc"):
            raise HairpinError("P4Runtime needs grpcio: install Hairpin with the extra [p4runtime]")
        self._files, self._endpoint = ServerFiles(name), endpoint
        # protobuf's pure-Python implementation, which BMv2's tools need, is far too slow.
        environment = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith("PROTOCOL_BUFFERS_")
        }
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", __package__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=environment | {"GRPC_ENABLE_FORK_SUPPORT": "0"},
            start_new_session=True,
        )
        Thread(target=self._process.wait, daemon=True).start()
        # Now, so that an address that is in use changes nothing: unless our own server has it.
        old = self._files.describe_server()
        self._must_wait = bool(
            old and old["pid"] and _port_of(old["address"]) == _port_of(endpoint.target)
        )
        if not self._must_wait:
            try:
                self._listen()
            except BaseException:
                self.close()
                raise

    def take_over(self, setup: Setup) -> None:
        _stop_server(self._files)
        if self._must_wait:
            self._listen()
        self._send(setup)

    def await_answer(self) -> None:
        assert self._process.stdout
        if (answer := self._process.stdout.readline().decode()) != "\n":
            raise HairpinError(answer.strip() or "the P4Runtime server ended without a word")

    def close(self) -> None:
        for pipe in (self._process.stdin, self._process.stdout):
            assert pipe
            with suppress(BrokenPipeError):
                pipe.close()

    def _listen(self) -> None:
        self._send(self._endpoint)
        self.await_answer()

    def _send(self, message: object) -> None:
        assert self._process.stdin
        with suppress(BrokenPipeError):
            pickle.dump(message, self._process.stdin)
            self._process.stdin.flush()


def _port_of(address: str) -> str:
    """Or the path of a Unix socket."""
    return address.rpartition(":")[2]
