"""Twins that are gateways, and connections through them whose packets are made by hand."""

import random
import re
from collections import Counter
from dataclasses import replace
from functools import partial

from scapy.layers.inet import IP, TCP, UDP
from scapy.layers.inet6 import IPv6
from scapy.layers.l2 import Dot1Q, Ether

from .commands import eventually, kill_daemon
from .twins import FAR, FAR_PREFIX, address, frame, ip, via

OUT, BACK = 0, 1
FAST = ("xdp", "redirect")

# What comes in to this port of the gateway goes to an inside host's port 80.
FORWARDED_PORT = 8080
# What goes out to this port is sent to another server's port 443, and from another source port.
DIVERTED_PORT = 8443
# What goes out to this port is not translated.
PLAIN_PORT = 22

_OWN_HOP_LIMIT = 64

# The answers of a deleted flow must not begin one of their own, by port 80 or on input. The next
# question would clash with it, and each twin would give that a random port.
_RULES = """
table inet gateway {{
    {flowtable}
    set blocked {{ type inet_service; }}
    chain forward {{
        type filter hook forward priority 0; policy drop;
        {offload}
        ct state established,related accept
        ct state invalid drop
        meta l4proto {{ tcp, udp }} th dport @blocked drop
        meta l4proto {{ tcp, udp }} th sport 80 drop
        iifname {inside} accept
        ct status dnat accept
    }}
    chain input {{
        type filter hook input priority 0;
        iifname != lo meta l4proto {{ tcp, udp }} drop
    }}
    chain prerouting {{
        type nat hook prerouting priority -100;
        meta l4proto {{ tcp, udp }} th dport {forwarded} dnat ip to {server[4]}:80
        meta l4proto {{ tcp, udp }} th dport {forwarded} dnat ip6 to [{server[6]}]:80
        meta l4proto {{ tcp, udp }} th dport {diverted} dnat ip to 203.0.113.99:443
        meta l4proto {{ tcp, udp }} th dport {diverted} dnat ip6 to [2001:db8:7::99]:443
    }}
    chain postrouting {{
        type nat hook postrouting priority 100;
        meta l4proto {{ tcp, udp }} th dport {plain} accept
        meta l4proto {{ tcp, udp }} th dport 443 th sport 7 masquerade to :7000
        oifname != {inside} masquerade
    }}
}}
"""


def nft(twins, rules):
    for side in (twins.ours, twins.linux):
        side.router.run("nft", "-f", "-", stdin=rules)


def make_gateways(twins, flowtable=(), inside="in0", network="in0"):
    """Masquerade, a stateful firewall and two DNAT rules. `flowtable` lists its devices."""
    devices = ", ".join(flowtable)
    table = f"flowtable fast {{ hook ingress priority 0; devices = {{ {devices} }}; }}"
    rules = _RULES.format(
        flowtable=table if flowtable else "",
        offload="meta l4proto { tcp, udp } flow add @fast" if flowtable else "",
        inside=inside,
        server={version: address(version, network, 3) for version in (4, 6)},
        forwarded=FORWARDED_PORT,
        diverted=DIVERTED_PORT,
        plain=PLAIN_PORT,
    )
    nft(twins, rules)
    # By default, that depends on the listeners of all namespaces, and so on other tests.
    tune(twins, nf_conntrack_events=1, nf_conntrack_udp_timeout=120)


def tune(twins, **settings):
    for side in (twins.ours, twins.linux):
        for name, value in settings.items():
            side.router.sysctl(f"net/netfilter/{name}", value)


def flows_of(twins):
    return twins.ask("stats")["flows"]


def _padded(output):
    """As on a wire. The virtual card pads short frames, and a veth does not."""
    return replace(output, data=output.data.ljust(60, b"\0"))


class Conversation:
    """Each packet goes to both twins, which must send the same bytes."""

    def __init__(self, twins, version, protocol, port, to_port=443, **ends):
        self.twins, self.version, self.protocol, self.port = twins, version, protocol, port
        source, self._into = ends.get("source", address(version, "in0", 2)), ends.get("into", "in0")
        self._ways = [(source, port, ends.get("destination", FAR[version]), to_port), None]
        self._wires = [(self._into, ends.get("vlan")), None]
        self._sequence = [1000, 5000]

    @classmethod
    def incoming(cls, twins, version, protocol, port):
        ends = {"source": FAR[version], "destination": address(version, "out0", 1), "into": "out0"}
        return cls(twins, version, protocol, port, FORWARDED_PORT, **ends)

    def packet(self, way, flags="A", payload=b"", into=None, **fields):
        source, port, destination, to_port = self._ways[way]
        if self.protocol == "tcp":
            numbers = {"seq": self._sequence[way], "ack": self._sequence[1 - way] * ("A" in flags)}
            segment = TCP(sport=port, dport=to_port, flags=flags, window=65535, **numbers, **fields)
        else:
            segment = UDP(sport=port, dport=to_port, **fields)
        wire, vlan = self._wires[way]
        return frame(ip(self.version, destination, source) / segment / payload, into or wire, vlan)

    def wire(self, way):
        return self._wires[way][0]

    def send(self, way, flags="A", payload=b"", times=1):
        """Returns whether it was forwarded."""
        frames, into = [bytes(self.packet(way, flags, payload))] * times, self.wire(way)
        outputs, wanted = (
            [_padded(output) for output in side.exchange_all(frames, into)]
            for side in (self.twins.ours, self.twins.linux)
        )
        assert outputs == wanted, (Counter(outputs), Counter(wanted))
        if not outputs:
            return False
        sent = Ether(outputs[0].data)
        header = sent.getlayer(IP) or sent.getlayer(IPv6)
        if (header.ttl if self.version == 4 else header.hlim) == _OWN_HOP_LIMIT:
            return False
        self._sequence[way] += len(payload) + ("S" in flags or "F" in flags)
        if way == OUT:
            self._ways[BACK] = header.dst, header.dport, header.src, header.sport
            self._wires[BACK] = outputs[0].interface, sent[Dot1Q].vlan if Dot1Q in sent else None
        return True

    def tier(self, way, flags="A", payload=b""):
        before = self.twins.counters()
        assert self.send(way, flags, payload)
        (counted,) = (self.twins.counters() - before).elements()
        return counted

    def open(self):
        if not (self.send(OUT, "S") and self.send(BACK, "SA") and self.send(OUT)):
            return False
        if self.protocol == "udp":
            # Linux would wait for two seconds of traffic.
            self.conntrack("--update", "--status", "SEEN_REPLY,ASSURED")
        return True

    def state(self):
        """What the daemon says of the flow."""
        packets = [bytes(self.packet(OUT)).hex()]
        return self.twins.ask("probe", port=self._into, packets=packets)["results"][0]["flow"]

    def offer(self, way=OUT):
        return self.send(way, times=16)

    def speed_up(self, way=OUT):
        assert self.open()
        eventually(lambda: self.offer(way) and self.state() == "held")
        return self

    def skip(self, way, count):
        """As if so many bytes had been sent."""
        self._sequence[way] = (self._sequence[way] + count) % 2**32

    def conntrack(self, *command, sides=None):
        chosen = ["-f", f"ipv{self.version}", "-p", self.protocol, "--sport", str(self.port)]
        sides = sides or (self.twins.ours, self.twins.linux)
        return [side.shell(" ".join(["conntrack", *command, *chosen])).stdout for side in sides]

    def entry(self):
        """Our conntrack's seconds left and TCP state, or None."""
        (line,) = self.conntrack("--dump", sides=[self.twins.ours])
        found = re.match(r"\w+ +\d+ (\d+)? ?([A-Z_]*)", line)
        return found and (int(found[1] or 0), found[2])


class Mix:
    """Seeded connections, rule changes, route changes, flushes and deaths of the daemon."""

    def __init__(self, twins, seed, start):
        self._twins, self._random, self._start = twins, random.Random(seed), start
        self._ports = iter(range(20000, 30000))
        self._open, self._blocked = [], set()
        self._status = start()
        self.seen = Counter()

    def run(self, rounds):
        upsets = [self._change_rules, self._change_route, self._flush, self._delete, self._kill]
        steps = [self._connect] * 4 + [self._talk] * 10 + [self._close, self._change_rules]
        for _ in range(rounds):
            for step in self._random.sample(steps + upsets, len(steps + upsets)):
                step()

    def _connect(self):
        choose = self._random.choice
        kind = choose((4, 6)), choose(("tcp", "udp")), next(self._ports)
        to_port = choose((443, 53, DIVERTED_PORT, PLAIN_PORT, None))
        make = partial(Conversation, to_port=to_port) if to_port else Conversation.incoming
        conversation = make(self._twins, *kind)
        is_open = conversation.open()
        self.seen["opened" if is_open else "refused"] += 1
        if is_open:
            self._open.append(conversation)
            self._talk(conversation)

    def _talk(self, conversation=None):
        if not (conversation := conversation or self._choose()):
            return
        conversation.offer(self._random.choice((OUT, BACK)))
        before = self._status and self._twins.counters()
        for _ in range(4):
            payload = self._random.randbytes(self._random.choice((0, 1, 100, 1400)))
            conversation.send(self._random.choice((OUT, BACK)), "PA", payload)
        if self._status:
            self.seen["fast"] += (self._twins.counters() - before)[FAST]

    def _close(self):
        if conversation := self._choose():
            endings = [(OUT, "FA"), (BACK, "FA"), (OUT, "A")], [(BACK, "RA"), (OUT, "A")]
            for way, flags in self._random.choice(endings):
                conversation.send(way, flags)
            self._open.remove(conversation)

    def _change_rules(self):
        port = self._random.choice((53, 80, 443, PLAIN_PORT))
        verb = "delete" if port in self._blocked else "add"
        self._blocked ^= {port}
        nft(self._twins, f"{verb} element inet gateway blocked {{ {port} }}")
        self._settle()

    def _change_route(self):
        version, hop = self._random.choice((4, 6)), self._random.choice((2, 3))
        gateway = via(version, self._random.choice(("out0", "out0", "out1")), hop)
        for side in (self._twins.ours, self._twins.linux):
            side.router.ip(f"route replace {FAR_PREFIX[version]} {gateway}")
        self._settle()

    def _flush(self):
        for side in (self._twins.ours, self._twins.linux):
            side.router.run("conntrack", "--flush")
        self._settle()

    def _delete(self):
        if conversation := self._choose():
            conversation.conntrack("--delete")
            self._settle()

    def _kill(self):
        kill_daemon(self._status)
        self._status = None
        self._talk()
        self._connect()
        self._status = self._start()

    def _choose(self):
        return self._random.choice(self._open[-6:]) if self._open else None

    def _settle(self):
        self._twins.status()
