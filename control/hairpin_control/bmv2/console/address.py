"""Where the console of a stand-in switch listens."""

from pathlib import Path

from hairpin_daemon.connection import instance_file


def console_socket(thrift_port: int) -> Path:
    """Only root may connect. The TCP port itself, which anyone can reach, gives no access."""
    return instance_file(f"thrift-{thrift_port}", ".console")
