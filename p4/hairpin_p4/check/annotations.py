"""Reading annotations, and checking those to which P4 or P4Runtime gives a form."""

import re
from dataclasses import replace

from ..parse import syntax
from ..parse.lexer import TAKES_EXPRESSIONS
from ..source import ProgramError
from . import tree, types
from .annotated import Annotation, Annotations, Constant
from .conversions import constant_number
from .expressions import check_expression
from .scope import Scope

TRANSLATION = re.compile(
    r'"(?P<uri>.*)" , (?:string|(?:bit < )?(?P<width>\d\w*)(?: >)?)', re.DOTALL
)
"""The body of @p4runtime_translation."""

_PARTS = re.compile(r"@\s*(\w+)(?: \( ?(.*?) \))?", re.DOTALL)
_TAKE_A_STRING = ("name", "deprecated", "noWarn")


def read_annotations(nodes: syntax.Annotations, scope: Scope) -> Annotations:
    found: Annotations = {}
    for node in nodes:
        annotation = _read(node, scope)
        earlier = found.get(name := annotation.name)
        if earlier and (earlier.is_structured or annotation.is_structured):
            raise ProgramError(node.span, f"a structured annotation @{name} cannot be repeated")
        found[name] = replace(annotation, earlier=earlier)
    return found


def field_lists(nodes: syntax.Annotations, scope: Scope) -> frozenset[int]:
    """The indexes in each @field_list."""
    return frozenset(
        constant_number(_value(argument, scope), "a field list's index")
        for node in nodes
        if node.word.text == "@field_list"
        for argument in node.arguments or ()
    )


def _read(node: syntax.Annotation, scope: Scope) -> Annotation:
    parts = _PARTS.fullmatch(node.word.text)
    assert parts
    name, body = parts[1], parts[2] or ""
    if name in _TAKE_A_STRING:
        return Annotation(node.span, name, f'"{_string(node, name, scope)}"')
    if name == "field_list":
        return Annotation(node.span, name, ", ".join(map(str, sorted(field_lists((node,), scope)))))
    if name == "p4runtime_translation" and not TRANSLATION.fullmatch(body):
        raise ProgramError(node.span, f"@{name} takes a URI, and then bit<N>, N or string")
    if node.arguments is None:
        return Annotation(node.span, name, body)
    is_structured = f"@{name}" not in TAKES_EXPRESSIONS
    what = "a structured annotation" if is_structured else f"@{name}"
    return Annotation(node.span, name, "", _constants(node.arguments, what, scope), is_structured)


def _value(argument: syntax.Expression | syntax.Named, scope: Scope) -> tree.Expression:
    node = argument.value if isinstance(argument, syntax.Named) else argument
    if isinstance(node, syntax.Ignored):
        raise ProgramError(node.span, "expected a value")
    return check_expression(node, scope)


def _string(node: syntax.Annotation, name: str, scope: Scope) -> str:
    match [_value(argument, scope) for argument in node.arguments or ()]:
        case [tree.Text(type=types.STRING, value=text)]:
            return text
    raise ProgramError(node.span, f"@{name} takes one string")


def _constants(
    arguments: tuple[syntax.Expression | syntax.Named, ...], what: str, scope: Scope
) -> tuple[tuple[str | None, Constant], ...]:
    found, keys = [], set()
    for argument in arguments:
        if not isinstance(value := _value(argument, scope), tree.Literal | tree.Text):
            message = f"{what} holds constant numbers, strings and truth values"
            raise ProgramError(argument.span, message)
        key = argument.name.text if isinstance(argument, syntax.Named) else None
        if key and key in keys:
            raise ProgramError(argument.span, f"'{key}' is given twice")
        keys.add(key)
        found.append((key, bool(value.value) if value.type is types.BOOL else value.value))
    return tuple(found)
