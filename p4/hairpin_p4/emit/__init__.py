"""Emitting: optimised IR to C, on top of the headers in bpf/."""

from collections.abc import Callable, Iterable, Iterator, Sequence

from ..general import generalise
from ..ir import statements as s
from ..ir.resources import CardMap, Counter, LruTable, Register
from .entries import c_actions
from .functions import Functions
from .general import c_general
from .identifiers import c_comment
from .marks import HIDE_FUNCTIONS, SHOW_FUNCTIONS, LineMarks
from .stages import c_stages, stage_options
from .tables import c_tables, reader_options

_LEGEND = """\
/*
 * hp_read and hp_write convert a number from and to network order. hp_load and hp_store move its
 * bytes as they are, and so does a variable whose name ends in _raw.
 */"""

# The headers of bpf/ that only some programs need, by a function that each has.
_HEADERS = {
    "sample": "sampling.h",
    "lock": "locks.h",
    "lru_lookup": "lru.h",
    "meter_execute": "meters.h",
    "meter_in_record": "meters.h",
    "pass_to_cpu": "cpus.h",
    "pass_to_socket": "sockets.h",
    "report": "reports.h",
    **dict.fromkeys(("crc", "crc_word", "crc_bytes"), "crc.h"),
    **dict.fromkeys(
        ("payload_sum", "payload_xor", "payload_crc", "payload_custom_crc"), "payload.h"
    ),
    "read_word_at": "unparsed.h",
    "shorter": "truncation.h",
    "digest_is_heard": "digests.h",
    "log_is_heard": "logs.h",
    "trace": "trace.h",
    **dict.fromkeys(("use_flow", "close_flow"), "flows.h"),
}


def emit_for_host(pipeline: s.Pipeline, *, samples: bool) -> str:
    """Of a pipeline that has been optimised."""
    return _host_program(pipeline, [], Functions(pipeline).define, samples)


def emit_general(pipeline: s.Pipeline, *, samples: bool, use_stack: bool) -> str:
    def function(name: str, body: list[s.Statement]) -> Iterator[str]:
        return c_general(name, generalise(body, pipeline.names, pipeline.span, use_stack=use_stack))

    return _host_program(pipeline, ["general.h"], function, samples, use_stack)


def emit_both_forms(optimised: s.Pipeline, looped: s.Pipeline, *, samples: bool) -> str:
    """A packet that needs more rounds than the optimised form has starts again in the general."""

    def function(name: str, _: list[s.Statement]) -> Iterator[str]:
        general = generalise(looped.body, looped.names, looped.span, use_stack=True)
        yield from Functions(optimised).define(f"hp_unrolled_{name}", optimised.body)
        yield ""
        yield from c_general(f"hp_general_{name}", general)
        yield f"\nHP_BOTH_FORMS({name});"

    return _host_program(looped, ["general.h"], function, samples)


def _host_program(
    pipeline: s.Pipeline,
    headers: list[str],
    function: Callable[[str, list[s.Statement]], Iterable[str]],
    samples: bool,
    use_stack: bool = True,
) -> str:
    called = {call.function for call in s.calls(pipeline.all_code)}
    called |= {"sample"} if samples else set()
    called |= {"lock"} if pipeline.locks else set()
    called |= {"lru_lookup" for table in pipeline.registers if isinstance(table, LruTable)}
    called |= {"crc"} if pipeline.crcs else set()
    headers = [*headers, *(header for name, header in _HEADERS.items() if name in called)]
    parts: list[Iterable[str]] = [
        *c_tables(pipeline.tables),
        *(_counter(counter) for counter in pipeline.counters if not counter.register),
        *map(_register, pipeline.registers),
        *([f"HP_CUSTOM_CRC({crc.identifier});"] for crc in pipeline.crcs),
        *([f"HP_LOCK({lock.identifier});"] for lock in pipeline.locks),
        function("pipeline", pipeline.body),
    ]
    options = list(_port_options(pipeline))
    if not pipeline.stages:
        return _program(pipeline, headers, [*parts, ["HP_PROGRAM(pipeline);"]], options)
    parts.append(c_stages(pipeline, use_stack=use_stack))
    headers.append("replication/tickets.h")
    return _program(pipeline, headers, parts, [*options, *stage_options(pipeline)])


def _port_options(pipeline: s.Pipeline) -> Iterator[str]:
    """A program that follows Linux has a gate, which leaves a shaped port's packets to Linux."""
    if pipeline.numbers_ports:
        yield "#define HP_IS_SWITCH"
    if pipeline.numbers_ports or not any(table.role for table in pipeline.tables):
        yield "#define HP_USES_QDISCS"


def emit_for_card(pipeline: s.Pipeline, maps: list[CardMap], marks: LineMarks | None = None) -> str:
    """With `marks`, the C gives the same code, with a line table that they can interpret."""
    declarations = (
        f"HP_CARD_MAP({each.identifier}, {each.key_bytes}, {each.value_bytes}, {each.entries});"
        for each in maps
    )
    function = Functions(pipeline, marks).define("pipeline", pipeline.body)
    parts = [declarations, *map(c_actions, pipeline.tables), function]
    if not marks:
        return _program(pipeline, [], [*parts, ["HP_PROGRAM(pipeline);"]])
    main = [marks.directive(pipeline.span), "HP_PROGRAM(pipeline);"]
    return f"{HIDE_FUNCTIONS}\n" + _program(pipeline, [], [[SHOW_FUNCTIONS], *parts, main])


def _program(
    pipeline: s.Pipeline,
    headers: list[str],
    parts: Sequence[Iterable[str]],
    options: Sequence[str] = (),
) -> str:
    top = [c_comment(f"Generated by Hairpin from {pipeline.name}.p4"), "", _LEGEND, ""]
    top += ["#define HP_GENERAL_FORM"] * ("general.h" in headers)
    top += options
    top += reader_options(pipeline.tables)
    top += (f'#include "{header}"' for header in dict.fromkeys(("pipeline.h", *headers)))
    top += ['#include "additions.h"'] * any(counter.register for counter in pipeline.counters)
    return "\n\n".join("\n".join(part) for part in (top, *parts)) + "\n"


def _counter(counter: Counter) -> Iterator[str]:
    yield c_comment(f"counter {counter.name}")
    kind = "PERCPU_HASH" if counter.sparse else "PERCPU_ARRAY"
    yield f"HP_COUNTERS({counter.identifier}, BPF_MAP_TYPE_{kind}, {counter.size});"


def _register(register: Register) -> Iterator[str]:
    name, size, words = register.identifier, register.size, register.words
    if isinstance(register, LruTable):
        yield c_comment(f"LruTable {register.name}")
        yield f"HP_LRU_TABLE({name}, {size}, {-(-register.key_width // 64)}, {words});"
    else:
        yield c_comment(f"register {register.name}")
        yield f"HP_REGISTER({name}, {size}, {words});"
