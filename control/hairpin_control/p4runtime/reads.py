"""The Read call.

The responses go to a temporary file, and are sent from there. So a read of any size takes little
memory and shows one moment, and a client that is slow to take it holds up no write.
"""

from collections.abc import Iterator, Sequence
from tempfile import SpooledTemporaryFile

from hairpin_p4.errors import HairpinError
from hairpin_p4.protobufs import Message, runtime

from ..batches import Ask
from .entities import entities_of
from .errors import BatchError, invalid
from .schema import Schema

_RESPONSE_BYTES = 1 << 19  # by default, clients take 4 MiB


def read(schema: Schema, ask: Ask, queries: Sequence[Message]) -> Iterator[bytes]:
    """Reads everything now. The iterator has serialised ReadResponses, and then any BatchError."""
    spool = SpooledTemporaryFile(2 * _RESPONSE_BYTES)  # noqa: SIM115, as the iterator closes it
    entities, sizes = entities_of(schema, ask), [0]
    errors: dict[int, HairpinError] = {}
    for position, query in enumerate(queries):
        try:
            if not (kind := query.WhichOneof("entity")):
                raise invalid("a query must say which kind of entity it is for")
            for entity in entities[kind].read(getattr(query, kind)):
                if sizes[-1] >= _RESPONSE_BYTES:
                    sizes.append(0)
                # Serialised messages that follow each other are one, with all of their entities.
                response = runtime.ReadResponse(entities=[{kind: entity}])
                sizes[-1] += spool.write(response.SerializeToString())
        except HairpinError as error:
            errors[position] = error

    def responses() -> Iterator[bytes]:
        with spool:
            spool.seek(0)
            yield from map(spool.read, sizes)
        if errors:
            raise BatchError(errors, len(queries))

    return responses()
