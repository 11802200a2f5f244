"""What is known about each variable, on each kind of path to a point in the pipeline.

Paths are kept apart by which headers are valid and where those lie, and merged otherwise. That
is enough to see that `ipv4.ttl` is still the packet's byte wherever `ipv4` is valid.

Only validity rules a path out at a branch. The kernel's verifier must be able to repeat the
reasoning, or it refuses a read that we know to be in range. It follows the validity flags,
because the generated C hides their values from clang, which would otherwise replace a flag by
the test that led to it.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable

from ..ir import build
from ..ir.expressions import (
    PACKET,
    POINTER_WIDTH,
    Advance,
    Const,
    Expression,
    Kind,
    Op,
    Position,
    Read,
    Var,
)

# Beyond this, paths are merged whatever their headers. That costs speed, but not correctness.
MAX_PATHS = 256

Fact = Const | Read | Advance | None
"""A constant, unchanged bytes, a fixed place in the packet, or unknown."""


class Path:
    def __init__(self) -> None:
        self._facts: dict[Var, Fact] = {}
        # The facts about validity and pointers, by which paths are told apart.
        self._shape: dict[Var, Fact] = {PACKET: _place(0)}
        # The assignments of packet bytes, by id, whose values a variable may still hold.
        self.loads: dict[Var, frozenset[int]] = {}
        # The variables that hold a test of validity, which would still have the same result.
        self.tests: dict[Var, Expression] = {}
        # Shared by all copies. It spares a search whenever a cursor moves.
        self._read_through: set[Var] = set()

    def __getitem__(self, variable: Var) -> Fact:
        if variable.kind is Kind.POINTER:
            return self._shape.get(variable)
        known = self._facts if variable.kind is Kind.VALUE else self._shape
        return known.get(variable, Const(variable.width, 0))

    def position(self, pointer: Var) -> int | None:
        match self[pointer]:
            case Advance(count=Const(value=position)):
                return position
        return None

    @property
    def pointers(self) -> set[Var]:
        """Those that may have been assigned."""
        return {each for each in self._shape if each.kind is Kind.POINTER}

    @property
    def fact_count(self) -> int:
        return len(self._facts) + len(self._shape)

    def is_set(self, pointer: Var) -> bool | None:
        """Whether a packet pointer has been assigned, if that is known."""
        return pointer in self._shape and (self.position(pointer) is not None or None)

    def assign(self, variable: Var, value: Expression | None) -> None:
        fact = self.evaluate(value) if value else None
        if variable.kind is Kind.POINTER:
            self.forget_reads(variable)
            self._shape[variable] = fact if isinstance(fact, Advance) else None
        elif variable.kind is Kind.VALIDITY:
            self._shape[variable] = fact if isinstance(fact, Const) else None
            self.tests = {
                holder: test
                for holder, test in self.tests.items()
                if variable not in build.variables(test)
            }
        else:
            self.tests.pop(variable, None)
            if value and _tests_validity(value):
                self.tests[variable] = value
            self._facts[variable] = fact if isinstance(fact, Const | Read) else None
            if isinstance(fact, Read):
                self._read_through.add(fact.pointer)

    def forget_reads(self, pointer: Var | None = None) -> None:
        """Through one pointer, or through all."""
        if pointer is None or (pointer in self._shape and pointer in self._read_through):
            for variable, fact in self._facts.items():
                if isinstance(fact, Read) and pointer in (None, fact.pointer):
                    self._facts[variable] = None

    def forget_values(self, is_dead: Callable[[Var], bool]) -> None:
        for variable in list(filter(is_dead, self._facts)):
            del self._facts[variable]
            self.loads.pop(variable, None)
            self.tests.pop(variable, None)

    def forget_places(self) -> None:
        self.forget_reads()
        self._shape = {
            each: fact for each, fact in self._shape.items() if each.kind is Kind.VALIDITY
        }
        self._shape[PACKET] = _place(0)

    def decide(self, condition: Expression) -> Expression:
        """Simplify a condition by validity alone."""
        if isinstance(condition, Var) and condition.kind is Kind.VALIDITY:
            return self[condition] or condition
        return build.rebuild(condition, self.decide)

    def copy(self) -> Path:
        twin = Path()
        twin._facts, twin._shape = self._facts.copy(), self._shape.copy()
        twin.loads, twin._read_through = self.loads.copy(), self._read_through
        twin.tests = self.tests.copy()
        return twin

    def shape(self) -> frozenset[tuple[Var, Fact]]:
        return frozenset(
            (variable, fact)
            for variable, fact in self._shape.items()
            if fact != (None if variable.kind is Kind.POINTER else build.FALSE)
        )

    def absorb(self, other: Path) -> None:
        """Keep what is true on both paths."""
        self.tests = dict(self.tests.items() & other.tests.items())
        for variable, loads in other.loads.items():
            self.loads[variable] = loads | self.loads.get(variable, loads)
        for mine, theirs in ((self._facts, other._facts), (self._shape, other._shape)):
            for variable in mine.keys() | theirs.keys():
                if mine.get(variable, self) is not theirs.get(variable, other):
                    fact = self[variable]
                    mine[variable] = fact if fact == other[variable] else None

    def evaluate(self, value: Expression) -> Expression:
        match value:
            case Var():
                return self[value] or value
            case Position() if (position := self.position(value.pointer)) is not None:
                return Const(value.width, position)
            case Advance(count=Const(value=count)):
                position = self.position(value.pointer)
                return value.pointer if position is None else _place(position + count)
            case Advance():
                return value.pointer
        return build.rebuild(value, self.evaluate)


def merge(paths: Iterable[Path]) -> list[Path]:
    by_shape: dict[frozenset[tuple[Var, Fact]], Path] = {}
    for path in paths:
        kept = by_shape.setdefault(path.shape(), path)
        if kept is not path:
            kept.absorb(path)
    merged = list(by_shape.values())
    while len(merged) > MAX_PATHS:
        merged[MAX_PATHS - 1].absorb(merged.pop())
    return merged


def split(paths: list[Path], condition: Expression) -> tuple[list[Path], list[Path]]:
    """The paths on which a condition can be true, and those on which it can be false."""
    if not any(variable.kind is Kind.VALIDITY for variable in build.variables(condition)):
        decisions = [condition] * len(paths)
    else:
        decisions = [path.decide(condition) for path in paths]
    pairs = list(zip(paths, decisions, strict=True))
    return (
        [path for path, decision in pairs if decision != build.FALSE],
        [path for path, decision in pairs if decision != build.TRUE],
    )


def agreed(paths: list[Path], variable: Var) -> Fact:
    first, *others = (path[variable] for path in paths)
    return first if all(other == first for other in others) else None


def agreed_test(paths: list[Path], variable: Var) -> Expression | None:
    """The test of validity that a variable stands for on all paths."""
    first, *others = (path.tests.get(variable) for path in paths)
    return first if all(other == first for other in others) else None


def _tests_validity(value: Expression) -> bool:
    if isinstance(value, Op) and value.width == 1:
        return all(map(_tests_validity, value.operands))
    return isinstance(value, Var) and value.kind is Kind.VALIDITY


def _place(position: int) -> Advance:
    return Advance(POINTER_WIDTH, PACKET, Const(32, position))
