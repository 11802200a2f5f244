"""Checks that a program's architecture is Hairpin's, as the lowering relies on its declarations."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from .. import clang
from ..check import declare_all, tree, types
from ..files import installed
from ..parse import parse
from ..source import ProgramError, Source, unsupported
from ..toolchain import Toolchain

_FILES = {"xdp": "xdp_model.p4", "ebpfFilter": "ebpf_model.p4", "V1Switch": "v1model.p4"}
# The macros that change what a file declares.
_VERSIONS = {"V1Switch": [(), ("V1MODEL_VERSION=20200408",)]}


def require_shipped_model(program: tree.Program, source: Source, package: tree.Signature) -> None:
    """A device config's line markers could name any file, so its declarations are compared."""
    if not source.device_config:
        files = (source.place(parameter.span.start)[0] for parameter in package.parameters)
        if Path(next(files, "")).name not in _FILES.values():
            what = f"a package {package} that the program itself declares"
            raise unsupported(program.main.span, what)
        return
    file, differences = _FILES[package.name], []
    for defines in _VERSIONS.get(package.name, [()]):
        text = clang.preprocess(installed("include") / file, Toolchain(defines=defines))
        scope = declare_all(parse(text))[0]
        differences.append(list(_differences(program, scope.names, scope.errors)))
        if not differences[-1]:
            return
    name = min(differences, key=len)[0]
    message = f"'{name}' is not as Hairpin's {file} declares it: compile the program again"
    raise ProgramError(program.main.span, message)


def _differences(
    program: tree.Program, shipped: Mapping[str, object], errors: types.Enum
) -> Iterator[str]:
    """A program may lack an extern, so a config outlives the addition of one to Hairpin."""
    yield from (f"error.{name}" for name in errors.members if name not in program.errors.members)
    for name, meaning in shipped.items():
        if name in program.names and not _shapes(program.names[name]) <= _shapes(meaning):
            yield name


def _shapes(meaning: object) -> set[str]:
    """A line for each thing that is declared under one name."""
    match meaning:
        case list():
            externs = (its for its in meaning if not isinstance(its, tree.Function))
            return {f"{its.result} {_signature(its)}" for its in externs}
        case tree.Extern():
            return {f"{meaning}{meaning.placeholders}", *_shapes(meaning.methods)}
        case tree.Signature():
            return {f"{meaning.keyword} {_signature(meaning)}"}
        case types.Struct():
            return {f"{type(meaning).__name__} {meaning.fields}"}
        case types.Enum():
            return {f"enum {meaning.base} {sorted(meaning.members)}"}
    return {type(meaning).__name__}


def _signature(callee: tree.Prototype | tree.Signature) -> str:
    parameters = [
        (its.direction, its.type, its.name, "optional" in its.annotations)
        for its in callee.parameters
    ]
    return f"{callee.name}{callee.placeholders}{parameters}"
