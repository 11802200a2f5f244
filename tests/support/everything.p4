// Has every kind of P4Runtime entity. A probe's `op` chooses what it meets, and `mark` says what that did.
#include <v1model.p4>

const bit<9> CPU = 255;
enum bit<4> reason_t { ASKED = 1, COPIED = 2 }

@controller_header("packet_in") header in_t { bit<9> port; bit<3> pad; reason_t reason; }
@p4runtime_translation("", 32) type bit<9> port_t;
@controller_header("packet_out") header out_t { port_t port; bit<7> pad; }
header ethernet_t { bit<48> dst; bit<48> src; bit<16> type; }
header probe_t { bit<8> op; bit<32> addr; bit<16> index; bit<8> mark; }
struct headers_t { in_t to_cpu; out_t from_cpu; ethernet_t ethernet; probe_t probe; }
struct meta_t { bit<2> colour; }
struct learn_t { bit<48> src; bit<9> port; bool is_odd; int<8> delta; }
struct pair_t { bit<4> high; int<12> low; }
struct span_t { @match(ternary) bit<16> type; @match(exact) bit<48> src; }

parser Parse(packet_in packet, out headers_t hdr, inout meta_t meta, inout standard_metadata_t std) {
    value_set<bit<16>>(4) types;
    value_set<span_t>(4) spans;
    state start { transition select(std.ingress_port) { CPU: from_cpu; default: ethernet; } }
    state from_cpu { packet.extract(hdr.from_cpu); transition accept; }
    state ethernet {
        packet.extract(hdr.ethernet);
        transition select(hdr.ethernet.type) { 0x88b5: probe; types: probe; default: other; }
    }
    state other { transition select(hdr.ethernet.type, hdr.ethernet.src) { spans: probe; default: accept; } }
    state probe { packet.extract(hdr.probe); transition accept; }
}

control In(inout headers_t hdr, inout meta_t meta, inout standard_metadata_t std) {
    direct_counter(CounterType.packets_and_bytes) hits;
    direct_meter<bit<2>>(MeterType.packets) limit;
    @max_group_size(16) action_selector(HashAlgorithm.identity, 32, 16) uplinks;
    counter(8, CounterType.packets_and_bytes) seen;
    counter(4, CounterType.bytes) volume;
    meter(4, MeterType.bytes) policers;
    register<bit<72>>(4) wide;
    register<pair_t>(2) pairs;

    action tag(bit<8> value) { hdr.probe.mark = value; }
    action metered(bit<8> value) { limit.read(meta.colour); hdr.probe.mark = value + (bit<8>)meta.colour; }
    action rewrite(bit<48> src, bit<128> big) { hdr.ethernet.src = src; hdr.probe.mark = big[127:120]; }
    action add(bit<8> value) { hdr.probe.mark = hdr.probe.mark + value; }
    action last_resort() { hdr.probe.mark = 0xee; }

    table routes {
        key = { hdr.probe.addr: lpm; }
        actions = { metered; NoAction; }
        counters = hits;
        meters = limit;
        support_timeout = true;
    }
    table acl {
        key = { hdr.probe.addr: ternary; hdr.probe.index: range; hdr.ethernet.src: optional; }
        actions = { tag; @tableonly rewrite; @defaultonly last_resort; }
        default_action = last_resort;
    }
    table hosts {
        key = { hdr.probe.addr: exact; hdr.probe.index: selector; }
        actions = { tag; }
        implementation = uplinks;
    }
    table fixed {
        key = { hdr.probe.addr: ternary; }
        actions = { tag; }
        const entries = { 1 &&& 0xff: tag(1); 0 &&& 0: tag(2); }
        const default_action = tag(3);
    }
    table first { key = { hdr.probe.addr: exact; } actions = { add; NoAction; } size = 4; }
    table mixed { key = { hdr.probe.addr: exact; } actions = { tag; } entries = { const 1: tag(1); 2: tag(2); } }
    table second { key = { hdr.probe.addr: exact; } actions = { add; NoAction; } size = 8192; }

    apply {
        bit<32> index = (bit<32>)hdr.probe.index;
        std.egress_spec = 1;
        if (hdr.from_cpu.isValid()) {
            std.egress_spec = (bit<9>)hdr.from_cpu.port;
            hdr.from_cpu.setInvalid();
        } else if (!hdr.probe.isValid()) {
            mark_to_drop(std);
        } else {
            switch (hdr.probe.op) {
                1: { routes.apply(); }
                2: { acl.apply(); }
                3: { hosts.apply(); }
                4: { fixed.apply(); }
                5: { first.apply(); second.apply(); }
                6: { seen.count(index); volume.count(index); }
                7: { policers.execute_meter(index, hdr.probe.mark); }
                8: { bit<72> value; wide.read(value, index); hdr.probe.mark = value[71:64]; }
                9: { pair_t pair; pairs.read(pair, index); hdr.probe.mark = pair.high ++ (bit<4>)pair.low[3:0]; }
                10: { std.mcast_grp = hdr.probe.index; }
                11: { clone(CloneType.I2E, index); }
                12: { digest<learn_t>(1, { hdr.ethernet.src, std.ingress_port, index[0:0] == 1, -2 }); }
                13: { std.egress_spec = CPU; }
                14: { mixed.apply(); }
            }
        }
    }
}

control Out(inout headers_t hdr, inout meta_t meta, inout standard_metadata_t std) {
    apply {
        if (std.instance_type != 0) hdr.probe.mark = (bit<8>)std.egress_rid;
        if (std.egress_port == CPU)
            hdr.to_cpu = { std.ingress_port, 0, std.instance_type == 0 ? reason_t.ASKED : reason_t.COPIED };
    }
}

control Nothing(inout headers_t hdr, inout meta_t meta) { apply {} }
control Deparse(packet_out packet, in headers_t hdr) { apply { packet.emit(hdr); } }
V1Switch(Parse(), Nothing(), In(), Out(), Nothing(), Deparse()) main;
