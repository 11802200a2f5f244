"""Lowering: a typed tree to the IR, by the rules of the program's architecture."""

from ..check import tree, types
from ..ir.statements import Pipeline
from ..source import Source, unsupported
from .additions import share_additions
from .architecture import Architecture
from .controller_headers import controller_headers
from .locks import add_locks
from .models import require_shipped_model
from .unused_arrays import add_unused_arrays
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
    signature = types.unspecialise(program.main.value.type)[0]
    assert isinstance(signature, tree.Signature)
    package = signature.name
    if package not in _ARCHITECTURES:
        known = ", ".join(_ARCHITECTURES)
        raise unsupported(program.main.span, f"the package {package}; it has {known}")
    require_shipped_model(program, source, signature)
    pipeline = _ARCHITECTURES[package](Architecture(program, traced), name)
    pipeline.package, pipeline.source_text = package, source.text
    pipeline.controller_headers = controller_headers(program)
    pipeline.warnings += program.warnings
    if package == "V1Switch":
        add_unused_arrays(pipeline, program)
    if has_card:
        share_additions(pipeline)
    add_locks(pipeline)
    return pipeline
