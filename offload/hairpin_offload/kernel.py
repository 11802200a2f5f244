"""Debian's kernel, unpacked into a cache. Nothing is installed."""

import re
from collections.abc import Callable
from contextlib import chdir
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from platformdirs import user_cache_path

from hairpin_daemon.tools import run
from hairpin_p4.errors import HairpinError

# Each depends on the newest of a series: 6.12 by its own name on Debian 12, and by default on 13.
_META_PACKAGES = ("linux-image-6.12-amd64", "linux-image-amd64")


@dataclass(frozen=True)
class Kernel:
    root: Path
    release: str

    @property
    def image(self) -> Path:
        return self.root / "boot" / f"vmlinuz-{self.release}"

    def module_files(self, *names: str) -> list[Path]:
        """The modules and all that they need, in the order of loading."""
        options = ["--all", "--show-depends", "--dirname", str(self.root), "-S", self.release]
        listed = run("modprobe", *options, *names)
        return list(dict.fromkeys(map(Path, re.findall(r"^insmod (.+\.ko\S*)", listed, re.M))))


def debian_kernel(meta_packages: tuple[str, ...] = _META_PACKAGES) -> Kernel:
    release = _newest_release(meta_packages)

    def fetch(root: Path) -> None:
        unpack_packages([f"linux-image-{release}"], root)
        if not (root / "lib").exists():
            (root / "lib").symlink_to("usr/lib")
        run("depmod", "--basedir", str(root), release)

    return Kernel(cached(f"kernel-{release}", fetch), release)


def cached(name: str, fill: Callable[[Path], None]) -> Path:
    """A folder of the user's cache, which is there whole or not at all."""
    folder = user_cache_path("hairpin", ensure_exists=True) / name
    if not folder.exists():
        with TemporaryDirectory(dir=folder.parent) as scratch:
            Path(scratch, name).mkdir()
            fill(Path(scratch, name))
            if not folder.exists():
                Path(scratch, name).rename(folder)
    return folder


def unpack_packages(packages: list[str], folder: Path) -> None:
    with TemporaryDirectory(dir=folder.parent) as scratch, chdir(scratch):
        run("apt-get", "download", *packages)
        for package in Path().glob("*.deb"):
            run("dpkg", "--extract", str(package), str(folder))


def _newest_release(meta_packages: tuple[str, ...]) -> str:
    for package in meta_packages:
        try:
            listed = run("apt-cache", "depends", package)
        except HairpinError:
            continue
        if found := re.search(r"Depends: linux-image-(\d\S+)", listed):
            return found[1]
    raise HairpinError(f"the virtual machine needs Debian's {meta_packages[0]}, which apt lacks")
