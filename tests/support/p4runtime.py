"""A switch with a P4Runtime server, and a controller whose messages are protobuf text.

In that text, `$name` stands for the ID of the P4Info's object with that alias.
"""

import queue
import re
import struct
import threading
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import grpc
import pytest
from google.protobuf import text_format

from hairpin import running
from hairpin_control.p4runtime import launch
from hairpin_control.p4runtime.errors import Code
from hairpin_p4.protobufs import Status, runtime
from hairpin_traffic.namespaces import End, connect, temporary_namespaces
from hairpin_traffic.sockets import packet_socket

from .commands import patient

EVERYTHING = Path(__file__).with_name("everything.p4")
PORTS = "0@eth0", "1@eth1"
CPU, DEVICE = 255, 7
Set = runtime.SetForwardingPipelineConfigRequest


def probe(op, addr=0, index=0, *, src=1, ethertype=0x88B5, size=60):
    frame = bytes(6) + src.to_bytes(6) + struct.pack("!HBIHB", ethertype, op, addr, index, 0)
    return frame.ljust(size, b"\0")


def mark_of(frame):
    return frame[21]


@contextmanager
def fails(code, message=""):
    with pytest.raises(grpc.RpcError) as caught:
        yield caught
    assert (caught.value.code().name, message in caught.value.details()) == (code, True), (
        caught.value.details()
    )


def codes_of(error):
    assert error.code() == grpc.StatusCode.UNKNOWN, error.details()
    status = Status.FromString(dict(error.trailing_metadata())["grpc-status-details-bin"])
    return [
        Code(runtime.Error.FromString(packed.value).canonical_code).name
        for packed in status.details
    ]


class Controller:
    def __init__(self, channel):
        self.channel, self.ids = channel, {}
        self.identity = {"device_id": DEVICE}
        self._requests = self._stream = None

    def call(self, method, **members):
        request, response = (getattr(runtime, method + part) for part in ("Request", "Response"))
        kind = self.channel.unary_stream if method == "Read" else self.channel.unary_unary
        stub = kind(f"/p4.v1.P4Runtime/{method}", request.SerializeToString, response.FromString)
        return stub(request(**members), timeout=300)

    def open(self, *, listens=True):
        """One that does not listen leaves what the server sends to pile up."""
        self._requests, self._received = queue.Queue(), queue.Queue()
        self._stream = self.channel.stream_stream(
            "/p4.v1.P4Runtime/StreamChannel",
            runtime.StreamMessageRequest.SerializeToString,
            runtime.StreamMessageResponse.FromString,
        )(iter(self._requests.get, None))
        if listens:
            self.listen()

    def listen(self):
        def pump(stream, received):
            try:
                for message in stream:
                    received.put(message)
            except grpc.RpcError as error:
                received.put(error)

        threading.Thread(target=pump, args=(self._stream, self._received), daemon=True).start()

    def send(self, **members):
        self._requests.put(runtime.StreamMessageRequest(**members))

    def receive(self, kind=None):
        message = self._received.get(timeout=60)
        if isinstance(message, Exception):
            raise message
        assert kind in (None, message.WhichOneof("update")), message
        return getattr(message, kind) if kind else message

    def claim(self, election_id, role="", **more):
        if not self._stream:
            self.open()
        election = (
            {"high": election_id >> 64, "low": election_id % (1 << 64)}
            if election_id is not None
            else None
        )
        self.identity = {"device_id": DEVICE, "role": role, "election_id": election}
        self.send(arbitration=self.identity | {"role": {"name": role} if role else None} | more)

    def arbitrate(self, election_id, role="", **more):
        self.claim(election_id, role, **more)
        return self.receive("arbitration")

    def hang_up(self):
        if self._requests:
            self._requests.put(None)

    def close(self):
        self.hang_up()
        self.channel.close()

    def config(self, response_type="ALL"):
        return self.call(
            "GetForwardingPipelineConfig", device_id=DEVICE, response_type=response_type
        ).config

    def set_config(self, config, action="VERIFY_AND_COMMIT"):
        self.call("SetForwardingPipelineConfig", **self.identity, action=action, config=config)
        self.learn_ids()

    def learn_ids(self):
        lists = (
            value
            for field, value in self.config().p4info.ListFields()
            if field.name not in ("pkg_info", "type_info")
        )
        self.ids = {info.preamble.alias: info.preamble.id for infos in lists for info in infos}

    def entity(self, text):
        return text_format.Parse(
            re.sub(r"\$([\w.]+)", lambda name: str(self.ids[name[1]]), text), runtime.Entity()
        )

    def write(self, *updates, atomicity="CONTINUE_ON_ERROR"):
        """Each is INSERT, MODIFY or DELETE and an entity. Returns the name of each one's code."""
        parts = (update.split(maxsplit=1) for update in updates)
        messages = [{"type": kind, "entity": self.entity(text)} for kind, text in parts]
        try:
            self.call("Write", **self.identity, updates=messages, atomicity=atomicity)
        except grpc.RpcError as error:
            if error.code() != grpc.StatusCode.UNKNOWN:
                raise
            return codes_of(error)
        return ["OK"] * len(updates)

    def must(self, *updates, **options):
        assert self.write(*updates, **options) == ["OK"] * len(updates)

    def read(self, *queries):
        responses = self.call("Read", device_id=DEVICE, entities=map(self.entity, queries))
        return [entity for response in responses for entity in response.entities]

    def refusal_to_read(self, query):
        with pytest.raises(grpc.RpcError) as caught:
            self.read(query)
        return codes_of(caught.value)[0]

    def has(self, query, *expected):
        """Requires that a read gives these entities, in any order."""
        assert sorted(map(str, self.read(query))) == sorted(
            str(self.entity(text)) for text in expected
        )


@dataclass
class Switch:
    near: object
    far: object
    address: str

    def up(self, program=EVERYTHING, ports=PORTS, has_program=True, **options):
        with self.near.entered():
            endpoint = launch.Endpoint(self.address, DEVICE)
            return launch.up(
                ports,
                patient(**{"program": program, "cpu_port": CPU} | options),
                endpoint,
                has_program,
            )

    def status(self):
        with self.near.entered():
            return launch.status()

    @contextmanager
    def state(self):
        with self.near.entered():
            yield running()

    def controller(self):
        """On a connection of its own."""
        options = {"grpc.use_local_subchannel_pool": 1, "grpc.max_metadata_size": 1 << 20}
        return Controller(grpc.insecure_channel(self.address, options.items()))

    @contextmanager
    def wire(self):
        """A socket that sends to port 0, and one that receives from port 1."""
        with (
            packet_socket(self.far, "far0", listens=False) as sender,
            packet_socket(self.far, "far1") as receiver,
        ):
            receiver.settimeout(60)
            yield sender, receiver

    def exchange(self, *frames, count=None):
        """What leaves by port 1 for these. A last probe, which meets no table, shows that no more will."""
        last = probe(0, 0xE0F)
        with self.wire() as (sender, receiver):
            for frame in frames:
                sender.send(frame)
            received = [
                receiver.recv(65536) for _ in range(len(frames) if count is None else count)
            ]
            sender.send(last)
            assert receiver.recv(65536) == last
        return received

    def marks(self, *frames, count=None):
        return list(map(mark_of, self.exchange(*frames, count=count)))


@contextmanager
def cabled_switch(folder):
    with temporary_namespaces("switch", "far") as (near, far):
        for namespace in (near, far):
            namespace.sysctl("net/ipv6/conf/default/disable_ipv6", 1)
        for at in (0, 1):
            connect(
                End(near, f"eth{at}", f"02:00:00:00:aa:0{at}"),
                End(far, f"far{at}", f"02:00:00:00:bb:0{at}"),
                queues=2,
            )
        yield Switch(near, far, f"unix:{folder}/p4runtime.sock")


def call(action, *values):
    params = " ".join(
        f'params {{ param_id: {at} value: "{value}" }}' for at, value in enumerate(values, 1)
    )
    return f"action {{ action {{ action_id: ${action} {params} }} }}"


def entry(table, *parts):
    return f"table_entry {{ table_id: ${table} {' '.join(parts)} }}"


def exact(number):
    value = "".join(
        f"\\x{byte:02x}" for byte in number.to_bytes((number.bit_length() + 7) // 8 or 1)
    )
    return f'match {{ field_id: 1 exact {{ value: "{value}" }} }}'
