"""The virtual environment that `hairpin bmv2` puts at the front of the PATH.

It has the stand-ins, and a python3 that finds what exercises import. As it needs no variable but
PATH, it passes through sudo as exercises expect, and no other Python sees any of it.
"""

import os
import shlex
import site
import sys
import sysconfig
from collections.abc import Sequence
from contextlib import suppress
from hashlib import sha256
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NoReturn

from platformdirs import user_cache_path

from hairpin_p4.errors import HairpinError, MissingToolError
from hairpin_p4.files import writing

from .stand_ins import STAND_INS, command_of

_PYTHON = f"python{sysconfig.get_python_version()}"
_SITE = f"lib/{_PYTHON}/site-packages"
_DEBIAN_PACKAGES = "/usr/lib/python3/dist-packages"  # has Mininet
_EXTRA_MODULES = ("grpc", "google.rpc", "psutil", "ptf")

# sudo's secure_path would lose the stand-ins. Root needs no sudo at all, and may have none.
_SUDO = """
while case ${1-} in -E | -H | --preserve-env | --preserve-env=*) ;; *) false ;; esac; do
    options="${options-} $1"
    shift
done
case ${1--} in -*) exec /usr/bin/sudo ${options-} "$@" ;; esac
[ "$(id -u)" = 0 ] && exec env "$@"
exec /usr/bin/sudo ${options-} env "PATH=$PATH" "$@"
"""

# Mininet 2.3's command `iperf` probes its server by telnet, and then waits for a report of that
# connection. Since iperf 2.1 there is none unless it carries data, so the command would hang.
_TELNET = """
if [ "$# $1 $2 $4" = "4 -e A 5001" ]; then
    head -c 64 /dev/zero | socat -u - "TCP:$3:$4" && echo Connected
else
    exec /usr/bin/telnet "$@"
fi
"""

# The pins of p4runtime-shell keep it out of the extra, and controllers that are built on the
# tutorials' library import it only to name this exception.
_SHELL_EXCEPTION = '''\
"""All that Hairpin has of p4runtime-shell. The real one comes first, if it is installed."""


class P4RuntimeWriteException(Exception):
    pass
'''


def run(command: Sequence[str]) -> NoReturn:
    """Become the command, with the environment's programs at the front of its PATH."""
    path = os.environ.get("PATH", os.defpath).split(":")
    # Mininet calls ethtool, tc and ifconfig, which a user's PATH lacks on Debian.
    folders = dict.fromkeys([str(prepare() / "bin"), *path, "/usr/sbin", "/sbin"])
    try:
        os.execvpe(command[0], list(command), os.environ | {"PATH": ":".join(folders)})
    except (OSError, ValueError) as error:
        raise HairpinError(
            f"cannot run {command[0]}: {getattr(error, 'strerror', error)}"
        ) from None


def prepare() -> Path:
    """The environment's folder. One that exists is never changed, as it may be in use."""
    if missing := [name for name in _EXTRA_MODULES if not find_spec(name)]:
        raise MissingToolError(
            f"hairpin bmv2 needs the module {missing[0]}: install Hairpin with its extra [bmv2]"
        )
    digest = sha256(ascii(_files(Path())).encode()).hexdigest()[:16]
    folder = user_cache_path("hairpin").absolute() / "bmv2" / digest
    if not folder.exists():
        with writing():
            folder.parent.mkdir(parents=True, exist_ok=True)
            with TemporaryDirectory(dir=folder.parent) as scratch:
                _write(Path(scratch, digest), _files(folder))
                with suppress(OSError):  # another process was faster
                    Path(scratch, digest).rename(folder)
    return folder


def _files(folder: Path) -> dict[str, str]:
    from .bindings import python_modules

    python = str(folder / "bin/python3")
    commands = {name: command_of(name) for name in STAND_INS} | {
        "hairpin": [sys.executable, "-P", "-m", "hairpin"],
        "mn": [python, "/usr/bin/mn"],
        "ptf": [python, str(Path(sysconfig.get_path("scripts"), "ptf"))],
    }
    scripts = {name: f'\nexec {shlex.join(words)} "$@"\n' for name, words in commands.items()}
    scripts |= {"sudo": _SUDO, "telnet": _TELNET}
    search_path = [f"import site; site.addsitedir({own!a})" for own in site.getsitepackages()]
    search_path += [_DEBIAN_PACKAGES, "../../../last"]
    return {
        "pyvenv.cfg": f"home = {_interpreter().parent}\ninclude-system-site-packages = false\n",
        **{f"bin/{name}": f"#!/bin/sh{text}" for name, text in scripts.items()},
        **{f"{_SITE}/{name}": text for name, text in python_modules().items()},
        f"{_SITE}/hairpin.pth": "\n".join(search_path) + "\n",
        "last/p4runtime_sh/p4runtime.py": _SHELL_EXCEPTION,
    }


def _write(folder: Path, files: dict[str, str]) -> None:
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(os.fsencode(text))
        (folder / name).chmod(0o755 if name.startswith("bin/") else 0o644)
    for name in ("python", "python3"):
        (folder / "bin" / name).symlink_to(_interpreter())


def _interpreter() -> Path:
    return Path(sys.executable).resolve()
