"""The checked program: names are resolved, conversions explicit and constants folded."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from ..source import ProgramError, Span
from .annotated import Annotations, public_name
from .types import Bits, Enum, Generic, Header, Placeholder, Type


@dataclass(eq=False)
class Declaration:
    span: Span = field(repr=False)
    name: str
    annotations: Annotations = field(default_factory=dict, kw_only=True, repr=False)

    @property
    def public_name(self) -> str:
        return public_name(self.name, self.annotations)


@dataclass(eq=False)
class Variable(Declaration):
    """A local variable or a parameter. A directionless parameter has the direction ''."""

    type: Type
    direction: str = "local"
    default: Expression | None = field(default=None, repr=False)

    @property
    def is_written_back(self) -> bool:
        return self.direction in ("out", "inout")


@dataclass(eq=False)
class Prototype(Declaration):
    """Something to call. One with no body is the architecture's, or the language's."""

    placeholders: tuple[Placeholder, ...]
    parameters: tuple[Variable, ...]
    result: Type

    def __repr__(self) -> str:
        return self.name


@dataclass(eq=False, repr=False)
class Function(Prototype):
    """One with placeholders is generic, and calls go to what `specialise` makes of it."""

    body: list[Statement] = field(default_factory=list)
    specialise: Callable[[tuple[Type, ...]], Function] | None = None


class Action(Function):
    @property
    def data(self) -> list[Variable]:
        """The parameters that a table entry supplies."""
        return [parameter for parameter in self.parameters if not parameter.direction]


@dataclass(eq=False, repr=False)
class Extern(Generic):
    """An extern object type. Its constructors are the methods that bear its name."""

    methods: list[Prototype] = field(default_factory=list)
    abstract_methods: list[Prototype] = field(default_factory=list)


@dataclass(eq=False, repr=False)
class Signature(Generic):
    """The type of a parser, control or package."""

    keyword: str
    parameters: tuple[Variable, ...]


@dataclass(eq=False)
class Block(Declaration):
    """A parser or a control. A parser has states, and a control a body.

    If its signature has placeholders, instances are of what `specialise` makes of it.
    """

    signature: Signature
    constructor_parameters: tuple[Variable, ...]
    locals: list[Statement | Instance | Table | Action] = field(default_factory=list)
    body: list[Statement] = field(default_factory=list)
    states: dict[str, State] = field(default_factory=dict)
    specialise: Callable[[tuple[Type, ...]], Block] | None = field(default=None, repr=False)


@dataclass(eq=False)
class Instance(Declaration):
    value: Construct
    type: Type = field(repr=False)
    """That of the value, or of an array of such."""


# ---- Expressions


@dataclass
class Expression:
    span: Span = field(repr=False)
    type: Type


@dataclass
class Literal(Expression):
    """A number, truth value or enum member."""

    value: int
    radix: int = field(default=10, repr=False, compare=False)


@dataclass
class Text(Expression):
    """A string or a match kind."""

    value: str


@dataclass
class Reference(Expression):
    target: Variable | Instance | Table = field(repr=False)
    name: str


@dataclass
class Member(Expression):
    base: Expression
    name: str


@dataclass
class Element(Expression):
    """Of a stack, at an index that is not known when compiling."""

    base: Expression
    index: Expression


@dataclass
class NextIndex(Expression):
    base: Expression


@dataclass
class Slice(Expression):
    type: Bits
    base: Expression
    low: int


@dataclass
class Unary(Expression):
    operator: str
    operand: Expression


@dataclass
class Binary(Expression):
    operator: str
    left: Expression
    right: Expression


@dataclass
class Conditional(Expression):
    condition: Expression
    then: Expression
    otherwise: Expression


@dataclass
class Cast(Expression):
    operand: Expression


@dataclass
class Aggregate(Expression):
    items: dict[str, Expression]
    is_open: bool = field(default=False, repr=False)
    """It ends in `...`, and has yet to be given a type."""


@dataclass
class Blank(Expression):
    """An invalid header or union, or an empty varbit. Also `...` and `{#}` without a type."""


@dataclass
class Discard(Expression):
    """`_` as an argument."""


@dataclass
class Call(Expression):
    """Arguments are by parameter name, in the order in which they are evaluated."""

    callee: Prototype
    receiver: Expression | None
    arguments: dict[str, Expression]


@dataclass
class Construct(Expression):
    block: Block | None = field(repr=False)
    arguments: dict[str, Expression]


def operands(expression: Expression) -> list[Expression]:
    """The expressions that it is directly made of."""
    found = []
    for part in vars(expression).values():
        if isinstance(part, Expression):
            found.append(part)
        elif isinstance(part, dict):
            found += part.values()
    return found


# ---- Statements


@dataclass
class Statement:
    span: Span = field(repr=False)


@dataclass
class Declare(Statement):
    variable: Variable
    value: Expression | None


@dataclass
class Assign(Statement):
    target: Expression
    value: Expression


@dataclass
class Evaluate(Statement):
    call: Call


@dataclass
class If(Statement):
    condition: Expression
    then: list[Statement]
    otherwise: list[Statement]


@dataclass
class Atomic(Statement):
    body: list[Statement]


@dataclass
class Hint(Statement):
    """@likely or @unlikely, as the first statement of the block or the state that has it."""

    is_likely: bool


@dataclass
class Switch(Statement):
    subject: Expression
    cases: list[tuple[list[int], list[Statement]]]
    default: list[Statement]
    spans: dict[int, Span] = field(default_factory=dict, repr=False)


@dataclass
class For(Statement):
    start: list[Statement]
    condition: Expression
    steps: list[Statement]
    body: list[Statement]


@dataclass
class ForEach(Statement):
    variable: Variable
    collection: Expression | Range
    body: list[Statement]


@dataclass
class Break(Statement):
    pass


@dataclass
class Continue(Statement):
    pass


@dataclass
class Return(Statement):
    value: Expression | None


@dataclass
class Exit(Statement):
    pass


# ---- Parsers and tables


@dataclass
class Mask:
    value: Expression
    mask: Expression


@dataclass
class Range:
    low: Expression
    high: Expression


Keyset = Expression | Mask | Range | None
"""None matches anything. A reference to a value set stands for all that is selected on."""


@dataclass
class Transition:
    span: Span = field(repr=False)
    keysets: list[Keyset]
    state: str


@dataclass(eq=False)
class State(Declaration):
    body: list[Statement]
    subjects: list[Expression]
    transitions: list[Transition]


@dataclass
class Key:
    name: str
    match_kind: str
    value: Expression
    annotations: Annotations = field(default_factory=dict, repr=False)


@dataclass
class Entry:
    """Of those that match, the one with the highest priority wins."""

    span: Span = field(repr=False)
    keysets: list[Keyset]
    action: Call
    priority: int
    is_const: bool


@dataclass(eq=False)
class Table(Declaration):
    """Each of `actions` has the arguments that the table gives it; an entry adds the rest."""

    keys: list[Key] = field(default_factory=list)
    written_keys: list[Key] = field(default_factory=list, repr=False)
    """With those of `bit<0>`, which match every entry."""
    actions: list[Call] = field(default_factory=list)
    default: Call | None = None
    entries: list[Entry] = field(default_factory=list)
    size: Expression | None = None
    const_default: bool = False
    const_entries: bool = False
    counter: Expression | None = None
    meters: Expression | None = None
    """A direct_meter."""
    implementation: Expression | None = None
    """An action_profile or action_selector: a Reference to one, or a Construct in place."""
    support_timeout: bool = False
    property_annotations: dict[str, Annotations] = field(default_factory=dict, repr=False)
    action_annotations: dict[str, Annotations] = field(default_factory=dict, repr=False)
    """By an action's name: those that it has in the list. An added NoAction is not here."""

    def scope_of(self, action: Prototype) -> str | None:
        """Its annotation "tableonly" or "defaultonly", if it has one."""
        annotations = self.action_annotations.get(action.name, {})
        return next((only for only in ("defaultonly", "tableonly") if only in annotations), None)


@dataclass(eq=False)
class ValueSet(Table):
    """A table that a parser only asks whether it has an entry. Its keys have only types."""

    element: Type = field(kw_only=True)


@dataclass
class Program:
    declarations: list[Declaration]
    main: Instance = field(repr=False)
    names: Mapping[str, object] = field(repr=False)
    """What each name means at the top level."""
    enums: dict[str, Enum] = field(repr=False)
    errors: Enum = field(repr=False)
    headers: list[Header] = field(repr=False)
    warnings: list[ProgramError] = field(repr=False)
    splits_bytes: bool = field(repr=False)
    """Whether it extracts or emits a header that is not whole bytes."""
