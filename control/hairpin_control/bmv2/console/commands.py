"""How the console's commands are declared, and how they show values."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from hairpin_p4.errors import HairpinError

from ...entries import number
from ...switch_commands import USAGES
from .switch import Switch

Function = Callable[..., Iterable[str]]
"""Takes the switch and the words after the command's name, and gives the lines to print."""

RULE, STARS = "=" * 10, "*" * 10


class Command(NamedTuple):
    name: str
    usage: str
    function: Function

    def run(self, switch: Switch, words: list[str]) -> list[str]:
        parts = self.usage.split()
        least = sum(part.isidentifier() for part in parts)
        if len(words) < least or (len(words) > len(parts) and "..." not in self.usage):
            raise HairpinError(f"expected {self.name} {self.usage}".rstrip())
        return list(self.function(switch, *words))


class Commands(dict[str, Command]):
    def add(self, name: str, usage: str = "") -> Callable[[Function], Function]:
        """A decorator. A command that files of entries have too takes its usage from there."""

        def register(function: Function) -> Function:
            self[name] = Command(name, USAGES.get(name, usage), function)
            return function

        return register

    def add_change(self, name: str, message: str = "") -> None:
        """One that does what it does in a file. Its words are filled into the message."""

        def change(switch: Switch, *words: str) -> list[str]:
            switch.apply(name, *words)
            return [message.format(*words)] if message else []

        self.add(name)(change)


def integer(text: str, what: str) -> int:
    try:
        return number(text)
    except HairpinError:
        raise HairpinError(f"Bad format for {what}") from None


def hex_bytes(value: int, width: int, separator: str = "") -> str:
    """In two's complement, and in whole bytes."""
    octets = (value % (1 << width)).to_bytes((width + 7) // 8)
    return separator.join(f"{octet:02x}" for octet in octets)
