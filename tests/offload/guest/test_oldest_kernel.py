"""Under Linux 6.1, whose verifier knows less than later ones."""

from support.twins import Twins, address, hop, mac, udp

from hairpin_p4.files import installed


def test_the_router_routes(twins):
    twins.ip("link add link out0 name v20 up type vlan id 20")
    twins.configure("v20", 20)
    for v in (4, 6):
        twins.check(udp(v), "xdp", "redirect", to=hop("out0", 2))
        twins.check(udp(v, address(v, 20, 2)), "xdp", to=("out0", mac(20, 2)))
        tagged = udp(v, address(v, "in0", 2), address(v, 20, 2), into="out0", vlan=20)
        twins.check(tagged, "xdp", to=hop("in0", 2), into="out0")
    twins.check(udp(4, ttl=1), "stack", to=hop("in0", 2))


def test_each_shipped_program_attaches():
    with Twins.build() as twins:
        for path in installed("programs").glob("*.p4"):
            (port,) = twins.up(["in0"], program=path)["ports"]
            assert port["mode"] == "native", path
