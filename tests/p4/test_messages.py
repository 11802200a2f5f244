"""digest() and log_msg(), from the program to Python and to packet tests."""

import random

import pytest
from support.commands import hairpin as command
from support.programs import v1model
from support.switches import switch

import hairpin
from hairpin import Digest, Log
from hairpin_control.stf import run_test
from hairpin_control.trace import trace
from hairpin_p4.toolchain import OWN

LEARNER = switch(
    """if (hdr.h.a != 0) digest<learn_t>(1, { hdr.h.a, std.ingress_port });
    log_msg("a is {} # of {}", { hdr.h.a, hdr.h.b });""",
    top="struct learn_t { bit<8> source; bit<9> port; }",
)


def events_of(loaded, *packets):
    with loaded.subscribe() as events:
        for packet in packets:
            loaded.run(packet, port=3)
        return events.take()


def test_a_digests_fields_have_their_names_and_types(load):
    loaded = load(
        switch(
            """digest<all_t>(9, { (int<8>)hdr.h.a, hdr.h.b == 2, mood_t.sad, kind_t.two,
                std.parser_error, { 48w0x020000000001, 128w1 << 127 }, hdr.v });""",
            top="""enum mood_t { glad, sad } enum bit<3> kind_t { two = 2 }
                struct inner_t { bit<48> mac; bit<128> address; } header v_t { varbit<32> bytes; }
                struct all_t { int<8> signed; bool flag; mood_t mood; kind_t kind; error cause;
                               inner_t inner; v_t v; }""",
            headers="v_t v;",
            extracts="packet.extract(hdr.v, (bit<32>)hdr.h.b * 8);",
        )
    )
    constant = {"mood": "sad", "kind": 2, "inner.mac": 0x020000000001, "inner.address": 1 << 127}
    whole, short = events_of(loaded, b"\xfe\x02abc", b"\x05\x03a")
    assert whole == Digest(
        "all_t",
        constant
        | {"signed": -2, "flag": True, "cause": "NoError", "v.$valid$": True, "v.bytes": b"ab"},
    )
    assert short.fields == constant | {
        **{"signed": 5, "flag": False, "cause": "PacketTooShort"},
        **{"v.$valid$": False, "v.bytes": b""},
    }


@pytest.mark.parametrize("seed", range(2))
def test_fields_of_any_width_arrive_whole(seed, load):
    rng = random.Random(seed)
    widths = [rng.randint(1, 150) for _ in range(8)]
    widths.append(8 - sum(widths) % 8)
    fields = "".join(f"bit<{width}> f{at};" for at, width in enumerate(widths))
    loaded = load(v1model("digest(0, hdr.h);", fields=fields))
    numbers = [rng.getrandbits(width) for width in widths]
    bits = "".join(f"{number:0{width}b}" for number, width in zip(numbers, widths, strict=True))
    wanted = {"$valid$": True} | {f"f{at}": number for at, number in enumerate(numbers)}
    assert events_of(loaded, int(bits, 2).to_bytes(len(bits) // 8)) == [Digest("h_t", wanted)]


def test_the_last_digest_of_ingress_is_sent_with_the_values_of_its_call(load, caplog):
    loaded = load(
        v1model(
            """digest(1, { hdr.h.a, hdr.h.b + 1 });
            if (hdr.h.a == 2) { digest(1, hdr.h.b); mark_to_drop(std); exit; }
            hdr.h.a = 99;""",
            egress="digest(1, { hdr.h.a });",
        )
    )
    assert events_of(loaded, b"\x01\x05", b"\x02\x06") == [
        Digest("digest_0", {"hdr.h.a": 1, "1": 6}),
        Digest("digest_1", {"hdr.h.b": 6}),
    ]
    assert "a digest after ingress is never sent" in caplog.text


def test_a_multicast_sends_one_digest_and_logs_for_each_copy(load, p4_file):
    loaded = load(
        v1model(
            "digest(1, { hdr.h.a }); std.mcast_grp = 1;",
            egress='log_msg("to {}", { std.egress_port });',
        )
    )
    group = "mc_mgrp_create 1\nmc_node_create 0 1 2\nmc_node_associate 1 0"
    loaded.load_entries(p4_file(group, "commands"))
    assert events_of(loaded, b"ab") == [
        Digest("digest_0", {"hdr.h.a": 97}),
        Log("to 1"),
        Log("to 2"),
    ]


def test_a_message_is_filled_in_as_by_bmv2(load):
    loaded = load(
        v1model(
            r"""log_msg("plain"); log_msg("{}{named} {} {}", { (int<8>)hdr.h.a, true, 48w10, -32s5 });
            log_msg("h={} \{\} \"é\"\n{}", { hdr.h, error.NoMatch });"""
        )
    )
    messages = [event.message for event in events_of(loaded, b"\xff\x02")]
    assert messages == ["plain", "-11 10 -5", 'h=(a:255,b:2) {} "é"\nNoMatch']


def test_a_message_stays_out_of_the_code(p4_file, tmp_path, load):
    text = "*/ secret %s%n ??/"
    program = v1model(f'log_msg("{text}");')
    built = hairpin.compile_program(p4_file(program), tmp_path)
    assert "secret" not in built.c_file.read_text()
    assert events_of(load(program), b"ab") == [Log(text)]


def test_a_message_needs_a_value_for_each_place(load):
    with pytest.raises(hairpin.CompileError, match=r"the message has 2 \{\}, for 1 values"):
        load(v1model('log_msg("{} {}", { hdr.h.a });'))


def test_each_subscription_has_its_own_kinds_from_its_own_start(load):
    loaded = load(LEARNER)
    loaded.run(b"\x01\x00")
    with loaded.subscribe("digest") as digests:
        loaded.run(b"\x02\x00")
        with loaded.subscribe("log", "digest") as both:
            loaded.run(b"\x03\x00")
            third = Digest("learn_t", {"source": 3, "port": 0})
            assert next(iter(both)) == third
            assert both.take() == [Log("a is 3 # of 0")]
        assert [event.fields["source"] for event in digests.take()] == [2, 3]
        assert digests.take(0.01) == []
    with (
        pytest.raises(hairpin.HairpinError, match="there is no event 'digests'"),
        loaded.subscribe("digests"),
    ):
        pass


@pytest.mark.parametrize(
    ("lines", "failure"),
    [
        ("", None),
        ('expect_digest learn_t source:0x07 port:1\nexpect_log "a is 7 # of 8" # so it is', None),
        ("expect_digest learn_t source:8", ":3: found digest learn_t source=7 port=1"),
        ("expect_digest learn_t sauce:7", ":3: found digest learn_t source=7 port=1"),
        ("expect_digest other_t", ":3: found digest learn_t source=7 port=1"),
        ("expect_digest learn_t\nexpect_digest learn_t", ":4: this digest did not come"),
        ('expect_log "a is 7"', ":3: found log a is 7 # of 8"),
        (
            "expect_digest learn_t\npacket 1 0900\nexpect 0 09",
            ":4: nothing expects digest learn_t source=9 port=1",
        ),
    ],
)
def test_a_packet_test_expects_events(lines, failure, p4_file):
    stf = p4_file(f"packet 1 0708\nexpect 0 0708\n{lines}", "test.stf")
    assert run_test(p4_file(LEARNER), stf).failures == ([f"{stf}{failure}"] if failure else [])


@pytest.mark.parametrize("line", ["expect_digest", "expect_digest t a", "expect_log hello"])
def test_a_malformed_expectation_is_refused(line, p4_file):
    with pytest.raises(hairpin.HairpinError, match=r"test\.stf:1: expected"):
        run_test(p4_file(LEARNER), p4_file(line, "test.stf"))


def test_a_trace_shows_both(p4_file):
    (way,) = trace(p4_file(LEARNER), OWN, b"\x07\x08", 2, None)
    assert [(step.kind, step.name, step.values) for step in way.steps if step.values][1:] == [
        ("log_msg", '"a is {} # of {}"', {"hdr.h.a": "7", "hdr.h.b": "8"}),
        ("digest", "learn_t", {"source": "7", "port": "2"}),
    ]


@pytest.mark.parametrize(
    ("call", "problem"),
    [("digest(1, { hdr.h.a });", "send a digest"), ('log_msg("x");', "log a message")],
)
def test_a_card_leaves_them_to_the_host(call, problem, p4_file):
    text = v1model(f"mark_to_drop(std); if (hdr.h.a == 1)\n{call}\n")
    line = text.split("\n").index(call) + 1
    report = command("check", p4_file(text)).stdout
    assert f"test.p4:{line}:" in report
    assert f"the card cannot {problem}" in report
    assert "the card finishes XDP_DROP" in report


def test_each_pass_through_ingress_sends_its_own_digest(load):
    """The third makes no call."""
    loaded = load(
        v1model(
            "if (hdr.h.a < 2) digest(0, { hdr.h.a });",
            egress="hdr.h.a = hdr.h.a + 1; if (hdr.h.a < 3) recirculate_preserving_field_list(0);",
        )
    )
    assert [event.fields["hdr.h.a"] for event in events_of(loaded, bytes(20))] == [0, 1]


def test_a_digest_may_be_empty_or_larger_than_the_stack(load):
    loaded = load(
        v1model(
            "if (hdr.h.a == 0) digest(0, { }); else digest(0, { hdr.h.a, hdr.h.b, hdr.h.c });",
            fields="bit<2048> a; bit<2048> b; bit<2048> c;",
        )
    )
    packet = random.Random(0).randbytes(768)
    fields = {
        f"hdr.h.{name}": int.from_bytes(packet[256 * at :][:256]) for at, name in enumerate("abc")
    }
    assert events_of(loaded, bytes(768), packet) == [
        Digest("digest_0", {}),
        Digest("digest_1", fields),
    ]


def test_a_message_may_come_through_parameters(load):
    top = """#include <v1model.p4>
        void say(string text, in bit<8> value) { log_msg(text, { value }); }
        control Teller(in bit<8> value)(string text) { apply { say(text, value); } }\n"""
    body = 'say("a is {}", hdr.h.a); teller.apply(hdr.h.b);'
    loaded = load(top + v1model(body, locals='Teller("b is {}") teller;'))
    assert events_of(loaded, b"\1\2") == [Log("a is 1"), Log("b is 2")]
