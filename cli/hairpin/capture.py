"""The command that captures a running program's packets."""

import signal
import sys
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import Annotated, BinaryIO

import typer

from hairpin_abi import HP_LONGEST_FRAME
from hairpin_control.capture import Capture
from hairpin_control.capture_files import Pcapng
from hairpin_daemon.connection import DEFAULT_NAME, NotRunningError
from hairpin_p4.errors import HairpinError

from .common import Name

app = typer.Typer()


@app.command()
def capture(
    ports: Annotated[
        list[str] | None,
        typer.Argument(metavar="[PORT]...", help="An interface, or cpu. Or else all."),
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE", help="Or else standard output."),
    ] = None,
    count: Annotated[
        int | None, typer.Option("--count", "-c", min=1, help="End after so many packets.")
    ] = None,
    snap_length: Annotated[
        int,
        typer.Option(
            "--snap-length", "-s", min=1, max=HP_LONGEST_FRAME, help="Keep so many bytes of each."
        ),
    ] = HP_LONGEST_FRAME,
    instance: Name = DEFAULT_NAME,
) -> None:
    """Write what comes into the running program and what leaves it, with the verdicts, as pcapng.

    Example: sudo hairpin capture eth0 --count 100 -o eth0.pcapng
    """
    if output == Path("-"):
        output = None
    if not output and sys.stdout.isatty():
        raise typer.BadParameter("give -o FILE, or pipe the capture to wireshark -k -i -")
    with Capture(instance, ports or (), snap_length) as live:
        known = list(live.ports.values())
        if not live.is_running:
            raise NotRunningError(instance)
        if unknown := [port for port in ports or () if port not in known]:
            raise HairpinError(f"{unknown[0]} is not a port; there are {', '.join(known)}")
        try:
            with suppress(BrokenPipeError), _opened(output) as file:
                _record(live, file, ports or known, count)
        except OSError as error:
            raise HairpinError(
                f"cannot write {output or 'the capture'}: {error.strerror}"
            ) from None


def _opened(output: Path | None) -> AbstractContextManager[BinaryIO]:
    """Not sys.stdout itself, which Python would flush into a closed pipe as it ends."""
    return open(output or sys.stdout.fileno(), "wb", closefd=bool(output))


def _record(live: Capture, file: BinaryIO, ports: list[str], count: int | None) -> None:
    """Until a signal, which must not cut a block in two, or until the daemon ends."""
    endings = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP}
    endings = {number for number in endings if signal.getsignal(number) is not signal.SIG_IGN}
    signal.pthread_sigmask(signal.SIG_BLOCK, endings)
    pcapng, written, is_last = Pcapng(file, live.snap_length), 0, False
    for port in ports:
        pcapng.describe(port)
    pcapng.write(())
    print("capturing", file=sys.stderr, flush=True)
    try:
        while not is_last and written != count:
            is_last = not live.is_running or bool(signal.sigtimedwait(endings, 0))
            frames = (live.finish() if is_last else live.take())[: count and count - written]
            written += len(frames)
            pcapng.write(frames)
        pcapng.end(live.lost)
    finally:
        print(f"{written:,} packets captured, {live.lost:,} lost", file=sys.stderr)
