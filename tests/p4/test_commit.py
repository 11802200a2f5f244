"""commit(), and what a hand-on keeps."""

import pytest
from support.programs import program

from hairpin import CompileError

STEPS = """
    hdr.h.b = 1; counts.increment(1);
    if (hdr.h.a == 1) to_stack(reason_t.options);
    if (hdr.h.a != 2) commit();
    hdr.h.b = 2; counts.increment(2);
    if (hdr.h.a <= 3) to_stack(reason_t.too_big);
    if (hdr.h.a == 4) to_fib(reason_t.rules);
    hdr.g = { 7, 7, 7 };
    commit();
    hdr.g.setInvalid(); hdr.h.b = 3; counts.increment(3);
    if (hdr.h.a == 5) to_stack();
"""


@pytest.mark.parametrize(
    ("a", "outcome", "reason", "b", "added", "counts"),
    [
        (1, "stack", "options", 0, b"", [0, 0, 0]),
        (2, "stack", "too_big", 0, b"", [0, 0, 0]),
        (3, "stack", "too_big", 1, b"", [1, 0, 0]),
        (4, "fib", "rules", 1, b"", [1, 0, 0]),
        (5, "stack", "unspecified", 2, b"\7\7\7", [1, 1, 0]),
        (6, "pass", None, 3, b"", [1, 1, 1]),
    ],
)
def test_a_hand_on_keeps_what_came_before_the_last_commit(
    load, a, outcome, reason, b, added, counts
):
    fields = "bit<8> a; bit<8> b; bit<8> c;"
    deparser = "packet.emit(hdr.h); packet.emit(hdr.g);"
    loaded = load(
        program(
            STEPS,
            fields=fields,
            headers="h_t h; h_t g;",
            locals="CounterArray(4, false) counts;",
            deparser=deparser,
        )
    )
    result = loaded.run(bytes([a, 0, 9]) + bytes(20))
    assert (result.outcome, result.reason, result.packet) == (
        outcome,
        reason,
        bytes([a, b, 9]) + added + bytes(20),
    )
    assert [loaded.counter("counts", at) for at in (1, 2, 3)] == counts


def test_only_the_control_can_commit(load):
    with pytest.raises(CompileError, match="the extern commit here"):
        load(program(deparser="commit(); packet.emit(hdr.h);"))
