"""A switch for Mininet. It is the stand-in for simple_switch_grpc, in a process of its own."""

import subprocess
from collections.abc import Iterable
from itertools import count
from pathlib import Path
from threading import Thread

from mininet.log import warn
from mininet.node import Switch

from hairpin_p4.errors import HairpinError
from hairpin_p4.tools import ending_with_us

from ..state import State, running
from .settings import READY
from .stand_ins import DEFAULT_THRIFT_PORT, command_of

_FIRST_GRPC_PORT = 50051


class HairpinSwitch(Switch):  # type: ignore[misc]
    """Runs a v1model program in XDP, as the instance that has the switch's name.

    `program` is a P4 file, or the JSON that the stand-in for p4c wrote. Without one, the switch
    drops everything until a controller sets a program. `entries` is a file for `hairpin table
    load`. As in P4's tutorials, device IDs count from 0, gRPC ports from 50051 and the ports for
    simple_switch_CLI from 9090, in the order in which the switches are made.
    """

    _numbers = count()

    def __init__(
        self,
        name: str,
        *,
        program: str | Path | None = None,
        entries: str | Path | None = None,
        device_id: int | None = None,
        grpc_port: int | None = None,
        thrift_port: int | None = None,
        cpu_port: int | None = None,
        pcap_dir: str | Path | None = None,
        **params: object,
    ) -> None:
        # A controller reaches P4Runtime only on the loopback of its own namespace.
        super().__init__(name, **params | {"inNamespace": False})
        number = next(self._numbers)
        self.program, self.entries = program, entries
        self.device_id = number if device_id is None else device_id
        self.grpc_port = grpc_port or _FIRST_GRPC_PORT + number
        self.thrift_port = thrift_port or DEFAULT_THRIFT_PORT + number
        self.cpu_port, self.pcap_dir = cpu_port, pcap_dir
        self._process: subprocess.Popen[str] | None = None

    @property
    def grpc_address(self) -> str:
        return f"127.0.0.1:{self.grpc_port}"

    @property
    def state(self) -> State:
        """The tables, counters and registers of the started switch."""
        return running(self.name)

    def start(self, _controllers: object = ()) -> None:
        """Returns once the switch forwards. A switch that cannot start raises a HairpinError."""
        self._process = subprocess.Popen(
            [*ending_with_us("TERM"), *command_of("simple_switch_grpc"), *self._flags()],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
            start_new_session=True,  # Ctrl-C in Mininet's CLI is for the host's command
        )
        output = self._process.stdout
        assert output
        said = []
        for line in output:
            if line.rstrip().endswith(READY):
                break
            said.append(line)
        else:
            self._process.wait()
            raise HairpinError(f"{self.name} did not start:\n{''.join(said).rstrip()}")
        self._show(said)
        Thread(target=self._show, args=(output,), daemon=True).start()
        if self.entries:
            self.state.load_entries(self.entries)

    def stop(self, deleteIntfs: bool = True) -> None:  # noqa: N803, as it is Mininet's name
        if self._process:
            self._process.terminate()
            self._process.wait()
        super().stop(deleteIntfs)

    def _flags(self) -> list[str]:
        values = {
            "name": self.name,
            "device-id": self.device_id,
            "thrift-port": self.thrift_port,
            "grpc-server-addr": self.grpc_address,
            "cpu-port": self.cpu_port,
            "pcap": self.pcap_dir,
        }
        ports = {port: interface for port, interface in self.intfs.items() if interface.link}
        return [
            *(f"--{flag}={value}" for flag, value in values.items() if value is not None),
            *(f"--interface={port}@{interface.name}" for port, interface in ports.items()),
            "--log-console",
            str(Path(self.program).absolute()) if self.program else "--no-p4",
        ]

    def _show(self, lines: Iterable[str]) -> None:
        for line in lines:
            warn(f"{self.name}: {line}")
