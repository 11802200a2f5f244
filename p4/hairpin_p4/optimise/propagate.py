"""Replaces variables by the constants and the packet bytes that they are known to hold.

A field is then read where it is used, if at all, and the copy made at its extraction is dead.
Unreachable code goes too, and Deparse is expanded, since that needs the same knowledge.
"""

from collections import defaultdict
from dataclasses import replace

from ..ir import build
from ..ir import statements as s
from ..ir.expressions import Const, Expression, Kind, Op, Position, Read, Var
from ..source import ProgramError
from .deparse import expand
from .paths import Path, agreed, agreed_test, merge, split
from .pointers import Companions

# Statements times the paths that reach them, and facts compared where paths meet. This much takes
# a few seconds.
MAX_WORK = 1_200_000
_WORK_OF_STATEMENT = 5


class OverBudgetError(ProgramError):
    """The host then runs the general form. A card has no room for such a program."""


def propagate(body: list[s.Statement], names: s.Names) -> tuple[list[s.Statement], Companions]:
    result: list[s.Statement] = []
    propagation = _Propagation(body, names)
    propagation.block(body, [Path()], result)
    return _without(result, propagation.unused_loads), propagation.companions


def _without(body: list[s.Statement], unwanted: set[int]) -> list[s.Statement]:
    for branch in body:
        if isinstance(branch, s.If):
            branch.then = _without(branch.then, unwanted)
            branch.otherwise = _without(branch.otherwise, unwanted)
    return [each for each in body if id(each) not in unwanted]


class _Propagation:
    def __init__(self, body: list[s.Statement], names: s.Names) -> None:
        self._positions = {id(each): at for at, each in enumerate(s.walk(body))}
        self._position = 0
        self._last_reads = {
            variable: at
            for at, statement in enumerate(s.walk(body))
            for value in s.operands(statement)
            for variable in build.variables(value)
        }
        self._last_reads = dict.fromkeys(s.assigned(body), -1) | self._last_reads
        self._names = names
        self._work = 0
        self._jumps: dict[str, list[Path]] = defaultdict(list)
        # Plain liveness misses these, as it also follows paths that validity rules out.
        self.unused_loads: set[int] = set()
        self.companions: Companions = defaultdict(set)

    def block(
        self, body: list[s.Statement], paths: list[Path], out: list[s.Statement]
    ) -> list[Path]:
        """Append the rewritten statements to `out`, and return the paths that fall through."""
        for statement in body:
            self._position = self._positions.get(id(statement), self._position)
            if isinstance(statement, s.Label):
                if arriving := self._jumps.pop(statement.label, None):
                    paths = self._merge(paths + arriving, statement)
                    out.append(statement)
            elif paths:
                paths = self._statement(statement, paths, out)
        return paths

    def _statement(
        self, original: s.Statement, paths: list[Path], out: list[s.Statement]
    ) -> list[Path]:
        if isinstance(original, s.Deparse):
            return self.block(expand(original, paths, self._names), paths, out)
        self._spend(_WORK_OF_STATEMENT * len(paths), original)
        statement = s.rewrite(original, lambda value: _simplify(value, paths))
        used = {each for value in s.operands(statement) for each in build.variables(value)}
        for path in paths:
            self.unused_loads.difference_update(*(path.loads.get(each, ()) for each in used))
        if isinstance(statement, s.If):
            return self._branch(statement, paths, out)
        out.append(statement)
        if isinstance(statement, s.Goto):
            self._jumps[statement.label] += paths
        if isinstance(statement, s.Goto | s.HandOn | s.Finish):
            return []
        for path in paths:
            match statement:
                case s.Assign():
                    self._assign(statement, path)
                case s.Lookup(target=target):
                    path.assign(target, None)
                case s.Store():
                    path.forget_reads()
                case s.MoveHead():
                    path.forget_places()
        return paths

    def _merge(self, paths: list[Path], statement: s.Statement) -> list[Path]:
        # Or each merge would compare all that the program has ever assigned.
        for path in paths:
            path.forget_values(
                lambda each: self._last_reads.get(each, self._position) < self._position
            )
        merged = merge(paths)
        self._spend((len(paths) - len(merged)) * merged[0].fact_count, statement)
        return merged

    def _spend(self, work: int, statement: s.Statement) -> None:
        self._work += work
        if self._work > MAX_WORK:
            message = "the program's headers can lie in too many ways for the optimised form"
            raise OverBudgetError(statement.span, message)

    def _assign(self, statement: s.Assign, path: Path) -> None:
        target, value = statement.target, statement.value
        path.assign(target, value)
        if isinstance(value, Read):
            self.unused_loads.add(id(statement))
            path.loads[target] = frozenset([id(statement)])
        else:
            path.loads.pop(target, None)
        if target.kind is Kind.POINTER and target.fields and isinstance(value, Var):
            self.companions[target] |= path.pointers

    def _branch(self, branch: s.If, paths: list[Path], out: list[s.Statement]) -> list[Path]:
        taken, skipped = split(paths, branch.condition)
        if not taken or not skipped:
            return self.block(branch.then if taken else branch.otherwise, paths, out)
        rewritten = replace(branch, then=[], otherwise=[])
        out.append(rewritten)
        taken = self.block(branch.then, [path.copy() for path in taken], rewritten.then)
        skipped = self.block(branch.otherwise, skipped, rewritten.otherwise)
        return self._merge(taken + skipped, branch) if taken and skipped else taken + skipped


def _simplify(value: Expression, paths: list[Path]) -> Expression:
    if not paths:
        return Const(value.width, 0)
    match value:
        case Op(operator="==" | "!=" | "<" | "<=") if answer := _by_positions(value, paths):
            return answer
        case Var(kind=Kind.POINTER):
            return value
        case Var() if test := agreed_test(paths, value):
            return _simplify(test, paths)
        case Var():
            return agreed(paths, value) or value
        case Position(pointer=pointer):
            first, *others = {path.position(pointer) for path in paths}
            return value if others or first is None else Const(value.width, first)
        case Op(operator="?:", operands=(condition, then, otherwise)):
            condition = _simplify(condition, paths)
            taken, skipped = split(paths, condition)
            if not taken or not skipped:
                return _simplify(then if taken else otherwise, paths)
            return build.choose(condition, _simplify(then, taken), _simplify(otherwise, skipped))
        case Op(operator="&&" | "||" as symbol):
            # Each term is evaluated only on the paths that the earlier ones left undecided.
            terms = []
            for term in value.operands:
                if paths:
                    terms.append(_simplify(term, paths))
                    paths = split(paths, terms[-1])[symbol == "||"]
            return build.logical(symbol, terms)
    return build.rebuild(value, lambda operand: _simplify(operand, paths))


def _by_positions(comparison: Op, paths: list[Path]) -> Const | None:
    """Its answer, if it is about places in the packet, and that is the same on all paths."""
    if not any(isinstance(each, Position) for each in build.parts(comparison)):
        return None
    first, *others = {path.evaluate(comparison) for path in paths}
    return first if isinstance(first, Const) and not others else None
