"""The client's side of the daemon's protocol, which docs/protocol.md describes."""

import json
import re
import select
import socket
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from errno import E2BIG
from pathlib import Path
from typing import Any, Self

from hairpin_abi import PROTOCOL_VERSION
from hairpin_p4.errors import HairpinError

RUN_DIR = Path("/run/hairpin")
DEFAULT_NAME = "default"
MAX_REQUEST_BYTES = 1 << 20
ANSWER_SECONDS = 120

_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,47}")
_SO_NETNS_COOKIE = 71
_READ_BYTES = 1 << 18

Report = dict[str, Any]
Notification = tuple[str, Report]
"""An event's name and members."""


class RefusedError(HairpinError):
    """The library has refused a request. `line` is that of the change to blame, or 0."""

    def __init__(self, message: str, errno: int = 0, line: int = 0) -> None:
        super().__init__(message)
        self.errno, self.line = errno, line


class NotRunningError(HairpinError):
    """The instance has no daemon. Its program may still be at work."""

    def __init__(self, name: str = DEFAULT_NAME) -> None:
        others = [each for each in instance_names() if each != name]
        subject = "Hairpin" if name == DEFAULT_NAME and not others else f"the instance {name}"
        message = f"{subject} is not running in this network namespace"
        if instance_file(name, ".attachments").exists():
            message = f"{subject} has lost its daemon: run hairpin up again, which keeps the state"
        elif others:
            message += f"; --name can be {' or '.join(others)}"
        super().__init__(message)


def instance_file(name: str, suffix: str = "") -> Path:
    """One of the files of an instance in the calling thread's network namespace."""
    if not _NAME.fullmatch(name):
        raise HairpinError(
            "an instance's name is up to 48 letters, digits, hyphens and underscores"
        )
    return RUN_DIR / f"{_namespace_cookie()}-{name}{suffix}"


def instance_names() -> list[str]:
    """Of the instances in the calling thread's network namespace, with a daemon or without."""
    files = RUN_DIR.glob(f"{_namespace_cookie()}-*.attachments")
    return sorted(file.stem.partition("-")[2] for file in files)


def _namespace_cookie() -> int:
    """Unlike the number of a namespace's inode, this is never given to a later one."""
    with socket.socket(socket.AF_UNIX) as any_socket:
        return int(
            memoryview(any_socket.getsockopt(socket.SOL_SOCKET, _SO_NETNS_COOKIE, 8)).cast("Q")[0]
        )


class Connection:
    """To the daemon of an instance in the calling thread's network namespace.

    A batch that is staged on it and not committed ends with it. It does not reconnect.
    """

    def __init__(self, name: str = DEFAULT_NAME) -> None:
        self._name, self._last_id = name, 0
        self._events: deque[Notification] = deque()
        self._path = instance_file(name, ".sock")
        self._socket = socket.socket(socket.AF_UNIX)
        self._lines: deque[bytes] = deque()
        self._partial_line = bytearray()
        try:
            self._greet()
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._socket.close()

    def request(self, method: str, /, **params: object) -> Report:
        """The result. A refusal is raised, in the daemon's own words."""
        self._last_id += 1
        message = {"jsonrpc": "2.0", "id": self._last_id, "method": method, "params": params}
        line = json.dumps(message, separators=(",", ":")).encode()
        if len(line) > MAX_REQUEST_BYTES:
            raise RefusedError(f"a request may have at most {MAX_REQUEST_BYTES:,} bytes", E2BIG)
        with self._translating_errors():
            self._socket.sendall(line + b"\n")
        # A reply to an earlier request comes first, if its caller was interrupted.
        while (reply := self._receive()).get("id", 0) not in (self._last_id, None):
            if "method" in reply:
                self._events.append((reply["method"], reply["params"]))
        if "error" in reply:
            raise RefusedError(reply["error"]["message"], **reply["error"].get("data", {}))
        result: Report = reply["result"]
        return result

    def fileno(self) -> int:
        """For poll, which does not know of the events that `has_events` does."""
        return self._socket.fileno()

    def has_events(self) -> bool:
        """Whether some have been read from the socket already, as during a request."""
        return bool(self._events or self._lines)

    def next_event(self) -> Notification:
        """Wait for one of the events that were subscribed to."""
        self._await_event(None)
        return self._events.popleft()

    def take_events(self, timeout: float | None) -> list[Notification]:
        """All that have come. If none has, wait so many seconds for one, or with None for ever."""
        self._await_event(timeout)
        taken = list(self._events)
        self._events.clear()
        return taken

    def _await_event(self, timeout: float | None) -> None:
        readable = select.poll()
        readable.register(self._socket, select.POLLIN)
        while not self._events and (
            self._lines or readable.poll(None if timeout is None else max(timeout, 0) * 1000)
        ):
            if not self._lines:
                self._read_more()
            while self._lines:
                if "method" in (message := self._receive()):
                    self._events.append((message["method"], message["params"]))

    def _greet(self) -> None:
        with self._translating_errors():
            self._socket.connect(str(self._path))
        # Only now, or a crowd at the socket would be an error and not a wait.
        self._socket.settimeout(ANSWER_SECONDS)
        if (version := self._receive()["params"]["version"]) != PROTOCOL_VERSION:
            raise HairpinError(
                f"hairpind speaks version {version} of the protocol, and this Hairpin "
                f"{PROTOCOL_VERSION}: kill it with SIGKILL, and run hairpin up again"
            )

    def _receive(self) -> Report:
        while not self._lines:
            self._read_more()
        message: Report = json.loads(self._lines.popleft())
        return message

    def _read_more(self) -> None:
        with self._translating_errors():
            more = self._socket.recv(_READ_BYTES)
        if not more:
            raise self._why_it_ended()
        self._partial_line += more
        if b"\n" in more:
            *whole, self._partial_line = self._partial_line.split(b"\n")
            self._lines += map(bytes, whole)

    def _why_it_ended(self) -> HairpinError:
        """A daemon that greets a newcomer has only closed this connection."""
        with socket.socket(socket.AF_UNIX) as newcomer, suppress(OSError):
            newcomer.connect(str(self._path))
            newcomer.settimeout(ANSWER_SECONDS)
            if newcomer.recv(1):
                return HairpinError("hairpind has closed the connection, or has been restarted")
        return NotRunningError(self._name)

    @contextmanager
    def _translating_errors(self) -> Iterator[None]:
        try:
            yield
        except (FileNotFoundError, ConnectionError):
            raise self._why_it_ended() from None
        except OSError as error:
            raise HairpinError(f"hairpind does not answer: {error}") from None
