/*
 * Next hops. Routes name one by a number that stays the same while the gateway's MAC, the link or
 * a nexthop object changes, so any such change is one write however many routes it moves.
 */
#include <endian.h>
#include <sys/param.h>

#include "mirror.h"

#define FEW_COPIES 4

struct target target_hand_over(enum action action, enum reason reason)
{
	return (struct target){ action, true, reason };
}

static struct target via(struct mirror *mirror, const struct hop_key *key)
{
	uint16_t id = hop_take(mirror, key);

	return id ? (struct target){ VIA, true, id } :
		    target_hand_over(LEAVE_TO_FIB, REASON_table_full);
}

static struct hop_key key_for(const struct route_message *route, const struct leg *leg)
{
	struct hop_key key = { .family = route->prefix.address.family, .mtu = route->mtu };

	if (leg) {
		key.ifindex = leg->ifindex;
		key.gateway = leg->gateway;
	} else {
		key.object = route->object;
	}
	return key;
}

static struct target on_link(struct mirror *mirror, const struct route_message *route,
			     uint32_t ifindex)
{
	enum family family = route->prefix.address.family;
	const struct link *link = link_add(mirror, ifindex);

	/* A host's next hop is shared by all routes to it, and cannot have this one's MTU. */
	if (route->mtu || !link->id)
		return target_hand_over(LEAVE_TO_STACK, REASON_special_route);
	if (!role_has(&mirror->roles.routes[family], ON_LINK) ||
	    !mirror->roles.neighbours[family].table)
		return target_hand_over(LEAVE_TO_FIB, REASON_special_route);
	return (struct target){ ON_LINK, true, link->id };
}

static struct target for_object(struct mirror *mirror, const struct route_message *route)
{
	const struct object_message *object = hp_dict_find(&mirror->objects, &route->object);
	struct hop_key key = key_for(route, NULL);
	struct group_key group = { .object = key.object, .mtu = key.mtu, .family = key.family };

	/* Linux never turns a group into a single next hop, or back. */
	if (object && object->is_group)
		return group_take(mirror, &group);
	if (object && object_is_on_link(object))
		return on_link(mirror, route, object->leg.ifindex);
	return via(mirror, &key);
}

static struct target for_legs(struct mirror *mirror, const struct route_message *route)
{
	struct group_key group = { .family = route->prefix.address.family,
				   .leg_count = route->leg_count };
	struct target target;

	for (unsigned int i = 0; i < route->leg_count; i++) {
		const struct leg *leg = &route->legs[i];
		struct hop_key key = key_for(route, leg);

		group.legs[i] = (struct group_leg){
			.hop = leg->has_gateway && !leg->is_special ? hop_take(mirror, &key) : 0,
			.is_dead = leg->is_dead || leg->has_no_link,
			.weight = leg->weight,
		};
	}
	target = group_take(mirror, &group);
	for (unsigned int i = 0; i < route->leg_count; i++)
		hop_release(mirror, group.legs[i].hop);
	return target;
}

struct target target_for_route(struct mirror *mirror, const struct route_message *route,
			       const struct leg *leg)
{
	struct hop_key key;

	if (route->type != RTN_UNICAST || route->is_special || (leg && leg->is_special))
		return target_hand_over(LEAVE_TO_STACK, REASON_special_route);
	if (route->object)
		return for_object(mirror, route);
	if (!leg)
		return for_legs(mirror, route);
	if (!leg->has_gateway)
		return on_link(mirror, route, leg->ifindex);
	key = key_for(route, leg);
	return via(mirror, &key);
}

void target_hold(struct mirror *mirror, struct target target)
{
	if (target.action == VIA)
		mirror->hops[target.argument].users++;
	else if (target.action == SPREAD)
		mirror->groups[target.argument].users++;
}

void target_release(struct mirror *mirror, struct target target)
{
	if (target.action == VIA)
		hop_release(mirror, target.argument);
	else if (target.action == SPREAD)
		group_release(mirror, target.argument);
}

/* Returns 0 if all numbers are in use. */
uint16_t hop_take(struct mirror *mirror, const struct hop_key *key)
{
	const uint16_t *known = hp_dict_find(&mirror->hop_ids, key);
	uint16_t id;

	if (known) {
		mirror->hops[*known].users++;
		return *known;
	}
	id = hp_pool_take(&mirror->hop_pool, &mirror->unused_hops, 1);
	if (!id) {
		mirror->roles.next_hops.has_overflowed = true;
		return 0;
	}
	mirror->hops[id] =
		(struct hop){ *key, .users = 1, .stale_use = mirror->hops[id].stale_use };
	if (!key->is_host) {
		*(uint16_t *)hp_dict_add(&mirror->hop_ids, key) = id;
		mirror->needs_publishing |= mirror->survey.validates_sources;
	}
	hop_publish(mirror, id);
	return id;
}

void hop_release(struct mirror *mirror, uint16_t id)
{
	struct hop *hop = &mirror->hops[id];

	if (!id || --hop->users)
		return;
	if (!hop->key.is_host)
		hp_dict_remove(&mirror->hop_ids, hp_dict_find(&mirror->hop_ids, &hop->key));
	role_remove(&mirror->roles.next_hops, (uint8_t *)&(uint16_t){ htobe16(id) }, 16);
	hp_pool_retire(&mirror->hop_pool, id);
}

/* Whom the hop sends to. False for a nexthop object that is not a plain gateway. */
bool hop_neighbour(const struct mirror *mirror, const struct hop *hop, struct neighbour_key *key)
{
	const struct object_message *object = hp_dict_find(&mirror->objects, &hop->key.object);

	if (!hop->key.object) {
		*key = (struct neighbour_key){ .ifindex = hop->key.ifindex,
					       .address = hop->key.gateway };
		return true;
	}
	if (!object || !object->leg.has_gateway || object->leg.is_special)
		return false;
	*key = (struct neighbour_key){ .ifindex = object->leg.ifindex,
				       .address = object->leg.gateway };
	return true;
}

/*
 * Whether Linux might send an ICMP redirect for a packet that leaves the way that it came. IPv6
 * has no switch for that, and redirects even to a global gateway if that is the destination.
 */
static bool may_redirect(const struct mirror *mirror, enum family family, const struct link *link)
{
	return family == IPV6 || link->state.send_redirects || mirror->survey.all.send_redirects;
}

/*
 * A busy gateway goes stale twice a minute. To start and stop counting its packets would each time
 * rewrite all of a card's entries that are fused with it.
 */
static bool is_dear_to_change(const struct mirror *mirror, const uint8_t *key)
{
	const struct hp_table *table = mirror->roles.next_hops.table;

	return table && mirror->cards.copies(mirror->cards.context, table, key) > FEW_COPIES;
}

static struct answer resolve(const struct mirror *mirror, struct hop *hop, const uint8_t *id)
{
	enum family family = hop->key.family;
	const struct neighbour *neighbour;
	struct neighbour_key key;
	const struct link *link;
	enum reason reason;

	hop->is_stale = false;
	if (mirror->behind & ONLY(family))
		return to_stack(REASON_behind);
	if (mirror->survey.closed[family].arguments[0])
		return mirror->survey.closed[family];
	if (!hop_neighbour(mirror, hop, &key))
		return to_stack(REASON_special_route);
	link = link_find(mirror, key.ifindex);
	reason = link_closed(mirror, link, family, EGRESS);
	if (reason)
		return to_stack(reason);
	neighbour = hp_dict_find(&mirror->neighbours, &key);
	if (!neighbour)
		return to_stack(REASON_no_neighbour);

	hop->is_stale = neighbour->needs_use;
	hop->is_presumed_used = hop->is_stale && is_dear_to_change(mirror, id);
	return (struct answer){
		FORWARD,
		{
			mac_number(neighbour->mac),
			mac_number(link->state.mac),
			link->port->ifindex,
			link->state.vlan,
			MIN(link_mtu(link, family), MIN(hop->key.mtu ?: UINT16_MAX, UINT16_MAX)),
			may_redirect(mirror, family, link) ? link->id : 0,
			hop->is_stale && !hop->is_presumed_used,
		},
	};
}

void hop_publish(struct mirror *mirror, uint16_t id)
{
	const uint8_t key[] = { id >> 8, id };

	role_set(&mirror->roles.next_hops, key, 16, resolve(mirror, &mirror->hops[id], key));
}

void hops_publish(struct mirror *mirror)
{
	for (uint32_t id = 1; id < mirror->unused_hops.next; id++)
		if (mirror->hops[id].users)
			hop_publish(mirror, id);
}
