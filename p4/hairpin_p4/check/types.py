"""P4's types. Named types are equal only to themselves; the others are equal by shape."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

from .annotated import Annotations


class Type:
    def __repr__(self) -> str:
        return str(self)


@dataclass(frozen=True, repr=False)
class Bits(Type):
    width: int
    signed: bool = False

    def __str__(self) -> str:
        return f"{'int' if self.signed else 'bit'}<{self.width}>"

    def wrap(self, value: int) -> int:
        bias = 1 << (self.width - 1) if self.signed else 0
        return (value + bias) % (1 << self.width) - bias


@dataclass(frozen=True, repr=False)
class Tuple(Type):
    items: tuple[Type, ...]

    def __str__(self) -> str:
        return f"tuple<{', '.join(map(str, self.items))}>"


@dataclass(frozen=True, repr=False)
class List(Type):
    element: Type

    def __str__(self) -> str:
        return f"list<{self.element}>"


@dataclass(frozen=True, repr=False)
class Varbit(Type):
    width: int

    def __str__(self) -> str:
        return f"varbit<{self.width}>"


@dataclass(frozen=True, repr=False)
class Stack(Type):
    element: Type
    size: int

    def __str__(self) -> str:
        return f"{self.element}[{self.size}]"


@dataclass(eq=False, repr=False)
class Named(Type):
    name: str
    annotations: Annotations = field(default_factory=dict, kw_only=True)

    def __str__(self) -> str:
        return self.name


BOOL = Named("bool")
INTEGER = Named("int")
STRING = Named("string")
VOID = Named("void")
ANY = Named("_")
MATCH_KIND = Named("match_kind")
# Of expressions that take their type from where they stand.
DEFAULT = Named("...")
INVALID = Named("{#}")


class Placeholder(Named):
    """A type parameter."""


@dataclass(eq=False, repr=False)
class Alias(Named):
    """Declared with `type`: like its base, but never converted without a cast."""

    base: Type


@dataclass(eq=False, repr=False)
class Enum(Named):
    """An enum, or `error`. Only one with a `base` has numbers that the program can see."""

    members: dict[str, int] = field(default_factory=dict)
    base: Bits | None = None


@dataclass(eq=False, repr=False)
class Struct(Named):
    fields: dict[str, Type]
    field_lists: dict[str, frozenset[int]] = field(default_factory=dict)
    """By a field's name: the numbers that its @field_list gives, if it has one."""
    field_annotations: dict[str, Annotations] = field(default_factory=dict)
    specialises: Specialised | None = None


class Header(Struct):
    pass


class Union(Struct):
    pass


@dataclass(eq=False, repr=False)
class Generic(Named):
    placeholders: tuple[Placeholder, ...]


@dataclass(eq=False, repr=False)
class GenericStruct(Generic):
    """A struct, header or union with type parameters. Those stand in the fields of `pattern`."""

    pattern: Struct
    _instances: dict[tuple[Type, ...], Struct] = field(default_factory=dict)

    def specialise(self, arguments: tuple[Type, ...]) -> Struct:
        """The same arguments always give the very same type."""
        if arguments not in self._instances:
            origin = Specialised(self, arguments)
            bindings = unspecialise(origin)[1]
            fields = {name: substitute(its, bindings) for name, its in self.pattern.fields.items()}
            self._instances[arguments] = replace(
                self.pattern, name=str(origin), fields=fields, specialises=origin
            )
        return self._instances[arguments]


@dataclass(frozen=True, repr=False)
class Specialised(Type):
    generic: Generic
    arguments: tuple[Type, ...]

    def __str__(self) -> str:
        return f"{self.generic}<{', '.join(map(str, self.arguments))}>"


@dataclass(eq=False, repr=False)
class ActionRun(Named):
    """The type of `table.apply().action_run`."""

    action_count: int


Bindings = dict[Placeholder, Type]


def unspecialise(type_: Type) -> tuple[Type, Bindings]:
    if isinstance(type_, Specialised):
        return type_.generic, dict(zip(type_.generic.placeholders, type_.arguments, strict=True))
    return type_, {}


def decompose(type_: Type) -> tuple[object, tuple[Type, ...]]:
    """What builds the type, and from which others. A type without parts builds itself."""
    match type_:
        case Specialised(generic, arguments) | Struct(specialises=Specialised(generic, arguments)):
            return generic, arguments
        case Tuple(items):
            return (Tuple, len(items)), items
        case Stack(element, size):
            return (Stack, size), (element,)
        case List(element):
            return List, (element,)
    return type_, ()


def substitute(type_: Type, bindings: Bindings) -> Type:
    if isinstance(type_, Placeholder):
        return bindings.get(type_, type_)
    parts = tuple(substitute(part, bindings) for part in decompose(type_)[1])
    match type_:
        case Struct(specialises=Specialised(GenericStruct() as generic)):
            return generic.specialise(parts)
        case Specialised(generic):
            return Specialised(generic, parts)
        case Tuple():
            return Tuple(parts)
        case Stack() | List():
            return replace(type_, element=parts[0])
    return type_


def infer(pattern: Type, actual: Type, bindings: Bindings) -> None:
    """Bind the placeholders in a pattern that have no binding yet."""
    if isinstance(pattern, Placeholder) and actual not in (ANY, DEFAULT, INVALID):
        bindings.setdefault(pattern, actual)
    (kind, patterns), (actual_kind, actuals) = decompose(pattern), decompose(actual)
    if kind == actual_kind:
        for inner_pattern, inner_actual in zip(patterns, actuals, strict=True):
            infer(inner_pattern, inner_actual, bindings)


def fits(wanted: Type, actual: Type) -> bool:
    """Whether the types are equal, but for where `_` stands in the one that is wanted."""
    (kind, parts), (actual_kind, actuals) = decompose(wanted), decompose(actual)
    return wanted is ANY or (kind == actual_kind and all(map(fits, parts, actuals)))


def mentions(type_: Type, test: Callable[[Type], bool]) -> bool:
    """Whether the type, or any type argument within it, passes the test."""
    return test(type_) or any(mentions(part, test) for part in decompose(type_)[1])


def is_abstract(type_: Type) -> bool:
    """Whether it depends on a type parameter, as it may inside a generic declaration."""
    return mentions(type_, lambda part: isinstance(part, Placeholder))


def representation(type_: Type) -> Type:
    """The type whose values stand for those of an alias or of a numbered enum."""
    if isinstance(type_, Alias | Enum) and type_.base:
        return representation(type_.base)
    return type_


def is_signed(type_: Type) -> bool:
    held = representation(type_)
    return held is INTEGER or (isinstance(held, Bits) and held.signed)


def without_aliases(type_: Type) -> Type:
    return without_aliases(type_.base) if isinstance(type_, Alias) else type_


def scalar_width(type_: Type) -> int | None:
    """The bits that hold a value of the type, or None if it is not a scalar."""
    match representation(type_):
        case Bits(width):
            return width
        case Enum(members=members):
            return max(len(members) - 1, 1).bit_length()
        case ActionRun(action_count=count):
            return count.bit_length()
    return 1 if representation(type_) is BOOL else None


def components(type_: Type) -> dict[str, Type] | None:
    """The named parts of a struct, header, union, stack or tuple."""
    match type_:
        case Stack(element, size):
            return dict.fromkeys(map(str, range(size)), element)
        case Struct(fields=fields):
            return fields
        case Tuple(items):
            return {str(index): item for index, item in enumerate(items)}
    return None


def is_data(type_: Type) -> bool:
    """Whether a variable can have the type."""
    if isinstance(type_, Stack):
        return is_data(type_.element)
    if (parts := components(type_)) is not None:
        return all(map(is_data, parts.values()))
    return isinstance(type_, Varbit | Placeholder) or scalar_width(type_) is not None


def leaves(type_: Type, name: str = "") -> Iterator[tuple[str, Type]]:
    """The parts that have none of their own, by their dotted names."""
    if (parts := components(type_)) is None:
        yield name, type_
    for part, its_type in (parts or {}).items():
        yield from leaves(its_type, f"{name}.{part}" if name else part)


def holds_headers(type_: Type) -> bool:
    return isinstance(type_, Header) or any(map(holds_headers, (components(type_) or {}).values()))


def scalar_count(type_: Type) -> int:
    if isinstance(type_, Stack):
        return type_.size * scalar_count(type_.element)
    parts = components(type_)
    return 1 if parts is None else sum(map(scalar_count, parts.values()))


def wire_width(type_: Type) -> int | None:
    """The bits that a value takes in a packet, or None if it cannot be in one."""
    if (parts := components(type_)) is not None:
        widths = [wire_width(part) for part in parts.values()]
        return None if None in widths else sum(filter(None, widths))
    base = representation(type_)
    return scalar_width(base) if isinstance(base, Bits) or base is BOOL else None
