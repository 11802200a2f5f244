"""Each exercise of p4lang/tutorials, with its solution in place, does what its README says."""

import json
import os
import re
import shutil
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest
from scapy.layers.inet import ICMP
from scapy.utils import rdpcap
from support.commands import eventually
from support.peers import needs_tutorials
from support.sandbox import megabits

pytestmark = [needs_tutorials, pytest.mark.slow]

MESSAGE = "P4 is cool"


def enter(box, name):
    """A copy of the checkout, in which only the solution's files have moved."""
    checkout = box.folder / "tutorials"
    for part in ("bin", "utils", f"exercises/{name}"):
        shutil.copytree(Path(os.environ["HAIRPIN_TUTORIALS"], part), checkout / part)
    box.folder = checkout / "exercises" / name
    for file in (box.folder / "solution").iterdir():
        shutil.copy(file, box.folder / ("sig-topo" if file.suffix == ".json" else ""))


@pytest.fixture
def start(box):
    with ExitStack() as cleanup:

        def start(name):
            enter(box, name)
            return cleanup.enter_context(box.mininet("hairpin bmv2 make run"))

        yield start


@contextmanager
def receiving(box, mininet, *hosts):
    """Yields a function that gives what a host's receive.py has printed."""
    for host in hosts:
        mininet(f"{host} PYTHONUNBUFFERED=1 ./receive.py >{host}.log 2>&1 &")
    for host in hosts:
        eventually(
            lambda host=host: "*:eth0" in mininet(f"{host} ss --packet --numeric --all"), pause=0.3
        )
    yield lambda host: box.text(f"{host}.log")
    for host in hosts:
        mininet(f"{host} kill %?receive.py")


def values(field, shown):
    """Of a field, in the packets that Scapy has shown."""
    return re.findall(rf"^[ |]*{field} += (.*)$", shown, re.M)


def replies(mininet, source, target):
    return int(re.search(r"(\d+) received", mininet(f"{source} ping -c3 -i0.2 -W1 {target}"))[1])


def test_basic(start, box):
    mininet = start("basic")
    assert "0% dropped (12/12 received)" in mininet("pingall")

    def ttls(file):
        return {packet.ttl for packet in rdpcap(str(box.folder / "pcaps" / file)) if ICMP in packet}

    eventually(lambda: (ttls("s1-eth1_in.pcap"), ttls("s1-eth1_out.pcap")) == ({64}, {63, 61}))
    dump = box.run("hairpin bmv2 simple_switch_CLI --thrift-port 9091", "table_dump ipv4_lpm\n")
    assert len(re.findall(r"hdr.ipv4.dstAddr +: LPM +0a000\d0\d/32", dump)) == 4


def test_basic_tunnel(start, box):
    mininet = start("basic_tunnel")
    with receiving(box, mininet, "h2", "h3") as shown:
        for arguments in ("10.0.2.2", "10.0.3.3", "10.0.2.2 --dst_id 2", "10.0.3.3 --dst_id 2"):
            mininet(f"h1 ./send.py {arguments} '{MESSAGE}'")
        eventually(lambda: [shown(host).count(MESSAGE) for host in ("h2", "h3")] == [3, 1])
        assert values("dst_id", shown("h2")) == ["2", "2"]
        assert "10.0.3.3" in values("dst", shown("h2"))


def test_calc(start):
    output = start("calc")(r"h1 printf '1+1\n12-5\n12&10\n12|10\n12^10\nquit\n' | python3 calc.py")
    assert re.findall(r"^\d+$", output, re.M) == ["2", "7", "8", "14", "6"]


def congest(box, mininet):
    """What h2 got from h1: first over an idle link, and then beside iperf's flood."""
    with receiving(box, mininet, "h2") as shown:
        mininet(f"h1 ./send.py 10.0.2.2 '{MESSAGE}' 1")
        idle = eventually(lambda: MESSAGE in shown("h2") and shown("h2"))
        mininet("h22 iperf -s -u >/dev/null &")
        mininet("h11 iperf -c 10.0.2.22 -t 8 -u >/dev/null 2>&1 &")
        mininet(f"h1 ./send.py 10.0.2.2 '{MESSAGE}' 6")
        eventually(lambda: shown("h2").count(MESSAGE) >= 4)
        return idle, shown("h2").removeprefix(idle)


def test_ecn(start, box):
    idle, busy = congest(box, start("ecn"))
    assert values("tos", idle) == ["0x1"]
    assert "0x3" in values("tos", busy)


def test_mri(start, box):
    mininet = start("mri")
    idle, busy = congest(box, mininet)
    assert (values("swid", idle), values("qdepth", idle)) == (["2", "1"], ["0", "0"])
    depths = list(map(int, values("qdepth", busy)))
    assert set(depths[::2]) == {0} and max(depths[1::2]) > 10


def test_firewall(start):
    mininet = start("firewall")
    assert megabits(mininet("iperf h1 h2")) > 0
    assert megabits(mininet("iperf h1 h3")) > 0
    mininet("h1 iperf -s -p 5002 >/dev/null &")
    eventually(lambda: "connected with" in mininet("h2 iperf -c 10.0.1.1 -p 5002 -t 0.1"))
    assert "connected with" not in mininet("h3 timeout -s KILL 3 iperf -c 10.0.1.1 -p 5002 -t 0.1")


def test_link_monitor(start, box):
    mininet = start("link_monitor")
    with receiving(box, mininet, "h1") as shown:
        mininet("h1 ./send.py >/dev/null &")
        eventually(lambda: shown("h1").count("Switch") >= 9)
        reported = megabits(mininet("iperf h1 h4"))
        mininet("h1 kill %?send.py")
        # The flow leaves s1 by one of its ports to the spines.
        rates = re.findall(r"Switch 1 - Port [34]: ([\d.]+) Mbps", shown("h1"))
    assert max(map(float, rates)) == pytest.approx(reported, rel=0.5)


def test_load_balance(start, box):
    mininet = start("load_balance")
    with receiving(box, mininet, "h2", "h3") as shown:

        def both_are_reached():
            mininet(f"h1 ./send.py 10.0.0.1 '{MESSAGE}'")
            return MESSAGE in shown("h2") and MESSAGE in shown("h3")

        eventually(both_are_reached, seconds=120)
        assert "10.0.2.2" in values("dst", shown("h2")) and "10.0.3.3" in values("dst", shown("h3"))


def test_multicast(start):
    """The solution's runtime file adds port 4 to the group."""
    assert "0% dropped (12/12 received)" in start("multicast")("pingall 2")


def test_multicast_on_simple_switch_with_a_file_of_commands(box):
    """The tutorials' other way to start a switch. As in the README, h4 is not in the group."""
    enter(box, "multicast")
    topology = json.loads(box.text("sig-topo/topology.json"))
    topology["switches"] = {"s1": {"cli_input": "commands"}}
    (box.folder / "sig-topo/topology.json").write_text(json.dumps(topology))
    (box.folder / "commands").write_text(
        "mc_mgrp_create 1\nmc_node_create 0 1 2 3\nmc_node_associate 1 0\n"
    )
    with box.mininet("hairpin bmv2 make run BMV2_SWITCH_EXE=simple_switch") as mininet:
        eventually(lambda: "Associating node 0" in box.text("logs/s1_cli_output.log"))
        assert "h3 -> h1 h2 X \nh4 -> X X X" in mininet("pingall 1")
    box.await_no_switch()


def test_qos(start, box):
    mininet = start("qos")
    with receiving(box, mininet, "h2") as shown:
        for protocol in ("UDP", "TCP"):
            mininet(f"h1 ./send.py --p={protocol} --des=10.0.2.2 --m='{MESSAGE}' --dur=1")
        eventually(lambda: {"0xb9", "0xb1"} <= {*values("tos", shown("h2"))})


def test_source_routing(start, box):
    mininet = start("source_routing")
    with receiving(box, mininet, "h2") as shown:
        mininet(r"h1 printf '2 3 2 2 1\n2 1\nq\n' | ./send.py 10.0.2.2")
        eventually(lambda: values("ttl", shown("h2")) == ["59", "62"])


def start_controller(box, switches):
    box.background("PYTHONUNBUFFERED=1 hairpin bmv2 ./mycontroller.py", "controller.log")
    eventually(lambda: box.text("controller.log").count("Installed P4 Program") == switches)


def test_p4runtime(start, box):
    mininet = start("p4runtime")
    assert replies(mininet, "h1", "h2") == 0
    start_controller(box, 2)
    eventually(lambda: "Reading tunnel counters" in box.text("controller.log"))
    assert replies(mininet, "h1", "h2") == 3
    for counter in (
        "s1 MyIngress.ingressTunnelCounter 100",
        "s1 MyIngress.egressTunnelCounter 200",
    ):
        eventually(lambda counter=counter: f"{counter}: 3 packets" in box.text("controller.log"))
    assert "MyIngress.myTunnel_exact:  hdr.myTunnel.dst_id" in box.text("controller.log")


def test_flowcache(start, box):
    mininet = start("flowcache")
    assert replies(mininet, "h1", "h2") == 0
    start_controller(box, 3)
    eventually(lambda: replies(mininet, "h1", "h2") == 3)
    assert replies(mininet, "h1", "h3") > 0
    log = box.text("controller.log")
    assert "For switch s1 flow (SA=10.0.1.1, DA=10.0.2.2, proto=1) added table entry" in log
    # The program takes this index from an IPv4 header that it does not parse in a packet-out.
    read = box.run("hairpin bmv2 simple_switch_CLI", "counter_read ingressPktOutCounter 0\n")
    assert re.search(r"bytes, [1-9]\d* packets", read)
    assert re.search(r"s1 MyEgress.egressPktInCounter 2: [1-9]", log)
    deleted = "Deleted flow_cache entry on s1. (SA=10.0.1.1, DA=10.0.2.2, proto=1)"
    eventually(lambda: deleted in box.text("controller.log"))
    assert "Traceback" not in box.text("controller.log")


@pytest.mark.parametrize("name", ["basic", "basic_tunnel"])
def test_the_ptf_tests(name, box):
    enter(box, name)
    (suite,) = (box.folder / "ptf").glob("*.py")
    output = box.run("hairpin bmv2 make test")
    assert output.count("\nOK\n") == suite.read_text().count("def runTest") > 0, output
    box.await_no_switch()
