"""The command, as it is typed and read."""

import json
import re
import secrets
import signal
import subprocess
import tomllib

import pytest
from prometheus_client.parser import text_string_to_metric_families
from support.commands import HAIRPIN, ROOT, hairpin
from support.programs import program
from support.twins import FAR, mac, udp

from hairpin_abi import DAEMON_REASONS, VERDICT_NAMES
from hairpin_control.reasons import MEANINGS
from hairpin_daemon.client import Gate
from hairpin_p4.files import installed
from hairpin_traffic.lab import Lab


def test_compile_writes_its_files(tmp_path):
    result = hairpin("compile", "router", "-o", tmp_path / "new folder")
    names = ["router.bpf.c", "router.bpf.o", "router.json", "router.p4info.txtpb", "router.p4i"]
    assert result.stdout.splitlines() == [str(tmp_path / "new folder" / name) for name in names]
    assert sorted(path.name for path in (tmp_path / "new folder").iterdir()) == sorted(names)


def test_a_reader_that_has_gone_causes_no_message(p4_file, tmp_path, monkeypatch):
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    command = [HAIRPIN, "compile", p4_file(program()), "-o", tmp_path]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert process.stderr.read() == b""


def test_exit_statuses(p4_file):
    good = p4_file(program())
    assert (
        hairpin("test", good, p4_file("packet 0 01020304\nexpect 0 01", "good.stf")).returncode == 0
    )
    assert (
        hairpin("test", good, p4_file("packet 0 01020304\nexpect 0 02", "bad.stf")).returncode == 1
    )
    assert hairpin("compile").returncode == 2
    assert hairpin("up", "x", "--waive", "firewal").returncode == 2
    assert hairpin("up", "x", "--bypass-to", "10.0.0.1/8").returncode == 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (
            ["compile", "rooter"],
            "rooter: no such file, and no shipped program of that name (there are: balancer, filter, filtered_router, gateway, nat, router, sockets, subset_router)",
        ),
        (["compile", "router", "-o", "/dev/null/x"], "cannot write /dev/null/x: Not a directory"),
        (["test", "router", "missing.stf"], "missing.stf: No such file or directory"),
        (["lab", "up", "--routes", "missing"], "missing: No such file or directory"),
        (
            ["lab", "up", "--name", "../x"],
            "a lab's name is made of letters, digits and inner hyphens",
        ),
        (["lab", "down", "--name", "never-built"], "there is no lab named never-built"),
    ],
)
def test_one_clear_message(arguments, message):
    result = hairpin(*arguments)
    assert (result.returncode, result.stdout, result.stderr) == (1, "", f"hairpin: {message}\n")


@pytest.mark.parametrize("arguments", [["bench"], ["lab", "up"], ["explain", "::1", "--in", "lo"]])
def test_without_root(arguments):
    result = hairpin(*arguments, as_user=True)
    assert (result.returncode, result.stderr.endswith("needs root: try sudo\n")) == (1, True)


def test_the_lab_works_as_it_says(tmp_path):
    name = f"test{secrets.token_hex(3)}"
    (tmp_path / "routes").write_text("203.0.113.0/24\n")
    built = hairpin("lab", "up", "--name", name, "--routes", tmp_path / "routes")
    try:
        assert "exists" in hairpin("lab", "up", "--name", name).stderr
        for line in built.stdout.partition("Try, as root:\n")[2].splitlines():
            words = [HAIRPIN if word == "hairpin" else word for word in line.split()]
            output = subprocess.run(words, capture_output=True, text=True, check=True).stdout
        assert re.search(r"in0 +xdp +redirect +[23] ", output)
        answer = hairpin("explain", FAR[4], "--in", "in0", inside=Lab.named(name).router)
        assert "out:    out0, to 02:00:00:00:02:02" in answer.stdout
    finally:
        assert hairpin("lab", "down", "--name", name).returncode == 0
    assert not any(each.path.exists() for each in Lab.named(name).namespaces)


def test_each_cause_of_slowness_has_its_own_reason(twins):
    foreign = udp(4)
    foreign.dst = mac("in0", 9)
    twins.ip("-6 route delete default")
    for packet in (udp(4), udp(4), foreign, udp(6)):
        twins.send(packet)
    twins.sysctl("ipv4/conf/in0/forwarding", 0)
    twins.send(udp(4))

    expected = {
        ("xdp", "redirect"): 2,
        ("stack", "foreign_mac"): 1,
        ("stack", "no_route"): 1,
        ("stack", "forwarding_off"): 1,
    }
    text = hairpin("stats", inside=twins.ours.router).stdout
    assert {
        (tier, reason): int(n)
        for tier, reason, n in re.findall(r"^in0 +(\w+) +(\w+) +(\d+)", text, re.M)
    } == expected
    families = text_string_to_metric_families(
        hairpin("stats", "--prometheus", inside=twins.ours.router).stdout
    )
    samples = {family.name: family.samples for family in families}
    assert {
        (each.labels["tier"], each.labels["reason"]): each.value
        for each in samples["hairpin_packets"]
    } == expected
    assert [each.labels for each in samples["hairpin_gate_closed"]] == [
        {"gate": "forwarding_off", "interface": "in0"}
    ]


def test_watch_shows_rates(twins):
    twins.send(udp(4))
    with twins.ours.router.entered():
        watching = subprocess.Popen(
            [HAIRPIN, "stats", "--watch"], stdout=subprocess.PIPE, text=True
        )
    with watching:
        assert "a second" in watching.stdout.readline()
        assert watching.stdout.readline().split() == ["in0", "xdp", "redirect", "1", "0"]
        watching.send_signal(signal.SIGINT)


def test_explain(twins):
    def explain(*arguments):
        return hairpin("explain", *arguments, inside=twins.ours.router)

    assert explain(FAR[4], "--in", "in0").stdout == (
        "192.0.2.1 to 203.0.113.77, in by in0\n"
        "tier:   xdp (the P4 program)\n"
        "reason: redirect (forwarded to another port)\n"
        "out:    out0, to 02:00:00:00:02:02\n"
        "Linux:  gateway 198.18.2.2, dev out0\n"
    )
    assert "too_big" in explain(FAR[6], "--in", "in0", "--size", 1501).stdout
    assert "slow_interface" in explain(FAR[6], "--in", "side0").stdout
    assert (
        explain(FAR[4], "--in", "nope").stderr
        == "hairpin: there is no interface nope in this network namespace\n"
    )

    twins.ip(
        "route add default via 198.18.3.3 table 7", "rule add priority 9 from 10.0.0.0/8 table 7"
    )
    answer = json.loads(explain(FAR[4], "--in", "in0", "--from", "10.0.0.1", "--json").stdout)
    assert (answer["tier"], answer["output"]["mac"]) == ("fib", mac("out1", 3))
    assert [gate["cause"] for gate in answer["gates"]] == ["ip rule 9"]
    assert not twins.counters()


def test_explain_says_why_linux_drops(twins):
    def linux_says(*arguments):
        answer = hairpin("explain", FAR[4], "--in", "in0", *arguments, inside=twins.ours.router)
        return answer.stdout.splitlines()[-1].removeprefix("Linux:  drops it, as ")

    assert linux_says("--from", "127.0.0.1") == "its source or destination is a martian"
    for kind, cause in (("blackhole", "a blackhole"), ("prohibit", "prohibited")):
        twins.ip(f"route replace {kind} {FAR[4]}")
        assert linux_says() == f"its route is {cause}"


def test_every_reason_has_a_meaning_and_every_gate_is_documented():
    declared = (
        installed("include/hairpin.p4")
        .read_text()
        .partition("enum bit<8> reason_t")[2]
        .partition("}")[0]
    )
    reasons = re.findall(r"(\w+) += \d+", declared)
    assert sorted(MEANINGS) == sorted([*VERDICT_NAMES.values(), *reasons])
    assert reasons[-len(DAEMON_REASONS) :] == list(DAEMON_REASONS)
    assert reasons[-len(Gate) :] == list(Gate)
    manual = (ROOT / "docs/router.md").read_text()
    assert [gate for gate in Gate if f"| `{gate}` |" not in manual] == []
    rows = (f"| `{reason}` | {text[0].upper()}{text[1:]} |" for reason, text in MEANINGS.items())
    assert [row for row in rows if row not in manual] == []


def test_version():
    declared = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert hairpin("--version").stdout == f"hairpin {declared}\n"
