"""`hairpin study`, which sizes a card's cache."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import typer

from hairpin_abi import HP_STUDY_MAX_CARDS
from hairpin_daemon.client import Options, Report
from hairpin_offload.prefixes import default_table, pick_destinations, read_prefixes
from hairpin_p4.files import prepare_folder
from hairpin_p4.targets.profiles import MAX_CACHE_SIZE, Card, find_profile
from hairpin_p4.toolchain import Frontend, Toolchain

from . import completion, study_views
from .common import (
    FrontendOption,
    IncludeDirs,
    Json,
    Macros,
    Messages,
    Profile,
    Routes,
    print_json,
    progress_shown,
)

_SIZES = (256, 1024, 4096, 16384, 65536)
_RATE = 50_000
_SYNTHETIC_CHURN = 10

app = typer.Typer()


@app.command()
def study(
    program: Annotated[
        str | None,
        typer.Option(
            "--program",
            metavar="PROGRAM",
            help="Study this program's tables, and not the router's routes. Needs root.",
            autocompletion=completion.programs,
        ),
    ] = None,
    entries: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The program's table entries.")
    ] = None,
    table: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Describe only this table; may be repeated."),
    ] = None,
    port: Annotated[
        int | None,
        typer.Option(min=0, help="The program's number for the card's port; 0 by default."),
    ] = None,
    routes: Routes = None,
    pcap: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Traffic from a pcap or pcapng file.")
    ] = None,
    addresses: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Traffic as a destination a line.")
    ] = None,
    zipf: Annotated[
        float, typer.Option(min=0, max=10, help="The exponent of synthetic traffic.")
    ] = 1.0,
    packets: Annotated[
        int, typer.Option(min=10, max=100_000_000, help="Of synthetic traffic.")
    ] = 10_000_000,
    destinations: Annotated[
        int, typer.Option(min=1, max=5_000_000, help="Of synthetic traffic.")
    ] = 250_000,
    rate: Annotated[
        int | None,
        typer.Option(
            min=1,
            max=10**9,
            help=f"Packets a second: by default {_RATE:,}. A capture keeps its own times, unless "
            "this is given with --program.",
        ),
    ] = None,
    churn: Annotated[
        int | None,
        typer.Option(
            min=0,
            max=10**6,
            help=f"Synthetic route changes a second: by default {_SYNTHETIC_CHURN} with synthetic "
            "traffic, and none with yours.",
        ),
    ] = None,
    size: Annotated[
        list[int] | None,
        typer.Option(min=1, max=MAX_CACHE_SIZE, help="A cache size to try; may be repeated."),
    ] = None,
    messages: Messages = Options.card_messages,
    profile: Profile = "open",
    include: IncludeDirs = None,
    define: Macros = None,
    frontend: FrontendOption = Frontend.HAIRPIN,
    output: Annotated[
        Path, typer.Option("-o", "--output", metavar="DIR", help="Write the plot and figures here.")
    ] = Path(),
    as_json: Json = False,
) -> None:
    """Simulate a card's cache: its hits and updates for each size, beside other policies.

    Example: sudo hairpin study --program kv.p4 --entries kv.txt --pcap trace.pcap -o results
    """
    from hairpin_offload import study as studies
    from hairpin_offload.study import traces
    from hairpin_offload.study.report import describe_inputs, write_study

    def of_program(program: str, pcap: Path, progress: Callable[[str], None]) -> Report:
        toolchain, card = Toolchain.of(include, define, frontend), Card(find_profile(profile))
        subject = studies.Subject(program, entries, port or 0, messages, toolchain)
        progress("Reading the traffic")
        with studies.capture_packets(pcap) as captured:
            timed = captured.at_rate(rate) if rate else captured
            return studies.study_program(subject, timed, card, sizes, progress, table or ())

    def of_routes(progress: Callable[[str], None]) -> Report:
        progress("Reading the routes and the traffic")
        prefixes = read_prefixes(routes) if routes else []
        if pcap:
            trace = traces.read_capture(pcap)
        elif addresses:
            trace = traces.read_destinations(addresses, rate or _RATE)
        else:
            hosts = pick_destinations(prefixes, destinations)
            trace = traces.zipf_trace(hosts, packets, zipf, rate or _RATE)
        settings = studies.Settings(sizes=sizes, churn=churn or 0, messages=messages)
        document = studies.study(prefixes, trace, settings, progress)
        if routes:
            document["settings"]["table"] = str(routes)
        return document

    sizes = sorted(set(size or _SIZES))
    if len(sizes) > HP_STUDY_MAX_CARDS:
        raise typer.BadParameter(f"a study may try at most {HP_STUDY_MAX_CARDS} sizes")
    if program:
        _refuse(
            "is only for a study without --program", routes=routes, addresses=addresses, churn=churn
        )
        if not pcap:
            raise typer.BadParameter("--program needs traffic: give --pcap")
    else:
        other_profile = None if profile == "open" else profile
        _refuse("needs --program", entries=entries, table=table, port=port, profile=other_profile)
        if pcap and addresses:
            raise typer.BadParameter("choose one of --pcap and --addresses")
        if not (pcap or addresses):
            routes, churn = routes or default_table(), _SYNTHETIC_CHURN if churn is None else churn
        elif churn and not routes:
            raise typer.BadParameter("--churn needs routes to change: give --routes")

    with progress_shown() as progress:
        document = of_program(program, pcap, progress) if program and pcap else of_routes(progress)
        prepare_folder(output)
        paths = write_study(document, output)
    if as_json:
        print_json(document)
    else:
        study_views.print_study(document, describe_inputs(document))
        print(*paths, sep="\n")


def _refuse(why: str, **options: object) -> None:
    for name, value in options.items():
        if value is not None:
            raise typer.BadParameter(f"--{name} {why}")
