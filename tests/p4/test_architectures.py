"""v1model and its externs, and the eBPF filter."""

import zlib

import pytest
from scapy.utils import checksum
from support.commands import hairpin
from support.programs import v1model

from hairpin import CompileError


def test_ingress_chooses_the_port_and_either_half_may_drop(load):
    ingress = "std.egress_spec = (bit<9>)hdr.h.a; if (hdr.h.b == 1) mark_to_drop(std);"
    egress = "if (hdr.h.b == 2) mark_to_drop(std); hdr.h = { (bit<8>)std.ingress_port, (bit<8>)std.egress_port };"
    loaded = load(v1model(ingress, egress=egress))
    results = [loaded.run(bytes(each), port=3) for each in ([5, 0], [3, 0], [5, 1], [5, 2])]
    assert [(each.outcome, each.port) for each in results] == [
        ("redirect", 5), ("tx", 3), ("drop", None), ("drop", None)
    ]  # fmt: skip
    assert results[0].packet == bytes([3, 5])


def test_a_parser_error_reaches_ingress_with_the_packet_whole(load):
    loaded = load(v1model("if (std.parser_error == error.PacketTooShort) std.egress_spec = 9;"))
    assert (loaded.run(b"x").port, loaded.run(b"x").packet, loaded.run(b"xy").port) == (9, b"x", 0)


def test_registers_last_and_counters_count_dropped_packets(load):
    loaded = load(
        v1model(
            "bit<72> old; seen.read(old, (bit<32>)hdr.h.at); seen.write((bit<32>)hdr.h.at, hdr.h.value);"
            "hdr.h.value = old; sizes.count(1); if (hdr.h.at == 3) mark_to_drop(std);",
            fields="bit<8> at; bit<72> value;",
            locals="register<bit<72>>(2) seen; counter(2, CounterType.packets_and_bytes) sizes;",
        )
    )
    packets = [
        b"\x01123456789",
        b"\x00abcdefghi",
        b"\x01abcdefghi",
        b"\x02abcdefghi",
        b"\x02abcdefghi",
    ]
    assert [loaded.run(each).packet[1:] for each in packets] == [bytes(9)] * 2 + [b"123456789"] + [
        bytes(9)
    ] * 2
    loaded.run(b"\x03" + bytes(20))
    assert (loaded.counter("sizes.packets", 1), loaded.counter("sizes.bytes", 1)) == (6, 71)


@pytest.mark.parametrize(
    ("algorithm", "expected"),
    [
        ("crc32", zlib.crc32(b"123456789")),
        ("crc16", 0xBB3D),  # the check value of CRC-16/ARC
        ("csum16", checksum(b"123456789")),
        ("xor16", 0x3132 ^ 0x3334 ^ 0x3536 ^ 0x3738 ^ 0x3900),
        ("identity", int.from_bytes(b"12345678") % (1 << 32)),
    ],
)
def test_hashes(algorithm, expected, load):
    calls = (
        f"hash(hdr.h.{field}, HashAlgorithm.{algorithm}, 32w{base}, {{ hdr.h.a, hdr.h.b }}, 33w{limit});"
        for field, base, limit in (("whole", 0, 1 << 32), ("bounded", 100, 8))
    )
    loaded = load(
        v1model("".join(calls), fields="bit<12> a; bit<60> b; bit<32> whole; bit<8> bounded;")
    )
    assert loaded.run(b"123456789" + bytes(5)).packet[9:] == expected.to_bytes(4) + bytes(
        [100 + expected % 8]
    )


def test_checksums_are_verified_and_updated(load):
    arguments = "(true, { hdr.h.a }, hdr.h.sum, HashAlgorithm.csum16);"
    loaded = load(
        v1model(
            "std.egress_spec = (bit<9>)std.checksum_error; hdr.h.a = hdr.h.a + 1;",
            fields="bit<32> a; bit<16> sum;",
            verify=f"verify_checksum{arguments}",
            update=f"update_checksum{arguments}",
        )
    )
    right, wrong = (loaded.run(b"abcd" + (checksum(b"abcd") + off).to_bytes(2)) for off in (0, 1))
    assert (right.port, wrong.port, right.packet) == (0, 1, b"abce" + checksum(b"abce").to_bytes(2))


def test_random_covers_its_range(load):
    loaded = load(v1model("random(hdr.h.a, 8w5, 8w7);"))
    assert {loaded.run(bytes(2)).packet[0] for _ in range(200)} == {5, 6, 7}


def test_what_xdp_cannot_do_is_never_silent(p4_file, load, tmp_path):
    path = p4_file(v1model("hdr.h.a = (bit<8>)std.deq_timedelta;"))
    result = hairpin("compile", path, "-o", tmp_path)
    assert result.returncode == 0
    assert (
        f"{path}:11:27: warning: egress runs before a port's queue, so deq_timedelta is always 0"
        in result.stderr
    )
    with pytest.raises(CompileError, match="does not support the extern mine"):
        load("extern void mine();\n" + v1model("mine();"))


def test_the_filter_passes_what_it_accepts_as_it_came(load):
    loaded = load("""
        #include <ebpf_model.p4>
        header h_t { bit<8> a; }
        struct headers_t { h_t h; }
        parser P(packet_in packet, out headers_t hdr) { state start { packet.extract(hdr.h); transition accept; } }
        control F(inout headers_t hdr, out bool accept) { apply { accept = hdr.h.a == 1; hdr.h.a = 7; } }
        ebpfFilter(P(), F()) main;""")
    assert (loaded.run(b"\x01").packet, loaded.run(b"\x01").outcome) == (b"\x01", "pass")
    assert loaded.run(b"\x02").outcome == "drop"
