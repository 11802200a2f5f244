"""P4's semantics, as bytes in and bytes out of the kernel."""

import pytest
from scapy.layers.inet import IP
from scapy.utils import checksum
from support.programs import program

SWAP = "void swap(inout bit<8> x, inout bit<8> y) { bit<8> t = x; x = y; y = t; }"
BUMP = "bit<8> bump(inout bit<8> x) { x = x + 1; return x; }"

# The header holds a, b, c and d, which come in as 01 02 03 04.
CASES = {
    "nothing changes": (program(), "01020304"),
    "swapped fields": (program("swap(hdr.h.a, hdr.h.d);", top=SWAP), "04020301"),
    "slices": (program("hdr.h.a[7:4] = hdr.h.d[3:0]; hdr.h.b[0:0] = 1;"), "41030304"),
    "slices as outputs": (
        program(
            "f(hdr.h.a[7:4], hdr.h.a[3:0]);",
            top="void f(out bit<4> x, inout bit<4> y) { x = y; y = 9; }",
        ),
        "19020304",
    ),
    "compound assignment": (program("hdr.h.a += 4; hdr.h.b <<= 2; hdr.h.c |-|= 9;"), "05080004"),
    "operands go left to right": (
        program("hdr.h.b = hdr.h.a + bump(hdr.h.a);", top=BUMP),
        "02030304",
    ),
    "short circuit": (
        program(
            "if (hdr.h.a == 9 && bump(hdr.h.b) > 0 || bump(hdr.h.c) > 0) hdr.h.d = 9;", top=BUMP
        ),
        "01020409",
    ),
    "only the chosen branch runs": (
        program("hdr.h.d = hdr.h.a == 1 ? bump(hdr.h.b) : bump(hdr.h.c);", top=BUMP),
        "01030303",
    ),
    "an input is copied in": (
        program(
            "f(hdr.h.a, hdr.h.a);", top="void f(inout bit<8> x, in bit<8> y) { x = 7; x = x + y; }"
        ),
        "08020304",
    ),
    "an output is copied out last": (
        program(
            "f(hdr.h.a);",
            locals="action f(inout bit<8> x) { x = 7; hdr.h.b = hdr.h.a; hdr.h.a = 9; }",
        ),
        "07010304",
    ),
    "exit still copies out": (
        program("f(hdr.h.a); hdr.h.b = 9;", locals="action f(out bit<8> x) { x = 7; exit; }"),
        "07020304",
    ),
    "return leaves one control": (
        program(
            "Inner.apply(hdr.h); hdr.h.c = 9;",
            top="control Inner(inout h_t h) { apply { h.a = 7; if (h.b == 2) return; h.b = 7; } }",
        ),
        "07020904",
    ),
    "constructor arguments": (
        program(
            "one.apply(hdr.h.a); two.apply(hdr.h.b);",
            top="control Add(inout bit<8> x)(bit<8> n) { apply { x = x + n; } }",
            locals="Add(0x10) one; Add(0x20) two;",
        ),
        "11220304",
    ),
    "named and default arguments": (
        program(
            "hdr.h.a = f(y = 1, x = 9); hdr.h.b = f(9);",
            top="bit<8> f(in bit<8> x, in bit<8> y = 2) { return x - y; }",
        ),
        "08070304",
    ),
    "an out header starts invalid": (program("f(hdr.h);", top="void f(out h_t h) {}"), ""),
    "a list that reads its target": (
        program("hdr.h = { hdr.h.d, hdr.h.c, hdr.h.b, hdr.h.a };"),
        "04030201",
    ),
    "a struct expression": (program("hdr.h = { d = 1, c = 2, b = 3, a = 4 };"), "04030201"),
    "headers compare by validity": (
        program(
            "h_t x; h_t y; x.a = 1; h_t z = hdr.h; hdr.h.b = (bit<8>)(bit<1>)(x == y && z == hdr.h && x != z);"
        ),
        "01010304",
    ),
    "tuples": (
        program("tuple<bit<8>, bool> t = { hdr.h.d, true }; if (t[1]) hdr.h.a = t[0];"),
        "04020304",
    ),
    "switch falls through empty labels": (
        program("switch (hdr.h.b) { 1: 2: { hdr.h.a = 7; } default: { hdr.h.a = 9; } }"),
        "07020304",
    ),
    "enums and new types": (
        program(
            "E e = (E)hdr.h.b; T t = (T)hdr.h.c; if (e == E.two) hdr.h.a = (bit<8>)t + E.nine;",
            top="enum bit<8> E { two = 2, nine = 9 } type bit<8> T;",
        ),
        "0c020304",
    ),
    "a narrow cast masks": (program("hdr.h.a = (bit<8>)(bit<4>)(hdr.h.a + 0xf0);"), "01020304"),
    "a sum wraps before it is compared": (
        program("if (hdr.h.a + 0xff == 0) hdr.h.b = 9;"),
        "01090304",
    ),
    "division by zero": (
        program("hdr.h.b = hdr.h.b / (hdr.h.a - 1); hdr.h.c = hdr.h.c % (hdr.h.a - 1);"),
        "01000304",
    ),
    "names that C reserves": (
        program(
            "bit<8> int_ = 1; bit<8> end = 2; bit<8> while = 3; bit<8> hp_read8 = hdr.h.d; hdr.h.a = int_ + end + while + hp_read8;"
        ),
        "0a020304",
    ),
    "keywords that are also names": (
        program("bit<8> key = 1; bit<8> state = 2; bit<8> type = key + state; hdr.h.a = type;"),
        "03020304",
    ),
    "comparisons that look like type arguments": (
        program(
            "bit<8> x = hdr.h.a; bit<8> y = hdr.h.b; if (x < y && y > (x)) hdr.h.a = y >> 1 << 3;"
        ),
        "08020304",
    ),
    "a conditional emit": (
        program(
            deparser="if (hdr.h.a == 1) packet.emit(hdr.h); packet.emit(hdr.h); if (hdr.h.a == 2) packet.emit(hdr.h);"
        ),
        "0102030401020304",
    ),
    "a header made in the deparser": (
        program(deparser="packet.emit<h_t>({ 9, 9, 9, hdr.h.a });"),
        "09090901",
    ),
    "lookahead": (
        program(
            parser="state start { bit<12> x = packet.lookahead<bit<12>>(); packet.extract(hdr.h); hdr.h.d = x[7:0]; transition accept; }"
        ),
        "01020310",
    ),
    "a sub-parser": (
        program(
            top="parser Inner(packet_in p, out h_t h) { state start { p.extract(h); h.a = 9; transition accept; } }",
            parser="Inner() inner; state start { inner.apply(packet, hdr.h); transition accept; }",
        ),
        "09020304",
    ),
    "the packet's length": (
        program(
            parser="state start { packet.extract(hdr.h); hdr.h.a = (bit<8>)packet.length(); transition accept; }"
        ),
        "05020304",
    ),
}


@pytest.mark.parametrize(("text", "expected"), CASES.values(), ids=CASES)
def test_semantics(text, expected, load):
    result = load(text).run(bytes.fromhex("01020304ff"))
    assert (result.outcome, result.packet.hex()) == ("pass", f"{expected}ff")


def test_select_takes_the_first_case_that_matches(load):
    cases = "(1, 2): s1; (0x10 &&& 0xf0, _): s2; (_, 5 .. 7): s3; (9, 9): reject;"
    states = "".join(f"state s{n} {{ hdr.h.d = {n}; transition accept; }}" for n in (1, 2, 3))
    start = f"state start {{ packet.extract(hdr.h); transition select(hdr.h.a, hdr.h.b) {{ {cases} }} }}"
    loaded = load(program(parser=start + states))
    for first, second, state in [(1, 2, 1), (0x1F, 6, 2), (0, 5, 3), (0, 7, 3)]:
        assert loaded.run(bytes([first, second, 0, 0])).packet[3] == state
    assert {loaded.run(bytes([n, n, 0, 0])).outcome for n in (8, 9)} == {"aborted"}


def test_advancing_by_a_field(load):
    start = "state start { packet.extract(hdr.h); packet.advance((bit<32>)hdr.h.a * 8); packet.extract(hdr.g); transition accept; }"
    loaded = load(program("hdr.g.a = 9;", headers="h_t h; h_t g;", parser=start))
    assert (
        loaded.run(bytes.fromhex("02000000 eeee 01020304 ff")).packet.hex() == "0200000009020304ff"
    )
    assert loaded.run(bytes.fromhex("04000000 eeee 01020304 ff")).outcome == "aborted"


def test_a_parser_error_aborts_or_hands_on(load):
    text = program(
        parser="state start { packet.extract(hdr.h); verify(hdr.h.a == 1, error.NoMatch); transition accept; }"
    )
    strict, lenient = load(text), load(text.replace("parser P", "@reject_to_stack parser P"))
    for packet in (b"", b"\1\2\3", b"\2\2\3\4"):
        assert strict.run(packet).outcome == "aborted"
        result = lenient.run(packet)
        assert (result.outcome, result.reason, result.packet) == ("stack", "parser_error", packet)


def test_verdicts_and_ports(load):
    loaded = load(
        program(
            "omd.output_port = imd.input_port + 1; switch (hdr.h.a) {"
            "1: { omd.output_action = xdp_action.XDP_DROP; }"
            "2: { omd.output_action = xdp_action.XDP_TX; }"
            "3: { omd.output_action = xdp_action.XDP_REDIRECT; } }"
        )
    )
    results = [loaded.run(bytes([n, 0, 0, 0]), port=7) for n in range(4)]
    assert [(each.outcome, each.port) for each in results] == [
        ("pass", 7),
        ("drop", None),
        ("tx", 7),
        ("redirect", 8),
    ]


@pytest.mark.parametrize("tier", ["stack", "fib"])
def test_handing_on_discards_edits_and_counts(tier, load):
    loaded = load(
        program(
            f"hdr.h.b = 9; hdr.g = hdr.h; seen.add(3, 5); if (hdr.h.a == 1) to_{tier}(); seen.increment(3);",
            headers="h_t h; h_t g;",
            locals="CounterArray(4, false) seen;",
        )
    )
    result = loaded.run(b"\1\2\3\4")
    assert (result.outcome, result.packet, loaded.counter("seen", 3)) == (tier, b"\1\2\3\4", 0)
    assert loaded.run(b"\0\2\3\4").packet == b"\0\x09\3\4" * 2
    assert loaded.counter("seen", 3) == 6


def test_a_sparse_counter_passes_32_bits(load):
    loaded = load(
        program("seen.add(0xf0000000, 0xffffffff);", locals="CounterArray(2, true) seen;")
    )
    for _ in range(2):
        loaded.run(bytes(4))
    assert (loaded.counter("seen", 0xF0000000), loaded.counter("seen", 1)) == (2**33 - 2, 0)


def test_checksum_externs(load):
    fields = "bit<4> v; bit<4> l; bit<8> tos; bit<16> len; bit<16> id; bit<3> fl; bit<13> off; bit<8> ttl; bit<8> proto; bit<16> sum; bit<32> src; bit<32> dst;"
    every = "h.v, h.l, h.tos, h.len, h.id, h.fl, h.off, h.ttl, h.proto, h.src, h.dst"
    updates = [
        "h.sum = csum_replace4(csum_replace2(h.sum, h.id, 7), h.dst, 0x0a0b0c0d); h.id = 7; h.dst = 0x0a0b0c0d;",
        f"h.id = 7; h.dst = 0x0a0b0c0d; h.sum = ebpf_ipv4_checksum({every});",
        "h.id = 7; h.dst = 0x0a0b0c0d; h.sum = 0; h.sum = internet_checksum(h);",
    ]
    for update in updates:
        loaded = load(
            program(update.replace("h.", "hdr.h.").replace("(h)", "(hdr.h)"), fields=fields)
        )
        for n in range(0, 65536, 257):
            common = {"src": f"192.0.{n >> 8}.1", "tos": n & 0xFF, "ttl": 255}
            result = loaded.run(bytes(IP(id=n, dst="255.255.255.1", **common)))
            assert result.packet == bytes(IP(id=7, dst="10.11.12.13", **common))


def test_the_checksum_of_an_odd_length(load):
    loaded = load(
        program("hdr.h.s = internet_checksum({ hdr.h.x });", fields="bit<16> s; bit<40> x;")
    )
    for data in (b"\xff" * 5, bytes(5), b"\1\2\3\4\5"):
        assert loaded.run(bytes(2) + data).packet[:2] == checksum(data).to_bytes(2)
