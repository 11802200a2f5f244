"""Gives each way through the first parser its own copy of all that follows.

In a copy, which headers are valid and where they lie are constants. So the tests of validity go,
with the code for other headers, and one register reaches every field. BPF has only ten.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache

from ..ir import statements as s
from ..ir.expressions import Kind
from .dead_code import without_unused_labels

# Before what cannot happen in each is removed. Past these, compiling would take too long.
MAX_COPIES = 8
MAX_STATEMENTS = 6000
MAX_ENDING = 40


def copy_by_headers(body: list[s.Statement], names: s.Names) -> list[s.Statement] | None:
    """None if there is one way, or if there are too many."""
    ends = (at for at, each in enumerate(body) if isinstance(each, s.Label) and each.ends_parser)
    if (end := next(ends, None)) is None:
        return None
    copier = _Copier(body, end, names)
    copies, size = copier.ways_from(0), sum(1 for _ in s.walk(body[end:]))
    is_worth_it = 1 < copies <= min(MAX_COPIES, MAX_STATEMENTS // size)
    return copier.program() if is_worth_it and copier.size_from(0) <= MAX_STATEMENTS else None


def with_own_endings(body: list[s.Statement]) -> list[s.Statement]:
    """The same for the two sides of a last branch that adds or removes a header."""
    # What follows the usual end, such as the hand-over after a commit(), only jumps can reach.
    end = len(body)
    for at, each in reversed(list(enumerate(body))):
        if isinstance(each, s.Label) and each.ends_parser:
            break
        if isinstance(each, s.Finish):
            end = at + 1
    return [*_with_own_endings(without_unused_labels(body[:end])), *body[end:]]


def _with_own_endings(body: list[s.Statement]) -> list[s.Statement]:
    for at in reversed(range(len(body))):
        branch, ending = body[at], body[at + 1 :]
        if isinstance(branch, s.Label) or sum(1 for _ in s.walk(ending)) > MAX_ENDING:
            break
        if isinstance(branch, s.If) and any(
            each.kind is Kind.VALIDITY for each in s.assigned([branch])
        ):
            if any(isinstance(each, s.Label) for each in s.walk(ending)):
                break
            then, otherwise = (
                [*side, *s.copied(ending)] for side in (branch.then, branch.otherwise)
            )
            return [*body[:at], replace(branch, then=then, otherwise=otherwise)]
    return body


class _Copier:
    """A part of the parser runs from one of its labels to the next."""

    def __init__(self, body: list[s.Statement], end: int, names: s.Names) -> None:
        self._body, self._end, self._names = body, end, names
        self._starts = {
            each.label: at for at, each in enumerate(body[: end + 1]) if isinstance(each, s.Label)
        }
        self.ways_from, self.size_from = cache(self._ways_from), cache(self._size_from)

    def program(self) -> list[s.Statement]:
        """The original's end stays, for a parser that leaves by other ways too."""
        return [*self._copy_from(0, {}), *self._body[self._end :]]

    def _part(self, start: int) -> list[s.Statement]:
        if start == self._end:
            return self._body[start:]
        part: list[s.Statement] = []
        for at, each in enumerate(self._body[start:], start):
            if isinstance(each, s.Label) and at > start:
                return [*part, s.Goto(each.span, each.label)]
            part.append(each)
            if isinstance(each, s.Goto | s.HandOn | s.Finish):
                break
        return part

    def _following(self, start: int) -> list[int]:
        jumps = (each.label for each in s.walk(self._part(start)) if isinstance(each, s.Goto))
        return [self._starts[label] for label in jumps if label in self._starts]

    def _ways_from(self, start: int) -> int:
        return 1 if start == self._end else sum(map(self.ways_from, self._following(start)))

    def _size_from(self, start: int) -> int:
        """Of the parser's copies. They include the ways that reject, which can be far more."""
        if start == self._end:
            return 0
        return s.size(self._part(start)) + sum(map(self.size_from, self._following(start)))

    def _copy_from(self, start: int, labels: dict[str, str]) -> Iterator[s.Statement]:
        part = self._part(start)
        own = (each.label for each in s.walk(part) if isinstance(each, s.Label))
        labels = {each: labels.get(each) or self._names.fresh(each) for each in own}
        following: list[tuple[str, str]] = []

        def relabel(statement: s.Statement) -> s.Statement:
            match statement:
                case s.Label(label=label) | s.Goto(label=label) if label in labels:
                    return replace(statement, label=labels[label])
                case s.Goto(label=label) if label in self._starts:
                    following.append((label, self._names.fresh(label)))
                    return replace(statement, label=following[-1][1])
            return statement

        yield from s.copied(part, relabel)
        for label, name in following:
            yield from self._copy_from(self._starts[label], {label: name})
