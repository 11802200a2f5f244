"""Lowering: a typed tree to the IR, by the rules of the program's architecture."""

from pathlib import Path

from ..check import tree, types
from ..ir.statements import Pipeline
from ..source import Source, unsupported
from .additions import share_additions
from .architecture import Architecture
from .locks import add_locks
from .v1model import lower_v1model
from .xdp_model import lower_filter, lower_xdp

_ARCHITECTURES = {"xdp": lower_xdp, "ebpfFilter": lower_filter, "V1Switch": lower_v1model}


def lower(
    program: tree.Program,
    source: Source,
    name: str,
    *,
    traced: bool = False,
    has_card: bool = False,
) -> Pipeline:
    """`has_card` says that a card will run the program, in front of the host."""
    package = str(types.unspecialise(program.main.value.type)[0])
    if package not in _ARCHITECTURES:
        known = ", ".join(_ARCHITECTURES)
        raise unsupported(program.main.span, f"the package {package}; it has {known}")
    if not _is_shipped(program, source):
        raise unsupported(
            program.main.span, f"a package {package} that the program itself declares"
        )
    pipeline = _ARCHITECTURES[package](Architecture(program, traced), name)
    pipeline.package, pipeline.source_text = package, source.text
    pipeline.warnings += program.warnings
    if has_card:
        share_additions(pipeline)
    add_locks(pipeline)
    return pipeline


def _is_shipped(program: tree.Program, source: Source) -> bool:
    """The lowering relies on the shapes that Hairpin's include files give."""
    package = types.unspecialise(program.main.value.type)[0]
    assert isinstance(package, tree.Signature)
    places = (source.place(parameter.span.start)[0] for parameter in package.parameters)
    return Path(next(places, "")).name in ("xdp_model.p4", "ebpf_model.p4", "v1model.p4")
