"""The Write call, in its three modes. The daemon's batches are all or none."""

from collections.abc import Callable, Sequence

from hairpin_daemon.connection import RefusedError, Report
from hairpin_p4.errors import HairpinError
from hairpin_p4.protobufs import Message

from ..batches import Ask, Batch
from ..entries import Change
from .entities import entities_of
from .entities.base import DELETE, INSERT, MODIFY, Entities
from .errors import BatchError, Code, StatusError, invalid
from .schema import Schema

Commit = Callable[[Batch], None]
"""Makes all of the changes, or raises a HairpinError and makes none."""

Step = tuple[int, list[Change]]
"""An update's position in its request, and its changes."""


def write_each(schema: Schema, ask: Ask, commit: Commit, updates: Sequence[Message]) -> None:
    """CONTINUE_ON_ERROR, as if the updates were made one by one, in their order."""
    errors: dict[int, HairpinError] = {}
    steps: list[Step] = []

    def flush() -> None:
        _commit_what_can_be(commit, steps, errors)
        steps.clear()

    def ask_after_earlier_updates(method: str, /, **params: object) -> Report:
        flush()
        return ask(method, **params)

    entities = entities_of(schema, ask_after_earlier_updates)
    for position, update in enumerate(updates):
        try:
            changes = _changes(entities, update)
        except HairpinError as error:
            errors[position] = error
        else:
            steps.append((position, changes))
    flush()
    if errors:
        raise BatchError(dict(sorted(errors.items())), len(updates))


def write_all(schema: Schema, ask: Ask, commit: Commit, updates: Sequence[Message]) -> None:
    """ROLLBACK_ON_ERROR, or DATAPLANE_ATOMIC if `commit` is so."""
    entities, steps = entities_of(schema, ask, is_one_batch=True), []
    for position, update in enumerate(updates):
        try:
            steps.append((position, _changes(entities, update)))
        except HairpinError as error:
            raise _aborted(position, error, len(updates)) from None
    try:
        commit(_batch(steps))
    except RefusedError as error:
        if not error.line:
            raise
        raise _aborted(error.line - 1, error, len(updates)) from None


def _changes(entities: dict[str, Entities], update: Message) -> list[Change]:
    entity, update_type = update.entity, update.type
    if not (kind := entity.WhichOneof("entity")):
        raise invalid("the update has no entity")
    if update_type not in (INSERT, MODIFY, DELETE):
        raise invalid("an update is an INSERT, a MODIFY or a DELETE")
    return entities[kind].changes(update_type, getattr(entity, kind))


def _batch(steps: Sequence[Step]) -> Batch:
    """A change's line is the place of its step in `steps`, from 1."""
    changes = [change for _, changes in steps for change in changes]
    lines = [line for line, (_, changes) in enumerate(steps, start=1) for _ in changes]
    return Batch(changes, lines=lines)


def _aborted(position: int, error: HairpinError, count: int) -> BatchError:
    other = StatusError(Code.ABORTED, "")
    return BatchError(
        {position: error} | {at: other for at in range(count) if at != position}, count
    )


def _commit_what_can_be(
    commit: Commit, steps: Sequence[Step], errors: dict[int, HairpinError]
) -> None:
    """Commit the steps before one that is refused, and go on after it.

    After a refusal the batches start small and double, so that many refusals take linear time.
    """
    start, size = 0, len(steps)
    while window := steps[start : start + size]:
        try:
            commit(_batch(window))
        except RefusedError as error:
            if not error.line and len(window) > 1:  # as when one of them is too large to be sent
                size = 1
                continue
            # The daemon checks the form of all changes first, so an earlier one may fail yet.
            before = max(error.line - 1, 0)
            _commit_what_can_be(commit, window[:before], errors)
            errors[window[before][0]] = error
            start, size = start + before + 1, 1
        except HairpinError as error:
            errors |= {position: error for position, _ in steps[start:]}
            return
        else:
            start, size = start + size, 2 * size
