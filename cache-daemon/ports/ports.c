#include "ports.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#include "attachments.h"
#include "cpu_port.h"
#include "lib/log.h"
#include "netlink/queries.h"
#include "netlink/socket.h"
#include "reach.h"
#include "shaping.h"

#define CPU_QUEUE_PACKETS 2048

struct port *ports_find(const struct ports *ports, uint32_t ifindex)
{
	for (size_t i = 0; ports && i < ports->count; i++)
		if (ports->all[i].ifindex == ifindex)
			return (struct port *)&ports->all[i];
	return NULL;
}

bool ports_any_native(const struct ports *ports)
{
	for (size_t i = 0; i < ports->count; i++)
		if (ports->all[i].mode == MODE_NATIVE)
			return true;
	return false;
}

static int identify(struct ports *ports, struct port *port, const char *name)
{
	struct ethtool_drvinfo info;
	struct link_message link;
	struct device device;

	if (!query_link(if_nametoindex(name), &link) ||
	    !device_open(&device, OWN_NAMESPACE, link.ifindex))
		return hp_fail(ENODEV, "there is no interface %s in this network namespace", name);
	info = device_driver(&device);
	device_close(&device);
	if (ports_find(ports, link.ifindex))
		return hp_fail(EINVAL, "%s is named twice", name);
	if (!link.is_ethernet)
		return hp_fail(EINVAL, "%s is not an Ethernet interface", name);
	if (link.is_vlan)
		return hp_fail(EINVAL, "%s is a VLAN: name its port, and all its VLANs are routed",
			       name);
	memcpy(port->name, link.name, sizeof(port->name));
	memcpy(port->driver, info.driver, sizeof(port->driver));
	port->is_virtual = port_is_nfp(port) && !strcmp(info.fw_version, "virtual");
	port->ifindex = link.ifindex;
	port->config = (struct hp_port_config){
		.ifindex = link.ifindex,
		.number = link.ifindex,
		.is_sole_ingress = strcmp(link.kind, "bond") != 0,
		.is_veth = !strcmp(link.kind, "veth"),
		.multi_buffer = link.mtu > ETH_DATA_LEN,
		.secret = filter_new_secret(),
		.is_captured = ports->snap_length > 0,
	};
	return 0;
}

static int mark_trusted(struct ports *ports, const struct ports_config *config)
{
	json_t *name;
	size_t i;

	json_array_foreach(config->trusted, i, name) {
		const char *text = json_string_value(name) ?: "";
		struct port *port = ports_find(ports, if_nametoindex(text));

		if (!port)
			return hp_fail(EINVAL, "--trust %s names none of the ports", text);
		port->is_trusted = true;
	}
	return 0;
}

/* Make a copy known to all that must know it, before it sees a packet. */
static void enter_copy(struct ports *ports, const struct port *port, const struct hp_copy *copy)
{
	limits_write(copy, &port->limits);
	monitor_add_copy(ports->monitor, port_position(ports, port), copy);
}

static bool is_online(int cpu)
{
	char path[64];

	snprintf(path, sizeof(path), "/sys/devices/system/cpu/cpu%d/topology", cpu);
	return !access(path, F_OK);
}

/* Each entry starts a kernel thread. A CPU that is offline gets none, and is passed nothing. */
static void open_cpus(const struct hp_program *program)
{
	int map = hp_program_map(program, "hp_cpus");

	for (int cpu = 0; map >= 0 && cpu < libbpf_num_possible_cpus(); cpu++)
		if (is_online(cpu))
			bpf_map_update_elem(map, &cpu, &(__u32){ CPU_QUEUE_PACKETS }, 0);
}

static void set_snap_length(struct ports *ports, uint32_t snap_length)
{
	ports->snap_length = snap_length;
	bpf_map_update_elem(hp_program_map(ports->program, "hp_snap_length"), &(uint32_t){ 0 },
			    &snap_length, BPF_ANY);
}

int ports_open(struct ports *ports, const struct ports_config *config,
	       const struct hp_program *program, struct journal *journal, const char *attachments)
{
	enum mode mode = config->mode == MODE_OFFLOAD ? MODE_AUTO : config->mode;

	ports->program = program;
	ports->journal = journal;
	ports->attachments = attachments;
	ports->are_of_a_switch = config->numbers;
	open_cpus(program);
	set_snap_length(ports, config->snap_length);
	while (ports->count < config->port_count) {
		struct port *port = &ports->all[ports->count];

		*port = (struct port){ .mode = mode };
		if (identify(ports, port, config->ports[ports->count++]))
			return -EINVAL;
		if (config->numbers) {
			port->config.number = json_integer_value(
				json_array_get(config->numbers, ports->count - 1));
			port->config.is_sole_ingress = true;
			port->config.has_cpu_port = config->has_cpu_port;
			port->config.cpu_port = config->cpu_port;
		}
	}
	if (mark_trusted(ports, config) || !(ports->monitor = monitor_start(program)))
		return -EINVAL;
	shaping_survey(ports);
	for_each_port(port, ports) {
		port->copy = MAY_WAIT(hp_copy_load(program, &port->config, NULL));
		if (!port->copy || shaping_publish(ports, port))
			return -EINVAL;
		enter_copy(ports, port, port->copy);
	}
	return cpu_port_open(ports, config);
}

void ports_close(struct ports *ports)
{
	for_each_port(port, ports) {
		hp_copy_close(port->copy);
		hp_copy_close(port->probe);
	}
	cpu_port_close(ports);
	ports->count = 0;
	monitor_stop(ports->monitor);
}

static void write_limits(struct ports *ports)
{
	for_each_port(port, ports) {
		struct hp_limits limits = limits_of(ports, port);

		if (memcmp(&limits, &port->limits, sizeof(limits)))
			limits_write(port->copy, &limits);
		port->limits = limits;
	}
}

void ports_prepare(struct ports *ports)
{
	for_each_port(port, ports) {
		if_indextoname(port->ifindex, port->name);
		port->abilities = abilities_establish(ports, port);
	}
	write_limits(ports);
}

/* For a change of the port's `config`. The earlier copy's filter goes on serving the new one. */
static int reload(struct ports *ports, struct port *port)
{
	json_t *earlier = attachments_read(ports->attachments);
	struct hp_copy *old = port->copy, *unused;
	struct hp_copy *new = MAY_WAIT(hp_copy_load(ports->program, &port->config, old));
	int err = -EINVAL;

	if (new) {
		port->copy = new;
		enter_copy(ports, port, new);
		err = attachments_write(ports->attachments, ports, earlier) ?:
			      attachment_exchange(port->ifindex, port->mode, hp_copy_fd(old),
						  hp_copy_fd(new));
		port->copy = err ? old : new;
		unused = err ? new : old;
		monitor_remove_copy(ports->monitor, unused);
		hp_copy_close(unused);
		attachments_write(ports->attachments, ports, NULL);
	}
	json_decref(earlier);
	return err;
}

static void allow_buffers(struct ports *ports, struct port *port)
{
	port->config.multi_buffer = true;
	write_limits(ports);
	if (reload(ports, port))
		log_error("cannot reload the program on %s for its larger MTU: %s", port->name,
			  hp_error());
}

int ports_capture(struct ports *ports, uint32_t snap_length)
{
	bool is_captured = snap_length > 0;
	int err = 0;

	set_snap_length(ports, snap_length);
	for_each_port(port, ports) {
		if (port->config.is_captured == is_captured || !port->is_attached)
			continue;
		port->config.is_captured = is_captured;
		if (reload(ports, port)) {
			port->config.is_captured = !is_captured;
			err = hp_fail(EINVAL, "cannot reload the program on %s: %s", port->name,
				      hp_error());
		}
	}
	return err;
}

/* A port may have become shaped, and deleting a port's clsact qdisc takes our filter with it. */
static int provide_filter(struct ports *ports, struct port *port)
{
	json_t *earlier;
	int err;

	if (!shaping_needs_filters(ports) || filter_is_attached(port->ifindex, &port->filter))
		return 0;
	earlier = attachments_read(ports->attachments);
	log_info("adding the tc filter to %s", port->name);
	err = attachments_add_filter(ports, port, earlier);
	if (err)
		log_error("%s", hp_error());
	attachments_write(ports->attachments, ports, NULL);
	json_decref(earlier);
	return err;
}

/* Without a filter, packets had better bypass a qdisc than be lost. */
static void follow_qdiscs(struct ports *ports)
{
	bool lacks_filter = false;

	shaping_survey(ports);
	for_each_port(port, ports)
		lacks_filter |= port->is_attached && provide_filter(ports, port);
	for_each_port(port, ports) {
		port->is_shaped &= !lacks_filter;
		shaping_publish(ports, port);
	}
	write_limits(ports);
}

void ports_refresh(struct ports *ports)
{
	journal_begin_round(ports->journal);
	ports_prepare(ports);
	journal_end_round(ports->journal);
	for_each_port(port, ports) {
		/* Unlike a BPF link, netlink lets root take a program off. */
		port->is_attached = port->abilities.program == hp_copy_id(port->copy);
		if (port->is_attached && port->abilities.mtu > ETH_DATA_LEN &&
		    !port->config.multi_buffer)
			allow_buffers(ports, port);
	}
	follow_qdiscs(ports);
}

/* Losses are read second, so that a packet that is lost meanwhile is not counted as sent. */
void port_outcomes(const struct ports *ports, const struct port *port,
		   uint64_t outcomes[HP_OUTCOMES])
{
	hp_copy_outcomes(port->copy, outcomes);
	monitor_correct(ports->monitor, port_position(ports, port), outcomes);
}

uint64_t ports_helper_packets(struct ports *ports)
{
	uint64_t outcomes[HP_OUTCOMES], sum = 0;

	for_each_port(port, ports) {
		hp_copy_outcomes(port->copy, outcomes);
		for (int reason = 0; reason < HP_REASONS; reason++)
			sum += outcomes[HP_OUTCOME_FIB + reason];
	}
	return sum;
}
