"""Options and output that several commands share."""

import json
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console
from rich.table import Table

from hairpin_abi import HP_LEAST_BUDGET
from hairpin_p4.targets.profiles import MAX_CACHE_SIZE, Card, find_profile
from hairpin_p4.toolchain import Backend, Form, Frontend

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
Macros = Annotated[
    list[str] | None, typer.Option("-D", metavar="NAME[=VALUE]", help="Define a macro.")
]
FrontendOption = Annotated[Frontend, typer.Option(help="p4c simplifies the program first.")]
BackendOption = Annotated[Backend, typer.Option(help="p4c-ebpf is p4c's own, to compare with.")]
FormOption = Annotated[Form, typer.Option(help="auto takes the optimised form where it fits.")]
Name = Annotated[
    str, typer.Option("--name", metavar="NAME", help="The instance, if a namespace has several.")
]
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
    int,
    typer.Option(
        min=HP_LEAST_BUDGET, max=1_000_000, help="The most control messages a second for cards."
    ),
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
    """For a few stages, on standard error: a spinner on a terminal, and else a line for each."""
    if not sys.stderr.isatty():
        yield cache(_log)
        return
    with _errors().status("") as spinner:
        yield spinner.update


@contextmanager
def steps_shown() -> Iterator[Callable[[str, int, int], None]]:
    """For many steps, on standard error: a bar on a terminal, and else a line for each tenth.

    The function takes what is next, how many steps are done, and of how many. Nothing is drawn
    between its calls, so that it takes no CPU from a trial.
    """
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    if not sys.stderr.isatty():
        logged: set[int] = set()

        def log_step(text: str, done: int, total: int) -> None:
            if (tenth := 10 * done // total) not in logged:
                logged.add(tenth)
                _log(f"[{done + 1}/{total}] {text}")

        yield log_step
        return
    columns = TimeElapsedColumn(), BarColumn(20), TextColumn("{task.description}", markup=False)
    with Progress(*columns, console=_errors(), auto_refresh=False, transient=True) as bar:
        task = bar.add_task("")
        yield lambda text, done, total: bar.update(
            task, description=text, completed=done, total=total, refresh=True
        )


def _errors() -> Console:
    return Console(stderr=True, markup=False, emoji=False, highlight=False)


def _log(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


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
