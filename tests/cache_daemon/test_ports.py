"""What a port can and cannot do."""

import pytest
from support.twins import Twins, hop, udp

from hairpin_daemon.client import Mode
from hairpin_p4.errors import HairpinError


def test_an_egress_that_cannot_take_xdp_frames_is_left_to_the_stack(twins):
    twins.run("ethtool -K out0 gro off", far_side=True, silent=True)
    twins.check(udp(4), "stack", "slow_interface", to=hop("out0", 2))
    (gate,) = twins.status()["gates"]
    assert gate["cause"] == "its peer cannot receive XDP frames: run ethtool -K out0 gro on"
    twins.run("ethtool -K out0 gro on", far_side=True, silent=True)
    twins.check(udp(4), "xdp", to=hop("out0", 2))


def test_checksum_offload_on_a_peer_is_named(twins):
    twins.run("ethtool -K in0 tx on", far_side=True, silent=True)
    notes = [port["notes"] for port in twins.status()["ports"]]
    assert notes == [
        ["TCP and UDP from its peer lose their checksums unless you run ethtool -K in0 tx off"],
        [],
        [],
    ]


@pytest.mark.parametrize("raised_first", [True, False])
def test_jumbo_frames_are_fast(sanitizer_logs, raised_first):
    with Twins.build() as twins:
        if not raised_first:
            twins.up()
        for side in (twins.ours, twins.linux):
            for namespace in (side.router, side.wire):
                namespace.ip("link set in0 mtu 9000", "link set out0 mtu 8000")
        twins.up() if raised_first else twins.status()
        for v in (4, 6):
            for size in (64, 3000, 8000):
                twins.check(udp(v, size=size), "xdp", to=hop("out0", 2))
            twins.check(udp(v, size=8001), "stack", "too_big")
            twins.check(udp(v, size=8000, vlan=0), "xdp", to=hop("out0", 2))


def test_offload_on_veth_names_the_driver_and_does_not_downgrade(twins):
    twins.down()
    with pytest.raises(HairpinError, match="cannot offload to in0: the veth driver cannot"):
        twins.up(mode=Mode.OFFLOAD)
    assert "xdp" not in twins.ours.router.run("ip", "link", "show")
