"""v1model's digest().

As in BMv2, a call only chooses the message, which is sent when ingress ends, even for a packet that
is dropped. So of several calls the last one counts. The values are those at the time of the call.
"""

from dataclasses import dataclass

from ..check import tree, types
from ..ir import build
from ..ir.expressions import WORD_WIDTH, Const, Var
from ..ir.messages import Digest
from ..source import Span
from . import messages, values
from .code import Lowerer
from .inventory import numbered_name, take_inventory, type_name
from .messages import Item
from .values import VOID, Value

_NONE = Const(32, 0)


@dataclass(frozen=True)
class _Call:
    span: Span
    digest: Digest
    word_count: int


class Digests:
    """`all` are the program's digests, in the order of the numbers that their messages carry."""

    def __init__(self, code: Lowerer) -> None:
        self._code, self._out = code, code.out
        self.all: list[Digest] = []
        self._calls: list[_Call] = []
        self._unnamed: dict[tuple[Span, types.Type], str] = {}
        self._chosen = code.out.names.variable("digest_call", _NONE.width)
        self._words: list[Var] = []
        self._is_too_late = False
        code.handlers["digest"] = self._choose

    def send(self) -> None:
        """Write the end of ingress. Calls that are lowered after this do nothing."""
        out, outer = self._out, self._out.span
        self._is_too_late = True
        for number, call in enumerate(self._calls, start=1):
            out.span, words = call.span, self._words[: call.word_count]
            with out.when(build.binary("==", self._chosen, Const(_NONE.width, number))):
                messages.send(out, "digest", self.all.index(call.digest), words)
                out.assign(self._chosen, _NONE)
                self._trace(call.digest, words)
        out.span = outer

    def _choose(self, call: tree.Call) -> Value:
        data, value = call.arguments["data"], self._code.calls.arguments(call)["data"]
        leaves = [
            leaf for item in messages.items_of(data, value) for leaf in messages.leaves_of(item)
        ]
        if isinstance(data.type, types.Header) and (valid := values.composite(value).valid):
            leaves[:0] = messages.leaves_of(Item(messages.VALIDITY, types.BOOL, valid))
        if self._is_too_late:
            self._code.warn(call.span, "as in BMv2, a digest after ingress is never sent")
            return VOID
        fields, words = messages.pack(leaves)
        digest = Digest(self._name(call), fields)
        if digest not in self.all:
            self.all.append(digest)
        if (made := _Call(call.span, digest, len(words))) not in self._calls:
            self._calls.append(made)
        while len(self._words) < len(words):
            self._words.append(self._out.names.variable("digest_word", WORD_WIDTH))
        for variable, word in zip(self._words, words, strict=False):
            self._out.assign(variable, word)
        self._out.assign(self._chosen, Const(_NONE.width, self._calls.index(made) + 1))
        return VOID

    def _name(self, call: tree.Call) -> str:
        """p4c's for the control plane."""
        if name := type_name(call):
            return name
        self._unnamed = self._unnamed or take_inventory(self._code.program).unnamed_digests
        return numbered_name(call, self._unnamed)

    def _trace(self, digest: Digest, words: list[Var]) -> None:
        if trace := self._code.trace:
            whole = build.concat(words)
            shown = {
                field.name: build.bits(whole, whole.width - field.offset - field.width, field.width)
                for field in digest.fields
            }
            trace.add("digest", digest.name, shown)
