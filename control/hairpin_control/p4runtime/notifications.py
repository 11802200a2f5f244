"""Turns the daemon's events into what a primary controller gets on its stream."""

import time
from collections.abc import Iterator, Sequence

from hairpin_daemon.connection import Notification, RefusedError, Report
from hairpin_p4.protobufs import runtime

from .. import events
from ..batches import Ask
from .data import Types
from .digest_lists import Config, DigestLists
from .entities.base import listed
from .entities.digests import Digests
from .entities.tables import identity_of
from .errors import Code
from .fields import Members
from .packets import packet_in
from .schema import Schema

EVENTS = "packet_in", "digest", "timeout"

_TIMEOUTS_A_MESSAGE = 64  # each may have 45 kB of metadata

Leaves = tuple[events.Field, ...]


class Notifications:
    """For one controller and one pipeline. Each is the fields of a StreamMessageResponse."""

    def __init__(self, schema: Schema, ask: Ask) -> None:
        self.schema, self._ask = schema, ask
        self._header, self._types = schema.header("packet_in"), Types(schema.type_info)
        self._digest_ids = {
            info.preamble.name: info.preamble.id for info in schema.digests.select(0)
        }
        self._tables = {table.name: table for table in schema.tables.select(0)}
        self._lists: dict[int, DigestLists[Leaves]] = {}

    def read_digest_configs(self) -> None:
        """They say which digests are sent. Call it whenever they may have changed."""
        earlier, self._lists = self._lists, {}
        for entry in Digests(self.schema, self._ask).read(runtime.DigestEntry()):
            digest_id, given = entry["digest_id"], entry["config"]
            config = Config(given.max_timeout_ns, given.max_list_size, given.ack_timeout_ns)
            self._lists[digest_id] = earlier.get(digest_id) or DigestLists(config)
            self._lists[digest_id].config = config

    def acknowledge(self, digest_id: int, list_id: int) -> None:
        if digest_id in self._lists:
            self._lists[digest_id].acknowledge(list_id)

    def seconds_to_wait(self) -> float | None:
        """Until `of` has something to send although no event has come."""
        times = [lists.due for lists in self._lists.values() if lists.due is not None]
        return max(min(times) - time.monotonic_ns(), 0) / 1e9 if times else None

    def of(self, happened: Sequence[Notification]) -> Iterator[Members]:
        idle: list[Members] = []
        for kind, event in happened:
            if kind == "packet_in":
                yield {"packet": packet_in(self._header, bytes.fromhex(event["packet"]))}
            elif kind == "digest":
                yield from self._digest(event)
            elif kind == "timeout":
                idle += self._idle_entry(event)
            elif kind == "lost":
                message = f"{event['events']} {event['event']} events were dropped"
                yield {"error": {"canonical_code": Code.RESOURCE_EXHAUSTED, "message": message}}
        for start in range(0, len(idle), _TIMEOUTS_A_MESSAGE):
            entries = idle[start : start + _TIMEOUTS_A_MESSAGE]
            yield {
                "idle_timeout_notification": {"table_entry": entries, "timestamp": time.time_ns()}
            }
        for digest_id in self._lists:
            yield from self._ready_lists(digest_id)

    def _digest(self, event: Report) -> Iterator[Members]:
        """Around a replacement, an event may come from another program than the schema's."""
        is_known = list(event["fields"]) == self.schema.digest_fields.get(event["name"])
        if is_known and (digest_id := self._digest_ids.get(event["name"], 0)) in self._lists:
            leaves = tuple(map(events.read_field, event["fields"].values()))
            self._lists[digest_id].add(leaves, time.monotonic_ns())
            yield from self._ready_lists(digest_id)

    def _ready_lists(self, digest_id: int) -> Iterator[Members]:
        spec = self.schema.digests[digest_id].type_spec
        for list_id, messages in self._lists[digest_id].take(time.monotonic_ns()):
            data = [self._types.write(spec, iter(leaves)) for leaves in messages]
            yield {
                "digest": {
                    "digest_id": digest_id,
                    "list_id": list_id,
                    "data": data,
                    "timestamp": time.time_ns(),
                }
            }

    def _idle_entry(self, event: Report) -> list[Members]:
        """As it is now. It may have been removed since, or the program replaced."""
        table = self._tables.get(event["table"])
        if not table or list(event["keys"]) != [field.name for field in table.key.fields]:
            return []
        address = {"keys": event["keys"], "priority": event["priority"]}
        try:
            entries = list(listed(self._ask, "entries", table=table.name, numbers=True, **address))
        except RefusedError:
            return []
        return [identity_of(table, entry) for entry in entries]
