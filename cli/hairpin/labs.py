"""The commands that build labs, and measure in them."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from hairpin_daemon.client import Mode, Options, require_root
from hairpin_offload.prefixes import default_table, read_prefixes
from hairpin_p4.driver import lower_program
from hairpin_p4.errors import HairpinError
from hairpin_p4.files import prepare_folder
from hairpin_p4.targets.profiles import Card
from hairpin_p4.toolchain import Frontend, Toolchain
from hairpin_traffic.lab import Lab, address

from . import views
from .common import (
    CacheSize,
    FrontendOption,
    IncludeDirs,
    Json,
    ProgramOption,
    Routes,
    print_json,
    progress_shown,
)

_EMULATED_WATCHDOG_SECONDS = 30

Name = Annotated[str, typer.Option(help="Its namespaces are NAME-left, NAME-router, NAME-right.")]

app = typer.Typer()
lab_app = typer.Typer(help="A router between two hosts, to try things in.", no_args_is_help=True)
app.add_typer(lab_app, name="lab")


class Scenario(StrEnum):
    FORWARDING = "forwarding"
    CONVERGENCE = "convergence"
    OFFLOAD = "offload"


@lab_app.command("up")
def lab_up(name: Name = "lab", routes: Routes = None) -> None:
    """Build a lab. The routes, if any, lead to the right host."""
    lab = Lab.named(name)
    lab.build(read_prefixes(routes) if routes else [])
    print(f"{lab.left.name} eth0 ---- in0 {lab.router.name} out0 ---- eth0 {lab.right.name}")
    for network, host in ((1, lab.left), (2, lab.right)):
        print(f"{host.name}: {address(4, network, 2)} and {address(6, network, 2)}")
    print("\nTry, as root:")
    print(f"  ip netns exec {lab.router.name} hairpin up in0 out0")
    print(f"  ip netns exec {lab.left.name} ping -c 3 {address(4, 2, 2)}")
    print(f"  ip netns exec {lab.router.name} hairpin stats")


@lab_app.command("down")
def lab_down(name: Name = "lab") -> None:
    """Stop Hairpin in a lab, and remove the lab."""
    lab = Lab.named(name)
    if not any(namespace.path.exists() for namespace in lab.namespaces):
        raise HairpinError(f"there is no lab named {name}")
    lab.remove()


@lab_app.command("card")
def lab_card(
    command: Annotated[
        list[str] | None, typer.Argument(metavar="[-- COMMAND...]", help="By default, a shell.")
    ] = None,
    program: ProgramOption = "router",
    include: IncludeDirs = None,
    frontend: FrontendOption = Frontend.HAIRPIN,
    cache_size: CacheSize = Card.cache_size,
) -> None:
    """Boot a virtual machine in which a router is offloaded to the virtual card. Needs no root.

    Example: hairpin lab card -- hairpin status
    """
    from hairpin_traffic.card_lab import prepare_card_lab

    options = Options(
        program=program,
        toolchain=Toolchain(tuple(include or ()), frontend),
        mode=Mode.OFFLOAD,
        card=Card(cache_size=cache_size),
        watchdog_seconds=_EMULATED_WATCHDOG_SECONDS,
    )
    with progress_shown() as progress:
        boot = prepare_card_lab(options, command or (), progress)
    raise typer.Exit(boot())


@app.command()
def bench(
    scenario: Annotated[Scenario, typer.Argument(help="What to measure.")] = Scenario.FORWARDING,
    routes: Routes = None,
    program: ProgramOption = "router",
    destinations: Annotated[
        int | None,
        typer.Option(min=1, max=65536, help="4,000 for each family; for offload, 20,000 in all."),
    ] = None,
    rounds: Annotated[int, typer.Option(min=1, max=1000, help="Of interleaved trials.")] = 21,
    cache_size: CacheSize = 2048,
    port: Annotated[
        str | None, typer.Option(metavar="IFACE", help="A card's port, if not the virtual card.")
    ] = None,
    peer: Annotated[
        str | None, typer.Option(metavar="IFACE", help="The interface cabled to --port.")
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option("-o", "--output", metavar="DIR", help="Write results and a report here."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Measure in a lab of its own, with python3-pyasn's BGP table unless given another.

    Example: sudo hairpin bench --routes table.txt.gz -o results
    """
    if (port or peer) and not (port and peer and port != peer and scenario is Scenario.OFFLOAD):
        raise typer.BadParameter("--port and --peer name the two ends of a cable, for offload")
    require_root("hairpin bench")
    # These import Scapy, which takes a second.
    from hairpin_traffic.convergence import measure_convergence
    from hairpin_traffic.forwarding import measure_forwarding
    from hairpin_traffic.offloading import Cable, measure_offload
    from hairpin_traffic.results import write_results

    with progress_shown() as progress:
        progress("Reading the routes")
        card = Card(cache_size=cache_size)
        # A faulty program is refused before the lab is built.
        lowered = lower_program(program, card=card)
        prefixes = read_prefixes(routes or default_table())
        if output:
            prepare_folder(output)
        if scenario is Scenario.CONVERGENCE:
            results = measure_convergence(prefixes, program, progress)
        elif scenario is Scenario.FORWARDING:
            results = measure_forwarding(prefixes, program, destinations or 4000, rounds, progress)
        else:
            lowered.require_offload()
            options = Options(
                program=program, card=card, watchdog_seconds=_EMULATED_WATCHDOG_SECONDS
            )
            cable = Cable(port, peer) if port and peer else None
            results = measure_offload(
                prefixes, options, destinations or 20_000, rounds, cable, progress
            )
    document = results.document()
    (print_json if as_json else views.print_results)(document)
    if output:
        write_results(document, output)
