"""P4Info, for programs of our own. `make conformance` compares it with p4c's for p4c's."""

import sys

import pytest
from correspondence import mismatches
from google.protobuf import json_format, text_format
from support.programs import program, v1model

import hairpin
from hairpin import CompileError, HairpinError
from hairpin_p4.describe import describe
from hairpin_p4.driver import lower_program
from hairpin_p4.files import installed
from hairpin_p4.p4info import serialise
from hairpin_p4.protobufs import config
from hairpin_p4.tools import run

TYPES = """#include <v1model.p4>
@p4runtime_translation("example.org/port", string) type bit<9> port_t;
enum bit<2> colour_t { green = 0, red = 2 }
@controller_header("packet_in") header up_t { @id(7) port_t port; @note bit<7> pad; }
@name("learnt") struct learn_t { colour_t colour; error why; int<4> offset; }
struct pair_t { bit<8> a; @match(ternary) bit<8> b; }
"""
SWITCH = TYPES + v1model(
    "routes.apply(); hits.count(0); digest<learn_t>(1, { colour_t.red, error.NoMatch, 1 });",
    locals="""
        counter(8, CounterType.packets_and_bytes) hits;
        meter(4, MeterType.bytes) policers;
        register<bit<12>>(16) cells;
        direct_counter(CounterType.packets) matches;
        direct_meter<bit<2>>(MeterType.packets) rates;
        @max_group_size(0x10) action_selector(HashAlgorithm.crc16, 32, 8) ways;
        @brief("Send it") @id(5) action send(@id(3) port_t port, @name("c") colour_t colour) {}
        @tag(a,1) @tag("b") @shape[depth = 1 + 1, is_wide = true]
        table routes {
            key = { hdr.h.a: lpm; hdr.h.b: selector; hdr.h.isValid(): exact @id(1); }
            actions = { @tableonly send; }
            implementation = ways; counters = matches; meters = rates; support_timeout = true;
        }""",
).replace(
    "state start { packet.extract(hdr.h); transition accept; }",
    """value_set<pair_t>(3) pairs;
    state start { packet.extract(hdr.h); transition select(hdr.h.a, hdr.h.b) { pairs: accept; } }""",
).replace("V1Switch(", '@pkginfo(name = "a" ++ "b") @brief("Ours") V1Switch(')


@pytest.fixture
def p4info_of(p4_file):
    """It also checks that the manifest has the same things."""

    def build(text):
        lowered = lower_program(p4_file(text))
        assert mismatches(lowered.p4info, describe(lowered.pipeline)) == []
        return lowered.p4info

    return build


def names(messages):
    return [message.preamble.name for message in messages]


def line(message, *dropped):
    """Its text, without those fields of its preamble."""
    copy = type(message).FromString(message.SerializeToString())
    for field in dropped:
        copy.preamble.ClearField(field)
    return text_format.MessageToString(copy, as_one_line=True)


def test_ids_are_those_that_p4c_gives_the_tutorials(p4info_of):
    text = v1model(
        "ipv4_lpm.apply();",
        locals="""action drop() {} action ipv4_forward(bit<9> port) {}
            table ipv4_lpm { actions = { ipv4_forward; drop; } }""",
    )
    p4info = p4info_of(
        text.replace("control I(", "control MyIngress(").replace(" I()", " MyIngress()")
    )
    assert [line(its.preamble) for its in (*p4info.tables, *p4info.actions)] == [
        'id: 37375156 name: "MyIngress.ipv4_lpm" alias: "ipv4_lpm"',
        r'id: 21257015 name: "NoAction" alias: "NoAction" annotations: "@noWarn(\"unused\")"',
        'id: 25652968 name: "MyIngress.drop" alias: "drop"',
        'id: 28792405 name: "MyIngress.ipv4_forward" alias: "ipv4_forward"',
    ]


def test_of_two_names_with_one_hash_the_later_takes_the_next_id(p4info_of):
    def ids(*actions):
        declared = "".join(f"action {name}() {{}}" for name in actions)
        p4info = p4info_of(v1model("".join(f"{name}();" for name in actions), locals=declared))
        return [action.preamble.id for action in p4info.actions]

    (shared,) = ids("a3661")
    assert ids("a601") == [shared]
    assert ids("a601", "a3661") == [shared + 1, shared]


def test_a_table_and_its_action(p4info_of):
    p4info = p4info_of(SWITCH)
    (table,), (nothing, send), (ways,) = p4info.tables, p4info.actions, p4info.action_profiles
    (matches,), (rates,) = p4info.direct_counters, p4info.direct_meters
    assert line(send) == (
        'preamble { id: 16777221 name: "I.send" alias: "send" doc { brief: "Send it" } } '
        'params { id: 3 name: "port" type_name { name: "port_t" } } '
        'params { id: 2 name: "c" bitwidth: 2 }'
    )
    assert line(table, "id", "name", "alias") == (
        r'preamble { annotations: "@tag(a , 1)" annotations: "@tag(\"b\")" '
        'structured_annotations { name: "shape" kv_pair_list { '
        'kv_pairs { key: "depth" value { int64_value: 2 } } '
        'kv_pairs { key: "is_wide" value { bool_value: true } } } } } '
        'match_fields { id: 2 name: "hdr.h.a" bitwidth: 8 match_type: LPM } '
        'match_fields { id: 1 name: "hdr.h.$valid$" bitwidth: 1 match_type: EXACT } '
        'action_refs { id: 16777221 annotations: "@tableonly" scope: TABLE_ONLY } '
        'action_refs { id: 21257015 annotations: "@defaultonly" scope: DEFAULT_ONLY } '
        f"initial_default_action {{ action_id: {nothing.preamble.id} }} "
        f"implementation_id: {ways.preamble.id} direct_resource_ids: {matches.preamble.id} "
        f"direct_resource_ids: {rates.preamble.id} size: 1024 idle_timeout_behavior: NOTIFY_CONTROL"
    )
    assert [line(its, "id", "alias") for its in (ways, matches, rates)] == [
        f'preamble {{ name: "I.ways" }} table_ids: {table.preamble.id} with_selector: true size: 32 max_group_size: 16',
        f'preamble {{ name: "I.matches" }} spec {{ unit: PACKETS }} direct_table_id: {table.preamble.id}',
        f'preamble {{ name: "I.rates" }} spec {{ unit: PACKETS }} direct_table_id: {table.preamble.id}',
    ]


def test_externs_packets_and_types(p4info_of):
    p4info = p4info_of(SWITCH)
    kinds = "counters", "meters", "registers", "digests", "value_sets", "controller_packet_metadata"
    found = [message for kind in kinds for message in getattr(p4info, kind)]
    assert [message.preamble.id >> 24 for message in found] == [0x12, 0x14, 0x16, 0x17, 3, 4]
    assert [line(message, "id", "alias") for message in found] == [
        'preamble { name: "I.hits" } spec { unit: BOTH } size: 8',
        'preamble { name: "I.policers" } spec { unit: BYTES } size: 4',
        'preamble { name: "I.cells" } type_spec { bitstring { bit { bitwidth: 12 } } } size: 16',
        'preamble { name: "learnt" } type_spec { struct { name: "learnt" } }',
        'preamble { name: "P.pairs" } match { id: 1 name: "a" bitwidth: 8 match_type: EXACT } '
        'match { id: 2 name: "b" bitwidth: 8 match_type: TERNARY } size: 3',
        r'preamble { name: "packet_in" annotations: "@controller_header(\"packet_in\")" } '
        'metadata { id: 7 name: "port" type_name { name: "port_t" } } '
        'metadata { id: 2 name: "pad" annotations: "@note" bitwidth: 7 }',
    ]
    types = p4info.type_info
    assert list(map(line, types.structs["learnt"].members)) == [
        'name: "colour" type_spec { serializable_enum { name: "colour_t" } }',
        'name: "why" type_spec { error { } }',
        'name: "offset" type_spec { bitstring { int { bitwidth: 4 } } }',
    ]
    assert [member.value for member in types.serializable_enums["colour_t"].members] == [
        b"\0",
        b"\2",
    ]
    assert (
        line(types.new_types["port_t"])
        == 'translated_type { uri: "example.org/port" sdn_string { } }'
    )
    assert types.error.members[:2] == ["NoError", "PacketTooShort"]
    assert line(p4info.pkg_info) == 'name: "ab" doc { brief: "Ours" } arch: "v1model"'


def test_each_instance_of_a_control_has_its_own_names_and_arguments(p4info_of):
    inner = """#include <v1model.p4>
        control Filter(inout bit<8> x)(bit<32> entries, bit<12> mark, bool is_on) {
            action set(bit<12> to) {}
            table t { key = { x: exact; } actions = { set; } const default_action = set(mark);
                      const entries = { 1: set(2); } size = entries; }
            apply { if (is_on) t.apply(); }
        }\n"""
    instances = "Filter(10, 0x102, true) one; Filter(20, 3, true) two; Filter(9, 3, true) idle;"
    p4info = p4info_of(inner + v1model("two.apply(hdr.h.a); one.apply(hdr.h.b);", locals=instances))
    assert names(p4info.actions) == ["I.one.set", "I.two.set"]
    assert [
        (table.preamble.alias, table.size, table.initial_default_action.arguments[0].value)
        for table in p4info.tables
        if table.is_const_table and table.has_initial_entries and table.const_default_action_id
    ] == [("one.t", 10, b"\1\2"), ("two.t", 20, b"\0\3")]


def test_a_table_may_depend_on_the_arguments_of_apply(p4info_of):
    inner = """#include <v1model.p4>
        control Marker(inout bit<8> x, bit<8> mark, bool is_on) {
            action set(bit<8> to) { x = to; }
            table t { actions = { set; } default_action = set(mark); }
            apply { if (is_on) t.apply(); }
        }\n"""
    calls = "m.apply(hdr.h.a, 7, false); m.apply(hdr.h.b, 7, true);"
    (table,) = p4info_of(inner + v1model(calls, locals="Marker() m;")).tables
    assert table.initial_default_action.arguments[0].value == b"\7"


def test_what_no_code_reaches_or_is_hidden_is_left_out(p4_file):
    text = v1model(
        "if (1 > 2) dead.apply(); secret.apply(); called(1);",
        locals="""action idle() {} action inner() {} action called(bit<8> x) { inner(); }
            table dead { actions = { idle; } } table unused { actions = { idle; } }
            @hidden table secret { actions = {} }""",
    )
    p4info = lower_program(p4_file(text)).p4info
    assert (names(p4info.tables), names(p4info.actions)) == ([], ["NoAction", "I.called"])
    assert not p4info.actions[1].params


def test_names_that_a_program_gives_reach_the_manifest_too(p4info_of):
    text = '#include <v1model.p4>\n@name(".shared") register<bit<8>>(2) cells;\n' + v1model(
        "digest(1, { hdr.h.b }); t.apply(); cells.write(0, 1);",
        locals="""action tell() { digest(1, { hdr.h.a, hdr.h.b }); }
            table t { actions = { tell; } @name("seen") counters = direct_counter(CounterType.bytes);
                      implementation = action_profile(4); }""",
    )
    p4info = p4info_of(text)
    found = *p4info.registers, *p4info.direct_counters, *p4info.action_profiles
    assert names(found) == ["shared", "seen", "I.t.implementation"]
    assert [len(digest.type_spec.tuple.members) for digest in p4info.digests] == [2, 1]
    assert names(p4info.digests) == ["digest_0", "digest_1"]


def test_arrays_that_no_code_uses_can_be_read_and_written(load):
    loaded = load(
        v1model(
            locals="register<bit<12>>(16) cells; counter(2, CounterType.packets_and_bytes) idle;"
        )
    )
    loaded.set_register("cells", {3: 0xABC})
    assert loaded.registers("cells") == dict.fromkeys(range(16), 0) | {3: 0xABC}
    assert (loaded.counter("idle.bytes", 1), loaded.counter("idle.packets", 1)) == (0, 0)


def test_a_comment_within_a_string_of_several_lines_is_kept(p4info_of):
    declared = '// "\n@description("See\n  http://example.org /* a */") /* " */ action a() {}'
    (action,) = p4info_of(v1model("a();", locals=declared)).actions
    assert action.preamble.doc.description == "See\n  http://example.org /* a */"


def test_a_struct_as_action_data_and_a_counter_array(p4info_of):
    text = program(
        "t.apply(); seen.increment(0);",
        top="struct hop_t { bit<9> port; int<8> delta; }",
        locals="""CounterArray(4, false) seen; action go(hop_t hop) {}
            table t { key = { hdr.h.a: exact; } actions = { go; } default_action = go({ 1, -1 });
                      implementation = hash_table(64); }""",
    )
    p4info = p4info_of(text)
    (table,), (action,) = p4info.tables, p4info.actions
    assert [parameter.name for parameter in action.params] == ["hop.port", "hop.delta"]
    assert [its.value for its in table.initial_default_action.arguments] == [b"\0\1", b"\xff"]
    assert (p4info.pkg_info.arch, table.size, names(p4info.counters)) == (
        "xdp_model",
        64,
        ["C.seen"],
    )


@pytest.mark.parametrize("path", sorted(installed("programs").glob("*.p4")), ids=lambda p: p.stem)
def test_a_shipped_program_has_the_p4info_of_its_manifest(path):
    lowered = lower_program(path)
    assert lowered.p4info.tables
    assert mismatches(lowered.p4info, describe(lowered.pipeline)) == []


@pytest.mark.parametrize(
    ("declared", "message"),
    [
        ("@id(1) action a() {} @id(0x1000001) action b() {}", "is given twice"),
        ("@id(0x2000001) action a() {} action b() {}", "must have 24 bits, or 0x01 as its top"),
        ("@id(x) action a() {} action b() {}", "@id takes a number of at most 32 bits"),
        ("@id(0b12) action a() {} action b() {}", "@id takes a number"),
        ("@brief(1) action a() {} action b() {}", "@brief takes one string"),
        ("@big[1 << 63] action a() {} action b() {}", "must fit int<64>"),
        ('action a() {} @name(".I.a") action b(bit x) {}', "two actions have the name I.a"),
        ("action a(@id(0) bit x) {} action b() {}", "is not an ID"),
        ("action a(@id(2) bit x, @id(2) bit y) {} action b() {}", "is given twice"),
        (
            'action a() {} action b() {} register<bit>(1) r; @name("r") register<bit>(1) s;',
            "two registers have the name I.r",
        ),
    ],
)
def test_a_mistake_is_refused_and_nothing_is_written(declared, message, p4_file, tmp_path):
    text = v1model(
        "t.apply(); u.apply();",
        locals=f"{declared} table t {{ actions = {{ a; }} }} table u {{ actions = {{ b; }} }}",
    )
    with pytest.raises(CompileError, match=message) as caught:
        hairpin.compile_program(p4_file(text), tmp_path / "out")
    assert declared in caught.value.diagnostics[0].source_line
    assert not (tmp_path / "out").exists()


def test_each_kind_of_file_holds_the_same_message(p4_file, tmp_path):
    path = p4_file(SWITCH)
    p4info, written = (
        lower_program(path).p4info,
        hairpin.compile_program(path, tmp_path).p4info_file,
    )
    assert written.read_bytes() == serialise(p4info, "old.txt")
    assert text_format.Parse(written.read_text(), config.P4Info()) == p4info
    assert json_format.Parse(serialise(p4info, "a.json"), config.P4Info()) == p4info
    assert config.P4Info.FromString(serialise(p4info, "a.bin")) == p4info
    with pytest.raises(HairpinError, match=r"a\.yaml: the name of a P4Info file ends in"):
        serialise(p4info, "a.yaml")


def test_lowering_does_not_load_protobuf():
    script = "import sys; from hairpin_p4.driver import lower_program as lower; lower('sockets')"
    assert (
        run(sys.executable, "-c", f"{script}; print('google.protobuf' in sys.modules)") == "False\n"
    )
