"""The first and last phases, which are clang's: preprocessing P4, and compiling C to BPF."""

import re
import shutil
import subprocess
import sysconfig
from pathlib import Path
from typing import Literal

from . import device_config
from .errors import CompileError, Diagnostic, HairpinError
from .files import installed, is_device_config
from .source import LEXEMES, MAX_SOURCE_BYTES, Source, source_line, without_comments
from .targets import nfp
from .toolchain import OWN, Toolchain

CLANG = "clang-19"

Port = Literal["live", "test"]

# For the verifier's messages clang copies each line of C into the object, in quadratic time.
# It does not if it cannot find the file.
_MAX_QUOTED_BYTES = 100_000

_TARGET = ("--target=bpfel", "-mcpu=v3")

_PREPROCESSOR_ERROR = re.compile(r"^(.+?):(\d+):(\d+): (?:fatal )?error: (.*)$", re.MULTILINE)


class ClangError(Exception):
    """The generated C did not compile. The driver reports it at the program's main."""


class TooLargeError(ClangError):
    """A function is more than BPF allows. Another form of the program may fit."""


class StackOverflowError(TooLargeError):
    def __init__(self) -> None:
        super().__init__("the program needs more than BPF's 512 bytes of stack")


def preprocess(path: Path, toolchain: Toolchain = OWN) -> Source:
    """A device config has been through this, and is only read."""
    if is_device_config(path):
        return device_config.read(path)
    _check_size(path, path.stat().st_size)
    text = _preprocess(path, toolchain)
    # To clang a string ends with its line, so it takes a // in the lines after that for a comment.
    if any(lexeme["unclosed"] or "\n" in lexeme[0] for lexeme in LEXEMES.finditer(text)):
        text = without_comments(_preprocess(path, toolchain, "--comments"))
    _check_size(path, len(text.encode()))
    return Source(text)


def _preprocess(path: Path, toolchain: Toolchain, *extra: str) -> str:
    folders = [*toolchain.include_dirs, installed("include"), installed("programs")]
    # As assembler, the way p4c has it: C's rules for numbers and quotes are not P4's.
    options = ["-E", "-x", "assembler-with-cpp", "-undef", "-nostdinc", "-w", *extra]
    options += [f"-D{definition}" for definition in toolchain.defines]
    name = f"./{path}" if str(path).startswith(("-", "@")) else str(path)
    result = _run([*options, *(f"-I{folder}" for folder in folders), name])
    if result.returncode == 0:
        return result.stdout
    diagnostics = [
        Diagnostic(file, int(line), int(column), 1, source_line(file, int(line)), message)
        for file, line, column, message in _PREPROCESSOR_ERROR.findall(result.stderr)
    ]
    if not diagnostics:
        raise HairpinError(f"{path}: {result.stderr.strip()}")
    raise CompileError(diagnostics)


def compile_bpf(c_file: Path, object_file: Path, port: Port, stack_bytes: int = 512) -> None:
    too_much = stack_bytes + 1
    options = ["-g", "-DHP_NO_DEBUG", "-mllvm", f"-bpf-stack-size={too_much}", *_options(port)]
    if c_file.stat().st_size > _MAX_QUOTED_BYTES:
        options.append(f"-fdebug-prefix-map={c_file.absolute().parent}=/unquoted")
    _compile([*options, "-c", c_file.absolute(), "-o", object_file.absolute()])


def compile_for_card(c_file: Path, object_file: Path) -> None:
    # The driver refuses .rodata, and one instruction that reads both the packet and a map.
    options = ["-fno-jump-tables", "-mllvm", "-enable-tail-merge=false", "-DHP_KEEP_LOADS_APART"]
    options += ["-mllvm", "-disable-machine-sink"]  # which makes copies, and a card lacks space
    options += ["-Oz", "-g", "-S", str(c_file.absolute()), "-o", "-"]
    assembly = nfp.rewrite(_compile([*_options("card"), *options]))
    _compile([*_TARGET, "-c", "-x", "assembler", "-", "-o", object_file.absolute()], assembly)


def _options(port: str) -> list[str]:
    options = [*_TARGET, "-O2", "-fno-strict-aliasing", "-fbracket-depth=4096"]
    options += ["-fno-crash-diagnostics"]  # a jump that is too long counts as a crash
    # Or each jump out of a block that declares a variable would go through a switch.
    options += ["-Xclang", "-disable-lifetime-markers"]
    options += [f"-I{installed('bpf')}", f"-I{installed(f'bpf/port/{port}')}"]
    # The BPF target has no multiarch folder of its own, and <asm/types.h> lives in the host's.
    return [*options, "-idirafter", f"/usr/include/{sysconfig.get_config_var('MULTIARCH')}"]


def _compile(arguments: list[str | Path], text: str = "") -> str:
    result = _run(list(map(str, arguments)), text)
    if "'bpf/bpf_helpers.h' file not found" in result.stderr:
        raise HairpinError("libbpf's headers are not installed: apt install libbpf-dev")
    if "stack limit" in result.stderr:
        raise StackOverflowError
    if "Branch target out of insn range" in result.stderr:
        raise TooLargeError("the program has a function too long for BPF's jumps")
    if result.returncode:
        raise ClangError(f"clang refused the generated C:\n{result.stderr}")
    return result.stdout


def _check_size(path: Path, size: int) -> None:
    if size > MAX_SOURCE_BYTES:
        raise HairpinError(f"{path}: a program may be at most {MAX_SOURCE_BYTES >> 20} MiB long")


def _run(arguments: list[str], text: str = "") -> subprocess.CompletedProcess[str]:
    if not shutil.which(CLANG):
        raise HairpinError(f"{CLANG} is not installed: apt install {CLANG}")
    return subprocess.run(
        [CLANG, *arguments],
        input=text,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        check=False,
    )
