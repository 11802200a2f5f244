"""The commands that go with the shipped balancer and sockets programs."""

from functools import partial
from typing import Annotated

import typer

from hairpin_control.balancer import Balancer, Service, parse_address, parse_weights
from hairpin_control.state import connect
from hairpin_daemon.connection import DEFAULT_NAME
from hairpin_traffic.xsk import Options, Task, Waiting, run_xsk

from . import completion
from .common import Json, Name, print_json

app = typer.Typer()


@app.command()
def balance(
    service: Annotated[str, typer.Argument(metavar="ADDRESS:PORT[/udp]")],
    back_ends: Annotated[list[str] | None, typer.Argument(metavar="BACK_END[=WEIGHT]...")] = None,
    source: Annotated[
        list[str] | None,
        typer.Option(metavar="ADDRESS", help="Of the tunnels: one for each family of back end."),
    ] = None,
    mtu: Annotated[
        int, typer.Option(min=576, max=65535, help="The longest wrapped packet.")
    ] = 1500,
    remove: Annotated[bool, typer.Option("--remove", help="End the service.")] = False,
    instance: Name = DEFAULT_NAME,
) -> None:
    """Set all back ends of one of the running balancer's services.

    Weight 0 drains a back end: if the balancer was started with -D CONNECTIONS=N, it keeps its
    connections and gets no new ones.

    Example: sudo hairpin balance 203.0.113.10:80 192.0.2.11 192.0.2.12=3 --source 192.0.2.1
    """
    if remove == bool(back_ends):
        raise typer.BadParameter("give either back ends or --remove")
    parsed = Service.parse(service), parse_weights(back_ends or ())
    sources = list(map(parse_address, source or ()))
    balancer = Balancer(partial(connect, instance))
    if remove:
        balancer.remove(parsed[0])
    else:
        balancer.set(*parsed, sources, mtu)


@app.command()
def xsk(
    task: Annotated[Task, typer.Argument(help="Drop, send, or send back with MACs swapped.")],
    interface: Annotated[
        str, typer.Argument(metavar="IFACE", autocompletion=completion.interfaces)
    ],
    seconds: Annotated[float, typer.Option(min=0.01, max=86400)] = 10,
    queue: Annotated[int, typer.Option(min=0, max=255)] = 0,
    wait: Annotated[Waiting, typer.Option(help="spin runs to completion.")] = Waiting.SPIN,
    batch: Annotated[int, typer.Option(min=1, max=256)] = Options.batch,
    ring: Annotated[int, typer.Option(min=256, max=16384, help="A power of two.")] = Options.ring,
    copy: Annotated[bool, typer.Option("--copy", help="Even if the driver need not.")] = False,
    as_json: Json = False,
) -> None:
    """Run an AF_XDP socket. To receive, it needs a running program that calls pass_to_socket().

    Example: sudo hairpin xsk rxdrop eth1 --wait busy-poll
    """
    if ring & (ring - 1):
        raise typer.BadParameter("--ring must be a power of two")
    options = Options(seconds=seconds, queue=queue, waiting=wait, batch=batch, ring=ring, copy=copy)
    frames = None
    if task is Task.TXPUSH:
        from hairpin_traffic.streams import sample_stream

        frames = sample_stream().records.tobytes()
    with run_xsk(task, interface, options, frames) as running:
        try:
            packets, seconds = running.wait()
        except KeyboardInterrupt:
            packets, seconds = running.stop()
    if as_json:
        print_json({"packets": packets, "seconds": seconds, "zero_copy": running.is_zero_copy})
    else:
        mode = "zero-copy" if running.is_zero_copy else "copying"
        print(f"{packets:,} packets in {seconds:.2f} s: {packets / seconds / 1e6:.3f} Mpps, {mode}")
