"""Ports with a qdisc: what leaves by them goes through it, and a switch sees its queue."""

import json
from contextlib import ExitStack

import pytest
from support.commands import eventually, kill_daemon, patient
from support.controlled import CONTROLLED, CPU, DEPTH, FLOOD, frame
from support.plain_veths import CROSSOVER, on_cpu, plain_lab
from support.programs import program

from hairpin import running
from hairpin_daemon import client
from hairpin_daemon.client import Mode
from hairpin_traffic.sockets import packet_socket, receive_frame

OPEN = "tbf rate 10gbit burst 1mb limit 10mb"
# Its bucket has room for one frame of 1,000 bytes, and takes a quarter of an hour to fill again.
STALLED = "tbf rate 8bit burst 1100 limit 10000"


def tc(lab, command):
    """Returns once the daemon has seen the change."""
    output = lab.router.run("tc", *command.split())
    lab.status()
    return output


def queue(lab, port):
    listed = json.loads(lab.router.run("tc", "-s", "-j", "qdisc", "show", "dev", port))
    return next(qdisc for qdisc in listed if qdisc.get("root"))


def shaped(lab):
    return [port["name"] for port in lab.status()["ports"] if port["shaped"]]


def open_hosts(stack, lab):
    hosts = [stack.enter_context(packet_socket(host, "eth0")) for host in (lab.left, lab.right)]
    for host in hosts:
        host.settimeout(30)
    return hosts


@pytest.fixture(scope="module", params=[Mode.NATIVE, Mode.GENERIC])
def running_switch(request, sanitizer_logs):
    with plain_lab(is_routed=False) as lab:
        lab.set_mtu(9000)
        lab.up(program=CONTROLLED, mode=request.param, cpu_port=CPU)
        with lab.router.entered():
            running().set_multicast_group(1, [1])
        yield lab


@pytest.fixture
def switch(running_switch):
    """One CPU sends, as Linux keeps no order between two."""
    with ExitStack() as stack, on_cpu(0):
        yield running_switch, *open_hosts(stack, running_switch)
    for port in shaped(running_switch):
        tc(running_switch, f"qdisc del dev {port} root")


def test_a_qdisc_is_followed_while_the_switch_runs(switch):
    lab, left, right = switch
    tagged = frame(1, type_=b"\x81\x00")
    frames = [frame(1), frame(1, length=14), frame(1, length=9000), tagged, frame(FLOOD)]
    frames += [frame(1, type_=b"\x08\x00"), frame(1, type_=b"\x00\x20"), frame(FLOOD, 1)]

    def exchange():
        for data in frames:
            left.send(data)
            assert receive_frame(right) == data
        right.send(frame(1))
        assert receive_frame(right) == frame(1)
        right.send(frame(0))
        assert receive_frame(left) == frame(0)

    exchange()
    tc(lab, f"qdisc add dev out0 root {OPEN}")
    assert shaped(lab) == ["out0"]
    exchange()
    assert queue(lab, "out0")["packets"] == len(frames) + 1
    tc(lab, "qdisc replace dev out0 root handle 7: pfifo limit 100")
    exchange()
    assert queue(lab, "out0")["packets"] == len(frames) + 1

    tc(lab, "qdisc del dev out0 root")
    assert shaped(lab) == []
    with packet_socket(lab.router, "in0") as tap:
        for data in (frame(1), frame(FLOOD)):
            left.send(data)
            assert receive_frame(right) == data
        assert tap.recv(2000)[14:] == frame(FLOOD)[14:]
        tap.setblocking(False)
        with pytest.raises(BlockingIOError):
            tap.recv(2000)


def test_copies_and_plain_packets_keep_their_order(switch):
    lab, left, right = switch
    tc(lab, f"qdisc add dev out0 root {OPEN}")
    frames = [frame((1, FLOOD)[number % 3 == 0], number) for number in range(200)]
    for data in frames:
        left.send(data)
    assert [receive_frame(right) for _ in frames] == frames


def test_the_rate_holds_and_egress_sees_the_queue(switch):
    lab, left, right = switch
    left.send(frame(1, DEPTH))
    assert receive_frame(right)[2:12] == bytes(10)

    tc(lab, f"qdisc add dev out0 root {STALLED}")
    before = lab.counters()
    for number in range(15):
        left.send(frame((1, FLOOD)[number == 5], DEPTH, length=1000))
    eventually(lambda: (lab.counters() - before).total() == 15)
    counts = queue(lab, "out0")
    assert (counts["packets"], counts["qlen"], counts["drops"]) == (1, 10, 4)
    assert (lab.counters() - before)["xdp", "redirect_failed"] == 4

    tc(lab, f"qdisc change dev out0 root {OPEN}")
    with lab.router.entered():
        client.request("packet_out", packets=["01" + frame(7).hex()])
    depths = [receive_frame(right)[2:12] for _ in range(11)]
    assert depths == [depth.to_bytes(8) + depth.to_bytes(2) for depth in (0, *range(10))]
    assert receive_frame(right) == frame(7)


def test_the_qdiscs_filters_know_the_protocol(switch):
    lab, left, right = switch
    tc(lab, "qdisc add dev out0 root handle 1: htb default 1")
    for number in (1, 2):
        tc(lab, f"class add dev out0 parent 1: classid 1:{number} htb rate 1gbit quantum 9000")
    tc(lab, "filter add dev out0 parent 1: protocol ip u32 match u32 0 0 flowid 1:2")
    for data in (frame(1), frame(1, type_=b"\x08\x00"), frame(FLOOD, type_=b"\x08\x00")):
        left.send(data)
        assert receive_frame(right) == data
    for number in (1, 2):
        assert f"{number} pkt" in tc(lab, f"-s class show dev out0 classid 1:{number}")


def test_a_program_that_is_no_switch_is_shaped_too_and_down_leaves_the_qdisc(p4_file):
    reflector = program("omd.output_action = xdp_action.XDP_TX; hdr.h.a = 7;")
    with plain_lab(is_routed=False) as lab, ExitStack() as stack:
        left, _ = open_hosts(stack, lab)
        lab.router.run("tc", *f"qdisc add dev in0 root {OPEN}".split())
        before = lab.router.run("tc", "qdisc")
        kill_daemon(lab.up(program=p4_file(reflector)))
        left.send(frame(1))
        assert receive_frame(left) == frame(7)
        assert queue(lab, "in0")["packets"] == 1
        lab.down()
        assert lab.router.run("tc", "qdisc") == before


@pytest.mark.parametrize("order", [("a", "b"), ("b", "a")])
def test_two_switches_share_a_shaped_veth(p4_file, order):
    path = p4_file(CROSSOVER)
    with plain_lab(is_routed=False) as lab, lab.router.entered():
        lab.router.ip("link add a1 up type veth peer name b0", "link set b0 up")

        def features():
            return [
                *lab.features(),
                *(lab.router.run("ethtool", "-k", end) for end in ("a1", "b0")),
            ]

        before = features()
        for name, ports in {"a": ["in0", "a1"], "b": ["b0", "out0"]}.items():
            status = client.up(ports, patient(name=name, program=path, survey_seconds=3600))
            assert [port["mode"] for port in status["ports"]] == ["native", "native"]
        lab.transfer(2_000_000)
        for name, end in (("a", "a1"), ("b", "b0")):
            lab.router.run("tc", *f"qdisc add dev {end} root {OPEN}".split())
            client.wait_until_in_step(name)
            lab.transfer(2_000_000)
        assert queue(lab, "a1")["bytes"] > 4_000_000
        assert queue(lab, "b0")["packets"] > 0

        client.down(order[0])
        ports = {"a": ["in0", "a1"], "b": ["b0", "out0"]}[order[0]]
        client.up(ports, patient(name=order[0], program=path))
        lab.transfer(2_000_000)
        for name in order:
            client.down(name)
        assert features() == before
