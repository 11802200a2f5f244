"""Debian's kernel, unpacked into a cache. Nothing is installed."""

import re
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
    cache = user_cache_path("hairpin") / "kernels"
    kernel = Kernel(cache / release, release)
    if not kernel.root.exists():
        cache.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=cache) as scratch, chdir(scratch):
            run("apt-get", "download", f"linux-image-{release}")
            run("dpkg", "--extract", str(next(Path().glob("*.deb"))), "root")
            if not Path("root/lib").exists():
                Path("root/lib").symlink_to("usr/lib")
            run("depmod", "--basedir", "root", release)
            Path("root").rename(kernel.root)
    return kernel


def _newest_release(meta_packages: tuple[str, ...]) -> str:
    for package in meta_packages:
        try:
            listed = run("apt-cache", "depends", package)
        except HairpinError:
            continue
        if found := re.search(r"Depends: linux-image-(\d\S+)", listed):
            return found[1]
    raise HairpinError(f"the virtual machine needs Debian's {meta_packages[0]}, which apt lacks")
