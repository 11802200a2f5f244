"""What a stand-in switch tells its supervisor."""

from typing import NamedTuple

READY = "is ready"
"""The end of the line that a switch prints once it forwards."""


class Settings(NamedTuple):
    """`command` is the stand-in's name, and `name` the instance's, if the user chose one."""

    command: str
    name: str | None
    interfaces: list[str]
    program: str | None
    device_id: int
    thrift_port: int
    needs_thrift_port: bool
    grpc_address: str | None
    cpu_port: int | None
    pcap_folder: str | None
    logs_to_console: bool
    log_file: str | None
