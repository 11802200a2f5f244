"""How a program is to be compiled, and into what.

These stand apart from driver.py, which is slow to import and which most commands never need.
"""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Self

from .errors import HairpinError

Defines = Iterable[str] | Mapping[str, str | int]
"""Macros: each as NAME or NAME=VALUE, or values by name."""

_DEFINITION = re.compile(r"[A-Za-z_]\w*(\([\w, .]*\))?(=[^\0\r\n]*(?<!\\))?", re.ASCII)


class Frontend(StrEnum):
    HAIRPIN = "hairpin"
    P4C = "p4c"


class Backend(StrEnum):
    HAIRPIN = "hairpin"
    P4C_EBPF = "p4c-ebpf"


class Form(StrEnum):
    """Of the host's code. AUTO is the optimised form where that fits, and else the general one."""

    AUTO = "auto"
    OPTIMISED = "optimised"
    GENERAL = "general"


@dataclass(frozen=True)
class Toolchain:
    include_dirs: tuple[Path, ...] = ()
    frontend: Frontend = Frontend.HAIRPIN
    backend: Backend = Backend.HAIRPIN
    form: Form = Form.AUTO
    defines: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        for definition in self.defines:
            if not _DEFINITION.fullmatch(definition):
                raise HairpinError(f"a macro is NAME or NAME=VALUE on one line, not {definition!r}")

    @classmethod
    def of(
        cls,
        include_dirs: Iterable[str | Path] | None,
        defines: Defines | None,
        frontend: str,
        backend: str = "hairpin",
        form: str = "auto",
    ) -> Self:
        if isinstance(defines, Mapping):
            defines = [f"{name}={_as_p4(value)}" for name, value in defines.items()]
        return cls(
            tuple(map(Path, include_dirs or ())),
            Frontend(frontend),
            Backend(backend),
            Form(form),
            defines=(defines,) if isinstance(defines, str) else tuple(defines or ()),
        )


def _as_p4(value: str | int) -> str:
    """`#if` takes numbers, and would read Python's True as 0."""
    return value if isinstance(value, str) else str(int(value))


OWN = Toolchain()


class Phase(StrEnum):
    PREPROCESS = "preprocess"
    PARSE = "parse"
    CHECK = "check"
    LOWER = "lower"
    OPTIMISE = "optimise"
    EMIT = "emit"


class Target(StrEnum):
    NATIVE = "native"
    NFP = "nfp"


@dataclass(frozen=True)
class Compiled:
    """The files of a compiled program. One that is built only to be loaded lacks the last two."""

    c_file: Path
    object_file: Path
    manifest_file: Path
    p4info_file: Path | None = None
    device_config_file: Path | None = None
