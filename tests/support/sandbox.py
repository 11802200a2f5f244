"""A place for Mininet and exercises' scripts, which make veths, set sysctls and kill by name."""

import os
import re
import select
import subprocess
import time
from contextlib import contextmanager, suppress
from pathlib import Path

from platformdirs import user_cache_path

from hairpin_traffic.namespaces import Namespace

from .commands import HAIRPIN, ROOT, eventually

# The arguments are folders that stay in sight, even if they are under /tmp.
_SET_UP = """
set -e
for folder; do exec {kept}<"$folder"; descriptors+=($kept); done
mount -t tmpfs tmpfs /tmp
mount -t tmpfs -o mode=755 tmpfs /run
for kept in "${descriptors[@]}"; do mkdir -p "$1"; mount -c --bind /proc/self/fd/$kept "$1"; shift; done
mount -t sysfs sysfs /sys
mount --bind /proc/sys/net /proc/sys/net
mount --rbind /proc/sys /proc/sys
mount -o remount,bind,ro /proc/sys
ip link set lo up
echo 1 >/proc/sys/net/ipv6/conf/default/disable_ipv6
echo ready
read
"""
_UNSHARE = "unshare --net --pid --mount --fork --mount-proc --kill-child"


class _NetworkOf(Namespace):
    """Its name is the ID of a process."""

    @property
    def path(self):
        return Path("/proc", self.name, "ns/net")


class Sandbox:
    """Has network, PID and mount namespaces of its own. Commands start in `folder`."""

    def __init__(self, pid, folder):
        self.folder, self.network = folder, _NetworkOf(str(pid))
        self._enter = ["nsenter", f"--target={pid}", "--net", "--pid", "--mount"]
        self._environment = os.environ | {
            "HOME": str(folder),
            "XDG_CACHE_HOME": str(user_cache_path()),
            "PATH": f"{Path(HAIRPIN).parent}:/usr/sbin:/usr/bin:/sbin:/bin",
        }

    def _command(self, script):
        return [*self._enter, "env", f"--chdir={self.folder}", "bash", "-c", script]

    def run(self, script, stdin="", status=0):
        """Returns all that it printed."""
        result = subprocess.run(
            self._command(script),
            input=stdin,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env=self._environment,
            text=True,
            timeout=300,
        )
        assert result.returncode == status, result.stdout
        return result.stdout

    def background(self, script, log):
        """Returns its process ID in the sandbox. It prints to the file `log`."""
        (self.folder / log).write_text("")
        return int(self.run(f"{script} </dev/null >{log} 2>&1 & echo $!"))

    def text(self, name):
        return (self.folder / name).read_text(errors="replace")

    def await_no_switch(self):
        remains = "ls /run/hairpin; ps -eo comm | grep -E 'hairpin|simple_switch|python'; ip link | grep xdp; :"
        with suppress(AssertionError):
            eventually(lambda: self.run(remains) == "", seconds=30, pause=0.1)
        left = self.run(remains)
        assert not left, left

    @contextmanager
    def mininet(self, script):
        """The script ends in Mininet's CLI. Yields a function that types a line there."""
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        process = subprocess.Popen(self._command(script), env=self._environment, bufsize=0, **pipes)

        def type_line(line):
            process.stdin.write(f"{line}\n".encode())
            return _until_prompt(process.stdout)

        try:
            _until_prompt(process.stdout)
            yield type_line
            output, _ = process.communicate(b"exit\n", timeout=120)
            assert process.returncode == 0, output.decode()
        finally:
            process.kill()
            process.wait()


def _until_prompt(stream):
    output, deadline = b"", time.monotonic() + 90
    while not output.endswith(b"mininet> "):
        assert select.select([stream], [], [], max(deadline - time.monotonic(), 0))[0], output
        more = stream.read(1 << 16)
        assert more, output.decode()
        output += more
    print(text := output.decode().replace("\r", ""))
    return text.removesuffix("mininet> ")


@contextmanager
def sandbox(folder, *kept):
    """All that runs in it ends with the block."""
    user_cache_path().mkdir(parents=True, exist_ok=True)
    command = [
        *_UNSHARE.split(),
        "bash",
        "-c",
        _SET_UP,
        "bash",
        ROOT,
        user_cache_path(),
        *kept,
        folder,
    ]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as keeper:
        assert keeper.stdout.readline() == b"ready\n"
        first_process = Path(f"/proc/{keeper.pid}/task/{keeper.pid}/children").read_text()
        yield Sandbox(int(first_process), folder)


def megabits(iperf_output):
    """The receiver's rate, from Mininet's command `iperf`."""
    number, prefix = re.search(r"Results: \['([\d.]+) ([KMG]?)bits", iperf_output).groups()
    return float(number) * {"": 1e-6, "K": 1e-3, "M": 1, "G": 1e3}[prefix]
