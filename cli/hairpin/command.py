"""The `hairpin` command."""

import gc
import signal
import sys
from io import TextIOWrapper

import typer

from hairpin_p4.errors import CompileError, HairpinError

from . import benchmarks, cards, labs, programs, router, tables, use_cases

app = typer.Typer(
    help="P4 on XDP: compile and test programs, route with them, and measure them.",
    epilog="Example: sudo hairpin bench quick -o results",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for part in (programs, cards, router, tables, use_cases, labs, benchmarks):
    app.add_typer(part.app)


def main() -> None:
    # A routing table is millions of tuples, none in a cycle, for the collector to keep visiting.
    gc.set_threshold(100_000)
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # as on standard error
    # Being told to end cleans up as Ctrl-C does.
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    try:
        app(prog_name="hairpin")
    except HairpinError as error:
        print(error if isinstance(error, CompileError) else f"hairpin: {error}", file=sys.stderr)
        sys.exit(1)
