"""What `hairpin up` tells a server: where to listen, who may reach it, and what it serves."""

import socket
from collections.abc import Sequence
from dataclasses import dataclass
from ipaddress import ip_address
from pathlib import Path

from hairpin_daemon.build import Build
from hairpin_daemon.client import Options
from hairpin_p4.errors import HairpinError

_UNIX = "unix:"
_LONGEST_PATH = 107
_FORMS = "HOST:PORT, such as 127.0.0.1:9559 or [::1]:9559, or unix:PATH"


@dataclass(frozen=True)
class Tls:
    """PEM files. A controller needs a certificate that the authority in `client_ca` has signed."""

    certificate: Path
    key: Path
    client_ca: Path


@dataclass(frozen=True)
class Endpoint:
    address: str
    device_id: int = 0
    tls: Tls | None = None

    def __post_init__(self) -> None:
        if not 0 <= self.device_id < 1 << 64:
            raise HairpinError("a device ID is a number of up to 64 bits")
        if path := self.path:
            if len(bytes(path)) > _LONGEST_PATH:
                raise HairpinError(f"the path of a socket has at most {_LONGEST_PATH} bytes")
        elif not self._is_loopback() and not self.tls:
            raise HairpinError(
                f"anyone who reaches {self.address} could run a program here: listen on loopback "
                "or a Unix socket, or give --tls-cert, --tls-key and --tls-client-ca"
            )

    @property
    def path(self) -> Path | None:
        """Of a Unix socket."""
        name = self.address.removeprefix(_UNIX).removeprefix("//")
        return Path(name).absolute() if self.address.startswith(_UNIX) and name else None

    @property
    def target(self) -> str:
        """The address, in a form that means the same from any folder."""
        return f"{_UNIX}{self.path}" if self.path else self.address

    def check_is_free(self) -> None:
        """gRPC would take a socket over from whoever listens there."""
        with socket.socket(socket.AF_UNIX) as probe:
            if self.path and not probe.connect_ex(str(self.path)):
                raise HairpinError(f"cannot listen on {self.address}: it is in use")

    def _is_loopback(self) -> bool:
        """No name but localhost is taken, as gRPC might find another address for it than we do."""
        host, _, port = self.address.rpartition(":")
        is_bracketed = host.startswith("[") and host.endswith("]")
        try:
            if not (port.isascii() and port.isdigit() and 0 < int(port) < 1 << 16):
                raise ValueError
            if host == "localhost":
                return True
            address = ip_address(host[1:-1] if is_bracketed else host)
            if is_bracketed != (address.version == 6):
                raise ValueError
        except ValueError:
            raise HairpinError(f"{self.address!r} is not an address: give {_FORMS}") from None
        return address.is_loopback


@dataclass(frozen=True)
class Setup:
    """How the switch was started. `config` is its serialised ForwardingPipelineConfig."""

    interfaces: Sequence[str]
    options: Options
    build: Build
    config: bytes | None
    given_program: str | None
    """The path of the one that `hairpin up` was given, which a controller may have replaced."""
