"""The numbers by which BMv2's commands name the entries of a table.

The daemon has them only for entries with settings or members. The others get theirs here.
"""

from heapq import heappop, heappush

from hairpin_daemon.connection import Report

_Identity = tuple[tuple[str, ...], int | None]


class Handles:
    def __init__(self) -> None:
        self._handles: dict[_Identity, int] = {}
        self._identities: dict[int, _Identity] = {}
        self._freed: list[int] = []
        self._next = 0

    def assign(self, entry: Report) -> int:
        """Give a listed entry its `handle`: the one that it had, or else the lowest free one."""
        identity = _identity(entry)
        if "handle" not in entry:
            known = self._handles.get(identity)
            entry["handle"] = self._take() if known is None else known
        self._handles[identity] = handle = int(entry["handle"])
        self._identities[handle] = identity
        return handle

    def match(self, entries: list[Report]) -> None:
        """Assign handles to all entries of the table, and forget those that are gone."""
        for identity in self._handles.keys() - map(_identity, entries):
            self._free(identity)
        for entry in entries:
            self.assign(entry)

    def release(self, entry: Report) -> None:
        self._free(_identity(entry))

    def key_of(self, handle: int) -> Report | None:
        """The `keys` and the `priority` of its entry."""
        if not (identity := self._identities.get(handle)):
            return None
        return {"keys": identity[0], "priority": identity[1]}

    def _take(self) -> int:
        if self._freed:
            return heappop(self._freed)
        self._next += 1
        return self._next - 1

    def _free(self, identity: _Identity) -> None:
        handle = self._handles.pop(identity)
        self._identities.pop(handle, None)
        heappush(self._freed, handle)


def _identity(entry: Report) -> _Identity:
    return tuple(entry["keys"].values()), entry["priority"]
