"""P4's operators in terms of the IR's, which are few and unsigned."""

from ..ir import build
from ..ir.expressions import WORD_WIDTH, Const, Expression
from ..ir.writer import Writer
from ..source import unsupported

# The partial products of a wider multiplication would not fit in a BPF program's stack.
MAX_PRODUCT_WIDTH = 256


def unary(symbol: str, operand: Expression) -> Expression:
    if symbol == "-":
        return build.binary("-", Const(operand.width, 0), operand)
    return build.invert(operand)


def binary(
    out: Writer, symbol: str, left: Expression, right: Expression, signed: bool
) -> Expression:
    match symbol:
        case "++":
            return build.concat([left, right])
        case "<<" | ">>":
            return _shift(out, symbol, left, right, signed)
        case "<" | "<=" | ">" | ">=":
            return compare(symbol, left, right, signed)
        case "|+|" | "|-|":
            left, right = out.share("left", left), out.share("right", right)
            return (_saturate_signed if signed else _saturate)(out, symbol[1], left, right)
        case "/" | "%":
            return _divide(out, symbol, left, right)
        case "*" if left.width > MAX_PRODUCT_WIDTH:
            raise unsupported(out.span, f"multiplying more than {MAX_PRODUCT_WIDTH} bits")
    return build.binary(symbol, left, right)


def compare(symbol: str, left: Expression, right: Expression, signed: bool) -> Expression:
    if signed:
        bias = Const(left.width, 1 << (left.width - 1))
        left, right = build.binary("^", left, bias), build.binary("^", right, bias)
    if symbol.startswith(">"):
        return build.binary(symbol.replace(">", "<"), right, left)
    return build.binary(symbol, left, right)


def resize(out: Writer, value: Expression, width: int, signed: bool) -> Expression:
    if not width:
        return Const(0, 0)
    if not signed or width <= value.width:
        return build.resize(value, width)
    value = out.share("narrow", value)
    return build.concat([_sign_fill(value, width - value.width), value])


def _sign(value: Expression) -> Expression:
    return build.bits(value, value.width - 1, 1)


def _sign_fill(value: Expression, width: int) -> Expression:
    return build.choose(_sign(value), build.const(width, -1), Const(width, 0))


def _shift(
    out: Writer, symbol: str, value: Expression, count: Expression, signed: bool
) -> Expression:
    if signed and symbol == ">>":
        value = out.share("shifted", value)
        fill = out.share("sign", _sign_fill(value, value.width))
        magnitude = _shift(out, symbol, build.binary("^", value, fill), count, signed=False)
        return build.binary("^", magnitude, fill)
    if isinstance(count, Const):
        return build.shift(symbol, value, count)
    # P4 defines a shift by any count; C, only by one below the width.
    count = out.share("count", build.resize(count, max(count.width, 32)))
    in_range = build.binary("<", count, Const(count.width, value.width))
    shifted = build.shift(symbol, value, build.resize(count, 32))
    return build.choose(in_range, shifted, Const(value.width, 0))


def _divide(out: Writer, symbol: str, left: Expression, right: Expression) -> Expression:
    """Division by zero gives what BPF's does: a quotient of 0, and the dividend as remainder."""
    if left.width > WORD_WIDTH:
        raise unsupported(out.span, f"dividing more than {WORD_WIDTH} bits")
    left, right = out.share("dividend", left), out.share("divisor", right)
    zero = Const(left.width, 0)
    by_zero = zero if symbol == "/" else left
    return build.choose(build.binary("==", right, zero), by_zero, build.binary(symbol, left, right))


def _saturate(out: Writer, symbol: str, left: Expression, right: Expression) -> Expression:
    result = out.share("wrapped", build.binary(symbol, left, right))
    if symbol == "+":
        return build.choose(build.binary("<", result, left), build.const(left.width, -1), result)
    return build.choose(build.binary("<", left, right), Const(left.width, 0), result)


def _saturate_signed(out: Writer, symbol: str, left: Expression, right: Expression) -> Expression:
    result = out.share("wrapped", build.binary(symbol, left, right))
    can_overflow = build.binary("==" if symbol == "+" else "!=", _sign(left), _sign(right))
    changed_sign = build.binary("!=", _sign(left), _sign(result))
    lowest = Const(left.width, 1 << (left.width - 1))
    limit = build.choose(_sign(left), lowest, build.invert(lowest))
    return build.choose(build.logical("&&", [can_overflow, changed_sign]), limit, result)
