"""The user's p4c, as a front end and as a back end."""

import random
import socket
import subprocess

import pytest
from support.commands import hairpin as command
from support.peers import needs_p4c
from support.programs import program
from support.twins import mac, udp

import hairpin
from hairpin_control.entries import number
from hairpin_offload.prefixes import read_prefixes
from hairpin_p4.files import installed
from hairpin_traffic.workloads.static_routes import write_routes

SHIPPED = sorted(installed("programs").glob("*.p4"))

GENERIC = program(
    "pair_t<bit<8>> pair = { hdr.h.a, ... }; hdr.h.b = first(pair.one, pair.other); t.apply();",
    top="struct pair_t<T> { T one; T other; } T first<T>(in T x, in T y) { return x; }",
    locals="action set(bit<8> d) { hdr.h.d = d; } table t { key = { hdr.h.c: exact; } actions = { set; } }",
)

LAYOUTS = program(
    "mixed.apply(); fixed.apply(); seen.increment(1);",
    fields="bit<8> a; bit<48> b; bit<4> c; bit<12> d; bit<16> e; bit<64> f;",
    locals="""CounterArray(2, false) seen;
    action set(bit<8> a, bit<64> f, bit<16> e) { hdr.h.a = a; hdr.h.f = f; hdr.h.e = e; }
    action mark(bit<4> c) { hdr.h.c = c; }
    table mixed {
        key = { hdr.h.a: exact; hdr.h.b: exact; hdr.h.d: lpm; } actions = { NoAction; mark; set; }
        default_action = set(1, 2, 3); implementation = hash_table(64);
    }
    table fixed {
        key = { hdr.h.e: exact; } actions = { mark; } implementation = hash_table(4);
        const entries = { 3: mark(9); }
    }""",
).replace("#include <hairpin.p4>", "")


@pytest.mark.parametrize("option", ["--frontend=p4c", "--backend=p4c-ebpf"])
def test_a_missing_p4c_is_named(option, tmp_path, monkeypatch):
    monkeypatch.setattr("shutil.which", lambda tool: None if tool.startswith("p4") else tool)
    with pytest.raises(hairpin.HairpinError, match="not on PATH: it is part of p4c, at https://"):
        hairpin.compile_program("subset_router", tmp_path, **dict([option[2:].split("=")]))


@needs_p4c
@pytest.mark.parametrize(
    "path", [*SHIPPED, "v1model.p4"], ids=lambda path: getattr(path, "name", path)
)
def test_shipped_files_are_valid_for_p4c(path):
    folders = ["-I", installed("include"), "-I", installed("programs")]
    result = subprocess.run(
        ["p4test", *folders, installed("include") / path], capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr


@needs_p4c
def test_the_balancers_table_of_connections_is_valid_for_p4c():
    command = ["p4test", "-I", installed("include"), "-DCONNECTIONS=1024"]
    result = subprocess.run([*command, installed("programs/balancer.p4")], capture_output=True)
    assert result.returncode == 0, result.stderr


@needs_p4c
def test_both_front_ends_read_a_generic_program(p4_file, tmp_path):
    # Its folder's name would do harm in p4c's shell.
    (tmp_path / "a $(exit) 'b\"").mkdir()
    path = p4_file(GENERIC, "a $(exit) 'b\"/generic.p4")
    stf = p4_file(
        "add C.t hdr.h.c:3 C.set(d:9)\npacket 0 01020304\nexpect 0 01010309 $", "test.stf"
    )
    assert command("test", path, stf).stdout == "passed; packets sent: 1\n"
    assert command("test", path, stf, "--frontend", "p4c").stdout == "passed; packets sent: 1\n"
    assert command("test", "router", "--frontend", "p4c").returncode == 0


@needs_p4c
def test_p4cs_refusal_names_the_users_file(p4_file, tmp_path):
    with pytest.raises(hairpin.HairpinError, match=rf"{tmp_path}/test.p4\(11\).*nothing"):
        hairpin.compile_program(p4_file(program("nothing();")), tmp_path, frontend="p4c")


@needs_p4c
def test_both_back_ends_give_the_same_bytes(p4_file):
    rng, path = random.Random(1), p4_file(LAYOUTS)
    with hairpin.load(path) as own, hairpin.load(path, backend="p4c-ebpf") as theirs:
        for step in range(60):
            length = rng.choice([0, 3, 8, 12])
            keys = {
                "a": rng.randrange(2),
                "b": rng.randrange(2) << 40,
                "d": (rng.getrandbits(length) << 12 - length, length),
            }
            action = rng.choice(
                [
                    ("NoAction", {}),
                    ("mark", {"c": 5}),
                    ("set", {"a": step, "f": rng.getrandbits(64), "e": step % 4}),
                ]
            )
            for each in (own, theirs):
                each.add("mixed", keys, *action)
                if step % 3 == 2:
                    each.remove("mixed", keys)
            for _ in range(20):
                packet = bytes([rng.randrange(2), rng.randrange(2), 0, 0, 0, 0, 0]) + rng.randbytes(
                    20
                )
                assert theirs.run(packet) == own.run(packet)
        assert theirs.counter("seen", 1) == 1200


@needs_p4c
def test_the_subset_routers_own_test():
    assert command("test", "subset_router", "--backend", "p4c-ebpf").returncode == 0


@pytest.mark.parametrize("backend", ["hairpin", pytest.param("p4c-ebpf", marks=needs_p4c)])
def test_the_subset_router_forwards_between_vlans_of_one_port(backend, twins, p4_file):
    router = twins.ours.router
    assert (
        command(
            "up", "in0", "--program", "subset_router", "--backend", backend, inside=router
        ).returncode
        == 0
    )
    routes = read_prefixes(p4_file("203.0.113.0/24\n203.0.113.128/25\n2001:db8:7::/48\n", "routes"))
    with router.entered():
        port = socket.if_nametoindex("in0")
        shared = {"src_mac": number(mac("in0", 1)), "port": port}
        hops = [shared | {"dst_mac": number(mac("in0", at)), "vlan": 10 * at} for at in (3, 4)]
        write_routes({4: "routes4", 6: "routes6"}, routes, "forward", hops)
    for version, destination, host in (
        (4, "203.0.113.1", 3),
        (4, "203.0.113.200", 4),
        (6, "2001:db8:7::1", 3),
    ):
        expected = udp(
            version, destination, vlan=10 * host, **{"ttl" if version == 4 else "hlim": 63}
        )
        expected.dst, expected.src = mac("in0", host), mac("in0", 1)
        (output,) = twins.ours.exchange(bytes(udp(version, destination, vlan=20)), "in0")
        assert (output.interface, output.data) == ("in0", bytes(expected))
