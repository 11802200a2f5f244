"""The stand-ins by name, and what they share in reading their flags."""

import sys
from argparse import SUPPRESS, Action, ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable, Mapping, Sequence
from typing import NoReturn

STAND_INS = {
    "p4c": ".compiler",
    "p4c-bm2-ss": ".compiler",
    "simple_switch": ".switch",
    "simple_switch_grpc": ".switch",
    "simple_switch_CLI": ".console.client",
}
"""The module of each, whose `main` takes the name and the arguments and returns the exit status."""

DEFAULT_THRIFT_PORT = 9090


def command_of(name: str) -> list[str]:
    # With -P, no file in the user's folder is taken for a module.
    return [sys.executable, "-P", "-m", __name__.rpartition(".")[0], name]


class Flags(ArgumentParser):
    """In `ignore` and `refuse`, a flag that takes a value is written with a = at its end."""

    def __init__(self, name: str, description: str) -> None:
        super().__init__(name, description=description, allow_abbrev=False)
        self._ignored: dict[str, None] = {}
        self.add_argument("--version", nargs=0, action=self._calling(self._print_version))

    def ignore(self, *flags: str) -> None:
        for flag in flags:
            self._add_hidden(flag, self.note_ignored)

    def refuse(self, reasons: Mapping[str, str]) -> None:
        def fail(given: str) -> None:
            self.error(f"{given} is not supported: {reasons.get(given) or reasons[f'{given}=']}")

        for flag in reasons:
            self._add_hidden(flag, fail)

    def note_ignored(self, flag: str) -> None:
        self._ignored[flag] = None

    def read(self, arguments: Sequence[str]) -> Namespace:
        """Also says which flags have no effect."""
        given, unknown = self.parse_known_args(arguments)
        if unknown:
            self.error(f"Hairpin's stand-in does not know {unknown[0]}")
        if self._ignored:
            self.say(f"without effect in Hairpin: {', '.join(self._ignored)}")
        return given

    def say(self, message: str) -> None:
        print(f"{self.prog}: {message}", file=sys.stderr, flush=True)

    def error(self, message: str) -> NoReturn:
        self.say(message)
        sys.exit(2)

    def _add_hidden(self, flag: str, call: Callable[[str], None]) -> None:
        self.add_argument(
            flag.removesuffix("="),
            nargs=None if flag.endswith("=") else 0,
            action=self._calling(call),
            help=SUPPRESS,
        )

    def _print_version(self, _flag: str) -> None:
        from importlib.metadata import version

        print(f"{self.prog} (Hairpin {version('hairpin')})")
        sys.exit(0)

    @staticmethod
    def _calling(call: Callable[[str], None]) -> type[Action]:
        class Calling(Action):
            def __call__(self, *_: object, **__: object) -> None:
                call(self.option_strings[0])

        return Calling


def number_up_to(highest: int, lowest: int = 0) -> Callable[[str], int]:
    """The type of a flag."""

    def read(text: str) -> int:
        if not (text.isascii() and text.isdigit() and len(text) < 30):
            raise ArgumentTypeError(f"'{text}' is not a number")
        if not lowest <= int(text) <= highest:
            raise ArgumentTypeError(f"{text} is not from {lowest} to {highest}")
        return int(text)

    return read


tcp_port = number_up_to(65535, 1)
