"""The server's process, which launch.py starts and talks to.

It reads an Endpoint, listens there, and answers with an empty line or with why it cannot. It then
reads a Setup, answers again once it serves, and ends with the daemon. Earlier calls wait.
"""

import fcntl
import json
import logging
import os
import pickle
import signal
import sys
import syslog
import time
from concurrent.futures import Future
from contextlib import suppress

from hairpin_daemon.connection import ANSWER_SECONDS, Connection, NotRunningError
from hairpin_p4.errors import HairpinError

from .device import Device, lasting_connection
from .endpoint import Endpoint, Setup
from .files import ServerFiles
from .service import listen


class _Syslog(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        syslog.syslog(syslog.LOG_WARNING, self.format(record))


def _answer(problem: object = "") -> None:
    """With --foreground, nobody hears the second answer."""
    with suppress(BrokenPipeError):
        os.write(sys.stdout.fileno(), f"{' '.join(str(problem).splitlines())}\n".encode())


def _connect(name: str) -> Connection:
    """With --foreground, the daemon starts after the server."""
    deadline = time.monotonic() + ANSWER_SECONDS
    while True:
        try:
            return lasting_connection(name)
        except NotRunningError:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.05)


def _announce(files: ServerFiles, endpoint: Endpoint, setup: Setup) -> None:
    """The file stays open, and so locked, until this process ends."""
    new = files.server.with_name(f"{files.server.name}.new")
    descriptor = os.open(new, os.O_WRONLY | os.O_CREAT | os.O_TRUNC)
    os.fchmod(descriptor, 0o644)
    fcntl.lockf(descriptor, fcntl.LOCK_EX)
    described = {
        "address": endpoint.target,
        "device_id": endpoint.device_id,
        "given_program": setup.given_program,
    }
    os.write(descriptor, json.dumps(described).encode())
    new.replace(files.server)


def _serve(endpoint: Endpoint, device: "Future[Device]") -> None:
    setup: Setup = pickle.load(sys.stdin.buffer)
    files = ServerFiles(setup.options.name)
    os.chdir("/")
    with _connect(setup.options.name) as daemon:
        device.set_result(Device(setup, endpoint.device_id))
        _announce(files, endpoint, setup)
        _answer()
        with suppress(HairpinError):
            while True:
                daemon.next_event()
    if not files.attachments.exists():
        files.remove()


def main() -> None:
    syslog.openlog("hairpin-p4runtime", syslog.LOG_PID, syslog.LOG_DAEMON)
    logging.basicConfig(handlers=[_Syslog()], format="%(message)s")
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    os.umask(0o077)  # only root may use a Unix socket
    device: Future[Device] = Future()
    server = None
    try:
        endpoint: Endpoint = pickle.load(sys.stdin.buffer)
        server = listen(endpoint, device)
        _answer()
        _serve(endpoint, device)
    except HairpinError as error:
        _answer(error)
    except (EOFError, SystemExit):
        pass
    except Exception as error:
        logging.exception("the server has failed")
        _answer(f"the P4Runtime server has failed: {error!r}")
    if server:
        device.cancel()
        server.stop(None).wait(5)
    os._exit(0)  # without waiting for a call that is compiling


if __name__ == "__main__":
    main()
