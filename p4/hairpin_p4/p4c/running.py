"""Runs one of p4c's programs on a user's file."""

import os
import shutil
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from ..errors import HairpinError, MissingToolError
from ..files import installed

_SECONDS = 600


@contextmanager
def run_p4c(
    tool: str, options: list[str], path: Path, include_dirs: Sequence[Path]
) -> Iterator[Path]:
    """Yields the folder in which it ran.

    p4c gives paths to a shell as they are. So it meets users' files only by links with plain names.
    """
    if not shutil.which(tool):
        raise MissingToolError(
            f"{tool} is not on PATH: it is part of p4c, at https://github.com/p4lang/p4c"
        )
    folders = [path.parent, *include_dirs, installed("programs")]
    links = {f"p4c_folder{at}_": folder for at, folder in enumerate(folders)}
    with TemporaryDirectory() as scratch:
        for name, target in (
            links | {"p4c_program.p4": path, "last": installed("include")}
        ).items():
            Path(scratch, name).symlink_to(target.absolute())
        try:
            result = subprocess.run(
                [tool, "--Wdisable", *options, *(f"-I{name}" for name in links), "p4c_program.p4"],
                cwd=scratch,
                # Searched after p4c's own files, so that it finds only hairpin.p4 here.
                env=os.environ | {"P4C_16_INCLUDE_PATH": "last"},
                capture_output=True,
                encoding="utf-8",
                errors="replace",
                timeout=_SECONDS,
                check=False,
            )
        except subprocess.TimeoutExpired:
            raise HairpinError(f"{tool} has not finished {path} in {_SECONDS} s") from None
        if result.returncode:
            complaint = result.stderr.strip()
            for name, target in (links | {"p4c_program.p4": path}).items():
                complaint = complaint.replace(name, str(target))
            raise HairpinError(f"{tool} refused {path}:\n{complaint}")
        yield Path(scratch)
