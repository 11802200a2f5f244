"""What the guest's tests of the card need, made on the host: emulation is twenty times slower."""

import os
import pickle
import random
import socket
from contextlib import nullcontext
from dataclasses import replace
from functools import cache
from itertools import islice
from pathlib import Path

from scapy.layers.inet import ICMP, IP, TCP, UDP, IPOption_NOP
from scapy.layers.inet6 import IPv6, IPv6ExtHdrFragment, IPv6ExtHdrHopByHop
from scapy.layers.l2 import Dot1Q, Ether

from hairpin_control import entries, library
from hairpin_daemon.build import build_program
from hairpin_offload.check import check
from hairpin_offload.prefixes import Prefix
from hairpin_offload.vm import SHARED
from hairpin_p4.driver import lower_program
from hairpin_p4.files import installed
from hairpin_p4.targets.profiles import Card, Profile
from hairpin_p4.toolchain import OWN, Target

from .additions import ADDING
from .card_code import cases_for_the_card
from .card_paths import claimed_tiers, mixed_cases
from .expressions import WIDTHS, Generator, edgy, pack
from .long_programs import long_program_cases
from .probes import PROBES, compile_probe
from .programs import REFLECTOR, program
from .twins import address, frame, ip, mac, via
from .use_cases import clients, serve

SMALL_CACHE = Card(cache_size=48, ports=2)
ETHERNET = bytes.fromhex("020000000001 020000000002 88b5")
TX = "omd.output_action = xdp_action.XDP_TX;"

# In each, an operand is constant on one path and variable on the other.
_MISCOMPILES = [
    "bit<8> n = hdr.h.f0[0:0] == 0 ? 8w3 : (bit<8>)hdr.h.f1[4:0]; hdr.h.f2 = hdr.h.f2 << n; hdr.h.f3 = hdr.h.f3 >> n;",
    "bit<8> n = hdr.h.f0[0:0] == 0 ? (bit<8>)hdr.h.f1[5:0] : 8w3; hdr.h.f3 = hdr.h.f3 << n;",
    "bit<32> n = hdr.h.f0[0:0] == 0 ? 32w3 : hdr.h.f1; bit<32> m = hdr.h.f0[1:1] == 0 ? 32w5 : hdr.h.f2; hdr.h.f2 = n * m;",
    "bit<32> n = hdr.h.f0[0:0] == 0 ? hdr.h.f1 : 32w3; bit<32> m = hdr.h.f0[0:0] == 0 ? hdr.h.f2 : 32w5; hdr.h.f2 = n * m;",
]  # fmt: skip

# With 286, the verifier would skip a path between a shift and a guard that came before it.
_SEEDS = [*range(-len(_MISCOMPILES), 11 * int(os.environ.get("HAIRPIN_TEST_SEEDS", "4"))), 286]
_PATH_CASES = 2 * int(os.environ.get("HAIRPIN_TEST_SEEDS", "4"))

COUNTING = program(
    f"bytes.add((bit<32>)hdr.h.index, hdr.h.small == 0 ? hdr.h.amount : 1); {TX}"
    "if (hdr.h.drop == 1) omd.output_action = xdp_action.XDP_DROP;"
    "if (hdr.h.drop == 2) omd.output_action = xdp_action.XDP_PASS;"
    "if (hdr.h.drop == 3) { hdr.h.index = 99; to_stack(); }"
    "hdr.h.small = 7;",
    fields="bit<112> ethernet; bit<8> index; bit<8> small; bit<8> drop; bit<32> amount;",
    locals="CounterArray(4, false) bytes;",
)


@cache
def prepared():
    return pickle.loads((SHARED / "cases").read_bytes())


def prepare(shared, scratch):
    def build(text, card=Card()):  # noqa: B008
        (scratch / "test.p4").write_text(text)
        return build_program(scratch / "test.p4", card=card)

    objects = {name: compile_probe(name, scratch) for name in PROBES}
    for path in installed("programs").glob("*.p4"):
        objects[path.name] = lower_program(path, card=Card()).build(scratch, Target.NFP).object_file
    cases = {
        "objects": {
            name: (at.read_bytes(), check(at, OWN, Card())) for name, at in objects.items()
        },
        "router": build_program("router", card=SMALL_CACHE),
        "unfused": build_program("router", card=replace(SMALL_CACHE, fuses=False)),
        "oversized": build_program("router", card=Card(Profile(entries=9_000_000), 1 << 20)),
        "filter": build_program("filter", card=SMALL_CACHE),
        "gateway": build_program("gateway", card=SMALL_CACHE),
        "balancer": _balancer_case(),
        "long programs": long_program_cases(),
        "counting": build(COUNTING),
        "adding": {name: build(text) for name, text in ADDING.items()},
        "reflectors": {
            "resident": build(REFLECTOR),
            "cached": build(REFLECTOR, Card(Profile(entries=200_000))),
        },
        "redirecting": build(program("omd.output_action = xdp_action.XDP_REDIRECT;")),
        "expressions": [_expression_case(seed, scratch) for seed in _SEEDS],
        "paths": [_path_case(case, scratch) for case in islice(mixed_cases(), _PATH_CASES)],
        "code": cases_for_the_card(scratch),
        "rounds": list(Traffic().rounds(100, 200)),
    }
    (shared / "cases").write_bytes(pickle.dumps(cases))


def _balancer_case():
    """Only the slots that the packets use are written, as each takes the card a message."""
    frames, changes = list(map(bytes, clients(60))), []
    with library.load_copy(lower_program("balancer")) as copy:

        def ask(command, **arguments):
            changes.extend(arguments.get("changes", ()))
            return copy.ask(command, **arguments)

        for version in (4, 6):
            serve(lambda: nullcontext(ask), version, ["2001:db8:1::11"])
            serve(lambda: nullcontext(ask), version, ["2001:db8:1::11", "192.0.2.11", "192.0.2.12"])
    changes[:] = (change for change in changes if change[1] != "slots")
    with library.load_copy(lower_program("balancer")) as copy:
        copy.ask("commit", changes=changes)
        # Wrapped in IPv6, a packet shows its slot as the flow label.
        for at, each in enumerate(frames):
            outer = Ether(copy.run(each, 1).packet)[IPv6]
            key = {"service": int(outer.nh == socket.IPPROTO_IPV6), "slot": outer.fl}
            changes.append(entries.addition("slots", key, "pick", {"number": at % 3}))
        copy.ask("commit", changes=changes)
        wrapped = [copy.run(frame, 1).packet for frame in frames]
    return build_program("balancer", card=Card(ports=2)), changes, frames, wrapped


def _expression_case(seed, scratch):
    """The program, its packets, and what the host makes of them."""
    rng = random.Random(seed)
    widths = rng.choices([each for each in WIDTHS if each <= 128], k=5)
    widths.append(-sum(widths) % 8 or 8)
    generator = Generator(rng, widths, for_card=True)
    targets = rng.choices(range(len(widths)), k=3)
    steps = (
        f"hdr.h.f{at} = {generator.expression(widths[at], rng.randint(1, 2))[0]};" for at in targets
    )
    apply = "\n".join(steps)
    if seed < 0:
        apply, widths = _MISCOMPILES[seed], [8, 32, 32, 64]
    fields = " ".join(f"bit<{width}> f{at};" for at, width in enumerate(widths))
    path = Path(scratch, "expressions.p4")
    path.write_text(program(apply + TX, fields=f"bit<112> ethernet; {fields}"))
    packets = [
        ETHERNET + pack([edgy(rng, each) for each in widths], widths) + bytes(46) for _ in range(60)
    ]
    with library.load(path) as loaded:
        results = [loaded.run(each).packet for each in packets]
    return apply, build_program(path, card=Card()), check(path, OWN, Card()), packets, results


def _path_case(case, scratch):
    """The program, and the tiers that `check` gives each of its endings."""
    path, card = Path(scratch, "paths.p4"), Card(Profile(entries=200_000))
    path.write_text(case.text)
    claims = claimed_tiers(check(path, OWN, card)["paths"], case)
    return case, build_program(path, card=card), claims


class Traffic:
    """Rounds of a change and packets, in by VLAN 10 or untagged, to a few hundred destinations."""

    def __init__(self):
        self.rng = rng = random.Random(1)
        self.nets = [Prefix.parse(f"20.{n}.0.0/16") for n in range(8)]
        self.nets += [Prefix.parse(f"2a00:{n}::/32") for n in range(8)]
        # Several in each block, so that a longer prefix parts them.
        blocks = [(net, rng.getrandbits(128)) for net in rng.choices(self.nets, k=150)]
        self.hosts = [
            Prefix.parse(
                net.host(
                    block ^ rng.getrandbits(rng.choice([7, 8] if net.version == 4 else [8, 70, 80]))
                )
            )
            for net, block in blocks
            for _ in range(3)
        ]
        self.hosts += [Prefix.parse(address(v, 20, host)) for v in (4, 6) for host in (2, 3)]
        rng.shuffle(self.hosts)
        self.weights = [1 / rank for rank in range(1, len(self.hosts) + 1)]
        self.added = []

    def rounds(self, count, size):
        yield [f"route add {net} {self.way(net.version)}" for net in self.nets], []
        for _ in range(count):
            yield [self.change()], [self.packet() for _ in range(size)]

    def way(self, version):
        network = self.rng.choice([20, 20, 20, 21, 21, 21, 21, "out0", "out1"])
        return via(version, network, self.rng.randint(2, 5))

    def host(self):
        return self.rng.choices(self.hosts, self.weights)[0]

    def change(self):
        rng, kind, host = self.rng, self.rng.randrange(10), self.host()
        if kind < 2 and self.added:
            return f"route delete {self.added.pop(rng.randrange(len(self.added)))} metric 5"
        if kind == 2 or not any(net.holds(host) for net in self.nets):
            net = rng.choice(self.nets)
            return f"route replace {net} {self.way(net.version)}"
        if kind == 3:
            gateway = address(host.version, 20, rng.randint(2, 5))
            return f"neighbour replace {gateway} lladdr {mac(20, rng.randint(100, 200))} dev v20 nud permanent"
        lengths = [20, 24, 25, 28, 32] if host.version == 4 else [40, 48, 52, 64, 122, 128]
        prefix = host._replace(length=rng.choice(lengths))
        prefix = prefix._replace(address=prefix.address & ~prefix.host_mask)
        self.added += [prefix] * (prefix not in self.added)
        if kind == 4:
            return f"route replace blackhole {prefix} metric 5"
        return f"route replace {prefix} {self.way(host.version)} metric 5" + " mtu lock 1300" * (
            kind == 5
        )

    def packet(self):
        rng, host = self.rng, self.host()
        header = ip(host.version, host.host(0), address(host.version, 10, rng.randint(2, 5)))
        transport = rng.choice([UDP(sport=rng.getrandbits(16)), TCP(), ICMP()])
        payload = rng.randbytes(rng.choice([40, 41, 200, 1350]))
        if rng.random() < 0.1:
            header = self.spoil(header)
        packet = frame(header / transport / payload, vlan=rng.choice([10, 10, 10, None]))
        if Dot1Q in packet and rng.random() < 0.05:
            packet[Dot1Q].vlan, packet[Dot1Q].prio = rng.choice([0, 10, 77]), rng.randrange(8)
        if rng.random() < 0.01:
            packet.dst = mac("in0", 9)
        return bytes(packet) + bytes(3 * (rng.random() < 0.01))

    def spoil(self, header):
        if isinstance(header, IP):
            changes = [{"ttl": 1}, {"ttl": 2}, {"ttl": 255}, {"chksum": 1}, {"version": 5}, {"len": 19}, {"len": 1499}, {"flags": "DF"}, {"flags": "MF"}, {"frag": 7}, {"options": [IPOption_NOP()] * 4}, {"src": "127.0.0.1"}, {"src": address(4, 20, 1)}, {"tos": 0xB8}]  # fmt: skip
        elif self.rng.random() < 0.3:
            return header / self.rng.choice([IPv6ExtHdrHopByHop(), IPv6ExtHdrFragment(m=1)])
        else:
            changes = [{"hlim": 1}, {"hlim": 2}, {"version": 4}, {"plen": 1459}, {"plen": 24}, {"src": "::"}, {"src": "ff02::1"}, {"fl": 0xFFFFF}]  # fmt: skip
        for name, value in self.rng.choice(changes).items():
            setattr(header, name, value)
        return header
