"""A program's tables, counters, registers and meters, by their P4 names."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Literal, SupportsBytes

from hairpin_daemon.connection import DEFAULT_NAME, Connection, Report
from hairpin_p4.errors import HairpinError

from . import copies, entries, events, runtime_json
from .batches import Ask, Batch, Connect, commit
from .entries import Change, Key, Number, Rate, Rates
from .entry_files import read_batch


class State:
    """Values are numbers, or text as the `hairpin table` command takes it.

    Each call is one batch. It goes by name to whichever program is running at the time.
    """

    def __init__(self, connect: Connect, listen: events.Listen) -> None:
        self._connect, self._listen = connect, listen

    def add(
        self,
        table: str,
        keys: Mapping[str, Key],
        action: str,
        data: Mapping[str, Number] | None = None,
        priority: int = 0,
        *,
        rates: Rates | None = None,
        timeout: float | None = None,
    ) -> None:
        """Add an entry, or change the one with this key and priority.

        The action "@member" or "@group", with the data `id`, names one in the table's profile.
        `rates` and `timeout` are as for `configure`.
        """
        settings = entries.entry_settings(rates, timeout)
        self._write([entries.addition(table, keys, action, data, priority, settings)])

    def configure(
        self,
        table: str,
        keys: Mapping[str, Key],
        priority: int = 0,
        *,
        rates: Rates | Literal[False] | None = None,
        timeout: float | None = None,
    ) -> None:
        """Set an entry's direct meter, its idle timeout in seconds, or both. The other stays.

        `rates=False` makes the meter always green, and `timeout=0` means none.
        """
        settings = entries.entry_settings(rates or None, timeout)
        settings |= {"rates": None} if rates is False else {}
        self._write([entries.configuration(table, keys, settings, priority)])

    def remove(self, table: str, keys: Mapping[str, Key], priority: int = 0) -> None:
        self._write([entries.removal(table, keys, priority)])

    def clear(self, table: str) -> None:
        """Remove all entries. The default stays."""
        self._write([("clear", table)])

    def set_default(
        self, table: str, action: str, data: Mapping[str, Number] | None = None
    ) -> None:
        self._write([entries.default(table, action, data)])

    def set_profile_member(
        self, profile: str, member_id: int, action: str, data: Mapping[str, Number] | None = None
    ) -> None:
        """Add a member to an action profile, or change it for all that name it."""
        self._write([entries.profile_member(profile, member_id, action, data)])

    def set_profile_group(
        self, profile: str, group_id: int, members: Iterable[int] | Mapping[int, int]
    ) -> None:
        """Add a group, or replace its members: their IDs or, by those, their weights."""
        self._write([entries.profile_group(profile, group_id, members)])

    def remove_profile_member(self, profile: str, member_id: int) -> None:
        self._write([("remove_profile_member", profile, hex(member_id))])

    def remove_profile_group(self, profile: str, group_id: int) -> None:
        self._write([("remove_profile_group", profile, hex(group_id))])

    def clear_profile(self, profile: str) -> None:
        """Remove all groups and members. No entry or default may name one."""
        self._write([("clear_profile", profile)])

    def profile(self, name: str) -> Report:
        """What `hairpin action-profile list --json` prints."""
        with self._connect() as ask:
            return list_profile(ask, name)

    def load_entries(self, path: str | Path) -> int:
        """Write all of a file's entries, or none. Returns how many."""
        batch = read_batch(Path(path))
        with self._connect() as ask:
            commit(ask, batch)
        return sum(change[0] not in ("create_group", "create_node") for change in batch.changes)

    def dump_entries(self, path: str | Path, tables: Iterable[str] = ()) -> None:
        """Write a file for `load_entries`, of some tables or of all that do not follow Linux."""
        with self._connect() as ask:
            text = "".join(dump(ask, tables))
        try:
            Path(path).write_text(text, encoding="utf-8")
        except OSError as error:
            raise HairpinError(f"{path}: {error.strerror}") from None

    def entries(self, table: str) -> Report:
        """What `hairpin table list --json` prints."""
        with self._connect() as ask:
            listing = list_table(ask, table)
        return {member: listing[member] for member in ("table", "entries", "default")}

    def counter(self, name: str, index: int) -> int:
        return self._elements("counter", name, index=hex(index))[index]

    def counters(self, name: str) -> dict[int, int]:
        """A whole array, by index. A sparse one has only the indexes that have been counted."""
        return self._elements("counter", name)

    def register(self, name: str, index: int) -> int:
        return self._elements("register", name, index=hex(index))[index]

    def registers(self, name: str) -> dict[int, int]:
        """A whole array, by index. Its elements are read one after another."""
        return self._elements("register", name)

    def set_register(self, name: str, values: Mapping[int, Number]) -> None:
        """Set the elements at some indexes: all of them, or none."""
        self._write(entries.assignment(name, index, value) for index, value in values.items())

    def set_meter(
        self,
        name: str,
        committed: tuple[float, int],
        peak: tuple[float, int],
        index: int | None = None,
    ) -> None:
        """Each is a rate a second and a burst. With no index, all of the meters are set.

        A direct meter's index is an entry's handle. Without one, later entries get the rates too.
        """
        self._write([entries.rates(name, index, Rate(*committed), Rate(*peak))])

    def set_multicast_group(self, group: int, replicas: Iterable[copies.Replica]) -> None:
        """Give a group exactly these copies: each a port, or a port and a replica ID."""
        self._write([copies.group(group, replicas)])

    def set_clone_session(
        self,
        session: int,
        *,
        port: int | None = None,
        group: int | None = None,
        max_length: int = 0,
    ) -> None:
        """Send its clones to a port or a multicast group, cut to `max_length` unless that is 0."""
        self._write([copies.session(session, port, group, max_length)])

    def remove_clone_session(self, session: int) -> None:
        self._write([("remove_session", str(session))])

    def set_crc(
        self,
        name: str,
        polynomial: Number,
        initial: Number = 0,
        final_xor: Number = 0,
        *,
        reflect_data: bool = False,
        reflect_remainder: bool = False,
    ) -> None:
        """Set all parameters of a crc16_custom or crc32_custom. No packet sees only some."""
        numbers = polynomial, initial, final_xor, reflect_data, reflect_remainder
        self._write([entries.crc_parameters(name, *numbers)])

    def crcs(self) -> list[Report]:
        """The custom CRCs, each with its `name`, its `width` and the arguments of `set_crc`."""
        with self._connect() as ask:
            return list(ask("crcs")["crcs"])

    def reports(self) -> list[tuple[int, bytes]]:
        """Take the port and packet of each call of BPF_PERF_EVENT_OUTPUT since the last time."""
        with self._connect() as ask:
            taken = ask("reports")["reports"]
        return [(report["port"], bytes.fromhex(report["packet"])) for report in taken]

    def packet_out(self, packet: bytes | SupportsBytes) -> None:
        """Give a running switch a packet by its CPU port. The packet may be Scapy's."""
        with self._connect() as ask:
            ask("packet_out", packets=[bytes(packet).hex()])

    @contextmanager
    def subscribe(self, *kinds: str) -> Iterator[events.Subscription]:
        """To events of some kinds, such as "digest" and "log", or of all, until the `with` ends."""
        with self._listen(events.kinds_or_all(kinds)) as receive:
            yield events.Subscription(receive)

    def _write(self, changes: Iterable[Change]) -> None:
        with self._connect() as ask:
            commit(ask, Batch(changes))

    def _elements(self, kind: str, name: str, **params: str) -> dict[int, int]:
        with self._connect() as ask:
            page = ask(kind, **{kind: name}, **params)
            elements = page["elements"]
            while page["next"] is not None:
                page = ask(kind, **{kind: name}, after=page["next"])
                elements += page["elements"]
        return {index: int(value) for index, value in sorted(elements)}


@contextmanager
def connect(name: str = DEFAULT_NAME) -> Iterator[Ask]:
    """To the daemon of an instance in the calling thread's network namespace."""
    with Connection(name) as connection:
        yield connection.request


def running(name: str = DEFAULT_NAME) -> State:
    """The state of the program that `hairpin up` runs in this network namespace."""
    with connect(name) as ask:
        ask("tables")  # so that a missing daemon, or a lack of rights, shows here
    return State(partial(connect, name), partial(events.listen, name))


def list_table(ask: Ask, table: str) -> Report:
    """The first page of the method `entries`, with the entries of all."""
    return _all_pages(partial(ask, "entries", table=table))


def list_profile(ask: Ask, profile: str) -> Report:
    """Its name as `profile`, its `members` and its `groups`."""
    members, groups = (
        _all_pages(partial(ask, method, profile=profile))
        for method in ("profile_members", "profile_groups")
    )
    name = members["profile"]
    return {"profile": name, "members": members["entries"], "groups": groups["entries"]}


def _all_pages(ask_for_page: Ask) -> Report:
    listing = page = ask_for_page()
    while page["next"] is not None:
        page = ask_for_page(offset=page["next"])
        listing["entries"] += page["entries"]
    return listing


def dump(ask: Ask, names: Iterable[str]) -> Iterator[str]:
    """Runtime JSON for some tables or, with no names, for all that do not follow Linux."""
    own = (table["name"] for table in ask("tables")["tables"] if not table["follows_linux"])
    described = (ask("describe", table=name) for name in list(names) or own)
    tables = {table["name"]: table for table in described}
    profiles = dict.fromkeys(table["profile"] for table in tables.values() if table["profile"])
    return runtime_json.write_document(
        [(table, list_table(ask, name)) for name, table in tables.items()],
        [list_profile(ask, name) for name in profiles],
    )
