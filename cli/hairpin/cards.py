"""The commands that need no card to say how one would do."""

from typing import Annotated

import typer

from . import card_views
from .common import CacheSize, IncludeDirs, Json, Profile, card_of, print_json, progress_shown

app = typer.Typer()


@app.command()
def check(
    program: Annotated[
        str, typer.Argument(metavar="PROGRAM", help="A P4 program, or an XDP object file (.o).")
    ],
    jit: Annotated[
        bool, typer.Option("--jit", help="Also ask the driver: a card's, or the virtual card's.")
    ] = False,
    include: IncludeDirs = None,
    profile: Profile = "open",
    cache_size: CacheSize = 65536,
    as_json: Json = False,
) -> None:
    """Say whether a program will offload to a Netronome card, and which line stops it.

    Example: hairpin check router
    """
    from hairpin_offload.check import check

    card = card_of(profile, cache_size)
    with progress_shown() as progress:
        report = check(program, include or (), card, jit_progress=progress if jit else None)
    (print_json if as_json else card_views.print_check)(report)
    raise typer.Exit(not report["offloadable"])
