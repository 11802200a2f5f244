"""Finding and reading users' files, and the wheel's: P4 sources, BPF headers and what C built."""

import codecs
import gzip
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib.metadata import distribution
from io import TextIOWrapper
from pathlib import Path
from typing import TextIO

from .errors import HairpinError

DEVICE_CONFIG_SUFFIX = ".p4i"

# UTF-32's little-endian mark starts with UTF-16's.
_BYTE_ORDER_MARKS = {
    "UTF-32": (codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE),
    "UTF-16": (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE),
}
_GZIP_MAGIC = b"\x1f\x8b"
_HEAD_BYTES = 16


@cache
def installed(relative: str) -> Path:
    return Path(str(distribution("hairpin").locate_file("hairpin_files"))) / relative


def find_program(program: str | Path) -> Path:
    """A file that is not UTF-8 is refused here, as it is clang or p4c that reads it."""
    path = find_shipped(program, "program", ".p4")
    if is_device_config(path):  # which has checks of its own
        return path
    with open_text(path):
        return path


def is_device_config(path: Path) -> bool:
    return path.name.lower().endswith(DEVICE_CONFIG_SUFFIX)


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
    with open_text(path) as file:
        return file.read()


@contextmanager
def open_text(path: Path, *, unpacks: bool = False) -> Iterator[TextIO]:
    """Open a user's UTF-8 file. Stray bytes, as in a Latin-1 comment, do no harm.

    If it `unpacks`, a file whose name ends in .gz is decompressed. Any failure to read is a
    HairpinError that names the file.
    """
    is_packed = unpacks and path.suffix.lower() == ".gz"
    try:
        with gzip.open(path) if is_packed else path.open("rb") as file:
            if problem := _why_not_text(file.peek(_HEAD_BYTES)[:_HEAD_BYTES], unpacks):
                raise HairpinError(f"{path}: {problem}")
            with TextIOWrapper(file, encoding="utf-8-sig", errors="replace") as text:
                yield text
    except (OSError, EOFError, zlib.error) as error:
        raise HairpinError(f"{path}: {getattr(error, 'strerror', None) or error}") from None


def _why_not_text(head: bytes, unpacks: bool) -> str | None:
    for encoding, marks in _BYTE_ORDER_MARKS.items():
        if head.startswith(marks):
            return f"this file is {encoding}; save it as UTF-8"
    if head.startswith(_GZIP_MAGIC):
        return f"this file is compressed; {'its name must end in .gz' if unpacks else 'unpack it'}"
    if b"\0" in head:
        return "this is not UTF-8 text: it has zero bytes, as UTF-16 and binary files do"
    return None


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
