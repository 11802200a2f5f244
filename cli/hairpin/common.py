"""Options and output that several commands share."""

import json
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console
from rich.table import Table

from hairpin_p4.targets.profiles import MAX_CACHE_SIZE, Card, find_profile
from hairpin_p4.toolchain import Backend, Frontend

from . import completion

PROGRAM_HELP = "A P4 file, or the name of a shipped program."

Program = Annotated[
    str, typer.Argument(metavar="PROGRAM", help=PROGRAM_HELP, autocompletion=completion.programs)
]
ProgramOption = Annotated[
    str,
    typer.Option(
        "--program", metavar="PROGRAM", help=PROGRAM_HELP, autocompletion=completion.programs
    ),
]
IncludeDirs = Annotated[
    list[Path] | None, typer.Option("-I", metavar="DIR", help="Also look for #include files here.")
]
FrontendOption = Annotated[Frontend, typer.Option(help="p4c simplifies the program first.")]
BackendOption = Annotated[Backend, typer.Option(help="p4c-ebpf is p4c's own, to compare with.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Routes = Annotated[
    Path | None, typer.Option(metavar="FILE", help="A list of prefixes, one a line; may be .gz.")
]
Profile = Annotated[
    str, typer.Option(metavar="NAME", help="The card's limits: open, vendor or a TOML file.")
]
CacheSize = Annotated[
    int, typer.Option(min=1, max=MAX_CACHE_SIZE, help="Blocks of each table that a card caches.")
]
Messages = Annotated[
    int, typer.Option(min=200, max=1_000_000, help="The most that cards are sent in a second.")
]

# Without markup, so that users' names stay text.
# A pipe has no width to fold them to.
console = Console(
    markup=False, emoji=False, highlight=False, width=None if sys.stdout.isatty() else 1000
)


def card_of(profile: str, cache_size: int) -> Card:
    return Card(find_profile(profile), cache_size)


@contextmanager
def progress_shown() -> Iterator[Callable[[str], None]]:
    """On standard error: a spinner for people, and lines for logs."""
    errors = Console(stderr=True, markup=False, highlight=False)
    with errors.status("") as spinner:
        yield spinner.update if errors.is_terminal else errors.print


def print_json(document: object) -> None:
    print(json.dumps(document, indent=1), flush=True)


def table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> Table:
    """A heading that starts with '>' is of a column of numbers."""
    result = Table(box=None, pad_edge=False)
    for heading in headings:
        justify = heading.startswith(">")
        result.add_column(
            heading.lstrip(">"), justify="right" if justify else "left", overflow="fold"
        )
    for row in rows:
        result.add_row(*row)
    return result
