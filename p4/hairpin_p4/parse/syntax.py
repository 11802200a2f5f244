"""The syntax tree. Each class's fields are its grammar rule's parts, in order."""

from __future__ import annotations

from dataclasses import dataclass

from ..source import Span


@dataclass
class Node:
    span: Span


@dataclass
class Word(Node):
    """A name, keyword, operator or literal, as it was written."""

    text: str


@dataclass
class Annotation(Node):
    """If its body holds expressions, those are `arguments`. Otherwise it is a part of `word`."""

    word: Word
    arguments: tuple[Expression | Named, ...] | None


Annotations = tuple[Annotation, ...]

# ---- Types


@dataclass
class SizedType(Node):
    keyword: Word
    width: Expression


@dataclass
class NamedType(Node):
    name: Word
    arguments: tuple[Type, ...] | None = None


@dataclass
class StackType(Node):
    element: Type
    size: Expression


Type = SizedType | NamedType | StackType
TypeParameters = tuple[Type, ...] | None

# ---- Expressions


@dataclass
class Number(Node):
    digits: Word


@dataclass
class Boolean(Node):
    keyword: Word


@dataclass
class String(Node):
    quoted: Word


@dataclass
class Name(Node):
    name: Word


@dataclass
class GlobalName(Node):
    name: Word


@dataclass
class Member(Node):
    base: Expression
    name: Word


@dataclass
class Index(Node):
    base: Expression
    index: Expression


@dataclass
class Slice(Node):
    base: Expression
    high: Expression
    low: Expression


@dataclass
class OffsetSlice(Node):
    """`base[low +: width]`"""

    base: Expression
    low: Expression
    width: Expression


@dataclass
class Specialised(Node):
    """`Block<T>`, before `.apply`."""

    base: Expression
    types: tuple[Type, ...]


@dataclass
class Invalid(Node):
    """`{#}`"""


@dataclass
class Dots(Node):
    """`...`"""


@dataclass
class Unary(Node):
    operator: Word
    operand: Expression


@dataclass
class Binary(Node):
    left: Expression
    operator: Word
    right: Expression


@dataclass
class Conditional(Node):
    condition: Expression
    then: Expression
    otherwise: Expression


@dataclass
class Cast(Node):
    type: Type
    operand: Expression


@dataclass
class Positional(Node):
    value: Expression


@dataclass
class Named(Node):
    name: Word
    value: Expression | Ignored


@dataclass
class Ignored(Node):
    pass


Argument = Positional | Named | Ignored


@dataclass
class Call(Node):
    callee: Expression
    types: tuple[Type, ...] | None
    arguments: tuple[Argument, ...]


@dataclass
class ListExpression(Node):
    items: tuple[Expression, ...]


@dataclass
class StructExpression(Node):
    fields: tuple[Named | Dots, ...]


Expression = (
    (Number | Boolean | String | Invalid | Dots | ListExpression | StructExpression)
    | (Name | GlobalName | Specialised | Member | Index | Slice | OffsetSlice)
    | (Unary | Binary | Conditional | Cast | Call)
)


@dataclass
class Mask(Node):
    value: Expression
    mask: Expression


@dataclass
class Range(Node):
    low: Expression
    high: Expression


@dataclass
class Wildcard(Node):
    pass


Keyset = Expression | Mask | Range | Wildcard

# ---- Statements


@dataclass
class Compound(Node):
    annotations: Annotations
    statements: tuple[Statement, ...]


@dataclass
class Assignment(Node):
    target: Expression
    operator: Word
    value: Expression


@dataclass
class If(Node):
    condition: Expression
    then: Statement
    otherwise: Statement | None


@dataclass
class SwitchCase(Node):
    label: Expression | Wildcard
    body: Compound | None


@dataclass
class Switch(Node):
    subject: Expression
    cases: tuple[SwitchCase, ...]


@dataclass
class For(Node):
    annotations: Annotations
    start: tuple[Statement, ...]
    condition: Expression
    steps: tuple[Statement, ...]
    body: Statement


@dataclass
class ForEach(Node):
    annotations: Annotations
    variable: Field
    collection: Expression | Range
    body: Statement


@dataclass
class Jump(Node):
    keyword: Word


@dataclass
class Return(Node):
    value: Expression | None


@dataclass
class Exit(Node):
    pass


@dataclass
class Empty(Node):
    pass


@dataclass
class Constant(Node):
    annotations: Annotations
    type: Type
    name: Word
    value: Expression


@dataclass
class Variable(Node):
    annotations: Annotations
    type: Type
    name: Word
    sizes: tuple[Expression, ...]
    value: Expression | None


@dataclass
class Instantiation(Node):
    annotations: Annotations
    type: Type
    arguments: tuple[Argument, ...]
    name: Word
    sizes: tuple[Expression, ...]
    members: tuple[Function | Instantiation, ...] | None


Statement = (Compound | Assignment | Call | If | Switch | Return | Exit | Empty) | (
    For | ForEach | Jump | Constant | Variable | Instantiation
)

# ---- Type declarations


@dataclass
class Typedef(Node):
    annotations: Annotations
    type: Type | Struct | Enum
    name: Word


@dataclass
class Newtype(Typedef):
    pass


@dataclass
class Field(Node):
    annotations: Annotations
    type: Type
    name: Word
    sizes: tuple[Expression, ...]


@dataclass
class Struct(Node):
    annotations: Annotations
    keyword: Word
    name: Word
    type_parameters: TypeParameters
    fields: tuple[Field, ...]


@dataclass
class Enumerator(Node):
    name: Word
    value: Expression | None


@dataclass
class Enum(Node):
    annotations: Annotations
    type: Type | None
    name: Word
    members: tuple[Enumerator, ...]


@dataclass
class MemberList(Node):
    """More members for `error` or `match_kind`."""

    keyword: Word
    members: tuple[Enumerator, ...]


# ---- Things to call and to instantiate


@dataclass
class Parameter(Node):
    annotations: Annotations
    direction: Word | None
    type: Type
    name: Word
    default: Expression | None


@dataclass
class Method(Node):
    annotations: Annotations
    result: Type
    name: Word
    type_parameters: TypeParameters
    parameters: tuple[Parameter, ...]


@dataclass
class AbstractMethod(Method):
    pass


@dataclass
class ExternFunction(Method):
    pass


@dataclass
class Function(Method):
    body: Compound


@dataclass
class Constructor(Node):
    annotations: Annotations
    name: Word
    parameters: tuple[Parameter, ...]


@dataclass
class ExternObject(Node):
    annotations: Annotations
    name: Word
    type_parameters: TypeParameters
    methods: tuple[Method | Constructor, ...]


@dataclass
class Action(Node):
    annotations: Annotations
    name: Word
    parameters: tuple[Parameter, ...]
    body: Compound


@dataclass
class BlockType(Node):
    """The signature of a parser, control or package."""

    annotations: Annotations
    keyword: Word
    name: Word
    type_parameters: TypeParameters
    parameters: tuple[Parameter, ...]


@dataclass
class Block(BlockType):
    constructor_parameters: tuple[Parameter, ...] | None
    parts: tuple[Node, ...]


# ---- Parsers


@dataclass
class SelectCase(Node):
    keysets: tuple[Keyset, ...]
    state: Word


@dataclass
class Select(Node):
    subjects: tuple[Expression, ...]
    cases: tuple[SelectCase, ...]


@dataclass
class State(Node):
    annotations: Annotations
    name: Word
    statements: tuple[Statement, ...]
    transition: Name | Select | None


@dataclass
class ValueSet(Node):
    annotations: Annotations
    types: tuple[Type, ...]
    size: Expression
    name: Word


# ---- Tables


@dataclass
class KeyElement(Node):
    value: Expression
    match_kind: Word
    annotations: Annotations


@dataclass
class KeyProperty(Node):
    annotations: Annotations
    elements: tuple[KeyElement, ...]


@dataclass
class ActionReference(Node):
    annotations: Annotations
    action: Expression


@dataclass
class ActionsProperty(Node):
    annotations: Annotations
    actions: tuple[ActionReference, ...]


@dataclass
class Entry(Node):
    const: Word | None
    priority: Expression | None
    keysets: tuple[Keyset, ...]
    action: Expression
    annotations: Annotations


@dataclass
class EntriesProperty(Node):
    annotations: Annotations
    const: Word | None
    entries: tuple[Entry, ...]


@dataclass
class Property(Node):
    annotations: Annotations
    const: Word | None
    name: Word
    value: Expression


@dataclass
class Table(Node):
    annotations: Annotations
    name: Word
    properties: tuple[KeyProperty | ActionsProperty | EntriesProperty | Property, ...]


@dataclass
class Start(Node):
    declarations: tuple[Node, ...]
