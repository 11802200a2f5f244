"""The other entities, by sections 9.2 to 9.8 of the specification."""

from support.p4runtime import call, entry, exact, probe


def tag(value):
    return call("tag", f"\\x{value:02x}").removeprefix("action {").removesuffix("}")


def member(number, value=None):
    return f"action_profile_member {{ action_profile_id: $uplinks member_id: {number} {tag(value) if value else ''} }}"


def group(number, weights=(), more=""):
    members = " ".join(
        f"members {{ member_id: {member} weight: {weight} }}" for member, weight in weights
    )
    return f"action_profile_group {{ action_profile_id: $uplinks group_id: {number} {members} {more} }}"


def one_shot(key, *weighted):
    actions = " ".join(
        f"action_profile_actions {{ {tag(value)} weight: {weight} }}" for value, weight in weighted
    )
    return entry("hosts", exact(key), f"action {{ action_profile_action_set {{ {actions} }} }}")


def types(*values):
    members = " ".join(
        f'members {{ match {{ field_id: 1 exact {{ value: "{value}" }} }} }}' for value in values
    )
    return f"value_set_entry {{ value_set_id: $types {members} }}"


def spread(switch, key, count):
    return switch.marks(*(probe(3, key, index) for index in range(count)))


def assert_codes(primary, *expected):
    updates = [update for update, _ in expected]
    assert list(zip(updates, primary.write(*updates), strict=True)) == list(expected)


def test_members_and_groups(switch, primary):
    by_group = entry("hosts", exact(1), "action { action_profile_group_id: 5 }")
    by_member = entry("hosts", exact(2), "action { action_profile_member_id: 4294967295 }")
    members, weighted = (
        [member(1, 11), member(4294967295, 22)],
        group(5, [(1, 1), (4294967295, 2)], "max_size: 4"),
    )
    primary.must(
        *(f"INSERT {text}" for text in (*members, weighted, group(6), by_group, by_member))
    )
    primary.has("action_profile_member {}", *members)
    primary.has(member(1), members[0])
    primary.has("action_profile_group {}", weighted, group(6))
    primary.has(group(5), weighted)
    primary.has(entry("hosts"), by_group, by_member)
    assert (spread(switch, 1, 3), spread(switch, 2, 1)) == ([11, 22, 22], [22])
    assert_codes(
        primary,
        (f"INSERT {member(1, 1)}", "ALREADY_EXISTS"),
        (f"INSERT {member(0, 1)}", "INVALID_ARGUMENT"),
        (f"INSERT {member(2)}", "INVALID_ARGUMENT"),
        (f"MODIFY {member(2, 1)}", "NOT_FOUND"),
        (f"DELETE {member(2)}", "NOT_FOUND"),
        (f"DELETE {member(1)}", "FAILED_PRECONDITION"),
        (f"DELETE {group(5)}", "FAILED_PRECONDITION"),
        (f"INSERT {group(5)}", "ALREADY_EXISTS"),
        (f"MODIFY {group(7)}", "NOT_FOUND"),
        (f"INSERT {group(7, [(2, 1)])}", "NOT_FOUND"),
        (f"INSERT {group(7, [(1, 0)])}", "INVALID_ARGUMENT"),
        (f"INSERT {group(7, [(1, 1), (1, 1)])}", "INVALID_ARGUMENT"),
        (f"INSERT {group(7, more='max_size: 17')}", "INVALID_ARGUMENT"),
        (f"INSERT {group(7, [(1, 17)])}", "RESOURCE_EXHAUSTED"),
        (f"INSERT {group(7, more='members { member_id: 1 weight: 1 watch: 1 }')}", "UNIMPLEMENTED"),
        (f"MODIFY {group(5, [(1, 1)], 'max_size: 3')}", "INVALID_ARGUMENT"),
        (f"MODIFY {group(5, [(1, 5)], 'max_size: 4')}", "RESOURCE_EXHAUSTED"),
        (f"INSERT {one_shot(3, (1, 1))}", "INVALID_ARGUMENT"),
        (f"MODIFY {member(1, 33)}", "OK"),
    )
    assert spread(switch, 1, 3) == [33, 22, 22]


def test_one_shot_sets_leave_nothing_behind(switch, primary):
    written = one_shot(1, (9, 2), (8, 1), (9, 1))
    primary.must(f"INSERT {written}", f"INSERT {one_shot(2)}")
    primary.has(entry("hosts"), written, one_shot(2))
    assert spread(switch, 1, 4) == [9, 9, 8, 9]
    assert not primary.read("action_profile_member {}", "action_profile_group {}")
    assert_codes(
        primary,
        (f"INSERT {written}", "ALREADY_EXISTS"),
        (f"MODIFY {one_shot(3, (1, 1))}", "NOT_FOUND"),
        (f"INSERT {one_shot(3, (1, 17))}", "INVALID_ARGUMENT"),
        (f"INSERT {member(1000, 1)}", "INVALID_ARGUMENT"),
        # More members in all than the profile holds at once.
        *((f"MODIFY {one_shot(1, (value, 1), (7, 1))}", "OK") for value in range(1, 30)),
    )
    assert spread(switch, 1, 2) == [29, 7]
    primary.must(f"DELETE {one_shot(1)}", f"DELETE {one_shot(2)}")
    with switch.state() as state:
        assert (state.profile("uplinks")["members"], state.profile("uplinks")["groups"]) == ([], [])
    primary.must(f"INSERT {member(1, 1)}")
    primary.has("action_profile_member {}", member(1, 1))


def test_a_batch_that_is_all_or_none_builds_on_its_own_updates(switch, primary):
    updates = [
        f"{kind} {one_shot(1, (value, 1))}"
        for kind, value in (
            ("INSERT", 1),
            ("MODIFY", 2),
            ("DELETE", 2),
            ("INSERT", 3),
            ("MODIFY", 4),
        )
    ]
    primary.must(
        *updates, f"MODIFY {types('aa')}", f"MODIFY {types('bb')}", atomicity="ROLLBACK_ON_ERROR"
    )
    primary.has(entry("hosts"), one_shot(1, (4, 1)))
    primary.has(types(), types("bb"))
    with switch.state() as state:
        assert [len(state.profile("uplinks")[rows]) for rows in ("members", "groups")] == [1, 1]


def indexed(kind, name, index=None, more=""):
    place = "" if index is None else f"index {{ index: {index} }}"
    return f"{kind}_entry {{ {kind}_id: ${name} {place} {more} }}"


def test_counters(switch, primary):
    primary.must(
        "MODIFY " + indexed("counter", "seen", None, "data { packet_count: 5 byte_count: 500 }")
    )
    switch.exchange(probe(6, index=2), probe(6, index=2, size=100))
    primary.has(
        indexed("counter", "seen", 2),
        indexed("counter", "seen", 2, "data { packet_count: 7 byte_count: 660 }"),
    )
    volumes = [
        indexed("counter", "volume", at, f"data {{ byte_count: {160 * (at == 2)} }}")
        for at in range(4)
    ]
    primary.has(indexed("counter", "volume"), *volumes)
    assert len(primary.read("counter_entry {}")) == 12
    primary.must(
        "MODIFY " + indexed("counter", "seen", 2, "data {}"),
        "MODIFY " + indexed("counter", "seen", 3),
    )
    switch.exchange(probe(6, index=2))
    with switch.state() as state:
        assert state.counters("seen.packets") == dict(enumerate([5, 5, 1, 5, 5, 5, 5, 5]))


def test_meters(switch, primary):
    rates = "config { cir: 1234567891 cburst: 100000 pir: 9876543211 pburst: 200000 }"
    primary.must(
        "MODIFY " + indexed("meter", "policers", None, "config {}"),
        "MODIFY " + indexed("meter", "policers", 1, rates),
        "MODIFY " + indexed("meter", "policers", 2),
    )
    configs = enumerate(["config {}", rates, "", "config {}"])
    primary.has("meter_entry {}", *(indexed("meter", "policers", *pair) for pair in configs))
    assert switch.marks(*(probe(7, index=at) for at in range(4))) == [2, 0, 0, 2]
    primary.must("MODIFY " + indexed("meter", "policers"))
    primary.has(indexed("meter", "policers", 1), indexed("meter", "policers", 1))
    assert switch.marks(probe(7)) == [0]


def test_registers(switch, primary):
    def pair(high, low):
        return f'data {{ struct {{ members {{ bitstring: "{high}" }} members {{ bitstring: "{low}" }} }} }}'

    wide = indexed("register", "wide", 1, r'data { bitstring: "\xab\0\0\0\0\0\0\0\1" }')
    primary.must(
        f"MODIFY {wide}",
        "MODIFY " + indexed("register", "pairs", None, pair(r"\0\7", r"\xff\xff\xfd")),
    )
    primary.has(indexed("register", "wide", 1), wide)
    primary.has(
        indexed("register", "pairs"),
        *(indexed("register", "pairs", at, pair(r"\7", r"\xfd")) for at in (0, 1)),
    )
    assert switch.marks(probe(8, index=1), probe(8, index=0), probe(9, index=1)) == [0xAB, 0, 0x7D]
    positive = indexed("register", "pairs", 0, pair(r"\0", r"\0\x80"))
    assert_codes(
        primary,
        ("MODIFY " + indexed("register", "pairs", 0, pair(r"\x10", r"\0")), "OUT_OF_RANGE"),
        ("MODIFY " + indexed("register", "pairs", 0, pair(r"\0", r"\x08\0")), "OUT_OF_RANGE"),
        ("MODIFY " + indexed("register", "pairs", 0, pair("", r"\0")), "OUT_OF_RANGE"),
        (
            "MODIFY " + indexed("register", "pairs", 0, r'data { bitstring: "\0" }'),
            "INVALID_ARGUMENT",
        ),
        ("MODIFY " + indexed("register", "wide", 0, "data { bool: true }"), "INVALID_ARGUMENT"),
        (f"MODIFY {positive}", "OK"),
    )
    primary.has(indexed("register", "pairs", 0), positive)


def test_arrays_are_only_modified_and_within_their_size(primary):
    arrays = (
        ("counter", "volume", "data {}"),
        ("meter", "policers", ""),
        ("register", "wide", 'data { bitstring: "a" }'),
    )
    for kind, name, value in arrays:
        assert_codes(
            primary,
            ("INSERT " + indexed(kind, name, 0, value), "INVALID_ARGUMENT"),
            ("DELETE " + indexed(kind, name, 0, value), "INVALID_ARGUMENT"),
            ("MODIFY " + indexed(kind, name, -1, value), "INVALID_ARGUMENT"),
            ("MODIFY " + indexed(kind, name, 4, value), "OUT_OF_RANGE"),
            ("MODIFY " + indexed(kind, name, 1 << 40, value), "OUT_OF_RANGE"),
            ("MODIFY " + indexed(kind, "acl", 0, value), "NOT_FOUND"),
        )
        assert primary.refusal_to_read(indexed(kind, name, 4)) == "OUT_OF_RANGE"


def multicast(number, more=""):
    return f"packet_replication_engine_entry {{ multicast_group_entry {{ multicast_group_id: {number} {more} }} }}"


def session(number, more=""):
    return f"packet_replication_engine_entry {{ clone_session_entry {{ session_id: {number} {more} }} }}"


TWICE = r'replicas { egress_port: 1 instance: 7 } replicas { port: "\1" instance: 3 }'


def test_multicast_groups(switch, primary):
    written = multicast(2, f'{TWICE} metadata: "mine"'), multicast(3)
    primary.must(*(f"INSERT {text}" for text in written))
    primary.has(multicast(0), *written)
    primary.has(multicast(3), multicast(3))
    assert sorted(switch.marks(probe(10, index=2), count=2)) == [3, 7]
    assert_codes(
        primary,
        (f"INSERT {multicast(3)}", "ALREADY_EXISTS"),
        (f"MODIFY {multicast(4)}", "NOT_FOUND"),
        (f"DELETE {multicast(4)}", "NOT_FOUND"),
        (f"INSERT {multicast(0)}", "INVALID_ARGUMENT"),
        (f"INSERT {multicast(32768)}", "INVALID_ARGUMENT"),
        (f"INSERT {multicast(4, TWICE + TWICE)}", "INVALID_ARGUMENT"),
        (f"INSERT {multicast(4, 'replicas { egress_port: 512 }')}", "INVALID_ARGUMENT"),
        (f"INSERT {multicast(4, 'replicas { instance: 1 }')}", "INVALID_ARGUMENT"),
        (f"DELETE {multicast(2)}", "OK"),
        (f"MODIFY {multicast(3, 'replicas { egress_port: 1 instance: 9 }')}", "OK"),
    )
    assert switch.marks(probe(10, index=2), probe(10, index=3), count=1) == [9]


def test_clone_sessions(switch, primary):
    written = session(5, f"{TWICE} class_of_service: 1 packet_length_bytes: 64")
    primary.must(f"INSERT {written}")
    primary.has("packet_replication_engine_entry {}", written)
    assert sorted(map(len, switch.exchange(probe(11, index=5, size=200), count=3))) == [64, 64, 200]
    assert primary.write(f"DELETE {written}", f"DELETE {written}") == ["OK", "NOT_FOUND"]
    assert len(switch.exchange(probe(11, index=5))) == 1
    with switch.state() as state:
        assert not state.entries("multicast")["entries"]


def test_what_the_commands_make_is_read_and_changed(switch, primary):
    primary.must(f"INSERT {multicast(1, TWICE)}")
    with switch.state() as state:
        state.set_multicast_group(1, [(0, 2)])
        state.set_multicast_group(2, [1])
        state.set_clone_session(3, port=1, max_length=99)
    made = (
        multicast(1, r'replicas { port: "\0" instance: 2 }'),
        multicast(2, r'replicas { port: "\1" }'),
    )
    primary.has(
        "packet_replication_engine_entry {}",
        *made,
        session(3, r'replicas { port: "\1" } packet_length_bytes: 99'),
    )
    updates = (
        f"INSERT {multicast(2)}",
        f"MODIFY {multicast(2)}",
        f"DELETE {session(3)}",
        f"DELETE {multicast(1)}",
    )
    assert primary.write(*updates) == ["ALREADY_EXISTS", "OK", "OK", "OK"]
    primary.has("packet_replication_engine_entry {}", multicast(2))


def test_value_sets(switch, primary):
    masked = r'match { field_id: 1 ternary { value: "c\0" mask: "\xff\0" } } match { field_id: 2 exact { value: "\1" } }'
    spans = f"value_set_entry {{ value_set_id: $spans members {{ {masked} }} }}"
    frames = [probe(4, ethertype=int.from_bytes(name)) for name in (b"aa", b"bb", b"cd")]
    primary.must(f"MODIFY {types('aa', 'zz')}", f"MODIFY {types('zz', 'bb')}", f"MODIFY {spans}")
    primary.has("value_set_entry {}", types("zz", "bb"), spans)
    assert [frame[12:14] for frame in switch.exchange(*frames, count=2)] == [b"bb", b"cd"]
    assert_codes(
        primary,
        (f"INSERT {types()}", "INVALID_ARGUMENT"),
        (f"MODIFY {types('aa', 'aa')}", "ALREADY_EXISTS"),
        (f"MODIFY {types(*'abcde')}", "RESOURCE_EXHAUSTED"),
        (f"MODIFY {types()}", "OK"),
    )
    primary.has(types(), types())
