"""The command that follows a running program's events."""

import json
import sys
from collections.abc import Iterator
from itertools import islice
from typing import Annotated

import typer

from hairpin_abi import EventKind
from hairpin_control.event_text import event_line
from hairpin_control.events import Receive, kinds_or_all, listen
from hairpin_daemon.connection import DEFAULT_NAME, Notification

from .common import Name

app = typer.Typer()


@app.command()
def events(
    kinds: Annotated[
        list[EventKind] | None,
        typer.Argument(metavar="[KIND]...", help=f"Of {', '.join(EventKind)}. Or else all."),
    ] = None,
    count: Annotated[
        int | None, typer.Option(min=1, max=10**18, help="End after so many events.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print a JSON object a line.")] = False,
    instance: Name = DEFAULT_NAME,
) -> None:
    """Print the running program's digests, packet-ins and other events as they happen.

    Example: sudo hairpin events digest --json
    """
    with listen(instance, kinds_or_all(kinds or ())) as receive:
        print("listening", file=sys.stderr, flush=True)
        for kind, members in islice(_stream(receive), count):
            print(json.dumps({"kind": kind, **members}) if as_json else event_line(kind, members))


def _stream(receive: Receive) -> Iterator[Notification]:
    while True:
        yield from receive(None)
        sys.stdout.flush()
