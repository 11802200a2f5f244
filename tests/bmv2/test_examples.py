"""The examples for Mininet and PTF, run as the manual says."""

import re
import shutil

import pytest
from support.commands import ROOT, eventually
from support.sandbox import megabits

pytestmark = pytest.mark.slow


def copy_example(name, box):
    shutil.copytree(ROOT / "examples" / name, box.folder, dirs_exist_ok=True)


def test_three_switches_learn_and_carry_ping_and_tcp(box):
    copy_example("mininet", box)
    (box.folder / "sent").write_bytes(sent := bytes(range(251)) * 20_000)
    with box.mininet("hairpin bmv2 ./network.py") as mininet:
        assert "0% dropped (6/6 received)" in mininet("pingall")

        def learned():
            listed = box.run("hairpin table list destinations --name s2")
            return dict(re.findall(r"00:00:00:00:00:0(\d) .*port=(\d)", listed))

        eventually(lambda: learned() == {"1": "2", "2": "1", "3": "3"})
        mininet("h3 socat -u TCP-LISTEN:5000 CREATE:received &")
        mininet("h1 socat -u OPEN:sent TCP:10.0.0.3:5000,retry=100,interval=0.1")
        mininet("h3 wait")
        assert (box.folder / "received").read_bytes() == sent
        # It would have had the whole stream, if the switches still flooded.
        assert int(mininet("h2 cat /sys/class/net/h2-eth0/statistics/rx_bytes")) < 100_000
    box.await_no_switch()


def test_mn_takes_the_switch_and_its_entries(box):
    copy_example("mininet", box)
    (box.folder / "flood").write_text(
        "mc_mgrp_create 1\nmc_node_create 0 1 2\nmc_node_associate 1 0\n"
    )
    tests = "--test pingall --test iperf,seconds=1"
    mn = f"hairpin bmv2 mn --custom custom.py --controller none {tests} --switch hairpin"
    output = box.run(f"{mn},program=learning_switch.p4,entries=flood")
    assert "0% dropped (2/2 received)" in output
    assert megabits(output) > 0


def test_a_switch_that_cannot_start_says_why(box):
    (box.folder / "faulty.p4").write_text("control {\n")
    script = """
from mininet.net import Mininet
from hairpin import HairpinError
from hairpin.mininet import HairpinSwitch
network = Mininet(controller=None)
network.addLink(network.addHost("h1"), network.addSwitch("s1", HairpinSwitch, program="faulty.p4"))
try:
    network.start()
except HairpinError as error:
    print(error)
network.stop()
"""
    output = box.run("hairpin bmv2 python3 -", script)
    assert re.search(r"s1 did not start:\n.*faulty.p4:1:9: error", output)


def test_ptf_passes_and_notices_a_fault(box):
    copy_example("ptf", box)
    assert box.run("hairpin bmv2 ./run.sh").count("\nOK\n") == 2
    program = box.folder / "forwarder.p4"
    program.write_text(program.read_text().replace("hdr.ip.ttl - 1", "hdr.ip.ttl - 2"))
    assert "following tests failed:\nLongestPrefixWins\n" in box.run(
        "hairpin bmv2 ./run.sh", status=1
    )
