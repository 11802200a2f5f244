"""Has a program write down what it does with a packet. Only `hairpin trace` compiles it so."""

from collections.abc import Mapping

from ..ir import build
from ..ir.expressions import WORD_WIDTH, Const
from ..ir.statements import Effect, Event
from ..ir.writer import Writer
from ..source import Span
from . import values
from .values import Object, Value


class Trace:
    """An event is written as its number in `events`, and then its values, in 64-bit words."""

    def __init__(self, out: Writer) -> None:
        self._out = out
        self.events: list[Event] = []

    def add(
        self,
        kind: str,
        name: str,
        shown: Mapping[str, Value | Object] | None = None,
        at: Span | None = None,
    ) -> None:
        fields = {
            path: leaf
            for key, value in (shown or {}).items()
            if isinstance(value, Value)
            for path, leaf in values.fields(value, key)
        }
        words = build.cut(build.concat(fields.values()))
        for word in (Const(WORD_WIDTH, len(self.events)), *words):
            self._out.add(Effect(self._out.span, "trace", None, (word,)))
        widths = {path: leaf.width for path, leaf in fields.items()}
        self.events.append(Event(at or self._out.span, kind, name, widths))
