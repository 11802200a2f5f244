"""Lowers parsers, and the methods of packet_in."""

from collections.abc import Callable
from contextlib import nullcontext
from functools import partial

from ..check import tree, types
from ..ir import build
from ..ir.expressions import (
    PACKET,
    POINTER_WIDTH,
    Advance,
    Concat,
    Const,
    Expression,
    Input,
    Kind,
    Lacks,
    Op,
    Position,
    Read,
    Var,
)
from ..ir.statements import Goto, Label, Note
from ..source import ProgramError, unsupported
from . import arithmetic, states, values
from .calls import Arguments
from .code import Lowerer
from .tables import Tables
from .values import VOID, Composite, Object, Value

# The verifier proves a packet pointer in range only while it can be at most 65,535 bytes in.
MAX_ADVANCE_BYTES = 0x1FFF


class PacketIn:
    """`reject` emits what the architecture does on a parser error, and must not fall through."""

    def __init__(
        self,
        code: Lowerer,
        tables: Tables,
        errors: types.Enum,
        reject: Callable[[Expression], None],
    ) -> None:
        self._code, self._out, self._errors, self._reject = code, code.out, errors, reject
        self._tables = tables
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
        out, code = self._out, self._code
        outer, code.past_stack = code.past_stack, partial(self._fail, "StackOutOfBounds")
        with code.calls.inside(parser, arguments) as block:
            groups = states.ordered_groups(block)
            names = [*(state.name for group in groups for state in group), "accept"]
            labels = {name: out.names.fresh(name) for name in names}
            for group in groups:
                out.span = group[0].span
                with out.loop() if states.is_loop(group) else nullcontext():
                    for state in group:
                        self._state(state, labels)
                if states.is_loop(group):
                    self._fail("ParserTimeout")
            out.add(Label(block.span, labels["accept"], ends_parser=True))
        code.past_stack = outer

    def _state(self, state: tree.State, labels: dict[str, str]) -> None:
        out, code = self._out, self._code
        out.span = state.span
        out.add(Label(state.span, labels[state.name]))
        out.add(Note(state.span, f"state {state.name}"))
        if code.trace:
            code.trace.add("state", state.name)
        with out.atomic():  # as in BMv2, with or without @atomic
            code.run(state.body)
            self._select(state, labels)

    def _apply(self, call: tree.Call) -> Value:
        self.parse(*self._code.calls.application(call))
        return VOID

    def _select(self, state: tree.State, labels: dict[str, str]) -> None:
        out = self._out
        evaluated = self._code.in_order(state.subjects)
        subjects = [out.share("selected", values.scalar(value)) for value in evaluated]
        for transition in state.transitions:
            out.span = transition.span
            match transition.keysets:
                case [tree.Reference(target=tree.ValueSet() as value_set)]:
                    tests = [self._tables.contains(value_set, subjects)]
                case keysets:
                    triples = zip(keysets, subjects, state.subjects, strict=False)
                    tests = [self._matches(its, value, each.type) for its, value, each in triples]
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
                signed = types.is_signed(type_)
                above = arithmetic.compare("<=", scalar(low), subject, signed)
                below = arithmetic.compare("<=", subject, scalar(high), signed)
                return build.logical("&&", [above, below])
        return build.binary("==", subject, scalar(keyset))

    def _fail(self, error: str) -> None:
        width = types.scalar_width(self._errors) or 1
        self._signal(Const(width, self._errors.members.get(error, 0), error))

    def _signal(self, error: Expression) -> None:
        if trace := self._code.trace:
            trace.add("reject", error.label if isinstance(error, Const) else "a computed error")
        self._reject(error)

    def _require(self, byte_count: int) -> None:
        with self._out.when(Lacks(1, self.cursor, byte_count)):
            self._fail("PacketTooShort")

    def _skip(self, byte_count: Expression) -> None:
        self._out.assign(self.cursor, Advance(POINTER_WIDTH, self.cursor, byte_count))

    def _fill(self, target: Value, pointer: Var) -> None:
        self._out.assign(pointer, self.cursor)
        self._load(target, pointer)
        for header in values.headers(target):
            values.set_validity(self._out, header, build.TRUE)

    def _load(self, target: Value, pointer: Var) -> None:
        for (_, leaf), field in zip(values.fields(target), values.layout(target), strict=True):
            values.store(self._out, leaf, Read(field.width, pointer, field.offset))

    def _extract(self, call: tree.Call) -> Value:
        out, (argument, *size) = self._out, call.arguments.values()
        if not isinstance(argument.type, types.Header):
            raise ProgramError(argument.span, "extract takes a header")
        if bool(size) != any(
            isinstance(each, types.Varbit) for each in argument.type.fields.values()
        ):
            raise ProgramError(call.span, "extract takes a size if, and only if, there is a varbit")
        place = self._code.place(argument)
        bit_count = self._code.scalar(size[0]) if size else None
        stack = self._stack_to_advance(argument)
        with values.selected(out, place) as part:
            header = values.composite(part)
            if bit_count:
                self._extract_varbit(header, whole_bytes(argument, argument.type), bit_count)
            else:
                self._extract_fixed(header)
            if trace := self._code.trace:
                trace.add("extract", str(argument.type), {"": values.around_varbit(header)[0]})
        if stack:
            index = values.variable(stack.next_index)
            out.assign(index, build.binary("+", index, Const(index.width, 1)))
        return VOID

    def _extract_fixed(self, header: Composite) -> None:
        byte_count = values.contents(header).width // 8
        self._require(byte_count)
        self._fill(header, values.variable(header.origin))
        self._skip(Const(32, byte_count))

    def _stack_to_advance(self, argument: tree.Expression) -> Composite | None:
        match argument:
            case tree.Element(index=tree.NextIndex(base=base)):
                stack = self._code.place(base)
                if not isinstance(stack, Composite):
                    raise unsupported(argument.span, "'next' in a stack that an index selects")
                return stack
            case tree.Member(base=tree.Expression(type=types.Union()) as union):
                return self._stack_to_advance(union)
        return None

    def _extract_varbit(self, header: Composite, fixed_bytes: int, bit_count: Expression) -> None:
        """A step for each length, so that on any one path all lies at fixed places."""
        out, origin = self._out, values.variable(header.origin)
        before, varbit, after = values.around_varbit(header)
        assert varbit
        length, bytes_ = values.variable(varbit.length), list(varbit.parts.values())
        start, step = (
            values.contents(before).width // 8,
            1 << max(min(_known_zeros(bit_count), 6) - 3, 0),
        )
        bit_count = out.copy("varbit_size", bit_count)
        with out.when(build.binary("!=", build.bits(bit_count, 0, 3), Const(3, 0))):
            self._fail("ParserInvalidArgument")
        with out.when(build.binary("<", Const(32, 8 * len(bytes_)), bit_count)):
            needed = build.binary(
                "+", build.shift(">>", bit_count, Const(32, 3)), Const(32, fixed_bytes)
            )
            left = build.binary("-", Input(32, "length"), Position(32, self.cursor))
            with out.when(build.binary("<", left, needed)):
                self._fail("PacketTooShort")
            self._fail("HeaderTooShort")

        done, end = (
            out.names.fresh("extracted"),
            out.names.variable("varbit_end", POINTER_WIDTH, Kind.POINTER),
        )
        for count in range(0, len(bytes_) + 1, step):
            self._require(fixed_bytes + count)
            if not count:
                out.assign(origin, self.cursor)
            for at in range(max(count - step, 0), count):
                values.store(out, bytes_[at], Read(8, origin, 8 * (start + at)))
            is_last = count + step > len(bytes_)
            with out.when(
                build.TRUE if is_last else build.binary("==", bit_count, Const(32, 8 * count))
            ):
                out.assign(length, Const(length.width, count))
                out.assign(end, Advance(POINTER_WIDTH, origin, Const(32, start + count)))
                out.add(Goto(out.span, done))
        out.add(Label(out.span, done))
        self._load(before, origin)
        self._load(after, end)
        values.set_validity(out, header, build.TRUE)
        out.assign(self.cursor, Advance(POINTER_WIDTH, end, Const(32, fixed_bytes - start)))

    def _lookahead(self, call: tree.Call) -> Value:
        width = types.wire_width(call.type)
        if width is None:
            raise ProgramError(call.span, f"{call.type} cannot be read from a packet")
        return self._look_at(call.type, width)

    def _look_at(self, type_: types.Type, width: int) -> Value:
        self._require((width + 7) // 8)
        result = values.allocate(self._out, "ahead", type_)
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
        count = build.resize(build.bits(bit_count, 3, MAX_ADVANCE_BYTES.bit_length()), 32)
        ahead = self._out.names.variable("ahead", POINTER_WIDTH, Kind.POINTER)
        self._out.assign(ahead, Advance(POINTER_WIDTH, self.cursor, count))
        with self._out.when(Lacks(1, ahead, 0)):
            self._fail("PacketTooShort")
        self._out.assign(self.cursor, ahead)
        return VOID

    def _verify(self, call: tree.Call) -> Value:
        arguments = self._code.calls.arguments(call)
        with self._out.when(build.invert(values.scalar(arguments["check"]))):
            self._signal(values.scalar(arguments["toSignal"]))
        return VOID


def whole_bytes(argument: tree.Expression, header: types.Type) -> int:
    """Of the fixed fields of a header that has a varbit."""
    width = 0
    for field in (types.components(header) or {}).values():
        if isinstance(field, types.Varbit) and width % 8:
            raise unsupported(argument.span, "a varbit that starts inside a byte")
        width += types.wire_width(field) or 0
    if width % 8:
        raise unsupported(argument.span, "a varbit among fields that are not whole bytes")
    return width // 8


def _known_zeros(value: Expression) -> int:
    """How many of its low bits are always 0."""
    match value:
        case Const(value=number):
            return (number & -number).bit_length() - 1 if number else value.width
        case Concat(parts=(*_, last)):
            return _known_zeros(last)
        case Op(operator="*", operands=factors):
            return sum(map(_known_zeros, factors))
        case Op(operator="+" | "-", operands=terms):
            return min(map(_known_zeros, terms))
    return 0
