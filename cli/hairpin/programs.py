"""The commands that work on a P4 program. They import late, as the compiler is slow to."""

from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from hairpin_p4.targets.profiles import Card
from hairpin_p4.toolchain import Backend, Form, Frontend, Phase, Target, Toolchain

from .common import (
    BackendOption,
    CacheSize,
    FormOption,
    FrontendOption,
    IncludeDirs,
    Json,
    Macros,
    Profile,
    Program,
    card_of,
    print_json,
    progress_shown,
)

if TYPE_CHECKING:
    from hairpin_control.trace import Pass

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
    define: Macros = None,
    frontend: FrontendOption = Frontend.HAIRPIN,
    backend: BackendOption = Backend.HAIRPIN,
    form: FormOption = Form.AUTO,
    show: Annotated[Phase | None, typer.Option(help="Only print this phase's result.")] = None,
    as_json: Json = False,
) -> None:
    """Compile a program to NAME.bpf.c, NAME.bpf.o, NAME.json, NAME.p4info.txtpb and NAME.p4i.

    Example: hairpin compile router -o build
    """
    from hairpin_p4.driver import lower_program, show_phase

    card = card_of(profile, cache_size) if target is Target.NFP else None
    toolchain = Toolchain.of(include, define, frontend, backend, form)
    if show:
        print(show_phase(program, show, toolchain, card), end="")
        return
    files = asdict(lower_program(program, toolchain, card).compile(output, target))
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
    target: Annotated[
        Target, typer.Option(help="nfp puts the virtual card in front of the host.")
    ] = Target.NATIVE,
    include: IncludeDirs = None,
    define: Macros = None,
    frontend: FrontendOption = Frontend.HAIRPIN,
    backend: BackendOption = Backend.HAIRPIN,
    form: FormOption = Form.AUTO,
    as_json: Json = False,
) -> None:
    """Run a packet test, in p4c's STF format, on the compiled program in the kernel.

    Example: sudo hairpin test router
    """
    from hairpin_control.stf import run_test

    toolchain = Toolchain.of(include, define, frontend, backend, form)
    if target is Target.NFP:
        from hairpin_traffic.card_tests.loading import load_behind_card

        with progress_shown() as progress:
            outcome = run_test(
                program, stf, toolchain, partial(load_behind_card, progress=progress)
            )
    else:
        outcome = run_test(program, stf, toolchain)
    if as_json:
        print_json({"passed": not outcome.failures, **asdict(outcome)})
    else:
        for place, tier in outcome.tiers.items() if target is Target.NFP else ():
            print(f"{place}: finished by the {'virtual card' if tier == 'card' else 'host'}")
        print(*outcome.failures, sep="\n", end="\n" if outcome.failures else "")
        print(f"{'FAILED' if outcome.failures else 'passed'}; packets sent: {outcome.packets}")
    raise typer.Exit(bool(outcome.failures))


@app.command("trace")
def trace_(
    program: Program,
    packet: Annotated[str, typer.Argument(metavar="HEX|FILE.pcap", help="The packet.")],
    port: Annotated[int, typer.Option(min=0, help="Where it comes in.")] = 0,
    entries: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Entries, as `table load` takes them.")
    ] = None,
    number: Annotated[int, typer.Option(min=1, max=10**9, help="Which packet of a capture.")] = 1,
    include: IncludeDirs = None,
    define: Macros = None,
    frontend: FrontendOption = Frontend.HAIRPIN,
    as_json: Json = False,
) -> None:
    """Follow one packet through a program: states, tables, actions, verdict and bytes.

    Example: sudo hairpin trace basic.p4 ping.pcap --port 1 --entries s1-runtime.json
    """
    from hairpin_control.trace import read_packet, trace

    toolchain = Toolchain.of(include, define, frontend)
    passes = trace(program, toolchain, read_packet(packet, number), port, entries)
    if as_json:
        print_json({"passes": list(map(asdict, passes))})
    else:
        print(*map(_pass_as_text, passes), sep="\n\n")


def _pass_as_text(way: "Pass") -> str:
    depths = {"parser": 0, "control": 0, "state": 1, "hit": 1, "miss": 1}
    places = [f"{Path(step.file).name}:{step.line}" for step in way.steps]
    lines = []
    for place, step in zip(places, way.steps, strict=True):
        values = (f"{name}={value}" for name, value in step.values.items())
        what = "  " * depths.get(step.kind, 2) + " ".join([step.kind, step.name, *values])
        lines.append(f"{place:{max(map(len, places))}}  {what}")
    details = [f"({way.reason})"] * bool(way.reason) + [f"port {way.port}"] * (way.port is not None)
    lines.append(" ".join(["verdict:", way.outcome, *details]))
    return "\n".join(lines + [f"bytes: {way.packet}"] * (way.packet is not None))
