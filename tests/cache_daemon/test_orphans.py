"""The program outlives its daemon, and a new daemon adopts it."""

import json
import select
import signal
import socket

import pytest
from support.commands import eventually, hairpin, kill_daemon
from support.plain_veths import CROSSOVER, HUB, PORTS, plain_lab
from support.programs import v1model
from support.stand_ins import compile_bpf
from support.traffic import flood
from support.twins import hop, udp

from hairpin import HairpinError, running
from hairpin_daemon.client import Mode
from hairpin_traffic.lab import address

PASS = '__attribute__((section("xdp"))) int pass(void *context) { return 2; }'


@pytest.fixture
def lab(sanitizer_logs):
    with plain_lab(is_routed=False) as built:
        yield built


def attached(namespace):
    return [
        link["ifname"] for link in json.loads(namespace.run("ip", "-j", "link")) if "xdp" in link
    ]


@pytest.mark.parametrize("text", [CROSSOVER, HUB], ids=["unicast", "multicast"])
def test_a_switch_goes_on_switching(lab, p4_file, text):
    status = lab.up(program=p4_file(text))
    if text == HUB:
        lab.add_hub_group()
    kill_daemon(status)
    lab.transfer(2_000_000)


def test_a_register_that_no_code_uses_is_kept(lab, p4_file):
    program = p4_file(v1model(locals="register<bit<8>>(4) spare;"))
    status = lab.up(program=program)
    with lab.router.entered():
        running().set_register("spare", {2: 7})
    kill_daemon(status)
    assert lab.up(program=program)["not_kept"] == []
    with lab.router.entered():
        assert running().register("spare", 2) == 7


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSTOP])
@pytest.mark.parametrize("has_rule", [False, True], ids=["xdp", "fib"])
def test_tables_that_follow_linux_are_no_longer_used(twins, number, has_rule):
    if has_rule:
        twins.ip("rule add from 10.0.0.0/8 table 7")
    status = twins.up(watchdog_seconds=3)
    twins.check(udp(4), "fib" if has_rule else "xdp")
    kill_daemon(status, number)
    for side in (twins.ours, twins.linux):
        side.shell("nft 'table ip t { chain c { type filter hook forward priority 0; drop; }; }'")
        side.router.ip("route replace ::/0 via 2001:2:0:3::4")
    assert twins.ours.exchange(bytes(udp(4)), "in0") == []
    assert [each.hop for each in twins.ours.exchange(bytes(udp(6)), "in0")] == [hop("out1", 4)]
    assert len(attached(twins.ours.router)) == 3
    twins.up()
    twins.check(udp(6), "xdp", to=hop("out1", 4))


def test_a_thread_that_ends_is_not_the_daemons_death(twins):
    """The daemon starts one to wait for readers, once it has many numbers to use again."""
    for round_ in range(3):
        hosts = [f"10.{round_}.{number >> 8}.{number & 255}" for number in range(1500)]
        for verb in ("add", "delete"):
            twins.ours.router.batch(
                f"route {verb} {host} via {host} dev out0 onlink" for host in hosts
            )
            twins.status()
    twins.check(udp(4), "xdp")


def test_a_switch_uses_a_link_that_comes_up_after_its_daemon_died(lab, p4_file):
    lab.router.ip("link set out0 down")
    kill_daemon(lab.up(program=p4_file(CROSSOVER), mode=Mode.GENERIC))
    lab.router.ip("link set out0 up")
    lab.settle()
    lab.transfer(1_000_000)


@pytest.mark.slow
def test_no_denied_packet_passes_during_replacements_and_kills(sanitizer_logs):
    with plain_lab(is_routed=True) as lab, lab.datagrams() as arrives:
        lab.up(program="filter")
        with lab.router.entered():
            running().add("destination_ports", {"protocol": 17, "port": 9}, "deny", {"rule": 1})
        with lab.right.entered(), socket.socket(type=socket.SOCK_DGRAM) as victim:
            victim.bind(("", 9))
            with flood(lab.left, (address(4, 2, 2), 9)) as sent:
                for _ in range(50):
                    kill_daemon(lab.up(program="filter"))
                    assert arrives()
                    assert lab.up(program="filter")["not_kept"] == []
            assert arrives()
            assert not select.select([victim], [], [], 0)[0]
        with lab.router.entered():
            assert running().counter("rules", 1) == sent[0] > 1000


def test_status_and_down_need_no_daemon(lab, p4_file):
    def command(*words, **options):
        return hairpin(*words, inside=lab.router, **options)

    before = lab.features()
    lab.up(["3@in0", "4@out0"], program=p4_file(CROSSOVER))
    kill_daemon(alive := json.loads(command("status", "--json").stdout))
    lines = command("status", as_user=True).stdout.splitlines()
    assert lines == [
        "test: at work without its daemon; run hairpin up again",
        "port 3@in0: native XDP, driver veth",
        "port 4@out0: native XDP, driver veth",
    ]
    orphan = json.loads(command("status", "--json").stdout)
    assert (orphan.keys(), orphan["ports"][0].keys()) == (alive.keys(), alive["ports"][0].keys())
    assert "has lost its daemon: run hairpin up again" in command("stats").stderr
    assert command("down").returncode == 0
    assert (attached(lab.router), lab.features()) == ([], before)
    for word in ("status", "down"):
        assert command(word).stderr == "hairpin: Hairpin is not running in this network namespace\n"


def test_a_successor_that_cannot_start_leaves_the_program_at_work(lab, p4_file):
    path = p4_file(CROSSOVER)
    kill_daemon(lab.up(program=path))
    with pytest.raises(HairpinError, match="there is no interface nope"):
        lab.up([*PORTS, "nope"], program=path)
    lab.router.ip("link add spare type veth peer name far", "link add br0 type bridge")
    before = lab.router.run("ethtool", "-k", "far")
    with pytest.raises(HairpinError, match="cannot run on br0"):
        lab.up([*PORTS, "spare", "br0"], program=path)
    assert lab.router.run("ethtool", "-k", "far") == before
    lab.transfer(1_000_000)
    lab.up(["in0"], program=path)
    assert attached(lab.router) == ["in0"]


def test_another_program_is_never_touched(lab, p4_file, tmp_path):
    path, other = p4_file(CROSSOVER), compile_bpf(PASS, tmp_path / "pass.o")
    status = lab.up(program=path)
    lab.router.run(
        "ip", "-force", "link", "set", "in0", "xdpdrv", "object", str(other), "section", "xdp"
    )
    notes = eventually(lambda: lab.status()["ports"][0]["notes"])
    assert notes == ["the program has been taken off it: run hairpin up again"]
    kill_daemon(status)
    with pytest.raises(HairpinError, match="in0 already has an XDP program"):
        lab.up(program=path)
    lab.down()
    assert attached(lab.router) == ["in0"]


def test_a_switch_stays_promiscuous(lab, p4_file):
    lab.router.ip("tuntap add tap0 mode tap", "link set tap0 up")
    kill_daemon(lab.up(["tap0"], program=p4_file(CROSSOVER)))
    assert "PROMISC" in lab.router.run("ip", "link", "show", "tap0")
    lab.down()
    assert "PROMISC" not in lab.router.run("ip", "link", "show", "tap0")
