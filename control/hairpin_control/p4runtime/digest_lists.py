"""Gathers a digest's messages into lists, and holds back those that a controller already has."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from itertools import count
from typing import Generic, TypeVar

Data = TypeVar("Data", bound=Hashable)

LONGEST_LIST = 1024
MOST_UNACKNOWLEDGED = 1 << 16


@dataclass(frozen=True)
class Config:
    """A DigestEntry's. Times are in nanoseconds, here and below."""

    max_timeout: int
    max_list_size: int
    ack_timeout: int


class DigestLists(Generic[Data]):
    """Of one digest, for one controller."""

    def __init__(self, config: Config) -> None:
        self.config, self._ids = config, count(1)
        self._buffer: dict[Data, None] = {}
        self._started = 0
        self._sent: dict[int, tuple[int, list[Data]]] = {}
        self._cache: set[Data] = set()

    @property
    def due(self) -> int | None:
        """When `take` will next have a list, if no more messages come."""
        return self._started + self.config.max_timeout if self._buffer else None

    def add(self, data: Data, now: int) -> None:
        """Call `take` after each."""
        self._expire(now)
        if data not in self._cache:
            self._started = self._started if self._buffer else now
            self._buffer[data] = None

    def take(self, now: int) -> Iterator[tuple[int, list[Data]]]:
        """The list that is ready, if any, with its ID."""
        most = min(self.config.max_list_size or LONGEST_LIST, LONGEST_LIST)
        if self.due is None or (now < self.due and len(self._buffer) < most):
            return
        list_id, messages = next(self._ids), list(self._buffer)
        self._buffer.clear()
        self._sent[list_id] = now, messages
        self._cache.update(messages)
        yield list_id, messages

    def acknowledge(self, list_id: int) -> None:
        _, messages = self._sent.pop(list_id, (0, []))
        self._cache.difference_update(messages)

    def _expire(self, now: int) -> None:
        """The oldest lists are also forgotten if there are too many, which only lets repeats by."""
        while self._sent:
            list_id, (sent, _) = next(iter(self._sent.items()))
            if now - sent < self.config.ack_timeout and len(self._cache) <= MOST_UNACKNOWLEDGED:
                return
            self.acknowledge(list_id)
