"""gateway.p4 with an nftables flowtable, which the host's kernel may lack, and on the card."""

import os
import time
from functools import partial

from support.card_cases import prepared
from support.card_router import offload
from support.commands import eventually
from support.gateways import (
    BACK,
    DIVERTED_PORT,
    OUT,
    Conversation,
    Mix,
    make_gateways,
    nft,
    tune,
)
from support.twins import FAR_PREFIX, PORTS, Twins, address, via

ON_CARD = ("card", "tx")


def is_in_flowtable(conversation):
    return "[OFFLOAD]" in conversation.conntrack("--dump", sides=[conversation.twins.ours])[0]


def outlives_the_flowtables_timeout(conversation):
    """New flows are refused by now, and so would this one be if the flowtable dropped it."""
    end = time.monotonic() + 7
    while time.monotonic() < end:
        assert conversation.send(OUT)


def test_random_mixes_with_a_flowtable():
    with Twins.build() as twins:
        make_gateways(twins, flowtable=PORTS)
        start = partial(twins.up, build=prepared()["gateway"])
        for seed in range(int(os.environ.get("HAIRPIN_TEST_SEEDS", 1))):
            mix = Mix(twins, seed, start)
            mix.run(rounds=1)
            assert mix.seen["fast"] > 5, mix.seen


def test_a_flowtables_flows_on_the_host_and_on_the_card(trunk):
    make_gateways(trunk, flowtable=["in0", "v10", "v20"], inside="v10", network=10)
    offload(trunk, prepared()["gateway"])
    trunk.ip(*(f"route add {FAR_PREFIX[version]} {via(version, 20, 2)}" for version in (4, 6)))

    def connect(version, protocol, port):
        ends = {"source": address(version, 10, 2), "vlan": 10}
        return Conversation(trunk, version, protocol, port, DIVERTED_PORT, **ends).speed_up()

    def warm(conversation, tier):
        for way in (OUT, BACK):
            eventually(lambda: conversation.tier(way, "PA", b"data") == tier)  # noqa: B023

    tcp, udp, ipv6 = connect(4, "tcp", 7), connect(4, "udp", 7), connect(6, "udp", 7)
    warm(tcp, ON_CARD)
    warm(udp, ON_CARD)
    warm(ipv6, ("xdp", "tx"))

    assert tcp.tier(OUT, "FA") == ("stack", "conntrack")
    assert tcp.tier(BACK)[0] == "stack"
    udp.conntrack("--delete")
    assert udp.state() == "untracked" and not udp.send(BACK)

    tune(trunk, nf_flowtable_udp_timeout=4, nf_flowtable_tcp_timeout=600)
    busy, other = connect(4, "udp", 1000), connect(4, "tcp", 1000)
    warm(busy, ON_CARD)
    nft(trunk, "insert rule inet gateway forward drop")
    before = trunk.counters()
    outlives_the_flowtables_timeout(busy)
    counted = trunk.counters() - before
    assert counted[ON_CARD] > counted["stack", "conntrack"] > 0 and is_in_flowtable(busy)
    eventually(lambda: not is_in_flowtable(busy) and busy.state() != "held", pause=0.5)

    assert other.send(OUT) and other.state() == "held"
    nft(trunk, "flush chain inet gateway forward; delete flowtable inet gateway fast")
    assert other.state() == "not_in_flowtable"
