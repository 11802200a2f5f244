"""Stands in for p4c-bm2-ss, and for p4c with the target bmv2."""

import re
from argparse import Namespace
from pathlib import Path
from tempfile import TemporaryDirectory

from hairpin_p4.driver import Lowered, lower_program
from hairpin_p4.errors import HairpinError
from hairpin_p4.files import writing
from hairpin_p4.p4info import serialise
from hairpin_p4.toolchain import Target, Toolchain

from .. import program_json
from .stand_ins import Flags

_SUFFIXES = {"binary": ".bin", "json": ".json", "text": ".txtpb"}
_WARNING_FLAG = re.compile(r"--W(disable|info|warn|error)(=.*)?")


def main(name: str, arguments: list[str]) -> int:
    given = _read_flags(name, arguments)
    if not given.source.is_file():
        raise HairpinError(f"{given.source}: no such file")
    lowered = lower_program(given.source, Toolchain.of(given.include, given.define, "hairpin"))
    if not lowered.pipeline.numbers_ports:
        raise HairpinError(f"{given.source}: this is not a v1model program; use hairpin compile")
    files = _outputs(name, given, lowered)
    # What the later phases refuse is to show now, and not when a switch starts.
    with TemporaryDirectory() as scratch:
        lowered.build(Path(scratch), Target.NATIVE)
    with writing():
        if name == "p4c":
            given.output.mkdir(parents=True, exist_ok=True)
        for path, contents in files.items():
            path.write_bytes(contents)
    return 0


def _outputs(name: str, given: Namespace, lowered: Lowered) -> dict[Path, bytes]:
    files = {Path(path): serialise(lowered.p4info, Path(path)) for path in given.p4runtime_files}
    if path := given.p4runtime_file:
        files[path] = serialise(lowered.p4info, Path(f"p4info{_SUFFIXES[given.p4runtime_format]}"))
    text = lowered.source.text
    if name == "p4c":
        files[given.output / f"{given.source.stem}.p4i"] = text.encode()
        files[given.output / f"{given.source.stem}.json"] = program_json.wrap(text).encode()
    elif given.output:
        files[given.output] = program_json.wrap(text).encode()
    if overwritten := [path for path in files if path.resolve() == given.source.resolve()]:
        raise HairpinError(f"{overwritten[0]} is the source, and would be overwritten")
    return files


def _read_flags(name: str, arguments: list[str]) -> Namespace:
    flags = Flags(name, "Hairpin's stand-in for p4c. Its JSON is for Hairpin's switches only.")
    add = flags.add_argument
    add("source", type=Path, help="a P4-16 program for v1model")
    if name == "p4c":
        add("-o", "--output", type=Path, default=Path(), metavar="DIR")
    else:
        add("-o", dest="output", type=Path, metavar="FILE.json")
    add("-b", "--target", choices=["bmv2"])
    add("-a", "--arch", choices=["v1model"])
    add("--p4v", "--std", "-x", choices=["16", "p4-16", "p4_16"])
    add("-I", dest="include", action="append", metavar="DIR")
    add("-D", dest="define", action="append", metavar="NAME[=VALUE]")
    add(
        "--p4runtime-files",
        type=lambda text: text.split(","),
        action="extend",
        default=[],
        metavar="FILE,...",
        help="write P4Info, in the format that each suffix names",
    )
    add("--p4runtime-file", type=Path, metavar="FILE")
    add("--p4runtime-format", choices=_SUFFIXES, default="binary")
    flags.ignore("--emit-externs", "-g", "-v")
    for warning in filter(None, map(_WARNING_FLAG.fullmatch, arguments)):
        flags.note_ignored(warning[0])
    return flags.read([word for word in arguments if not _WARNING_FLAG.fullmatch(word)])
