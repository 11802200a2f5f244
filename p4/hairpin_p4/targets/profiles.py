"""A card's limits, which depend on its firmware."""

import tomllib
from dataclasses import dataclass, fields, replace
from pathlib import Path

from ..errors import HairpinError
from ..files import read_text
from ..source import suggestion

MAX_CACHE_SIZE = 1 << 20


@dataclass(frozen=True)
class Profile:
    """The defaults are those of Netronome's open firmware."""

    name: str = "open"
    instructions: int = 2560
    stack_bytes: int = 512
    maps: int = 128
    entries: int = 2_048_000
    key_bytes: int = 56
    value_bytes: int = 56
    entry_bytes: int = 64
    push_bytes: int = 84
    pop_bytes: int = 112

    def holds(self, key_bytes: int, value_bytes: int) -> bool:
        rounded = sum(-(-size // 8) * 8 for size in (key_bytes, value_bytes))
        return (
            key_bytes <= self.key_bytes
            and value_bytes <= self.value_bytes
            and rounded <= self.entry_bytes
        )


@dataclass(frozen=True)
class Card:
    """What to compile for. Each of a card's `ports` has maps of its own."""

    profile: Profile = Profile()
    cache_size: int = 65536
    ports: int = 1


# The vendor's figures are second-hand.
_SHIPPED = {"open": Profile(), "vendor": Profile("vendor", instructions=2800, entries=3_072_000)}


def find_profile(name: str | Path) -> Profile:
    """A shipped profile, or a TOML file of the limits that differ from the open firmware's."""
    if str(name) in _SHIPPED:
        return _SHIPPED[str(name)]
    if not Path(name).is_file():
        raise HairpinError(f"{name}: a profile is {', '.join(_SHIPPED)} or a TOML file")
    try:
        limits = tomllib.loads(read_text(Path(name)))
    except tomllib.TOMLDecodeError as error:
        raise HairpinError(f"{name}: {error}") from None
    if limits.pop("format_version", 1) != 1:
        raise HairpinError(f"{name}: this Hairpin reads only format_version = 1, without quotes")
    if not limits:
        raise HairpinError(f"{name}: the profile sets no limit")
    known = [each.name for each in fields(Profile) if each.name != "name"]
    for key, value in limits.items():
        if key not in known:
            raise HairpinError(f"{name}: there is no limit '{key}'{suggestion(key, known)}")
        if type(value) is not int or not 0 < value < 1 << 31:
            raise HairpinError(f"{name}: {key} must be a whole number above 0, without quotes")
    return replace(Profile(str(name)), **limits)
