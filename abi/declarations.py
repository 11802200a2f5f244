"""Writes hairpin_abi/declarations.py, cffi's view of headers.h.

    declarations.py OUTPUT CLANG [FLAG]...

cffi cannot read real headers. So clang reads them, and prints each declaration in plain C.
"""

import re
import subprocess
import sys
from fnmatch import fnmatchcase
from pathlib import Path

from cffi import FFI

HEADERS = Path(__file__).with_name("headers.h")

# What Python calls, and the structures that it looks into. Any other structure is opaque.
WANTED = (
    "hp_error*",
    "hp_run",
    "hp_card_instructions",
    "hp_card_load*",
    "hp_copy_*",
    "hp_events_*_text",
    "hp_program_*",
    "hp_state_*",
    "hp_test_cards_*",
    "struct hp_cause",
    "struct hp_device",
    "struct hp_port_config",
    "struct hp_steps",
    "struct hp_test_pass",
    "struct hp_test_ports",
    # The cache study.
    "hp_capture_*",
    "hp_study_*",
    "hp_trace_*",
    "struct hp_address",
    "struct hp_outcome",
    "struct hp_route_change",
    "struct hp_trace",
    "struct hp_use",
    # The lab's programs.
    "struct driver_*",
    "struct lookup_rule",
    "struct tester_*",
    "struct xsk_frame",
    # libbpf.
    "bpf_link_create",
    "bpf_map__*",
    "bpf_map_delete_elem",
    "bpf_map_lookup_elem",
    "bpf_map_update_elem",
    "bpf_object__*",
    "bpf_prog_get_fd_by_id",
    "bpf_prog_load",
    "bpf_prog_test_run_opts",
    "bpf_program__fd",
    "bpf_xdp_query_id",
    "libbpf_bpf_map_type_str",
    "struct bpf_link_create_opts",
    "struct bpf_prog_load_opts",
    "struct bpf_test_run_opts",
)
# Its real parameter is a function that takes a va_list, which cffi lacks. Python gives only NULL.
BY_HAND = "void *libbpf_set_print(void *function);"

_TAG = re.compile(r"(?:struct|union|enum) \w+(?= \{)")
_NEEDED = re.compile(r"enum \w+|(?:struct|union) \w+|\w+")


def read_declarations(clang: list[str]) -> dict[str, str]:
    """By name, in their order. The filter makes clang name each, and all of ours pass it."""
    printing = "-Xclang", "-ast-print", "-Xclang", "-ast-dump-filter=_", "-D__attribute__(x)="
    printed = subprocess.check_output([*clang, *printing, "-w", str(HEADERS)], text=True)
    _, *parts = re.split(r"^Printing (.+):\n", printed, flags=re.M)
    found = {}
    for name, text in zip(parts[::2], map(str.strip, parts[1::2]), strict=True):
        if tag := _TAG.match(text):
            found[tag[0]] = text
        elif not text.startswith("static") and (text.startswith("typedef") or text.endswith(")")):
            found[name] = text
    return found


def choose(declarations: dict[str, str]) -> list[str]:
    """The names of those that are wanted, and of the typedefs and enums that they need."""
    chosen: set[str] = set()

    def take(name: str) -> None:
        chosen.add(name)
        for word in set(_NEEDED.findall(declarations[name])) - chosen:
            if declarations.get(word, "").startswith(("typedef", "enum")):
                take(word)

    for pattern in WANTED:
        names = [name for name in declarations if fnmatchcase(name, pattern)]
        if not names:
            sys.exit(f"{HEADERS} declares no {pattern}")
        for name in names:
            take(name)
    return [name for name in declarations if name in chosen]


def check_layouts(ffi: FFI, structures: list[str], clang: list[str]) -> None:
    """cffi has not seen the attributes, so the compiler must confirm what it has worked out."""
    claims = [f"sizeof({name}) == {ffi.sizeof(name)}" for name in structures]
    claims += (
        f"offsetof({name}, {member}) == {field.offset}"
        for name in structures
        for member, field in ffi.typeof(name).fields
    )
    source = "".join(f'_Static_assert({claim}, "cffi is wrong");\n' for claim in claims)
    subprocess.run([*clang, "-include", str(HEADERS), "-"], input=source, text=True, check=True)


def main(output: str, *compiler: str) -> None:
    clang = [*compiler, "-fsyntax-only", "-xc"]
    declarations = read_declarations(clang)
    names = choose(declarations)
    ffi = FFI()
    ffi.cdef("".join(f"{declarations[name]};\n" for name in names) + BY_HAND)
    check_layouts(ffi, [name for name in names if name.startswith("struct ")], clang)
    ffi.set_source("hairpin_abi.declarations", None)
    ffi.emit_python_code(output)


if __name__ == "__main__":
    main(*sys.argv[1:])
