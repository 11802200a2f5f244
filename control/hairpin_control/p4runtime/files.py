"""The files that an instance's server has beside the daemon's."""

import fcntl
import json
import struct
from pathlib import Path

from hairpin_daemon.connection import Report, instance_file

_FLOCK = struct.Struct("hhqqi4x")


def write_whole(file: Path, content: bytes) -> None:
    """A writer that is killed leaves the old content. Only root can read it."""
    new = file.with_name(f"{file.name}.new")
    new.touch(0o600)
    new.write_bytes(content)
    new.replace(file)


class ServerFiles:
    def __init__(self, name: str) -> None:
        self.server = instance_file(name, ".p4runtime")
        """Says where the server listens. A living server holds its lock."""
        self.pipeline = instance_file(name, ".pipeline")
        """The ForwardingPipelineConfig, if a controller has set it."""
        self.elections = instance_file(name, ".elections")
        self.attachments = instance_file(name, ".attachments")
        """The daemon's, which is there for as long as the instance has a state."""

    def describe_server(self) -> Report | None:
        """Its `address`, `device_id`, `given_program` and `pid`, which is None if it has died."""
        try:
            file = self.server.open("rb")
        except FileNotFoundError:
            return None
        with file:
            answer = fcntl.fcntl(file, fcntl.F_GETLK, _FLOCK.pack(fcntl.F_WRLCK, 0, 0, 0, 0))
            *_, pid = _FLOCK.unpack(answer)
            return {**json.load(file), "pid": pid or None}

    def remove(self) -> None:
        for file in (self.server, self.pipeline, self.elections):
            file.unlink(missing_ok=True)
