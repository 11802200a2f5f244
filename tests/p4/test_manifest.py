"""The manifest's types are those of the JSON that the compiler writes."""

import json

import pytest
from support.commands import ROOT
from support.manifests import mistyped
from support.programs import v1model

from hairpin_p4.describe import describe
from hairpin_p4.driver import lower_program
from hairpin_p4.p4c import layouts
from hairpin_p4.targets.profiles import Card

RANGES = v1model(
    "t.apply();",
    locals="""table t {
        key = { hdr.h.a: range; hdr.h.b & 0x0f: exact; }
        actions = { @defaultonly NoAction; }
    }""",
)


def manifest_of(source, card=None):
    lowered = lower_program(source, card=card)
    return json.loads(json.dumps(describe(lowered.pipeline, lowered.placement)))


@pytest.mark.parametrize(
    ("source", "card"), [("router", Card()), (ROOT / "tests/cli/stored/switch.p4", None)]
)
def test_a_manifest_has_its_types(source, card):
    assert mistyped(manifest_of(source, card)) == {}


def test_so_has_one_with_ranges_masks_and_scopes(p4_file):
    assert mistyped(manifest_of(p4_file(RANGES))) == {}


def test_so_has_one_with_the_maps_of_p4c():
    manifest = manifest_of("subset_router")
    tables = lower_program("subset_router").pipeline.tables
    for described, table in zip(manifest["tables"], tables, strict=True):
        described["kernel"] = layouts.describe(table)
    assert mistyped(manifest) == {}


def test_a_counter_has_its_unit(p4_file):
    counters = "counter(1, CounterType.bytes) one; counter(1, CounterType.packets_and_bytes) both;"
    manifest = manifest_of(p4_file(v1model("one.count(0);", locals=counters)))
    assert [(counter["name"], counter["unit"]) for counter in manifest["counters"]] == [
        ("I.one", "bytes"),
        ("I.both.packets", "packets"),
        ("I.both.bytes", "bytes"),
    ]


def test_a_controller_header_has_the_widths_that_it_has_in_a_packet(p4_file):
    header = """@p4runtime_translation("ports", 32) type bit<9> port_t;
        @controller_header("packet_in") header up_t { @name("from") port_t port; int<7> rest; }\n"""
    manifest = manifest_of(p4_file(header + v1model()))
    fields = [
        {"name": "from", "offset": 0, "width": 9, "signed": False},
        {"name": "rest", "offset": 9, "width": 7, "signed": True},
    ]
    assert manifest["controller_headers"] == [{"name": "packet_in", "fields": fields}]
    assert mistyped(manifest) == {}


@pytest.mark.parametrize("kind", ["exact", "ternary"])
def test_an_entry_says_if_it_is_const(kind, p4_file):
    table = f"""table t {{ key = {{ hdr.h.a: {kind}; }} actions = {{ NoAction; }}
        entries = {{ 1: NoAction(); const 2: NoAction(); }} }}"""
    entries = manifest_of(p4_file(v1model("t.apply();", locals=table)))["tables"][0]["entries"]
    assert [(entry["key"], entry.get("const")) for entry in entries] == [("01", None), ("02", True)]


def test_a_departure_from_the_types_is_seen():
    manifest = manifest_of("sockets")
    del manifest["card"]
    manifest["tables"][0] |= {"size": "1", "colour": 1}
    assert mistyped(manifest) == {
        ("card",): "missing",
        ("tables", 0, "size"): "wrong",
        ("tables", 0, "colour"): "unknown",
    }
