"""The `hairpin` command."""

import gc
import signal
import sys
from importlib.metadata import version
from io import TextIOWrapper
from typing import Annotated

import typer

from hairpin_p4.errors import CompileError, HairpinError

from . import (
    action_profiles,
    benchmarks,
    bmv2,
    capture,
    cards,
    copies,
    crcs,
    events,
    labs,
    programs,
    router,
    study,
    tables,
    use_cases,
)

_ENDINGS = signal.SIGINT, signal.SIGTERM, signal.SIGHUP

app = typer.Typer(
    help="P4 on XDP: compile and test programs, route with them, and measure them.",
    epilog="Example: sudo hairpin bench quick -o results",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for part in (
    programs,
    cards,
    study,
    router,
    tables,
    action_profiles,
    copies,
    crcs,
    events,
    capture,
    use_cases,
    bmv2,
    labs,
    benchmarks,
):
    app.add_typer(part.app)


def _print_version(is_asked: bool) -> None:
    if is_asked:
        print("hairpin", version("hairpin"))
        raise typer.Exit


@app.callback()
def _options(
    context: typer.Context,
    _version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version and exit.")
    ] = False,
) -> None:
    # Here Typer takes a closed pipe quietly. At Python's exit it would print an exception.
    context.call_on_close(sys.stdout.flush)


def _interrupt_once(_number: int, _frame: object) -> None:
    """A second interrupt could come before a clean-up has shielded itself, and skip it."""
    for each in _ENDINGS:
        signal.signal(each, lambda *_: None)
    raise KeyboardInterrupt


def main() -> None:
    # A routing table is millions of tuples, none in a cycle, for the collector to keep visiting.
    gc.set_threshold(100_000)
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # as on standard error
    for number in _ENDINGS:
        if signal.getsignal(number) is not signal.SIG_IGN:  # as by nohup
            signal.signal(number, _interrupt_once)
    try:
        app(prog_name="hairpin")
    except HairpinError as error:
        print(error if isinstance(error, CompileError) else f"hairpin: {error}", file=sys.stderr)
        sys.exit(1)
