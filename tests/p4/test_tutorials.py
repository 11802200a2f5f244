"""The solutions of p4lang/tutorials, unchanged and with their own entries."""

import json
import os
import socket
import struct
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest
from scapy.layers.inet import IP, TCP, UDP, IPOption
from scapy.layers.l2 import Ether
from support.commands import patient
from support.peers import needs_tutorials

import hairpin
from hairpin_daemon import client
from hairpin_traffic.namespaces import End, connect, temporary_namespaces

pytestmark = needs_tutorials

EXERCISES = Path(os.environ.get("HAIRPIN_TUTORIALS", ""), "exercises")
HOST, SWITCH = "08:00:00:00:01:11", "08:00:00:00:01:00"


def solution(name):
    return EXERCISES / name / "solution" / f"{name}.p4"


@pytest.fixture
def switch():
    def start(name, folder=""):
        loaded = cleanup.enter_context(hairpin.load(solution(name)))
        loaded.load_entries(EXERCISES / name / folder / "s1-runtime.json")
        return loaded

    with ExitStack() as cleanup:
        yield start


def frame(ether_type, payload):
    return bytes(Ether(src=HOST, dst=SWITCH, type=ether_type)) + payload


def ipv4(dst, rest=None, src="10.0.1.1", **fields):
    return Ether(src=HOST, dst=SWITCH) / IP(src=src, dst=dst, **fields) / (rest or UDP() / b"data")


def routed(mac, dst, rest=None, **fields):
    packet = ipv4(dst, rest, ttl=63, **fields)
    packet.src, packet.dst = SWITCH, mac
    return bytes(packet)


def test_basic(switch):
    loaded = switch("basic", "pod-topo")
    assert loaded.run(ipv4("10.0.2.2"), 1).outputs == {2: routed("08:00:00:00:02:22", "10.0.2.2")}
    assert loaded.run(ipv4("10.0.9.9"), 1).outputs == {}


def test_basic_tunnel(switch):
    loaded = switch("basic_tunnel")
    tunnelled = frame(0x1212, struct.pack("!HH", 0x800, 3) + bytes(ipv4("10.0.2.2")[IP]))
    assert loaded.run(tunnelled, 1).outputs == {3: tunnelled}
    assert loaded.run(ipv4("10.0.2.2"), 1).outputs == {2: routed("08:00:00:00:02:00", "10.0.2.2")}


def test_calc(switch):
    loaded = switch("calc")
    for sign, result in {"+": 22, "-": 2, "&": 8, "|": 14, "^": 6}.items():
        question = b"P4\x01" + sign.encode() + struct.pack("!II", 12, 10)
        answer = bytes(Ether(src=SWITCH, dst=HOST, type=0x1234)) + question + result.to_bytes(4)
        assert loaded.run(frame(0x1234, question + bytes(4)), 1).outputs == {1: answer}


def test_ecn_marks_nothing_as_there_is_no_queue(switch, caplog):
    outputs = switch("ecn").run(ipv4("10.0.2.2", tos=1), 1).outputs
    assert outputs == {3: routed("08:00:00:00:02:00", "10.0.2.2", tos=1)}
    assert "warning" not in caplog.text


def test_firewall(switch):
    loaded = switch("firewall", "pod-topo")
    answer = ipv4("10.0.1.1", TCP(sport=80, dport=999, flags="SA"), src="10.0.3.3")
    assert loaded.run(answer, 3).outputs == {}
    assert list(loaded.run(ipv4("10.0.3.3", TCP(sport=999, dport=80, flags="S")), 1).outputs) == [3]
    assert loaded.run(answer, 3).outputs == {
        1: routed(HOST, "10.0.1.1", answer[TCP], src="10.0.3.3")
    }


def test_link_monitor(switch):
    loaded, ports = switch("link_monitor", "pod-topo"), bytes([4, 1, 4, 1, 3, 2, 3, 2, 1])
    probe, last_times = frame(0x812, b"\x00" + ports), {}
    for hop, port in enumerate(ports):
        before, probe = probe, loaded.run(probe, 1).outputs[port]
        assert probe[14:21] == bytes([hop + 1, 1 if hop else 0x81, port]) + len(before).to_bytes(4)
        assert (probe[21:27], probe[33:]) == (last_times.get(port, bytes(6)), before[15:])
        last_times[port] = probe[27:33]


def test_load_balance(switch):
    loaded, ports = switch("load_balance"), set()
    for sport in range(20):
        sent = ipv4("10.0.0.1", TCP(sport=sport, chksum=7))
        ((port, packet),) = loaded.run(sent, 1).outputs.items()
        assert packet == routed(f"08:00:00:00:0{port}:0{port}", f"10.0.{port}.{port}", sent[TCP])
        ports.add(port)
    assert ports == {2, 3}


def test_mri(switch):
    def option(switches):
        traces = b"".join(struct.pack("!II", each, 0) for each in switches)
        return [IPOption(struct.pack("!BBH", 31, 4 + len(traces), len(switches)) + traces)]

    loaded = switch("mri")
    for earlier in ([], [7], [7, 8, 9]):
        (packet,) = loaded.run(ipv4("10.0.2.2", options=option(earlier)), 1).outputs.values()
        expected = routed("08:00:00:00:02:00", "10.0.2.2", options=option([1, *earlier]))
        # The solution sums no options into the header's checksum.
        assert packet[:24] + packet[26:] == expected[:24] + expected[26:]


def test_multicast(switch):
    loaded, broadcast = (
        switch("multicast", "solution"),
        bytes(Ether(src=HOST, dst="ff:ff:ff:ff:ff:ff") / bytes(46)),
    )
    assert loaded.run(broadcast, 1).outputs == dict.fromkeys((2, 3, 4), broadcast)
    assert list(loaded.run(Ether(src=HOST, dst="08:00:00:00:03:33") / bytes(46), 1).outputs) == [3]


def test_flowcache():
    """As its controller does: learn of a flow by a clone, send that on, and cache the flow."""
    cpu, packet, mac = 510, ipv4("10.0.2.2"), "08:00:00:00:02:22"
    flow = {"protocol": 17, "srcAddr": "10.0.1.1", "dstAddr": "10.0.2.2"}
    cached = {"port": 2, "decrement_ttl": 1, "new_dscp": 5, "dst_eth_addr": mac}
    with hairpin.load(solution("flowcache")) as loaded, loaded.subscribe("timeout") as events:
        loaded.set_clone_session(57, port=cpu)
        packet_in = struct.pack("!HBB", 1, 1, 0) + bytes(packet)
        assert loaded.run(packet, 1).sent == [(cpu, packet_in)]
        packet_out = struct.pack("!BBI", 1, 0, 2) + bytes(packet)
        assert loaded.run(packet_out, cpu).sent == [(2, bytes(packet))]

        loaded.add("flow_cache", flow, "cached_action", cached, timeout=0.05)
        forwarded = ipv4("10.0.2.2", ttl=63, tos=5 << 2)
        forwarded.dst = mac
        assert loaded.run(packet, 1).sent == [(2, bytes(forwarded))]
        idle = next(iter(events))
        loaded.remove(idle.table, idle.keys)
        assert loaded.run(packet, 1).sent == [(cpu, packet_in)]


def test_qos(switch):
    loaded = switch("qos")
    for rest, code_point in ((UDP(), 46), (TCP(), 44)):
        expected = routed("08:00:00:00:02:00", "10.0.2.2", rest, tos=code_point << 2)
        assert loaded.run(ipv4("10.0.2.2", rest), 1).outputs == {3: expected}


def test_source_routing(switch):
    loaded = switch("source_routing")
    packet = frame(
        0x1234,
        struct.pack("!HHH", 2, 3, 0x8001) + bytes(IP(dst="10.0.2.2", src="10.0.1.1", chksum=7)),
    )
    for port in (2, 3, 1):
        packet = loaded.run(packet, 1).outputs[port]
    assert packet == frame(0x800, bytes(IP(dst="10.0.2.2", src="10.0.1.1", chksum=7, ttl=61)))


@contextmanager
def network(name):
    """The exercise's own topology: four hosts, and four switches that each run Hairpin."""
    topology = json.loads((EXERCISES / name / "pod-topo/topology.json").read_text())
    names = [*topology["hosts"], *topology["switches"]]
    with temporary_namespaces(*names) as namespaces:
        nodes, ports = dict(zip(names, namespaces, strict=True)), {each: [] for each in names}

        def end(text):
            node, _, port = text.partition("-p")
            ports[node].append(f"{port}@eth{port}")
            mac = topology["hosts"].get(node, {}).get("mac", f"02:00:00:00:0{node[1]}:0{port}")
            return End(nodes[node], f"eth{port or 0}", mac)

        for link in topology["links"]:
            connect(*map(end, link))
        for host, described in topology["hosts"].items():
            *_, gateway, mac = described["commands"][1].split()
            nodes[host].ip(
                f"address add {described['ip']} dev eth0",
                f"neighbour add {gateway} lladdr {mac} dev eth0",
                f"route add default via {gateway}",
            )
        for node, described in topology["switches"].items():
            with nodes[node].entered():
                client.up(
                    ports[node],
                    patient(program=solution(name if "program" in described else "basic")),
                )
                hairpin.running().load_entries(EXERCISES / name / described["runtime_json"])
        yield nodes


def transfers(nodes, source, target):
    address = f"10.0.{target[1]}.{target[1]}"
    with nodes[target].entered():
        server = socket.create_server((address, 0))
    with nodes[source].entered():
        sender = socket.socket()
    with server, sender:
        sender.settimeout(3)
        try:
            sender.connect(server.getsockname())
        except TimeoutError:
            return False
        sender.sendall(b"x" * 30_000)
        with server.accept()[0] as receiver:
            return receiver.recv(30_000, socket.MSG_WAITALL) == b"x" * 30_000


def test_basic_with_real_hosts():
    with network("basic") as nodes:
        for other in (2, 3, 4):
            assert "ttl=" in nodes["h1"].run("ping", "-c1", "-W5", f"10.0.{other}.{other}")
        assert transfers(nodes, "h3", "h2")


def test_firewall_with_real_hosts():
    with network("firewall") as nodes:
        pairs = [("h1", "h2"), ("h1", "h3"), ("h3", "h1")]
        assert [transfers(nodes, *pair) for pair in pairs] == [True, True, False]
