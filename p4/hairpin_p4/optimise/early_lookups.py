"""Starts the lookups that will miss the CPU's cache as soon as their keys can be read.

A large table's lookup waits for memory, and all that follows it depends on its result. Moved up
to the parser, it waits while the CPU gets on with the checks and small tables in between. A
lookup has no effect, so the only cost is to packets that turn out not to need it.
"""

from collections import Counter, defaultdict
from dataclasses import replace

from ..ir import build
from ..ir import statements as s
from ..ir.expressions import Kind, Var

_LARGE_TABLE = 1 << 17


def start_lookups_early(body: list[s.Statement]) -> list[s.Statement]:
    assignments = Counter(each.target for each in s.walk(body) if isinstance(each, s.Assign))
    early: dict[Var, list[s.Lookup]] = defaultdict(list)
    for statement in s.walk(body):
        if isinstance(statement, s.Lookup) and statement.table.size >= _LARGE_TABLE:
            # The key must come from one header, which is in range from its one extraction on.
            match list({each for word in statement.key for each in build.variables(word)}):
                case [header] if header.kind is Kind.POINTER:
                    early[header] += [statement] if assignments[header] == 1 else []
    return _move(body, early)


def _move(body: list[s.Statement], early: dict[Var, list[s.Lookup]]) -> list[s.Statement]:
    moved: list[s.Statement] = []
    for statement in body:
        match statement:
            case s.If(then=then, otherwise=otherwise):
                moved.append(
                    replace(statement, then=_move(then, early), otherwise=_move(otherwise, early))
                )
            case s.Assign(target=target):
                moved += [statement, *early.get(target, [])]
            case _ if not any(statement is each for some in early.values() for each in some):
                moved.append(statement)
    return moved
