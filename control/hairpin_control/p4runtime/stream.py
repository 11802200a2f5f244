"""A controller's StreamChannel.

One thread takes its requests, and another sends to it. The second subscribes to the daemon's events
on a connection of its own, and takes them only as fast as the controller does. So the daemon's
bound is the only queue, and a slow controller loses nothing but its own messages.
"""

import logging
import os
import select
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from threading import Event, Thread

import grpc

from hairpin_daemon.connection import Connection
from hairpin_p4.errors import HairpinError
from hairpin_p4.protobufs import Message, runtime

from .device import LASTING_EVENTS, Device, lasting_connection
from .errors import Code, StatusError, code_of, invalid, unimplemented
from .fields import Members
from .notifications import EVENTS, Notifications
from .packets import packet_out
from .schema import Schema

_MOST_WAITING = 1024
_LONGEST_WAIT_SECONDS = 3600


class Stream:
    def __init__(self, device: Device) -> None:
        self._device = device
        self._outbox: deque[Members] = deque(maxlen=_MOST_WAITING)
        self._acknowledgements: deque[Message] = deque(maxlen=_MOST_WAITING)
        self._wake_up = os.eventfd(0, os.EFD_NONBLOCK | os.EFD_CLOEXEC)
        self._has_sent_all = Event()
        self._has_ended = False
        self._failure: tuple[Code, str] | None = None
        self._notifications: Notifications | None = None
        self._version = -1

    def serve(self, requests: Iterator[Message]) -> Iterator[Message]:
        """The responses, until the requests end."""
        Thread(target=self._receive, args=(requests,), daemon=True).start()
        try:
            with lasting_connection(self._device.name) as daemon:
                for members in self._responses(daemon):
                    yield runtime.StreamMessageResponse(**members)
        finally:
            self._has_sent_all.set()
        if self._failure:
            raise StatusError(*self._failure)

    def tell(self, notice: Message) -> None:
        self._send({"arbitration": notice})

    def _send(self, members: Members) -> None:
        self._outbox.append(members)
        os.eventfd_write(self._wake_up, 1)

    # The thread that takes requests.

    def _receive(self, requests: Iterator[Message]) -> None:
        try:
            with lasting_connection(self._device.name) as daemon, suppress(grpc.RpcError):
                for request in requests:
                    self._handle(daemon, request)
        except HairpinError as error:
            self._failure = code_of(error), str(error)
        except Exception as error:
            logging.exception("a stream has failed")
            self._failure = Code.INTERNAL, repr(error)
        finally:
            with self._device.lock:
                self._device.arbitration.leave(self)
            self._has_ended = True
            os.eventfd_write(self._wake_up, 1)
            self._has_sent_all.wait()
            os.close(self._wake_up)

    def _handle(self, daemon: Connection, request: Message) -> None:
        kind = request.WhichOneof("update")
        if kind == "arbitration":
            with self._device.lock:
                self._device.arbitration.update(self, request.arbitration)
            return
        details: Members = {"other": {}}
        try:
            if kind == "packet":
                details = {"packet_out": {"packet_out": request.packet}}
                packet = packet_out(self._schema().header("packet_out"), request.packet)
                daemon.request("packet_out", packets=[packet.hex()])
            elif kind == "digest_ack":
                details = {"digest_list_ack": {"digest_list_ack": request.digest_ack}}
                self._acknowledge(request.digest_ack)
            else:
                raise unimplemented("this kind of stream message")
        except HairpinError as error:
            self._report(error, details)

    def _schema(self) -> Schema:
        if not self._device.arbitration.is_primary(self):
            raise StatusError(Code.PERMISSION_DENIED, "this is not the primary controller")
        if not (pipeline := self._device.pipeline):
            raise StatusError(
                Code.FAILED_PRECONDITION, "no forwarding pipeline config has been set"
            )
        return pipeline.schema

    def _acknowledge(self, acknowledgement: Message) -> None:
        digests = self._schema().p4info.digests
        if all(digest.preamble.id != acknowledgement.digest_id for digest in digests):
            raise invalid(f"the program has no digest with the ID {acknowledgement.digest_id}")
        self._acknowledgements.append(acknowledgement)
        os.eventfd_write(self._wake_up, 1)

    def _report(self, error: HairpinError, details: Members) -> None:
        """Errors are optional, so a controller that reads nothing does not make them pile up."""
        if len(self._outbox) < 16:
            self._send(
                {"error": {"canonical_code": code_of(error), "message": str(error), **details}}
            )

    # The thread that sends.

    def _responses(self, daemon: Connection) -> Iterator[Members]:
        readable, is_subscribed = select.poll(), False
        for source in (daemon.fileno(), self._wake_up):
            readable.register(source, select.POLLIN)
        while not self._has_ended or self._outbox:
            with suppress(BlockingIOError):
                os.eventfd_read(self._wake_up)
            waiting = [self._outbox.popleft() for _ in range(len(self._outbox))]
            # Before it hears that it is the primary, so that it misses nothing after that.
            if is_subscribed != (is_subscribed := self._device.arbitration.is_primary(self)):
                daemon.request("subscribe", events=EVENTS if is_subscribed else LASTING_EVENTS)
            yield from waiting
            happened, seconds = daemon.take_events(0), None
            if is_subscribed and (notifications := self._current_notifications(daemon)):
                yield from notifications.of(happened)
                seconds = notifications.seconds_to_wait()
            if not happened and not daemon.has_events() and not self._has_ended:
                readable.poll(
                    None if seconds is None else 1000 * min(seconds, _LONGEST_WAIT_SECONDS)
                )

    def _current_notifications(self, daemon: Connection) -> Notifications | None:
        version, pipeline = self._device.version, self._device.pipeline
        if not pipeline:
            return None
        if not self._notifications or self._notifications.schema is not pipeline.schema:
            self._notifications, self._version = Notifications(pipeline.schema, daemon.request), -1
        if version != self._version:
            self._version = version
            self._notifications.read_digest_configs()
        while self._acknowledgements:
            acknowledgement = self._acknowledgements.popleft()
            self._notifications.acknowledge(acknowledgement.digest_id, acknowledgement.list_id)
        return self._notifications
