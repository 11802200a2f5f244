import random
import socket
from collections import Counter

import pytest
from scapy.all import (
    ICMP,
    IP,
    TCP,
    Dot1Q,
    Ether,
    ICMPv6EchoRequest,
    ICMPv6PacketTooBig,
    IPOption_NOP,
    IPv6,
    IPv6ExtHdrFragment,
)
from support.commands import hairpin, patient
from support.use_cases import (
    LINK,
    SERVICES,
    SOURCES,
    UNWRAPPER,
    answer_to,
    cable_star,
    clients,
    serve,
    too_big,
)

from hairpin_control import library
from hairpin_control.maglev import share_slots
from hairpin_daemon import client
from hairpin_p4.driver import lower_program
from hairpin_traffic.lab import address, temporary_lab
from hairpin_traffic.namespaces import temporary_namespaces

CLIENTS = {4: IP(src="198.51.100.1", dst=SERVICES[4]), 6: IPv6(src="2001:db8::1", dst=SERVICES[6])}
ANSWER = answer_to(CLIENTS[4] / TCP(dport=80))
HUNDRED = [f"192.0.2.{host}" for host in range(100, 200)]


@pytest.fixture(scope="module")
def copy():
    with library.load_copy(lower_program("balancer")) as loaded:
        yield loaded


def back_ends_of(copy, flows):
    template = bytes(LINK / IP(dst=SERVICES[4]) / TCP(dport=80))
    frames = (
        template[:26] + source + template[30:34] + port + template[36:] for source, port in flows
    )
    return [socket.inet_ntoa(copy.run(frame, 1).packet[30:34]) for frame in frames]


def test_each_family_is_wrapped_in_each(copy):
    for version in (4, 6):
        serve(copy.connect, version, ["192.0.2.11", "2001:db8:1::11"])
    kinds = set()
    for sent in clients(60):
        got = Ether(copy.run(bytes(sent), 1).packet)
        inner, outer = ((each.getlayer(Dot1Q) or each).payload for each in (sent, got))
        mark = inner.tos if inner.version == 4 else inner.tc
        wrapper = IP(src=SOURCES[4], dst="192.0.2.11", id=0, flags="DF", tos=mark)
        if outer.version == 6:
            wrapper = IPv6(src=SOURCES[6], dst="2001:db8:1::11", tc=mark, fl=outer.fl)
        link = Ether(dst=LINK.src, src=LINK.dst)
        assert bytes(got) == bytes(
            (link / Dot1Q(vlan=10, prio=3) if Dot1Q in sent else link) / wrapper / inner
        )
        kinds.add((inner.version, outer.version, Dot1Q in sent))
    assert len(kinds) == 8


@pytest.mark.parametrize(
    ("packet", "reason"),
    [
        (IP(dst=SERVICES[4]) / TCP(dport=81), "no_entry"),
        (IP(dst=SERVICES[4], flags="MF") / TCP(dport=80), "inspected"),
        (IP(dst=SERVICES[4]) / TCP(dport=80) / bytes(1440), None),
        (IP(src="224.0.0.1", dst=SERVICES[4]) / TCP(dport=80) / bytes(1441), "special_address"),
        (IPv6(src="::", dst=SERVICES[6]) / TCP(dport=80) / bytes(1440), "special_address"),
        (IP(dst=SERVICES[4]) / ICMP() / bytes(ANSWER), "no_entry"),
        (IPv6(src="::2", dst=SERVICES[6]) / ICMPv6EchoRequest(), "no_entry"),
        (too_big(IP(src=SERVICES[4]) / TCP(sport=81)), "no_entry"),
        (too_big(IP(src=SERVICES[4], frag=1, proto=6) / bytes(ANSWER[TCP])), "inspected"),
        (too_big(IP(src=SERVICES[4], options=[IPOption_NOP()] * 4) / ANSWER[TCP]), "inspected"),
        (too_big(ANSWER / bytes(1420)), "too_big"),
        (bytes(46), "not_ip"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_left_to_linux(copy, packet, reason):
    for version in (4, 6):
        serve(copy.connect, version, ["192.0.2.11"])
    result = copy.run(bytes(LINK / packet), 1)
    assert (result.reason, result.packet == bytes(LINK / packet)) == (reason, bool(reason))


@pytest.mark.parametrize(("version", "kinds"), [(4, [3, 11, 12]), (6, [1, 2, 3, 4])])
def test_an_error_goes_to_the_back_end_of_the_flow_that_it_is_about(copy, version, kinds):
    serve(copy.connect, version, HUNDRED)
    rng, chosen = random.Random(version), set()
    for host in range(1, 60):
        ip = CLIENTS[version] / TCP(sport=rng.randrange(65536), dport=80)
        ip.src = address(version, 7, host)
        answer = answer_to(ip)
        if version == 6 and host % 2:
            answer = IPv6(src=answer.src, dst=answer.dst) / IPv6ExtHdrFragment(m=1) / answer[TCP]
        error = too_big(answer)
        error.payload.type = rng.choice(kinds)
        flows, errors = (copy.run(bytes(LINK / packet), 1).packet for packet in (ip, error))
        assert (errors[30:34], errors[34:]) == (flows[30:34], bytes(error))
        chosen.add(flows[30:34])
    assert len(chosen) > 30


@pytest.mark.parametrize("link", [LINK, LINK / Dot1Q(vlan=10)], ids=["untagged", "tagged"])
@pytest.mark.parametrize(("back_end", "mtu"), [("192.0.2.11", 1480), ("2001:db8:1::11", 1460)])
@pytest.mark.parametrize("version", [4, 6])
def test_a_client_is_told_if_its_packet_would_be_too_big(copy, version, back_end, mtu, link):
    serve(copy.connect, version, [back_end])
    start = CLIENTS[version] / TCP(dport=80)
    back = link.copy()
    back.src, back.dst = link.dst, link.src
    if version == 4:
        error = IP(src=start.dst, dst=start.src, id=0, flags="DF")
        error /= ICMP(type=3, code=4, nexthopmtu=mtu)
    else:
        error = IPv6(src=start.dst, dst=start.src) / ICMPv6PacketTooBig(mtu=mtu)

    fits = bytes(start / bytes(mtu - len(start)))
    assert copy.run(bytes(link / start / bytes(mtu - len(start))), 1).packet.endswith(fits)
    for size in (mtu + 1, 1500):
        sent = start / bytes(size - len(start))
        wanted = bytes(back / error / bytes(sent)[: len(CLIENTS[version]) + 8])
        got = copy.run(bytes(link / sent), 1)
        assert (got.reason, got.packet[: len(wanted)]) == (None, wanted)
        assert len(got.packet) <= len(link / sent)


@pytest.mark.parametrize("version", [4, 6])
def test_both_ends_discover_the_path_mtu(sanitizer_logs, p4_file, version):
    """All hang off one router, whose way back to the client is narrow. No end is told an MSS."""
    with temporary_namespaces("router", "client", "balancer", "back-end") as (router, *hosts):
        cable_star(router, hosts, version)
        near, balancer, back_end = hosts
        service = SERVICES[version]
        router.ip(
            f"route add {service} via {address(version, 2, 2)}",
            f"route add {address(version, 1, 2)} dev port1 mtu lock 1300",
        )
        back_end.ip(f"address add {service} dev lo" + " nodad" * (version == 6))
        for host, program in ((balancer, "balancer"), (back_end, p4_file(UNWRAPPER))):
            with host.entered():
                client.up(["eth0"], patient(program=program))
        words = f"[{service}]:80", address(version, 3, 2), "--source", address(version, 2, 2)
        assert hairpin("balance", *words, inside=balancer).returncode == 0

        family = socket.AF_INET if version == 4 else socket.AF_INET6
        with back_end.entered():
            listener = socket.create_server((service, 80), family=family)
        with near.entered():
            connection = socket.create_connection((service, 80), 10)
        with listener, connection, listener.accept()[0] as server:
            server.settimeout(10)
            for sender, receiver in ((connection, server), (server, connection)):
                sender.sendall(data := random.Random(1).randbytes(9000))
                assert receiver.makefile("rb").read(len(data)) == data
        assert f"mtu {1480 if version == 4 else 1460}" in near.run("ip", "route", "get", service)
        assert "mtu 1300" in back_end.run("ip", "route", "get", address(version, 1, 2))


def test_removing_one_of_100_back_ends_moves_under_3_percent_of_the_other_flows(copy):
    rng = random.Random(1)
    flows = [(rng.randbytes(4), rng.randbytes(2)) for _ in range(10_000)]
    serve(copy.connect, 4, HUNDRED)
    before = back_ends_of(copy, flows)
    assert 60 < min(Counter(before).values()) < max(Counter(before).values()) < 140
    for gone in rng.sample(HUNDRED, 3):
        serve(copy.connect, 4, [each for each in HUNDRED[::-1] if each != gone])
        after = back_ends_of(copy, flows)
        moved = [old != new for old, new in zip(before, after, strict=True) if old != gone]
        assert (set(after), sum(moved) < 0.03 * len(moved)) == (set(HUNDRED) - {gone}, True)


@pytest.mark.parametrize("seed", range(5))
def test_slots_are_shared_as_the_weights_are(seed):
    rng = random.Random(seed)
    weights = {f"{seed}.{at}": rng.randint(1, 100) for at in range(rng.randint(1, 30))}
    shares = Counter(share_slots(weights, 4096))
    for name, weight in weights.items():
        assert shares[name] == pytest.approx(4096 * weight / sum(weights.values()), abs=2)


def test_the_command_and_a_real_connection(sanitizer_logs, p4_file):
    """The balancer hangs off the left host, which is its router and a client. Right is behind it."""
    with temporary_lab() as lab:
        near, balancer, back_end = lab.left, lab.router, lab.right
        balancer.ip(f"link set out0 netns {near.name} up")
        near.forward()
        near.run("ethtool", "-K", "out0", "gro", "on")
        near.ip(f"address add {address(4, 2, 1)}/24 dev out0")
        back_end.ip(f"address add {SERVICES[4]}/32 dev lo")
        for namespace, port, program in (
            (balancer, "in0", "balancer"),
            (back_end, "eth0", p4_file(UNWRAPPER)),
        ):
            with namespace.entered():
                client.up([port], patient(program=program))

        def balance(*words, inside=balancer):
            result = hairpin("balance", f"{SERVICES[4]}:80", *words, inside=inside)
            return result.returncode, result.stderr

        assert balance(address(4, 2, 2), "192.0.2.9=0", "--source", address(4, 1, 1)) == (0, "")
        assert balance("::1", "--source", "192.0.2.1") == (
            1,
            "hairpin: the tunnels need an IPv6 address: give --source\n",
        )
        assert "must be from 0 to 100" in balance("192.0.2.9=x")[1]
        assert "and not the balancer" in balance("--remove", inside=back_end)[1]
        with back_end.entered():
            listener = socket.create_server((SERVICES[4], 80))
        with near.entered():
            connection = socket.create_connection((SERVICES[4], 80), 10)
        with listener, connection, listener.accept()[0] as server:
            server.settimeout(10)
            for sender, receiver in ((connection, server), (server, connection)):
                sender.sendall(data := random.Random(1).randbytes(30_000))
                assert receiver.makefile("rb").read(len(data)) == data
        assert (balance("--remove")[0], balance("--remove")) == (
            0,
            (1, "hairpin: there is no such service\n"),
        )
