"""A switch's CPU port: packet-in as an event, and packet-out as a request."""

import random
import socket
from contextlib import ExitStack
from dataclasses import dataclass

import pytest
from support.commands import eventually, hairpin, kill_daemon
from support.controlled import CLONE, CONTROLLED, CPU, CUT, FLOOD, STRIP, frame
from support.plain_veths import PlainLab, on_cpu, plain_lab

from hairpin import HairpinError, running
from hairpin_control.events import PacketIn
from hairpin_daemon import client
from hairpin_daemon.client import Mode
from hairpin_daemon.connection import Connection
from hairpin_traffic.sockets import packet_socket, receive_frame


@dataclass
class Switch:
    lab: PlainLab
    hosts: list[socket.socket]
    daemon: Connection

    def packet_out(self, *packets):
        self.daemon.request("packet_out", packets=[packet.hex() for packet in packets])

    def packet_in(self):
        ((kind, members),) = self.daemon.take_events(30)
        assert kind == "packet_in"
        return bytes.fromhex(members["packet"])

    def losses(self):
        with self.lab.router.entered():
            (row,) = client.request("stats")["lost_events"]
        return row["no_listener"], row["ring_full"], row["slow_listener"]


def start(stack, mode=Mode.NATIVE):
    lab = stack.enter_context(plain_lab(is_routed=False))
    lab.set_mtu(9100)
    lab.up(program=CONTROLLED, mode=mode, cpu_port=CPU)
    hosts = [stack.enter_context(packet_socket(host, "eth0")) for host in (lab.left, lab.right)]
    for host in hosts:
        host.settimeout(30)
    with lab.router.entered():
        running().set_multicast_group(1, [0, 1, CPU])
        running().set_clone_session(1, port=CPU)
        daemon = stack.enter_context(Connection())
    daemon.request("subscribe", events=["packet_in"])
    return Switch(lab, hosts, daemon)


@pytest.fixture(scope="module", params=[Mode.NATIVE, Mode.GENERIC])
def switch(request, sanitizer_logs):
    with ExitStack() as stack:
        yield start(stack, request.param)


@pytest.fixture
def own_switch(sanitizer_logs):
    with ExitStack() as stack:
        yield start(stack)


@pytest.mark.parametrize("length", [14, 60, 1514, 9000])
def test_a_packet_comes_in_as_the_deparser_made_it(switch, length):
    data = frame(CPU, length=length)
    switch.hosts[1].send(data)
    assert switch.packet_in() == b"\x01" + data


@pytest.mark.parametrize("length", [1, 2, 13, 14, 15, 70])
def test_a_short_packet_comes_in_without_padding(switch, length):
    data = frame(CUT, length, length=100)
    switch.hosts[1].send(data)
    assert switch.packet_in() == (b"\x01" + data)[:length]

    data = frame(STRIP, length=13 + length)
    switch.hosts[1].send(data)
    assert switch.packet_in() == b"\x01" + data[14:]


def test_a_runt_for_another_port_does_not_shorten_the_next_packet_in(switch):
    with on_cpu(0):
        switch.hosts[0].send(frame(STRIP, 1, length=16))
        assert receive_frame(switch.hosts[1]) == frame(0, length=16)[14:] + bytes(12)
        switch.hosts[0].send(frame(STRIP, length=27))
        assert switch.packet_in() == b"\x00" + frame(0, length=27)[14:]


@pytest.mark.parametrize("length", [60, 9000])
def test_copies_and_clones_come_in(switch, length):
    left, right = switch.hosts
    data = frame(FLOOD, length=length)
    left.send(data)
    assert (receive_frame(left), receive_frame(right)) == (data, data)
    assert switch.packet_in() == b"\x00" + data

    data = frame(CLONE, length=length)
    left.send(data)
    assert (receive_frame(right), switch.packet_in()) == (data, b"\x00" + data)


@pytest.mark.parametrize("length", [0, 1, 12, 13, 14, 1500, 9000])
def test_a_packet_out_runs_through_the_whole_program(switch, length):
    left, right = switch.hosts
    data = random.Random(length).randbytes(length)
    switch.packet_out(bytes([CPU]) + data)
    assert switch.packet_in() == bytes([CPU]) + data
    if not data:
        return

    def arrives(host):
        received = receive_frame(host)
        return len(received) <= max(length, 60) and received == data.ljust(len(received), b"\0")

    switch.packet_out(b"\x01" + data, b"\x00" + data)
    assert (arrives(right), arrives(left)) == (True, True)
    switch.packet_out(bytes([FLOOD]) + data)
    assert (arrives(left), arrives(right), switch.packet_in()) == (True, True, bytes([CPU]) + data)
    switch.packet_out(bytes([CLONE]) + data)
    assert (arrives(right), switch.packet_in()) == (True, b"\x00" + data)


@pytest.mark.parametrize("bad", ["", "0", "0g", 7, "00" * 16001])
def test_a_bad_packet_out_sends_none_of_its_request(switch, bad):
    with pytest.raises(HairpinError, match="a packet must be from 1 to 16000 bytes"):
        switch.daemon.request("packet_out", packets=[bytes([CPU, 1]).hex(), bad])
    switch.packet_out(bytes([CPU, 2]))
    assert switch.packet_in() == bytes([CPU, 2])


def test_the_command_and_python_show_it(switch):
    assert switch.lab.status()["cpu_port"] == CPU
    with switch.lab.router.entered(), running().subscribe("packet_in") as events:
        switch.packet_out(bytes([CPU, 3]))
        assert events.take(30) == [PacketIn(bytes([CPU, 3]))]
    assert switch.packet_in() == bytes([CPU, 3])
    assert f"port {CPU}: the CPU port" in hairpin("status", inside=switch.lab.router).stdout


def test_nothing_of_linuxs_own_gets_in_and_the_tap_goes_with_down(own_switch):
    lab = own_switch.lab
    lab.router.sysctl("net/ipv6/conf/hairpin-cpu0/disable_ipv6", 0)
    assert lab.router.run("ip", "address", "show", "dev", "hairpin-cpu0").count("inet") == 0
    with packet_socket(lab.router, "hairpin-cpu0", listens=False) as linux:
        linux.send(bytes(16) + bytes([CPU, 1]))
    own_switch.packet_out(bytes([CPU, 2]), bytes([9, 9]), b"\x01" + bytes(9200))
    assert own_switch.packet_in() == bytes([CPU, 2])
    rows = own_switch.daemon.request("stats")["counters"]
    counted = {(row["port"], row["reason"]): row["packets"] for row in rows}
    assert counted == {("cpu", "tx"): 1, ("cpu", "aborted"): 1, ("cpu", "over_mtu"): 1}
    lab.down()
    assert "hairpin-cpu" not in lab.router.run("ip", "link")


def test_forwarding_goes_on_without_a_listener_or_a_daemon(own_switch):
    switch, (left, right) = own_switch, own_switch.hosts
    data = frame(CLONE, length=9000)

    def forward(count):
        for _ in range(count):
            left.send(data)
            assert receive_frame(right) == data

    switch.daemon.request("subscribe", events=[])
    forward(3)
    assert switch.losses() == (3, 0, 0)

    # A listener that reads nothing gets 8 MiB, and is told of the rest.
    switch.daemon.request("subscribe", events=["packet_in"])
    sent = seen = lost = 0
    while not switch.losses()[2]:
        assert sent < 100_000
        forward(50)
        sent += 50
    while seen + lost < sent:
        kind, members = switch.daemon.next_event()
        seen, lost = seen + (kind == "packet_in"), lost + members.get("events", 0)
    _, ring_full, slow_listener = switch.losses()
    assert (seen + lost, lost) == (sent, ring_full + slow_listener)

    kill_daemon(switch.lab.status())
    forward(300)
    eventually(lambda: "hairpin-cpu" not in switch.lab.router.run("ip", "link"))
    switch.lab.up(program=CONTROLLED, cpu_port=CPU)
    with switch.lab.router.entered(), Connection() as switch.daemon:
        switch.daemon.request("subscribe", events=["packet_in"])
        switch.lab.up(program=CONTROLLED, cpu_port=CPU)
        forward(1)
        assert switch.packet_in() == b"\x00" + data
        switch.packet_out(b"\x01" + data)
        assert receive_frame(right) == data


def test_a_wrong_cpu_port_is_refused(sanitizer_logs):
    with plain_lab(is_routed=False) as lab:
        for chosen, port, message in [
            (CONTROLLED, 511, "from 0 to 510"),
            (CONTROLLED, -1, "from 0 to 510"),
            (CONTROLLED, 1, "port 1 cannot be both the CPU port and out0"),
            ("router", 255, "only a v1model program has a CPU port"),
        ]:
            with pytest.raises(HairpinError, match=message):
                lab.up(program=chosen, cpu_port=port)
        assert "xdp" not in lab.router.run("ip", "link")
        assert lab.up(program=CONTROLLED)["cpu_port"] is None
        with lab.router.entered(), pytest.raises(HairpinError, match="has no CPU port"):
            client.request("packet_out", packets=["00"])


def test_a_switch_may_have_no_interface(sanitizer_logs):
    with plain_lab(is_routed=False) as lab, lab.router.entered():
        with pytest.raises(HairpinError, match="give from 1 to 256 interfaces"):
            lab.up([])
        assert lab.up([], program=CONTROLLED)["ports"] == []
        lab.up([], program=CONTROLLED, cpu_port=CPU)
        with running().subscribe("packet_in") as events:
            client.request("packet_out", packets=[bytes([CPU, 1]).hex()])
            assert events.take(30) == [PacketIn(bytes([CPU, 1]))]
        lab.down()
