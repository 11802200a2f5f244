"""A .p4i comes from a controller: it must compile anywhere, and reach nothing on the machine."""

import re

import pytest
from support.programs import program, v1model

import hairpin
from hairpin import CompileError, HairpinError
from hairpin_p4 import clang
from hairpin_p4.check import check
from hairpin_p4.driver import lower_program
from hairpin_p4.files import installed
from hairpin_p4.parse import parse
from hairpin_p4.source import MAX_SOURCE_BYTES, Source

SECRET = "the_secret_of_this_machine"
ADDER = v1model("hdr.h.a = hdr.h.a + 1;")


@pytest.fixture
def preprocessed(p4_file):
    return lambda text: clang.preprocess(p4_file(text)).text


def test_it_gives_the_same_files_on_a_machine_with_other_folders(tmp_path):
    here = hairpin.compile_program("filter", tmp_path / "here")
    text = here.device_config_file.read_text()
    assert str(installed("")) in text
    moved = text.replace(str(installed("")), "/elsewhere").replace("\n", "\r\n")
    (config := tmp_path / "filter.p4i").write_bytes(sent := f"\ufeff// A note\r\n{moved}".encode())
    there = hairpin.compile_program(config, tmp_path)
    for file in ("c_file", "manifest_file", "p4info_file"):
        assert getattr(there, file).read_bytes() == getattr(here, file).read_bytes()
    assert config.read_bytes() == sent


@pytest.mark.parametrize("version", ["", "#define V1MODEL_VERSION 20200408\n"])
def test_it_needs_no_line_markers(version, preprocessed, p4_file):
    config = p4_file(re.sub(r"(?m)^#.*", "", preprocessed(version + ADDER)), "bare.p4i")
    with hairpin.load(config) as loaded:
        assert loaded.run(b"\1\2").packet == b"\2\2"
    with pytest.raises(CompileError, match=r"bare\.p4i:1:1: error: syntax error"):
        lower_program(p4_file("+" + config.read_text(), "bare.p4i"))


def test_no_file_that_it_names_is_read(preprocessed, p4_file, tmp_path):
    secret = p4_file(f"{SECRET}\n" * 500, "secret")

    def naming_the_secret(text):
        return re.sub(r'(?m)^# \d+ ".*', f'# 1 "{secret}"', preprocessed(text))

    faulty = naming_the_secret(v1model("hdr.h.z = 1;"))
    with pytest.raises(CompileError) as trusting:
        check(parse(Source(faulty)), Source(faulty))
    assert SECRET in str(trusting.value)
    with pytest.raises(CompileError) as caught:
        lower_program(p4_file(faulty, "sent.p4i"))
    (diagnostic,) = caught.value.diagnostics
    assert (diagnostic.file, diagnostic.source_line) == (str(secret), "apply { hdr.h.z = 1; }")
    hairpin.compile_program(p4_file(naming_the_secret(ADDER), "sent.p4i"), tmp_path / "out")
    files = [path.read_bytes() for path in (tmp_path / "out").iterdir()]
    assert [SECRET.encode() in file for file in files] == [False] * 5


@pytest.mark.parametrize("form", ["optimised", "general"])
def test_its_strings_stay_out_of_the_c(form, preprocessed, p4_file, tmp_path):
    def name(number):
        return f'"{number} */ ??/\n#error injected\n\\\n_Pragma(\\"x\\") /* é"'

    text = v1model(
        f"t.apply(); c.count(0); r.write(0, 1); log_msg({name(0)}); digest<d_t>(1, {{ 1 }});",
        fields="@name(NAME1) bit<8> a; bit<8> b;",
        locals="""@name(NAME2) counter(1, CounterType.bytes) c; @name(NAME3) register<bit<8>>(1) r;
            @name(NAME4) action a(@name(NAME5) bit<48> x) { hdr.h.b = x[7:0]; }
            @name(NAME6) table t { key = { hdr.h.a: exact; hdr.h.b: lpm @name(NAME7); }
                actions = { a; } @name(NAME8) implementation = action_profile(2); }""",
    ).replace(name(0), "NAME0")
    text = preprocessed(f"@name(NAME9) struct d_t {{ bit<8> x; }}\n{text}")
    config = p4_file(re.sub(r"NAME(\d)", lambda found: name(found[1]), text), "a.p4i")
    built = hairpin.compile_program(config, tmp_path, form=form)
    assert "#error injected" in built.manifest_file.read_text()
    assert re.findall(r"#error|\?\?|_Pragma\(|\\$", built.c_file.read_text(), re.MULTILINE) == []


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (ADDER.encode(), r"sent\.p4i:1:1: error: .* no directives: send the NAME\.p4i"),
        (b'/* " */\n  # include "/etc/passwd"\n', "2:1: error: .* no directives"),
        (b'#line 1 "/etc/passwd"\n', "no directives"),
        (b"# " + b"9" * 5000 + b' "a"\n', "no directives"),
        (b'# 1 "\\N\\u\\777"\nconst bit a = b;', "'b' is not declared"),
        (b"\x7fELF\2\1\1\0", "this is an object file"),
        (b'{"header_types": [], "pipelines": []}', "the real p4c made this JSON for BMv2"),
        (b'{"a": 1}', "this is JSON"),
        ("header".encode("utf-16"), "not UTF-8 text, as byte 0 shows"),
        (b"header\0", "not UTF-8 text, as it has zero bytes"),
        (b" \n", "is empty"),
        (b'"\\' * (MAX_SOURCE_BYTES // 4), "never ends"),
        (b"/* " * (MAX_SOURCE_BYTES // 4), "never ends"),
        (b";" * (MAX_SOURCE_BYTES + 1), "at most 4 MiB"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_anything_else_is_refused(data, message, tmp_path):
    (config := tmp_path / "sent.p4i").write_bytes(data)
    with pytest.raises(HairpinError, match=message):
        lower_program(config)


@pytest.mark.parametrize(
    ("text", "old", "new", "name"),
    [
        (ADDER, "bit<9> egress_spec;", "", "standard_metadata_t"),
        (ADDER, "Deparser<H> dep", "Deparser<H> last", "V1Switch"),
        (ADDER, "counter(bit<32> size,", "counter(bool size,", "counter"),
        (ADDER, "truncate(in bit<32> length)", "truncate()", "truncate"),
        (program(), "PacketTooShort,", "", "error.PacketTooShort"),
        (program(), "XDP_TX,", "", "xdp_action"),
    ],
    ids=lambda value: "" if " " in value else value,
)
def test_it_cannot_change_the_architecture(text, old, new, name, preprocessed, p4_file):
    config = p4_file(preprocessed(text).replace(old, new), "sent.p4i")
    with pytest.raises(CompileError, match=f"'{name}' is not as Hairpin's"):
        lower_program(config)


@pytest.mark.parametrize("option", [{"frontend": "p4c"}, {"backend": "p4c-ebpf"}])
def test_p4c_never_gets_one(option, preprocessed, p4_file, tmp_path):
    with pytest.raises(HairpinError, match="p4c would preprocess a device config"):
        hairpin.compile_program(p4_file(preprocessed(program()), "sent.p4i"), tmp_path, **option)
