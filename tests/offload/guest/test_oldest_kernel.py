"""Under Linux 6.1, whose verifier knows less than later ones."""

from pathlib import Path

from support import nat
from support.plain_veths import check_tcp_and_udp, plain_lab
from support.twins import Twins, address, hop, mac, udp

from hairpin import running
from hairpin_daemon.client import Mode
from hairpin_p4.files import installed
from hairpin_traffic.sockets import packet_socket, receive_frame


def test_the_router_routes(twins):
    twins.ip("link add link out0 name v20 up type vlan id 20")
    twins.configure("v20", 20)
    for v in (4, 6):
        twins.check(udp(v), "xdp", "redirect", to=hop("out0", 2))
        twins.check(udp(v, address(v, 20, 2)), "xdp", to=("out0", mac(20, 2)))
        tagged = udp(v, address(v, "in0", 2), address(v, 20, 2), into="out0", vlan=20)
        twins.check(tagged, "xdp", to=hop("in0", 2), into="out0")
    twins.check(udp(4, ttl=1), "stack", to=hop("in0", 2))


def test_a_gate_is_narrow_and_rp_filter_is_fast(twins):
    chain = "chain c { type filter hook forward priority 0; ip saddr 10.0.0.0/8 drop; }"
    twins.run(f"nft 'table ip t {{ {chain}; }}'")
    twins.sysctl("ipv4/conf/in0/rp_filter", 2)
    twins.check(udp(4, src="10.0.0.1"), "stack", "firewall", to=None)
    twins.check(udp(4), "xdp")


def test_each_shipped_program_attaches():
    with Twins.build() as twins:
        for path in installed("programs").glob("*.p4"):
            (port,) = twins.up(["in0"], program=path)["ports"]
            assert port["mode"] == "native", path


def test_the_balancer_attaches_with_a_table_of_connections():
    with Twins.build() as twins:
        for _ in range(2):
            status = twins.up(["in0"], program=Path(__file__).with_name("remembering.p4"))
            assert (status["ports"][0]["mode"], status["not_kept"]) == ("native", [])


def test_linuxs_errors_pass_through_the_nat():
    with nat.nat_lab() as lab:
        nat.start(lab)
        for way in ("out", "in"):
            nat.check_each_error(lab, way)


def test_the_router_on_untouched_veths():
    check_tcp_and_udp("router", "redirect")


def test_a_switch_on_untouched_veths():
    check_tcp_and_udp(Path(__file__).with_name("crossover.p4"), "redirect")


def test_a_switch_makes_copies():
    for mode in (Mode.NATIVE, Mode.GENERIC):
        with plain_lab(is_routed=False) as lab:
            lab.set_mtu(9000)
            lab.up(program=Path(__file__).with_name("hub.p4"), mode=mode)
            with lab.router.entered():
                running().set_multicast_group(1, [0, 1])
                running().set_clone_session(1, port=1, max_length=64)
            with packet_socket(lab.right, "eth0") as tap, lab.datagrams() as arrives:
                for size in (100, 8000):
                    assert arrives(size)
                    clone, whole = receive_frame(tap), receive_frame(tap)
                    assert clone == whole[:64]
            assert lab.counters() == {("xdp", "multicast"): 2}
            lab.down()
            assert "clsact" not in lab.router.run("tc", "qdisc")


def test_what_an_old_kernel_cannot_redirect_is_left_to_it():
    """It does not say which drivers take XDP frames, and redirects none that spans buffers."""
    with plain_lab(is_routed=True) as lab, lab.datagrams() as arrives:
        lab.set_mtu(9000)
        lab.up()
        assert arrives(100)
        assert arrives(8000)
        assert lab.counters() == {("xdp", "redirect"): 1, ("stack", "slow_interface"): 1}

        lab.down()
        lab.router.ip(
            "address flush dev out0",
            f"link add over link out0 address {mac(2, 1)[:-1]}9 up type macvlan",
            f"address add {address(4, 2, 1)}/24 dev over",
            f"neighbour add {address(4, 2, 2)} lladdr {mac(2, 2)} dev over",
        )
        lab.settle()
        lab.up(["in0", "over"])
        assert arrives(100)
        assert lab.counters() == {("stack", "slow_interface"): 1}
