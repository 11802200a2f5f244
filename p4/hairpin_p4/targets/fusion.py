"""Finds the lookups whose keys follow from an earlier lookup's result.

The daemon can make such a lookup in the packets' place, and store its result behind the earlier
one. The earlier table is then a carrier, and the later its follower.

The analysis runs the body once for each candidate. It keeps paths apart by the last carrier that
they looked up, by its outcome, and by what they have made of the key so far. It knows a variable
as constant bits, and bits of that outcome's action data.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from ..ir import build
from ..ir import statements as s
from ..ir.expressions import (
    Concat,
    Const,
    DefaultWord,
    Expression,
    Input,
    Op,
    Read,
    Record,
    Slice,
    Var,
)
from ..ir.resources import Table

# No variable of a program has such a name.
_DATA, _RECORD_NUMBER = "$data", "$record"
_PORT = Input(32, "port")
# More paths from one outcome are merged, and what differs between them is forgotten.
_MOST_VARIANTS = 8
# Of all walks together, in facts that are copied or compared. This much takes about two seconds.
_MOST_WORK = 6_000_000
_WORK_OF_STATEMENT = 10


class Outcome(NamedTuple):
    is_miss: bool
    action: int


class Piece(NamedTuple):
    """Up to 32 bits of a key: a constant, or the source's from a bit counted from its top."""

    source: Literal["constant", "data", "port"]
    number: int
    width: int


Recipe = tuple[Piece, ...]
Recipes = dict[Outcome, Recipe]
"""A follower's key, for each of a carrier's outcomes from which a packet can reach it."""

_Origin = tuple[Table, Outcome] | None
_Known = dict[Var, Expression]
_Visit = tuple[s.Statement, _Origin, _Known]
_States = list[tuple[_Origin, _Known]]


@dataclass
class Fusion:
    """`is_partial` says that some packets reach the follower without passing a carrier."""

    carriers: dict[Table, Recipes] = field(default_factory=dict)
    is_partial: bool = False


def table_of(statement: s.Statement) -> Table | None:
    """The table that a statement looks up. One without a key has only its default action."""
    match statement:
        case s.Lookup(table=table):
            return table
        case s.Assign(value=DefaultWord(table=table)) if not table.keys:
            return table
    return None


class Dependences:
    """Answers questions about one body. Once its budget is spent, it gives the cautious answer."""

    def __init__(self, body: list[s.Statement]) -> None:
        self._body, self._work_left = body, _MOST_WORK
        self._values: dict[Var, list[Expression]] = defaultdict(list)
        self._keys: dict[Table, list[Expression]] = {}
        self._words: dict[Var, Table] = {}
        for statement in s.walk(body):
            if table := table_of(statement):
                assert isinstance(statement, s.Assign | s.Lookup)
                self._words[statement.target] = table
                self._keys.setdefault(table, []).append(_key_of(statement))
            elif isinstance(statement, s.Assign):
                self._values[statement.target].append(statement.value)

    @property
    def tables(self) -> list[Table]:
        """Those that are looked up, in the order of their first lookups."""
        return list(self._keys)

    def sources_of(self, table: Table) -> set[Table] | None:
        """The tables whose results its key may be made from; None if the packet may play a part."""
        variables = self._ancestors(self._keys[table])
        values = (*self._keys[table], *(at for var in variables for at in self._values[var]))
        for part in (part for value in values for part in build.parts(value)):
            if isinstance(part, Read) and not self._is_record(part.pointer):
                return None
        return {self._words[variable] for variable in variables if variable in self._words}

    def fuse(self, follower: Table, carriers: set[Table]) -> Fusion | None:
        """None unless the last of the carriers that a packet has looked up decides the key."""
        fusion = Fusion()
        for statement, origin, known in self._run(carriers, self._keys[follower]) or ():
            if table_of(statement) is not follower:
                continue
            if origin is None:
                fusion.is_partial = True
                continue
            recipe = _recipe(_evaluate(_key_of(statement), known))
            recipes = fusion.carriers.setdefault(origin[0], {})
            if recipe is None or recipes.setdefault(origin[1], recipe) != recipe:
                return None
        return fusion if fusion.carriers else None

    def has_one_key(self, table: Table) -> bool:
        """Whether all packets of a port look the table up by the same key."""
        if self.sources_of(table) is None:
            return False
        recipes = {
            _recipe(_evaluate(_key_of(statement), known))
            for statement, _, known in self._run(set(), self._keys[table]) or ()
            if table_of(statement) is table
        }
        return len(recipes) == 1 and None not in recipes

    def comes_before(self, table: Table, others: set[Table]) -> bool:
        """Whether every packet looks it up before any of the others, and before it is concluded."""
        reached = self._run({table}, [])
        return reached is not None and not any(
            origin is None and (isinstance(statement, s.Conclude) or table_of(statement) in others)
            for statement, origin, _ in reached
        )

    def _is_record(self, pointer: Var) -> bool:
        return any(isinstance(value, Record) for value in self._values[pointer])

    def _ancestors(self, values: list[Expression]) -> set[Var]:
        found: set[Var] = set()
        pending = list(values)
        while pending:
            for variable in set(build.variables(pending.pop())) - found:
                found.add(variable)
                pending += self._values[variable]
        return found

    def _run(self, carriers: set[Table], keys: list[Expression]) -> list[_Visit] | None:
        """Each lookup and each Conclude, with each state that can reach it."""
        if self._work_left <= 0:
            return None
        words = {word for word, table in self._words.items() if table in carriers}
        # Flags, such as `hit`, tell which paths an outcome takes.
        flags = {
            variable
            for variable, values in self._values.items()
            if all(set(build.variables(value)) <= words for value in values)
        }
        ingredients = self._ancestors(keys)
        tracked = ingredients | words | flags
        walk = _Walk(carriers, tracked, list(ingredients), self._work_left)
        walk.block(self._body, [(None, {each: Const(each.width, 0) for each in tracked})])
        self._work_left = walk.work_left
        return walk.reached if walk.work_left > 0 else None


class _Walk:
    def __init__(
        self, carriers: set[Table], tracked: set[Var], ingredients: list[Var], work: int
    ) -> None:
        self._carriers, self._tracked, self._ingredients = carriers, tracked, ingredients
        self._jumps: dict[str, _States] = defaultdict(list)
        self.reached: list[_Visit] = []
        self.work_left = work

    def block(self, body: list[s.Statement], states: _States) -> _States:
        """Returns those that fall through. It takes `states` over."""
        for statement in body:
            is_copied = isinstance(statement, s.If | s.Lookup | s.Loop)
            self.work_left -= (1 + len(states)) * (
                _WORK_OF_STATEMENT + is_copied * len(self._tracked)
            )
            if self.work_left <= 0:
                return []
            match statement:
                case s.Label(label=label) if label in self._jumps:
                    states = self._merged(states + self._jumps.pop(label))
                case s.Goto(label=label):
                    self._jumps[label] += states
                    states = []
                case s.If():
                    states = self._branch(statement, states)
                case s.Loop() | s.Indexed():
                    states = self._repeat(statement, states)
                case s.HandOn() | s.Finish():
                    states = []
                case s.Lookup(table=table) if table.is_only_on_host:
                    states = []
                case s.Conclude():
                    self._reach(statement, states)
                    states = []
                case s.Assign() | s.Lookup():
                    states = self._assign(statement, states)
        return states

    def _reach(self, statement: s.Statement, states: _States) -> None:
        self.reached += ((statement, origin, known.copy()) for origin, known in states)

    def _branch(self, branch: s.If, states: _States) -> _States:
        taken: _States = []
        skipped: _States = []
        for origin, known in states:
            condition = _evaluate(branch.condition, known)
            if condition != build.FALSE:
                taken.append((origin, known.copy()))
            if condition != build.TRUE:
                skipped.append((origin, known))
        return self._merged(self.block(branch.then, taken) + self.block(branch.otherwise, skipped))

    def _repeat(self, block: s.Loop | s.Indexed, states: _States) -> _States:
        """Any of its statements may run, in any order, so nothing is known of what they assign."""
        inside = list(s.walk(block.body))
        for label in (each.label for each in inside if isinstance(each, s.Label)):
            states += self._jumps.pop(label, ())
        for table in self._carriers.intersection(map(table_of, inside)) if states else ():
            states += (((table, outcome), {}) for outcome in _outcomes(table))
        for variable in set(s.assigned([block])):
            for _, known in states:
                known.pop(variable, None)
        states = self._merged(states)
        for label in {each.label for each in inside if isinstance(each, s.Goto)}:
            self._jumps[label] += ((origin, known.copy()) for origin, known in states)
        for statement in inside:
            if table_of(statement) or isinstance(statement, s.Conclude):
                self._reach(statement, states)
        return states

    def _assign(self, statement: s.Assign | s.Lookup, states: _States) -> _States:
        target, table = statement.target, table_of(statement)
        if table:
            self._reach(statement, states)
            if table in self._carriers and states:
                states = _fork(table, states)
        if target in self._tracked:
            for origin, known in states:
                if value := _assigned_value(statement, origin, known):
                    known[target] = value
                else:
                    known.pop(target, None)
        return states

    def _merged(self, states: _States) -> _States:
        variants: dict[_Origin, dict[object, list[_Known]]] = defaultdict(lambda: defaultdict(list))
        for origin, known in states:
            variants[origin][tuple(map(known.get, self._ingredients))].append(known)
        merged: _States = []
        for origin, alike in variants.items():
            kept = [_common(each) for each in alike.values()]
            merged += ((origin, it) for it in ([_common(kept)] if kept[_MOST_VARIANTS:] else kept))
        return merged


def _key_of(statement: s.Statement) -> Expression:
    return build.concat(statement.key if isinstance(statement, s.Lookup) else ())


def _outcomes(table: Table) -> Iterator[Outcome]:
    for number in range(len(table.actions)):
        if table.keys:
            yield Outcome(False, number)
        if number == table.default.action or not table.const_default:
            yield Outcome(True, number)


def _fork(table: Table, states: _States) -> _States:
    """What was known in terms of the last carrier's data is not in terms of this one's."""
    common = _common([known for _, known in states])
    kept = {var: value for var, value in common.items() if not any(build.variables(value))}
    return [((table, outcome), kept.copy()) for outcome in _outcomes(table)]


def _assigned_value(
    statement: s.Assign | s.Lookup, origin: _Origin, known: _Known
) -> Expression | None:
    """A pointer to a record stands for its data."""
    match statement:
        case s.Lookup(table=table) | s.Assign(value=DefaultWord(table=table) | Record(table=table)):
            if not origin or origin[0] is not table:
                return None
            is_miss, number = origin[1]
            action = table.actions[number]
            if isinstance(statement, s.Lookup) and is_miss:
                return Const(32, 0)
            if isinstance(statement, s.Assign) and isinstance(statement.value, Record):
                return Var(action.bits, _DATA)
            above = Var(action.bits, _DATA) if action.inline else Var(16, _RECORD_NUMBER)
            return build.resize(build.concat([above, Const(table.action_bits, number + 1)]), 32)
    assert isinstance(statement, s.Assign)
    value = _evaluate(statement.value, known)
    return value if _recipe(value) is not None else None


def _evaluate(value: Expression, known: _Known) -> Expression:
    match value:
        case Var():
            return known.get(value, value)
        case Read(pointer=pointer) if pointer in known:
            low = known[pointer].width - value.offset - value.width
            is_data = known[pointer] == Var(known[pointer].width, _DATA)
            return build.bits(known[pointer], low, value.width) if is_data and low >= 0 else value
    result = build.rebuild(value, lambda operand: _evaluate(operand, known))
    match result:
        case Op(operator="==" | "!=", operands=(Concat(parts=parts), Const(value=0))) if any(
            isinstance(part, Const) and part.value for part in parts
        ):
            return build.TRUE if result.operator == "!=" else build.FALSE
    return result


def _recipe(key: Expression) -> Recipe | None:
    pieces = []
    for part in key.parts if isinstance(key, Concat) else (key,):
        for piece in build.cut(part, 32):
            whole, low = (piece.operand, piece.low) if isinstance(piece, Slice) else (piece, 0)
            start = whole.width - low - piece.width
            if isinstance(piece, Const):
                pieces.append(Piece("constant", piece.value, piece.width))
            elif whole == _PORT:
                pieces.append(Piece("port", start, piece.width))
            elif whole == Var(whole.width, _DATA):
                pieces.append(Piece("data", start, piece.width))
            else:
                return None
    return tuple(pieces)


def _common(alternatives: list[_Known]) -> _Known:
    first, *others = alternatives
    for other in others:
        first = {
            variable: value for variable, value in first.items() if other.get(variable) == value
        }
    return first
