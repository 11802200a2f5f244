"""Inlines calls, with P4's copying in and out, and keeps track of instances."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from ..check import tree, types
from ..check.annotated import Annotations, first
from ..ir.expressions import Expression
from ..ir.statements import Goto, Label, Note
from ..source import ProgramError
from . import values
from .evaluator import Evaluator
from .values import VOID, Chosen, Composite, Object, Value

Arguments = dict[str, Value | Object]

MAX_CALL_DEPTH = 64


@dataclass
class Frame:
    """A call that is being inlined."""

    end: str
    result: Value
    copies_out: list[tuple[Value, Value]]


class Calls:
    """`owner` is the parser or control whose code is being lowered."""

    def __init__(self, code: Evaluator) -> None:
        self._code, self._out = code, code.out
        self._frames: list[Frame] = []
        self._anonymous: dict[str, dict[tuple[Object, int], Object]] = {}
        self.owner = Object("")

    def return_(self, value: Value | None) -> None:
        if value is not None:
            values.store(self._out, self._frames[-1].result, value)
        self._out.add(Goto(self._out.span, self._frames[-1].end))

    def leave(self) -> None:
        """End the outermost call. Every call under way still copies out."""
        for frame in reversed(self._frames[1:]):
            self._copy_out(frame)
        self._out.add(Goto(self._out.span, self._frames[0].end))

    def arguments(self, call: tree.Call) -> Arguments:
        """Evaluate them from left to right. An output is the place to write to, not its value."""
        outputs = {each.name for each in call.callee.parameters if each.is_written_back}
        calls = (at for at, each in enumerate(call.arguments.values()) if has_call(each))
        last_call = max(calls, default=0)
        given: Arguments = {}
        for at, (name, argument) in enumerate(call.arguments.items()):
            given[name] = value = (
                self._code.place(argument) if name in outputs else self._code.evaluate(argument)
            )
            if at < last_call and name not in outputs and not isinstance(value, Object):
                given[name] = values.snapshot(self._out, "operand", value)
        return given

    def application(self, call: tree.Call) -> tuple[Object, Arguments]:
        """A parser or control, and its arguments. The call may have other names for them."""
        instance, given = self.receiver(call), self.arguments(call)
        assert instance.block
        pairs = zip(instance.block.signature.parameters, call.callee.parameters, strict=False)
        return instance, {own.name: given[known.name] for own, known in pairs}

    def inline(self, function: tree.Function, arguments: Arguments) -> Value:
        if isinstance(function, tree.Action) and function.body:
            self._out.add(Note(self._out.span, f"action {function.name}"))
        # An action in a control sees the control's variables, so it could tell an alias.
        isolated = not self.owner.block or function not in self.owner.block.locals
        result: Value = VOID
        if function.result is not types.VOID:
            result = values.allocate(self._out, function.name, function.result)
        with self.frame(function.name, function.parameters, arguments, isolated, result):
            if isinstance(function, tree.Action) and (trace := self._code.trace):
                data = {each.public_name: self._code.bound[each] for each in function.data}
                trace.add("action", function.public_name, data, at=function.span)
            # BMv2 locks an action's registers, so programs rely on that without saying @atomic.
            is_action = isinstance(function, tree.Action)
            with self._out.atomic() if is_action else self._out.as_annotated(function.annotations):
                self._code.run(function.body)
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
            raise ProgramError(self._out.span, f"calls are nested more than {MAX_CALL_DEPTH} deep")
        frame = Frame(self._out.names.fresh(f"after_{name}"), result, [])
        by_reference = [
            each for each in parameters if not _needs_copy(each, parameters, arguments, isolated)
        ]
        for parameter in parameters:
            given = arguments[parameter.name]
            if isinstance(given, Expression) and not parameter.is_written_back:
                given = self._out.share(parameter.name, given)
            if parameter not in by_reference and not isinstance(given, Object):
                given = self._copy_in(parameter, given, frame)
            self._code.bound[parameter] = given
        for parameter in by_reference:
            if parameter.direction == "out" and isinstance(
                given := self._code.bound[parameter], Composite
            ):
                values.reset(self._out, given)
        self._frames.append(frame)
        yield
        self._frames.pop()
        self._out.add(Label(self._out.span, frame.end))
        self._copy_out(frame)

    def _copy_in(self, parameter: tree.Variable, given: Value, frame: Frame) -> Value:
        local = values.allocate(self._out, parameter.name, parameter.type)
        if parameter.direction != "out":
            values.store(self._out, local, self._code.read(given, parameter.type))
        if parameter.is_written_back:
            frame.copies_out.append((given, local))
        return local

    def _copy_out(self, frame: Frame) -> None:
        for target, local in frame.copies_out:
            values.store(self._out, target, local)

    # ---- Instances

    def qualify(self, name: str, annotations: Annotations | None = None) -> str:
        """The control plane's name for something in the current parser or control."""
        if annotations and "name" in annotations:
            name = annotations["name"].text
        is_absolute = name.startswith(".") or not self.owner.name
        return name.removeprefix(".") if is_absolute else f"{self.owner.name}.{name}"

    def anonymous(self, construct: tree.Construct) -> Object:
        """As in `Block.apply()`. It has its type's name, with a number from the second on."""
        name = self.qualify(str(construct.type))
        earlier = self._anonymous.setdefault(name, {})
        if (place := (self.owner, id(construct))) not in earlier:
            earlier[place] = self.instantiate(
                construct, f"{name}_{len(earlier)}" if earlier else name
            )
        return earlier[place]

    def instantiate(
        self, construct: tree.Construct, name: str, annotations: Annotations | None = None
    ) -> Object:
        arguments = {key: self._code.evaluate(value) for key, value in construct.arguments.items()}
        for key, value in arguments.items():
            if not isinstance(value, Object) and values.variables(value):
                message = "a constructor's argument must be known when compiling"
                raise ProgramError(construct.arguments[key].span, message)
        return Object(name, construct.block, arguments, annotations or {}, type=construct.type)

    def member(self, instance: tree.Instance) -> Object:
        """Bind a declaration of the current parser or control to the one that it has."""
        members, annotations = self.owner.members, instance.annotations
        if instance not in members:
            name = self.qualify(instance.name, annotations)
            members[instance] = self.instantiate(instance.value, name, annotations)
        self._code.bound[instance] = members[instance]
        return members[instance]

    def attached(self, table: tree.Table, property_name: str, given: tree.Expression) -> Object:
        """The extern that a table's property names, or constructs in place."""
        if not isinstance(given, tree.Construct):
            instance = self._code.evaluate(given)
            assert isinstance(instance, Object)
            return instance
        annotations = table.property_annotations[property_name]
        name = f"{self.qualify(table.name, table.annotations)}.{property_name}"
        if named := first(annotations, "name"):  # of two, p4c takes this one
            name = named.text.removeprefix(".")
        return self.instantiate(given, name, annotations)

    @contextmanager
    def inside(self, instance: Object, arguments: Arguments) -> Iterator[tree.Block]:
        """Apply a parser or control: declare its locals, and yield for its states or body."""
        block = instance.block
        assert block
        outer, self.owner = self.owner, instance
        self._out.add(Note(self._out.span, f"{block.signature.keyword} {block.name}"))
        if (trace := self._code.trace) and (block.body or block.states):
            trace.add(block.signature.keyword, instance.name, at=block.span)
        for parameter in block.constructor_parameters:
            self._code.bound[parameter] = instance.arguments[parameter.name]
        with (
            self.frame(block.name, block.signature.parameters, arguments),
            self._out.as_annotated(block.annotations),
        ):
            for local in block.locals:
                if isinstance(local, tree.Statement):
                    self._code.run([local])
                elif isinstance(local, tree.Instance):
                    self.member(local)
            yield block
        self.owner = outer

    def receiver(self, call: tree.Call) -> Object:
        assert call.receiver
        instance = self._code.evaluate(call.receiver)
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
