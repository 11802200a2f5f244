"""Options and output that several commands share."""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console
from rich.table import Table

PROGRAM_HELP = "A P4 file, or the name of a shipped program."

Program = Annotated[str, typer.Argument(metavar="PROGRAM", help=PROGRAM_HELP)]
ProgramOption = Annotated[str, typer.Option("--program", metavar="PROGRAM", help=PROGRAM_HELP)]
IncludeDirs = Annotated[
    list[Path] | None, typer.Option("-I", metavar="DIR", help="Also look for #include files here.")
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]

# Without markup, so that users' names stay text.
console = Console(markup=False, emoji=False, highlight=False)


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
