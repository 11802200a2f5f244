"""The commands that start, stop and question a running instance."""

import time
from collections.abc import Callable
from ipaddress import ip_address, ip_network
from pathlib import Path
from typing import Annotated, TypeVar

import typer
from rich.live import Live

from hairpin_control.p4runtime import launch
from hairpin_daemon import client
from hairpin_daemon.client import Gate, Mode, Options
from hairpin_daemon.connection import DEFAULT_NAME, Connection
from hairpin_p4.targets.profiles import Card
from hairpin_p4.toolchain import Backend, Form, Frontend, Toolchain

from . import completion, flow_views, views
from .common import (
    BackendOption,
    CacheSize,
    FormOption,
    FrontendOption,
    IncludeDirs,
    Json,
    Macros,
    Messages,
    Name,
    Profile,
    ProgramOption,
    card_of,
    console,
    print_json,
)

Parsed = TypeVar("Parsed")

app = typer.Typer()


def _parse(parser: Callable[[str], Parsed], text: str) -> Parsed:
    try:
        return parser(text)
    except ValueError as error:
        raise typer.BadParameter(str(error)) from None


@app.command()
def up(
    context: typer.Context,
    interfaces: Annotated[
        list[str],
        typer.Argument(
            metavar="IFACE...",
            help="The ports; for v1model also N@IFACE.",
            autocompletion=completion.interfaces,
        ),
    ],
    program: ProgramOption = "router",
    include: IncludeDirs = None,
    define: Macros = None,
    frontend: FrontendOption = Frontend.HAIRPIN,
    backend: BackendOption = Backend.HAIRPIN,
    form: FormOption = Form.AUTO,
    mode: Annotated[Mode, typer.Option(help="auto takes the best for each port.")] = Mode.AUTO,
    waive: Annotated[
        list[Gate] | None, typer.Option(help="Stay fast, and so bypass what this gate protects.")
    ] = None,
    established: Annotated[
        bool,
        typer.Option("--established", help="Let established flows bypass the firewall's rules."),
    ] = False,
    trust: Annotated[
        list[str] | None,
        typer.Option(metavar="IFACE", help="Use this port although its offloads cannot be set."),
    ] = None,
    bypass_from: Annotated[
        list[str] | None, typer.Option(metavar="PREFIX", help="Leave these sources to the stack.")
    ] = None,
    bypass_to: Annotated[
        list[str] | None, typer.Option(metavar="PREFIX", help="Leave these destinations to it.")
    ] = None,
    watchdog: Annotated[
        float,
        typer.Option(
            min=0.5, max=3600, metavar="SECONDS", help="End the daemon after such a hang."
        ),
    ] = Options.watchdog_seconds,
    profile: Profile = "open",
    cache_size: CacheSize = Card.cache_size,
    messages: Messages = Options.card_messages,
    p4runtime: Annotated[
        str | None,
        typer.Option(metavar="ADDRESS", help="Serve P4Runtime on HOST:PORT or unix:PATH."),
    ] = None,
    device_id: Annotated[
        int | None,
        typer.Option(min=0, metavar="N", help="P4Runtime's name for this switch. [default: 0]"),
    ] = None,
    cpu_port: Annotated[
        int | None, typer.Option(min=0, metavar="N", help="The port that leads to the controller.")
    ] = None,
    no_program: Annotated[
        bool, typer.Option("--no-program", help="Leave the program to a P4Runtime controller.")
    ] = False,
    tls_cert: Annotated[
        Path | None, typer.Option(metavar="PEM", help="The P4Runtime server's certificate.")
    ] = None,
    tls_key: Annotated[Path | None, typer.Option(metavar="PEM", help="Its private key.")] = None,
    tls_client_ca: Annotated[
        Path | None,
        typer.Option(metavar="PEM", help="The authority that signs the controllers' certificates."),
    ] = None,
    foreground: Annotated[
        bool, typer.Option("--foreground", help="Become the daemon, for systemd.")
    ] = False,
    name: Name = DEFAULT_NAME,
    as_json: Json = False,
) -> None:
    """Attach a program, or replace the running one, and return once its tables are in step.

    Example: sudo hairpin up eth0 eth1
    """
    options = Options(
        name=name,
        program=program,
        toolchain=Toolchain.of(include, define, frontend, backend, form),
        mode=mode,
        waive=waive or (),
        established=established,
        trust=trust or (),
        bypass_from=[_parse(ip_network, text) for text in bypass_from or ()],
        bypass_to=[_parse(ip_network, text) for text in bypass_to or ()],
        watchdog_seconds=watchdog,
        card=card_of(profile, cache_size),
        card_messages=messages,
        cpu_port=cpu_port,
    )
    endpoint = _endpoint(p4runtime, device_id, [tls_cert, tls_key, tls_client_ca])
    source = context.get_parameter_source("program")
    if no_program and (not endpoint or (source and source.name != "DEFAULT")):
        raise typer.BadParameter("--no-program needs --p4runtime, and cannot go with --program")
    if foreground:
        launch.run_in_foreground(interfaces, options, endpoint, not no_program)
    _print_status(launch.up(interfaces, options, endpoint, not no_program), as_json)


def _endpoint(
    address: str | None, device_id: int | None, tls: list[Path | None]
) -> launch.Endpoint | None:
    files = [file.absolute() for file in tls if file]
    if 0 < len(files) < len(tls):
        raise typer.BadParameter("give all of --tls-cert, --tls-key and --tls-client-ca, or none")
    if address is not None:
        return launch.Endpoint(address, device_id or 0, launch.Tls(*files) if files else None)
    if files or device_id is not None:
        raise typer.BadParameter("--device-id and the TLS options need --p4runtime")
    return None


def _print_status(current: client.Report, as_json: bool) -> None:
    if as_json:
        print_json(current)
        return
    views.print_status(current)
    flow_views.print_status(current)
    if server := current["p4runtime"]:
        state = f"process {server['pid']}" if server["pid"] else "has died; run hairpin up again"
        print(f"P4Runtime: device {server['device_id']} on {server['address']} ({state})")


@app.command()
def down(name: Name = DEFAULT_NAME) -> None:
    """Detach the program, forget its entries and restore the ports. Linux goes on forwarding.

    Example: sudo hairpin down
    """
    for line in views.changes(launch.down(name)):
        print(f"restored {line}")


@app.command()
def status(name: Name = DEFAULT_NAME, as_json: Json = False) -> None:
    """Show where the program runs, what closes the fast path, and how full the tables are.

    Example: hairpin status --json
    """
    _print_status(launch.status(name), as_json)


@app.command()
def stats(
    watch: Annotated[bool, typer.Option("--watch", help="Show rates, once a second.")] = False,
    prometheus: Annotated[
        bool, typer.Option("--prometheus", help="Print Prometheus's text format.")
    ] = False,
    name: Name = DEFAULT_NAME,
    as_json: Json = False,
) -> None:
    """Count packets by port, by the tier that took them, and by the reason.

    Example: hairpin stats --watch
    """
    if watch + prometheus + as_json > 1:
        raise typer.BadParameter("choose one of --watch, --prometheus and --json")
    with Connection(name) as daemon:
        current = daemon.request("stats")
        if prometheus:
            from hairpin_control.metrics import prometheus_text

            print(prometheus_text(daemon.request("status"), current), end="")
        elif as_json:
            print_json(current)
        elif watch:
            _watch(daemon, current)
        else:
            console.print(views.stats_table(current))
            views.print_lost_events(current)
            flow_views.print_stats(current)


def _watch(daemon: Connection, current: client.Report) -> None:
    with Live(views.stats_table(current), console=console, auto_refresh=False) as live:
        while True:
            earlier, start = current, time.monotonic()
            time.sleep(1)
            current = daemon.request("stats")
            view = views.stats_table(current, earlier, time.monotonic() - start)
            live.update(view, refresh=True)
            if not console.is_terminal:
                console.print(view, "")


@app.command()
def explain(
    destination: Annotated[str, typer.Argument(metavar="ADDRESS", help="The destination.")],
    interface: Annotated[
        str,
        typer.Option(
            "--in", metavar="IFACE", help="A port or a VLAN.", autocompletion=completion.interfaces
        ),
    ],
    source: Annotated[
        str | None, typer.Option("--from", metavar="ADDRESS", help="The source.")
    ] = None,
    tcp: Annotated[bool, typer.Option("--tcp", help="A TCP ACK, and not UDP.")] = False,
    source_port: Annotated[int, typer.Option("--sport", min=0, max=65535, metavar="PORT")] = 9,
    destination_port: Annotated[int, typer.Option("--dport", min=0, max=65535, metavar="PORT")] = 9,
    size: Annotated[int, typer.Option(min=48, max=2900, help="Of the IP packet, in bytes.")] = 64,
    name: Name = DEFAULT_NAME,
    as_json: Json = False,
) -> None:
    """Say which tier would forward a packet, where to, and why not a faster one.

    Example: sudo hairpin explain 203.0.113.7 --in eth0
    """
    from hairpin_control.explain import Segment, explain

    segment = Segment(tcp, source_port, destination_port)
    sender = _parse(ip_address, source) if source else None
    answer = explain(_parse(ip_address, destination), interface, sender, size, name, segment)
    if as_json:
        print_json(answer)
    else:
        views.print_explanation(answer)
        flow_views.print_explanation(answer)
