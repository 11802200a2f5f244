"""Runs the phases in order."""

import json
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from pprint import pformat
from shutil import copyfile
from tempfile import TemporaryDirectory

from . import clang, manifest
from .check import check
from .emit import emit
from .errors import CompileError, HairpinError
from .files import find_program
from .ir import printer
from .lower import lower
from .optimise import optimise
from .parse import parse
from .source import ProgramError, Source

_RECURSION_LIMIT = 100_000


class Phase(StrEnum):
    PREPROCESS = "preprocess"
    PARSE = "parse"
    CHECK = "check"
    LOWER = "lower"
    OPTIMISE = "optimise"
    EMIT = "emit"


@dataclass(frozen=True)
class Compiled:
    """The files that make up a compiled program."""

    c_file: Path
    object_file: Path
    manifest_file: Path


def compile_program(
    program: str | Path,
    output_dir: Path,
    *,
    include_dirs: Sequence[Path] = (),
    for_test: bool = False,
) -> Compiled:
    """Write NAME.bpf.c, NAME.bpf.o and NAME.json, or nothing if the program is refused.

    A build `for_test` runs only under BPF_PROG_TEST_RUN, where it takes packets of any length.
    """
    path = find_program(program)
    source = clang.preprocess(path, include_dirs)
    names = [f"{path.stem}.{suffix}" for suffix in ("bpf.c", "bpf.o", "json")]
    with _reporting(source), TemporaryDirectory() as scratch:
        pipeline = optimise(lower(check(parse(source), source), path.stem))
        built = Compiled(*(Path(scratch, name) for name in names))
        built.c_file.write_text(emit(pipeline), encoding="utf-8")
        built.manifest_file.write_text(json.dumps(manifest.describe(pipeline), indent=1) + "\n")
        if complaint := clang.compile_bpf(built.c_file, built.object_file, for_test=for_test):
            raise ProgramError(pipeline.span, _explain(complaint))
        try:
            output_dir.mkdir(parents=True, exist_ok=True)
            return Compiled(*(copyfile(Path(scratch, name), output_dir / name) for name in names))
        except OSError as error:
            raise HairpinError(f"cannot write {error.filename}: {error.strerror}") from None


def show_phase(program: str | Path, phase: Phase, *, include_dirs: Sequence[Path] = ()) -> str:
    """What a phase makes of a program, as text."""
    path = find_program(program)
    source = clang.preprocess(path, include_dirs)
    if phase is Phase.PREPROCESS:
        return source.text
    with _reporting(source):
        syntax = parse(source)
        if phase is Phase.PARSE:
            return pformat(syntax, width=100) + "\n"
        checked = check(syntax, source)
        if phase is Phase.CHECK:
            return pformat(checked, width=100) + "\n"
        pipeline = lower(checked, path.stem)
        if phase is Phase.LOWER:
            return printer.show(pipeline)
        pipeline = optimise(pipeline)
        return printer.show(pipeline) if phase is Phase.OPTIMISE else emit(pipeline)


@contextmanager
def _reporting(source: Source) -> Iterator[None]:
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(max(limit, _RECURSION_LIMIT))
    try:
        yield
    except ProgramError as error:
        raise CompileError([source.diagnose(error)]) from None
    finally:
        sys.setrecursionlimit(limit)


def _explain(complaint: str) -> str:
    if "stack limit" in complaint:
        return "the program keeps more values at once than BPF's 512 bytes of stack can hold"
    return f"clang refused the generated C:\n{complaint}"
