"""Statements, and the pipeline that they make up."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Literal

from hairpin_abi import HP_REPLICATE

from ..source import ProgramError, Span
from . import build
from .expressions import Const, Expression, Kind, Position, Query, Var
from .messages import Digest, Log
from .resources import CardMap, Counter, CustomCrc, Field, Lock, Register, Table
from .stages import Stage


@dataclass
class Statement:
    span: Span = field(compare=False)


@dataclass
class Assign(Statement):
    target: Var
    value: Expression


@dataclass
class If(Statement):
    condition: Expression
    then: list[Statement]
    otherwise: list[Statement]


@dataclass
class Atomic(Statement):
    """No other packet may use its registers meanwhile. Lowering turns these into locks."""

    body: list[Statement]


MAX_ROUNDS = 1 << 18
"""Of all of a packet's loops together, so that no packet keeps a CPU for long."""


@dataclass
class Loop(Statement):
    """The only place for a Goto that leads backwards, to a label at the top level of the body.

    Each such jump starts a round. The loop may be entered at any of those labels, and its body
    does not fall through. The jump after MAX_ROUNDS goes to the statement after the loop instead,
    and the count starts again. A loop that `is_short` is not counted.
    """

    body: list[Statement]
    is_short: bool = False


@dataclass
class Indexed(Statement):
    """Run the body with each key of `arrays` standing for the variable that `index` picks from its
    value. An index past the end runs nothing."""

    index: Expression
    length: int
    arrays: dict[Var, tuple[Var, ...]]
    body: list[Statement]


@dataclass
class Goto(Statement):
    label: str


@dataclass
class Label(Statement):
    label: str
    ends_parser: bool = False


@dataclass
class Note(Statement):
    """Tells a reader what the next statements came from."""

    text: str


@dataclass
class Hint(Note):
    """The program's @likely or @unlikely, on the block or the state that starts here."""

    is_likely: bool


@dataclass
class Cut(Note):
    """A card leaves the packets that get here to the host, for the reason that the text gives."""


@dataclass
class Lookup(Statement):
    """Set `target` to the matching entry's word. The key is cut into words from the left."""

    target: Var
    table: Table
    key: tuple[Expression, ...]


@dataclass
class Count(Statement):
    """Handing the packet on takes it back, so lower/counts.py moves it to the Conclude."""

    counter: Counter
    index: Expression
    amount: Expression


@dataclass
class Commit(Statement):
    """The counts so far are made even if the packet is handed on."""


@dataclass
class Emitted:
    """A header in the output. `origin` is where it was last extracted, if it ever was.

    A piece of a header starts `offset` bytes into it. `present` is made of validities alone.
    """

    present: Expression
    origin: Var
    contents: Expression
    offset: int = 0


@dataclass
class Deparse(Statement):
    """Replace all that comes before `payload` with the headers that are present."""

    payload: Var
    headers: list[Emitted]

    @property
    def shift(self) -> Expression:
        """The bytes by which the packet's start moves forward, as a signed number."""
        shift: Expression = Position(32, self.payload)
        for header in self.headers:
            size = Const(32, header.contents.width // 8)
            shift = build.binary("-", shift, build.choose(header.present, size, Const(32, 0)))
        return shift


@dataclass
class Conclude(Statement):
    """Make the counts that were reached, deparse, and finish. Each target expands it.

    `unreachable` is what the host does instead if a driver would lose what it sends. `diversions`
    come after the deparser, and may finish the packet in another way.
    """

    counts: list[tuple[Var, Count]]
    deparse: Deparse
    verdict: Expression
    port: Expression
    unreachable: list[Statement] = field(default_factory=list)
    diversions: list[Statement] = field(default_factory=list)
    is_committed: bool = False
    """Whether it makes only the counts from before the last Commit."""
    looped_counts: list[Statement] = field(default_factory=list)
    """Makes the counts that were reached in loops."""

    @property
    def is_sent(self) -> Expression:
        """Whether the packet leaves by one port."""
        tests = (build.binary("==", self.verdict, each) for each in (XDP_TX, XDP_REDIRECT))
        return build.logical("||", tests)

    @property
    def is_local(self) -> Expression:
        """Whether the packet goes no further than its own port."""
        tests = (build.binary("==", self.verdict, each) for each in (XDP_TX, XDP_DROP))
        return build.logical("||", tests)


@dataclass
class Effect(Statement):
    """Call hp_FUNCTION() of bpf/, for what it does."""

    function: str
    map: CardMap | Counter | Lock | Register | None
    operands: tuple[Expression, ...]


@dataclass
class Store(Statement):
    """Write a big-endian number, `offset` bytes after a pointer. Only Deparse expands to it."""

    pointer: Var
    offset: int
    value: Expression


@dataclass
class MoveHead(Statement):
    """Move the packet's start by a signed count of bytes. Only PACKET remains a valid pointer."""

    count: Expression


@dataclass
class HandOn(Statement):
    """End, and give the untouched packet to a slower tier.

    Unrolling leaves a hand-on to the host in place of the rounds that it did not unroll.
    """

    tier: Literal["host", "fib", "stack"]
    reason: Expression


@dataclass
class Finish(Statement):
    """End with one of XDP's verdicts. Only a redirect uses the port."""

    verdict: Expression
    port: Expression


XDP_ABORTED, XDP_DROP, XDP_PASS, XDP_TX, XDP_REDIRECT = (
    Const(3, value, f"XDP_{name}")
    for value, name in enumerate(("ABORTED", "DROP", "PASS", "TX", "REDIRECT"))
)
REPLICATE = Const(3, HP_REPLICATE, "HP_REPLICATE")


def abort(span: Span) -> Finish:
    return Finish(span, XDP_ABORTED, Const(32, 0))


class Names:
    """Hands out names that are unique, and that are safe to use as they are in C."""

    _RESERVED = frozenset(
        """alignas alignof asm auto bool break case char const constexpr continue ctx default do
        double else end enum extern false float for frame goto if inline int license linux long main
        nullptr packet pipeline port register restrict return short signed sizeof static
        static_assert struct switch thread_local true typedef typeof typeof_unqual union unix
        unsigned values void volatile while""".split()  # noqa: SIM905
    )

    def __init__(self) -> None:
        self._uses = dict.fromkeys(self._RESERVED, 1)

    def fresh(self, hint: str) -> str:
        letters = (each if each.isascii() and each.isalnum() else "_" for each in hint.lower())
        stem = "".join(letters).strip("_")
        if not stem[:1].isalpha() or stem.startswith(("hp_", "bpf_")):
            stem = f"p4_{stem}"
        name = stem
        while name in self._uses:
            self._uses[stem] += 1
            name = f"{stem}_{self._uses[stem]}"
        self._uses[name] = 1
        return name

    def variable(
        self, hint: str, width: int, kind: Kind = Kind.VALUE, fields: tuple[Field, ...] = ()
    ) -> Var:
        return Var(width, self.fresh(hint), kind, fields, hint)


@dataclass
class Event:
    """What a traced program may report: such as a state, a hit or an action, with some values."""

    span: Span
    kind: str
    name: str
    widths: dict[str, int]


@dataclass
class Pipeline:
    name: str
    span: Span
    names: Names
    tables: list[Table]
    counters: list[Counter]
    reasons: dict[str, int]
    body: list[Statement]
    package: str = ""
    source_text: str = field(default="", repr=False)
    """What its spans refer to."""
    registers: list[Register] = field(default_factory=list)
    locks: list[Lock] = field(default_factory=list)
    crcs: list[CustomCrc] = field(default_factory=list)
    digests: list[Digest] = field(default_factory=list)
    logs: list[Log] = field(default_factory=list)
    controller_headers: dict[str, tuple[Field, ...]] = field(default_factory=dict)
    numbers_ports: bool = False
    """Whether a port is a number that the operator chooses, and not an interface's index."""
    stages: dict[Stage, list[Statement]] = field(default_factory=dict)
    """What the replication step runs for a packet whose verdict is REPLICATE: all, or none.

    They have no Conclude and no Deparse, do not change the packet, and finish with XDP_PASS.
    """
    carried_bytes: int = 0
    """Of the values that the stages share."""
    emitted_bytes: int = 0
    """The most that the deparser's stage writes."""
    commits: bool = False
    """Whether it can hand on a packet that it has edited."""
    has_copies: bool = False
    """Whether the optimiser has given each way through the parser its own code."""
    events: list[Event] = field(default_factory=list)
    warnings: list[ProgramError] = field(default_factory=list)

    @property
    def all_code(self) -> list[Statement]:
        """The body and the stages, one after another, for a search."""
        return [statement for body in (self.body, *self.stages.values()) for statement in body]

    def changed_stages(
        self, change: Callable[[list[Statement]], Iterable[Statement]]
    ) -> dict[Stage, list[Statement]]:
        return {stage: list(change(body)) for stage, body in self.stages.items()}


def walk(body: list[Statement]) -> Iterator[Statement]:
    for statement in body:
        yield statement
        if isinstance(statement, If):
            yield from walk(statement.then)
            yield from walk(statement.otherwise)
        elif isinstance(statement, Atomic | Loop | Indexed):
            yield from walk(statement.body)


def size(body: list[Statement]) -> int:
    return sum(map(weight, walk(body)))


def weight(statement: Statement) -> int:
    """Its own code, in plain statements. A trie's lookup is inlined, with a step for each byte."""
    if not isinstance(statement, Lookup) or statement.table.has_priorities:
        return 1
    is_trie = any(key.match_kind == "lpm" for key in statement.table.keys)
    return 1 + statement.table.key_width // (4 if is_trie else 16)


def with_blocks(
    statement: Statement, change: Callable[[list[Statement]], Iterable[Statement]]
) -> Statement:
    """Apply `change` to each block that `walk` enters."""
    match statement:
        case If(then=then, otherwise=otherwise):
            return replace(statement, then=list(change(then)), otherwise=list(change(otherwise)))
        case Atomic() | Loop() | Indexed():
            return replace(statement, body=list(change(statement.body)))
    return statement


def copied(
    body: list[Statement], change: Callable[[Statement], Statement] = lambda each: each
) -> list[Statement]:
    """A deep copy, with `change` applied to every statement that has no block."""
    return [
        with_blocks(each, lambda block: copied(block, change))
        if isinstance(each, If | Atomic | Loop | Indexed)
        else replace(change(each))
        for each in body
    ]


def assigned(body: list[Statement]) -> Iterator[Var]:
    for statement in walk(body):
        if isinstance(statement, Assign | Lookup):
            yield statement.target
        elif isinstance(statement, Indexed):
            yield from _elements(statement, set(assigned(statement.body)))


def read(body: list[Statement]) -> Iterator[Var]:
    for statement in walk(body):
        yield from (each for value in operands(statement) for each in build.variables(value))
        if isinstance(statement, Indexed):
            yield from _elements(statement, set(read(statement.body)))


def _elements(indexed: Indexed, stand_ins: set[Var]) -> Iterator[Var]:
    return (each for key, row in indexed.arrays.items() if key in stand_ins for each in row)


def calls(body: list[Statement]) -> Iterator[Effect | Query]:
    """Of the functions of bpf/."""
    for statement in walk(body):
        parts = (part for value in operands(statement) for part in build.parts(value))
        yield from (call for call in (statement, *parts) if isinstance(call, Effect | Query))


def rewrite(statement: Statement, change: Callable[[Expression], Expression]) -> Statement:
    """Apply `change` to each expression that the statement itself evaluates."""
    match statement:
        case Assign(value=value) | Store(value=value):
            return replace(statement, value=change(value))
        case If(condition=condition):
            return replace(statement, condition=change(condition))
        case Indexed(index=index):
            return replace(statement, index=change(index))
        case Lookup(key=key):
            return replace(statement, key=tuple(map(change, key)))
        case Count(index=index, amount=amount):
            return replace(statement, index=change(index), amount=change(amount))
        case Deparse(headers=headers):
            changed = [replace(header, contents=change(header.contents)) for header in headers]
            return replace(statement, headers=changed)
        case MoveHead(count=count):
            return replace(statement, count=change(count))
        case HandOn(reason=reason):
            return replace(statement, reason=change(reason))
        case Finish(verdict=verdict, port=port):
            return replace(statement, verdict=change(verdict), port=change(port))
        case Effect(operands=arguments):
            return replace(statement, operands=tuple(map(change, arguments)))
    return statement


def operands(statement: Statement) -> list[Expression]:
    """The expressions that the statement itself evaluates."""
    if isinstance(statement, Assign | If):  # nearly all are, and rewriting one is slow
        return [statement.value if isinstance(statement, Assign) else statement.condition]
    found: list[Expression] = [statement.pointer] if isinstance(statement, Store) else []

    def collect(expression: Expression) -> Expression:
        found.append(expression)
        return expression

    rewrite(statement, collect)
    return found
