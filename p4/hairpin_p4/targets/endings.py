"""The places where a program chooses its verdict, and which of them the card can see through."""

from collections.abc import Iterator
from dataclasses import dataclass

from ..ir import statements as s
from ..ir.expressions import Const, Expression, Op, Var
from ..source import Span
from .obstacles import Obstacle, obstacle_in, obstacle_of_verdict
from .placement import Placement

COMPUTED = "a computed verdict"


@dataclass(frozen=True)
class Ending:
    span: Span
    verdict: str
    on_card: bool


def find_endings(pipeline: s.Pipeline, placement: Placement) -> list[Ending]:
    clear = _on_clear_paths(pipeline.body, placement)
    on_card: dict[tuple[Span, str], bool] = {}
    for statement, verdict in _choices(pipeline):
        is_local = verdict in (s.XDP_DROP.label, s.XDP_TX.label, COMPUTED)
        place = statement.span, verdict
        on_card[place] = on_card.get(place, False) or (is_local and id(statement) in clear)
    return [Ending(*place, its) for place, its in sorted(on_card.items(), key=_position)]


def all_obstacles(pipeline: s.Pipeline, placement: Placement) -> list[Obstacle]:
    found = [obstacle_of_verdict(each.span, verdict) for each, verdict in _choices(pipeline)]
    for statement in s.walk(pipeline.body):
        counts = statement.counts if isinstance(statement, s.Conclude) else []
        found += (obstacle_in(each, placement) for each in (statement, *(c for _, c in counts)))
    return sorted(dict.fromkeys(filter(None, found)), key=lambda each: each.span.start)


def _position(item: tuple[tuple[Span, str], bool]) -> int:
    return item[0][0].start


def _choices(pipeline: s.Pipeline) -> Iterator[tuple[s.Assign, str]]:
    """Follows the verdict back through its copies."""
    statements = list(s.walk(pipeline.body))
    copies = {each.verdict for each in statements if isinstance(each, s.Conclude)}
    for statement in reversed(statements):
        if isinstance(statement, s.Assign) and statement.target in copies:
            for value in _alternatives(statement.value):
                if isinstance(value, Var):
                    copies.add(value)
                elif not isinstance(value, Const):
                    yield statement, COMPUTED
                elif value.label:
                    yield statement, value.label


def _alternatives(value: Expression) -> Iterator[Expression]:
    if isinstance(value, Op) and value.operator == "?:":
        for branch in value.operands[1:]:
            yield from _alternatives(branch)
    else:
        yield value


def _on_clear_paths(body: list[s.Statement], placement: Placement) -> set[int]:
    """The statements, by id, on some way from the start to the end that meets no obstacle."""
    reached: set[int] = set()
    leading_on: set[int] = set()
    jumped_to: set[str] = set()
    good_labels: set[str] = set()

    def stops(statement: s.Statement) -> bool:
        return isinstance(statement, s.HandOn | s.Finish) or bool(obstacle_in(statement, placement))

    def forwards(block: list[s.Statement], is_live: bool) -> bool:
        for statement in block:
            is_live |= isinstance(statement, s.Label) and statement.label in jumped_to
            if is_live := is_live and not stops(statement):
                reached.add(id(statement))
            if isinstance(statement, s.If):
                is_live = forwards(statement.then, is_live) | forwards(statement.otherwise, is_live)
            elif isinstance(statement, s.Goto) and is_live:
                jumped_to.add(statement.label)
                is_live = False
        return is_live

    def backwards(block: list[s.Statement], leads_on: bool) -> bool:
        for statement in reversed(block):
            match statement:
                case s.Conclude():
                    leads_on = True
                case s.Goto():
                    leads_on = statement.label in good_labels
                case s.Label() if leads_on:
                    good_labels.add(statement.label)
                case s.If(then=then, otherwise=otherwise):
                    leads_on = backwards(otherwise, leads_on) | backwards(then, leads_on)
            if leads_on := leads_on and not stops(statement):
                leading_on.add(id(statement))
        return leads_on

    forwards(body, True)
    backwards(body, False)
    return reached & leading_on
