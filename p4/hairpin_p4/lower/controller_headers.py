"""Lays out the headers that carry a packet's metadata to and from a controller."""

from collections.abc import Iterator

from ..check import tree, types
from ..check.flatten import leaves
from ..ir.resources import Field


def controller_headers(program: tree.Program) -> dict[str, tuple[Field, ...]]:
    """By the name that @controller_header gives. P4Info lacks the widths of translated types."""
    return {
        annotation.text: tuple(_fields(header))
        for header in program.headers
        if (annotation := header.annotations.get("controller_header"))
    }


def _fields(header: types.Header) -> Iterator[Field]:
    offset = 0
    for leaf in leaves(header, "", {}):
        width = types.scalar_width(leaf.type) or 0
        yield Field(leaf.name, offset, width, signed=types.is_signed(leaf.type))
        offset += width
