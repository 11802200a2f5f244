"""A running instance, as the console's commands see it."""

import fcntl
import socket
import struct
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress

from hairpin_daemon.connection import Connection, Report
from hairpin_p4.errors import HairpinError
from hairpin_p4.manifest import Manifest, Table

from ...batches import Batch, commit
from ...entries import Change
from ...state import State, list_table
from ...switch_commands import read_words
from .handles import Handles
from .queues import Queues

_SIOCGIFFLAGS, _IFF_RUNNING = 0x8913, 0x40
# BMv2 counts in the bits above these how often a handle has been used.
_HANDLE_MASK = (1 << 24) - 1


class OperationError(HairpinError):
    """A refusal that scripts know by BMv2's name for it."""

    def __init__(self, code: str) -> None:
        super().__init__(f"Invalid table operation ({code})")


class Switch:
    def __init__(self, connection: Connection, state: State) -> None:
        self._connection, self.ask, self.state = connection, connection.request, state
        self.queues = Queues()
        self.ask("subscribe", events=["replaced"])
        self._meet_program()

    def follow_replacement(self) -> None:
        if self._connection.take_events(0):
            self._meet_program()

    def apply(self, *words: str) -> None:
        """Do what a command does in a file of entries."""
        change = read_words(words)
        assert change
        commit(self.ask, Batch([change], "bmv2"))

    def insert(self, *words: str) -> None:
        """The same for a command that adds an entry, which unlike in a file must be new."""
        change = read_words(words)
        assert change
        commit(self.ask, Batch([("insert", *change[1:])], "bmv2"))

    def commit(self, changes: Iterable[Change]) -> None:
        """Under Hairpin's own rules, by which entries are listed."""
        commit(self.ask, Batch(changes))

    def names(self) -> list[str]:
        """For completion."""
        tables, manifest = self.tables(), self.manifest
        actions = (action for table in tables for action in table["actions"])
        arrays = *manifest["counters"], *manifest["registers"], *manifest.get("profiles", ())
        return sorted({named["name"] for named in (*tables, *actions, *arrays)})

    def tables(self) -> list[Table]:
        """Those that the program declares."""
        return [table for table in self.manifest["tables"] if not table["symbol"].startswith("hp_")]

    def table(self, name: str) -> Table:
        whole = self.ask("describe", table=name)["name"]
        return next(table for table in self.manifest["tables"] if table["name"] == whole)

    def handles(self, table: Table) -> Handles:
        if table["name"] not in self._handles:
            self.listing(table)
        return self._handles[table["name"]]

    def listing(self, table: Table) -> Report:
        """Each entry has its `handle`, and they are in that order."""
        listing = list_table(self.ask, table["name"])
        self._handles.setdefault(table["name"], Handles()).match(listing["entries"])
        listing["entries"].sort(key=lambda entry: entry["handle"])
        return listing

    def entry(self, table: Table, handle: int) -> Report:
        """As it is now, with its `handle`."""
        handle &= _HANDLE_MASK
        if key := self.handles(table).key_of(handle):
            for entry in self.ask("entries", table=table["name"], **key)["entries"]:
                if entry.setdefault("handle", handle) == handle:
                    return dict(entry)
        # A controller may have changed the table.
        for entry in self.listing(table)["entries"]:
            if entry["handle"] == handle:
                return dict(entry)
        raise OperationError("INVALID_HANDLE")

    def ports(self) -> Iterator[tuple[int, str, bool]]:
        """The number and the interface of each, and whether its link is up."""
        with socket.socket(socket.AF_UNIX) as any_socket:
            for port in sorted(self.ask("status")["ports"], key=lambda port: port["number"]):
                flags, request = 0, struct.pack("16s24x", port["name"].encode())
                with suppress(OSError):  # the interface is gone
                    (flags,) = struct.unpack_from(
                        "H", fcntl.ioctl(any_socket, _SIOCGIFFLAGS, request), 16
                    )
                yield port["number"], port["name"], bool(flags & _IFF_RUNNING)

    def _meet_program(self) -> None:
        self.manifest: Manifest = self.ask("manifest")  # type: ignore[assignment]
        self._handles: dict[str, Handles] = {}


def find(name: str, known: Collection[str]) -> str | None:
    """The whole name, from itself or from an end of it that no other has."""
    ending = [name] if name in known else [whole for whole in known if whole.endswith(f".{name}")]
    return ending[0] if len(ending) == 1 else None
