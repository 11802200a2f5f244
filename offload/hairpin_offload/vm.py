"""Runs a command under another kernel, in QEMU.

The guest has no network device and needs no KVM. It sees this machine's files, read-only, and
can write to /run and to one shared folder.
"""

import lzma
import shlex
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from hairpin_daemon.tools import find_tool
from hairpin_p4.errors import HairpinError

from .kernel import Kernel

SHARED = Path("/run/shared")
"""Where the guest finds the shared folder."""

_INIT = """\
#!/bin/busybox sh
/bin/busybox --install -s /bin
for module in /modules/*; do insmod $module; done
options=trans=virtio,version=9p2000.L,msize=512000
mount -t 9p -o $options,ro,cache=loose host /host
mount -t proc proc /host/proc
mount -t sysfs sysfs /host/sys
mount -t devtmpfs devtmpfs /host/dev
mount -t tmpfs -o mode=755 tmpfs /host/run
mkdir -p /host/run/tmp /host{shared}
mount -t 9p -o $options shared /host{shared}
echo /modprobe >/host/proc/sys/kernel/modprobe
export PATH=/usr/sbin:/usr/bin:/sbin:/bin TMPDIR=/run/tmp PYTHONDONTWRITEBYTECODE=1
chroot /host /bin/sh -c {command} >/host{shared}/output 2>&1
echo $? >/host{shared}/status
sync
poweroff -f
"""

_MODPROBE = """\
#!/bin/busybox sh
exec /bin/chroot /host {modprobe} --dirname {root} "$@"
"""


def run_in_vm(
    kernel: Kernel, command: Sequence[str], shared: Path, *, seconds: float
) -> subprocess.CompletedProcess[str]:
    """Boot, run the command in the current directory, and power off."""
    with TemporaryDirectory() as scratch:
        initrd = _build_initrd(kernel, command, Path(scratch))
        qemu = [find_tool("qemu-system-x86_64"), "-accel", "tcg", "-cpu", "Nehalem", "-smp", "2"]
        qemu += ["-m", "2048", "-nic", "none", "-nodefaults", "-display", "none", "-no-reboot"]
        qemu += ["-serial", "stdio", "-kernel", str(kernel.image), "-initrd", str(initrd)]
        qemu += ["-append", "console=ttyS0 quiet panic=-1 mitigations=off"]
        qemu += _share("host", Path("/"), "readonly=on") + _share("shared", shared, "readonly=off")
        try:
            console = subprocess.run(
                qemu, stdin=subprocess.DEVNULL, capture_output=True, timeout=seconds, check=False
            )
        except subprocess.TimeoutExpired:
            raise HairpinError(f"the virtual machine was still running after {seconds} s") from None
    if not (shared / "status").exists():
        said = (console.stdout + console.stderr).decode(errors="replace")
        raise HairpinError(f"the virtual machine did not finish its command:\n{said}")
    output = (shared / "output").read_text(errors="replace")
    return subprocess.CompletedProcess(command, int((shared / "status").read_text()), output)


def _share(tag: str, folder: Path, access: str) -> list[str]:
    path = str(folder).replace(",", ",,")
    return [
        "-virtfs",
        f"local,path={path},mount_tag={tag},security_model=none,multidevs=remap,{access}",
    ]


def _build_initrd(kernel: Kernel, command: Sequence[str], scratch: Path) -> Path:
    root = scratch / "root"
    for folder in ("bin", "host", "modules"):
        (root / folder).mkdir(parents=True)
    shutil.copy(find_tool("busybox"), root / "bin")
    for number, file in enumerate(kernel.module_files("virtio_pci", "9pnet_virtio", "9p")):
        code = lzma.decompress(file.read_bytes()) if file.suffix == ".xz" else file.read_bytes()
        (root / "modules" / f"{number:02}.ko").write_bytes(code)

    line = f"cd {shlex.quote(str(Path.cwd()))} && {shlex.join(command)}"
    scripts = {
        "init": _INIT.format(shared=SHARED, command=shlex.quote(line)),
        "modprobe": _MODPROBE.format(
            modprobe=find_tool("modprobe"), root=shlex.quote(str(kernel.root))
        ),
    }
    for name, text in scripts.items():
        (root / name).write_text(text)
        (root / name).chmod(0o755)

    names = "\n".join(str(path.relative_to(root)) for path in sorted(root.rglob("*")))
    archive = [find_tool("cpio"), "--create", "--format=newc", "--quiet", "-O", "../initrd"]
    subprocess.run(archive, input=names, text=True, cwd=root, check=True)
    return scratch / "initrd"
