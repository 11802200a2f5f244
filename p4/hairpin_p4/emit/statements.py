"""IR statements as C."""

from collections.abc import Iterator

from ..ir import build
from ..ir import statements as s
from ..ir.expressions import (
    PACKET,
    WORD_WIDTH,
    Advance,
    Const,
    Expression,
    Kind,
    Lacks,
    Op,
    Read,
    Var,
)
from .expressions import c_address, c_call, c_expression, c_signed, c_type
from .flow import has_port
from .identifiers import c_comment
from .nodes import Declare, Define, Directive, StructPointer, TailCall
from .wrapping import wrap

_ONE_LINE = (s.Assign, s.Goto, s.HandOn, s.Finish, s.Count, s.Effect, s.Store)
_COMPOUND = ("+", "-", "&", "|", "^")


def c_block(body: list[s.Statement], depth: int = 1) -> Iterator[str]:
    indent = "\t" * depth
    previous: s.Statement | None = None
    for at, statement in enumerate(body):
        starts_part = isinstance(statement, s.Note | s.Label)
        if starts_part and previous and not isinstance(previous, s.Note | s.Label):
            yield ""
        if isinstance(statement, s.If):
            yield from _if(statement, depth)
        elif isinstance(statement, s.Label):
            # In C, a label needs a statement, and a declaration is none.
            later = (body[next_] for next_ in range(at + 1, len(body)))
            following = next((each for each in later if not isinstance(each, s.Note)), None)
            is_bare = not following or isinstance(following, Declare | Define)
            yield f"{statement.label}:" + (";" if is_bare else "")
        else:
            for line in _simple(statement).split("\n"):
                yield from wrap(indent + line)
        previous = statement


def c_declarator(variable: Var) -> str:
    """Its type and its name."""
    if _points_at_struct(variable):
        return f"struct {variable.struct} *{variable.name}"
    if variable.kind is Kind.POINTER:
        return f"void *{variable.name}"
    is_flag = variable.kind is Kind.VALIDITY and variable.width == 1
    return f"{'hp_flag' if is_flag else c_type(variable.width)} {variable.name}"


def _points_at_struct(value: Expression) -> bool:
    return isinstance(value, StructPointer) and not value.needs_cast


def _if(statement: s.If, depth: int) -> Iterator[str]:
    indent = "\t" * depth
    head = f"if ({_condition(statement)})"
    match statement.then, statement.otherwise:
        case [only], [] if isinstance(only, _ONE_LINE):
            yield from wrap(f"{indent}{head}")
            yield from wrap(f"{indent}\t{_simple(only)}")
            return
    yield from wrap(f"{indent}{head} {{")
    yield from c_block(statement.then, depth + 1)
    rest = statement.otherwise
    while len(rest) == 1 and isinstance(link := rest[0], s.If):
        yield from wrap(f"{indent}}} else if ({_condition(link)}) {{")
        yield from c_block(link.then, depth + 1)
        rest = link.otherwise
    if rest:
        yield f"{indent}}} else {{"
        yield from c_block(rest, depth + 1)
    yield f"{indent}}}"


def _condition(branch: s.If) -> str:
    """Handing on is slow in any case, so the code is laid out for the packets that stay."""
    text = c_expression(branch.condition)
    then, otherwise = _is_rare(branch.then), _is_rare(branch.otherwise)
    if then == otherwise or isinstance(branch.condition, Lacks):
        return text
    return f"HP_RARELY({text})" if then else f"HP_USUALLY({text})"


def _is_rare(body: list[s.Statement]) -> bool:
    is_unlikely = any(isinstance(first, s.Hint) and not first.is_likely for first in body[:1])
    return is_unlikely or _hands_on(body)


def _hands_on(body: list[s.Statement]) -> bool:
    match body:
        case [*_, s.If(then=then, otherwise=otherwise)]:
            return _hands_on(then) and _hands_on(otherwise)
        case [*_, s.HandOn(tier=tier)]:
            return tier != "host"
    return False


def _simple(statement: s.Statement) -> str:
    match statement:
        case s.Note(text=text):
            return c_comment(text)
        case Directive(text=text):
            return text
        case s.Goto(label=label):
            return f"goto {label};"
        case s.Assign() | s.Lookup():
            return _assignment(statement)
        case Define(first=first):
            return f"{c_declarator(first.target)} = {_assigned(first)};"
        case Declare(variable=variable):
            return f"{c_declarator(variable)};"
        case s.Count(counter=counter, index=index, amount=amount):
            function = "hp_count_sparse" if counter.sparse else "hp_count"
            function = "hp_count_on_card" if counter.register else function
            return (
                f"{function}(&{counter.identifier}, {c_expression(index)}, {c_expression(amount)});"
            )
        case s.Store():
            return _store(statement)
        case s.MoveHead(count=count):
            moved = f"hp_move_head(ctx, {c_signed(count)}, &packet, &end)"
            return f"if (!{moved})\n\treturn XDP_ABORTED;"
        case TailCall(function=function, operands=operands):
            return f"return {function}({', '.join(map(c_expression, operands))});"
        case s.Effect():
            return f"{c_call(statement.function, statement.map, statement.operands)};"
        case s.HandOn(tier=tier, reason=reason):
            return f"return hp_to_{tier}({'' if tier == 'host' else c_expression(reason)});"
    assert isinstance(statement, s.Finish)
    verdict, port = c_expression(statement.verdict), c_expression(statement.port)
    if has_port(statement):
        return f"return hp_verdict({verdict}, {port}, port);"
    return f"return {verdict};"


def _store(store: s.Store) -> str:
    value = store.value
    address = c_address(store.pointer, 8 * store.offset, value.width)
    is_swapped = isinstance(value, Op) and value.operator == "swap"
    if is_swapped or (isinstance(value, Read) and value.offset % 8 == 0):
        return f"hp_store{value.width}({address}, {c_expression(build.swap(value))});"
    return f"hp_write{value.width}({address}, {c_expression(value)});"


def _assignment(statement: s.Assign | s.Lookup) -> str:
    target = statement.target
    match statement:
        case s.Assign(value=Op(operator=symbol, operands=(left, right))) if (
            left == target and symbol in _COMPOUND and target.width in (32, 64)
        ):
            return f"{target.name} {symbol}= {c_expression(right)};"
        case s.Assign(value=Advance(pointer=pointer, count=Const() as count)) if (
            pointer == target and not _points_at_struct(target)
        ):
            return f"{target.name} += {count.value};"
    return f"{target.name} = {_assigned(statement)};"


def _assigned(statement: s.Assign | s.Lookup) -> str:
    if isinstance(statement, s.Lookup):
        words = ", ".join(c_expression(_left_aligned(word)) for word in statement.key)
        return f"HP_FIND({statement.table.identifier}, {words})"
    target, value = statement.target, statement.value
    match value:
        case Const(value=number, label="") if target.kind is Kind.VALIDITY and number:
            return "hp_valid()" if value.width == 1 else f"hp_known({number})"
        case Var() if _points_at_struct(target) and (value == PACKET or _points_at_struct(value)):
            return f"(void *){value.name}"
    return c_expression(value)


def _left_aligned(word: Expression) -> Expression:
    return build.concat([word, Const(WORD_WIDTH - word.width, 0)])
