"""The command that lets BMv2's exercises run on Hairpin."""

from typing import Annotated

import typer

app = typer.Typer()


@app.command(context_settings={"allow_interspersed_args": False})
def bmv2(
    command: Annotated[
        list[str], typer.Argument(metavar="COMMAND...", help="A program and its arguments.")
    ],
) -> None:
    """Run a command with stand-ins for p4c, simple_switch and simple_switch_CLI on its PATH.

    Example: sudo hairpin bmv2 make run
    """
    from hairpin_control.bmv2.environment import run

    run(command)
