"""Reads lists of prefixes, and picks destinations inside them."""

import gzip
import random
import re
import socket
import zlib
from collections.abc import Iterator
from functools import lru_cache, partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from hairpin_p4.errors import HairpinError

PYASN_TABLE = Path("/usr/lib/python3/dist-packages/data/ipasn6_20151101.dat.gz")
MAX_PREFIXES = 5_000_000
MAX_LINE = 4096

_REMEMBERED_LINES = 1 << 20
_WIDTHS = {4: 32, 6: 128}
_FAMILIES = {4: socket.AF_INET, 6: socket.AF_INET6}
# A prefix and perhaps a number, as nearly every line of a large list is.
_PLAIN = re.compile(r"([0-9a-f.:]{2,45}/[0-9]{1,3})(\t[0-9]{1,10})?\n")
_COLUMN = re.compile(r"""[^\s,;|"']+""")
# `ip route` starts some lines with these.
_ROUTE_TYPES = ("unicast", "blackhole", "unreachable", "prohibit", "throw")
# Taking these for further columns would lose routes without a word.
_LENGTH_OR_MASK = re.compile(r"/\d*|\d\d?|1[0-2]\d|255\.[\d.]+")
_ANOTHER_PREFIX = re.compile(r"[\da-fA-F]*[.:][\da-fA-F.:]*/\d+")


class Prefix(NamedTuple):
    version: int
    address: int
    length: int

    @classmethod
    def parse(cls, text: str) -> "Prefix":
        """A bare address is a prefix of its full length."""
        address, slash, length = text.partition("/")
        version = 6 if ":" in address else 4
        try:
            number = int.from_bytes(socket.inet_pton(_FAMILIES[version], address))
        except (OSError, ValueError):
            raise ValueError(f"{text!r} is not a prefix, such as 192.0.2.0/24") from None
        if slash and not (
            length.isascii() and length.isdigit() and int(length) <= _WIDTHS[version]
        ):
            raise ValueError(f"the length in {text!r} must be from 0 to {_WIDTHS[version]}")
        prefix = cls(version, number, int(length) if slash else _WIDTHS[version])
        if number & prefix.host_mask:
            start = prefix.shortened(prefix.length)
            raise ValueError(f"{text!r} has bits set beyond its length; did you mean {start}?")
        return prefix

    @property
    def width(self) -> int:
        return _WIDTHS[self.version]

    @property
    def host_mask(self) -> int:
        return (1 << self.width - self.length) - 1

    @property
    def is_routable(self) -> bool:
        """Whether it starts in ordinary unicast space. A default route covers more than that."""
        first_byte = self.address >> self.width - 8
        return (
            0 < first_byte < 0xFE
            if self.version == 6
            else 0 < first_byte < 224 and first_byte != 127
        )

    def host(self, number: int) -> str:
        packed = (self.address | number & self.host_mask).to_bytes(self.width // 8)
        return socket.inet_ntop(_FAMILIES[self.version], packed)

    def holds(self, other: "Prefix") -> bool:
        return (
            self.version == other.version
            and self.length <= other.length
            and other.address & ~self.host_mask == self.address
        )

    def shortened(self, length: int) -> "Prefix":
        spare = self.width - length
        return Prefix(self.version, self.address >> spare << spare, length)

    def covering(self) -> Iterator["Prefix"]:
        """Itself, and then ever shorter ones."""
        return map(self.shortened, range(self.length, -1, -1))

    def __str__(self) -> str:
        return f"{self.host(0)}/{self.length}"


def default_table() -> Path:
    if not PYASN_TABLE.exists():
        raise HairpinError("give --routes FILE, or for a BGP table: apt install python3-pyasn")
    return PYASN_TABLE


def read_prefixes(path: Path) -> list[Prefix]:
    """In order, and without repeats."""
    prefixes: dict[Prefix, None] = {}
    for number, prefix in read_column(path):
        prefixes[prefix] = None
        if len(prefixes) > MAX_PREFIXES:
            raise HairpinError(
                f"{path}:{number}: a list may have at most {MAX_PREFIXES:,} prefixes"
            )
    if not prefixes:
        raise HairpinError(f"{path}: there is no prefix in this file")
    return list(prefixes)


def read_column(path: Path) -> Iterator[tuple[int, Prefix]]:
    """The first column of each line that has one, with the line's number. A .gz is unpacked."""
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    parse = lru_cache(_REMEMBERED_LINES)(_parse_line)  # a trace repeats itself
    number = 0
    try:
        with opener(path, "rt", encoding="utf-8-sig", errors="replace") as file:
            for number, line in enumerate(iter(partial(file.readline, MAX_LINE), ""), start=1):
                if prefix := parse(line):
                    yield number, prefix
    except ValueError as error:
        raise HairpinError(f"{path}:{number}: {error}") from None
    except (OSError, EOFError, zlib.error) as error:
        raise HairpinError(f"{path}: {getattr(error, 'strerror', None) or error}") from None


def pick_destinations(prefixes: list[Prefix], count: int, seed: int = 1) -> list[Prefix]:
    """A random host, of those that routers forward to, in each of some random prefixes."""
    generator = random.Random(seed)
    routable = [each for each in prefixes if each.is_routable or not each.length]
    hosts = (
        Prefix(each.version, each.address | generator.getrandbits(128) & each.host_mask, each.width)
        for each in generator.choices(routable, k=2 * count + 100 if routable else 0)
    )
    return list(islice((host for host in hosts if host.is_routable), count))


def _parse_line(line: str) -> Prefix | None:
    if plain := _PLAIN.fullmatch(line):
        return Prefix.parse(plain[1])
    if len(line) >= MAX_LINE:
        raise ValueError(f"a line may have at most {MAX_LINE} characters")
    if "\0" in line:
        raise ValueError("this is not UTF-8 text; if it is compressed, its name must end in .gz")
    if line.lstrip().startswith(("#", ";")):
        return None
    columns = _COLUMN.findall(line.partition("#")[0])
    if columns and columns[0] in _ROUTE_TYPES:
        del columns[0]
    if not columns or columns[0] == "nexthop":
        return None
    first, second, *_ = *columns, ""
    if first == "default":
        return Prefix(6 if ":" in line or "pref" in columns else 4, 0, 0)
    prefix = Prefix.parse(first)
    if "/" not in first and _LENGTH_OR_MASK.fullmatch(second):
        raise ValueError(
            "write the prefix as ADDRESS/LENGTH, with no space or other column between"
        )
    if _ANOTHER_PREFIX.fullmatch(second):
        raise ValueError("there is more than one prefix on this line")
    return prefix
