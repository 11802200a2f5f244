"""The copies for each way through the parser, against the program without them."""

import random

import pytest
from support.card_cases import Traffic
from support.programs import program

import hairpin
from hairpin_p4.driver import show_phase
from hairpin_p4.optimise import specialise
from hairpin_p4.toolchain import Phase


def test_the_router_tests_no_validity():
    assert "_valid" not in show_phase("router", Phase.EMIT)


def test_many_ways_that_all_reject_are_not_copied(load):
    """There are two ways to accept, and 2^40 to reject."""
    forks = "".join(
        f"state s{at} {{ transition select(hdr.h.b) {{ {at}: s{at + 1}; default: s{at + 1}; }} }}"
        for at in range(40)
    )
    parser = f"""state start {{ packet.extract(hdr.h);
        transition select(hdr.h.a) {{ 0: accept; 1: accept; default: s0; }} }}
        {forks} state s40 {{ transition reject; }}"""
    loaded = load(program(parser=parser))
    assert [loaded.run(bytes([a, 0, 0, 0])).outcome for a in (1, 2)] == ["pass", "aborted"]


OPTIONAL_HEADER = {
    "headers": "h_t h; h_t g;",
    "parser": """state start { packet.extract(hdr.h);
            transition select(hdr.h.a) { 1: more; default: accept; } }
        state more { packet.extract(hdr.g); transition accept; }""",
}


def test_a_variable_that_holds_a_validity_is_as_good_as_the_validity(p4_file, monkeypatch):
    """Or the parser would load the field, and a register would be taken until its use."""
    monkeypatch.setattr(specialise, "MAX_COPIES", 0)
    apply = "bool lacks = !hdr.g.isValid(); hdr.h.b = lacks ? 0 : hdr.g.c;"
    text = show_phase(p4_file(program(apply, **OPTIONAL_HEADER)), Phase.EMIT)
    parser, control = text.split("/* control C */")
    assert "->c)" in control and "->c)" not in parser


@pytest.mark.parametrize(
    ("change", "answers"),
    [
        ("", [0, 0, 1, 1]),
        ("hdr.g.setInvalid();", [0, 0, 1, 1]),
        ("if (hdr.h.c == 1) hdr.g = { 0, 0, 0, 0 };", [0, 0, 1, 1]),
        ("if (hdr.h.c == 1) has = !has;", [0, 1, 1, 0]),
        ("if (hdr.h.c == 1) has = hdr.h.isValid();", [0, 1, 1, 1]),
    ],
)
def test_such_a_variable_keeps_its_own_value(load, monkeypatch, change, answers):
    monkeypatch.setattr(specialise, "MAX_COPIES", 0)
    apply = f"bool has = hdr.g.isValid(); {change} hdr.h.b = has ? 8w1 : 8w0;"
    loaded = load(program(apply, **OPTIONAL_HEADER))
    packets = [bytes([a, 9, c]) + bytes(20) for a in (0, 1) for c in (0, 1)]
    assert [loaded.run(packet).packet[1] for packet in packets] == answers


@pytest.mark.parametrize("name", ["router", "filtered_router"])
def test_the_copies_change_no_result(name, monkeypatch):
    rng, traffic = random.Random(1), Traffic()
    whole = [traffic.packet() for _ in range(300)]
    packets = whole + [each[: rng.randrange(70)] for each in whole[:100]]

    def results():
        with hairpin.load(name) as router:
            for vlan, is_ipv6 in ((0, 0), (0, 1), (10, 0), (10, 1)):
                key = {"input_port": 1, "vlan": vlan, "is_ipv6": is_ipv6}
                router.add(
                    "interfaces",
                    key,
                    "receive",
                    {"mac": whole[0][:6].hex(":"), "link": 1, "inspects": 1},
                )
            for at, net in enumerate(traffic.nets):
                router.add(
                    f"ipv{net.version}.routes", {"ip.dst": str(net)}, "via", {"next_hop": at}
                )
                hop = {"dst_mac": at, "src_mac": 7, "port": 1 + at % 2, "vlan": at % 3, "mtu": 1300}
                router.add(
                    "next_hops", {"next_hop": at}, "forward", hop | {"redirects_on": 0, "stale": 0}
                )
            return [router.run(each, 1) for each in packets]

    copied = results()
    monkeypatch.setattr(specialise, "MAX_COPIES", 0)
    monkeypatch.setattr(specialise, "MAX_ENDING", 0)
    assert copied == results()
    assert {each.outcome for each in copied} >= {"tx", "redirect", "stack"}
