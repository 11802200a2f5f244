"""What the card cannot do. A packet that reaches one of these is finished by the host."""

from collections.abc import Iterator
from dataclasses import dataclass

from ..ir import build, stages
from ..ir import statements as s
from ..ir.expressions import Const, DefaultWord, Expression, Input, Op, Query, Record
from ..ir.resources import CustomCrc, Lock, LruTable, Register, Table
from ..source import Span
from .placement import Placement

_NO_REGISTERS = (
    "the card cannot share a register or a meter",
    "use it only on paths that may be slow",
)
_ON_SLOW_PATHS = "do it only on paths that may be slow"
_HOST_EFFECTS = {
    "report": "the card cannot report a packet",
    "close_flow": "the card cannot close a flow",
}
_REPLICATIONS = {
    stages.MULTICAST.label: ("the card cannot multicast", "nothing, unless one copy would do"),
    stages.CLONE.label: ("the card cannot clone a packet", _ON_SLOW_PATHS),
    stages.RESUBMIT.label: ("the card cannot resubmit a packet", _ON_SLOW_PATHS),
    stages.RECIRCULATE.label: ("the card cannot recirculate a packet", _ON_SLOW_PATHS),
}
_HOST_QUERIES = {
    "read_word_at": "the card reads only what the parser has found",
    "digest_is_heard": "the card cannot send a digest",
    "log_is_heard": "the card cannot log a message",
    "shorter": "the card does not truncate packets",
}
_VERDICTS = {
    "XDP_REDIRECT": (
        "the card cannot send to another port",
        "put both networks on VLANs of one port, and use XDP_TX",
    ),
    "XDP_PASS": (
        "the card passes a packet up only as it came, so the host repeats this path",
        "nothing, unless these packets could be dropped or sent back",
    ),
}


@dataclass(frozen=True)
class Obstacle:
    span: Span
    problem: str
    remedy: str


def obstacle_of_verdict(span: Span, verdict: str) -> Obstacle | None:
    return Obstacle(span, *_VERDICTS[verdict]) if verdict in _VERDICTS else None


def obstacle_in(statement: s.Statement, placement: Placement) -> Obstacle | None:
    return next((Obstacle(statement.span, *each) for each in _problems(statement, placement)), None)


def _problems(statement: s.Statement, placement: Placement) -> Iterator[tuple[str, str]]:
    match statement:
        case s.Cut(text=text):
            yield text, "mark what matters more with @likely, or what matters less with @unlikely"
        case s.Lookup(table=table) if table not in placement.tables:
            yield _no_room(table, placement)
        case s.HandOn(tier="host"):
            yield (
                "the card runs only the rounds of a loop, and the indexes, that can be unrolled",
                "nothing, unless many packets need more",
            )
        case s.Effect(map=LruTable()) | s.Assign(value=Query(map=LruTable())):
            yield "the card cannot share an LruTable", "use it only on paths that may be slow"
        case s.Effect(map=Register()):
            yield _NO_REGISTERS
        case s.Effect(function=function) if function in _HOST_EFFECTS:
            yield _HOST_EFFECTS[function], _ON_SLOW_PATHS
        case s.Effect(operands=(Record(table=table), *_)):
            yield _no_room(table, placement)
        case s.Assign(value=Const(label=label)) if label in _REPLICATIONS:
            yield _REPLICATIONS[label]
        case s.Count(counter=counter) if counter not in placement.counters:
            yield f"the card has no room for {counter.name}", "use fewer or smaller tables"
        case s.Assign(target=target, value=Record(table=table)) if table in placement.tables:
            last = target.fields[-1]
            if last.offset + last.width > 8 * placement.tables[table].data_bytes:
                limit = placement.card.profile.value_bytes
                yield (
                    f"an action of {table.name} has more than the card's {limit} bytes of data",
                    "split the data between two tables",
                )
    for operand in s.operands(statement):
        for value in build.parts(operand):
            yield from _problems_of_value(value, placement)


def _problems_of_value(value: Expression, placement: Placement) -> Iterator[tuple[str, str]]:
    match value:
        case Query(map=Register()):
            yield _NO_REGISTERS
        case Query(map=Table() as table) | Query(operands=(Record(table=table), *_)):
            yield _no_room(table, placement)
        case Query(map=CustomCrc()):
            yield "the card cannot change a CRC's parameters", "use crc16 or crc32"
        case Query(function="payload_sum" | "payload_xor" | "payload_crc"):
            yield "the card cannot loop over the payload", "update the checksum incrementally"
        case Query(function=function) if function in _HOST_QUERIES:
            yield _HOST_QUERIES[function], _ON_SLOW_PATHS
        case Query(map=Lock()):
            yield (
                "the card cannot run an @atomic block, or an action that must be one",
                "use it only on paths that may be slow",
            )
        case Input(name="time"):
            yield "the card has no clock", "read the time only on paths that may be slow"
        case Op(operator="/" | "%", operands=(_, Const(value=divisor))):
            if value.width > 32 and divisor & (divisor - 1):
                yield "the card divides at most 32 bits", "cast to bit<32>, or shift"
        case Op(operator="/" | "%"):
            yield "the card divides only by a constant", "shift, or look the result up in a table"
        case DefaultWord(table=table) if table not in placement.tables and not table.keys:
            yield _no_room(table, placement)


def _no_room(table: Table, placement: Placement) -> tuple[str, str]:
    return _REPLICATIONS[stages.CLONE.label] if table.replicates else placement.refusal(table)
