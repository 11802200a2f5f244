"""The Ethernet switch that the benchmarks of BMv2's workflow run."""

from pathlib import Path

_PROGRAM = """\
#include <v1model.p4>
header ethernet_t {{ bit<48> dst; bit<48> src; bit<16> ether_type; }}
struct headers_t {{ ethernet_t ethernet; }}
struct metadata_t {{}}
struct new_source_t {{ bit<48> mac; bit<9> port; }}
parser Parse(packet_in packet, out headers_t hdr, inout metadata_t meta,
             inout standard_metadata_t standard) {{
    state start {{ packet.extract(hdr.ethernet); transition accept; }}
}}
control Switch(inout headers_t hdr, inout metadata_t meta, inout standard_metadata_t standard) {{
    action learn() {{ digest<new_source_t>(1, {{ hdr.ethernet.src, standard.ingress_port }}); }}
    action forward(bit<9> port) {{ standard.egress_spec = port; }}
    action flood() {{ standard.mcast_grp = 1; }}
    table sources {{
        key = {{ hdr.ethernet.src: exact; }}
        actions = {{ learn; NoAction; }} default_action = learn;
    }}
    table destinations {{
        key = {{ hdr.ethernet.dst: exact; }}
        actions = {{ forward; flood; }} default_action = flood; size = {size};
    }}
    apply {{ sources.apply(); destinations.apply(); }}
}}
control Prune(inout headers_t hdr, inout metadata_t meta, inout standard_metadata_t standard) {{
    apply {{ if (standard.egress_port == standard.ingress_port) mark_to_drop(standard); }}
}}
control Deparse(packet_out packet, in headers_t hdr) {{ apply {{ packet.emit(hdr); }} }}
control NoChecksums(inout headers_t hdr, inout metadata_t meta) {{ apply {{}} }}
V1Switch(Parse(), NoChecksums(), Switch(), Prune(), NoChecksums(), Deparse()) main;
"""


def l2_switch(folder: Path, size: int) -> Path:
    """Write the program, with room for so many destinations."""
    (path := folder / "l2_switch.p4").write_text(_PROGRAM.format(size=size))
    return path
