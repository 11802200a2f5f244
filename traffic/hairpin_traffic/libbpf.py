"""As much of libbpf as the lab's own programs need."""

import mmap
import os
import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from hairpin_abi import HP_RUN_GROWTH, XDP_FLAGS_DRV_MODE
from hairpin_daemon.binding import CData, ffi, library, options_of
from hairpin_p4.errors import HairpinError
from hairpin_p4.files import installed


def _call(name: str, *arguments: object) -> CData:
    result = getattr(library(), name)(*arguments)
    if result < 0 if isinstance(result, int) else not result:
        raise HairpinError(f"libbpf's {name} failed: {os.strerror(ffi.errno)}")
    return result


class LabProgram:
    """One of bpf/lab's programs. Interfaces are those of the calling thread's namespace."""

    def __init__(self, name: str, cleanup: ExitStack) -> None:
        self._cleanup = cleanup
        self._object = _call("bpf_object__open", bytes(installed(f"lab/{name}.bpf.o")))
        cleanup.callback(library().bpf_object__close, self._object)
        _call("bpf_object__load", self._object)

    def attach(
        self,
        interface: str,
        function: str,
        until: ExitStack | None = None,
        *,
        is_native: bool = True,
    ) -> None:
        """Until the program's own clean-up, or another. If it need not be native, it still may."""
        options = options_of("bpf_link_create_opts", flags=XDP_FLAGS_DRV_MODE * is_native)
        arguments = (
            self.descriptor(function),
            socket.if_nametoindex(interface),
            library().BPF_XDP,
            options,
        )
        try:
            link = _call("bpf_link_create", *arguments)
        except HairpinError as error:
            raise HairpinError(f"cannot attach to {interface}: {error}") from None
        (until or self._cleanup).callback(os.close, link)

    def add_port(self, key: int, interface: str) -> None:
        self.set_element("ports", key, socket.if_nametoindex(interface))

    def set_element(self, map_name: str, key: int, value: int) -> None:
        entry = (ffi.new("uint32_t *", number) for number in (key, value))
        _call("bpf_map_update_elem", _call("bpf_map__fd", self._map(map_name)), *entry, 0)

    def variables(self) -> mmap.mmap:
        bss = self._map(".bss")
        memory = mmap.mmap(_call("bpf_map__fd", bss), _call("bpf_map__value_size", bss))
        self._cleanup.callback(_unmap, memory)
        return memory

    def descriptor(self, function: str) -> int:
        program = _call("bpf_object__find_program_by_name", self._object, function.encode())
        return int(_call("bpf_program__fd", program))

    def _map(self, name: str) -> CData:
        return _call("bpf_object__find_map_by_name", self._object, name.encode())


class RunnableProgram:
    """Runs a loaded program under BPF_PROG_TEST_RUN."""

    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor

    def edit(self, frame: bytes, repeats: int = 1) -> bytes:
        """Each repeat gets the frame as the one before has left it."""
        out = bytearray(len(frame) + HP_RUN_GROWTH)
        run = options_of(
            "bpf_test_run_opts",
            data_in=ffi.from_buffer(frame),
            data_size_in=len(frame),
            data_out=ffi.from_buffer(out),
            data_size_out=len(out),
            repeat=repeats,
        )
        _call("bpf_prog_test_run_opts", self.descriptor, run)
        return bytes(out[: run.data_size_out])


@contextmanager
def attached_program(interface: str) -> Iterator[RunnableProgram]:
    """The very program that a port's packets meet, without the daemon's knowing."""
    identifier = ffi.new("uint32_t *")
    _call("bpf_xdp_query_id", socket.if_nametoindex(interface), 0, identifier)
    descriptor = _call("bpf_prog_get_fd_by_id", identifier[0])
    try:
        yield RunnableProgram(descriptor)
    finally:
        os.close(descriptor)


def _unmap(memory: mmap.mmap) -> None:
    """A traceback's frames may still have a view of it. It is then unmapped when they go."""
    with suppress(BufferError):
        memory.close()
