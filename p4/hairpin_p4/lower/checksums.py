"""The Internet checksum (RFC 1071), its incremental update (RFC 1624), and v1model's hashes."""

from collections.abc import Callable
from functools import partial, reduce

from ..ir import build
from ..ir.expressions import Const, Expression, Query
from ..ir.writer import Writer


def checksum(out: Writer, data: Expression) -> Expression:
    """The sum does not depend on byte order, so it adds 32-bit words as they lie in memory."""
    padded = build.concat([data, Const(-data.width % 32, 0)])
    total = out.names.variable("sum", 64)
    for word in build.cut(padded, 32):
        out.assign(total, build.binary("+", total, build.resize(build.swap(word), 64)))
    # Adding a number to itself, rotated by half, leaves the end-around sum in the upper half.
    for width in (64, 32):
        whole, half = build.bits(total, 0, width), width // 2
        rotated = build.concat([build.bits(whole, 0, half), build.bits(whole, half, half)])
        folded = build.bits(build.binary("+", whole, rotated), half, half)
        out.assign(total, build.resize(folded, 64))
    return build.swap(build.invert(build.bits(total, 0, 16)))


def update(out: Writer, old_checksum: Expression, old: Expression, new: Expression) -> Expression:
    return checksum(out, build.concat([build.invert(old), new, build.invert(old_checksum)]))


def _crc(polynomial: int, ones: int, width: int) -> Callable[[Writer, Expression], Expression]:
    """Reflected, as BMv2's are. It starts from `ones`, and is inverted by them at the end."""

    def run(out: Writer, data: Expression) -> Expression:
        state: Expression = Const(32, ones)
        for piece in build.cut(data, 32):
            operands = state, build.swap(piece), Const(32, piece.width), Const(32, polynomial)
            state = out.copy("crc", Query(32, "crc", None, operands))
        return build.resize(build.binary("^", state, Const(32, ones)), width)

    return run


def _xor16(_out: Writer, data: Expression) -> Expression:
    words = build.cut(build.concat([data, Const(-data.width % 16, 0)]), 16)
    return reduce(partial(build.binary, "^"), words)


HASHES: dict[str, Callable[[Writer, Expression], Expression]] = {
    "csum16": checksum,
    "crc16": _crc(0xA001, 0, 16),
    "crc32": _crc(0xEDB88320, 0xFFFFFFFF, 32),
    "xor16": _xor16,
    "identity": lambda _, data: build.cut(data)[0],
}
