"""The methods that headers, unions and stacks have."""

from ..ir import build
from ..ir.expressions import Const, Expression
from ..ir.writer import Writer
from . import values
from .values import Composite


def is_valid(value: Composite) -> Expression:
    return build.logical("||", (each.valid for each in values.headers(value) if each.valid))


def shift_stack(out: Writer, stack: Composite, count: int) -> None:
    """Towards the end for push_front, and with a negative count to the front for pop_front."""
    elements = list(stack.parts.values())
    size, index = len(elements), values.variable(stack.next_index)
    for at in reversed(range(size)) if count > 0 else range(size):
        if not 0 <= at - count < size:
            values.invalidate(out, elements[at])
        elif count:
            values.store(out, elements[at], elements[at - count])
    step = Const(index.width, min(abs(count), size))
    if count > 0:
        has_room = build.binary("<", index, Const(index.width, size - step.value))
        moved = build.choose(has_room, build.binary("+", index, step), Const(index.width, size))
    else:
        is_beyond = build.binary("<", step, index)
        moved = build.choose(is_beyond, build.binary("-", index, step), Const(index.width, 0))
    out.assign(index, moved)
