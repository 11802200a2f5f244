/* Writes the interfaces table, and the ports to which the FIB helper may send. */
#include <bpf/bpf.h>
#include <string.h>
#include <sys/param.h>

#include "mirror.h"

#define KEY_BITS 45

struct interface_key {
	uint8_t bytes[(KEY_BITS + 7) / 8];
};

/* The reason for which no packet of the family may be finished outside the stack, if any. */
static enum reason all_to_stack(const struct mirror *mirror, enum family family)
{
	const struct answer *closed = &mirror->survey.closed[family];

	if (mirror->behind & ONLY(family))
		return REASON_behind;
	return closed->action == LEAVE_TO_STACK ? closed->arguments[0] : NO_REASON;
}

static bool may_track(const struct mirror *mirror, enum family family)
{
	const bool *waived = mirror->config->waived;

	return (mirror->survey.has_firewall && !waived[REASON_firewall]) ||
	       (mirror->survey.has_nat[family] && !waived[REASON_nat]);
}

static struct answer admit(const struct mirror *mirror, const struct link *link, enum family family)
{
	enum reason reason =
		all_to_stack(mirror, family) ?: link_closed(mirror, link, family, INGRESS);
	bool proxies = family == IPV6 && (link->state.proxy_ndp || mirror->survey.all.proxy_ndp);
	bool is_gated = zone_set_has(&mirror->survey.gated[family], link->zone);
	enum action action = is_gated ? RECEIVE_GATED : RECEIVE;

	if (reason || (is_gated && mirror->survey.gates_overflow[family]))
		return to_stack(reason ?: mirror->survey.gates_overflow[family]);
	if (family == IPV4 && link->rp_filter)
		action = link_is_strict(link) ? RECEIVE_STRICT : RECEIVE_LOOSE;
	return (struct answer){ action,
				{ mac_number(link->state.mac), link->id,
				  proxies || may_track(mirror, family) } };
}

static void write_interface(struct mirror *mirror, struct hp_dict *written, uint32_t input_port,
			    const struct link *link)
{
	for_each_family(family) {
		struct interface_key key = { 0 };

		hp_put_bits(key.bytes, 0, 32, input_port);
		hp_put_bits(key.bytes, 32, 12, link->state.vlan);
		hp_put_bits(key.bytes, 44, 1, family == IPV6);
		role_set(&mirror->roles.interfaces, key.bytes, KEY_BITS,
			 admit(mirror, link, family));
		hp_dict_add(written, &key);
	}
}

static void write_interfaces(struct mirror *mirror)
{
	struct hp_dict written = HP_DICT(sizeof(struct interface_key), 1);

	mirror->roles.interfaces.has_overflowed = false;
	hp_dict_for_each(struct link, link, &mirror->links) {
		const struct link *bond = link->port ? NULL : link_carrier(mirror, link);

		if (link->port)
			write_interface(mirror, &written, link->port->ifindex, link);
		/* A bond's program sees the member's index. Linux drops what a standby receives. */
		if (bond && !link->state.is_standby)
			hp_dict_for_each(struct link, upper, &mirror->links)
				if (upper->port == bond->port)
					write_interface(mirror, &written, link->state.ifindex,
							upper);
	}
	role_keep_only(&mirror->roles.interfaces, &mirror->interfaces, written, KEY_BITS);
}

bool helper_is_trusted(const struct mirror *mirror, enum family family)
{
	/* A packet is given to it before the program's last checks, and without its ports. */
	bool skips_checks = !zone_set_is_empty(mirror->survey.gated[family]) ||
			    (family == IPV4 && mirror->survey.validates_sources) ||
			    mirror->hash_fields[family];

	return !all_to_stack(mirror, family) && !mirror->ribs[family].helper_hazards &&
	       !skips_checks && !mirror->survey.rules_defeat_helper[family];
}

static void write_fib_ports(struct mirror *mirror)
{
	int map = hp_program_map(mirror->program, "hp_fib_ports");

	for_each_port(port, mirror->ports) {
		const struct link *link = link_find(mirror, port->ifindex);
		struct hp_fib_port old = { 0 }, new;
		uint16_t mtus[FAMILIES] = { 0 };

		for_each_family(family)
			if (helper_is_trusted(mirror, family) &&
			    !link_closed(mirror, link, family, EGRESS))
				mtus[family] = MIN(link_mtu(link, family), UINT16_MAX);
		new = (struct hp_fib_port){ mtus[IPV4], mtus[IPV6] };
		if (bpf_map_lookup_elem(map, &port->ifindex, &old) ||
		    memcmp(&old, &new, sizeof(new)))
			bpf_map_update_elem(map, &port->ifindex, &new, BPF_ANY);
	}
}

void interfaces_publish(struct mirror *mirror)
{
	write_fib_ports(mirror);
	write_interfaces(mirror);
	for_each_family(family) {
		struct answer closed = mirror->survey.closed[family];

		/* Under policy rules, another table may have the route that main lacks. */
		role_set_default(&mirror->roles.routes[family],
				 closed.arguments[0] ? closed : to_stack(REASON_no_route));
	}
}
