"""The programs in c/, which `make test` builds with ASan and UBSan."""

import json
import socket
import struct

import pytest
from support.entries import every_kind
from support.profiles import selecting
from support.programs import program
from support.sanitised import run

from hairpin import compile_program
from hairpin_p4.describe import describe
from hairpin_p4.driver import lower_program

DUMPS = {"links": 18, "addresses": 22, "routes": 26, "neighbours": 30, "rules": 34, "nexthops": 106}


def keep_few_nodes(table, count):
    """Leave a trie only so many nodes below its root, so that most of its prefixes overflow."""
    cells = (1 << table["trie"]["first_stride"]) + 256 * count
    saved = 4 * (table["trie"]["cells"] - cells)
    table["trie"]["cells"] = cells
    table["records"]["offset"] -= saved
    table["bytes"] -= saved


def fuzz(name, corpus, runs):
    assert f"Done {runs} runs" in run(
        name, f"-runs={runs}", "-seed=1", "-max_len=4096", ".", cwd=corpus
    )


@pytest.mark.parametrize(
    ("keys", "size", "nodes"),
    [
        ({"lpm": 9}, 100, None),
        ({"lpm": 17}, 100, 0),
        ({"lpm": 32}, 300, None),
        ({"lpm": 32}, 300, 0),
        ({"lpm": 32}, 300, 10),
        ({"lpm": 128}, 300, 0),
        ({"lpm": 128}, 300, 40),
        ({"exact": 3, "lpm": 168}, 200, 40),
        ({"lpm": 512}, 100, 0),
        ({"exact": 12}, 100, None),
        ({"exact": 64}, 300, None),
        ({"exact": 320}, 300, None),
        ({"ternary": 20}, 200, None),
        ({"ternary": 7, "range": 9}, 200, None),
        ({"optional": 60, "range": 140}, 200, None),
        ({"ternary": 40, "range": 48}, 200, None),
        ({"ternary": 1, "range": 64}, 200, None),
        ({"range": 64}, 200, None),
    ],
    ids=str,
)
def test_structures_agree_with_plain_arrays(keys, size, nodes, p4_file):
    text = program(
        "t.apply();",
        top="match_kind { range, optional }",
        fields="".join(f"bit<{width}> {kind}_key;" for kind, width in keys.items())
        + f"bit<{8 - sum(keys.values()) % 8}> padding; bit<64> found;",
        locals="action set(bit<64> x) { hdr.h.found = x; }"
        f"table t {{ key = {{ {''.join(f'hdr.h.{kind}_key: {kind};' for kind in keys)} }}"
        f"actions = {{ set; }} size = {size}; }}",
    )
    (table,) = describe(lower_program(p4_file(text)).pipeline)["tables"]
    if nodes is not None:
        keep_few_nodes(table, nodes)
    assert run("tests/cache_daemon/c/structures", input=json.dumps(table).encode()) == "all agree\n"


def test_a_classifier_is_right_during_changes_and_takes_few_steps(p4_file):
    text = program(
        "t.apply();",
        top="match_kind { range }",
        fields="bit<32> a; bit<32> b; bit<16> c; bit<16> d; bit<8> e;",
        locals="table t { key = { hdr.h.a: ternary; hdr.h.b: ternary; hdr.h.c: range;"
        "hdr.h.d: range; hdr.h.e: ternary; } actions = { NoAction; } size = 4096; }",
    )
    (table,) = describe(lower_program(p4_file(text)).pipeline)["tables"]
    assert run("tests/cache_daemon/c/classifier", input=json.dumps(table).encode()) == "all agree\n"


def test_a_pool_reuses_a_number_only_after_a_grace_period_and_blocks_only_when_it_must():
    assert run("tests/cache_daemon/c/pool") == "all agree\n"


def test_containers_agree_with_plain_arrays():
    assert run("tests/cache_daemon/c/containers") == "all agree\n"


@pytest.mark.slow
def test_fuzz_netlink(twins, tmp_path):
    twins.ip(
        "nexthop add id 1 via 198.18.2.2 dev out0",
        "nexthop add id 2 group 1",
        "route add 10.1.0.0/16 nhid 2",
        "route add 10.2.0.0/16 mtu 1300 nexthop via 198.18.2.2 nexthop via inet6 2001:2:0:3::2 dev out1",
        "route add 2001:db8::/32 nexthop via 2001:2:0:2::2 nexthop via 2001:2:0:3::2",
        "rule add from 10.0.0.0/8 dport 53 table 7",
    )
    with twins.linux.router.entered():
        for name, kind in DUMPS.items():
            with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW) as netlink:
                size = 8 if name == "nexthops" else 16
                netlink.send(struct.pack("IHHII", 16 + size, kind, 0x301, 1, 0) + bytes(size))
                (tmp_path / name).write_bytes(netlink.recv(65536))
        fuzz("tests/cache_daemon/c/fuzz_netlink", tmp_path, 10000)


@pytest.mark.slow
def test_fuzz_requests(tmp_path, p4_file, monkeypatch):
    compile_program(p4_file(every_kind(), "fuzzed.p4"), tmp_path)
    monkeypatch.setenv("FUZZED", str(tmp_path / "fuzzed"))
    matches = {"exact": "1", "lpm": "10.0.0.0/8", "ternary": "1&&&0x3", "range": "1..9"}
    batches = {
        kind: [
            ["add", f"by_{kind}", [match], "set", {"value": "-1"}],
            ["set_default", f"by_{kind}", "set", [2]],
            ["remove", f"by_{kind}", [match]],
            ["add", f"by_{kind}", [match], "NoAction", []],
        ]
        for kind, match in matches.items()
    } | {
        "clear": [["clear", "by_lpm"], ["reset_default", "by_lpm"]],
        "arrays": [["set_register", "held", 1, "0x10"], ["set_meter", "limit", None, [1, 1], [2, 2]]],
        "notes": [["insert", "by_exact", [1], "set", [2], 0, {"note": "a"}], ["modify", "by_exact", [1], "set", [3], 0, {"note": "b"}], ["set_note", 1, 2, "c", False], ["set_counter", "seen", None, 5]],
        "groups": [["create_group", 1], ["create_node", 0, [1, 2]], ["associate_node", 1, 0], ["set_group", 2, [[1, 1]]]],
    }  # fmt: skip
    seeds = {
        **{name: [(name, {})] for name in ("status", "stats", "survey", "manifest", "stop", "replace")},
        "subscribe": [("subscribe", {"events": ["report"]})],
        "probe": [("probe", {"port": "lo", "packets": ["00"]})],
        "reads": [("counter", {"counter": "seen", "index": 0}), ("register", {"register": "held"}), ("describe", {"table": "by_lpm"})],
        "selections": [("entries", {"table": "by_lpm", "keys": ["10.0.0.0/8"], "numbers": True}), ("notes", {"topic": 1}), ("meter", {"meter": "limit"}), ("multicast", {})],
    } | {
        name: [
            ("stage", {"changes": changes[:1], "source": "s", "lines": [1]}),
            ("commit", {"changes": changes[1:], "offset": 1, "rules": "hairpin"}),
            ("entries", {"table": f"by_{name}"}),
        ]
        for name, changes in batches.items()
    }  # fmt: skip
    fuzz_requests(tmp_path, seeds, batches)


@pytest.mark.slow
def test_fuzz_profiles_meters_and_timeouts(tmp_path, p4_file, monkeypatch):
    text = selecting().replace("counters = hits;", "meters = limit; support_timeout = true;")
    text = text.replace(
        "bit<16> chosen;", "bit<16> chosen; direct_meter<bit<2>>(MeterType.bytes) limit;"
    )
    compile_program(p4_file(text, "fuzzed.p4"), tmp_path)
    monkeypatch.setenv("FUZZED", str(tmp_path / "fuzzed"))
    start = [
        ["set_profile_member", "hops", 1, "small", [5]],
        ["set_profile_member", "hops", None, "wide", {"shift": 1, "value": 2}],
        ["set_profile_group", "hops", 2, [0, [1, 3]]],
        ["add", "two", [1], "@group", [2], 0, {"rates": [[1, 1], [2, 2]], "timeout_ms": 1}],
    ]
    batches = {
        "groups": [["leave_profile_group", "hops", 2, 0], ["join_profile_group", "one", 2, 0], ["set_default", "one", "@member", [1]]],
        "settings": [["configure", "two", 0, {"rates": None}], ["configure", "two", [1], {"timeout_ms": 0}], ["set_meter", "limit", None, [1, 1], [2, 2]]],
        "removals": [["remove", "two", 0], ["remove_profile_group", "hops", 2], ["remove_profile_member", "hops", 1], ["clear_profile", "hops"]],
    }  # fmt: skip
    seeds = {"status": [("commit", {"changes": start})]} | {
        name: [
            ("subscribe", {"events": ["timeout"]}),
            *(("commit", {"changes": part}) for part in (start, changes)),
            *((f"profile_{rows}", {"profile": "hops"}) for rows in ("members", "groups")),
            ("entries", {"table": "two"}),
        ]
        for name, changes in batches.items()
    }
    fuzz_requests(tmp_path, seeds, batches, runs=1000)


def fuzz_requests(tmp_path, seeds, batches, runs=3000):
    """Each of `batches` names a seed that stores more than the seed "status" does."""
    (corpus := tmp_path / "corpus").mkdir()
    for name, requests in seeds.items():
        lines = ({"jsonrpc": "2.0", "id": 1, "method": m, "params": p} for m, p in requests)
        (corpus / name).write_text("\n".join(map(json.dumps, lines)))

    def stored_after(seed):
        run("tests/cache_daemon/c/fuzz_requests", corpus / seed)
        return (tmp_path / "fuzzed.store").stat().st_size

    # Each batch gets as far as the writers, and so its mutations start there.
    assert min(map(stored_after, batches)) > stored_after("status")
    fuzz("tests/cache_daemon/c/fuzz_requests", corpus, runs)
