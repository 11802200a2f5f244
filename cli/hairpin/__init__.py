"""Hairpin: P4 on XDP. The names here and the `hairpin` command are its public interface."""

from hairpin_control.events import (
    Digest,
    Event,
    Log,
    Lost,
    PacketIn,
    Replaced,
    Report,
    Subscription,
    Timeout,
)
from hairpin_control.library import LoadedProgram, Result
from hairpin_control.state import State, running
from hairpin_p4.errors import CompileError, HairpinError
from hairpin_p4.toolchain import Compiled

from .api import compile_program, load

__all__ = [
    "CompileError",
    "Compiled",
    "Digest",
    "Event",
    "HairpinError",
    "LoadedProgram",
    "Log",
    "Lost",
    "PacketIn",
    "Replaced",
    "Report",
    "Result",
    "State",
    "Subscription",
    "Timeout",
    "compile_program",
    "load",
    "running",
]
