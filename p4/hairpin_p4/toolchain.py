"""How a program is to be compiled."""

from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path


class Frontend(StrEnum):
    HAIRPIN = "hairpin"
    P4C = "p4c"


class Backend(StrEnum):
    HAIRPIN = "hairpin"
    P4C_EBPF = "p4c-ebpf"


@dataclass(frozen=True)
class Toolchain:
    include_dirs: tuple[Path, ...] = ()
    frontend: Frontend = Frontend.HAIRPIN
    backend: Backend = Backend.HAIRPIN


OWN = Toolchain()
