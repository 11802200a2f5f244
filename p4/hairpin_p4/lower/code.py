"""Lowers expressions and statements, inlining every call."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass

from ..check import tree, types
from ..ir import build
from ..ir.expressions import Const, Expression, Kind
from ..ir.statements import Goto, Label, Note, Statement
from ..ir.writer import Writer
from ..source import ProgramError, Span, unsupported
from . import arithmetic, header_methods, values
from .values import VOID, Chosen, Composite, Object, Value, composite, scalar

Arguments = dict[str, Value | Object]
Handler = Callable[[tree.Call], Value]

MAX_CALL_DEPTH = 64


@dataclass
class Frame:
    """A call that is being inlined."""

    end: str
    result: Value
    copies_out: list[tuple[Value, Value]]


class Lowerer:
    """`handlers` lower what has no body in P4, by names such as 'packet_in.extract'.

    A program that names one of `cautions` is warned. `past_stack` is what a parser does then.
    """

    def __init__(self, out: Writer) -> None:
        self.out = out
        self.handlers: dict[str, Handler] = {}
        self.bound: dict[tree.Declaration, Value | Object] = {}
        self.owner = Object("")
        self.cautions: dict[Expression, str] = {}
        self.warnings: list[ProgramError] = []
        self.past_stack: Callable[[], None] | None = None
        self._frames: list[Frame] = []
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
            case tree.Switch():
                self._switch(statement)
            case tree.Return(value=value):
                if value:
                    values.store(out, self._frames[-1].result, self.value(value))
                out.add(Goto(out.span, self._frames[-1].end))
            case tree.Exit():
                self.leave()

    def _assign(self, assignment: tree.Assign) -> None:
        """In `a += b`, the value holds the very target, which is evaluated only once."""
        self._target = assignment.target, (place := self.place(assignment.target))
        values.store(self.out, place, self.value(assignment.value))

    def _switch(self, switch: tree.Switch) -> None:
        subject = self.out.share("subject", self.scalar(switch.subject))
        rest = self.out.body
        for labels, body in switch.cases:
            tests = (build.binary("==", subject, build.const(subject.width, n)) for n in labels)
            with self.out.into(rest):
                branch = self.out.branch(build.logical("||", tests))
            self.run_into(branch.then, body)
            rest = branch.otherwise
        self.run_into(rest, switch.default)

    def leave(self) -> None:
        """End the outermost call. Every call under way still copies out."""
        for frame in reversed(self._frames[1:]):
            self._copy_out(frame)
        self.out.add(Goto(self.out.span, self._frames[0].end))

    # ---- Expressions

    def scalar(self, expression: tree.Expression) -> Expression:
        return scalar(self.value(expression))

    def constant(self, expression: tree.Expression, what: str) -> int:
        if isinstance(expression, tree.Literal):
            return expression.value
        value = self.value(expression) if types.is_data(expression.type) else None
        if not isinstance(value, Const):
            raise ProgramError(expression.span, f"{what} must be known when compiling")
        return value.value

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
                return self._read(place, expression.type)
            case tree.NextIndex(base=base):
                return build.resize(composite(self.value(base)).next_index or build.FALSE, 32)
            case tree.Unary(operator=symbol, operand=operand):
                return arithmetic.unary(symbol, self.scalar(operand))
            case tree.Binary():
                return self._binary(expression)
            case tree.Conditional():
                return self._conditional(expression)
            case tree.Cast(operand=operand):
                width = types.scalar_width(expression.type) or 0
                signed = arithmetic.is_signed(operand.type)
                return arithmetic.resize(self.out, self.scalar(operand), width, signed)
            case tree.Aggregate(items=items):
                parts = dict(zip(items, self.in_order(list(items.values())), strict=True))
                ordered = {name: parts[name] for name in types.components(expression.type) or ()}
                is_header = isinstance(expression.type, types.Header)
                return Composite(ordered, build.TRUE if is_header else None)
            case tree.Discard() if types.is_data(expression.type):
                return values.allocate(self.out, "discarded", expression.type)
            case tree.Call():
                return self._call(expression)
            case tree.Construct():
                return self.instantiate(expression, self.qualify(str(expression.type)))
        raise unsupported(expression.span, f"{expression.type} as a value")

    def place(self, expression: tree.Expression) -> Value:
        """What an expression names, to be read or written. Its indexes are evaluated now."""

        def within(base: tree.Expression, narrow: Callable[[Value], Value]) -> Value:
            if isinstance(whole := self.place(base), Chosen):
                return Chosen([(condition, narrow(each)) for condition, each in whole.options])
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

    def _element(self, element: tree.Element) -> Chosen:
        stacks, index = values.options(self.place(element.base)), self.scalar(element.index)
        # The optimiser can follow a stack's own index, and could not follow a copy.
        if any(each.kind is not Kind.VALIDITY for each in build.variables(index)):
            index = self.out.copy("index", index)
        options = [
            (build.logical("&&", [outer, build.binary("==", index, Const(index.width, at))]), part)
            for outer, stack in stacks
            for at, part in enumerate(composite(stack).parts.values())
            if at < 1 << index.width
        ]
        if self.past_stack:
            with self.out.when(build.invert(build.logical("||", (test for test, _ in options)))):
                self.past_stack()
        return Chosen(options)

    def _read(self, place: Value, type_: types.Type) -> Value:
        if not isinstance(place, Chosen):
            return place
        result = values.allocate(self.out, "element", type_)
        for condition, option in place.options:
            with self.out.when(condition):
                values.store(self.out, result, option)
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
            self.bound[target] = self.instantiate(target.value, target.name, target.annotations)
        return Object(target.name) if isinstance(target, tree.Table) else self.bound[target]

    def _binary(self, expression: tree.Binary) -> Expression:
        symbol = expression.operator
        if symbol in ("&&", "||"):
            return self._logical(expression)
        left, right = self.in_order([expression.left, expression.right])
        if symbol in ("==", "!="):
            same = values.equal(left, right)
            return same if symbol == "==" else build.invert(same)
        signed = arithmetic.is_signed(expression.left.type)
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
        if not types.is_data(expression.type):
            raise unsupported(expression.span, f"{expression.type} as a value")
        condition = self.scalar(expression.condition)
        choices = (expression.then, expression.otherwise)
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
            return self.inline(callee, self.arguments(call))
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
        options = [(condition, composite(each)) for condition, each in values.options(receiver)]
        if method == "isValid":
            cases = ([condition, header_methods.is_valid(each)] for condition, each in options)
            return build.logical("||", (build.logical("&&", case) for case in cases))
        for condition, each in options:
            with nullcontext() if condition == build.TRUE else out.when(condition):
                if "count" not in call.arguments:
                    values.set_validity(out, each, Const(1, int(method == "setValid")))
                elif (count := self.constant(call.arguments["count"], "the count")) < 0:
                    raise ProgramError(call.span, "the count cannot be negative")
                else:
                    header_methods.shift_stack(
                        out, each, count if method == "push_front" else -count
                    )
        return VOID

    def arguments(self, call: tree.Call) -> Arguments:
        """Evaluate them from left to right. An output is the place to write to, not its value."""
        outputs = {each.name for each in call.callee.parameters if each.is_written_back}
        calls = (at for at, each in enumerate(call.arguments.values()) if has_call(each))
        last_call = max(calls, default=0)
        given: Arguments = {}
        for at, (name, argument) in enumerate(call.arguments.items()):
            given[name] = value = (
                self.place(argument) if name in outputs else self.evaluate(argument)
            )
            if at < last_call and name not in outputs and not isinstance(value, Object):
                given[name] = values.snapshot(self.out, "operand", value)
        return given

    def inline(self, function: tree.Function, arguments: Arguments) -> Value:
        if isinstance(function, tree.Action) and function.body:
            self.out.add(Note(self.out.span, f"action {function.name}"))
        # An action in a control sees the control's variables, so it could tell an alias.
        isolated = not self.owner.block or function not in self.owner.block.locals
        result: Value = VOID
        if function.result is not types.VOID:
            result = values.allocate(self.out, function.name, function.result)
        with self.frame(function.name, function.parameters, arguments, isolated, result):
            self.run(function.body)
        return result

    @contextmanager
    def frame(
        self,
        name: str,
        parameters: tuple[tree.Variable, ...],
        arguments: Arguments,
        isolated: bool = True,
        result: Value = VOID,
    ) -> Iterator[None]:
        """Copy in and copy out, but only where passing by reference could be told apart."""
        if len(self._frames) >= MAX_CALL_DEPTH:
            raise ProgramError(self.out.span, f"calls are nested more than {MAX_CALL_DEPTH} deep")
        frame = Frame(self.out.names.fresh(f"after_{name}"), result, [])
        by_reference = [
            each for each in parameters if not _needs_copy(each, parameters, arguments, isolated)
        ]
        for parameter in parameters:
            given = arguments[parameter.name]
            if isinstance(given, Expression) and not parameter.is_written_back:
                given = self.out.share(parameter.name, given)
            if parameter not in by_reference and not isinstance(given, Object):
                given = self._copy_in(parameter, given, frame)
            self.bound[parameter] = given
        for parameter in by_reference:
            if parameter.direction == "out" and isinstance(
                given := self.bound[parameter], Composite
            ):
                values.reset(self.out, given)
        self._frames.append(frame)
        yield
        self._frames.pop()
        self.out.add(Label(self.out.span, frame.end))
        self._copy_out(frame)

    def _copy_in(self, parameter: tree.Variable, given: Value, frame: Frame) -> Value:
        local = values.allocate(self.out, parameter.name, parameter.type)
        if parameter.direction != "out":
            values.store(self.out, local, self._read(given, parameter.type))
        if parameter.is_written_back:
            frame.copies_out.append((given, local))
        return local

    def _copy_out(self, frame: Frame) -> None:
        for target, local in frame.copies_out:
            values.store(self.out, target, local)

    # ---- Instances

    def qualify(self, name: str, annotations: tree.Annotations | None = None) -> str:
        """The control plane's name for something in the current parser or control."""
        if annotations and "name" in annotations:
            name = annotations["name"].text
        is_absolute = name.startswith(".") or not self.owner.name
        return name.removeprefix(".") if is_absolute else f"{self.owner.name}.{name}"

    def instantiate(
        self, construct: tree.Construct, name: str, annotations: tree.Annotations | None = None
    ) -> Object:
        arguments = {key: self.evaluate(value) for key, value in construct.arguments.items()}
        for key, value in arguments.items():
            if not isinstance(value, Object) and values.variables(value):
                message = "a constructor's argument must be known when compiling"
                raise ProgramError(construct.arguments[key].span, message)
        return Object(name, construct.block, arguments, annotations or {})

    @contextmanager
    def inside(self, instance: Object, arguments: Arguments) -> Iterator[tree.Block]:
        """Apply a parser or control: declare its locals, and yield for its states or body."""
        block = instance.block
        assert block
        outer, self.owner = self.owner, instance
        self.out.add(Note(self.out.span, f"{block.signature.keyword} {block.name}"))
        for parameter in block.constructor_parameters:
            self.bound[parameter] = instance.arguments[parameter.name]
        with self.frame(block.name, block.signature.parameters, arguments):
            for local in block.locals:
                if isinstance(local, tree.Statement):
                    self.run([local])
                elif isinstance(local, tree.Instance):
                    if local not in instance.members:
                        name = self.qualify(local.name, local.annotations)
                        instance.members[local] = self.instantiate(
                            local.value, name, local.annotations
                        )
                    self.bound[local] = instance.members[local]
            yield block
        self.owner = outer

    def receiver(self, call: tree.Call) -> Object:
        assert call.receiver
        instance = self.evaluate(call.receiver)
        assert isinstance(instance, Object)
        return instance


def has_call(expression: tree.Expression) -> bool:
    """Whether evaluating it may change a variable."""
    match expression:
        case tree.Call(callee=callee, receiver=receiver):
            return callee.name != "isValid" or not receiver or has_call(receiver)
        case tree.Member(base=inner) | tree.Slice(base=inner):
            return has_call(inner)
        case tree.Element(base=base, index=index):
            return has_call(base) or has_call(index)
        case tree.Unary(operand=inner) | tree.Cast(operand=inner):
            return has_call(inner)
        case tree.Binary(left=left, right=right):
            return has_call(left) or has_call(right)
        case tree.Conditional(condition=condition, then=then, otherwise=otherwise):
            return any(map(has_call, (condition, then, otherwise)))
        case tree.Aggregate(items=items):
            return any(map(has_call, items.values()))
    return False


def _literal(literal: tree.Literal) -> Const:
    width = types.scalar_width(literal.type)
    if width is None:
        raise ProgramError(literal.span, "this number needs a width, as in 8w1")
    members = literal.type.members if isinstance(literal.type, types.Enum) else {}
    label = next((name for name, value in members.items() if value == literal.value), "")
    return Const(width, literal.value % (1 << width), label)


def _kind_of_receiver(receiver: tree.Expression, type_: types.Type) -> str:
    if isinstance(receiver, tree.Reference) and isinstance(receiver.target, tree.Table):
        return "table"
    return type_.keyword if isinstance(type_, types.Signature) else str(type_)


def _needs_copy(
    parameter: tree.Variable,
    parameters: tuple[tree.Variable, ...],
    arguments: Arguments,
    isolated: bool,
) -> bool:
    """Whether the argument can change, or be seen to change, by another name."""

    def variables(each: tree.Variable) -> set[Expression]:
        given = arguments[each.name]
        return set() if isinstance(given, Object) else {*values.variables(given)}

    mine = variables(parameter)
    if not isolated or isinstance(arguments[parameter.name], Chosen):
        return bool(mine)
    return any(
        mine & variables(other)
        for other in parameters
        if other is not parameter and (other.is_written_back or parameter.is_written_back)
    )
