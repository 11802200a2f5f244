"""Parsing: preprocessed text to a syntax tree."""

from functools import cache
from typing import Any, get_args

from lark import Token, Tree, UnexpectedToken
from lark.lexer import PatternStr

from ..source import ProgramError, Source, Span
from . import precedence, syntax
from .lexer import span_of
from .tables import parser

# Later phases recurse over the tree, and clang has less room than they for an expression.
# A chain of operators or of else-ifs nests too.
MAX_STATEMENT_DEPTH = 2_000
MAX_EXPRESSION_DEPTH = 250

_MAX_EXPECTATIONS = 4


def parse(source: Source) -> syntax.Start:
    try:
        tree = parser().parse(source.text)
    except UnexpectedToken as error:
        raise _explain(error, source) from None
    program: syntax.Start = _build(tree, statements=0, expressions=0)
    return program


def _build(node: Tree[Token] | Token | None, statements: int, expressions: int) -> Any:  # noqa: ANN401
    """The node lies within so many statements, and so many expressions."""
    if node is None:
        return None
    if isinstance(node, Token):
        return syntax.Word(span_of(node), node.value)
    meta, (node_class, is_expression) = node.meta, _node_class(node.data)
    span = Span(0, 0) if meta.empty else Span(meta.start_pos, meta.end_pos)
    if is_chain := node.data == "chain":
        expressions += precedence.depth(map(str, node.children[1::2]))
    elif is_expression:
        expressions += 1
    elif node_class:
        statements += 1
    if statements > MAX_STATEMENT_DEPTH or expressions > MAX_EXPRESSION_DEPTH:
        limit = MAX_STATEMENT_DEPTH if statements > MAX_STATEMENT_DEPTH else MAX_EXPRESSION_DEPTH
        raise ProgramError(span, f"this is nested more than {limit:,} deep")
    parts = [_build(child, statements, expressions) for child in node.children]
    if is_chain:
        spans = map(_with_parentheses, node.children[::2])
        return precedence.group(list(zip(spans, parts[::2], strict=True)), parts[1::2])
    return node_class(span, *parts) if node_class else tuple(parts)


@cache
def _node_class(rule: str) -> tuple[type | None, bool]:
    """None for a rule that builds a tuple; and whether the class is an expression."""
    found = getattr(syntax, rule.title().replace("_", ""), None)
    return (
        (found, found in get_args(syntax.Expression)) if isinstance(found, type) else (None, False)
    )


def _with_parentheses(operand: Any) -> Span:  # noqa: ANN401
    return Span(operand.meta.container_start_pos, operand.meta.container_end_pos)


def _explain(error: UnexpectedToken, source: Source) -> ProgramError:
    token = error.token
    accepted = error.accepts or error.expected
    found = "the end of the file" if token.type == "$END" else f"'{token.value}'"
    if "SEMICOLON" in accepted and _starts_line(token, source):
        end = _end_of_previous_token(token, source)
        return ProgramError(Span(end, end), f"expected ';' before {found}")
    wanted = sorted({_describe(terminal) for terminal in accepted})
    if "INTEGER" in accepted and "BANG" in accepted:
        wanted = ["an expression"]
    if len(wanted) > _MAX_EXPECTATIONS:
        return ProgramError(span_of(token), f"syntax error at {found}")
    return ProgramError(span_of(token), f"expected {' or '.join(wanted)}, found {found}")


def _starts_line(token: Token, source: Source) -> bool:
    return "\n" in source.text[_end_of_previous_token(token, source) : token.start_pos]


def _end_of_previous_token(token: Token, source: Source) -> int:
    lines = source.text[: token.start_pos].split("\n")
    while lines and (lines[-1].startswith("#") or not lines[-1].strip()):
        lines.pop()
    return len("\n".join(lines).rstrip())


def _describe(terminal: str) -> str:
    for definition in parser().terminals:
        if definition.name == terminal and isinstance(definition.pattern, PatternStr):
            return f"'{definition.pattern.value}'"
    descriptions = {
        "_OPEN": "'<'",
        "_CLOSE": "'>'",
        "_CAST": "'('",
        "INTEGER": "a number",
        "COMPOUND_EQUALS": "'='",
        "ANNOTATION": "an annotation",
    }
    return descriptions.get(terminal, f"a {terminal.strip('_').lower()}")
