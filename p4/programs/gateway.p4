// The router, behind Linux's NAT and firewall.
//
// Linux sees the first packets of each flow, and decides. hairpind then copies the flow from
// conntrack, and its later packets are translated and routed here, in the order that Linux has.
// A packet that belongs to no such flow meets the router's gates as usual.

#define ROUTER_WITHOUT_MAIN
#include <router.p4>
#include <flows.p4>

struct gateway_headers_t {
    headers_t frame;
    segment_t segment;
}

@reject_to_stack
parser GatewayParser(packet_in packet, out gateway_headers_t hdr) {
    state start {
        FrameParser.apply(packet, hdr.frame);
        SegmentParser.apply(packet, hdr.frame, hdr.segment);
        transition accept;
    }
}

control Gateway(inout gateway_headers_t hdr, in xdp_input imd, out xdp_output omd) {
    EnterFlow() enter;
    Router() router;
    LeaveFlow() leave;

    apply {
        translation_t flow;
        enter.apply(hdr.frame, hdr.segment, flow);
        router.apply(hdr.frame, imd, omd);
        leave.apply(hdr.frame, hdr.segment, flow, omd.output_port);
    }
}

control GatewayDeparser(in gateway_headers_t hdr, packet_out packet) {
    apply {
        RouterDeparser.apply(hdr.frame, packet);
        packet.emit(hdr.segment);
    }
}

// A program that builds on the gateway defines this, includes <gateway.p4> and has its own main.
#ifndef GATEWAY_WITHOUT_MAIN
xdp(GatewayParser(), Gateway(), GatewayDeparser()) main;
#endif
