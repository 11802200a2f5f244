#include <v1model.p4>

header ethernet_t { bit<48> dst; bit<48> src; bit<16> ether_type; }
header probe_t { bit<32> address; bit<16> port; bit<8> mark; }
struct headers_t { ethernet_t ethernet; probe_t probe; }
struct metadata_t {}

parser Parse(packet_in packet, out headers_t hdr, inout metadata_t meta, inout standard_metadata_t standard) {
    value_set<bit<16>>(4) others;
    state start {
        packet.extract(hdr.ethernet);
        transition select(hdr.ethernet.ether_type) { 0x88b5: probe; others: probe; default: accept; }
    }
    state probe { packet.extract(hdr.probe); transition accept; }
}

control In(inout headers_t hdr, inout metadata_t meta, inout standard_metadata_t standard) {
    counter(4, CounterType.packets_and_bytes) seen;
    counter(4, CounterType.bytes) volume;
    direct_counter(CounterType.packets_and_bytes) hits;
    register<bit<16>>(4) last_port;
    meter(4, MeterType.packets) limits;
    direct_meter<bit<2>>(MeterType.packets) policers;
    action_selector(HashAlgorithm.crc16, 16, 8) marks;
    bit<2> colour;

    action drop() { mark_to_drop(standard); }
    action forward(bit<9> port, bit<48> mac) { standard.egress_spec = port; hdr.ethernet.dst = mac; }
    action spread(bit<16> group) { standard.mcast_grp = group; }
    action mirror() { policers.read(colour); clone(CloneType.I2E, 5); }
    action mark(bit<8> value) { hdr.probe.mark = value; }

    table routes {
        key = { hdr.probe.address: lpm; }
        actions = { forward; spread; drop; }
        default_action = drop;
        counters = hits;
        size = 4;
    }
    table rules {
        key = { hdr.probe.address: ternary; hdr.probe.port: range; }
        actions = { mirror; }
        meters = policers;
        support_timeout = true;
    }
    table marking {
        key = { hdr.probe.mark: exact; hdr.probe.port: selector; }
        actions = { mark; }
        implementation = marks;
    }

    apply {
        if (!hdr.probe.isValid()) { drop(); return; }
        log_msg("port {}", { hdr.probe.port });
        seen.count(1);
        volume.count(1);
        last_port.write(2, hdr.probe.port);
        limits.execute_meter(0, colour);
        routes.apply();
        rules.apply();
        marking.apply();
    }
}

control Out(inout headers_t hdr, inout metadata_t meta, inout standard_metadata_t standard) { apply {} }
control Deparse(packet_out packet, in headers_t hdr) { apply { packet.emit(hdr); } }
control None(inout headers_t hdr, inout metadata_t meta) { apply {} }
V1Switch(Parse(), None(), In(), Out(), None(), Deparse()) main;
