"""The builds that the daemon is given, and the user's cache of them."""

import json
import subprocess

import pytest
from support.programs import program, v1model

from hairpin_daemon.binding import checked, ffi, library
from hairpin_daemon.build import build_program
from hairpin_p4 import driver, tools
from hairpin_p4.errors import MissingToolError
from hairpin_p4.files import installed
from hairpin_p4.targets.profiles import Card


@pytest.fixture
def compilations(tmp_path, monkeypatch):
    """With an empty cache. Grows each time that the compiler runs."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    calls, lower = [], driver.lower_program
    monkeypatch.setattr(driver, "lower_program", lambda *given: calls.append(1) or lower(*given))
    return calls


def test_a_build_is_kept_until_an_include_or_the_card_changes(p4_file, compilations):
    path = p4_file(program("hdr.h.a = VALUE;", top='\n#include "value.p4"\n'))
    p4_file("const bit<8> VALUE = 1;", "value.p4")
    first = build_program(path)
    assert (build_program(path), len(compilations)) == (first, 1)
    p4_file("const bit<8> VALUE = 2;", "value.p4")
    assert build_program(path).host_object != first.host_object
    assert build_program(path, card=Card()).card_refusal
    assert len(compilations) == 3


def test_a_warning_is_given_at_every_start(p4_file, compilations, caplog):
    path = p4_file(v1model("hdr.h.a = (bit<8>)std.deq_timedelta;"))
    for _ in range(2):
        build_program(path)
    assert caplog.text.count("warning: egress runs before") == 2


def test_a_damaged_or_unwritable_cache_only_costs_time(
    p4_file, compilations, tmp_path, monkeypatch
):
    path = p4_file(program())
    manifest = build_program(path).manifest
    (kept,) = tmp_path.glob("cache/hairpin/builds/*")
    kept.write_bytes(kept.read_bytes()[:100])
    assert build_program(path).manifest == manifest
    monkeypatch.setenv("XDG_CACHE_HOME", "/dev/null")
    assert (build_program(path).manifest, len(compilations)) == (manifest, 3)


@pytest.mark.slow
@pytest.mark.parametrize("name", sorted(each.stem for each in installed("programs").glob("*.p4")))
def test_a_shipped_program_loads_on_every_kind_of_port(name):
    """The verifier sees a port's flags as constants, and so follows other paths for each."""
    build = build_program(name)
    assert json.loads(build.manifest)["form"] == "optimised"
    elf = bytes.fromhex(build.host_object)
    handle = checked(library().hp_program_open(elf, len(elf), build.manifest.encode()))
    try:
        for flags in (0, 1, 2, 4, 8, 15):
            config = ffi.new(
                "struct hp_port_config *", [1, 0, *(flags >> bit & 1 for bit in range(4))]
            )
            library().hp_copy_close(checked(library().hp_copy_load(handle, config, ffi.NULL)))
    finally:
        library().hp_program_close(handle)


def test_a_missing_library_is_named_by_its_package(tmp_path, monkeypatch):
    def link(*arguments):
        command = ["clang-19", "-xc", "-", "-Wl,--no-as-needed", *arguments]
        subprocess.run(command, input=b"int main(void) {}", cwd=tmp_path, check=True)

    link("-shared", "-Wl,-soname,libgone.so.4", "-o", "libgone.so")
    link("-L.", "-lgone", "-o", "needy")
    monkeypatch.setattr(tools, "installed", tmp_path.joinpath)
    with pytest.raises(MissingToolError, match=r"not installed: apt install libgone4$"):
        tools.own_binary("needy")
