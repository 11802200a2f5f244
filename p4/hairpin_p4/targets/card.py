"""The pipeline that runs on the card: lookups in its hash maps, and handing over at all else."""

from dataclasses import replace

from ..ir import build
from ..ir import statements as s
from ..ir.expressions import Const, DefaultWord, Expression, Input, Position, Query, Record
from ..ir.writer import Writer
from .card_lookups import Lookups, is_null
from .obstacles import obstacle_in
from .placement import Placement
from .profiles import Profile

_ZERO = Const(32, 0)
_ETHERNET_BYTES = Const(32, 14)


def for_card(pipeline: s.Pipeline, placement: Placement) -> s.Pipeline:
    card = _Card(pipeline, placement)
    card.block(pipeline.body)
    return replace(pipeline, body=card.out.body, stages={})


class _Card:
    def __init__(self, pipeline: s.Pipeline, placement: Placement) -> None:
        self.out, self._placement = Writer(pipeline.names, pipeline.span), placement
        self._lookups = Lookups(self.out, placement)
        self._hand_over = self._lookups.hand_over

    def block(self, body: list[s.Statement]) -> None:
        out = self.out
        for original in body:
            out.span = original.span
            if obstacle_in(original, self._placement):
                self._hand_over()
                # Nothing after it runs, but a branch may hold a label that others jump to.
                out.body += (each for each in s.walk([original]) if isinstance(each, s.Label))
            else:
                self._statement(s.rewrite(original, _with_port))

    def _statement(self, statement: s.Statement) -> None:
        out, tables = self.out, self._placement.tables
        match statement:
            case s.If():
                out.rebuild(statement, self.block)
            case s.HandOn() | s.Finish():
                self._hand_over()
            case s.Lookup():
                self._lookups.look_up(
                    statement.target, statement.table, build.concat(statement.key)
                )
            case s.Assign(target=target, value=DefaultWord(table=table)) if table in tables:
                self._lookups.default(target, table)
            case s.Assign(target=target, value=Record(table=table) as record) if table in tables:
                self._lookups.record(target, record)
            case s.Assign(value=DefaultWord() | Record()):
                self._hand_over()
            case s.Assign(target=target, value=Query(function="use_flow")):
                # The daemon reads the entry's hits instead, and removes a flow that has closed.
                out.assign(target, build.TRUE)
            case s.Conclude():
                self._conclude(statement)
            case _:
                out.add(statement)

    def _conclude(self, ending: s.Conclude) -> None:
        """All that can still fail comes before the first count or store."""
        out, placement = self.out, self._placement
        is_sent = build.binary("==", ending.verdict, s.XDP_TX)
        self._hand_over(build.invert(ending.is_local))
        with out.when(is_sent):
            # The optimiser can usually see that neither happens.
            self._hand_over(lacks_head_room(ending.deparse, placement.card.profile))
            self._hand_over(leaves_runt(ending.deparse))
        additions = []
        for reached, count in ending.counts:
            if count.counter not in placement.counters:
                self._hand_over(reached)
                continue
            with out.when(reached):
                slot = self._lookups.require(("index", count.counter), count.index)
            additions.append((slot, count.amount))

        out.add(s.Note(out.span, "count"))
        for slot, amount in additions:
            with out.when(build.invert(is_null(slot))):
                out.add(s.Effect(out.span, "add", None, (slot, _ZERO, amount)))
        with out.when(is_sent):
            out.add(s.Note(out.span, "write what has changed"))
            out.add(ending.deparse)
        out.add(s.Finish(out.span, ending.verdict, _ZERO))


def _with_port(value: Expression) -> Expression:
    is_port = value == Input(32, "port")
    return Query(32, "own_port", None, ()) if is_port else build.rebuild(value, _with_port)


def lacks_head_room(deparse: s.Deparse, profile: Profile) -> Expression:
    """Whether the packet's start moves further than the card can move it."""
    from_lowest = build.binary("+", deparse.shift, Const(32, profile.push_bytes))
    return build.binary("<", Const(32, profile.push_bytes + profile.pop_bytes), from_lowest)


def leaves_runt(deparse: s.Deparse) -> Expression:
    """Whether less than an Ethernet header would be left."""
    lengths = Position(32, deparse.payload), Input(32, "length")
    left = (build.binary("-", length, deparse.shift) for length in lengths)
    return build.logical("&&", (build.binary("<", size, _ETHERNET_BYTES) for size in left))


def with_one_exit(pipeline: s.Pipeline) -> s.Pipeline:
    """Makes each hand-over a jump to one place. This comes after the optimiser."""
    label = pipeline.names.fresh("to_host")

    def jumping(statement: s.Statement) -> s.Statement:
        return s.Goto(statement.span, label) if isinstance(statement, s.HandOn) else statement

    exit_ = [s.Label(pipeline.span, label), s.HandOn(pipeline.span, "host", _ZERO)]
    return replace(pipeline, body=[*s.copied(pipeline.body, jumping), *exit_])
