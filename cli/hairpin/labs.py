"""The commands that build labs, and measure in them."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console

from hairpin_daemon.client import require_root
from hairpin_p4.driver import Phase, show_phase
from hairpin_p4.errors import HairpinError
from hairpin_traffic.lab import Lab, address
from hairpin_traffic.prefixes import default_table, read_prefixes

from . import views
from .common import Json, ProgramOption, print_json

Name = Annotated[str, typer.Option(help="Its namespaces are NAME-left, NAME-router, NAME-right.")]
Routes = Annotated[
    Path | None, typer.Option(metavar="FILE", help="A list of prefixes, one a line; may be .gz.")
]

app = typer.Typer()
lab_app = typer.Typer(help="A router between two hosts, in namespaces.", no_args_is_help=True)
app.add_typer(lab_app, name="lab")


class Scenario(StrEnum):
    FORWARDING = "forwarding"
    CONVERGENCE = "convergence"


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


@app.command()
def bench(
    scenario: Annotated[Scenario, typer.Argument(help="What to measure.")] = Scenario.FORWARDING,
    routes: Routes = None,
    program: ProgramOption = "router",
    destinations: Annotated[int, typer.Option(min=1, max=65536, help="For each family.")] = 4000,
    rounds: Annotated[int, typer.Option(min=1, max=1000, help="Of interleaved trials.")] = 21,
    output: Annotated[
        Path | None,
        typer.Option("-o", "--output", metavar="DIR", help="Write results and a report here."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Measure in a lab of its own, with python3-pyasn's BGP table unless given another.

    Example: sudo hairpin bench --routes table.txt.gz -o results
    """
    require_root("hairpin bench")
    # These import Scapy, which takes a second.
    from hairpin_traffic.convergence import measure_convergence
    from hairpin_traffic.forwarding import measure_forwarding
    from hairpin_traffic.results import prepare_folder, write_results

    errors = Console(stderr=True, markup=False, highlight=False)
    with errors.status("") as spinner:
        progress = spinner.update if errors.is_terminal else errors.print
        progress("Reading the routes")
        show_phase(program, Phase.LOWER)  # a faulty program is refused before the lab is built
        prefixes = read_prefixes(routes or default_table())
        if output:
            prepare_folder(output)
        if scenario is Scenario.CONVERGENCE:
            results = measure_convergence(prefixes, program, progress)
        else:
            results = measure_forwarding(prefixes, program, destinations, rounds, progress)
    document = results.document()
    (print_json if as_json else views.print_results)(document)
    if output:
        write_results(document, output)
