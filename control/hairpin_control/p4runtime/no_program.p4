// What a switch runs until a controller gives it a program. It drops every packet.
#include <v1model.p4>

struct none_t {}

parser Parse(packet_in packet, out none_t hdr, inout none_t meta, inout standard_metadata_t std) {
    state start { transition accept; }
}
control Drop(inout none_t hdr, inout none_t meta, inout standard_metadata_t std) {
    apply { mark_to_drop(std); }
}
control Nothing(inout none_t hdr, inout none_t meta) { apply {} }
control Deparse(packet_out packet, in none_t hdr) { apply {} }

V1Switch(Parse(), Nothing(), Drop(), Drop(), Nothing(), Deparse()) main;
