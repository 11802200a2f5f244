"""Checking statements."""

from collections.abc import Iterable
from dataclasses import replace

from ..parse import syntax
from ..source import ProgramError, suggestion, unsupported
from . import operators, tree, types
from .annotated import Annotations
from .annotations import read_annotations
from .calls import require_writable
from .conversions import cast, convert, is_constant, require_type
from .expressions import check_declared_type, check_expression, check_type, meaning_of
from .scope import Scope


def check_statements(nodes: Iterable[syntax.Statement], scope: Scope) -> list[tree.Statement]:
    checked = []
    for node in nodes:
        with scope.recovering(node):
            checked += _statement(node, scope)
    return checked


def check_compound(node: syntax.Compound, scope: Scope) -> list[tree.Statement]:
    """Its declarations go into `scope` itself."""
    return _as_annotated(node, check_statements(node.statements, scope), scope)


def declare_constant(node: syntax.Constant, scope: Scope) -> None:
    value = convert(check_expression(node.value, scope), check_type(node.type, scope))
    if not is_constant(value):
        raise ProgramError(value.span, "a constant's value must be known when compiling")
    scope.declare(node.name, value)


def temporary(name: str, value: tree.Expression, body: list[tree.Statement]) -> tree.Expression:
    """Adds a variable to a body, so that a value that is used twice is evaluated once."""
    variable = tree.Variable(value.span, name, value.type)
    body.append(tree.Declare(value.span, variable, value))
    return tree.Reference(value.span, value.type, variable, name)


def hints(annotations: Annotations) -> list[tree.Statement]:
    """For a block or a state to start with. Both annotations together say nothing."""
    names = annotations.keys() & {"likely", "unlikely"}
    return [
        tree.Hint(annotations[name].span, name == "likely") for name in names if len(names) == 1
    ]


def always_returns(body: list[tree.Statement]) -> bool:
    def returns(statement: tree.Statement) -> bool:
        match statement:
            case tree.If(then=then, otherwise=otherwise):
                return always_returns(then) and always_returns(otherwise)
            case tree.Atomic(body=inner):
                return always_returns(inner)
            case tree.Switch(cases=cases, default=default):
                return always_returns(default) and all(always_returns(case) for _, case in cases)
        return isinstance(statement, tree.Return)

    return any(map(returns, body))


def _statement(node: syntax.Statement, scope: Scope) -> list[tree.Statement]:
    match node:
        case syntax.Compound():
            return check_compound(node, scope.nested())
        case syntax.Constant():
            declare_constant(node, scope)
        case syntax.Variable():
            return [_variable(node, scope)]
        case syntax.Assignment():
            return _assignment(node, scope)
        case syntax.Call():
            call = check_expression(node, scope)
            return [tree.Evaluate(node.span, call)] if isinstance(call, tree.Call) else []
        case syntax.If(span, condition, then, otherwise):
            test = convert(check_expression(condition, scope), types.BOOL)
            return [tree.If(span, test, _branch(then, scope), _branch(otherwise, scope))]
        case syntax.Switch():
            return [_switch(node, scope)]
        case syntax.For() | syntax.ForEach():
            return _as_annotated(node, [_loop(node, scope)], scope)
        case syntax.Jump():
            return [_loop(node, scope)]
        case syntax.Return():
            return [_return(node, scope)]
        case syntax.Exit(span):
            if scope.inside not in ("control", "action"):
                raise ProgramError(span, f"a {scope.inside} cannot exit")
            return [tree.Exit(span)]
        case syntax.Instantiation(span):
            raise ProgramError(span, "instantiate this before the apply block or the first state")
    return []


def _as_annotated(
    node: syntax.Compound | syntax.For | syntax.ForEach, body: list[tree.Statement], scope: Scope
) -> list[tree.Statement]:
    annotations = read_annotations(node.annotations, scope)
    atomic = annotations.get("atomic")
    return hints(annotations) + ([tree.Atomic(atomic.span, body)] if atomic else body)


def _branch(node: syntax.Statement | None, scope: Scope) -> list[tree.Statement]:
    """The grammar puts declarations only within braces, so a branch needs no scope of its own."""
    return check_statements([node], scope) if node else []


def _variable(node: syntax.Variable, scope: Scope) -> tree.Declare:
    type_ = check_declared_type(node, scope)
    if not types.is_data(type_):
        raise ProgramError(node.type.span, f"a variable cannot have the type {type_}")
    value = convert(check_expression(node.value, scope), type_) if node.value else None
    variable = tree.Variable(node.name.span, node.name.text, type_)
    scope.declare(node.name, variable)
    return tree.Declare(node.span, variable, value)


def _assignment(node: syntax.Assignment, scope: Scope) -> list[tree.Statement]:
    if isinstance(part := node.target, syntax.OffsetSlice) and not is_constant(
        check_expression(part.low, scope)
    ):
        return _offset_assignment(node, part, scope)
    target = check_expression(node.target, scope)
    require_writable(target)
    value = check_expression(node.value, scope)
    if symbol := node.operator.text.removesuffix("="):
        value = operators.binary(node.span, symbol, target, value)
    return [tree.Assign(node.span, target, convert(value, target.type))]


def _offset_assignment(
    node: syntax.Assignment, target: syntax.OffsetSlice, scope: Scope
) -> list[tree.Statement]:
    """`base[low +: width] = value` with a computed `low` is an assignment to all of `base`."""
    span, body = node.span, list[tree.Statement]()
    base, low, width = (
        check_expression(part, scope) for part in (target.base, target.low, target.width)
    )
    require_writable(base)
    low = temporary(
        "low", low if low.type is not types.INTEGER else convert(low, types.Bits(32)), body
    )
    old, value = operators.offset_slice(span, base, low, width), check_expression(node.value, scope)
    if symbol := node.operator.text.removesuffix("="):
        value = operators.binary(span, symbol, old, value)
    # Flip the bits that differ.
    change = operators.binary(span, "^", old, convert(value, old.type))
    whole = types.Bits(types.scalar_width(base.type) or 0)
    change = cast(span, operators.binary(span, "<<", cast(span, change, whole), low), base.type)
    return [*body, tree.Assign(span, base, operators.binary(span, "^", base, change))]


def _loop(node: syntax.For | syntax.ForEach | syntax.Jump, scope: Scope) -> tree.Statement:
    if isinstance(node, syntax.Jump):
        if not scope.in_loop:
            raise ProgramError(node.span, f"'{node.keyword.text}' belongs in a loop")
        return tree.Break(node.span) if node.keyword.text == "break" else tree.Continue(node.span)
    if scope.inside == "parser":
        raise ProgramError(node.span, "a parser loops by its transitions, and not with 'for'")
    inner = replace(scope.nested(), in_loop=True)
    if isinstance(node, syntax.ForEach):
        return _for_each(node, inner)
    start = check_statements(node.start, inner)
    condition = convert(check_expression(node.condition, inner), types.BOOL)
    steps = check_statements(node.steps, inner)
    return tree.For(node.span, start, condition, steps, _branch(node.body, inner))


def _for_each(node: syntax.ForEach, scope: Scope) -> tree.ForEach:
    name, type_ = node.variable.name, check_declared_type(node.variable, scope)
    if not types.is_data(type_):
        raise ProgramError(node.variable.type.span, f"a variable cannot have the type {type_}")
    collection: tree.Expression | tree.Range
    if isinstance(node.collection, syntax.Range):
        if not isinstance(type_, types.Bits):
            raise ProgramError(node.variable.type.span, f"a range has numbers, not {type_}")
        ends = node.collection.low, node.collection.high
        collection = tree.Range(*(convert(check_expression(end, scope), type_) for end in ends))
    else:
        collection = require_type(check_expression(node.collection, scope))
        match collection.type:
            case types.List():
                collection = convert(collection, types.List(type_))
            case types.Stack() | types.Tuple():
                count = len(types.components(collection.type) or ())
                collection = convert(collection, types.Stack(type_, count))
            case _:
                raise ProgramError(collection.span, f"cannot loop over {collection.type}")
    variable = tree.Variable(name.span, name.text, type_)
    scope.declare(name, variable)
    return tree.ForEach(node.span, variable, collection, _branch(node.body, scope))


def _return(node: syntax.Return, scope: Scope) -> tree.Return:
    if scope.inside == "parser":
        raise ProgramError(node.span, "a parser cannot return; use a transition")
    if (node.value is None) != (scope.result is types.VOID):
        wanted = "no value" if node.value else f"a value of {scope.result}"
        raise ProgramError(node.span, f"this {scope.inside} returns {wanted}")
    value = convert(check_expression(node.value, scope), scope.result) if node.value else None
    return tree.Return(node.span, value)


def _switch(node: syntax.Switch, scope: Scope) -> tree.Switch:
    if scope.inside == "parser":
        raise unsupported(node.span, "switch in a parser; use select")
    if scope.inside == "action":
        raise ProgramError(node.span, "an action cannot hold a switch; use if")
    subject = check_expression(node.subject, scope)
    if types.scalar_width(subject.type) is None:
        raise ProgramError(subject.span, f"cannot switch on {subject.type}")
    switch = tree.Switch(node.span, subject, [], [])
    falling: list[int] = []
    for case in node.cases:
        body = _branch(case.body, scope)
        if isinstance(case.label, syntax.Wildcard):
            if case is not node.cases[-1]:
                raise ProgramError(case.label.span, "'default' must be the last label")
            switch.default = body
            return switch
        label = _label(case.label, subject, scope)
        if label in switch.spans:
            raise ProgramError(case.label.span, "this label is already in the switch")
        switch.spans[label] = case.label.span
        falling.append(label)
        if case.body:
            switch.cases.append((falling, body))
            falling = []
    return switch


def _table_that_ran(subject: tree.Expression) -> tree.Table | None:
    match subject:
        case tree.Member(
            name="action_run", base=tree.Call(receiver=tree.Reference(target=tree.Table() as table))
        ):
            return table
    return None


def _label(node: syntax.Expression, subject: tree.Expression, scope: Scope) -> int:
    type_ = subject.type
    if table := _table_that_ran(subject):
        actions = [call.callee for call in table.actions]
        action = meaning_of(node, scope)
        if not isinstance(action, tree.Action) or action not in actions:
            name = node.name.text if isinstance(node, syntax.Name) else ""
            hint = suggestion(name, (listed.name for listed in actions))
            raise ProgramError(node.span, f"this is not {type_}{hint}")
        return actions.index(action) + 1
    label = convert(check_expression(node, scope), type_)
    if not isinstance(label, tree.Literal):
        raise ProgramError(node.span, "a label must be known when compiling")
    return label.value
