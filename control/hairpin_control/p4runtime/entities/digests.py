"""DigestEntry. It means something only to the server, so it is kept as a note."""

from collections.abc import Iterator

from hairpin_p4.protobufs import Message, runtime

from ...batches import Ask
from ...entries import Change
from ..errors import invalid
from ..fields import Members
from ..schema import Schema, topic_of
from .base import DELETE, INSERT, from_note, notes_on, to_note


class Digests:
    def __init__(self, schema: Schema, ask: Ask) -> None:
        self._schema, self._ask = schema, ask

    def changes(self, update: int, entity: Message) -> list[Change]:
        topic, config = _topic(self._schema.digests[entity.digest_id]), entity.config
        if update == DELETE:
            return [("set_note", topic, 0, None, True)]
        if not entity.HasField("config"):
            raise invalid("a digest needs a config")
        if min(config.max_timeout_ns, config.max_list_size, config.ack_timeout_ns) < 0:
            raise invalid("a digest's config cannot have a negative number")
        return [("set_note", topic, 0, to_note(config), update != INSERT)]

    def read(self, query: Message) -> Iterator[Members]:
        for digest in self._schema.digests.select(query.digest_id):
            for note in notes_on(self._ask, _topic(digest)).values():
                config = from_note(runtime.DigestEntry.Config, note)
                yield {"digest_id": digest.preamble.id, "config": config}


def _topic(digest: Message) -> int:
    return topic_of("digest", digest.preamble.name)
