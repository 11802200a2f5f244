"""Constructors that simplify as they build, and ways to walk an expression."""

import operator
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

from .expressions import (
    WORD_WIDTH,
    Advance,
    Concat,
    Const,
    Expression,
    Lacks,
    Op,
    Position,
    Query,
    Read,
    Record,
    Slice,
    Var,
)

FALSE, TRUE = Const(1, 0), Const(1, 1)
COMPARISONS = ("==", "!=", "<", "<=")

_FOLDS: dict[str, Callable[[int, int], int]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": lambda left, right: left // right if right else 0,
    "%": lambda left, right: left % right if right else left,
    "&": operator.and_,
    "|": operator.or_,
    "^": operator.xor,
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
}


def const(width: int, value: int) -> Const:
    return Const(width, value & ((1 << width) - 1))


def bits(value: Expression, low: int, width: int) -> Expression:
    """`width` bits of a value, from bit `low` upwards."""
    assert width > 0 and 0 <= low <= value.width - width
    if width == value.width:
        return value
    match value:
        case Const():
            return const(width, value.value >> low)
        case Slice():
            return Slice(width, value.operand, value.low + low)
        case Read():
            return Read(width, value.pointer, value.offset + value.width - low - width)
        case Concat():
            pieces = []
            top = value.width
            for part in value.parts:
                bottom = top - part.width
                first, last = max(bottom, low), min(top, low + width)
                if first < last:
                    pieces.append(bits(part, first - bottom, last - first))
                top = bottom
            return concat(pieces)
    return Slice(width, value, low)


def cut(value: Expression, width: int = WORD_WIDTH) -> list[Expression]:
    """Cut a value into pieces, from the left. The last may be narrower."""
    tops = range(value.width, 0, -width)
    return [bits(value, max(top - width, 0), min(top, width)) for top in tops]


def concat(parts: Iterable[Expression]) -> Expression:
    flat: list[Expression] = []
    for part in parts:
        for piece in part.parts if isinstance(part, Concat) else (part,):
            if flat and (joined := _join(flat[-1], piece)):
                flat[-1] = joined
            elif piece.width:
                flat.append(piece)
    if len(flat) > 1:
        return Concat(sum(piece.width for piece in flat), tuple(flat))
    return flat[0] if flat else Const(0, 0)


def resize(value: Expression, width: int) -> Expression:
    """Drop high bits, or add zeros."""
    if width <= value.width:
        return bits(value, 0, width)
    if isinstance(value, Const):
        return replace(value, width=width)
    return concat([Const(width - value.width, 0), value])


def shift(symbol: str, value: Expression, count: Expression) -> Expression:
    if not isinstance(count, Const):
        return Op(value.width, symbol, (value, count))
    kept = value.width - count.value
    if kept <= 0:
        return Const(value.width, 0)
    if symbol == "<<":
        return concat([bits(value, 0, kept), Const(count.value, 0)])
    return resize(bits(value, count.value, kept), value.width)


def binary(symbol: str, left: Expression, right: Expression) -> Expression:
    assert left.width == right.width, (symbol, left, right)
    width = 1 if symbol in COMPARISONS else left.width
    if isinstance(left, Const) and isinstance(right, Const):
        return const(width, _FOLDS[symbol](left.value, right.value))
    if isinstance(left, Const) and symbol in ("+", "*", "&", "|", "^", "==", "!="):
        left, right = right, left
    if right == Const(right.width, 0) and symbol in ("+", "-", "|", "^", "&", "*"):
        return right if symbol in "&*" else left
    if isinstance(right, Const) and right.width == 1 and symbol in ("==", "!="):
        return left if (symbol == "==") == bool(right.value) else invert(left)
    return Op(width, symbol, (left, right))


def invert(value: Expression) -> Expression:
    match value:
        case Const():
            return const(value.width, ~value.value)
        case Op(operator="~", operands=(inner,)):
            return inner
        case Op(operator="==" | "!=" as symbol):
            return Op(1, "!=" if symbol == "==" else "==", value.operands)
        case Op(operator="<" | "<=" as symbol):
            return Op(1, "<=" if symbol == "<" else "<", value.operands[::-1])
    return Op(value.width, "~", (value,))


def swap(value: Expression) -> Expression:
    """Constants are left for clang to swap, so that the C shows them as the program does."""
    if isinstance(value, Op) and value.operator == "swap":
        return value.operands[0]
    return value if value.width == 8 else Op(value.width, "swap", (value,))


def logical(symbol: str, terms: Iterable[Expression]) -> Expression:
    """`&&` or `||` of any number of terms."""
    neutral, decisive = (TRUE, FALSE) if symbol == "&&" else (FALSE, TRUE)
    kept = [term for term in terms if term != neutral]
    if decisive in kept:
        return decisive
    return Op(1, symbol, tuple(kept)) if len(kept) > 1 else (kept or [neutral])[0]


def choose(condition: Expression, then: Expression, otherwise: Expression) -> Expression:
    assert condition.width == 1 and then.width == otherwise.width
    if isinstance(condition, Const):
        return then if condition.value else otherwise
    return then if then == otherwise else Op(then.width, "?:", (condition, then, otherwise))


def rebuild(value: Expression, change: Callable[[Expression], Expression]) -> Expression:
    """Apply `change` to each operand, but not to pointers, and simplify the result."""
    match value:
        case Slice():
            return bits(change(value.operand), value.low, value.width)
        case Concat():
            return concat(map(change, value.parts))
        case Op():
            return operation(value.operator, *map(change, value.operands))
        case Advance():
            return replace(value, count=change(value.count))
        case Record():
            return replace(value, index=change(value.index))
        case Query():
            return replace(value, operands=tuple(map(change, value.operands)))
    return value


def operation(symbol: str, *operands: Expression) -> Expression:
    match symbol:
        case "~":
            return invert(*operands)
        case "swap":
            return swap(*operands)
        case "?:":
            return choose(*operands)
        case "&&" | "||":
            return logical(symbol, operands)
        case "<<" | ">>":
            return shift(symbol, *operands)
    return binary(symbol, *operands)


def parts(value: Expression) -> Iterator[Expression]:
    """The value, and all that it is made of."""
    yield value
    match value:
        case Read(pointer=pointer) | Position(pointer=pointer) | Lacks(pointer=pointer):
            yield pointer
        case Advance():
            yield value.pointer
            yield from parts(value.count)
        case Slice(operand=inner) | Record(index=inner):
            yield from parts(inner)
        case Concat(parts=inners) | Op(operands=inners) | Query(operands=inners):
            for inner in inners:
                yield from parts(inner)


def variables(value: Expression) -> Iterator[Var]:
    return (each for each in parts(value) if isinstance(each, Var))


def _join(high: Expression, low: Expression) -> Expression | None:
    width = high.width + low.width
    match high, low:
        case Const(), Const():
            return Const(width, high.value << low.width | low.value)
        case Read(), Read() if high.pointer == low.pointer:
            if high.offset + high.width == low.offset:
                return Read(width, high.pointer, high.offset)
        case Slice(), Slice() if high.low == low.low + low.width and high.operand == low.operand:
            return bits(low.operand, low.low, width)
    return None
