import random
import socket

import pytest
from scapy.all import ICMP, IP, TCP, UDP, Dot1Q, Ether, IPOption_NOP, IPv6, fragment
from support.commands import patient
from support.use_cases import LINK

import hairpin
from hairpin_daemon import client
from hairpin_p4.files import installed
from hairpin_traffic.lab import address, temporary_lab

INSIDE, OUTSIDE, FAR = "10.0.0.5", "203.0.113.5", "198.51.100.1"


@pytest.fixture(scope="module")
def nat():
    """It has no interfaces, so Linux is given everything."""
    with hairpin.load("nat") as loaded:
        loaded.load_entries(installed("programs/nat.entries"))
        yield lambda packet: loaded.run(packet).packet


def segments(rng):
    data = rng.randbytes(rng.randrange(30))
    return [
        TCP(seq=rng.getrandbits(32)) / data,
        UDP(sport=7, dport=7) / data,
        UDP(sport=7, dport=7, chksum=0) / data,
        ICMP() / data,
    ]


@pytest.mark.parametrize("seed", range(22))
def test_the_checksums_are_those_of_a_packet_built_afresh(nat, seed):
    rng = random.Random(seed)
    link = LINK / Dot1Q(vlan=7) if seed % 2 else LINK
    fields = {"id": rng.getrandbits(16), "options": [IPOption_NOP()] * 4 * (seed // 2)}
    for segment in segments(rng):
        for before, after in (
            ((INSIDE, FAR), (OUTSIDE, FAR)),
            ((FAR, OUTSIDE), (FAR, INSIDE)),
            ((INSIDE, OUTSIDE), (OUTSIDE, INSIDE)),
            ((FAR, INSIDE), (FAR, INSIDE)),
        ):
            sent, wanted = (
                link / IP(src=src, dst=dst, **fields) / segment for src, dst in (before, after)
            )
            assert nat(sent) == bytes(wanted)


def test_a_udp_checksum_that_comes_out_as_zero_is_sent_as_ones(nat):
    balance = Ether(bytes(LINK / IP(src=OUTSIDE, dst=FAR) / UDP(sport=7, dport=7) / bytes(2)))[
        UDP
    ].chksum
    got = nat(LINK / IP(src=INSIDE, dst=FAR) / UDP(sport=7, dport=7) / balance.to_bytes(2))
    assert Ether(got)[UDP].chksum == 0xFFFF


@pytest.mark.parametrize("kind", [3, 11, 12])
@pytest.mark.parametrize("quoted_bytes", [28, 37, 38, 100])
def test_the_packet_that_an_error_quotes_is_translated_back(nat, kind, quoted_bytes):
    def inbound(own, segment):
        quoted = bytes(IP(src=own, dst=FAR) / segment)[:quoted_bytes]
        return LINK / IP(src="192.0.2.9", dst=own) / ICMP(type=kind) / quoted

    def outbound(own, segment):
        quoted = bytes(IP(src=FAR, dst=own) / segment)[:quoted_bytes]
        return LINK / IP(src=own, dst=FAR) / ICMP(type=kind) / quoted

    for segment in segments(random.Random(kind)):
        if TCP in segment and quoted_bytes == 37:  # half a checksum is left as it is
            segment.chksum = 7
        assert nat(inbound(OUTSIDE, segment)) == bytes(inbound(INSIDE, segment))
        assert nat(outbound(INSIDE, segment)) == bytes(outbound(OUTSIDE, segment))


def test_each_fragment_is_translated(nat):
    sent, wanted = (
        fragment(IP(src=src, dst=FAR) / UDP() / bytes(range(50)), 24) for src in (INSIDE, OUTSIDE)
    )
    assert [nat(LINK / each) for each in sent] == [bytes(LINK / each) for each in wanted]


def test_a_wrong_checksum_stays_wrong_and_ipv6_stays_as_it_is(nat):
    got = Ether(nat(LINK / IP(src=INSIDE, dst=FAR, chksum=1) / TCP(chksum=1)))
    right = Ether(bytes(LINK / IP(src=OUTSIDE, dst=FAR) / TCP()))
    assert (
        got[IP].src,
        got[IP].chksum == right[IP].chksum,
        got[TCP].chksum == right[TCP].chksum,
    ) == (OUTSIDE, False, False)
    assert nat(LINK / IPv6() / UDP()) == bytes(LINK / IPv6() / UDP())


def test_real_hosts_talk_through_it(sanitizer_logs):
    """The first packets find no neighbour, and so go through Linux."""
    inside, far = address(4, 1, 2), address(4, 2, 2)
    with temporary_lab() as lab:
        with lab.router.entered():
            client.up(["in0", "out0"], patient(program="nat"))
            hairpin.running().add(
                "Nat.sources", {"address": inside}, "set_source", {"address": OUTSIDE}
            )
            hairpin.running().add(
                "destinations", {"address": OUTSIDE}, "set_destination", {"address": inside}
            )
        with lab.right.entered():
            listener = socket.create_server((far, 80))
        with lab.left.entered():
            connection, datagrams = (
                socket.create_connection((far, 80), 10),
                socket.socket(type=socket.SOCK_DGRAM),
            )
        server, peer = listener.accept()
        with listener, connection, server, datagrams:
            for sender, receiver in ((connection, server), (server, connection)) * 20:
                sender.sendall(data := random.Random(1).randbytes(9000))
                assert receiver.makefile("rb").read(9000) == data
            # Linux takes the far host's ICMP error only if its quote is right.
            datagrams.settimeout(10)
            datagrams.connect((far, 9))
            datagrams.send(b"?")
            with pytest.raises(ConnectionRefusedError):
                datagrams.recv(1)
        with lab.router.entered():
            reasons = {row["reason"] for row in client.request("stats")["counters"]}
    assert (peer[0], {"redirect", "no_neighbour"} <= reasons) == (OUTSIDE, True)
