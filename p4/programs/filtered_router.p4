// The filter in front of the router, in one program.

#define FILTER_WITHOUT_MAIN
#define ROUTER_WITHOUT_MAIN
#include <filter.p4>
#include <router.p4>

control FilteredRouter(inout packet_t hdr, in xdp_input imd, out xdp_output omd) {
    Filter() filter;
    Router() router;

    apply {
        bool allowed;
        filter.apply(hdr.frame, hdr.transport, allowed);
        if (allowed) {
            commit();  // the rule's count, even if the router leaves the packet to Linux
            router.apply(hdr.frame, imd, omd);
        } else {
            omd.output_action = xdp_action.XDP_DROP;
        }
    }
}

xdp(PacketParser(), FilteredRouter(), PacketDeparser()) main;
