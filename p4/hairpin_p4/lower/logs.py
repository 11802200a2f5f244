"""v1model's log_msg(). Its text goes into the manifest, and never into the code."""

import json
import re
from collections.abc import Iterator
from dataclasses import replace

from ..check import tree, types
from ..ir.messages import Log
from ..source import ProgramError
from . import messages
from .code import Lowerer
from .messages import Item, Leaf
from .values import VOID, Object, Value

# As in BMv2, braces stand for a value whatever is between them, unless a backslash comes first.
_PLACEHOLDER = re.compile(r"(?<!\\)\{.*?(?<!\\)\}", re.DOTALL)
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r"} | {sign: sign for sign in '"\\{}'}


class Logs:
    """`all` are the program's messages, in the order of the numbers that they carry."""

    def __init__(self, code: Lowerer) -> None:
        self._code, self._out = code, code.out
        self.all: list[Log] = []
        code.handlers["log_msg"] = self._log

    def _log(self, call: tree.Call) -> Value:
        written, items = self._text(call.arguments["msg"]), self._items(call)
        first, *others = map(_unescaped, _PLACEHOLDER.split(written))
        if len(others) != len(items):
            message = f"the message has {len(others)} {{}}, for {len(items)} values"
            raise ProgramError(call.span, message)
        texts, leaves = [first], list[Leaf]()
        for item, following in zip(items, others, strict=True):
            for part in (*_shown(item), following):
                if isinstance(part, str):
                    texts[-1] += part
                else:
                    leaves.append(part)
                    texts.append("")
        fields, words = messages.pack(leaves)
        if (log := Log(tuple(texts), fields)) not in self.all:
            self.all.append(log)
        messages.send(self._out, "log", self.all.index(log), words)
        if trace := self._code.trace:
            quoted = json.dumps(_unescaped(written), ensure_ascii=False)
            trace.add("log_msg", quoted, {item.name: item.value for item in items})
        return VOID

    def _text(self, message: tree.Expression) -> str:
        """A string is always known when compiling, even if it comes through parameters."""
        text = self._code.evaluate(message)
        assert isinstance(text, Object)
        return text.name

    def _items(self, call: tree.Call) -> list[Item]:
        if "data" not in call.arguments:
            return []
        data = _with_widths(call.arguments["data"])
        return messages.items_of(data, self._code.evaluate(data))


def _with_widths(data: tree.Expression) -> tree.Expression:
    """An int has no width, but it can be printed."""
    if isinstance(data, tree.Literal) and data.type is types.INTEGER:
        return replace(data, type=types.Bits(data.value.bit_length() + 1, signed=True))
    if isinstance(data, tree.Aggregate) and isinstance(data.type, types.Tuple):
        items = {name: _with_widths(item) for name, item in data.items.items()}
        return replace(data, type=types.Tuple(tuple(i.type for i in items.values())), items=items)
    return data


def _shown(item: Item) -> Iterator[str | Leaf]:
    """A struct or header is shown as p4c spells it out: (a:1,b:2)."""
    if (members := messages.members_of(item)) is None:
        yield from messages.leaves_of(item)
        return
    yield "("
    for position, member in enumerate(members):
        yield f"{',' * bool(position)}{member.name.rpartition('.')[2]}:"
        yield from _shown(member)
    yield ")"


def _unescaped(text: str) -> str:
    return re.sub(r"\\(.)", lambda escape: _ESCAPES.get(escape[1], escape[0]), text)
