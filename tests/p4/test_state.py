"""Meters, direct counters, value sets and reports."""

import time

import pytest
from support.programs import program, v1model

from hairpin import HairpinError

GREEN, YELLOW, RED = range(3)


def metered(load, unit):
    return load(
        v1model(
            "limit.execute_meter((bit<32>)hdr.h.a, hdr.h.b);",
            locals=f"meter(2, MeterType.{unit}) limit;",
        )
    )


def colours(loaded, count, index=0, size=2):
    return [loaded.run(bytes([index]) + bytes(size - 1)).packet[1] for _ in range(count)]


def test_a_meter_spends_its_two_bursts(load):
    loaded = metered(load, "packets")
    loaded.set_meter("limit", (0.002, 3), (0.002, 5), index=0)  # a packet in 500 s
    assert colours(loaded, 7) == [GREEN] * 3 + [YELLOW] * 2 + [RED] * 2
    assert colours(loaded, 7, index=1) == colours(loaded, 7, index=2) == [GREEN] * 7


def test_a_meter_of_bytes_from_a_file(load, p4_file):
    loaded = metered(load, "bytes")
    loaded.load_entries(
        p4_file("meter_array_set_rates limit 0.0000001:100 0.0000001:250", "commands")
    )
    assert colours(loaded, 3, index=1, size=100) == [GREEN, YELLOW, RED]
    assert colours(loaded, 1, index=1, size=50) == [YELLOW]


def test_a_meter_refills_at_its_rate_and_no_faster(load):
    loaded = metered(load, "packets")
    loaded.set_meter("limit", (1000, 1), (1000, 1))
    start, greens = time.monotonic(), 0
    while greens < 50:
        greens += colours(loaded, 1) == [GREEN]
    assert time.monotonic() - start >= 0.049


@pytest.mark.parametrize(
    ("committed", "message"),
    [
        ((0, 1), "above 0"),
        ((float("nan"), 1), "above 0"),
        ((1, 0), "a burst is"),
        ((20, 1), "cannot be above"),
    ],
)
def test_wrong_rates(committed, message, load):
    with pytest.raises(HairpinError, match=message):
        metered(load, "packets").set_meter("limit", committed, (10, 1))


@pytest.mark.parametrize("kind", ["exact", "lpm", "ternary"])
def test_a_direct_counter_counts_each_entry_apart(kind, load):
    loaded = load(
        v1model(
            "t.apply();",
            locals=f"""direct_counter(CounterType.packets_and_bytes) hits;
            action set(bit<8> b) {{ hdr.h.b = b; hits.count(); }}
            table t {{ key = {{ hdr.h.a: {kind}; }} actions = {{ set; }} counters = hits; }}""",
        )
    )

    def counts():
        return [(each["packets"], each["bytes"]) for each in loaded.entries("t")["entries"]]

    for key in (1, 2):
        loaded.add("t", {"a": key}, "set", {"b": 9})
    assert [loaded.run(each).packet[1] for each in (b"\x01a", b"\x01abc", b"\x02a", b"\x03a")] == [
        9,
        9,
        9,
        97,
    ]
    loaded.add("t", {"a": 1}, "set", {"b": 8})
    assert counts() == [(2, 6), (1, 2)]
    loaded.remove("t", {"a": 2})
    loaded.add("t", {"a": 2}, "set", {"b": 9})
    assert counts() == [(2, 6), (0, 0)]


def test_a_value_set(load, p4_file):
    loaded = load(
        program(
            top="struct pair_t { bit<8> a; bit<8> b; }",
            parser="""value_set<pair_t>(4) known;
            state start { packet.extract(hdr.h); transition select(hdr.h.a, hdr.h.b) { known: accept; } }""",
        )
    )
    loaded.load_entries(p4_file("pvs_add known 0x0102", "commands"))
    loaded.add("known", {"a": "0x10&&&0xf0"}, "NoAction")
    outcomes = [loaded.run(bytes([a, b, 0, 0])).outcome for a, b in ((1, 2), (2, 1), (0x1F, 7))]
    assert outcomes == ["pass", "aborted", "pass"]


def test_reports_are_taken_once_and_are_of_the_packet_as_it_came(load):
    loaded = load(program("hdr.h.b = 9; if (hdr.h.a == 1) BPF_PERF_EVENT_OUTPUT();"))
    for packet in (b"\x01abc", b"\x02abc", b"\x01" * 2500):
        loaded.run(packet, port=6)
    assert (loaded.reports(), loaded.reports()) == ([(6, b"\x01abc"), (6, b"\x01" * 2032)], [])


def test_a_failed_file_takes_registers_back_too(load, p4_file):
    loaded = load(
        v1model(
            "r.read(hdr.h.b, 0); t.apply();",
            locals="register<bit<8>>(1) r; table t { key = { hdr.h.a: ternary; } actions = { NoAction; } size = 1; }",
        )
    )
    loaded.set_register("r", {0: 5})
    lines = ["register_write r 0 7", *(f"table_add t NoAction {n}&&&255 => 1" for n in range(9))]
    with pytest.raises(HairpinError, match="the table is full"):
        loaded.load_entries(p4_file("\n".join(lines), "commands"))
    assert (loaded.register("r", 0), loaded.entries("t")["entries"]) == (5, [])
