"""Checking what holds code: functions, actions, controls and parsers."""

from collections.abc import Callable
from functools import cache
from itertools import pairwise
from typing import TypeVar

from ..parse import syntax
from ..source import ProgramError, unsupported
from . import calls, tree, types
from .annotations import read_annotations
from .conversions import constant_number
from .expressions import MAX_STACK_FIELDS, check_construction, check_expression
from .scope import AlreadyReportedError, Scope
from .statements import always_returns, check_compound, check_statements
from .states import FINAL_STATES, check_state, require_an_end
from .tables import check_table, check_value_set
from .type_declarations import (
    Arguments,
    check_constructor_parameters,
    check_parameters,
    check_prototype,
    check_signature,
)

_Checked = TypeVar("_Checked")


def declare_function(node: syntax.Function, scope: Scope) -> tree.Function:
    function = _function(node, scope)
    if function.placeholders:
        function.specialise = _specialiser(lambda given: _function(node, scope, given), scope)
    scope.overload(node.name, function)
    return function


def declare_action(node: syntax.Action, scope: Scope) -> tree.Action:
    inner = scope.nested("action")
    parameters = _required(check_parameters(node.parameters, inner))
    for before, parameter in pairwise(parameters):
        if parameter.direction and not before.direction:
            raise ProgramError(parameter.span, "parameters with a direction come first")
    for parameter in parameters:
        if not types.is_data(parameter.type):
            raise ProgramError(parameter.span, f"an action cannot take {parameter.type}")
    action = tree.Action(node.name.span, node.name.text, (), parameters, types.VOID)
    action.annotations = read_annotations(node.annotations, scope)
    action.body = check_compound(node.body, inner.nested())
    scope.declare(node.name, action)
    return action


def declare_instance(node: syntax.Instantiation, scope: Scope) -> tree.Instance:
    if not isinstance(node.type, syntax.NamedType):
        raise ProgramError(node.type.span, "this cannot be instantiated")
    value = check_construction(node.span, node.type, node.arguments, scope)
    if value.block and scope.inside != (keyword := value.block.signature.keyword):
        raise ProgramError(node.type.span, f"a {keyword} can only be instantiated in a {keyword}")
    if value.block and types.ANY in types.decompose(value.type)[1]:
        message = f"cannot tell the type arguments: write {value.block.name}<TYPE>(...)"
        raise ProgramError(node.type.span, message)
    type_ = value.type
    for size in reversed(node.sizes):
        count = constant_number(check_expression(size, scope), "an array's size")
        if not 0 < count <= MAX_STACK_FIELDS:
            raise ProgramError(size.span, f"an array has from 1 to {MAX_STACK_FIELDS:,} instances")
        type_ = types.Stack(type_, count)
    instance = tree.Instance(node.name.span, node.name.text, value, type_)
    instance.annotations = read_annotations(node.annotations, scope)
    _check_abstract_methods(node, value, scope)
    scope.declare(node.name, instance)
    return instance


def declare_block(node: syntax.Block, scope: Scope) -> tree.Block:
    block = _block(node, scope)
    if block.signature.placeholders:
        block.specialise = _specialiser(lambda given: _block(node, scope, given), scope)
    scope.overload_constructor(node.name, block)
    return block


def _specialiser(
    check: Callable[[Arguments], _Checked], scope: Scope
) -> Callable[[Arguments], _Checked]:
    """A generic declaration is checked once as it stands, and again for each list of arguments."""
    is_faulty = bool(scope.problems)

    @cache
    def specialise(arguments: Arguments) -> _Checked:
        if is_faulty:  # its errors would be repeated, and it may now find itself to call
            raise AlreadyReportedError
        return check(arguments)

    return specialise


def _required(parameters: tuple[tree.Variable, ...]) -> tuple[tree.Variable, ...]:
    for parameter in parameters:
        if optional := parameter.annotations.get("optional"):
            raise ProgramError(optional.span, "this parameter cannot be @optional")
    return parameters


def _function(node: syntax.Function, scope: Scope, arguments: Arguments = None) -> tree.Function:
    inner = scope.nested("function")
    head = check_prototype(node, inner, arguments)
    if head.result is not types.VOID and not types.is_data(head.result):
        raise unsupported(node.result.span, f"a function that returns {head.result}")
    problems = len(scope.problems)
    body = check_compound(node.body, inner.nested(result=head.result))
    parameters = _required(head.parameters)
    function = tree.Function(head.span, head.name, head.placeholders, parameters, head.result, body)
    function.annotations = read_annotations(node.annotations, scope)
    is_whole = len(scope.problems) == problems
    if is_whole and head.result is not types.VOID and not always_returns(body):
        raise ProgramError(head.span, f"'{head.name}' does not return a value on every path")
    return function


def _check_abstract_methods(
    node: syntax.Instantiation, value: tree.Construct, scope: Scope
) -> None:
    """Only an extern of the program's own has any. It is never run, so they are only checked."""
    extern, bindings = types.unspecialise(value.type)
    wanted = extern.abstract_methods if isinstance(extern, tree.Extern) else []
    missing = {method.name: method for method in wanted}
    if node.members is not None and not isinstance(extern, tree.Extern):
        raise ProgramError(node.name.span, "only an extern has methods to implement")
    inner = scope.nested()
    inner.names["this"] = tree.Variable(node.span, "this", value.type, "")
    for member in node.members or ():
        if isinstance(member, syntax.Instantiation):
            declare_instance(member, inner)
            continue
        function, method = _function(member, inner), missing.pop(member.name.text, None)
        if not method:
            raise ProgramError(function.span, f"{extern} has no abstract method '{function.name}'")
        if not calls.implements(function, method, bindings):
            raise ProgramError(function.span, f"this is not how {extern} declares '{method.name}'")
    for method in missing.values():
        if "optional" not in method.annotations:
            raise ProgramError(node.name.span, f"this instance must implement '{method.name}'")


def _block(node: syntax.Block, scope: Scope, arguments: Arguments = None) -> tree.Block:
    keyword = node.keyword.text
    if keyword == "package":
        raise ProgramError(node.name.span, f"this {keyword} cannot have a body")
    outer = scope.nested(keyword)
    signature = check_signature(node, outer, arguments)
    constructor_parameters = check_constructor_parameters(node.constructor_parameters or (), outer)
    _required(constructor_parameters)
    block = tree.Block(node.name.span, node.name.text, signature, constructor_parameters)
    block.annotations = read_annotations(node.annotations, scope)

    inner = outer.nested()
    state_names = {part.name.text for part in node.parts if isinstance(part, syntax.State)}
    for part in node.parts:
        with inner.recovering(part):
            _part(part, block, state_names, inner)

    bodies = [part for part in node.parts if isinstance(part, syntax.Compound)]
    if keyword == "parser" and "start" not in state_names:
        raise ProgramError(node.name.span, "a parser needs a state named 'start'")
    if keyword == "parser" and state_names == block.states.keys():
        require_an_end(block)
    if keyword == "control" and (len(bodies) != 1 or node.parts[-1] is not bodies[0]):
        raise ProgramError(node.name.span, "a control ends with its one apply block")
    return block


def _part(node: syntax.Node, block: tree.Block, state_names: set[str], scope: Scope) -> None:
    match node, scope.inside:
        case ((syntax.Constant() | syntax.Variable() as declaration), _):
            block.locals += check_statements([declaration], scope)
        case syntax.Instantiation() as instantiation, _:
            block.locals.append(declare_instance(instantiation, scope))
        case syntax.Action() as action, "control":
            block.locals.append(declare_action(action, scope))
        case syntax.Table() as table, "control":
            checked = check_table(table, scope)
            scope.declare(table.name, checked)
            block.locals.append(checked)
        case syntax.Compound() as body, "control":
            block.body = check_compound(body, scope.nested())
        case syntax.State(name=name) as state, "parser":
            if name.text in block.states or name.text in FINAL_STATES:
                raise ProgramError(name.span, f"there is already a state '{name.text}'")
            block.states[name.text] = check_state(state, state_names, scope.nested())
        case syntax.ValueSet() as value_set, "parser":
            declared = check_value_set(value_set, scope)
            scope.declare(value_set.name, declared)
            block.locals.append(declared)
        case _:
            raise ProgramError(node.span, f"this does not belong in a {scope.inside}")
