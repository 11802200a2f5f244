"""Rule sets for the tests of the gates: Docker's, and random ones for each way to write them."""

import shlex
import socket
import struct

from .twins import FAR_PREFIX, NETWORKS, address

BACK_ENDS = ("nft", "iptables-nft", "iptables-legacy")

_DOCKER_NAT = """*nat
:DOCKER -
-A PREROUTING -m addrtype --dst-type LOCAL -j DOCKER
-A OUTPUT ! -d 127.0.0.0/8 -m addrtype --dst-type LOCAL -j DOCKER
-A POSTROUTING -s 172.17.0.0/16 ! -o docker0 -j MASQUERADE
-A POSTROUTING -s 172.17.0.2/32 -d 172.17.0.2/32 -p tcp -m tcp --dport 80 -j MASQUERADE
-A DOCKER -i docker0 -j RETURN
-A DOCKER ! -i docker0 -p tcp -m tcp --dport 8080 -j DNAT --to-destination 172.17.0.2:80
COMMIT
"""

# Each with one container, which publishes a port.
DOCKER = {
    "isolation stages": _DOCKER_NAT
    + """*filter
:DOCKER -
:DOCKER-ISOLATION-STAGE-1 -
:DOCKER-ISOLATION-STAGE-2 -
:DOCKER-USER -
-A FORWARD -j DOCKER-USER
-A FORWARD -j DOCKER-ISOLATION-STAGE-1
-A FORWARD -o docker0 -m conntrack --ctstate RELATED,ESTABLISHED -j ACCEPT
-A FORWARD -o docker0 -j DOCKER
-A FORWARD -i docker0 ! -o docker0 -j ACCEPT
-A FORWARD -i docker0 -o docker0 -j ACCEPT
-A DOCKER -d 172.17.0.2/32 ! -i docker0 -o docker0 -p tcp -m tcp --dport 80 -j ACCEPT
-A DOCKER-ISOLATION-STAGE-1 -i docker0 ! -o docker0 -j DOCKER-ISOLATION-STAGE-2
-A DOCKER-ISOLATION-STAGE-1 -j RETURN
-A DOCKER-ISOLATION-STAGE-2 -o docker0 -j DROP
-A DOCKER-ISOLATION-STAGE-2 -j RETURN
-A DOCKER-USER -j RETURN
COMMIT
""",
    "DOCKER-FORWARD": _DOCKER_NAT
    + """*raw
-A PREROUTING -d 172.17.0.2/32 ! -i docker0 -j DROP
COMMIT
*filter
:DOCKER -
:DOCKER-BRIDGE -
:DOCKER-CT -
:DOCKER-FORWARD -
:DOCKER-INTERNAL -
:DOCKER-USER -
-A FORWARD -j DOCKER-USER
-A FORWARD -j DOCKER-FORWARD
-A DOCKER -d 172.17.0.2/32 ! -i docker0 -o docker0 -p tcp -m tcp --dport 80 -j ACCEPT
-A DOCKER ! -i docker0 -o docker0 -j DROP
-A DOCKER-BRIDGE -o docker0 -j DOCKER
-A DOCKER-CT -o docker0 -m conntrack --ctstate RELATED,ESTABLISHED -j ACCEPT
-A DOCKER-FORWARD -j DOCKER-CT
-A DOCKER-FORWARD -j DOCKER-INTERNAL
-A DOCKER-FORWARD -j DOCKER-BRIDGE
-A DOCKER-FORWARD -i docker0 -j ACCEPT
COMMIT
""",
}


def restore(back_end, text, version=4):
    """The command that loads a rule set."""
    tool = back_end.replace("iptables", "ip6tables") if version == 6 else back_end
    return (
        f"echo {shlex.quote(text.strip())} | {'nft -f -' if tool == 'nft' else tool + '-restore'}"
    )


def flush_conntrack(side):
    delete, request_and_ack = 1 << 8 | 2, 5
    with side.router.entered(), socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, 12) as netfilter:
        netfilter.send(struct.pack("IHHIII", 20, delete, request_and_ack, 1, 0, 0))
        assert struct.unpack_from("i", netfilter.recv(4096), 16) == (0,)


def subnet(version, interface):
    return address(version, interface, 0) + ("/24" if version == 4 else "/64")


class RandomRules:
    """Each part of a rule is a pair: how nft writes it, and how iptables does."""

    def __init__(self, rng, version, back_end):
        self._rng, self._version, self._is_nft = rng, version, back_end == "nft"
        self._ip = "ip" if version == 4 else "ip6"

    def text(self):
        rng = self._rng
        filters = {name: self._filter_rules(name) for name in ("b", "a", *_HOOKS)}
        nat = {hook: self._nat_rules(hook) for hook in ("prerouting", "postrouting")}
        drops = rng.random() < 0.15
        return (self._for_nft if self._is_nft else self._for_iptables)(filters, nat, drops)

    def _for_nft(self, filters, nat, drops):
        lines = [f"table {self._rng.choice([self._ip, 'inet'])} t {{"]
        for name, rules in filters.items():
            base = [f"type filter hook {name} priority -150"] * (name in _HOOKS)
            base += ["policy drop"] * (drops and name == "forward")
            lines += [f"chain {name} {{", *(line + ";" for line in base), *rules, "}"]
        for hook, rules in nat.items():
            lines += [f"chain nat_{hook} {{", f"type nat hook {hook} priority 0;", *rules, "}"]
        return "\n".join([*lines, "}"])

    def _for_iptables(self, filters, nat, drops):
        def appended(chains):
            names = {name: name.upper() if name in _HOOKS else name for name in chains}
            return [f"-A {names[name]} {rule}" for name in chains for rule in chains[name]]

        mangle = ["*mangle", f":FORWARD {'DROP' if drops else 'ACCEPT'}", ":a -", ":b -"]
        return "\n".join([*mangle, *appended(filters), "COMMIT", "*nat", *appended(nat), "COMMIT"])

    def _filter_rules(self, chain):
        count = self._rng.choice([0, 0, 1] if chain.endswith("routing") else [1, 2, 3])
        return [self._rule(chain, self._verdict(chain)) for _ in range(count)]

    def _nat_rules(self, hook):
        rng, ip = self._rng, self._ip
        host = address(self._version, rng.choice(list(NETWORKS)), 5)
        targets = [(f"dnat {ip} to {host}", f"-j DNAT --to-destination {host}")]
        if hook == "postrouting":
            targets = [(f"snat {ip} to {host}", f"-j SNAT --to-source {host}")]
            targets += [("masquerade", "-j MASQUERADE")]
        chosen = rng.choices([*targets, ("return", "-j RETURN")], k=rng.choice([0, 0, 1, 2]))
        return [self._rule(hook, target) for target in chosen]

    def _verdict(self, chain):
        clamp = "-p tcp --tcp-flags SYN,RST SYN -j TCPMSS --set-mss 1000"
        verdicts = [
            ("drop", "-j DROP"),
            ("counter accept", "-j ACCEPT"),
            ("return", "-j RETURN"),
            (f"{self._ip} dscp set 8", "-j DSCP --set-dscp 8"),
            ("meta mark set 1", "-j MARK --set-mark 1"),
            ("tcp flags & (syn | rst) == syn tcp option maxseg size set 1000", clamp),
        ]
        for target in {"b": "", "a": "b"}.get(chain, "ab"):
            verdicts += [(f"jump {target}", f"-j {target}"), (f"goto {target}", f"-g {target}")]
        return self._rng.choice(verdicts)

    def _rule(self, chain, verdict):
        kinds = ["saddr", "daddr", "other"]
        kinds += ["iif"] * (chain != "postrouting") + ["oif"] * (chain != "prerouting")
        kinds += ["protocol"] * ("tcp" not in verdict[0])
        parts = map(self._condition, self._rng.sample(kinds, self._rng.choice([1, 2, 2, 3])))
        return " ".join(part[not self._is_nft] for part in (*parts, verdict))

    def _condition(self, kind):
        rng = self._rng
        nft_not, iptables_not = rng.choice([("", "")] * 4 + [("!= ", "! ")])
        if kind in ("iif", "oif"):
            name = rng.choice([*NETWORKS, "out*", "none0"])
            one, other = rng.sample(list(NETWORKS), 2)
            nft = rng.choice([f'name {nft_not}"{name}"', f" {nft_not}{{ {one}, {other} }}"])
            return kind + nft, f"{iptables_not}-{kind[0]} {name.replace('*', '+')}"
        if kind in ("saddr", "daddr"):
            link = rng.choice(list(NETWORKS))
            low, high = address(self._version, link, 2), address(self._version, link, 3)
            prefix, far = rng.choice([subnet(self._version, link), low]), FAR_PREFIX[self._version]
            nft = rng.choice([prefix, far, f"{low}-{high}", f"{{ {prefix}, {far} }}"])
            iptables = f"{iptables_not}-{kind[0]} {rng.choice([prefix, far])}"
            return f"{self._ip} {kind} {nft_not}{nft}", iptables
        return rng.choice(_PROTOCOL_CONDITIONS if kind == "protocol" else _OTHER_CONDITIONS)


_HOOKS = ("prerouting", "forward", "postrouting")
_PROTOCOL_CONDITIONS = [
    ("meta l4proto udp", "-p udp"),
    ("meta l4proto != tcp", "! -p tcp"),
    ("tcp dport 80", "-p tcp --dport 80"),
    ("udp dport != 53", "-p udp ! --dport 53"),
    ("tcp flags ack", "-p tcp --tcp-flags ACK ACK"),
    ("tcp flags & (syn | ack) != syn", "-p tcp ! --syn"),
]
_OTHER_CONDITIONS = [
    ("ct state new", "-m conntrack --ctstate NEW"),
    ("ct state established,related", "-m state --state ESTABLISHED,RELATED"),
    ("ct state invalid", "-m conntrack --ctstate INVALID"),
    ("meta mark 1", "-m mark --mark 1"),
    ("fib daddr type != local", "-m addrtype ! --dst-type LOCAL"),
]
