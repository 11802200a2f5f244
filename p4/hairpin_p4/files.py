"""Where the wheel's other files are: P4 sources, BPF headers and what was built from C."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib.metadata import distribution
from pathlib import Path

from .errors import HairpinError


@cache
def installed(relative: str) -> Path:
    return Path(str(distribution("hairpin").locate_file("hairpin_files"))) / relative


def find_program(program: str | Path) -> Path:
    return find_shipped(program, "program", ".p4")


def find_shipped(name: str | Path, kind: str, suffix: str) -> Path:
    """Resolve a path, or the name of a shipped program or scenario."""
    shipped = {path.stem: path for path in installed(f"{kind}s").glob(f"*{suffix}")}
    if os.path.isfile(name):  # noqa: PTH113, as Path's raises for a name that is too long
        return Path(name)
    if str(name) in shipped:
        return shipped[str(name)]
    raise HairpinError(
        f"{name}: no such file, and no shipped {kind} of that name "
        f"(there are: {', '.join(sorted(shipped))})"
    )


def read_text(path: Path) -> str:
    """Read a user's text file. Stray bytes, as in a Latin-1 comment, do no harm."""
    try:
        return path.read_text(encoding="utf-8-sig", errors="replace")
    except OSError as error:
        raise HairpinError(f"{path}: {error.strerror}") from None


@contextmanager
def writing() -> Iterator[None]:
    """Tell the user which file could not be written, and why."""
    try:
        yield
    except OSError as error:
        raise HairpinError(f"cannot write {error.filename}: {error.strerror}") from None


def prepare_folder(folder: Path) -> None:
    """Before a long run, so that a wrong path does not cost it."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise HairpinError(f"cannot create {folder}: {error.strerror}") from None
