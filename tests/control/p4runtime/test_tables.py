"""TableEntry and its direct resources, by sections 8 and 9.1 of the specification."""

import random

from support.p4runtime import call, entry, exact, probe

TEN = r'match { field_id: 1 lpm { value: "\x0a\0\0\0" prefix_len: 8 } }'
ROUTE = call("metered", r"\x10")
TAG = call("tag", r"\x05")
RATES = "{ cir: 1 cburst: 2 pir: 1 pburst: 3 }"


def test_each_kind_of_match_is_read_back_as_written_and_decides_packets(switch, primary):
    written = [
        entry("routes", TEN, ROUTE),
        entry("routes", call("metered", r"\0")),
        entry(
            "acl",
            r'match { field_id: 1 ternary { value: "\x10" mask: "\xf0" } }',
            TAG,
            "priority: 1",
        ),
        entry(
            "acl",
            r'match { field_id: 2 range { low: "\0" high: "\x01\0" } }',
            call("tag", r"\x06"),
            "priority: 2",
        ),
        entry(
            "acl",
            r'match { field_id: 3 optional { value: "\x09" } }',
            call("rewrite", r"\xff\0\0\0\0\1", r"\xfe" * 16),
            "priority: 2147483647",
        ),
    ]
    primary.must(*(f"INSERT {text}" for text in written))
    primary.has(entry("routes"), *written[:2])
    primary.has(entry("acl"), *written[2:])
    frames = (
        probe(1, 0x0A010203),
        probe(2, 0x1F, 257),
        probe(2, 0x1F, 256),
        probe(2, 0x2F, 257),
        probe(2, src=9),
    )
    assert switch.marks(*frames) == [0x10, 5, 6, 0xEE, 0xFE]


def test_padded_byte_strings_come_back_canonical(primary):
    primary.must(
        "INSERT "
        + entry(
            "first",
            r'match { field_id: 1 exact { value: "\0\0\0\0\0\0\x07" } }',
            call("add", r"\0\0"),
        )
    )
    primary.has(entry("first"), entry("first", exact(7), call("add", r"\0")))


REFUSED = {
    "INVALID_ARGUMENT": [
        "INSERT table_entry {}",
        "UNSPECIFIED " + entry("routes", TEN, ROUTE),
        "INSERT " + entry("routes", TEN),
        "INSERT " + entry("routes", TEN, TEN, ROUTE),
        "INSERT " + entry("routes", TEN, ROUTE, "priority: 1"),
        "INSERT " + entry("routes", TEN, ROUTE, "is_const: true"),
        "INSERT " + entry("routes", TEN, ROUTE, "time_since_last_hit {}"),
        "INSERT " + entry("routes", TEN, ROUTE, "idle_timeout_ns: -1"),
        "INSERT " + entry("routes", TEN, ROUTE, "counter_data { byte_count: -1 }"),
        "INSERT "
        + entry("routes", TEN, ROUTE, "meter_config { cir: 2 cburst: 1 pir: 1 pburst: 1 }"),
        "INSERT "
        + entry(
            "routes", TEN, ROUTE, "meter_config { cir: 1 cburst: 1 pir: 1 pburst: 1 eburst: 1 }"
        ),
        "INSERT " + entry("routes", TEN, TAG),
        "INSERT " + entry("routes", TEN, call("metered")),
        "INSERT " + entry("routes", TEN, call("metered", "a", "b")),
        "INSERT " + entry("routes", TEN, call("metered", "")),
        "INSERT " + entry("routes", TEN, call("metered", r"\1\0")),
        "INSERT " + entry("routes", TEN, "action { action_profile_member_id: 1 }"),
        "INSERT " + entry("routes", exact(1), ROUTE),
        "INSERT "
        + entry("routes", r'match { field_id: 2 lpm { value: "\0" prefix_len: 8 } }', ROUTE),
        "INSERT "
        + entry("routes", r'match { field_id: 1 lpm { value: "\0" prefix_len: 0 } }', ROUTE),
        "INSERT "
        + entry("routes", r'match { field_id: 1 lpm { value: "\0" prefix_len: 33 } }', ROUTE),
        "INSERT "
        + entry("routes", r'match { field_id: 1 lpm { value: "\1" prefix_len: 31 } }', ROUTE),
        "INSERT " + entry("acl", TAG),
        "INSERT " + entry("acl", TAG, "priority: -1"),
        "INSERT "
        + entry(
            "acl", r'match { field_id: 1 ternary { value: "\0" mask: "\0" } }', TAG, "priority: 1"
        ),
        "INSERT "
        + entry(
            "acl", r'match { field_id: 1 ternary { value: "\3" mask: "\2" } }', TAG, "priority: 1"
        ),
        "INSERT "
        + entry("acl", r'match { field_id: 2 range { low: "\2" high: "\1" } }', TAG, "priority: 1"),
        "INSERT "
        + entry(
            "acl", r'match { field_id: 2 range { low: "\0" high: "\xff\xff" } }', TAG, "priority: 1"
        ),
        "INSERT " + entry("acl", TAG, "priority: 1 idle_timeout_ns: 5"),
        "INSERT " + entry("acl", TAG, "priority: 1 counter_data {}"),
        "INSERT " + entry("acl", TAG, f"priority: 1 meter_config {RATES}"),
        "INSERT " + entry("acl", TAG, "is_default_action: true"),
        "DELETE " + entry("acl", "is_default_action: true"),
        "MODIFY " + entry("acl", TAG, "is_default_action: true priority: 1"),
        "MODIFY " + entry("routes", ROUTE, "is_default_action: true idle_timeout_ns: 1"),
        "INSERT " + entry("first", call("add", "a")),
        "INSERT " + entry("hosts", exact(1), TAG),
        f"INSERT direct_counter_entry {{ {entry('routes', TEN)} }}",
        f"MODIFY direct_meter_entry {{ {entry('first', exact(1))} }}",
    ],
    "NOT_FOUND": [
        "INSERT table_entry { table_id: 0x02000001 }",
        "MODIFY " + entry("routes", TEN, ROUTE),
        "MODIFY " + entry("first", exact(1)),
        "DELETE " + entry("routes", TEN),
        "INSERT " + entry("hosts", exact(1), "action { action_profile_member_id: 1 }"),
        "INSERT " + entry("hosts", exact(1), "action { action_profile_group_id: 1 }"),
        f"MODIFY direct_counter_entry {{ {entry('routes', TEN)} data {{}} }}",
        f"MODIFY direct_counter_entry {{ {entry('routes', TEN)} }}",
        f"MODIFY direct_meter_entry {{ {entry('routes', TEN)} }}",
    ],
    "PERMISSION_DENIED": [
        "INSERT " + entry("acl", call("last_resort"), "priority: 1"),
        "MODIFY " + entry("acl", call("rewrite", "a", "b"), "is_default_action: true"),
        "INSERT " + entry("fixed", TAG, "priority: 9"),
        "MODIFY " + entry("fixed", TAG, "priority: 1"),
        "DELETE " + entry("fixed", "priority: 1"),
        "MODIFY " + entry("fixed", TAG, "is_default_action: true"),
    ],
    "RESOURCE_EXHAUSTED": ["INSERT " + entry("routes", TEN, ROUTE, f'metadata: "{"x" * 45_000}"')],
    "UNIMPLEMENTED": [
        "INSERT " + entry("routes", TEN, ROUTE, "meter_counter_data {}"),
        "INSERT extern_entry { extern_type_id: 129 }",
    ],
}


def test_each_refused_update_has_its_code_and_changes_nothing(primary):
    before = primary.read("table_entry {}", "table_entry { is_default_action: true }")
    expected = {update: code for code, updates in REFUSED.items() for update in updates}
    assert dict(zip(expected, primary.write(*expected), strict=True)) == expected
    assert primary.read("table_entry {}", "table_entry { is_default_action: true }") == before


def test_a_default_is_modified_and_reset(switch, primary):
    query = entry("acl", "is_default_action: true")
    changed = entry("acl", TAG, 'is_default_action: true metadata: "mine"')
    primary.must(f"MODIFY {changed}")
    primary.has(query, changed)
    primary.has(entry("acl"))
    assert switch.marks(probe(2)) == [5]
    primary.must(f"MODIFY {query}")
    primary.has(query, entry("acl", call("last_resort"), "is_default_action: true"))
    assert switch.marks(probe(2)) == [0xEE]


def test_const_entries_are_numbered_as_by_p4c(primary):
    one = r'match { field_id: 1 ternary { value: "\1" mask: "\xff" } }'
    first = entry("fixed", one, call("tag", r"\1"), "priority: 2 is_const: true")
    primary.has(
        entry("fixed"), first, entry("fixed", call("tag", r"\2"), "priority: 1 is_const: true")
    )
    primary.has(entry("fixed", one, "priority: 2"), first)


def test_only_the_initial_entries_that_are_not_const_change(switch, primary):
    one, two = (entry("mixed", exact(key), TAG) for key in (1, 2))
    updates = f"MODIFY {one}", f"DELETE {one}", f"MODIFY {two}"
    assert primary.write(*updates) == ["PERMISSION_DENIED", "PERMISSION_DENIED", "OK"]
    kept = entry("mixed", exact(1), call("tag", r"\1"), "is_const: true")
    primary.has(entry("mixed"), kept, two)
    with switch.state() as state:
        state.clear("mixed")
    primary.has(entry("mixed"), kept)
    assert switch.marks(probe(14, 1), probe(14, 2)) == [1, 0]


def test_reads_filter(primary):
    one = entry(
        "acl", TAG, 'priority: 1 controller_metadata: 18446744073709551615 metadata: "\\0a"'
    )
    two = entry("acl", call("rewrite", "a", "b"), "priority: 2")
    primary.must(f"INSERT {one}", f"INSERT {two}", "INSERT " + entry("routes", TEN, ROUTE))
    primary.has(entry("acl", "priority: 2"), two)
    primary.has(entry("acl", call("rewrite")), two)
    primary.has(entry("acl", "controller_metadata: 18446744073709551615"), one)
    primary.has(entry("acl", 'metadata: "\\0a"'), one)
    primary.has(entry("routes", TEN), entry("routes", TEN, ROUTE))
    primary.has(entry("first", exact(1)))
    assert primary.refusal_to_read("") == "INVALID_ARGUMENT"
    assert primary.refusal_to_read("table_entry { priority: 1 }") == "INVALID_ARGUMENT"
    assert primary.refusal_to_read(entry("acl", "time_since_last_hit {}")) == "INVALID_ARGUMENT"
    assert primary.refusal_to_read("table_entry { table_id: 5 }") == "NOT_FOUND"


def test_cookies_go_with_their_entry(switch, primary):
    primary.must(
        "INSERT " + entry("routes", TEN, ROUTE, 'metadata: "old" idle_timeout_ns: 99000000000001')
    )
    with switch.state() as state:
        primary.has(
            entry("routes"),
            entry("routes", TEN, ROUTE, 'metadata: "old" idle_timeout_ns: 99000000000001'),
        )
        state.configure("routes", {"addr": "10.0.0.0/8"}, timeout=900)
        primary.has(
            entry("routes"),
            entry("routes", TEN, ROUTE, 'metadata: "old" idle_timeout_ns: 900000000000'),
        )
        primary.must("MODIFY " + entry("routes", TEN, "controller_metadata: 5"))
        primary.has(entry("routes"), entry("routes", TEN, ROUTE, "controller_metadata: 5"))
        state.clear("routes")
        state.add("routes", {"addr": "10.0.0.0/8"}, "metered", {"value": 0x10})
    primary.has(entry("routes"), entry("routes", TEN, ROUTE))


def test_many_long_cookies_fit_in_one_write(primary):
    written = [
        entry("second", exact(at), call("add", "a"), f'metadata: "{"x" * 40_000}{at}"')
        for at in range(120)
    ]
    primary.must(*(f"INSERT {text}" for text in written))
    primary.has(entry("second"), *written)


def test_a_direct_counter_is_set_and_goes_on(switch, primary):
    key, packet = entry("routes", TEN), probe(1, 0x0A000001)
    primary.must(
        "INSERT "
        + entry("routes", TEN, ROUTE, "counter_data { packet_count: 10 byte_count: 1000 }")
    )
    switch.exchange(packet)
    primary.must("MODIFY " + entry("routes", TEN, call("NoAction")))
    counted = "{ packet_count: 11 byte_count: 1060 }"
    primary.has(
        entry("routes", "counter_data {}"),
        entry("routes", TEN, call("NoAction"), f"counter_data {counted}"),
    )
    primary.has("direct_counter_entry {}", f"direct_counter_entry {{ {key} data {counted} }}")
    primary.must(f"MODIFY direct_counter_entry {{ {key} data {{}} }}")
    primary.has(f"direct_counter_entry {{ {key} }}", f"direct_counter_entry {{ {key} data {{}} }}")


def test_a_direct_meter_is_set_and_reset(switch, primary):
    key, packets = entry("routes", TEN), [probe(1, 0x0A000001)] * 2
    closed = "{ cir: 0 cburst: 0 pir: 1000000007 pburst: 1000 }"
    primary.must("INSERT " + entry("routes", TEN, ROUTE, f"meter_config {closed}"))
    assert switch.marks(*packets) == [0x11, 0x11]
    primary.has(
        entry("routes", "meter_config {}"), entry("routes", TEN, ROUTE, f"meter_config {closed}")
    )
    primary.must(f"MODIFY direct_meter_entry {{ {key} config {{}} }}")
    assert switch.marks(*packets) == [0x12, 0x12]
    primary.has("direct_meter_entry {}", f"direct_meter_entry {{ {key} config {{}} }}")
    primary.must("MODIFY " + entry("routes", TEN, ROUTE))
    assert switch.marks(*packets) == [0x10, 0x10]
    primary.has(f"direct_meter_entry {{ {key} }}", f"direct_meter_entry {{ {key} }}")


def _one_by_one(table, updates):
    """The oracle: a dictionary with room for four, and the codes of the updates."""
    table, codes = dict(table), []
    for kind, key, value in updates:
        if value == 256 and kind != "DELETE":
            codes.append("INVALID_ARGUMENT")
        elif (key in table) == (kind == "INSERT"):
            codes.append("ALREADY_EXISTS" if key in table else "NOT_FOUND")
        elif kind == "INSERT" and len(table) == 4:
            codes.append("RESOURCE_EXHAUSTED")
        else:
            codes.append("OK")
            table.pop(key) if kind == "DELETE" else table.update({key: value})
    return table, codes


def test_random_batches_end_as_if_made_one_by_one(primary):
    def text(key, value):
        return entry(
            "first", exact(key), call("add", "\\1\\0" if value == 256 else f"\\x{value:02x}")
        )

    chance, table = random.Random(17), {}
    for _ in range(120):
        atomicity = chance.choice(["CONTINUE_ON_ERROR", "ROLLBACK_ON_ERROR"])
        size = chance.randrange(1, 40 if atomicity == "CONTINUE_ON_ERROR" else 3)
        kinds = chance.choices(["INSERT", "MODIFY", "DELETE"], [3, 1, 2], k=size)
        updates = [
            (kind, chance.randrange(6), chance.choice([1, 2, 3, 4, 5, 256])) for kind in kinds
        ]
        after, expected = _one_by_one(table, updates)
        codes = primary.write(
            *(f"{kind} {text(key, value)}" for kind, key, value in updates), atomicity=atomicity
        )
        if atomicity == "CONTINUE_ON_ERROR" or set(expected) == {"OK"}:
            table = after
            assert codes == expected
        else:
            (blamed,) = (at for at, code in enumerate(codes) if code != "ABORTED")
            assert codes[blamed] == expected[blamed] != "OK"
        primary.has(entry("first"), *(text(*pair) for pair in table.items()))


def test_a_batch_of_many_parts_has_each_error_in_its_place(primary):
    updates = ["INSERT " + entry("second", exact(at % 701), call("add", "a")) for at in range(1500)]
    assert (
        primary.write(*updates, atomicity="ROLLBACK_ON_ERROR")
        == ["ABORTED"] * 701 + ["ALREADY_EXISTS"] + ["ABORTED"] * 798
    )
    assert not primary.read(entry("second"))
    assert primary.write(*updates) == ["OK"] * 701 + ["ALREADY_EXISTS"] * 799
    assert len(primary.read(entry("second"))) == 701


def test_an_update_that_is_too_large_fails_alone(primary):
    huge = entry("first", exact(2), call("add", "a"), f'metadata: "{"x" * 900_000}"')
    one, three = (entry("first", exact(key), call("add", "a")) for key in (1, 3))
    assert primary.write(*(f"INSERT {text}" for text in (one, huge, three))) == [
        "OK",
        "RESOURCE_EXHAUSTED",
        "OK",
    ]
    primary.has(entry("first"), one, three)


def test_resetting_an_entrys_counter_leaves_the_rest_of_it(primary):
    written = entry("routes", TEN, ROUTE, 'metadata: "mine" idle_timeout_ns: 99000000000')
    primary.must(f"INSERT {written}", "MODIFY " + entry("routes", TEN, "counter_data {}"))
    primary.has(entry("routes"), written)


def test_an_entry_that_an_atomic_batch_makes_anew_counts_from_zero(switch, primary):
    kept, renewed = entry("routes", ROUTE), entry("routes", TEN, ROUTE)
    primary.must(f"INSERT {kept}", f"INSERT {renewed}")
    switch.exchange(probe(1), probe(1, 0x0A000001))
    primary.must(f"DELETE {renewed}", f"INSERT {renewed}", atomicity="DATAPLANE_ATOMIC")
    counts = {
        len(entity.table_entry.match): entity.table_entry.counter_data.packet_count
        for entity in primary.read(entry("routes", "counter_data {}"))
    }
    assert counts == {0: 1, 1: 0}
