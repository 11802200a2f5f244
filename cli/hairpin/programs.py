"""The commands that work on a P4 program."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from hairpin_daemon.stf import run_test
from hairpin_p4.driver import Phase, Target, lower_program, show_phase
from hairpin_p4.targets.profiles import Card

from .common import CacheSize, IncludeDirs, Json, Profile, Program, card_of, print_json

app = typer.Typer()


@app.command("compile")
def compile_(
    program: Program,
    output: Annotated[
        Path, typer.Option("-o", "--output", metavar="DIR", help="Write here.")
    ] = Path(),
    target: Annotated[Target, typer.Option(help="nfp is a Netronome card.")] = Target.NATIVE,
    profile: Profile = "open",
    cache_size: CacheSize = Card.cache_size,
    include: IncludeDirs = None,
    show: Annotated[Phase | None, typer.Option(help="Only print this phase's result.")] = None,
    as_json: Json = False,
) -> None:
    """Compile a program to NAME.bpf.c, NAME.bpf.o and NAME.json.

    Example: hairpin compile router -o build
    """
    card = card_of(profile, cache_size) if target is Target.NFP else None
    if show:
        print(show_phase(program, show, include or (), card), end="")
        return
    files = asdict(lower_program(program, include or (), card).build(output, target))
    if as_json:
        print_json({name: str(path) for name, path in files.items()})
    else:
        print(*files.values(), sep="\n")


@app.command()
def test(
    program: Program,
    stf: Annotated[
        Path | None,
        typer.Argument(metavar="[FILE.stf]", help="By default, the one beside the program."),
    ] = None,
    include: IncludeDirs = None,
    as_json: Json = False,
) -> None:
    """Run a packet test, in p4c's STF format, on the compiled program in the kernel.

    Example: sudo hairpin test router
    """
    outcome = run_test(program, stf, include or ())
    if as_json:
        print_json({"passed": not outcome.failures, **asdict(outcome)})
    else:
        print(*outcome.failures, sep="\n", end="\n" if outcome.failures else "")
        print(f"{'FAILED' if outcome.failures else 'passed'}; packets sent: {outcome.packets}")
    raise typer.Exit(bool(outcome.failures))
