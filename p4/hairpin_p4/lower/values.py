"""P4's values while lowering: trees whose leaves are IR expressions."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from ..check import tree, types
from ..ir import build
from ..ir.expressions import POINTER_WIDTH, Expression, Kind, Slice, Var
from ..ir.resources import Field
from ..ir.writer import Writer


@dataclass
class Composite:
    """A struct, tuple or header. A header variable remembers where it was extracted."""

    parts: dict[str, Value]
    valid: Expression | None = None
    origin: Var | None = None


Value = Expression | Composite
VOID = Composite({})


@dataclass(eq=False)
class Object:
    """An instance of a parser, control or extern, by the name that the control plane uses."""

    name: str
    block: tree.Block | None = None
    arguments: dict[str, Value | Object] = field(default_factory=dict)
    annotations: tree.Annotations = field(default_factory=dict)
    members: dict[tree.Instance, Object] = field(default_factory=dict)


def scalar(value: Value | Object) -> Expression:
    assert isinstance(value, Expression)
    return value


def composite(value: Value | Object) -> Composite:
    assert isinstance(value, Composite)
    return value


def variable(value: Value | None) -> Var:
    assert isinstance(value, Var)
    return value


def allocate(out: Writer, name: str, type_: types.Type) -> Value:
    parts = types.components(type_)
    if parts is None:
        width = types.scalar_width(type_)
        assert width, type_
        return out.names.variable(name, width)
    prefix = f"{name}_" if name else ""
    value = Composite({part: allocate(out, prefix + part, its) for part, its in parts.items()})
    if isinstance(type_, types.Header):
        value.valid = out.names.variable(f"{name}_valid", 1, Kind.VALIDITY)
        value.origin = out.names.variable(name, POINTER_WIDTH, Kind.POINTER, layout(value))
    return value


def fields(value: Value, name: str = "") -> Iterator[tuple[str, Expression]]:
    """The scalars in a value, in order and by their dotted names. Validity is not among them."""
    if isinstance(value, Composite):
        for part, inner in value.parts.items():
            yield from fields(inner, f"{name}.{part}" if name else part)
    else:
        yield name, value


def layout(value: Value) -> tuple[Field, ...]:
    laid_out = []
    offset = 0
    for name, leaf in fields(value):
        laid_out.append(Field(name, offset, leaf.width))
        offset += leaf.width
    return tuple(laid_out)


def contents(value: Value) -> Expression:
    return build.concat(leaf for _, leaf in fields(value))


def headers(value: Value) -> Iterator[Composite]:
    if isinstance(value, Composite) and value.valid:
        yield value
    elif isinstance(value, Composite):
        for part in value.parts.values():
            yield from headers(part)


def variables(value: Value) -> set[Var]:
    leaves = [leaf for _, leaf in fields(value)] + [header.valid for header in headers(value)]
    return {found for leaf in leaves if leaf for found in build.variables(leaf)}


def snapshot(out: Writer, name: str, value: Value) -> Value:
    if not isinstance(value, Composite):
        return out.copy(name, value)
    parts = {part: snapshot(out, f"{name}_{part}", inner) for part, inner in value.parts.items()}
    if value.valid is None:
        return Composite(parts)
    valid = out.names.variable(f"{name}_valid", 1, Kind.VALIDITY)
    out.assign(valid, value.valid)
    return replace(value, parts=parts, valid=valid)


def store(out: Writer, target: Value, value: Value) -> None:
    if isinstance(target, Composite) and variables(target) & variables(value):
        value = snapshot(out, "old", value)
    _store(out, target, value)


def invalidate(out: Writer, value: Value) -> None:
    for header in headers(value):
        out.assign(variable(header.valid), build.FALSE)


def equal(left: Value, right: Value) -> Expression:
    """Two invalid headers are equal, whatever they hold."""
    if not isinstance(left, Composite):
        return build.binary("==", left, scalar(right))
    right = composite(right)
    same = build.logical(
        "&&", (equal(part, right.parts[name]) for name, part in left.parts.items())
    )
    if left.valid is None or right.valid is None:
        return same
    return build.choose(
        left.valid, build.logical("&&", [right.valid, same]), build.invert(right.valid)
    )


def _store(out: Writer, target: Value, value: Value) -> None:
    match target:
        case Composite():
            source = composite(value)
            for name, part in target.parts.items():
                _store(out, part, source.parts[name])
            if target.valid and source.valid:
                out.assign(variable(target.valid), source.valid)
        case Slice(width=width, operand=whole, low=low):
            top = low + width
            above = [build.bits(whole, top, whole.width - top)] if top < whole.width else []
            below = [build.bits(whole, 0, low)] if low else []
            out.assign(variable(whole), build.concat([*above, scalar(value), *below]))
        case _:
            out.assign(variable(target), scalar(value))
