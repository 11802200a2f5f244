"""A P4Runtime controller for learning_switch.p4. It uses nothing of Hairpin's own."""

from collections.abc import Iterable
from queue import Queue
from threading import Thread

import grpc
from p4.v1 import p4runtime_pb2 as p4runtime
from p4.v1.p4runtime_pb2_grpc import P4RuntimeStub

ALL_PORTS = 1
INSERT, MODIFY, DELETE = p4runtime.Update.INSERT, p4runtime.Update.MODIFY, p4runtime.Update.DELETE


class LearningController:
    """It serves one switch, in a thread, from when it is made until `close`."""

    def __init__(self, address: str, device_id: int, ports: Iterable[int]) -> None:
        self._channel = grpc.insecure_channel(address)
        self._stub = P4RuntimeStub(self._channel)
        self._identity = {"device_id": device_id, "election_id": {"low": 1}}
        self._learned: dict[bytes, bytes] = {}

        self._requests: Queue[p4runtime.StreamMessageRequest | None] = Queue()
        self._responses = self._stub.StreamChannel(iter(self._requests.get, None))
        self._requests.put(p4runtime.StreamMessageRequest(arbitration=self._identity))
        if (status := next(self._responses).arbitration.status).code:
            raise RuntimeError(f"{address} has another controller: {status.message}")

        self._ids = self._read_ids(device_id)
        self._set_up(ports)
        self._thread = Thread(target=self._serve, daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._requests.put(None)
        self._thread.join()
        self._channel.close()

    def _read_ids(self, device_id: int) -> dict[str, int]:
        request = p4runtime.GetForwardingPipelineConfigRequest(
            device_id=device_id, response_type="P4INFO_AND_COOKIE"
        )
        p4info = self._stub.GetForwardingPipelineConfig(request).config.p4info
        named = *p4info.tables, *p4info.actions, *p4info.digests
        return {item.preamble.alias: item.preamble.id for item in named}

    def _set_up(self, ports: Iterable[int]) -> None:
        replicas = [{"egress_port": port} for port in ports]
        group = {"multicast_group_entry": {"multicast_group_id": ALL_PORTS, "replicas": replicas}}
        config = {"max_list_size": 1, "ack_timeout_ns": 10**9}
        self._write(
            (INSERT, {"packet_replication_engine_entry": group}),
            (INSERT, {"digest_entry": {"digest_id": self._ids["new_source_t"], "config": config}}),
        )

    def _serve(self) -> None:
        for response in self._responses:
            if response.HasField("digest"):
                for source in response.digest.data:
                    self._learn(*(member.bitstring for member in source.struct.members))
                ack = {"digest_id": response.digest.digest_id, "list_id": response.digest.list_id}
                self._requests.put(p4runtime.StreamMessageRequest(digest_ack=ack))

    def _learn(self, mac: bytes, port: bytes) -> None:
        if (old_port := self._learned.get(mac)) == port:
            return
        if old_port is not None:
            self._write((DELETE, self._entry("sources", [mac, old_port], "NoAction")))
        self._write(
            (INSERT, self._entry("sources", [mac, port], "NoAction")),
            (MODIFY if old_port else INSERT, self._entry("destinations", [mac], "forward", port)),
        )
        self._learned[mac] = port

    def _entry(self, table: str, keys: list[bytes], action: str, *data: bytes) -> dict[str, object]:
        match = [{"field_id": at, "exact": {"value": key}} for at, key in enumerate(keys, 1)]
        params = [{"param_id": at, "value": value} for at, value in enumerate(data, 1)]
        call = {"action": {"action_id": self._ids[action], "params": params}}
        return {"table_entry": {"table_id": self._ids[table], "match": match, "action": call}}

    def _write(self, *updates: tuple[int, dict[str, object]]) -> None:
        listed = [{"type": kind, "entity": entity} for kind, entity in updates]
        self._stub.Write(p4runtime.WriteRequest(**self._identity, updates=listed))
