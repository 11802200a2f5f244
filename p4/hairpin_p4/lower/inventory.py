"""Lists all that a control plane can name in a program, as p4c would and in its order.

p4c inlines each parser and control into the one that applies it, and drops the tables, actions and
value sets that no code reaches. It keeps every extern instance, used or not.
"""

from collections.abc import Container, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TypeGuard

from ..check import tree, types
from ..check.annotated import public_name
from ..ir.expressions import Const
from ..ir.statements import Names
from ..ir.writer import Writer
from ..source import Span
from . import values
from .code import Lowerer
from .states import ordered_groups
from .uses import Use, uses
from .values import Object


@dataclass(frozen=True)
class Action:
    name: str
    declaration: tree.Action
    has_data: bool = True
    """One that is only called by name gets its arguments there, and not from a control plane."""


@dataclass(frozen=True)
class Table:
    """Or a value set. `default_data` has a number for each scalar of the default's data."""

    name: str
    declaration: tree.Table
    size: int
    actions: list[Action]
    default_data: list[int]
    attached: dict[str, Object]
    """By the property's name: its profile, direct counter and direct meter."""


@dataclass
class Inventory:
    resources: list[Table | Object] = field(default_factory=list)
    """Tables and extern instances."""
    actions: dict[str, Action] = field(default_factory=dict)
    digests: dict[str, types.Type] = field(default_factory=dict)
    unnamed_digests: dict[tuple[Span, types.Type], str] = field(default_factory=dict)
    """The names of those whose data has no named type."""
    calls_extern_function: bool = False


def take_inventory(program: tree.Program) -> Inventory:
    walk = _Walk(Lowerer(program, Writer(Names(), program.main.span), None))
    for declaration in program.declarations:
        if isinstance(declaration, tree.Instance) and declaration is not program.main:
            walk.add_global(declaration)
    for stage in walk.code.calls.instantiate(program.main.value, "main").arguments.values():
        if isinstance(stage, Object) and stage.block:
            walk.add_stage(stage)
    return walk.inventory


def type_name(digest: tree.Call) -> str | None:
    """That of a digest's data, which is the digest's name too."""
    type_ = digest.arguments["data"].type
    return public_name(type_.name, type_.annotations) if isinstance(type_, types.Named) else None


def numbered_name(digest: tree.Call, earlier: dict[tuple[Span, types.Type], str]) -> str:
    """Of one that has no `type_name`. A call in a generic function has one for each type."""
    key = digest.span, digest.arguments["data"].type
    return earlier.setdefault(key, f"digest_{len(earlier)}")


@dataclass
class _Stage:
    """One of main's parsers or controls, with all that is inlined into it."""

    global_actions: list[Action] = field(default_factory=list)
    actions: list[Action] = field(default_factory=list)
    calls: list[tree.Call] = field(default_factory=list)
    """Of extern functions, outside actions."""


class _Walk:
    """`code` only names instances and evaluates constants. What it writes is thrown away."""

    def __init__(self, code: Lowerer) -> None:
        self.code, self.inventory = code, Inventory()
        self._stage = _Stage()
        self._seen: set[Object] = set()
        self._per_call: set[tree.Declaration] = set()
        self._calls_of: dict[str, list[tree.Call]] = {}

    def add_global(self, declared: tree.Instance) -> None:
        reference = tree.Reference(declared.span, declared.type, declared, declared.name)
        self._add_extern(self.code.evaluate(reference))

    def add_stage(self, instance: Object) -> None:
        stage = self._stage = _Stage()
        self._add_block(instance)
        found, calls = self.inventory.actions, []
        for action in stage.global_actions + stage.actions:
            if action.name not in found:
                calls += self._calls_of[action.name]
                found[action.name] = action
            elif action.has_data and not found[action.name].has_data:
                found[action.name] = action
        if instance.block and not instance.block.states:
            for call in calls + stage.calls:
                self._add_call(call)

    def _add_call(self, call: tree.Call) -> None:
        self.inventory.calls_extern_function = True
        if call.callee.name == "digest" and "data" in call.arguments:
            name = type_name(call) or numbered_name(call, self.inventory.unnamed_digests)
            self.inventory.digests.setdefault(name, call.arguments["data"].type)

    def _add_extern(self, instance: object) -> None:
        if not isinstance(instance, Object) or instance in self._seen:
            return
        if isinstance(types.unspecialise(instance.type)[0], tree.Extern):
            self._seen.add(instance)
            self.inventory.resources.append(instance)

    def _add_block(self, instance: Object, call: tree.Call | None = None) -> None:
        if instance in self._seen:
            return
        self._seen.add(instance)
        with self._inside(instance, call) as block:
            used = self._uses_of(block)
            applied: dict[Object, tree.Call] = {}
            for use in filter(_applies_a_block, used):
                applied.setdefault(self.code.calls.receiver(use), use)
            tables = {use for use in used if isinstance(use, tree.Table)}
            listed = {call.callee for table in tables for call in table.actions}
            called = {use.callee for use in used if isinstance(use, tree.Call)}
            for argument in instance.arguments.values():
                self._add_extern(argument)
            for local in block.locals:
                if isinstance(local, tree.Instance):
                    self._add_extern(member := self.code.calls.member(local))
                    if member in applied:
                        self._add_block(member, applied[member])
                elif isinstance(local, tree.Table) and local in tables:
                    self._add_table(local)
                elif isinstance(local, tree.Action) and (local in listed or local in called):
                    self._stage.actions.append(self._action(local, local in listed))
            for other, its_call in applied.items():
                self._add_block(other, its_call)
            self._add_calls([use for use in used if isinstance(use, tree.Call)], block)

    @contextmanager
    def _inside(self, instance: Object, call: tree.Call | None) -> Iterator[tree.Block]:
        block, calls = instance.block, self.code.calls
        assert block
        if call:
            self._bind_constants(block, call)
        outer, calls.owner = calls.owner, instance
        for parameter in block.constructor_parameters:
            self.code.bound[parameter] = instance.arguments[parameter.name]
        for local in block.locals:
            if isinstance(local, tree.Instance):
                calls.member(local)
        yield block
        calls.owner = outer

    def _bind_constants(self, block: tree.Block, call: tree.Call) -> None:
        """A table may take its size or its default's data from a parameter without a direction."""
        for own, known in zip(block.signature.parameters, call.callee.parameters, strict=False):
            if not own.direction and self._is_bound(given := call.arguments[known.name]):
                self.code.bound[own] = self.code.evaluate(given)
                self._per_call.add(own)

    def _uses_of(self, block: tree.Block) -> list[Use]:
        groups = ordered_groups(block) if block.states else []
        code: list[tree.Statement | tree.State] = [
            *(local for local in block.locals if isinstance(local, tree.Statement)),
            *block.body,
            *(state for group in groups for state in group),
        ]
        return list(uses(code, self._constant))

    def _add_calls(self, calls: list[tree.Call], block: tree.Block) -> None:
        for call in calls:
            if isinstance(call.callee, tree.Action) and call.callee not in block.locals:
                self._stage.global_actions.append(self._action(call.callee, has_data=False))
        self._stage.calls += filter(_calls_an_extern_function, calls)

    def _action(self, action: tree.Action, has_data: bool = True) -> Action:
        owner = self.code.calls.owner
        name = action.public_name
        if owner.block and action in owner.block.locals:
            name = self.code.calls.qualify(action.name, action.annotations)
        if name not in self._calls_of:
            used = uses(action.body, self._constant, enters_actions=True)
            self._calls_of[name] = [use for use in used if _calls_an_extern_function(use)]
        return Action(name, action, has_data)

    def _add_table(self, table: tree.Table) -> None:
        code, block = self.code, self.code.calls.owner.block
        assert block and table.default and isinstance(table.default.callee, tree.Action)
        declared = (call.callee for call in table.actions)
        actions = [self._action(action) for action in declared if isinstance(action, tree.Action)]
        if not isinstance(table, tree.ValueSet):
            self._stage.global_actions += (
                action for action in actions if action.declaration not in block.locals
            )
        data = (table.default.arguments[its.name] for its in table.default.callee.data)
        leaves = (leaf for argument in data for _, leaf in values.fields(code.value(argument)))
        given = {
            "implementation": table.implementation,
            "counters": table.counter,
            "meters": table.meters,
        }
        described = Table(
            code.calls.qualify(table.name, table.annotations),
            table,
            code.constant(table.size, "a table's size") if table.size else 0,
            actions,
            [leaf.value for leaf in leaves if isinstance(leaf, Const)],
            {name: code.calls.attached(table, name, its) for name, its in given.items() if its},
        )
        self.inventory.resources.append(described)
        if profile := described.attached.get("implementation"):
            self._add_extern(profile)

    def _constant(self, expression: tree.Expression) -> int | None:
        """Its value, if it depends on nothing but constants and constructors' parameters."""
        if not self._is_bound(expression, self._per_call):
            return None
        value = self.code.evaluate(expression)
        return value.value if isinstance(value, Const) else None

    def _is_bound(self, expression: tree.Expression, excluded: Container[object] = ()) -> bool:
        if isinstance(expression, tree.Reference):
            return expression.target in self.code.bound and expression.target not in excluded
        is_pure = not isinstance(expression, tree.Call | tree.Discard)
        return is_pure and all(self._is_bound(part, excluded) for part in tree.operands(expression))


def _applies_a_block(use: Use) -> TypeGuard[tree.Call]:
    if not isinstance(use, tree.Call) or not use.receiver:
        return False
    return isinstance(types.unspecialise(use.receiver.type)[0], tree.Signature)


def _calls_an_extern_function(use: Use) -> TypeGuard[tree.Call]:
    return isinstance(use, tree.Call) and not use.receiver and type(use.callee) is tree.Prototype
