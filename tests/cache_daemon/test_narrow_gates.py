"""A chain closes its gate only for what its rules can touch. HAIRPIN_TEST_SEEDS=N runs more."""

import os
import random
import re
from collections import Counter
from itertools import count

import pytest
from scapy.layers.inet import ICMP, IP, TCP, UDP
from scapy.layers.inet6 import IPv6
from scapy.layers.l2 import Ether
from support.commands import hairpin
from support.firewalls import BACK_ENDS, DOCKER, RandomRules, flush_conntrack, restore, subnet
from support.plain_veths import plain_lab
from support.twins import FAR, FAR_PREFIX, NETWORKS, Twins, address, frame, hop, ip, udp, via

from hairpin_p4.files import installed

both_families = pytest.mark.parametrize("v", [4, 6])
DEFAULT = hop("out0", 2)
SEEDS = range(int(os.environ.get("HAIRPIN_TEST_SEEDS", "1")))
POOL = "198.51.100.7"
source_ports = count(2000)


@pytest.fixture(scope="module")
def shared(sanitizer_logs):
    with Twins.build() as twins:
        twins.up()
        yield twins


def reset(twins):
    for side in (twins.ours, twins.linux):
        flush_conntrack(side)
    twins.run(
        "nft flush ruleset; ip route flush root 203.0.113.0/24; ip -6 route flush root 2001:db8:7::/48;"
        "for tool in ip ip6; do for table in $(cat /proc/net/${tool}_tables_names); do"
        " printf '*%s\\nCOMMIT\\n' $table | ${tool}tables-legacy-restore; done; done;"
        "grep -q mangle /proc/net/ip_tables_names && iptables-legacy -t mangle -P FORWARD ACCEPT;"
        "grep -q mangle /proc/net/ip6_tables_names && ip6tables-legacy -t mangle -P FORWARD ACCEPT;:",
        silent=True,
    )


@pytest.fixture
def twins(shared):
    yield shared
    reset(shared)


def chain(rules, hook="forward", kind="filter", more=""):
    base = f"chain {hook} {{ type {kind} hook {hook} priority 0; {rules} }}"
    return restore("nft", f"table inet t {{\n{more}\n{base}\n}}")


# Without a rule that needs it, conntrack stops, and so does translation.
KEEP_CONNTRACK = chain("ct state established accept;", "input").replace("inet t", "inet host")


def to_out1(v, **fields):
    return udp(v, address(v, "out1", 2), **fields)


def tcp(v, flags, dst=None, **fields):
    options = [("MSS", 1460)] if "S" in flags else []
    return frame(ip(v, dst) / TCP(flags=flags, options=options, **fields))


def reply_to(output, into=None, **changes):
    """The answer of the host that got a packet."""
    packet = Ether(output.data).payload
    if TCP in packet:
        segment = packet[TCP]
        flags = "SA" if segment.flags == "S" else "A"
        seq, ack = segment.ack or 500, segment.seq + bool(segment.flags.S)
        answer = TCP(sport=packet.dport, dport=packet.sport, flags=flags, seq=seq, ack=ack)
    else:
        answer = UDP(sport=packet.dport, dport=packet.sport) / bytes(32)
    layer = type(packet)(**{"src": packet.dst, "dst": packet.src, **changes})
    return frame(layer / answer, into or output.interface)


def error_about(output, into=None):
    packet = Ether(output.data)[IP]
    error = IP(src=address(4, output.interface, 4), dst=packet.src) / ICMP(type=11)
    return frame(error / bytes(packet)[:28], into or output.interface)


def traffic(twins):
    return [phrase for gate in twins.status()["gates"] for phrase in gate["traffic"]]


@pytest.mark.parametrize("back_end", BACK_ENDS[1:])
@pytest.mark.parametrize("rules", DOCKER.values(), ids=DOCKER)
def test_dockers_rules_close_only_for_its_subnet(twins, back_end, rules):
    twins.run(
        "ip link add docker0 up type bridge && ip address add 172.17.0.1/16 dev docker0",
        restore(back_end, rules),
        silent="legacy" in back_end,
    )
    for packet in (udp(4), udp(6), to_out1(4), tcp(4, "S", dport=8080), frame(ip(4) / ICMP())):
        twins.check(packet, "xdp")
    twins.check(udp(4, address(4, "in0", 2), FAR[4], into="out0"), "xdp", into="out0")
    twins.check(udp(4, src="172.17.0.9"), "stack", "nat", to=DEFAULT)
    assert "IPv4 from 172.17.0.0/16" in traffic(twins)
    twins.run("ip link delete docker0")


COMMON_SETTINGS = {
    **{name: restore("iptables-nft", rules) for name, rules in DOCKER.items()},
    "rp_filter": "echo 1 >/proc/sys/net/ipv4/conf/all/rp_filter",
    "MSS clamp": chain("tcp flags syn tcp option maxseg size set rt mtu;"),
    "empty NAT chain": chain("", "postrouting", "nat"),
    "missing interface": chain('iifname "wg0" drop;'),
}


@pytest.mark.parametrize("command", COMMON_SETTINGS.values(), ids=COMMON_SETTINGS)
def test_a_transfer_stays_fast_under_common_settings(sanitizer_logs, command):
    with plain_lab(is_routed=True) as lab:
        lab.router.run("sh", "-c", command)
        lab.up()
        lab.transfer(20_000_000)
        counters = lab.counters()
        assert counters["xdp", "redirect"] > 0.95 * counters.total(), counters


def test_a_rule_for_a_missing_interface_waits_for_it(twins):
    twins.run(
        chain('oifname "wan*" drop;'), chain('oifname "wan0" masquerade;', "postrouting", "nat")
    )
    assert twins.gates() == set()
    twins.check(to_out1(4), "xdp")
    twins.run("ip link set out1 name wan0")
    try:
        twins.check(to_out1(4), "stack", to=None)
        twins.check(udp(4), "xdp")
    finally:
        twins.run("ip link set wan0 name out1")


@both_families
def test_an_mss_clamp_is_for_syns(twins, v):
    twins.run(chain("tcp flags syn tcp option maxseg size set 1200;"))
    (output,) = twins.check(tcp(v, "S"), "stack", "firewall")
    assert Ether(output.data)[TCP].options == [("MSS", 1200)]
    twins.check(tcp(v, "A"), "xdp")
    twins.check(udp(v), "xdp")
    assert f"IPv{v} TCP with SYN" in traffic(twins)
    # The rest of a connection must take the next hop that Linux gave its SYN.
    twins.ip(f"route add {FAR_PREFIX[v]} nexthop {via(v, 'out0', 3)} nexthop {via(v, 'out0', 4)}")
    assert [twins.send(packet)[1][0] for packet in (tcp(v, "A"), udp(v))] == ["stack", "xdp"]


@both_families
def test_what_a_rule_accepts_escapes_the_policy(twins, v):
    lan = "chain lan { oif out1 return; oif out0 accept; }"
    twins.run(chain("policy drop; iif vmap { in0: jump lan, out1: accept };", more=lan))
    twins.check(udp(v), "xdp", to=DEFAULT)
    twins.check(to_out1(v), "stack", "firewall", to=None)


@pytest.mark.parametrize(
    ("rule", "tier"),
    [("counter", "stack"), ("log", "stack"), ("counter accept", "xdp"), ("accept", "xdp")],
)
def test_a_rule_that_only_counts_or_logs_acts(twins, rule, tier):
    twins.run(chain(f"oif out0 {rule};"))
    twins.check(udp(4), tier, to=DEFAULT)
    twins.check(to_out1(4), "xdp")


def test_a_rule_that_is_not_understood_closes_everything(twins):
    helper = 'ct helper ftp { type "ftp" protocol tcp; }'
    twins.run(chain('oif side0 tcp dport 21 ct helper set "ftp";', more=helper))
    twins.check(udp(4), "stack", "firewall")
    (gate,) = twins.status()["gates"]
    assert gate["traffic"] == [] and gate["cause"].endswith("a rule that is not understood")


def test_a_match_drops_a_truncated_header(twins):
    twins.run("iptables-legacy -A FORWARD -p tcp --dport 22 -j ACCEPT", silent=True)
    twins.check(frame(ip(4, proto=6) / bytes(19)), "stack", "firewall", to=None)
    twins.check(tcp(4, "A"), "xdp")


def test_a_set_is_followed_unless_packets_change_it(twins):
    host = address(4, "in0", 3)
    twins.run(chain("ip saddr @banned drop;", more="set banned { type ipv4_addr; }"))
    twins.check(udp(4, src=host), "xdp")
    twins.run(f"nft add element inet t banned {{ {host} }}")
    twins.check(udp(4, src=host), "stack", "firewall", to=None)
    twins.check(udp(4), "xdp")
    twins.run(chain("udp dport 7 add @banned { ip saddr } drop;", "input"))
    twins.check(udp(4, address(4, "in0", 1), dport=7), "stack", "local")
    twins.check(udp(4), "stack", "firewall", to=None)


def test_a_large_set_may_hold_anything(twins):
    hosts = ", ".join(f"10.0.{n >> 8}.{n & 255}" for n in range(1500))
    twins.run(chain(f"oif out0 ip saddr {{ {hosts} }} drop;"))
    twins.check(udp(4, src="10.0.5.1"), "stack", "firewall", to=None)
    twins.check(to_out1(4), "xdp")


@pytest.mark.parametrize(("length", "tier"), [(1000, "xdp"), (3000, "stack")])
def test_a_long_list_of_rules_is_followed_up_to_a_limit(twins, tmp_path, length, tier):
    rules = "".join(f"ip saddr 10.{n >> 8}.{n & 255}.0/{24 + n % 8} drop\n" for n in range(length))
    path = tmp_path / "rules"
    path.write_text(f"table ip t {{ chain c {{ type filter hook forward priority 0;\n{rules}}}\n}}")
    twins.run(f"nft -f {path}")
    twins.check(
        udp(4, src=f"10.{length - 1 >> 8}.{length - 1 & 255}.1"), "stack", "firewall", to=None
    )
    twins.check(udp(4), tier, to=DEFAULT)


def test_conntrack_sees_the_way_out_of_what_it_judges_on_the_way_in(twins):
    twins.ip(f"route add {FAR_PREFIX[4]} {via(4, 'out1', 2)}")
    twins.run(chain("iif out0 ct state new drop;"))
    (output,) = twins.check(udp(4), "stack", "firewall", to=hop("out1", 2))
    twins.check(reply_to(output, "out0"), "stack", "firewall", into="out0", to=hop("in0", 2))


@pytest.mark.parametrize(("states", "tier"), [("new", "xdp"), ("invalid", "stack")])
def test_conntrack_sees_what_a_judged_error_is_about(twins, states, tier):
    twins.run(chain(f"ip saddr {address(4, 'out0', 4)} ct state {states} drop;"))
    (output,) = twins.check(udp(4), tier)
    twins.check(error_about(output), "stack", "firewall", into="out0", to=hop("in0", 2))


def test_replies_and_errors_are_translated_even_when_the_rule_has_gone(twins):
    twins.ip(f"route add {POOL} {via(4, 'out1', 3)}")
    twins.run(chain(f"ip saddr {address(4, 'in0', 2)} snat ip to {POOL};", "postrouting", "nat"))
    twins.run(KEEP_CONNTRACK)
    other = udp(4, src=address(4, "in0", 3))
    for command in (":", "nft flush chain inet t postrouting"):
        twins.run(command)
        (output,) = twins.check(udp(4), "stack", "nat", to=DEFAULT)
        assert Ether(output.data)[IP].src == POOL
        for answer in (reply_to(output), error_about(output)):
            twins.check(answer, "stack", "nat", into="out0", to=hop("in0", 2))
        twins.check(other, "xdp")
    assert [gate["cause"] for gate in twins.status()["gates"]] == [
        "conntrack holds translated flows"
    ]
    for side in (twins.ours, twins.linux):
        flush_conntrack(side)
    twins.run(f"ip route delete {POOL}", "nft add table ip other")
    assert twins.gates() == set()
    twins.check(udp(4), "xdp")


@both_families
def test_a_translated_flow_of_the_router_counts_once_its_address_has_gone(twins, v):
    own, family = {4: ("198.51.100.8", "ip"), 6: ("2001:db8:8::8", "ip6")}[v]
    host = address(v, "in0", 3)
    twins.ip(f"address add {own} dev lo")
    twins.run(chain(f"{family} daddr {own} dnat {family} to {FAR[v]};", "prerouting", "nat"))
    twins.run(KEEP_CONNTRACK)
    twins.check(udp(v, src=host, dst=own), "stack", to=DEFAULT)
    # The reply's tuple is no concern of the fast path either.
    twins.ip(f"route add local {FAR[v]} dev lo")
    twins.run("nft flush chain inet t prerouting")
    assert twins.gates() == set()

    twins.ip(f"address delete {own} dev lo")
    twins.ip(f"route delete local {FAR[v]} dev lo")
    (output,) = twins.check(udp(v, src=host, dst=own), "stack", "nat", to=DEFAULT)
    assert Ether(output.data).payload.dst == FAR[v]


def test_status_and_explain_say_what_a_gate_is_closed_for(twins):
    twins.run(chain(f"iif in0 ip daddr {FAR_PREFIX[4]} drop;"))
    line = f"IPv4 to {FAR_PREFIX[4]} in by in0: nftables chain forward in table t"
    for command in (["status"], ["explain", FAR[4], "--in", "in0"]):
        assert line in hairpin(*command, inside=twins.ours.router).stdout


def test_a_program_without_the_tables_gets_wider_closures(sanitizer_logs, p4_file):
    text = installed("programs/router.p4").read_text()
    text = re.sub(r"receive_\w+\(ingress, check\);", "", text)
    with Twins.build() as twins:
        twins.up(program=p4_file(text))
        twins.run(chain(f"oif out1 ip saddr {subnet(4, 'side0')} drop;"))
        twins.check(to_out1(4), "stack", "firewall")
        twins.check(udp(4), "xdp")
        twins.run(chain(f"ip saddr {subnet(4, 'side0')} drop;"))
        twins.check(udp(4), "stack", "firewall")
        twins.check(udp(6), "xdp")
        twins.run("nft flush ruleset")
        twins.sysctl("ipv4/conf/in0/rp_filter", 1)
        twins.check(udp(4), "stack", "rp_filter")


# ---- rp_filter

SOURCES = {
    "connected": (None, True, True),
    "gateway": (f"{via(4, 'in0', 3)}", True, True),
    "one of two legs": (f"nexthop {via(4, 'out1', 2)} nexthop {via(4, 'in0', 3)}", True, True),
    "two other legs": (f"nexthop {via(4, 'out1', 2)} nexthop {via(4, 'out0', 3)}", False, True),
    "default": ("", False, True),
    "not a port": (via(4, "side0", 2), False, True),
    "on another link": ("dev out1", False, True),
    "blackhole": ("blackhole", False, False),
    "unreachable": ("unreachable", False, False),
    "local": ("local", False, False),
}


def source_with_route(twins, number, route):
    source = f"203.0.113.{number}"
    if route in ("blackhole", "unreachable", "local"):
        twins.ip(f"route add {route} {source} table main" + " dev lo" * (route == "local"))
    elif route:
        twins.ip(f"route add {source} {route}")
    return address(4, "in0", 2) if route is None else source


@pytest.fixture
def rp_filter(twins):
    def set_modes(of_all, of_port):
        twins.sysctl("ipv4/conf/all/rp_filter", of_all)
        twins.sysctl("ipv4/conf/in0/rp_filter", of_port)

    yield set_modes
    set_modes(0, 0)


def test_rp_filter_takes_the_greater_mode(twins, rp_filter):
    rp_filter(1, 0)
    routes = enumerate(SOURCES.values(), 1)
    cases = [(source_with_route(twins, number, route), *rest) for number, (route, *rest) in routes]
    for modes in ((1, 0), (0, 1), (2, 1), (1, 2)):
        rp_filter(*modes)
        assert twins.gates() == set()
        for source, if_strict, if_loose in cases:
            if if_strict if max(modes) == 1 else if_loose:
                twins.check(to_out1(4, src=source), "xdp", to=hop("out1", 2))
            else:
                twins.check(to_out1(4, src=source), "stack", to=None)


def test_loose_mode_is_strict_on_a_link_without_an_address(twins, rp_filter):
    rp_filter(0, 2)
    twins.ip("-4 address flush dev in0")
    twins.check(to_out1(4, src=FAR[4]), "stack", "rp_filter", to=None)
    twins.ip(f"address add {address(4, 'in0', 1)}/24 dev in0")
    twins.ip(
        *(
            f"neighbour replace {address(4, 'in0', n)} lladdr {hop('in0', n)[1]} dev in0"
            for n in range(2, 6)
        )
    )
    twins.check(to_out1(4, src=FAR[4]), "xdp")


def test_rp_filter_follows_a_nexthop_object_and_yields_to_policy_rules(twins, rp_filter):
    rp_filter(0, 1)
    twins.ip(f"nexthop add id 1 {via(4, 'in0', 3)} dev in0", f"route add {FAR[4]} nhid 1")
    twins.check(to_out1(4, src=FAR[4]), "xdp")
    twins.ip(f"nexthop replace id 1 {via(4, 'out0', 3)} dev out0")
    twins.check(to_out1(4, src=FAR[4]), "stack", "rp_filter", to=None)
    twins.ip("nexthop delete id 1", f"rule add to {address(4, 'in0', 2)} prohibit")
    twins.check(to_out1(4), "stack", "rp_filter", to=None)
    twins.ip(f"rule delete to {address(4, 'in0', 2)} prohibit")


# ---- Hash policies


def hops_of(twins, packets):
    results = twins.ask("probe", port="in0", packets=[bytes(it).hex() for it in packets])["results"]
    return Counter(it["packet"][:12] if it["tier"] == "xdp" else it["tier"] for it in results)


@both_families
def test_the_hash_policy_decides_what_is_spread(twins, v):
    def set_policy(policy, fields=7):
        twins.sysctl(f"ipv{v}/fib_multipath_hash_fields", fields)
        twins.sysctl(f"ipv{v}/fib_multipath_hash_policy", policy, silent=True)

    def with_ports(protocol, src, dst, **fields):
        start = bytes(frame(ip(v, **{"proto" if v == 4 else "nh": protocol}, **fields) / bytes(24)))
        words = (src(n).to_bytes(2) + dst(n).to_bytes(2) for n in range(300))
        return hops_of(twins, (start[:-24] + word + bytes(20) for word in words))

    def by_source_port(protocol, **fields):
        return with_ports(protocol, lambda n: 1024 + n, lambda _: 80, **fields)

    twins.ip(f"route add {FAR_PREFIX[v]} nexthop {via(v, 'out0', 3)} nexthop {via(v, 'out0', 4)}")
    assert len(by_source_port(17)) == 1
    set_policy(1)
    for protocol in (6, 17, 50, 132):
        assert sorted(by_source_port(protocol).values()) == pytest.approx([150, 150], abs=30)
    assert len(by_source_port(253)) == 1
    assert len(by_source_port(17, flags="MF") if v == 4 else by_source_port(44)) == 1
    assert len(hops_of(twins, (udp(v, size=size) for size in range(64, 96)))) == 1
    set_policy(2)
    assert len(by_source_port(17)) == 1 and "stack" not in by_source_port(17)
    assert set(by_source_port(47)) == {"stack"}
    set_policy(3, fields=0x20)
    assert len(by_source_port(17)) == 1
    assert len(with_ports(17, lambda _: 80, lambda n: n)) == 2
    assert len(hops_of(twins, (udp(v, FAR[v][:-2] + str(host)) for host in range(32)))) == 1
    set_policy(0)
    assert len(with_ports(17, lambda _: 80, lambda n: n)) == 1


# ---- Random rule sets


class Conversation:
    """One flow, whose packets each answer what Linux made of the one before."""

    def __init__(self, rng, v, transit):
        self._rng, self._transit = rng, transit
        near, far = rng.sample([*NETWORKS, "far", "in0"], 2)
        src, dst = (
            FAR[v] if it == "far" else address(v, it, rng.choice([2, 3])) for it in (near, far)
        )
        ports = {"sport": next(source_ports), "dport": rng.choice([53, 80])}
        segment = rng.choice([UDP(**ports) / bytes(32), TCP(**ports, options=[("MSS", 1460)])])
        self._into = rng.choice(transit) if near == "far" else near
        self._packet = frame(ip(v, dst, src) / segment, self._into)

    def step(self, twins):
        """Returns whether it goes on."""
        data, into = bytes(self._packet), self._into
        outputs = twins.linux.exchange(data, into)
        assert twins.ours.exchange(data, into) == outputs, (into, self._packet.summary())
        if len(outputs) != 1 or outputs[0].interface == into:
            return False
        output, packet = outputs[0], Ether(outputs[0].data).payload
        if not isinstance(packet.payload, TCP | UDP):
            return False
        is_far = packet.dst in FAR.values()
        self._into = self._rng.choice(self._transit) if is_far else output.interface
        is_error = not isinstance(packet, IPv6) and self._rng.random() < 0.15
        self._packet = (error_about if is_error else reply_to)(output, self._into)
        return True


def compare_rule_sets(twins, back_end, rng):
    for v in (4, 6, 4, 4) * (2 if back_end == "nft" else 1):
        rules = RandomRules(rng, v, back_end).text()
        transit = rng.choice([["out0"], ["out0", "out1"]])
        print(transit, rules, sep="\n")
        commands = [
            f"ip route add {FAR_PREFIX[v]} {via(v, transit[-1], 2)}",
            restore(back_end, rules, v),
            KEEP_CONNTRACK,
        ]
        twins.run(" && ".join(commands), silent="legacy" in back_end)
        conversations = [Conversation(rng, v, transit) for _ in range(20)]
        for turn in range(5):
            if turn == 3:
                tool = back_end.replace("iptables", "ip6tables") if v == 6 else back_end
                flush = (
                    "nft flush chain {0} t nat_prerouting; nft flush chain {0} t nat_postrouting"
                )
                flush = flush.format(rules.split()[1]) if tool == "nft" else f"{tool} -t nat -F"
                twins.run(flush, silent="legacy" in back_end)
            conversations = [each for each in conversations if each.step(twins)]
        reset(twins)


@pytest.mark.parametrize("seed", SEEDS)
def test_random_rule_sets_change_what_linux_changes(twins, seed):
    """One rule set may rightly close everything, so the share is of them all."""
    before = twins.counters()
    for back_end in BACK_ENDS:
        compare_rule_sets(twins, back_end, random.Random(f"{back_end} {seed}"))
    counted = twins.counters() - before
    fast = sum(packets for (tier, _), packets in counted.items() if tier == "xdp")
    gated = counted["stack", "firewall"] + counted["stack", "nat"]
    print(f"{fast} packets were fast, and {gated} met a gate")
    assert fast > (fast + gated) / 5 and gated
