#include "shaping.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <stdlib.h>

#include "netlink/filters.h"

/* Of bpf/port/live/detours.h. */
static int links_of(const struct ports *ports)
{
	return hp_program_map(ports->program, "hp_links");
}

/* A dump that has failed may lack some qdiscs. Each change of one brings another survey. */
void shaping_survey(struct ports *ports)
{
	struct qdisc_message *qdiscs;
	size_t count;

	if (links_of(ports) < 0)
		return;
	if (!query_qdiscs(&qdiscs, &count))
		for_each_port(port, ports)
			port->is_shaped = false;
	for (size_t i = 0; i < count; i++) {
		struct port *port = ports_find(ports, qdiscs[i].ifindex);

		if (port && qdiscs[i].may_shape)
			port->is_shaped = true;
	}
	free(qdiscs);
}

bool shaping_needs_filters(const struct ports *ports)
{
	for (size_t i = 0; i < ports->count; i++)
		if (ports->all[i].is_shaped)
			return true;
	return hp_program_map(ports->program, "hp_works") >= 0;
}

int shaping_publish(const struct ports *ports, struct port *port)
{
	struct hp_link link = { .ifindex = port->ifindex, .is_shaped = port->is_shaped };
	struct bpf_devmap_val target = { .ifindex = port->ifindex };
	int redirects = hp_program_map(ports->program, "hp_ports"), err = 0;
	const uint32_t *number = &port->config.number;

	if (port->is_shaped)
		link.queues = monitor_find_queues(ports->monitor, port->ifindex);
	if (!memcmp(&link, &port->link, sizeof(link)))
		return 0;
	if (links_of(ports) >= 0)
		err = bpf_map_update_elem(links_of(ports), number, &link, BPF_ANY);
	if (port->is_shaped)
		bpf_map_delete_elem(redirects, number);
	else
		err = err ?: bpf_map_update_elem(redirects, number, &target, BPF_ANY);
	if (err)
		return hp_fail(-err, "cannot redirect to %s: %s", port->name, strerror(-err));
	port->link = link;
	return 0;
}
