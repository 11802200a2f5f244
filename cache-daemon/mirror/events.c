/*
 * What each rtnetlink event means for the mirror.
 *
 * Linux deletes, kills and revives routes along with links, addresses and nexthop objects, and
 * often does not announce it. We do not try to repeat its reasoning. If such a change can have
 * touched a route, the routes are dumped again. The exception is a link with only the routes that
 * the kernel made for its addresses, so that adding a VLAN or a container costs no dump.
 */
#include <string.h>

#include "mirror.h"

static unsigned int families_through(const struct mirror *mirror, const struct link *link)
{
	unsigned int families = 0;

	for_each_family(family)
		families |= link->carries_routes[family] << family;
	hp_dict_for_each(struct object_message, object, &mirror->objects)
		if (object->leg.ifindex == link->state.ifindex)
			return BOTH;
	return families;
}

static void on_link(struct mirror *mirror, const struct link_message *now, bool is_gone)
{
	struct link *link = link_add(mirror, now->ifindex);
	struct link_history old = link->seen;

	link->seen = link_history_of(now);
	if (is_gone || now->was_toggled || old.is_up != now->is_up || old.master != now->master ||
	    old.has_carrier != now->has_carrier || old.carrier_changes != now->carrier_changes)
		mirror->needs_dump |= families_through(mirror, link);
	/* IPv6 fits its routes' MTUs to the link's. */
	if (old.mtu != now->mtu)
		mirror->needs_dump |= families_through(mirror, link) & ONLY(IPV6);

	if (is_gone || (now->was_toggled && !now->is_up))
		rib_remove_connected(mirror, now->ifindex, is_gone);
	if (is_gone)
		link_remove(mirror, link_find(mirror, now->ifindex));
}

static void on_address(struct mirror *mirror, const struct address_message *address, bool is_gone)
{
	const struct link *link = link_find(mirror, address->ifindex);

	if (address->address.family == IPV6) {
		/* It may be the only sign that IPv6 was disabled. */
		if (is_gone && mirror->survey.all.is_ipv6_silent)
			mirror->needs_dump |= ONLY(IPV6);
	} else if (!is_gone) {
		if (link && link->has_dead_legs)
			mirror->needs_dump |= ONLY(IPV4);
	} else if ((link && link->carries_routes[IPV4]) ||
		   hp_dict_find(&mirror->ribs[IPV4].sources, &address->address)) {
		mirror->needs_dump |= ONLY(IPV4);
	}
}

/* Whether routes that use the object would now be given another kind of target. */
static bool changes_kind(const struct object_message *old, const struct object_message *new)
{
	return old->is_blackhole != new->is_blackhole ||
	       object_is_on_link(old) != object_is_on_link(new) ||
	       (object_is_on_link(new) && old->leg.ifindex != new->leg.ifindex);
}

static void on_object(struct mirror *mirror, const struct object_message *object, bool is_gone)
{
	struct object_message *known = hp_dict_add(&mirror->objects, &object->id);

	for_each_family(family)
		if ((is_gone || changes_kind(known, object)) &&
		    hp_dict_find(&mirror->ribs[family].object_uses, &object->id))
			mirror->needs_dump |= ONLY(family);
	if (is_gone)
		hp_dict_remove(&mirror->objects, known);
	else
		*known = *object;
	link_notice_routes(mirror, link_find(mirror, object->leg.ifindex), BOTH);
	mirror->needs_publishing = true;
}

static void on_route(struct mirror *mirror, const struct nlmsghdr *message)
{
	struct route_message route;

	if (!decode_route(message, &route))
		return;
	if (message->nlmsg_type == RTM_DELROUTE)
		mirror->is_ipv6_disturbed |= route.prefix.address.family == IPV6;
	else
		siblings_remember(mirror, &route);
	/* A translated flow of this machine's own may now be one that is forwarded. */
	if (route.type == RTN_LOCAL) {
		mirror->netfilter.address_changes++;
		mirror->needs_survey |= mirror->survey.has_firewall;
	}
	if (mirror->needs_dump & ONLY(route.prefix.address.family))
		return;
	if (message->nlmsg_type == RTM_NEWROUTE) {
		rib_add(mirror, &route, message->nlmsg_flags);
	} else {
		rib_remove(mirror, &route);
		siblings_forget(mirror, &route.prefix);
	}
}

void events_handle(struct mirror *mirror, const struct nlmsghdr *message)
{
	uint16_t type = message->nlmsg_type;
	struct neighbour_message neighbour;
	struct address_message address;
	struct object_message object;
	struct link_message link;

	switch (type) {
	case RTM_NEWROUTE:
	case RTM_DELROUTE:
		on_route(mirror, message);
		return;
	case RTM_NEWNEIGH:
	case RTM_DELNEIGH:
		if (decode_neighbour(message, &neighbour))
			neighbour_update(mirror, &neighbour);
		return;
	case RTM_GETNEIGH:
		return;
	case RTM_NEWNEXTHOP:
	case RTM_DELNEXTHOP:
		if (decode_object(message, &object))
			on_object(mirror, &object, type == RTM_DELNEXTHOP);
		return;
	case RTM_NEWLINK:
	case RTM_DELLINK:
		if (decode_link(message, &link))
			on_link(mirror, &link, type == RTM_DELLINK);
		break;
	case RTM_NEWADDR:
	case RTM_DELADDR:
		if (decode_address(message, &address))
			on_address(mirror, &address, type == RTM_DELADDR);
		break;
	}
	mirror->needs_survey = true;
}
