"""P4's values while lowering: trees whose leaves are IR expressions."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from ..check import tree, types
from ..check.annotated import Annotations
from ..ir import build
from ..ir.expressions import POINTER_WIDTH, Const, Expression, Kind, Slice, Var
from ..ir.resources import Field
from ..ir.statements import Indexed, assigned, read
from ..ir.writer import Writer
from ..source import ProgramError


@dataclass
class Composite:
    """A struct, tuple, header, union, stack or varbit.

    A header variable remembers where it was extracted, and knows its `rivals` in a union by their
    validities. A varbit's parts are its bytes, of which it has `length`. A stack variable has a
    `stand_in` for whichever element an index selects.
    """

    parts: dict[str, Value]
    valid: Expression | None = None
    origin: Var | None = None
    rivals: tuple[Var, ...] = ()
    next_index: Expression | None = None
    length: Expression | None = None
    stand_in: Value | None = None


@dataclass
class Chosen:
    """A `part` of stand-ins, and the stacks with the indexes that say which elements they are."""

    part: Value
    indexes: tuple[tuple[Composite, Expression], ...]


Value = Expression | Composite | Chosen
VOID = Composite({})
NOTHING = Const(0, 0)
"""The one value of `bit<0>`, which needs no variable."""


@dataclass(eq=False)
class Object:
    """An instance of a parser, control or extern, by the name that the control plane uses."""

    name: str
    block: tree.Block | None = None
    arguments: dict[str, Value | Object] = field(default_factory=dict)
    annotations: Annotations = field(default_factory=dict)
    members: dict[tree.Instance, Object] = field(default_factory=dict)
    type: types.Type = types.VOID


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
    """New variables, which are zero here."""
    value = _allocate(out, name, type_)
    for each in _storage(value) if out.is_in_loop else ():
        if each.kind is not Kind.POINTER:
            out.assign(each, Const(each.width, 0))
    return value


def _allocate(out: Writer, name: str, type_: types.Type) -> Value:
    parts = types.components(type_)
    if isinstance(type_, types.Varbit):
        count = type_.width // 8
        bytes_: dict[str, Value] = {
            str(at): out.names.variable(f"{name}_{at}", 8) for at in range(count)
        }
        return Composite(bytes_, length=_tracked(out, f"{name}_length", count))
    if parts is None:
        if (width := types.scalar_width(type_)) is None:
            raise ProgramError(out.span, f"a value of {type_} must be known when compiling")
        return out.names.variable(name, width) if width else NOTHING
    prefix = f"{name}_" if name else ""
    value = Composite({part: _allocate(out, prefix + part, its) for part, its in parts.items()})
    if isinstance(type_, types.Header):
        value.valid = out.names.variable(f"{name}_valid", 1, Kind.VALIDITY)
        origin = out.names.variable(name, POINTER_WIDTH, Kind.POINTER, layout(value))
        value.origin = replace(origin, struct=str(type_))
    elif isinstance(type_, types.Stack):
        value.next_index = _tracked(out, f"{name}_next", type_.size)
        value.stand_in = _allocate(out, f"{name}_element", type_.element)
    elif isinstance(type_, types.Union):
        members = list(headers(value))
        for member in members:
            member.rivals = tuple(variable(each.valid) for each in members if each is not member)
    return value


def _tracked(out: Writer, name: str, highest: int) -> Var:
    """A count that, like a validity, decides where in the packet things lie."""
    return out.names.variable(name, max(highest.bit_length(), 2), Kind.VALIDITY)


def _storage(value: Value) -> Iterator[Var]:
    """All that was allocated for a value, in an order that depends only on its type."""
    if isinstance(value, Composite):
        for part in value.parts.values():
            yield from _storage(part)
        yield from (each for each in (*_states(value), value.origin) if isinstance(each, Var))
    elif isinstance(value, Var):
        yield value


@contextmanager
def selected(out: Writer, place: Value) -> Iterator[Value]:
    """Yields the place in a form that can be read and written, for as long as the context lasts."""
    if not isinstance(place, Chosen):
        yield place
        return
    (stack, index), *inner = place.indexes
    assert stack.stand_in is not None
    indexed = Indexed(out.span, index, len(stack.parts), {}, [])
    out.add(indexed)
    rest = Chosen(place.part, tuple(inner)) if inner else place.part
    with out.into(indexed.body), selected(out, rest) as part:
        yield part
    used = {*assigned(indexed.body), *read(indexed.body)}
    columns = zip(*map(_storage, stack.parts.values()), strict=True)
    pairs = zip(_storage(stack.stand_in), columns, strict=False)
    indexed.arrays = {stand_in: column for stand_in, column in pairs if stand_in in used}


def fields(value: Value, name: str = "") -> Iterator[tuple[str, Expression]]:
    """The scalars in a value, in order and by their dotted names. Validity and `bit<0>` are not."""
    if isinstance(value, Composite):
        for part, inner in value.parts.items():
            yield from fields(inner, f"{name}.{part}" if name else part)
    elif value != NOTHING:
        yield name, scalar(value)


def layout(value: Value) -> tuple[Field, ...]:
    laid_out = []
    offset = 0
    for name, leaf in fields(value):
        laid_out.append(Field(name, offset, leaf.width))
        offset += leaf.width
    return tuple(laid_out)


def contents(value: Value) -> Expression:
    """The bytes that a varbit lacks are zeros."""
    if not isinstance(value, Composite):
        return scalar(value)
    pieces = list(map(contents, value.parts.values()))
    if length := value.length:
        has = (build.binary("<", Const(length.width, at), length) for at in range(len(pieces)))
        pieces = [build.choose(*pair, Const(8, 0)) for pair in zip(has, pieces, strict=True)]
    return build.concat(pieces)


def composites(value: Value) -> Iterator[Composite]:
    if isinstance(value, Composite):
        yield value
        for part in value.parts.values():
            yield from composites(part)


def varbits(value: Value) -> Iterator[Composite]:
    return (each for each in composites(value) if each.length)


def around_varbit(header: Composite) -> tuple[Composite, Composite | None, Composite]:
    """The fields before a header's varbit, that, and those after it."""
    parts = list(header.parts.items())
    at = next((at for at, (_, part) in enumerate(parts) if any(varbits(part))), len(parts))
    return (
        Composite(dict(parts[:at])),
        next(varbits(header), None),
        Composite(dict(parts[at + 1 :])),
    )


def headers(value: Value) -> Iterator[Composite]:
    if isinstance(value, Composite) and value.valid:
        yield value
    elif isinstance(value, Composite):
        for part in value.parts.values():
            yield from headers(part)


def _states(value: Composite) -> tuple[Expression | None, ...]:
    return value.valid, value.next_index, value.length


def variables(value: Value) -> set[Var]:
    if isinstance(value, Chosen):
        return variables(value.indexes[0][0])
    leaves: list[Expression | None] = [leaf for _, leaf in fields(value)]
    leaves += (state for each in composites(value) for state in (*_states(each), *each.rivals))
    return {found for leaf in leaves if leaf for found in build.variables(leaf)}


def snapshot(out: Writer, name: str, value: Value) -> Value:
    def keep(suffix: str, state: Expression | None) -> Var | None:
        if state is None:
            return None
        kept = out.names.variable(f"{name}_{suffix}", state.width, Kind.VALIDITY)
        out.assign(kept, state)
        return kept

    if not isinstance(value, Composite):
        return out.copy(name, scalar(value))
    parts = {part: snapshot(out, f"{name}_{part}", inner) for part, inner in value.parts.items()}
    valid, next_index, length = map(keep, ("valid", "next", "length"), _states(value))
    return Composite(parts, valid, value.origin, (), next_index, length)


def store(out: Writer, target: Value, value: Value) -> None:
    if not isinstance(target, Expression) and variables(target) & variables(value):
        value = snapshot(out, "old", value)
    with selected(out, target) as place:
        _store(out, place, value)


def set_validity(out: Writer, header: Composite, valid: Expression) -> None:
    out.assign(variable(header.valid), valid)
    for rival in header.rivals if valid != build.FALSE else ():
        out.assign(rival, build.logical("&&", [rival, build.invert(variable(header.valid))]))


def invalidate(out: Writer, value: Value) -> None:
    for header in headers(value):
        set_validity(out, header, build.FALSE)


def reset(out: Writer, value: Value) -> None:
    """As for an `out` parameter."""
    invalidate(out, value)
    for stack in composites(value):
        if stack.next_index:
            out.assign(variable(stack.next_index), Const(stack.next_index.width, 0))


def equal(left: Value, right: Value) -> Expression:
    """Two invalid headers are equal, whatever they hold."""
    if not isinstance(left, Composite):
        return build.binary("==", scalar(left), scalar(right))
    right = composite(right)
    if left.length and right.length:
        sides = [
            build.concat([length, contents(each)])
            for length, each in ((left.length, left), (right.length, right))
        ]
        return build.binary("==", *sides)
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
                set_validity(out, target, source.valid)
            for mine, its in zip(_states(target)[1:], _states(source)[1:], strict=True):
                if mine:
                    out.assign(variable(mine), its or Const(mine.width, 0))
        case Slice(width=width, operand=whole, low=low):
            top = low + width
            above = [build.bits(whole, top, whole.width - top)] if top < whole.width else []
            below = [build.bits(whole, 0, low)] if low else []
            out.assign(variable(whole), build.concat([*above, scalar(value), *below]))
        case _ if target != NOTHING:
            out.assign(variable(target), scalar(value))
