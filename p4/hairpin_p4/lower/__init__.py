"""Lowering: a typed tree to the IR, by the rules of the program's architecture."""

from ..check import tree, types
from ..ir.statements import Pipeline
from ..source import unsupported
from .xdp_model import lower_xdp

_ARCHITECTURES = {"xdp": lower_xdp}


def lower(program: tree.Program, name: str) -> Pipeline:
    package = str(types.unspecialise(program.main.value.type)[0])
    if package not in _ARCHITECTURES:
        raise unsupported(program.main.span, f"the package {package}; use xdp, from xdp_model.p4")
    return _ARCHITECTURES[package](program, name)
