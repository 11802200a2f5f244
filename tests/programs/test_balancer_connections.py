import os
import random
import select
import socket
import time
from contextlib import ExitStack
from ipaddress import ip_address

import pytest
from scapy.all import IP, TCP, UDP, Dot1Q, IPv6, IPv6ExtHdrDestOpt
from support.commands import kill_daemon, patient
from support.use_cases import (
    LINK,
    SERVICES,
    SOURCES,
    UNWRAPPER,
    answer_to,
    cable_star,
    serve,
    too_big,
)

from hairpin_control import library
from hairpin_control.balancer import Balancer, Service, parse_weights
from hairpin_control.state import connect as connect_to_daemon
from hairpin_daemon import client
from hairpin_daemon.build import build_program
from hairpin_p4.driver import lower_program
from hairpin_p4.errors import HairpinError
from hairpin_p4.toolchain import Toolchain
from hairpin_traffic.lab import address
from hairpin_traffic.namespaces import temporary_namespaces

SEEDS = range(int(os.environ.get("HAIRPIN_TEST_SEEDS", "1")))
SIZE = 4096 + 128 * os.cpu_count()
POOL = [f"192.0.2.{host}" for host in (11, 12, 13, 14)] + ["2001:db8:1::1:0:2", "2001:db8:1::2:0:1"]
SOURCE_ADDRESSES = list(map(ip_address, SOURCES.values()))


def remembering(size=SIZE, *defines):
    return Toolchain(defines=(f"CONNECTIONS={size}", *defines))


@pytest.fixture(scope="module")
def copy():
    lowered = lower_program("balancer", remembering(SIZE, "UDP_TIMEOUT_MS=1000"))
    with library.load_copy(lowered) as loaded:
        yield loaded


def back_end_of(copy, frame):
    result = copy.run(frame, 1)
    assert result.outcome == "tx"
    outer = result.packet[18 if frame[12:14] == b"\x81\0" else 14 :]
    return str(ip_address(outer[16:20] if outer[0] >> 4 == 4 else outer[24:40]))


def frames_of(ip, port, service_port, rng):
    """Of one connection, by their kind."""
    link = rng.choice([LINK, LINK / Dot1Q(vlan=10)])
    start = ip / IPv6ExtHdrDestOpt() if ip.version == 6 and rng.random() < 0.5 else ip
    kinds = {"syn": rng.choice(["S", "SEC"]), "data": rng.choice(["A", "PA", "FA", "R", "SA"])}
    frames = {
        kind: bytes(link / start / TCP(sport=port, dport=service_port, flags=flags))
        for kind, flags in kinds.items()
    }
    error = too_big(answer_to(ip / TCP(sport=port, dport=service_port)))
    return frames | {"error": bytes(link / error)}


@pytest.mark.parametrize("seed", SEEDS)
def test_random_changes_against_a_dict_of_connections(copy, seed):
    """The oracle asks the balancer without a table for each fresh choice."""
    rng, service_port = random.Random(seed), 1000 + seed
    # The IPv6 clients have the same hash, and only their whole addresses tell them apart.
    clients = [(4, IP(src=f"198.51.100.{host}", dst=SERVICES[4])) for host in (1, 2)]
    clients += [(6, IPv6(src=f"2001:db8::{at}:0:{3 - at}", dst=SERVICES[6])) for at in (1, 2)]
    flows = [
        (version, frames_of(ip, port, service_port, rng))
        for version, ip in clients
        for port in range(50 * seed, 50 * seed + 50)
    ]
    members, oracle, seen = {4: set(), 6: set()}, {}, set()
    with library.load_copy(lower_program("balancer")) as stateless:
        for version in [4, 6, *rng.choices([4, 6], k=8)]:
            chosen = rng.sample(POOL, rng.randint(2, 5))
            weights = {chosen[0]: 1} | {name: rng.choice([0, 0, 1, 3]) for name in chosen[1:]}
            words = [f"{name}={weight}" for name, weight in weights.items()]
            for balancer in (copy, stateless):
                serve(balancer.connect, version, words, service_port)
            members[version] = {
                name for name in weights if weights[name] or name in members[version]
            }
            for number in rng.choices(range(len(flows)), k=150 * bool(members[6])):
                family, frames = flows[number]
                kind = rng.choice(["syn", "data", "data", "error"])
                fresh, known = back_end_of(stateless, frames[kind]), oracle.get(number)
                wanted = known if kind != "syn" and known in members[family] else fresh
                assert back_end_of(copy, frames[kind]) == wanted, (number, kind)
                if kind != "error":
                    oracle[number] = wanted
                if known not in (None, fresh):
                    seen.add((kind, wanted == known))
    assert seen == {("syn", False)} | {
        (kind, is_kept) for kind in ("data", "error") for is_kept in (True, False)
    }
    for version in (4, 6):
        Balancer(copy.connect).remove(Service(ip_address(SERVICES[version]), service_port, "tcp"))
    assert not library.LoadedProgram(copy).entries("back_end_numbers")["entries"]


def test_a_connection_does_not_follow_its_back_ends_number(copy):
    frame = bytes(LINK / IP(src="198.51.100.9", dst=SERVICES[4]) / TCP(dport=80, flags="A"))
    serve(copy.connect, 4, POOL[:1])
    assert back_end_of(copy, frame) == POOL[0]
    serve(copy.connect, 4, POOL[1:2])
    serve(copy.connect, 4, POOL[1:3])  # the third takes the number that the first had
    serve(copy.connect, 4, [POOL[1], f"{POOL[2]}=0"])
    assert back_end_of(copy, frame) == POOL[1]


def test_a_full_table_forgets_idle_connections_and_takes_new_ones(copy):
    template = bytes(LINK / IP(dst=SERVICES[4]) / TCP(dport=80, flags="A"))
    busy, idle, *others = (template[:26] + at.to_bytes(4) + template[30:] for at in range(6 * SIZE))
    serve(copy.connect, 4, POOL[:1])
    assert {back_end_of(copy, frame) for frame in (busy, idle)} == {POOL[0]}
    serve(copy.connect, 4, [f"{POOL[0]}=0", POOL[1]])
    for frame in others:
        assert (back_end_of(copy, frame), back_end_of(copy, busy)) == (POOL[1], POOL[0])
    serve(copy.connect, 4, [f"{POOL[0]}=0", f"{POOL[1]}=0", POOL[2]])
    assert [back_end_of(copy, frame) for frame in (busy, others[-1], idle)] == POOL[:3]


def test_silence_ends_a_udp_flow_and_not_a_tcp_connection(copy):
    ip = IP(src="198.51.100.10", dst=SERVICES[4])
    frames = [bytes(LINK / ip / last) for last in (UDP(dport=80), TCP(dport=80, flags="A"))]
    for words in (POOL[:1], [f"{POOL[0]}=0", POOL[1]]):
        for protocol in ("udp", "tcp"):
            service = Service(ip_address(SERVICES[4]), 80, protocol)
            Balancer(copy.connect).set(service, parse_weights(words), SOURCE_ADDRESSES, 1500)
        if words == POOL[:1]:
            assert [back_end_of(copy, frame) for frame in frames] == [POOL[0]] * 2
    time.sleep(1.1)
    assert [back_end_of(copy, frame) for frame in frames] == [POOL[1], POOL[0]]


def test_a_bare_macro_is_refused():
    with pytest.raises(HairpinError, match="CONNECTIONS must be from 1024 to 16777216"):
        lower_program("balancer", Toolchain(defines=("CONNECTIONS",)))


class Site:
    """A client, a balancer and two back ends, which all hang off one router."""

    def __init__(self, near, balancer, back_ends, cleanup):
        self.near, self.balancer, self.cleanup = near, balancer, cleanup
        self.listeners = []
        for back_end in back_ends:
            with back_end.entered():
                listener = socket.create_server((SERVICES[4], 80))
            self.listeners.append(cleanup.enter_context(listener))

    def up(self, toolchain):
        with self.balancer.entered():
            return client.up(["eth0"], patient(program="balancer", toolchain=toolchain))

    def balance(self, *weights):
        back_ends = {ip_address(address(4, at, 2)): weight for at, weight in enumerate(weights, 3)}
        with self.balancer.entered():
            service, source = Service.parse(f"{SERVICES[4]}:80"), ip_address(address(4, 2, 2))
            Balancer(connect_to_daemon).set(service, back_ends, [source], 1500)

    def open(self, back_end, count=24):
        """Connections that must all reach that back end."""
        pairs = []
        self.listeners[back_end].settimeout(30)
        for _ in range(count):
            with self.near.entered():
                near = self.cleanup.enter_context(socket.create_connection((SERVICES[4], 80), 30))
            pairs.append((near, self.cleanup.enter_context(self.listeners[back_end].accept()[0])))
        return pairs


def survives(near, far):
    """The wrong back end answers with a reset."""
    try:
        near.sendall(b"question")
        if far in select.select([near, far], [], [], 30)[0]:
            far.sendall(far.recv(8))
        return near.recv(8) == b"question"
    except ConnectionResetError:
        return False


@pytest.fixture
def site(sanitizer_logs, p4_file):
    names = "router", "client", "balancer", "first", "second"
    with temporary_namespaces(*names) as (router, *hosts), ExitStack() as cleanup:
        cable_star(router, hosts, 4)
        router.ip(f"route add {SERVICES[4]} via {address(4, 2, 2)}")
        near, balancer, *back_ends = hosts
        build = build_program(path := p4_file(UNWRAPPER))
        for back_end in back_ends:
            back_end.ip(f"address add {SERVICES[4]} dev lo")
            with back_end.entered():
                client.up(["eth0"], patient(program=path), build)
        yield Site(near, balancer, back_ends, cleanup)


def test_real_connections_outlive_changes_only_with_the_table(site):
    def survivors():
        return sum(survives(*pair) for pair in pairs)

    site.up(remembering())
    site.balance(1, 0)
    pairs = site.open(back_end=0)
    site.balance(1, 3)
    assert survivors() == 24
    site.balance(0, 1)
    pairs += site.open(back_end=1)
    assert survivors() == 48

    site.balance(1, 1)
    kill_daemon(site.up(remembering()))
    assert survivors() == 48
    assert site.up(remembering(2 * SIZE))["not_kept"] == []
    assert survivors() == 48

    losses = site.up(Toolchain())["not_kept"]
    assert "Balancer.connections was not kept: the program has no such LruTable" in losses
    assert 0 < survivors() < 48
