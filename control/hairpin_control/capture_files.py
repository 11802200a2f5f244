"""Captured frames as files: one of pcapng, or BMv2's folder of pcap files."""

import struct
import threading
import time
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache
from os import fsencode
from pathlib import Path
from typing import BinaryIO

from hairpin_daemon.connection import DEFAULT_NAME
from hairpin_p4.files import writing

from .capture import CPU_PORT, Capture, Direction, Frame

_ETHERNET, _USER0 = 1, 147

# pcapng's blocks, and their options.
_SECTION, _INTERFACE, _STATISTICS, _PACKET = 0x0A0D0D0A, 1, 5, 6
_BYTE_ORDER_MAGIC = 0x1A2B3C4D
_END, _COMMENT = 0, 1
_APPLICATION = 4
_NAME, _RESOLUTION = 2, 9
_FLAGS = 2
_DROPPED_BY_SYSTEM = 7
_DIRECTION_FLAGS = {"in": 1, "out": 2}

_PCAP_MAGIC = 0xA1B2C3D4


class Pcapng:
    """A packet has its interface and direction, and its tier and reason as a comment."""

    def __init__(self, file: BinaryIO, snap_length: int) -> None:
        self._file, self._snap_length = file, snap_length
        self._interfaces: dict[str, int] = {}
        start = struct.pack("IHHq", _BYTE_ORDER_MAGIC, 1, 0, -1)
        file.write(_block(_SECTION, start, _options((_APPLICATION, b"hairpin capture"))))

    def describe(self, interface: str) -> int:
        """Returns its number in the file. A packet-in starts with the program's own header."""
        if interface not in self._interfaces:
            self._interfaces[interface] = len(self._interfaces)
            link = _USER0 if interface == CPU_PORT else _ETHERNET
            options = _options((_NAME, fsencode(interface)), (_RESOLUTION, b"\x09"))
            start = struct.pack("HHI", link, 0, self._snap_length)
            self._file.write(_block(_INTERFACE, start, options))
        return self._interfaces[interface]

    def write(self, frames: Iterable[Frame]) -> None:
        """On return, a reader of the file has them."""
        epoch = _epoch_ns()
        for frame in frames:
            stamp = divmod(epoch + frame.time_ns, 1 << 32)
            number = self.describe(frame.interface)
            start = struct.pack("5I", number, *stamp, len(frame.data), frame.length)
            options = _packet_options(frame.direction, frame.tier, frame.reason)
            self._file.write(_block(_PACKET, start + _padded(frame.data), options))
        self._file.flush()

    def end(self, lost: int) -> None:
        """pcapng counts losses by interface and a capture does not, so the first has them all."""
        if self._interfaces:
            start = struct.pack("3I", 0, *divmod(time.time_ns(), 1 << 32))
            options = _options((_DROPPED_BY_SYSTEM, struct.pack("Q", lost)))
            self._file.write(_block(_STATISTICS, start, options))
        self._file.flush()


def _padded(data: bytes) -> bytes:
    return data + bytes(-len(data) % 4)


def _options(*options: tuple[int, bytes]) -> bytes:
    listed = (*options, (_END, b""))
    return b"".join(struct.pack("HH", code, len(value)) + _padded(value) for code, value in listed)


@cache
def _packet_options(direction: Direction, tier: str, reason: str) -> bytes:
    flags = struct.pack("I", _DIRECTION_FLAGS[direction])
    return _options((_COMMENT, f"{tier} {reason}".encode()), (_FLAGS, flags))


def _block(kind: int, body: bytes, options: bytes) -> bytes:
    size = struct.pack("I", 12 + len(body) + len(options))
    return b"".join((struct.pack("I", kind), size, body, options, size))


def _epoch_ns() -> int:
    """When the monotonic clock was 0."""
    return time.time_ns() - time.monotonic_ns()


class _PcapFolder(ExitStack):
    """IFACE_in.pcap and IFACE_out.pcap, of what was on each interface's wire."""

    def __init__(self, folder: Path, capture: Capture) -> None:
        super().__init__()
        self._folder, self._capture = folder, capture
        self._files: dict[tuple[str, str], BinaryIO] = {}

    def write(self, frames: Iterable[Frame]) -> None:
        for interface in set(self._capture.ports.values()) - {CPU_PORT}:
            for direction in _DIRECTION_FLAGS:
                self._open(interface, direction)
        epoch = _epoch_ns()
        for frame in frames:
            if (file := self._files.get((frame.interface, frame.direction))) and not frame.is_lost:
                stamp = divmod((epoch + frame.time_ns) // 1000, 1_000_000)
                file.write(struct.pack("4I", *stamp, len(frame.data), frame.length) + frame.data)
        for file in self._files.values():
            file.flush()

    def _open(self, interface: str, direction: str) -> None:
        if (interface, direction) not in self._files:
            path = self._folder / f"{interface}_{direction}.pcap"
            file = self._files[interface, direction] = self.enter_context(path.open("wb"))
            snap_length = self._capture.snap_length
            file.write(struct.pack("IHH4I", _PCAP_MAGIC, 2, 4, 0, 0, snap_length, _ETHERNET))


@contextmanager
def capturing_to_folder(folder: Path, name: str = DEFAULT_NAME) -> Iterator[Capture]:
    """As BMv2's --pcap does, in a thread. The files can be read while they are being written."""
    is_over = threading.Event()

    def record() -> None:
        while not is_over.is_set():
            files.write(capture.take())
        files.write(capture.finish())

    with (
        Capture(name) as capture,
        _PcapFolder(folder, capture) as files,
        ThreadPoolExecutor(1) as thread,
    ):
        with writing():
            files.write(())
        recording = thread.submit(record)
        try:
            yield capture
        finally:
            is_over.set()
        with writing():
            recording.result()
