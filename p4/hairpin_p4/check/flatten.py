"""A value as the control plane sees it: a list of scalars."""

from collections.abc import Iterator
from typing import NamedTuple

from . import types
from .annotated import Annotations, public_name


class Leaf(NamedTuple):
    """A scalar of a value. It has the annotations of the fields that lead to it."""

    name: str
    type: types.Type
    annotations: Annotations


def leaves(type_: types.Type, name: str, annotations: Annotations) -> Iterator[Leaf]:
    """Under dotted names, as P4Runtime has only scalars in keys, action data and headers."""
    if (parts := types.components(type_)) is None:
        yield Leaf(name, type_, annotations)
        return
    inherited = {key: annotation for key, annotation in annotations.items() if key != "id"}
    for part, its_type in parts.items():
        own = type_.field_annotations.get(part, {}) if isinstance(type_, types.Struct) else {}
        whole = f"{name}.{part}" if name else public_name(part, own)
        yield from leaves(its_type, whole, inherited | own)
