#include "ports.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <linux/if_link.h>
#include <net/if_arp.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "log.h"

#define CPU_QUEUE_PACKETS 2048

struct port *ports_find(const struct ports *ports, uint32_t ifindex)
{
	for (size_t i = 0; ports && i < ports->count; i++)
		if (ports->all[i].ifindex == ifindex)
			return (struct port *)&ports->all[i];
	return NULL;
}

static struct ifreq ask_interface(const char *name, unsigned long question)
{
	int any = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	struct ifreq request = { 0 };

	snprintf(request.ifr_name, sizeof(request.ifr_name), "%s", name);
	ioctl(any, question, &request);
	close(any);
	return request;
}

static int identify(struct ports *ports, struct port *port, const char *name)
{
	uint32_t ifindex = if_nametoindex(name);

	if (!ifindex || !if_indextoname(ifindex, port->name))
		return hp_fail(ENODEV, "there is no interface %s in this network namespace", name);
	if (ports_find(ports, ifindex))
		return hp_fail(EINVAL, "%s is named twice", name);
	if (ask_interface(port->name, SIOCGIFHWADDR).ifr_hwaddr.sa_family != ARPHRD_ETHER)
		return hp_fail(EINVAL, "%s is not an Ethernet interface", name);
	port->is_virtual = interface_driver(port->name, port->driver);
	if (!strncmp(port->driver, "802.1Q", 6))
		return hp_fail(EINVAL, "%s is a VLAN: name its port, and all its VLANs are routed",
			       name);
	port->ifindex = ifindex;
	port->config = (struct hp_port_config){
		.ifindex = ifindex,
		.number = ifindex,
		.is_bond = !strcmp(port->driver, "bonding"),
		/* That driver claims to redirect, and then drops the packet. */
		.is_isolated = port_is_nfp(port) && port->mode != MODE_GENERIC,
		/* The card reads its samples from this very copy, which must not be reloaded. */
		.multi_buffer = port_is_nfp(port) ||
				ask_interface(port->name, SIOCGIFMTU).ifr_mtu > ETH_DATA_LEN,
	};
	return 0;
}

static bool multicasts(const struct port *port)
{
	return hp_copy_replica_fd(port->copy) >= 0;
}

static int add_to_maps(const struct hp_program *program, const struct port *port)
{
	struct bpf_devmap_val replica = { port->ifindex, { hp_copy_replica_fd(port->copy) } };
	const __u32 *number = &port->config.number;

	if (port->config.is_isolated && multicasts(port))
		return hp_fail(EINVAL, "cannot multicast on %s: the nfp driver cannot redirect",
			       port->name);
	if (port->config.is_isolated)
		return 0;
	if (bpf_map_update_elem(hp_program_map(program, "hp_ports"), number, &port->ifindex, 0) ||
	    (multicasts(port) &&
	     bpf_map_update_elem(hp_program_map(program, "hp_replicas"), number, &replica, 0)))
		return hp_fail(errno, "cannot redirect to %s: %s", port->name, strerror(errno));
	return 0;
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

int ports_open(struct ports *ports, const struct config *config, const struct hp_program *program)
{
	enum mode mode = config->mode == MODE_OFFLOAD ? MODE_AUTO : config->mode;
	bool any_isolated = false;

	ports->program = program;
	open_cpus(program);
	while (ports->count < config->port_count) {
		struct port *port = &ports->all[ports->count];

		*port = (struct port){ .mode = mode, .link = -1 };
		if (identify(ports, port, config->ports[ports->count++]))
			return -EINVAL;
		if (config->numbers) {
			port->config.number = json_integer_value(
				json_array_get(config->numbers, ports->count - 1));
			port->config.is_bond = false;
		}
		any_isolated |= port->config.is_isolated;
	}
	for_each_port(port, ports) {
		port->config.any_isolated = any_isolated;
		port->copy = hp_copy_load(program, &port->config);
		if (!port->copy || add_to_maps(program, port))
			return -EINVAL;
	}
	return 0;
}

static int create_link(struct port *port, enum mode mode)
{
	LIBBPF_OPTS(bpf_link_create_opts, options,
		    .flags = mode == MODE_NATIVE ? XDP_FLAGS_DRV_MODE : XDP_FLAGS_SKB_MODE);

	port->mode = mode;
	port->link = bpf_link_create(hp_copy_fd(port->copy), port->ifindex, BPF_XDP, &options);
	return port->link < 0 ? port->link : 0;
}

static int attach(struct port *port)
{
	bool may_fall_back = port->mode == MODE_AUTO;
	int err = create_link(port, may_fall_back ? MODE_NATIVE : port->mode);

	/* The nfp driver refuses an MTU that takes more than a page. */
	port->fell_back =
		may_fall_back && (err == -EOPNOTSUPP || (err == -EINVAL && port_is_nfp(port)));
	if (port->fell_back)
		err = create_link(port, MODE_GENERIC);
	if (err == -EBUSY || err == -EEXIST)
		return hp_fail(-err, "%s already has an XDP program: see ip link show dev %s",
			       port->name, port->name);
	if (err == -EOPNOTSUPP)
		return hp_fail(-err, "the %s driver of %s has no native XDP: try --mode generic",
			       port->driver, port->name);
	if (err)
		return hp_fail(-err, "cannot attach to %s (driver %s) in %s mode: %s", port->name,
			       port->driver, mode_names[port->mode], strerror(-err));
	return 0;
}

static int take_over(struct port *port, const struct port *old)
{
	if (port->mode != MODE_AUTO && port->mode != old->mode)
		return hp_fail(EBUSY, "%s is in %s mode: to change that, run hairpin down first",
			       port->name, mode_names[old->mode]);
	if (bpf_link_update(old->link, hp_copy_fd(port->copy), NULL))
		return hp_fail(errno, "cannot replace the program on %s: %s", port->name,
			       strerror(errno));
	port->link = dup(old->link);
	port->mode = old->mode;
	port->fell_back = old->fell_back;
	return 0;
}

/* In generic mode the copies of a packet share their bytes, and each replica would edit all. */
static int check_multicast(const struct port *port)
{
	if (multicasts(port) && port->mode == MODE_GENERIC)
		return hp_fail(EOPNOTSUPP,
			       "multicast needs native XDP, and %s (driver %s) is in generic mode",
			       port->name, port->driver);
	return 0;
}

int ports_attach(struct ports *ports, struct ports *old)
{
	int err = 0;

	for_each_port(port, ports) {
		const struct port *same = ports_find(old, port->ifindex);

		err = err ?: same ? take_over(port, same) : attach(port);
		err = err ?: check_multicast(port);
	}
	if (err && old)
		for_each_port(port, old)
			bpf_link_update(port->link, hp_copy_fd(port->copy), NULL);
	return err;
}

void ports_close(struct ports *ports)
{
	for_each_port(port, ports) {
		if (port->link >= 0)
			close(port->link);
		bpf_object__close(port->copy);
		bpf_object__close(port->probe);
	}
	ports->count = 0;
}

/* The port's counters start again. */
static void allow_buffers(struct ports *ports, struct port *port)
{
	struct bpf_object *copy;

	port->config.multi_buffer = true;
	copy = hp_copy_load(ports->program, &port->config);
	if (!copy || bpf_link_update(port->link, hp_copy_fd(copy), NULL)) {
		log_error("cannot reload the program on %s for its larger MTU", port->name);
		bpf_object__close(copy);
		return;
	}
	bpf_object__close(port->copy);
	port->copy = copy;
	if (add_to_maps(ports->program, port))
		log_error("%s", hp_error());
}

void port_refresh(struct ports *ports, struct port *port, const struct link_message *link)
{
	struct usage usage = { .is_native = port->mode == MODE_NATIVE,
			       .is_alone = ports->count == 1 || port->config.is_isolated };

	memcpy(port->name, link->name, sizeof(port->name));
	if (link->mtu > ETH_DATA_LEN && !port->config.multi_buffer)
		allow_buffers(ports, port);
	for_each_port(other, ports) {
		if (other->config.is_isolated || port->config.is_isolated)
			continue;
		usage.any_is_native |= other->mode == MODE_NATIVE;
		usage.any_has_buffers |= other->config.multi_buffer;
	}
	port->abilities = abilities_probe(link, port->driver, usage);
	if (port->config.is_bond)
		port->abilities.hides_tags[0] = '\0';
}

void port_add_member(struct port *bond, const struct link_message *member)
{
	struct abilities its = abilities_probe(member, "", (struct usage){ 0 });

	if (its.hides_tags[0])
		memcpy(bond->abilities.hides_tags, its.hides_tags, sizeof(its.hides_tags));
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
