"""Lowers parsers, and the methods of packet_in and packet_out."""

from collections.abc import Callable
from graphlib import CycleError, TopologicalSorter

from ..check import tree, types
from ..ir import build
from ..ir.expressions import (
    PACKET,
    POINTER_WIDTH,
    Advance,
    Const,
    Expression,
    Input,
    Kind,
    Lacks,
    Read,
    Var,
)
from ..ir.statements import Deparse, Emitted, Goto, Label, Note
from ..source import ProgramError, unsupported
from . import arithmetic, values
from .code import Arguments, Lowerer
from .values import VOID, Composite, Object, Value

# The verifier proves a packet pointer in range only while it can be at most 65,535 bytes in.
MAX_ADVANCE_BYTES = 0x1FFF


class PacketIn:
    """`reject` emits what the architecture does on a parser error, and must not fall through."""

    def __init__(
        self, code: Lowerer, errors: types.Enum, reject: Callable[[Expression], None]
    ) -> None:
        self._code, self._out, self._errors, self._reject = code, code.out, errors, reject
        self.cursor = self._out.names.variable("cursor", POINTER_WIDTH, Kind.POINTER)
        self._out.assign(self.cursor, PACKET)
        code.handlers |= {
            "parser.apply": self._apply,
            "packet_in.extract": self._extract,
            "packet_in.lookahead": self._lookahead,
            "packet_in.advance": self._advance,
            "packet_in.length": lambda _: Input(32, "length"),
            "verify": self._verify,
        }

    def parse(self, parser: Object, arguments: Arguments) -> None:
        out = self._out
        with self._code.inside(parser, arguments) as block:
            states = _in_forward_order(block)
            labels = {name: out.names.fresh(name) for name in [*states, "accept"]}
            for state in states.values():
                out.span = state.span
                out.add(Label(state.span, labels[state.name]))
                out.add(Note(state.span, f"state {state.name}"))
                self._code.run(state.body)
                self._select(state, labels)
            out.add(Label(block.span, labels["accept"]))

    def _apply(self, call: tree.Call) -> Value:
        self.parse(self._code.receiver(call), self._code.arguments(call))
        return VOID

    def _select(self, state: tree.State, labels: dict[str, str]) -> None:
        out = self._out
        evaluated = self._code.in_order(state.subjects)
        subjects = [out.share("selected", values.scalar(value)) for value in evaluated]
        for transition in state.transitions:
            out.span = transition.span
            triples = zip(transition.keysets, subjects, state.subjects, strict=False)
            tests = [self._matches(keyset, value, each.type) for keyset, value, each in triples]
            with out.when(build.logical("&&", tests)):
                if transition.state == "reject":
                    self._fail("NoError")
                else:
                    out.add(Goto(transition.span, labels[transition.state]))
        self._fail("NoMatch")

    def _matches(self, keyset: tree.Keyset, subject: Expression, type_: types.Type) -> Expression:
        scalar = self._code.scalar
        match keyset:
            case None:
                return build.TRUE
            case tree.Mask(value=value, mask=mask):
                masked = (
                    build.binary("&", side, scalar(mask)) for side in (subject, scalar(value))
                )
                return build.binary("==", *masked)
            case tree.Range(low=low, high=high):
                signed = arithmetic.is_signed(type_)
                above = arithmetic.compare("<=", scalar(low), subject, signed)
                below = arithmetic.compare("<=", subject, scalar(high), signed)
                return build.logical("&&", [above, below])
        return build.binary("==", subject, scalar(keyset))

    def _fail(self, error: str) -> None:
        width = types.scalar_width(self._errors) or 1
        self._reject(Const(width, self._errors.members.get(error, 0), error))

    def _require(self, byte_count: int) -> None:
        with self._out.when(Lacks(1, self.cursor, byte_count)):
            self._fail("PacketTooShort")

    def _skip(self, byte_count: Expression) -> None:
        self._out.assign(self.cursor, Advance(POINTER_WIDTH, self.cursor, byte_count))

    def _fill(self, target: Value, pointer: Var) -> None:
        self._out.assign(pointer, self.cursor)
        for (_, leaf), field in zip(values.fields(target), values.layout(target), strict=True):
            values.store(self._out, leaf, Read(field.width, pointer, field.offset))
        for header in values.headers(target):
            self._out.assign(values.variable(header.valid), build.TRUE)

    def _extract(self, call: tree.Call) -> Value:
        argument, *size = call.arguments.values()
        if size or not isinstance(argument.type, types.Header):
            raise ProgramError(argument.span, "extract takes one header of a fixed size")
        header = values.composite(self._code.value(argument))
        byte_count = _whole_bytes(argument)
        self._require(byte_count)
        self._fill(header, values.variable(header.origin))
        self._skip(Const(32, byte_count))
        return VOID

    def _lookahead(self, call: tree.Call) -> Value:
        width = types.wire_width(call.type)
        if width is None:
            raise ProgramError(call.span, f"{call.type} cannot be read from a packet")
        self._require((width + 7) // 8)
        result = values.allocate(self._out, "ahead", call.type)
        self._fill(result, self._out.names.variable("ahead_at", POINTER_WIDTH, Kind.POINTER))
        return result

    def _advance(self, call: tree.Call) -> Value:
        (argument,) = call.arguments.values()
        bit_count = self._out.share("skipped", self._code.scalar(argument))
        if isinstance(bit_count, Const) and bit_count.value % 8:
            raise unsupported(argument.span, "advancing by a part of a byte")
        with self._out.when(build.binary("!=", build.bits(bit_count, 0, 3), Const(3, 0))):
            self._fail("ParserInvalidArgument")
        with self._out.when(build.binary("<", Const(32, MAX_ADVANCE_BYTES * 8), bit_count)):
            self._fail("PacketTooShort")
        self._skip(build.resize(build.bits(bit_count, 3, MAX_ADVANCE_BYTES.bit_length()), 32))
        self._require(0)
        return VOID

    def _verify(self, call: tree.Call) -> Value:
        arguments = self._code.arguments(call)
        with self._out.when(build.invert(values.scalar(arguments["check"]))):
            self._reject(values.scalar(arguments["toSignal"]))
        return VOID


class PacketOut:
    """Collects what a deparser emits, so that the packet can be edited once, in place."""

    def __init__(self, code: Lowerer) -> None:
        self._code, self._out = code, code.out
        self._headers: list[Emitted] = []
        self._only_emits = False
        code.handlers["packet_out.emit"] = self._emit

    def collect(self, deparser: Object, arguments: Arguments) -> None:
        with self._code.inside(deparser, arguments) as block:
            self._only_emits = all(map(_is_plain_emit, block.body))
            self._code.run(block.body)

    def deparse(self, payload: Var) -> Deparse:
        return Deparse(self._out.span, payload, self._headers)

    def _emit(self, call: tree.Call) -> Value:
        (argument,) = call.arguments.values()
        _require_headers(argument, argument.type)
        for header in values.headers(self._code.value(argument)):
            if not (self._only_emits and header.origin):
                header = values.composite(values.snapshot(self._out, "emitted", header))
            self._headers.append(self._describe(header))
        return VOID

    def _describe(self, header: Composite) -> Emitted:
        nowhere = header.origin or self._out.names.variable("new", POINTER_WIDTH, Kind.POINTER)
        return Emitted(values.variable(header.valid), nowhere, values.contents(header))


def _in_forward_order(parser: tree.Block) -> dict[str, tree.State]:
    """The reachable states, each before all that it leads to."""
    sorter: TopologicalSorter[str] = TopologicalSorter({"start": []})
    pending, seen = ["start"], {"start", "accept", "reject"}
    while pending:
        state = parser.states[pending.pop(0)]
        for transition in state.transitions:
            sorter.add(transition.state, state.name)
            if transition.state not in seen:
                seen.add(transition.state)
                pending.append(transition.state)
    try:
        order = list(sorter.static_order())
    except CycleError as error:
        cycle = error.args[1]
        what = f"parser loops ({' -> '.join(cycle)})"
        raise unsupported(parser.states[cycle[0]].span, what) from None
    return {name: parser.states[name] for name in order if name in parser.states}


def _whole_bytes(argument: tree.Expression, header: types.Type | None = None) -> int:
    header = header or argument.type
    width = types.wire_width(header) or 0
    if width % 8:
        raise ProgramError(argument.span, f"{header} has {width} bits, which is not whole bytes")
    return width // 8


def _require_headers(argument: tree.Expression, type_: types.Type) -> None:
    if isinstance(type_, types.Header):
        _whole_bytes(argument, type_)
    elif (parts := types.components(type_)) is not None:
        for part in parts.values():
            _require_headers(argument, part)
    else:
        raise ProgramError(argument.span, f"only headers can be emitted, and this holds {type_}")


def _is_plain_emit(statement: tree.Statement) -> bool:
    return isinstance(statement, tree.Evaluate) and statement.call.callee.name == "emit"
