#include "cpu_port.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/if_tun.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "attachments.h"
#include "netlink/queries.h"

#define TUN_PATH "/dev/net/tun"

static int make_tap(struct ports *ports, struct port *port)
{
	struct ifreq request = { .ifr_name = "hairpin-cpu%d",
				 .ifr_flags = IFF_TAP | IFF_NO_PI | IFF_NO_CARRIER };
	int err;

	ports->tap = open(TUN_PATH, O_WRONLY | O_NONBLOCK | O_CLOEXEC);
	if (ports->tap < 0 || MAY_WAIT(ioctl(ports->tap, TUNSETIFF, &request)))
		return hp_fail(errno, "a CPU port needs a tap, from " TUN_PATH ": %s",
			       strerror(errno));
	port->ifindex = port->config.ifindex = if_nametoindex(request.ifr_name);
	err = link_set_up(port->ifindex);
	return err ? hp_fail(-err, "cannot bring %s up: %s", request.ifr_name, strerror(-err)) : 0;
}

int cpu_port_open(struct ports *ports, const struct ports_config *config)
{
	struct port *port = &ports->all[ports->count];

	if (!config->has_cpu_port)
		return 0;
	*port = (struct port){ .name = "cpu", .mode = MODE_GENERIC };
	port->config = (struct hp_port_config){
		.number = config->cpu_port,
		.is_sole_ingress = true,
		.multi_buffer = true,
		.secret = filter_new_secret(),
		.is_captured = true, /* as it costs too little here to load it again */
		.has_cpu_port = true,
		.cpu_port = config->cpu_port,
		.is_cpu_port = true,
		.packet_offset = HP_PACKET_OUT_PREFIX_BYTES,
	};
	ports->cpu = port;
	if (make_tap(ports, port) ||
	    !(port->copy = MAY_WAIT(hp_copy_load(ports->program, &port->config, NULL))))
		return -EINVAL;
	port->filter = filter_plan(port->ifindex, hp_copy_replication_fd(port->copy));
	if (filter_attach(port->ifindex, &port->filter, hp_copy_replication_fd(port->copy)) ||
	    attachment_exchange(port->ifindex, port->mode, -1, hp_copy_fd(port->copy)))
		return hp_fail(EINVAL, "cannot attach to the CPU port's tap: %s", hp_error());
	return 0;
}

void cpu_port_close(struct ports *ports)
{
	if (!ports->cpu)
		return;
	MAY_WAIT(close(ports->tap));
	hp_copy_close(ports->cpu->copy);
	ports->cpu = NULL;
}

/* Returns the packet's length. */
static int read_packet(json_t *hex, uint8_t packet[HP_LONGEST_PACKET_OUT])
{
	int length = hp_from_hex(json_string_value(hex), packet, HP_LONGEST_PACKET_OUT);

	return length > 0 ?
		       length :
		       hp_fail(EINVAL, "a packet must be from 1 to %d bytes, in lower-case hex",
			       HP_LONGEST_PACKET_OUT);
}

int cpu_port_send(const struct ports *ports, json_t *packets)
{
	uint8_t frame[HP_PACKET_OUT_PREFIX_BYTES + HP_LONGEST_PACKET_OUT] = { 0 };
	uint8_t *packet = frame + HP_PACKET_OUT_PREFIX_BYTES;
	json_t *hex;
	size_t i;

	if (!ports->cpu)
		return hp_fail(ENODEV, "the switch has no CPU port: start it with --cpu-port");
	if (!json_is_array(packets))
		return hp_fail(EINVAL, "expected a list of packets");
	json_array_foreach(packets, i, hex)
		if (read_packet(hex, packet) < 0)
			return -EINVAL;
	json_array_foreach(packets, i, hex) {
		size_t size = HP_PACKET_OUT_PREFIX_BYTES + read_packet(hex, packet);

		if (MAY_WAIT(write(ports->tap, frame, size)) < 0)
			return hp_fail(errno, "the CPU port's tap took only %zu of the packets: %s",
				       i, strerror(errno));
	}
	return 0;
}
