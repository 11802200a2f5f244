"""The gRPC service p4.v1.P4Runtime."""

from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from threading import BoundedSemaphore

import grpc

from hairpin_p4.errors import HairpinError
from hairpin_p4.protobufs import Message, Status, runtime

from .device import Device
from .endpoint import Endpoint, Tls
from .errors import BatchError, Code, StatusError, code_of
from .stream import Stream

API_VERSION = "1.4.1"
MAX_MESSAGE_BYTES = 64 << 20
MOST_STREAMS = 32
MOST_CALLS = 64

# Clients take 8 KiB of metadata by default, and a status has its message twice, once escaped.
_LONGEST_MESSAGE = 1500
_EXPLAINED_ERRORS = 16

_CODES = {code.value[0]: code for code in grpc.StatusCode}
_OPTIONS = {
    "grpc.max_receive_message_length": MAX_MESSAGE_BYTES,
    "grpc.so_reuseport": 0,
    # So that a primary whose machine has vanished does not stay the primary.
    "grpc.keepalive_time_ms": 60_000,
    "grpc.keepalive_permit_without_calls": 1,
    "grpc.http2.min_ping_interval_without_data_ms": 1000,
}


class Service:
    """Its calls wait until the device is there."""

    def __init__(self, device: "Future[Device]") -> None:
        self._device, self._streams = device.result, BoundedSemaphore(MOST_STREAMS)

    def write(self, request: Message, context: grpc.ServicerContext) -> Message:
        with _reporting(context):
            self._device().write(request)
        return runtime.WriteResponse()

    def read(self, request: Message, context: grpc.ServicerContext) -> Iterator[bytes]:
        with _reporting(context):
            yield from self._device().read(request)

    def set_config(self, request: Message, context: grpc.ServicerContext) -> Message:
        with _reporting(context):
            self._device().set_config(request)
        return runtime.SetForwardingPipelineConfigResponse()

    def get_config(self, request: Message, context: grpc.ServicerContext) -> Message:
        with _reporting(context):
            return self._device().get_config(request)

    def capabilities(self, request: Message, context: grpc.ServicerContext) -> Message:
        with _reporting(context):
            if request.device_id:
                self._device().arbitration.check_device(request.device_id)
        return runtime.CapabilitiesResponse(p4runtime_api_version=API_VERSION)

    def stream(
        self, requests: Iterator[Message], context: grpc.ServicerContext
    ) -> Iterator[Message]:
        with _reporting(context):
            if not self._streams.acquire(blocking=False):
                raise StatusError(
                    Code.RESOURCE_EXHAUSTED, f"there are {MOST_STREAMS} streams already"
                )
            if not context.add_callback(self._streams.release):
                self._streams.release()
            yield from Stream(self._device()).serve(requests)


def listen(endpoint: Endpoint, device: "Future[Device]") -> grpc.Server:
    """A server that has started."""
    server = grpc.server(
        ThreadPoolExecutor(MOST_CALLS),
        [grpc.method_handlers_generic_handler("p4.v1.P4Runtime", _handlers(Service(device)))],
        options=_OPTIONS.items(),
        maximum_concurrent_rpcs=MOST_CALLS,
    )
    endpoint.check_is_free()
    try:
        if endpoint.tls:
            server.add_secure_port(endpoint.target, _credentials(endpoint.tls))
        else:
            server.add_insecure_port(endpoint.target)
    except RuntimeError:
        causes = (
            "it is in use or not this machine's"
            + ", or the key is not the certificate's" * bool(endpoint.tls)
        )
        raise HairpinError(f"cannot listen on {endpoint.address}: {causes}") from None
    server.start()
    return server


def _credentials(tls: Tls) -> grpc.ServerCredentials:
    try:
        key, certificate, authority = (
            file.read_bytes() for file in (tls.key, tls.certificate, tls.client_ca)
        )
    except OSError as error:
        raise HairpinError(f"{error.filename}: {error.strerror}") from None
    if b"-----BEGIN CERTIFICATE-----" not in authority:
        raise HairpinError(f"{tls.client_ca}: this is not a certificate in PEM")
    return grpc.ssl_server_credentials([(key, certificate)], authority, require_client_auth=True)


def _handlers(service: Service) -> dict[str, grpc.RpcMethodHandler]:
    def serialise(message: Message) -> bytes:
        return bytes(message.SerializeToString())

    def unary(name: str, handle: Callable[..., Message]) -> tuple[str, grpc.RpcMethodHandler]:
        parse = getattr(runtime, f"{name}Request").FromString
        return name, grpc.unary_unary_rpc_method_handler(handle, parse, serialise)

    parse_stream = runtime.StreamMessageRequest.FromString
    return dict(
        [
            unary("Write", service.write),
            unary("SetForwardingPipelineConfig", service.set_config),
            unary("GetForwardingPipelineConfig", service.get_config),
            unary("Capabilities", service.capabilities),
        ],
        Read=grpc.unary_stream_rpc_method_handler(service.read, runtime.ReadRequest.FromString),
        StreamChannel=grpc.stream_stream_rpc_method_handler(
            service.stream, parse_stream, serialise
        ),
    )


@contextmanager
def _reporting(context: grpc.ServicerContext) -> Iterator[None]:
    try:
        yield
    except HairpinError as error:
        code, message = code_of(error), str(error)[:_LONGEST_MESSAGE]
        if isinstance(error, BatchError):
            status = _status_of(error, message).SerializeToString()
            context.set_trailing_metadata([("grpc-status-details-bin", status)])
        context.abort(_CODES[code], message)


def _status_of(failure: BatchError, message: str) -> Message:
    """With a p4.v1.Error for each update or query. Only the first few say more than a code."""
    explained = dict(list(failure.errors.items())[:_EXPLAINED_ERRORS])
    status = Status(code=failure.code, message=message)
    for position in range(failure.count):
        error = failure.errors.get(position)
        text = str(error)[:200] if position in explained else ""
        status.details.add().Pack(
            runtime.Error(canonical_code=code_of(error) if error else Code.OK, message=text)
        )
    return status
