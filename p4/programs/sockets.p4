// Chooses what user space sees: these packets go to an AF_XDP socket, and the rest to Linux.

#include <xdp_model.p4>
#include <transport.p4>

control Choose(inout packet_t hdr, in xdp_input imd, out xdp_output omd) {
    action to_socket() { pass_to_socket(); }

    table ports {
        key = { hdr.transport.protocol: exact; hdr.transport.ports.dst: exact @name("port"); }
        actions = { to_socket; NoAction; }
        default_action = NoAction();
    }

    apply {
        ports.apply();
        omd.output_action = xdp_action.XDP_PASS;
    }
}

xdp(PacketParser(), Choose(), PacketDeparser()) main;
