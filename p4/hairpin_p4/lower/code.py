"""Lowers expressions and statements."""

from __future__ import annotations

from collections.abc import Callable

from ..check import tree, types
from ..ir import build
from ..ir.expressions import Const, Expression, Kind
from ..ir.statements import Hint, Statement
from ..ir.writer import Writer
from ..source import ProgramError, Span, unsupported
from . import arithmetic, header_methods, integers, values
from .calls import Calls, has_call
from .loops import Loops
from .trace import Trace
from .values import VOID, Chosen, Composite, Object, Value, composite, scalar

Handler = Callable[[tree.Call], Value]


class Lowerer:
    """`handlers` lower what has no body in P4, by names such as 'packet_in.extract'.

    A program that names one of `cautions` is warned. `past_stack` is what a parser does then.
    """

    def __init__(self, program: tree.Program, out: Writer, trace: Trace | None) -> None:
        self.program, self.out, self.trace = program, out, trace
        self.handlers: dict[str, Handler] = {}
        self.bound: dict[tree.Declaration, Value | Object] = {}
        self.calls, self._loops = Calls(self), Loops(self)
        self.cautions: dict[Expression, str] = {}
        self.warnings: list[ProgramError] = []
        self.past_stack: Callable[[], None] | None = None
        self._target: tuple[tree.Expression | None, Value] = None, VOID

    def warn(self, span: Span, message: str) -> None:
        if all(each.message != message for each in self.warnings):
            self.warnings.append(ProgramError(span, message))

    # ---- Statements

    def run(self, body: list[tree.Statement]) -> None:
        for statement in body:
            outer, self.out.span = self.out.span, statement.span
            self._statement(statement)
            self.out.span = outer

    def run_into(self, target: list[Statement], body: list[tree.Statement]) -> None:
        with self.out.into(target):
            self.run(body)

    def _statement(self, statement: tree.Statement) -> None:
        out = self.out
        match statement:
            case tree.Declare(variable=variable, value=value):
                self.bound[variable] = target = values.allocate(out, variable.name, variable.type)
                if value:
                    values.store(out, target, self.value(value))
            case tree.Assign():
                self._assign(statement)
            case tree.Evaluate(call=call):
                self.value(call)
            case tree.If(condition=condition, then=then, otherwise=otherwise):
                branch = out.branch(self.scalar(condition))
                self.run_into(branch.then, then)
                self.run_into(branch.otherwise, otherwise)
            case tree.Atomic(body=body):
                with out.atomic():
                    self.run(body)
            case tree.Hint(is_likely=is_likely):
                out.add(Hint(out.span, "likely" if is_likely else "unlikely", is_likely))
            case tree.Switch():
                self._switch(statement)
            case tree.Return(value=value):
                self.calls.return_(self.value(value) if value else None)
            case tree.Exit():
                self.calls.leave()
            case tree.For() | tree.ForEach() | tree.Break() | tree.Continue():
                self._loops.lower(statement)

    def _assign(self, assignment: tree.Assign) -> None:
        """In `a += b`, the value holds the very target, which is evaluated only once."""
        self._target = assignment.target, (place := self.place(assignment.target))
        values.store(self.out, place, self.value(assignment.value))

    def _switch(self, switch: tree.Switch) -> None:
        subject = self.out.share("subject", self.scalar(switch.subject))
        rest = self.out.body
        for labels, body in switch.cases:
            width = subject.width
            numbers = (Const(width, n % (1 << width), span=switch.spans[n]) for n in labels)
            tests = (build.binary("==", subject, number) for number in numbers)
            with self.out.into(rest):
                branch = self.out.branch(build.logical("||", tests))
            self.run_into(branch.then, body)
            rest = branch.otherwise
        self.run_into(rest, switch.default)

    # ---- Expressions

    def scalar(self, expression: tree.Expression) -> Expression:
        return scalar(self.value(expression))

    def constant(self, expression: tree.Expression, what: str) -> int:
        if isinstance(expression, tree.Literal):
            return expression.value
        is_int = expression.type is types.INTEGER
        value = self.value(expression) if is_int or types.is_data(expression.type) else None
        if not isinstance(value, Const):
            raise ProgramError(expression.span, f"{what} must be known when compiling")
        return integers.as_number(value) if is_int else value.value

    def value(self, expression: tree.Expression) -> Value:
        value = self.evaluate(expression)
        if isinstance(value, Object):
            raise unsupported(expression.span, f"{expression.type} as a value")
        return value

    def evaluate(self, expression: tree.Expression) -> Value | Object:
        match expression:
            case tree.Literal():
                return _literal(expression)
            case tree.Reference(target=target):
                return self._reference(target)
            case tree.Member() | tree.Slice() | tree.Element():
                assigned, place = self._target
                place = place if expression is assigned else self.place(expression)
                return self.read(place, expression.type)
            case tree.NextIndex(base=base):
                return build.resize(composite(self.value(base)).next_index or build.FALSE, 32)
            case tree.Unary() | tree.Binary() | tree.Cast():
                return self._operation(expression)
            case tree.Conditional():
                return self._conditional(expression)
            case tree.Aggregate() | tree.Text():
                return self._aggregate(expression)
            case tree.Discard() | tree.Blank() if types.is_data(expression.type):
                return values.allocate(self.out, "discarded", expression.type)
            case tree.Call():
                return self._call(expression)
            case tree.Construct():
                return self.calls.anonymous(expression)
        raise unsupported(expression.span, f"{expression.type} as a value")

    def place(self, expression: tree.Expression) -> Value:
        """What an expression names, to be read or written. Its indexes are evaluated now."""

        def within(base: tree.Expression, narrow: Callable[[Value], Value]) -> Value:
            if isinstance(whole := self.place(base), Chosen):
                return Chosen(narrow(whole.part), whole.indexes)
            return narrow(whole)

        match expression:
            case tree.Member(base=base, name=name):
                part = within(base, lambda whole: composite(whole).parts[name])
                if isinstance(part, Expression) and part in self.cautions:
                    self.warn(expression.span, self.cautions[part])
                return part
            case tree.Slice(base=base, low=low, type=type_):
                return within(base, lambda whole: build.bits(scalar(whole), low, type_.width))
            case tree.Element():
                return self._element(expression)
        return self.value(expression)

    def _element(self, element: tree.Element) -> Value:
        out, base, index = self.out, self.place(element.base), self.scalar(element.index)
        outer = base.indexes if isinstance(base, Chosen) else ()
        stack = composite(base.part if isinstance(base, Chosen) else base)
        elements = list(stack.parts.values())
        if isinstance(index, Const) and index.value < len(elements):
            return Chosen(elements[index.value], outer) if outer else elements[index.value]
        if stack.stand_in is None:  # a value, such as a list, and not a variable
            value, stack = stack, composite(values.allocate(out, "elements", element.base.type))
            values.store(out, stack, value)
        # The optimiser can follow a stack's own index, and could not follow a copy.
        if any(each.kind is not Kind.VALIDITY for each in build.variables(index)):
            index = out.copy("index", index)
        if self.past_stack and len(elements) < 1 << index.width:
            with out.when(build.binary("<=", Const(index.width, len(elements)), index)):
                self.past_stack()
        assert stack.stand_in is not None
        return Chosen(stack.stand_in, (*outer, (stack, index)))

    def read(self, place: Value, type_: types.Type) -> Value:
        if not isinstance(place, Chosen):
            return place
        result = values.allocate(self.out, "element", type_)
        with values.selected(self.out, place) as part:
            values.store(self.out, result, part)
        return result

    def in_order(self, expressions: list[tree.Expression]) -> list[Value]:
        """Evaluate from left to right: a later call must not change an earlier value."""
        last_call = max((at for at, each in enumerate(expressions) if has_call(each)), default=0)
        return [
            values.snapshot(self.out, "operand", self.value(each))
            if at < last_call
            else self.value(each)
            for at, each in enumerate(expressions)
        ]

    def _reference(self, target: tree.Declaration) -> Value | Object:
        if isinstance(target, tree.Instance) and target not in self.bound:
            self.bound[target] = self.calls.instantiate(
                target.value, target.public_name, target.annotations
            )
        return Object(target.name) if isinstance(target, tree.Table) else self.bound[target]

    def _aggregate(self, expression: tree.Aggregate | tree.Text) -> Value | Object:
        """A string, or a list with anything of no width, is only passed on, like an instance."""
        if isinstance(expression, tree.Text):
            return Object(expression.value)
        items = expression.items
        if _lacks_width(expression):
            if has_call(expression):
                raise unsupported(expression.span, f"a call within a {expression.type}")
            return Object("")
        parts = dict(zip(items, self.in_order(list(items.values())), strict=True))
        ordered = {name: parts[name] for name in types.components(expression.type) or items}
        is_header = isinstance(expression.type, types.Header)
        return Composite(ordered, build.TRUE if is_header else None)

    def _operation(self, expression: tree.Unary | tree.Binary | tree.Cast) -> Expression:
        if isinstance(expression, tree.Binary):
            return self._binary(expression)
        operand, is_int = self.scalar(expression.operand), expression.type is types.INTEGER
        if isinstance(expression, tree.Unary) and is_int:
            return integers.binary(self.out, "-", integers.of_number(0), operand)
        if isinstance(expression, tree.Unary):
            return arithmetic.unary(expression.operator, operand)
        signed = types.is_signed(expression.operand.type)
        if is_int:
            return integers.of_bits(operand, signed)
        return arithmetic.resize(
            self.out, operand, types.scalar_width(expression.type) or 0, signed
        )

    def _binary(self, expression: tree.Binary) -> Expression:
        symbol = expression.operator
        if symbol in ("&&", "||"):
            return self._logical(expression)
        left, right = self.in_order([expression.left, expression.right])
        if expression.left.type is types.INTEGER:
            return integers.binary(self.out, symbol, scalar(left), scalar(right))
        if symbol in ("==", "!="):
            same = values.equal(left, right)
            return same if symbol == "==" else build.invert(same)
        signed = types.is_signed(expression.left.type)
        return arithmetic.binary(self.out, symbol, scalar(left), scalar(right), signed)

    def _logical(self, expression: tree.Binary) -> Expression:
        left = self.scalar(expression.left)
        if not has_call(expression.right):
            return build.logical(expression.operator, [left, self.scalar(expression.right)])
        result = self.out.names.variable("condition", 1)
        self.out.assign(result, left)
        with self.out.when(result if expression.operator == "&&" else build.invert(result)):
            self.out.assign(result, self.scalar(expression.right))
        return result

    def _conditional(self, expression: tree.Conditional) -> Value:
        condition = self.scalar(expression.condition)
        choices = (expression.then, expression.otherwise)
        if expression.type is types.INTEGER and not any(map(has_call, choices)):
            return build.choose(
                condition, *integers.widened(self.out, [*map(self.scalar, choices)])
            )
        if not types.is_data(expression.type):
            raise unsupported(expression.span, f"{expression.type} as a value")
        if types.scalar_width(expression.type) and not any(map(has_call, choices)):
            return build.choose(condition, *map(self.scalar, choices))
        result = values.allocate(self.out, "choice", expression.type)
        branch = self.out.branch(condition)
        for body, choice in zip((branch.then, branch.otherwise), choices, strict=True):
            with self.out.into(body):
                values.store(self.out, result, self.value(choice))
        return result

    # ---- Calls

    def _call(self, call: tree.Call) -> Value:
        callee = call.callee
        if isinstance(callee, tree.Function):
            return self.calls.inline(callee, self.calls.arguments(call))
        name = callee.name
        if call.receiver:
            receiver_type = types.unspecialise(call.receiver.type)[0]
            if isinstance(receiver_type, types.Header | types.Union | types.Stack):
                return self._header_method(call, self.place(call.receiver))
            name = f"{_kind_of_receiver(call.receiver, receiver_type)}.{name}"
        if name not in self.handlers:
            raise unsupported(call.span, f"the extern {name} here")
        return self.handlers[name](call)

    def _header_method(self, call: tree.Call, receiver: Value) -> Value:
        out, method = self.out, call.callee.name
        if method == "isValid":
            return header_methods.test_validity(out, receiver)
        with values.selected(out, receiver) as part:
            if "count" not in call.arguments:
                values.set_validity(out, composite(part), Const(1, int(method == "setValid")))
            elif (count := self.constant(call.arguments["count"], "the count")) < 0:
                raise ProgramError(call.span, "the count cannot be negative")
            else:
                shift = count if method == "push_front" else -count
                header_methods.shift_stack(out, composite(part), shift)
        return VOID


def _literal(literal: tree.Literal) -> Const:
    width = types.scalar_width(literal.type)
    if width is None:
        return integers.of_number(literal.value)
    members = literal.type.members if isinstance(literal.type, types.Enum) else {}
    label = next((name for name, value in members.items() if value == literal.value), "")
    return Const(width, literal.value % (1 << width), label, literal.span)


def _lacks_width(expression: tree.Expression) -> bool:
    if isinstance(expression, tree.Aggregate):
        return any(map(_lacks_width, expression.items.values()))
    return expression.type in (types.STRING, types.MATCH_KIND, types.INTEGER)


def _kind_of_receiver(receiver: tree.Expression, type_: types.Type) -> str:
    if isinstance(receiver, tree.Reference) and isinstance(receiver.target, tree.Table):
        return "table"
    return type_.keyword if isinstance(type_, tree.Signature) else str(type_)
