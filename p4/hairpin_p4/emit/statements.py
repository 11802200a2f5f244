"""IR statements as C."""

from collections.abc import Iterator

from ..ir import build
from ..ir import statements as s
from ..ir.expressions import WORD_WIDTH, Const, Expression, Kind, Lacks, Op, Read, Var
from .expressions import c_address, c_call, c_expression


def c_block(body: list[s.Statement], depth: int = 1) -> Iterator[str]:
    indent = "\t" * depth
    previous: s.Statement | None = None
    for statement in body:
        starts_part = isinstance(statement, s.Note | s.Label)
        if starts_part and previous and not isinstance(previous, s.Note | s.Label):
            yield ""
        if isinstance(statement, s.If):
            yield from _if(statement, depth)
        elif isinstance(statement, s.Label):
            yield f"{statement.label}:" + (";" if statement is body[-1] else "")
        else:
            yield from (indent + line for line in _simple(statement).split("\n"))
        previous = statement


def c_comment(text: str) -> str:
    """Names from annotations and files can hold anything, and must not end the comment."""
    safe = "".join(each if each.isalnum() or each in " ._-" else "_" for each in text)
    return f"/* {safe} */"


def _if(statement: s.If, depth: int) -> Iterator[str]:
    indent = "\t" * depth
    head = f"if ({_condition(statement)})"
    match statement.then, statement.otherwise:
        case [s.Assign() | s.Goto() | s.HandOn() | s.Finish() | s.Count() | s.Effect() as only], []:
            yield f"{indent}{head}"
            yield f"{indent}\t{_simple(only)}"
            return
    yield f"{indent}{head} {{"
    yield from c_block(statement.then, depth + 1)
    rest = statement.otherwise
    while len(rest) == 1 and isinstance(link := rest[0], s.If):
        yield f"{indent}}} else if ({_condition(link)}) {{"
        yield from c_block(link.then, depth + 1)
        rest = link.otherwise
    if rest:
        yield f"{indent}}} else {{"
        yield from c_block(rest, depth + 1)
    yield f"{indent}}}"


def _condition(branch: s.If) -> str:
    """Handing on is slow in any case, so the code is laid out for the packets that stay."""
    text = c_expression(branch.condition)
    then, otherwise = _hands_on(branch.then), _hands_on(branch.otherwise)
    if then == otherwise or isinstance(branch.condition, Lacks):
        return text
    return f"HP_RARELY({text})" if then else f"HP_USUALLY({text})"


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
        case s.Goto(label=label):
            return f"goto {label};"
        case s.Assign(target=target, value=value):
            return f"{target.name} = {_assigned(target, value)};"
        case s.Lookup(target=target, table=table, key=key):
            words = ", ".join(c_expression(_left_aligned(word)) for word in key)
            return f"{target.name} = HP_FIND({table.identifier}, {words});"
        case s.Count(counter=counter, index=index, amount=amount):
            function = "hp_count_sparse" if counter.sparse else "hp_count"
            return (
                f"{function}(&{counter.identifier}, {c_expression(index)}, {c_expression(amount)});"
            )
        case s.Store(pointer=pointer, offset=offset, value=value):
            address = c_address(pointer, offset, value.width // 8)
            is_swapped = isinstance(value, Op) and value.operator == "swap"
            if is_swapped or (isinstance(value, Read) and value.offset % 8 == 0):
                return f"hp_store{value.width}({address}, {c_expression(build.swap(value))});"
            return f"hp_write{value.width}({address}, {c_expression(value)});"
        case s.MoveHead(count=count):
            moved = f"hp_move_head(ctx, {c_expression(count)}, &packet, &end)"
            return f"if (!{moved})\n\treturn XDP_ABORTED;"
        case s.Effect():
            return f"{c_call(statement.function, statement.map, statement.operands)};"
        case s.HandOn(tier="host"):
            return "return hp_to_host();"
        case s.HandOn(tier=tier, reason=reason):
            return f"return hp_to_{tier}({c_expression(reason)});"
        case s.Finish(verdict=Const(label="XDP_ABORTED" | "XDP_DROP" | "XDP_PASS" as label)):
            return f"return {label};"
    assert isinstance(statement, s.Finish)
    verdict, port = c_expression(statement.verdict), c_expression(statement.port)
    return f"return hp_verdict({verdict}, {port}, port);"


def _assigned(target: Var, value: Expression) -> str:
    if (
        target.kind is Kind.VALIDITY
        and isinstance(value, Const)
        and value.value
        and not value.label
    ):
        return "hp_valid()" if value == build.TRUE else f"hp_known({value.value})"
    return c_expression(value)


def _left_aligned(word: Expression) -> Expression:
    return build.concat([word, Const(WORD_WIDTH - word.width, 0)])
