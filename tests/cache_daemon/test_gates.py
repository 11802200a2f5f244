"""Whatever a fast tier would bypass sends the traffic that it may touch to one that honours it."""

import ctypes
import os
import socket
import subprocess
from ipaddress import ip_network

import pytest
from scapy.layers.inet6 import IPv6ExtHdrFragment
from support.commands import eventually
from support.twins import FAR, FAR_PREFIX, address, frame, hop, ip, udp, via

from hairpin_daemon.client import Gate

both_families = pytest.mark.parametrize("v", [4, 6])
DEFAULT = hop("out0", 2)
TBF = "tc qdisc add dev {} root tbf rate 8bit burst 1 limit 1"


def nft(family, hook, rules, kind="filter"):
    return (
        f"nft 'table {family} t {{ chain c {{ type {kind} hook {hook} priority 0; {rules} }}; }}'"
    )


def to_out1(v):
    return udp(v, address(v, "out1", 2))


# Each is: the gate, the command that closes it, and the one that opens it again.
DROPPERS = {
    "forward chain": ("firewall", nft("inet", "forward", "drop;"), "nft flush ruleset"),
    "prerouting chain": (
        "firewall",
        nft("inet", "prerouting", "drop;"),
        "nft flush chain inet t c",
    ),
    "postrouting chain": ("firewall", nft("inet", "postrouting", "drop;"), "nft flush ruleset"),
    "drop policy": ("firewall", nft("inet", "forward", "policy drop;"), "nft flush ruleset"),
    "netdev ingress": (
        "firewall",
        nft("netdev", "ingress device in0", "drop;"),
        "nft flush ruleset",
    ),
    "inet ingress": ("firewall", nft("inet", "ingress device in0", "drop;"), "nft flush ruleset"),
    "netdev egress": (
        "firewall",
        nft("netdev", "egress device out0", "drop;"),
        "nft flush ruleset",
    ),
    "default xfrm policy": (
        "ipsec",
        "ip xfrm policy setdefault fwd block",
        "ip xfrm policy setdefault fwd accept",
    ),
    "shaping qdisc": ("qdisc", TBF.format("out0"), "tc qdisc delete dev out0 root"),
    **{
        f"{side} filter": (
            "tc",
            f"tc qdisc add dev {port} clsact && tc filter add dev {port} {side} bpf bytecode '1,6 0 0 1' action mirred egress redirect dev lo",
            f"tc filter delete dev {port} {side}",
        )
        for side, port in (("ingress", "in0"), ("egress", "out0"))
    },
}


@pytest.mark.parametrize(("gate", "close", "reopen"), DROPPERS.values(), ids=DROPPERS)
def test_what_drops_in_linux_still_drops(twins, gate, close, reopen):
    twins.run(close)
    assert twins.gates() == {gate}
    for v in (4, 6):
        outputs = twins.check(udp(v), "stack", gate)
        assert DEFAULT not in [output.hop for output in outputs]
    twins.run(reopen)
    assert twins.gates() == set()
    for v in (4, 6):
        twins.check(udp(v), "xdp", to=DEFAULT)


def test_a_gate_closes_only_for_the_traffic_that_it_may_touch(twins):
    twins.run(nft("ip6", "forward", "drop;"), TBF.format("out0"), TBF.format("side0"))
    twins.run(nft("netdev", "ingress device side0", "drop;"))
    twins.check(to_out1(4), "xdp")
    twins.check(to_out1(6), "stack", "firewall", to=None)
    twins.check(udp(4), "stack", "qdisc", to=None)
    causes = [(gate["name"], gate["interface"], gate["cause"]) for gate in twins.status()["gates"]]
    assert causes == [
        ("firewall", None, "nftables chain c in table t"),
        ("qdisc", "out0", "the tbf qdisc on out0"),
    ]


def test_harmless_things_close_nothing(twins):
    twins.run(
        nft("inet", "input", "policy drop; ct state established accept;"),
        nft("ip", "forward", "policy accept;"),
        "tc qdisc add dev out0 root pfifo_fast",
        "tc qdisc add dev in0 clsact",
        "ip xfrm policy add dst 192.0.2.1 dir in action block",
        "ip rule add priority 40000 from 10.0.0.0/8 table 7",
    )
    assert twins.gates() == set()
    for v in (4, 6):
        twins.check(udp(v), "xdp", to=DEFAULT)


def test_conntrack_in_an_output_chain_holds_fragments(twins):
    twins.run(nft("inet", "output", "ct state new accept;"))
    twins.check(udp(4, flags="MF", size=68), "stack", "inspected", to=None)
    twins.check(
        frame(ip(6) / IPv6ExtHdrFragment(m=1, id=7, nh=17) / bytes(16)),
        "stack",
        "inspected",
        to=None,
    )
    twins.check(udp(4), "xdp")


def test_masquerade(twins):
    twins.run(nft("ip", "postrouting", "masquerade;", kind="nat"))
    (output,) = twins.check(udp(4), "stack", "nat", to=DEFAULT)
    assert socket.inet_ntoa(output.data[26:30]) == address(4, "out0", 1)
    twins.check(udp(6), "xdp")


@pytest.mark.parametrize(("v", "tool"), [(4, "iptables-legacy"), (6, "ip6tables-legacy")])
def test_legacy_iptables_is_polled(twins, v, tool):
    twins.run(f"{tool} -A INPUT -j DROP", silent=True)
    twins.check(udp(v), "xdp")
    for close, reopen in (
        ("-A FORWARD -j DROP", "-F FORWARD"),
        ("-P FORWARD DROP", "-P FORWARD ACCEPT"),
    ):
        twins.run(f"{tool} {close}", silent=True)
        twins.check(udp(v), "stack", "firewall", to=None)
        twins.run(f"{tool} {reopen}", silent=True)
        twins.check(udp(v), "xdp")


def test_a_tcx_program_is_polled(twins, tmp_path):
    source = '__attribute__((section("tc"))) int drop(void *skb) { return 2; }'
    compiler = ["clang-19", "-O2", "--target=bpf", "-xc", "-c", "-", "-o", tmp_path / "drop.o"]
    subprocess.run(compiler, input=source, text=True, check=True)
    libbpf = ctypes.CDLL("libbpf.so.1")
    libbpf.bpf_object__open.restype = libbpf.bpf_object__next_program.restype = ctypes.c_void_p
    loaded = ctypes.c_void_p(libbpf.bpf_object__open(bytes(tmp_path / "drop.o")))
    assert libbpf.bpf_object__load(loaded) == 0
    program = libbpf.bpf_program__fd(ctypes.c_void_p(libbpf.bpf_object__next_program(loaded, None)))
    tcx_ingress = 46
    with twins.ours.router.entered():
        link = libbpf.bpf_link_create(program, socket.if_nametoindex("in0"), tcx_ingress, None)
    assert link >= 0, "tcx came with Linux 6.6"
    twins.ask("survey")
    assert twins.gates() == {"tc"}
    assert twins.send(udp(4)) == ([], ("stack", "tc"))
    os.close(link)


@both_families
@pytest.mark.parametrize(
    "action", ["action block", "tmpl src 198.18.2.1 dst 198.18.2.2 proto esp mode tunnel"]
)
def test_ipsec_policy(twins, v, action):
    twins.ip(f"xfrm policy add dst {FAR_PREFIX[v]} dir out {action}")
    outputs = twins.check(udp(v), "stack", "ipsec")
    assert DEFAULT not in [output.hop for output in outputs]
    twins.check(udp(10 - v), "xdp")
    twins.ip("xfrm policy flush")
    twins.check(udp(v), "xdp")


@both_families
def test_a_source_rule_is_left_to_the_helper(twins, v):
    twins.ip(
        f"route add default {via(v, 'out1', 4)} table 7",
        f"-{v} rule add from {address(v, 'in0', 3)} table 7",
    )
    assert [(gate["name"], gate["tier"]) for gate in twins.status()["gates"]] == [("rules", "fib")]
    ruled = {"src": address(v, "in0", 3)}
    twins.check(udp(v, **ruled), "fib", "rules", to=hop("out1", 4))
    twins.check(udp(v), "fib", "rules", to=DEFAULT)
    twins.check(udp(10 - v), "xdp")
    # The helper comes after the same guards, and has a few of its own.
    twins.check(udp(v, **ruled, **{"ttl" if v == 4 else "hlim": 1}), "stack", "ttl_expired")
    twins.check(udp(v, address(v, "in0", 4)), "stack", "rules")
    twins.check(udp(v, address(v, "side0", 2)), "stack")
    twins.ip("link set out1 mtu 1400", f"-{v} route delete default")
    twins.check(udp(v, **ruled, size=1400), "fib")
    twins.check(udp(v, **ruled, size=1401), "stack")
    twins.run(TBF.format("out1"))
    twins.check(udp(v, **ruled), "stack", to=None)


def test_the_helper_mends_the_checksum_as_linux_does(twins):
    twins.ip("rule add from 10.0.0.0/8 table 7")
    base = int.from_bytes(bytes(udp(4, id=0))[24:26])
    for wanted in (0xFEFE, 0xFEFF, 0xFF00, 0xFFFE, 0, 0xFFFF):
        twins.check(udp(4, id=(base - wanted) % 0xFFFF, chksum=wanted), "fib")


def test_the_helper_is_not_used_while_a_route_has_an_mtu(twins):
    twins.ip(f"route add default {via(4, 'out1', 4)} table 7 mtu 1300", "rule add iif in0 table 7")
    twins.check(udp(4, size=1378, flags="DF"), "stack", "rules", to=hop("in0", 2))
    twins.ip(f"route replace default {via(4, 'out1', 4)} table 7")
    twins.check(udp(4, size=1378, flags="DF"), "fib", to=hop("out1", 4))


@both_families
def test_a_port_rule_is_left_to_the_stack(twins, v):
    twins.ip(
        f"route add default {via(v, 'out1', 4)} table 7",
        f"-{v} rule add ipproto udp dport 53 table 7",
    )
    twins.check(udp(v, dport=53), "stack", "rules", to=hop("out1", 4))


def test_without_the_rule_for_main(twins):
    # Until a rule is added, Linux may keep the main table inside the local one.
    twins.ip("rule add priority 40000 table 7", "rule delete priority 32766")
    twins.check(udp(4), "stack", "rules", to=None)


@pytest.mark.parametrize("scope", ["in0", "all"])
@pytest.mark.parametrize("mode", [1, 2])
def test_rp_filter(twins, scope, mode):
    twins.ip("route add unreachable 10.0.0.0/8")
    twins.sysctl(f"ipv4/conf/{scope}/rp_filter", mode)
    twins.check(udp(4, src="10.0.0.1"), "stack", "rp_filter", to=None)
    twins.check(udp(6), "xdp")


def test_ipv4_forwarding_is_up_to_the_ingress(twins):
    twins.sysctl("ipv4/conf/out0/forwarding", 0)
    twins.check(udp(4), "xdp")
    twins.sysctl("ipv4/conf/in0/forwarding", 0)
    twins.check(udp(4), "stack", "forwarding_off", to=None)


def test_ipv6_forwarding_is_up_to_all(twins):
    twins.sysctl("ipv6/conf/in0/forwarding", 0)
    twins.check(udp(6), "xdp")
    twins.sysctl("ipv6/conf/all/forwarding", 0)
    twins.sysctl("ipv6/conf/in0/forwarding", 1)
    twins.check(udp(6), "stack", "forwarding_off", to=None)
    # Since Linux 6.17.
    twins.sysctl("ipv6/conf/in0/force_forwarding", 1, may_fail=True)
    is_forced = twins.linux.exchange(bytes(udp(6)), "in0")
    twins.check(udp(6), "xdp" if is_forced else "stack")


def test_ipv6_disabled_on_the_ingress(twins):
    twins.sysctl("ipv6/conf/in0/disable_ipv6", 1)
    twins.check(udp(6), "stack", "forwarding_off", to=None)
    twins.check(udp(4), "xdp")


def test_a_port_in_a_bridge(twins):
    twins.ip("link add br0 address 02:00:00:00:09:01 type bridge", "link set in0 master br0")
    twins.check(udp(4), "stack", "slow_interface", to=None)
    twins.ip("link set br0 address 02:00:00:00:01:01 up")
    eventually(
        lambda: all(side.exchange(bytes(udp(4)), "in0") for side in (twins.ours, twins.linux))
    )
    twins.check(udp(4), "stack", "slow_interface", to=DEFAULT)
    assert [gate["cause"] for gate in twins.status()["gates"]] == ["it is a member of br0"]


def test_a_waived_gate_is_bypassed_and_still_named(twins):
    twins.run(nft("inet", "forward", "drop;"), TBF.format("out1"))
    status = twins.up(waive=[Gate.FIREWALL])
    assert [(gate["name"], gate["waived"]) for gate in status["gates"]] == [
        ("firewall", True),
        ("qdisc", False),
    ]
    (output,), counted = twins.send(udp(4))
    assert (output.hop, counted[0]) == (DEFAULT, "xdp")
    twins.check(to_out1(4), "stack", "qdisc")


@both_families
def test_listed_prefixes_meet_a_waived_firewall(twins, v):
    source = address(v, "in0", 3)
    twins.run(nft("inet", "forward", "drop;"))
    twins.up(
        waive=[Gate.FIREWALL],
        bypass_from=[ip_network(source)],
        bypass_to=[ip_network(FAR_PREFIX[v])],
    )
    twins.ip(f"route add {FAR[v]} {via(v, 'out1', 2)}")
    twins.check(udp(v), "stack", "bypass", to=None)
    twins.check(udp(v, address(v, "out1", 2), source), "stack", "bypass", to=None)
    assert twins.send(to_out1(v))[1][0] == "xdp"
