"""How fast a controller writes entries through P4Runtime, and what reading them back takes."""

import random
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing
from importlib.util import find_spec
from pathlib import Path
from queue import SimpleQueue
from tempfile import TemporaryDirectory

from hairpin_control.p4runtime import launch
from hairpin_daemon.client import Options
from hairpin_p4.errors import HairpinError, MissingToolError

from ..harness import Harness, Point
from .base import Figure, Kind, peak_memory, require_speed
from .l2_switch import l2_switch

_BATCH = 1000
_USUAL_ENTRIES = 100_000
_IDENTITY = {"device_id": 1, "election_id": {"low": 1}}
_SERVICE = "/p4.v1.P4Runtime"
_PORTS = 256
_SECONDS_FOR_A_CALL = 600


class _Controller:
    """The primary of a switch. Its calls take and give bytes, so that only the switch is timed."""

    def __init__(self, address: str) -> None:
        import grpc

        from hairpin_p4.protobufs import runtime

        self._messages = runtime
        self._channel = grpc.insecure_channel(address)
        self._requests: SimpleQueue[bytes | None] = SimpleQueue()
        self._requests.put(runtime.StreamMessageRequest(arbitration=_IDENTITY).SerializeToString())
        open_stream = self._channel.stream_stream(f"{_SERVICE}/StreamChannel")
        self._stream = open_stream(iter(self._requests.get, None))
        next(self._stream)
        request = runtime.GetForwardingPipelineConfigRequest(device_id=_IDENTITY["device_id"])
        reply = self._call("GetForwardingPipelineConfig", request.SerializeToString())
        p4info = runtime.GetForwardingPipelineConfigResponse.FromString(reply).config.p4info
        self._ids = {at.preamble.alias: at.preamble.id for at in (*p4info.tables, *p4info.actions)}

    def close(self) -> None:
        self._requests.put(None)
        self._channel.close()

    def batches(self, macs: list[int]) -> list[bytes]:
        parts = (macs[start : start + _BATCH] for start in range(0, len(macs), _BATCH))
        return [self._batch(part) for part in parts]

    def write(self, batches: list[bytes]) -> None:
        for batch in batches:
            self._call("Write", batch)

    def read(self) -> list[bytes]:
        query = {"table_entry": {"table_id": self._ids["destinations"]}}
        request = self._messages.ReadRequest(device_id=_IDENTITY["device_id"], entities=[query])
        read = self._channel.unary_stream(f"{_SERVICE}/Read")
        return list(read(request.SerializeToString(), timeout=_SECONDS_FOR_A_CALL))

    def entries_in(self, replies: list[bytes]) -> Iterator[tuple[int, int]]:
        """Each MAC address with its port."""
        for reply in replies:
            for entity in self._messages.ReadResponse.FromString(reply).entities:
                key, call = entity.table_entry.match[0], entity.table_entry.action.action
                yield int.from_bytes(key.exact.value), int.from_bytes(call.params[0].value)

    def _batch(self, macs: list[int]) -> bytes:
        request = self._messages.WriteRequest(**_IDENTITY)
        for mac in macs:
            entry = request.updates.add(type="INSERT").entity.table_entry
            entry.table_id = self._ids["destinations"]
            entry.match.add(field_id=1).exact.value = mac.to_bytes(6)
            entry.action.action.action_id = self._ids["forward"]
            entry.action.action.params.add(param_id=1, value=bytes([mac % _PORTS]))
        return bytes(request.SerializeToString())

    def _call(self, method: str, request: bytes) -> bytes:
        call = self._channel.unary_unary(f"{_SERVICE}/{method}")
        return bytes(call(request, timeout=_SECONDS_FOR_A_CALL))


def _measure(harness: Harness, point: Point) -> Iterator[Figure]:
    require_speed(harness)
    if not find_spec("grpc"):
        raise MissingToolError("P4Runtime needs grpcio: install Hairpin with the extra [p4runtime]")
    from grpc import RpcError

    count = point.case.table if isinstance(point.case.table, int) else _USUAL_ENTRIES
    dut = harness.empty_dut(point)
    with ExitStack() as cleanup:
        program = l2_switch(Path(cleanup.enter_context(TemporaryDirectory())), count)
        cleanup.enter_context(dut.namespace.entered())
        options = Options(program=program, watchdog_seconds=_SECONDS_FOR_A_CALL)
        address = f"unix:{program.with_name('socket')}"
        status = launch.up(list(dut.ports), options, launch.Endpoint(address, device_id=1))
        cleanup.callback(launch.down)
        try:
            controller = cleanup.enter_context(closing(_Controller(address)))
            figures = list(_fill_and_read(controller, count, status["p4runtime"]["pid"]))
        except RpcError as error:
            raise HairpinError(f"P4Runtime failed: {error.details()}") from None
        figures.append(Figure("daemon's peak memory", "MiB", peak_memory(status["pid"])))
    yield from figures


def _fill_and_read(controller: _Controller, count: int, server: int) -> Iterator[Figure]:
    macs = random.Random(count).sample(range(1 << 47, 1 << 48), count)
    batches = controller.batches(macs)
    yield Figure("server's memory at the start", "MiB", peak_memory(server))
    start = time.perf_counter()
    controller.write(batches)
    yield Figure("written", "entries a second", count / (time.perf_counter() - start))
    start = time.perf_counter()
    replies = controller.read()
    yield Figure("read", "entries a second", count / (time.perf_counter() - start))
    yield Figure("server's peak memory", "MiB", peak_memory(server))
    if sorted(controller.entries_in(replies)) != [(mac, mac % _PORTS) for mac in sorted(macs)]:
        raise HairpinError("the entries that were read are not those that were written")


P4RUNTIME = Kind(
    _measure,
    "A controller inserts random MAC addresses into the empty exact table of a new switch, "
    f"{_BATCH:,} in each Write, and waits for each answer. One Read then brings all back, and "
    "they are compared with what was written. The requests are built before the clock starts, and "
    "the replies are parsed after it stops. gRPC runs over a Unix socket.",
    only="hairpin",
    keys=("table",),
)
