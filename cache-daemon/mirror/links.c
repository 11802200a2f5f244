/* Links, and which of them the fast path can serve: the ports, and plain VLANs on those. */
#include <errno.h>
#include <string.h>
#include <sys/param.h>

#include "mirror.h"

struct link *link_find(const struct mirror *mirror, uint32_t ifindex)
{
	return hp_dict_find(&mirror->links, &ifindex);
}

struct link *link_add(struct mirror *mirror, uint32_t ifindex)
{
	struct link *link = hp_dict_add(&mirror->links, &ifindex);

	link->state.ifindex = ifindex;
	if (!link->id)
		link->id = hp_pool_take(&mirror->link_ids, &mirror->unused_links, 1);
	return link;
}

void link_remove(struct mirror *mirror, struct link *link)
{
	if (link->id)
		hp_pool_retire(&mirror->link_ids, link->id);
	hp_dict_remove(&mirror->links, link);
}

struct link *link_carrier(const struct mirror *mirror, struct link *link)
{
	if (link && !link->port && link->state.is_bond_member)
		link = link_find(mirror, link->state.master);
	return link && link->port ? link : NULL;
}

enum reason link_closed(const struct mirror *mirror, const struct link *link, enum family family,
			enum direction direction)
{
	const struct link *wire =
		link && link->port ? link_find(mirror, link->port->ifindex) : NULL;

	if (!wire || !link->id)
		return REASON_slow_interface;
	if (!link->state.is_up || !link->state.has_carrier)
		return REASON_link_down;
	if (link->closed[family][direction])
		return link->closed[family][direction];
	return link->closed_wire[direction] ?: wire->closed_wire[direction];
}

uint32_t link_mtu(const struct link *link, enum family family)
{
	return family == IPV6 ? MIN(link->state.mtu, link->state.mtu6) : link->state.mtu;
}

/* Linux changes routes without a word when these settings change. */
static void notice_silent_changes(struct mirror *mirror, const struct link *link,
				  const struct link_message *now)
{
	for_each_family(family) {
		const struct family_settings *old = &link->state.families[family];
		const struct family_settings *new = &now->families[family];

		if (old->is_enabled && !new->is_enabled && now->is_up)
			mirror->needs_dump |= ONLY(family);
		if (old->ignores_dead_links != new->ignores_dead_links && !now->has_carrier &&
		    link->carries_routes[family])
			mirror->needs_dump |= ONLY(family);
	}
}

static void handle_link(const struct nlmsghdr *message, void *context)
{
	struct mirror *mirror = context;
	struct link_message now;
	struct link *link;

	if (!decode_link(message, &now))
		return;
	for_each_family(family)
		now.families[family].ignores_dead_links |=
			mirror->survey.all.ignores_dead_links[family];
	link = link_add(mirror, now.ifindex);
	notice_silent_changes(mirror, link, &now);
	link->state = now;
	if (!link->seen.is_known)
		link->seen = link_history_of(&now);
}

static struct closure slow(uint32_t ifindex, unsigned int directions, bool is_of_the_wire)
{
	return (struct closure){ .reason = REASON_slow_interface,
				 .families = BOTH,
				 .directions = directions,
				 .ifindex = ifindex,
				 .is_of_the_wire = is_of_the_wire };
}

/* These devices take some of their lower device's packets, although those bear its MAC. */
static bool takes_from_lower(const struct link_message *link)
{
	const char *kinds[] = { "ipvlan", "ipvtap", "macvlan", "macvtap", "macsec", NULL };

	return hp_is_among(link->kind, kinds) || (link->is_vlan && !link->vlan);
}

static void check_interface(struct mirror *mirror, const struct link_message *link)
{
	const struct link *master = link_find(mirror, link->master);
	struct closure ingress = { .directions = ONLY(INGRESS), .ifindex = link->ifindex };
	bool forwards[FAMILIES] = {
		link->families[IPV4].forwards,
		link->families[IPV6].forwards || mirror->survey.all.forwards6,
	};

	if (master) {
		survey_close(mirror, slow(link->ifindex, BOTH, false), "it is a member of %s",
			     master->state.name);
		return;
	}
	for_each_family(family) {
		ingress.reason = REASON_forwarding_off;
		ingress.families = ONLY(family);
		if (!link->families[family].is_enabled)
			survey_close(mirror, ingress, "the protocol is disabled");
		else if (!forwards[family] && family == IPV4)
			survey_close(mirror, ingress, "net.ipv4.conf.%s.forwarding is 0",
				     link->name);
		else if (!forwards[family])
			survey_close(mirror, ingress, "net.ipv6.conf.all.forwarding is 0");
	}
}

static void check_hidden_upper(struct mirror *mirror, const struct link *link)
{
	if (!link->state.master && !link->has_upper &&
	    monitor_has_rx_handler(mirror->ports->monitor, link->state.ifindex))
		survey_close(mirror, slow(link->state.ifindex, ONLY(INGRESS), false),
			     "a device in another network namespace takes some of its packets");
}

static void find_ports(struct mirror *mirror)
{
	hp_dict_for_each(struct link, link, &mirror->links) {
		const struct link_message *state = &link->state;
		bool is_tagged = state->is_plain_vlan && state->vlan && state->namespace < 0;

		link->port = ports_find(mirror->ports, is_tagged ? state->lower : state->ifindex);
		link->has_upper = false;
		memset(link->closed, 0, sizeof(link->closed));
		memset(link->closed_wire, 0, sizeof(link->closed_wire));
	}
}

static void find_transit(struct mirror *mirror)
{
	hp_dict_for_each(struct link, link, &mirror->links)
		link->transit = link->carries_routes[IPV4] << IPV4 | link->carries_routes[IPV6]
									     << IPV6;
	hp_dict_for_each(struct object_message, object, &mirror->objects) {
		struct link *link = link_find(mirror, object->leg.ifindex);

		if (link)
			link->transit = BOTH;
	}
}

void link_notice_routes(struct mirror *mirror, const struct link *link, unsigned int families)
{
	mirror->needs_survey |= link && families & ~link->transit && mirror->survey.has_firewall;
}

int survey_links(struct mirror *mirror)
{
	struct request request;
	int err;

	netlink_begin(&request, RTM_GETLINK, NLM_F_DUMP, sizeof(struct ifinfomsg));
	mnl_attr_put_u32(&request.header, IFLA_EXT_MASK, RTEXT_FILTER_SKIP_STATS);
	/* A disturbed dump will do: whatever disturbed it is an event, and brings another. */
	err = netlink_ask(mirror->requests, &request, handle_link, mirror);
	if (err && err != -EINTR)
		return hp_fail(-err, "cannot list the links: %s", strerror(-err));

	ports_refresh(mirror->ports);
	find_ports(mirror);
	find_transit(mirror);
	hp_dict_for_each(struct link, link, &mirror->links) {
		const struct link_message *state = &link->state;
		struct link *lower = state->namespace < 0 ? link_find(mirror, state->lower) : NULL;

		if (link->port)
			check_interface(mirror, state);
		if (lower && lower->port && takes_from_lower(state)) {
			lower->has_upper = true;
			survey_close(mirror, slow(state->lower, ONLY(INGRESS), false),
				     "%s takes some of its packets", state->name);
		}
	}
	hp_dict_for_each(struct link, link, &mirror->links)
		if (link->port)
			check_hidden_upper(mirror, link);
	for_each_port(port, mirror->ports)
		if (port->abilities.unfit[0])
			survey_close(mirror, slow(port->ifindex, ONLY(INGRESS), true), "%s",
				     port->abilities.unfit);
	return 0;
}
