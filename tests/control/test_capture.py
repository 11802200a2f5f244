"""`hairpin capture`, and the folder of pcap files. tshark reads what they write."""

import json
import os
import pty
import re
import signal
import subprocess
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest
from scapy.utils import RawPcapReader
from support.commands import HAIRPIN, eventually, hairpin, kill_daemon
from support.controlled import CLONE, CONTROLLED, CPU, DROP, FLOOD, frame
from support.plain_veths import CROSSOVER, on_cpu, plain_lab

from hairpin import HairpinError, running
from hairpin_control.capture import Capture
from hairpin_control.capture_files import capturing_to_folder
from hairpin_daemon import client
from hairpin_daemon.binding import library
from hairpin_daemon.client import Mode
from hairpin_traffic.sockets import packet_socket, receive_frame

FIELDS = "interface_name", "packet_flags_direction", "comment", "len", "cap_len", "time_epoch"


@contextmanager
def started(mode=Mode.NATIVE):
    with plain_lab(is_routed=False) as lab, lab.router.entered(), ExitStack() as stack:
        lab.set_mtu(9000)
        lab.up(program=CONTROLLED, mode=mode, cpu_port=CPU)
        running().set_multicast_group(1, [0, 1, CPU])
        running().set_clone_session(1, port=CPU)
        hosts = [stack.enter_context(packet_socket(host, "eth0")) for host in (lab.left, lab.right)]
        for host in hosts:
            host.settimeout(30)
        yield lab, *hosts


@pytest.fixture
def switch(sanitizer_logs):
    with started() as parts:
        yield parts


def take(capture, count):
    frames = []
    eventually(lambda: frames.extend(capture.take()) or len(frames) >= count, pause=0)
    return [(frame.interface, frame.direction, frame.reason, frame.data) for frame in frames]


@contextmanager
def command(*arguments, **options):
    words = [HAIRPIN, "capture", *map(str, arguments)]
    with subprocess.Popen(words, stderr=subprocess.PIPE, **options) as process:
        try:
            assert process.stderr.readline() == b"capturing\n"
            yield process
        finally:
            process.kill()


def tshark(data):
    fields = [word for field in FIELDS for word in ("-e", f"frame.{field}")]
    listed = subprocess.run(
        ["tshark", "-r", "-", "-T", "fields", *fields], input=data, capture_output=True, check=True
    )
    rows = [line.split("\t") for line in listed.stdout.decode().splitlines()]
    assert all(abs(float(row[-1]) - time.time()) < 600 for row in rows)
    return [
        (name, int(way, 0), why, int(size), int(kept)) for name, way, why, size, kept, _ in rows
    ]


def ask_size(program_id):
    """The instructions that the verifier followed, or None if the program has gone."""
    descriptor = library().bpf_prog_get_fd_by_id(program_id)
    if descriptor < 0:
        return None
    text = Path(f"/proc/self/fdinfo/{descriptor}").read_text()
    os.close(descriptor)
    return int(re.search(r"verified_insns:\s*(\d+)", text)[1])


@pytest.mark.parametrize("mode", [Mode.NATIVE, Mode.GENERIC])
def test_each_way_through_a_switch_is_seen(sanitizer_logs, mode):
    with started(mode) as (lab, left, _), Capture() as capture:

        def check(data, reason, *outputs):
            left.send(data)
            expected = [(port, "out", why, bytes(port == "cpu") + data) for port, why in outputs]
            assert take(capture, 1 + len(outputs)) == [("in0", "in", reason, data), *expected]

        forwarded, punted = ("out0", "redirect"), ("cpu", "redirect")
        for is_shaped in (False, True):
            check(frame(1), "redirect", forwarded)
            check(frame(1, length=9000), "redirect", forwarded)
            check(frame(0), "tx", ("in0", "tx"))
            check(frame(DROP), "drop")
            check(frame(9), "aborted")
            check(frame(CPU), "redirect", punted)
            check(frame(FLOOD), "multicast", ("in0", "tx"), forwarded, punted)
            check(frame(CLONE), "redirect", punted, forwarded)
            for port in () if is_shaped else ("in0", "out0"):
                lab.router.run("tc", *f"qdisc add dev {port} root pfifo".split())
                lab.status()

        client.request("packet_out", packets=[(b"\x01" + frame(3)).hex(), "ff07"])
        assert take(capture, 4) == [
            ("cpu", "in", "redirect", b"\x01" + frame(3)),
            ("out0", "out", "redirect", frame(3)),
            ("cpu", "in", "tx", b"\xff\x07"),
            ("cpu", "out", "tx", b"\xff\x07"),
        ]
        lab.set_mtu(1500, [(lab.router, "out0")])
        lab.status()
        check(frame(1, length=2000), "redirect", ("out0", "over_mtu"))
        assert (capture.finish(), capture.lost) == ([], 0)


def test_the_routers_tiers_and_reasons_reach_tshark(sanitizer_logs):
    with plain_lab(is_routed=True) as lab, lab.router.entered(), lab.datagrams() as arrives:
        lab.up()
        with command("-c", 3, "-s", 50, stdout=subprocess.PIPE) as process:
            assert arrives(100)
            with packet_socket(lab.left, "eth0") as left:
                left.send(frame(1, length=40))
            written, said = process.communicate(timeout=30)
    assert (process.returncode, said) == (0, b"3 packets captured, 0 lost\n")
    assert tshark(written) == [
        ("in0", 1, "xdp redirect", 142, 50),
        ("out0", 2, "xdp redirect", 142, 50),
        ("in0", 1, "stack not_ip", 40, 40),
    ]


@pytest.mark.parametrize("ending", ["interrupt", "down"])
def test_a_file_of_some_ports_is_whole_when_it_ends(switch, tmp_path, ending):
    lab, left, right = switch
    with command("out0", "cpu", "-o", tmp_path / "file") as process:
        left.send(frame(CLONE))
        assert receive_frame(right) == frame(CLONE)
        process.send_signal(signal.SIGINT) if ending == "interrupt" else lab.down()
        assert process.wait(30) == 0
    assert tshark((tmp_path / "file").read_bytes()) == [
        ("cpu", 2, "xdp redirect", 61, 61),
        ("out0", 2, "xdp redirect", 60, 60),
    ]


def test_a_killed_capture_leaves_nothing_and_a_closed_pipe_ends_one(switch):
    lab, left, right = switch

    def code_size():
        (link,) = json.loads(lab.router.run("ip", "-j", "link", "show", "in0"))
        return ask_size(link["xdp"]["prog"]["id"])

    before = code_size()
    with command(stdout=subprocess.PIPE):
        assert code_size() > before
    eventually(lambda: code_size() == before)
    with command(stdout=subprocess.PIPE) as process:
        process.stdout.close()
        left.send(frame(1))
        assert receive_frame(right) == frame(1)
        assert (process.wait(30), process.stderr.read()) == (0, b"2 packets captured, 0 lost\n")


def test_what_finds_no_room_is_counted(switch):
    _, left, right = switch
    data, count = frame(1, length=9000), 700
    with Capture() as capture, on_cpu(0):
        for _ in range(count):
            left.send(data)
            assert receive_frame(right) == data
        kept = capture.finish()
    assert 0 < capture.lost == 2 * count - len(kept)


def test_it_follows_a_new_program_and_counts_what_a_new_daemon_missed(switch, p4_file):
    lab, left, right = switch
    path = p4_file(CROSSOVER)

    def forward(data):
        left.send(data)
        assert receive_frame(right) == data
        return [("in0", "in", "redirect", data), ("out0", "out", "redirect", data)]

    with Capture() as capture, Capture(interfaces=["out0"], snap_length=1) as other:
        expected = forward(frame(1))
        status = lab.up(["out0", "in0"], program=path)
        expected += forward(frame(7))
        assert take(capture, 4) == expected
        assert [frame.data for frame in other.finish()] == [b"\x01", b"\x07"]
        assert (capture.lost, capture.ports) == (0, {0: "out0", 1: "in0"})

        kill_daemon(status)
        forward(frame(8))
        assert (capture.take(), capture.is_running) == ([], False)
        lab.up(program=path)
        forward(frame(9))
        assert (capture.take(), capture.lost) == ([], 1)
        expected = forward(frame(10))
        assert take(capture, 2) == expected


def test_a_folder_can_be_read_meanwhile(switch, tmp_path):
    _, left, _ = switch

    def contents():
        with ExitStack() as stack:
            readers = {path.name: RawPcapReader(str(path)) for path in tmp_path.iterdir()}
            return {
                name: [data for data, _ in stack.enter_context(reader)]
                for name, reader in readers.items()
            }

    with capturing_to_folder(tmp_path):
        assert list(contents().values()) == [[]] * 4
        left.send(frame(CLONE))
        eventually(lambda: contents()["out0_out.pcap"])
    assert contents() == {
        "in0_in.pcap": [frame(CLONE)],
        "in0_out.pcap": [],
        "out0_in.pcap": [],
        "out0_out.pcap": [frame(CLONE)],
    }


def test_wrong_requests_are_refused(switch, tmp_path):
    lab, file = switch[0], tmp_path / "file"
    for arguments, message in [
        (["eth7", "-o", file], "eth7 is not a port; there are in0, out0, cpu"),
        (["--name", "other", "-o", file], "the instance other is not running"),
        (["-o", tmp_path / "no" / "file"], "cannot write"),
        (["-o", "/dev/full"], "cannot write /dev/full: No space left"),
    ]:
        result = hairpin("capture", *arguments, inside=lab.router)
        assert (result.returncode, message in result.stderr) == (1, True), result.stderr
    assert not file.exists()
    with pytest.raises(HairpinError, match="the snap length must be from 1 to 16384"):
        Capture(snap_length=0)
    terminals = pty.openpty()
    refusal = subprocess.run([HAIRPIN, "capture"], stdout=terminals[1], stderr=subprocess.PIPE)
    for terminal in terminals:
        os.close(terminal)
    assert (refusal.returncode, b"give -o FILE" in refusal.stderr) == (2, True)
