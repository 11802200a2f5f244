"""The first and last phases, which are clang's: preprocessing P4, and compiling C to BPF."""

import re
import shutil
import subprocess
import sysconfig
from collections.abc import Sequence
from pathlib import Path

from .errors import CompileError, Diagnostic, HairpinError
from .files import installed
from .source import Source, source_line

CLANG = "clang-19"
MAX_SOURCE_BYTES = 4 << 20

_PREPROCESSOR_ERROR = re.compile(r"^(.+?):(\d+):(\d+): (?:fatal )?error: (.*)$", re.MULTILINE)


def preprocess(path: Path, include_dirs: Sequence[Path] = ()) -> Source:
    _check_size(path, path.stat().st_size)
    folders = [*include_dirs, installed("include"), installed("programs")]
    # As assembler, the way p4c has it: C's rules for numbers and quotes are not P4's.
    options = ["-E", "-x", "assembler-with-cpp", "-undef", "-nostdinc", "-w"]
    name = f"./{path}" if str(path).startswith(("-", "@")) else str(path)
    result = _run([*options, *(f"-I{folder}" for folder in folders), name])
    if result.returncode == 0:
        _check_size(path, len(result.stdout))
        return Source(result.stdout)
    diagnostics = [
        Diagnostic(file, int(line), int(column), 1, source_line(file, int(line)), message)
        for file, line, column, message in _PREPROCESSOR_ERROR.findall(result.stderr)
    ]
    if not diagnostics:
        raise HairpinError(f"{path}: {result.stderr.strip()}")
    raise CompileError(diagnostics)


def compile_bpf(c_file: Path, object_file: Path, *, for_test: bool) -> str | None:
    """Return clang's complaint, if it has one."""
    port = "bpf/port/test" if for_test else "bpf/port/live"
    options = ["-O2", "-g", "--target=bpfel", "-mcpu=v3", "-fno-strict-aliasing"]
    options += ["-fbracket-depth=4096", f"-I{installed('bpf')}", f"-I{installed(port)}"]
    # The BPF target has no multiarch folder of its own, and <asm/types.h> lives in the host's.
    options += ["-idirafter", f"/usr/include/{sysconfig.get_config_var('MULTIARCH')}"]
    result = _run([*options, "-c", str(c_file.absolute()), "-o", str(object_file.absolute())])
    if "'bpf/bpf_helpers.h' file not found" in result.stderr:
        raise HairpinError("libbpf's headers are not installed: apt install libbpf-dev")
    return result.stderr if result.returncode else None


def _check_size(path: Path, size: int) -> None:
    if size > MAX_SOURCE_BYTES:
        raise HairpinError(f"{path}: a program may be at most {MAX_SOURCE_BYTES >> 20} MiB long")


def _run(arguments: list[str]) -> subprocess.CompletedProcess[str]:
    if not shutil.which(CLANG):
        raise HairpinError(f"{CLANG} is not installed: apt install {CLANG}")
    return subprocess.run(
        [CLANG, *arguments], capture_output=True, encoding="utf-8", errors="replace", check=False
    )
