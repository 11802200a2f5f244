"""A test build of a program in the kernel, with its tables written by the daemon's own code."""

import ctypes
import json
import struct
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from ctypes import byref, c_uint32
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from hairpin_p4.driver import Target, lower_program
from hairpin_p4.errors import HairpinError
from hairpin_p4.manifest import Manifest

from . import entries
from .binding import checked, library
from .client import require_root
from .entries import KeyValue

MAX_PACKET_BYTES = 3000

# As in bpf/layout.h.
_PREFIX = struct.Struct("=II8x")
_OUTCOME_FIB = 8
_REASONS = 256
_VERDICTS = ("aborted", "drop", "pass", "tx", "redirect")
_HEADROOM = 256


@dataclass(frozen=True)
class Result:
    """`outcome` is one of XDP's verdicts, or the tier that the packet was handed on to."""

    outcome: str
    reason: str | None
    port: int | None
    packet: bytes


class LoadedProgram:
    def __init__(self, manifest: Manifest, program: int, code: int) -> None:
        self.manifest = manifest
        self._program, self._code = program, code

    def add(
        self,
        table: str,
        keys: dict[str, KeyValue],
        action: str,
        data: dict[str, int],
        priority: int = 0,
    ) -> None:
        """Add an entry, or change the one with this key and priority."""
        self.write(entries.addition(self.manifest, table, keys, action, data, priority))

    def remove(self, table: str, keys: dict[str, KeyValue], priority: int = 0) -> None:
        self.write(entries.removal(self.manifest, table, keys, priority))

    def set_default(self, table: str, action: str, data: dict[str, int]) -> None:
        self.write(entries.default(self.manifest, table, action, data))

    def write(self, changes: list[entries.Change]) -> None:
        for table, entry in changes:
            handle = library().hp_program_table(self._program, table.encode())
            checked(library().hp_table_write_text(handle, json.dumps(entry).encode()))

    def counter(self, name: str, index: int) -> int:
        symbol = entries.find(self.manifest["counters"], name, "counter")["symbol"]
        return int(library().hp_program_counter(self._program, symbol.encode(), index))

    def run(self, packet: bytes, port: int = 0) -> Result:
        if len(packet) > MAX_PACKET_BYTES:
            raise HairpinError(f"a test packet may have at most {MAX_PACKET_BYTES} bytes")
        framed = _PREFIX.pack(port, 0) + packet
        buffer = ctypes.create_string_buffer(framed, len(framed) + _HEADROOM)
        size = c_uint32(len(framed))
        outcome = checked(library().hp_copy_run(self._code, buffer, byref(size), len(buffer)))
        output = buffer.raw[_PREFIX.size : size.value]
        if outcome >= _OUTCOME_FIB:
            tier, number = divmod(outcome - _OUTCOME_FIB, _REASONS)
            names = {value: name for name, value in self.manifest["reasons"].items()}
            return Result(("fib", "stack")[tier], names.get(number, str(number)), port, output)
        verdict = _VERDICTS[outcome] if outcome < len(_VERDICTS) else "aborted"
        ports = {"pass": port, "tx": port, "redirect": _PREFIX.unpack_from(buffer)[1]}
        return Result(verdict, None, ports.get(verdict), output)


@contextmanager
def load(program: str | Path, include_dirs: Sequence[Path] = ()) -> Iterator[LoadedProgram]:
    require_root("running a program in the kernel")
    with TemporaryDirectory() as folder:
        built = lower_program(program, include_dirs).build(
            Path(folder), Target.NATIVE, for_test=True
        )
        elf, manifest = built.object_file.read_bytes(), built.manifest_file.read_bytes()
    handle, code = checked(library().hp_program_open(elf, len(elf), manifest)), None
    try:
        code = checked(library().hp_copy_load(handle, None))
        yield LoadedProgram(json.loads(manifest), handle, code)
    finally:
        library().bpf_object__close(code)
        library().hp_program_close(handle)
