"""Narrow gates and rp_filter between VLANs, in front of which stands the virtual card."""

from support.card_router import warm
from support.twins import address, mac, udp


def test_the_card_leaves_checked_vlans_to_the_host(router):
    def between(source, destination, **fields):
        fields = {"src": address(4, source, 2), **fields}
        return udp(4, address(4, destination, 2), vlan=source, **fields)

    warm(router, between(10, 20), between(10, 21), between(20, 21))
    chain = "chain c { type filter hook forward priority 0; iif v10 oif v20 drop; }"
    router.run(f"nft 'table ip t {{ {chain}; }}'")
    router.check(between(10, 20), "stack", "firewall", to=None)
    router.check(between(10, 21), "xdp", to=("in0", mac(21, 2)))
    warm(router, between(20, 21))

    router.sysctl("ipv4/conf/v20/rp_filter", 1)
    router.check(between(20, 21, src=address(4, 10, 2)), "stack", "rp_filter", to=None)
    router.check(between(20, 21), "xdp", to=("in0", mac(21, 2)))
