"""Sets the services of balancer.p4, and their back ends."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from ipaddress import IPv4Address, IPv6Address, ip_address
from itertools import count
from typing import NamedTuple

from hairpin_p4.errors import HairpinError

from . import entries
from .batches import Ask, Batch, Connect, commit
from .entries import Change, Key
from .maglev import share_slots
from .state import list_table

MAX_BACK_ENDS = 1000
MAX_WEIGHT = 100

Address = IPv4Address | IPv6Address

_LISTED = ("services4", "services6", "back_ends")
_NUMBERS = "back_end_numbers"
"""Only a balancer that remembers connections has this table."""
_IPV4_MAPPED = 0xFFFF << 32
_TRIES = 20
_PROTOCOLS = {"tcp": 6, "udp": 17}
_SERVICE = re.compile(r"(?:\[(.+)\]|([^:]+)):([0-9]{1,5})(?:/(tcp|udp))?", re.IGNORECASE)


class Service(NamedTuple):
    address: Address
    port: int
    protocol: str

    @classmethod
    def parse(cls, text: str) -> "Service":
        if not (found := _SERVICE.fullmatch(text)) or not 0 < int(found[3]) < 1 << 16:
            examples = "203.0.113.10:80 or [2001:db8::10]:53/udp"
            raise HairpinError(f"'{text}' is not a service, such as {examples}")
        return cls(parse_address(found[1] or found[2]), int(found[3]), (found[4] or "tcp").lower())

    @property
    def entry(self) -> tuple[str, dict[str, Key]]:
        key = {"address": int(self.address), "protocol": _PROTOCOLS[self.protocol]}
        return f"services{self.address.version}", {**key, "port": self.port}


def parse_address(text: str) -> Address:
    try:
        return ip_address(text)
    except ValueError:
        raise HairpinError(f"'{text}' is not an IP address") from None


def parse_weights(words: Iterable[str]) -> dict[Address, int]:
    """Each is ADDRESS or ADDRESS=WEIGHT."""
    weights = {}
    for word in words:
        text, has_weight, weight = word.partition("=")
        if has_weight and not (re.fullmatch("[0-9]{1,3}", weight) and int(weight) <= MAX_WEIGHT):
            raise HairpinError(f"the weight in '{word}' must be from 0 to {MAX_WEIGHT}")
        if (address := parse_address(text)) in weights:
            raise HairpinError(f"{address} is named twice")
        weights[address] = int(weight or 1)
    return weights


class Balancer:
    """Each change is one batch. If another client's comes between, it is worked out again."""

    def __init__(self, connect: Connect) -> None:
        self._connect = connect

    def set(
        self, service: Service, weights: dict[Address, int], sources: Sequence[Address], mtu: int
    ) -> None:
        """All of it or none. Meanwhile each packet finds an old back end or a new one.

        If the balancer remembers connections, a back end of weight 0 keeps those that it has.
        """
        if not 0 < sum(map(bool, weights.values())) <= MAX_BACK_ENDS:
            raise HairpinError(f"a service has from 1 to {MAX_BACK_ENDS:,} back ends with a weight")
        source_of: dict[int, Address] = {source.version: source for source in sources}
        families = {address.version for address, weight in weights.items() if weight}
        if lacking := families - source_of.keys():
            raise HairpinError(f"the tunnels need an IPv{min(lacking)} address: give --source")
        self._commit(lambda tables: tables.setting(service, weights, source_of, mtu))

    def remove(self, service: Service) -> None:
        """Its slots stay, and lead nowhere."""
        self._commit(lambda tables: tables.removal(service))

    def _commit(self, changes: Callable[["_Tables"], Iterable[Change]]) -> None:
        with self._connect() as ask:
            for _ in range(_TRIES):
                tables = _Tables(ask)
                if commit(ask, Batch(changes(tables)), tables.revisions):
                    return
        raise HairpinError("other clients keep changing the balancer's tables; try again")


class _Tables:
    """The balancer's services and back ends, as they were when they were listed."""

    def __init__(self, ask: Ask) -> None:
        program = ask("tables")
        names = {table["name"].rpartition(".")[2] for table in program["tables"]}
        if not names >= {"slots", *_LISTED}:
            raise HairpinError(f"the program is {program['program']}, and not the balancer")
        keys = ask("describe", table="slots")["keys"]
        self._services, self._slots = (1 << key["width"] for key in keys)
        self._remembers = _NUMBERS in names
        listed = (*_LISTED, _NUMBERS) if self._remembers else _LISTED
        self._listings = {name: list_table(ask, name) for name in listed}
        self.revisions = {name: listing["revision"] for name, listing in self._listings.items()}

    def setting(
        self, service: Service, weights: dict[Address, int], sources: dict[int, Address], mtu: int
    ) -> Iterator[Change]:
        number = self._number(service)
        old = self._back_ends(number)
        draining = [address for address in old if self._remembers and weights.get(address) == 0]
        weights = {address: weight for address, weight in weights.items() if weight}
        new = _numbered([*weights, *draining], old)
        for address in weights:
            tunnel = {"source": sources[address.version], "address": address}
            key = {"service": number, "back_end": new[address]}
            yield entries.addition("back_ends", key, f"in_ipv{address.version}", tunnel)
        yield from self._renumbering(number, new)
        numbers = {str(address): at for address, at in new.items()}
        owners = share_slots({str(at): weight for at, weight in weights.items()}, self._slots)
        for slot, owner in enumerate(owners):
            yield "add", "slots", (number, slot), "pick", (numbers[owner],)
        yield entries.addition(*service.entry, "serve", {"number": number, "link_mtu": mtu})
        yield from _removals(number, (at for address, at in old.items() if address not in new))

    def removal(self, service: Service) -> list[Change]:
        if (number := self._numbers().get(service)) is None:
            raise HairpinError("there is no such service")
        back_ends = _removals(number, self._back_ends(number).values())
        return [entries.removal(*service.entry), *self._renumbering(number, {}), *back_ends]

    def _renumbering(self, service: int, back_ends: dict[Address, int]) -> Iterator[Change]:
        """Lets remembered connections reach these back ends, and no others."""
        if not self._remembers:
            return
        numbers = {
            int(address) | (_IPV4_MAPPED if address.version == 4 else 0): number
            for address, number in back_ends.items()
        }
        for address, number in numbers.items():
            key: dict[str, Key] = {"service": service, "address": address}
            yield entries.addition(_NUMBERS, key, "pick", {"number": number})
        for listed, _, _ in self._listed(_NUMBERS):
            if listed["service"] == service and listed["address"] not in numbers:
                yield entries.removal(_NUMBERS, listed)

    def _numbers(self) -> dict[Service, int]:
        names = {number: name for name, number in _PROTOCOLS.items()}
        return {
            Service(family(key["address"]), key["port"], names.get(key["protocol"], "")): data[
                "number"
            ]
            for table, family in (("services4", IPv4Address), ("services6", IPv6Address))
            for key, _, data in self._listed(table)
            if "number" in data
        }

    def _number(self, service: Service) -> int:
        numbers = self._numbers()
        free = (at for at in range(self._services) if at not in numbers.values())
        if (number := numbers.get(service, next(free, None))) is None:
            raise HairpinError(f"the balancer has room for {self._services} services")
        return number

    def _back_ends(self, service: int) -> dict[Address, int]:
        families: dict[str, type[Address]] = {"in_ipv4": IPv4Address, "in_ipv6": IPv6Address}
        return {
            families[action](data["address"]): key["back_end"]
            for key, action, data in self._listed("back_ends")
            if key["service"] == service and action in families
        }

    def _listed(self, table: str) -> Iterable[tuple[dict[str, int], str, dict[str, int]]]:
        def numbers(texts: dict[str, str]) -> dict[str, int]:
            return {name: entries.number(text) for name, text in texts.items()}

        for entry in self._listings[table]["entries"]:
            yield numbers(entry["keys"]), entry["action"].rpartition(".")[2], numbers(entry["data"])


def _numbered(back_ends: list[Address], old: dict[Address, int]) -> dict[Address, int]:
    """A newcomer takes no number that is in use, as packets may still reach that by a slot."""
    if len(back_ends) > MAX_BACK_ENDS:
        raise HairpinError(f"a service has at most {MAX_BACK_ENDS:,} back ends, draining or not")
    spare = (number for number in count() if number not in old.values())
    return {address: old[address] if address in old else next(spare) for address in back_ends}


def _removals(service: int, back_ends: Iterable[int]) -> list[Change]:
    return [entries.removal("back_ends", {"service": service, "back_end": at}) for at in back_ends]
