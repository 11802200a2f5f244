/*
 * Linux's routes, prefix by prefix.
 *
 * Adding and removing are those of a set. So events that a dump already reflects can be replayed
 * over it, and nothing depends on the order of routes that tie. Where an event leaves the set in
 * doubt, the prefix goes to the stack until the next dump.
 */
#include <stdlib.h>
#include <string.h>

#include "rib.h"

static struct rib_key key_of(const struct prefix *prefix)
{
	struct rib_key key = { .length = prefix->length };

	memcpy(key.bytes, prefix->address.bytes, sizeof(key.bytes));
	return key;
}

void rib_init(struct mirror *mirror, enum family family)
{
	size_t key_size = 1 + address_size(family);

	mirror->ribs[family] = (struct rib){
		.prefixes = HP_DICT(key_size, sizeof(struct rib_entry)),
		.routes = hp_alloc(1, sizeof(struct route)),
		.route_room = 1,
		.routes_used = 1,
		.connected = HP_DICT(key_size, 1),
		.covers = HP_DICT(key_size, sizeof(uint8_t)),
		.object_uses = HP_DICT(sizeof(uint32_t), sizeof(uint32_t)),
		.sources = HP_DICT(sizeof(struct address), 1),
	};
}

bool rib_has(const struct mirror *mirror, const struct prefix *prefix)
{
	struct rib_key key = key_of(prefix);

	return hp_dict_find(&mirror->ribs[prefix->address.family].prefixes, &key);
}

void rib_free(struct rib *rib)
{
	hp_dict_clear(&rib->prefixes);
	hp_dict_clear(&rib->connected);
	hp_dict_clear(&rib->covers);
	hp_dict_clear(&rib->object_uses);
	hp_dict_clear(&rib->sources);
	free(rib->routes);
}

void rib_clear(struct mirror *mirror, enum family family)
{
	struct rib *rib = &mirror->ribs[family];

	role_clear(&mirror->roles.routes[family]);
	role_clear(&mirror->roles.sources[family]);
	hp_dict_for_each(struct rib_entry, entry, &rib->prefixes)
		target_release(mirror, entry->chosen);
	for (uint32_t i = 1; i < rib->routes_used; i++)
		target_release(mirror, rib->routes[i].target);
	hp_dict_for_each(struct link, link, &mirror->links) {
		link->carries_routes[family] = false;
		link->has_dead_legs &= family != IPV4;
	}
	rib_free(rib);
	rib_init(mirror, family);
}

static void count_route(struct mirror *mirror, struct rib *rib, const struct route *route,
			int change)
{
	if (route->has_object) {
		uint32_t *uses = hp_dict_add(&rib->object_uses, &route->owner);

		if (!(*uses += change))
			hp_dict_remove(&rib->object_uses, uses);
	}
	if (route->is_hazard) {
		rib->helper_hazards += change;
		mirror->needs_publishing |= rib->helper_hazards <= 1;
	}
}

static void insert(struct mirror *mirror, struct rib *rib, struct rib_entry *entry,
		   struct route route)
{
	uint32_t index = rib->free_routes;

	if (index) {
		rib->free_routes = rib->routes[index].next;
	} else {
		index = rib->routes_used++;
		rib->routes = hp_grow(rib->routes, &rib->route_room, index + 1, sizeof(route));
	}
	route.next = entry->first_route;
	rib->routes[index] = route;
	entry->first_route = index;
	count_route(mirror, rib, &route, 1);
}

typedef bool route_test(const struct route *route, const struct route *model);

/* Remove the routes that pass a test, and return how many did. */
static unsigned int remove_where(struct mirror *mirror, struct rib *rib, struct rib_entry *entry,
				 route_test *test, const struct route *model)
{
	unsigned int count = 0;

	for (uint32_t *link = &entry->first_route, index; (index = *link);) {
		struct route *route = &rib->routes[index];

		if (!test(route, model)) {
			link = &route->next;
			continue;
		}
		*link = route->next;
		count_route(mirror, rib, route, -1);
		target_release(mirror, route->target);
		*route = (struct route){ .next = rib->free_routes };
		rib->free_routes = index;
		count++;
	}
	return count;
}

static bool same_slot(const struct route *route, const struct route *model)
{
	return route->slot == model->slot;
}

static bool same_route(const struct route *route, const struct route *model)
{
	return same_slot(route, model) && route->identity == model->identity && !route->is_doubtful;
}

static struct route *find(struct rib *rib, const struct rib_entry *entry, route_test *test,
			  const struct route *model)
{
	for_each_route(route, rib, entry)
		if (test(route, model))
			return route;
	return NULL;
}

static bool has_own(struct rib *rib, const struct rib_entry *entry)
{
	for_each_route(route, rib, entry)
		if (route->is_own)
			return true;
	return false;
}

/* ---- From messages to routes */

static uint64_t mix(uint64_t digest, uint64_t value)
{
	return hp_hash_bytes(digest, &value, sizeof(value));
}

static uint32_t identify(const struct route_message *message, const struct leg *legs,
			 unsigned int leg_count)
{
	uint64_t digest = message->object;

	for (const struct leg *leg = legs; leg < legs + leg_count; leg++)
		digest = hp_hash_bytes(mix(digest, leg->ifindex), &leg->gateway,
				       sizeof(leg->gateway));
	/* IPv6 goes by the next hop alone, and changes a route's MTU without saying so. */
	if (message->prefix.address.family == IPV6)
		return leg_count && legs->is_special ? ~digest : digest;
	for (unsigned int i = 0; i < leg_count; i++)
		digest = mix(digest, legs[i].weight);
	/* A route shows as a blackhole while its object is one. */
	digest = mix(digest, (message->object ? 0 : message->type) << 16 | message->protocol << 8 |
				     message->scope);
	return hp_hash_bytes(mix(digest, message->extras), &message->source,
			     sizeof(message->source));
}

/* How many routes a message stands for. */
static unsigned int part_count(const struct route_message *message)
{
	return message->prefix.address.family == IPV6 ? message->leg_count ?: 1 : 1;
}

/* The one leg of a part, or NULL if it has a nexthop object or several legs. */
static const struct leg *part_leg(const struct route_message *message, unsigned int part)
{
	return message->leg_count == part_count(message) ? &message->legs[part] : NULL;
}

static struct route describe(const struct route_message *message, unsigned int part)
{
	const struct leg *leg = part_leg(message, part), *legs = leg ?: message->legs;
	unsigned int leg_count = leg ? 1 : message->leg_count;
	bool is_ipv4 = message->prefix.address.family == IPV4;
	struct route route = {
		.metric = message->metric,
		.slot = mix(mix(message->selector, message->table), message->metric),
		.identity = identify(message, legs, leg_count),
		.owner = leg ? leg->ifindex : message->object,
		.weight = leg ? leg->weight : 1,
		.is_main = message->table == RT_TABLE_MAIN,
		.is_local = message->table == RT_TABLE_LOCAL,
		.is_own = is_ipv4 && is_own_type(message->type),
		.is_specific = message->is_specific,
		.is_connected = leg && !leg->has_gateway && message->protocol == RTPROT_KERNEL,
		.survives_down = is_ipv4 && message->type == RTN_LOCAL,
		.has_object = message->object,
		.can_share = !is_ipv4 && leg && leg->has_gateway && !message->is_special,
		.has_no_link = leg && leg->has_no_link,
		/* Unless it is locked, the helper overlooks an IPv4 route's MTU. */
		.is_hazard = is_ipv4 && message->mtu,
	};

	/* A connected route comes back to life in silence, so it is never taken for dead. */
	route.is_dead = leg_count && !route.is_connected;
	for (unsigned int i = 0; i < leg_count; i++)
		route.is_dead &= legs[i].is_dead;
	return route;
}

/* Note what else Linux may change this route for, without announcing it. */
static void note_dependencies(struct mirror *mirror, const struct route_message *message,
			      const struct route *route)
{
	enum family family = message->prefix.address.family;
	struct rib_key key = key_of(&message->prefix);

	if (route->is_connected) {
		hp_dict_add(&mirror->ribs[family].connected, &key);
		return;
	}
	if (message->has_source)
		hp_dict_add(&mirror->ribs[family].sources, &message->source);
	for (unsigned int i = 0; i < message->leg_count; i++) {
		if (message->legs[i].ifindex) {
			struct link *link = link_add(mirror, message->legs[i].ifindex);

			link->carries_routes[family] = true;
			link_notice_routes(mirror, link, ONLY(family));
			link->has_dead_legs |= family == IPV4 && message->legs[i].is_dead;
		}
	}
}

static void add_doubt(struct mirror *mirror, enum family family, struct rib_entry *entry,
		      struct route model)
{
	model.is_doubtful = true;
	model.is_dead = model.has_object = model.is_connected = model.can_share = false;
	model.target = target_hand_over(LEAVE_TO_STACK, REASON_behind);
	insert(mirror, &mirror->ribs[family], entry, model);
	mirror->needs_tidying |= ONLY(family);
}

/* Whether the slot holds routes of which "replace" takes only one, and we cannot tell which. */
static bool has_tie(struct rib *rib, const struct rib_entry *entry, const struct route *model)
{
	unsigned int separate = 0, sharing = 0;

	for_each_route(route, rib, entry) {
		if (same_slot(route, model)) {
			separate += route->is_doubtful ? 2 : !route->can_share;
			sharing |= route->can_share;
		}
	}
	return separate + sharing > 1;
}

void rib_add(struct mirror *mirror, const struct route_message *message, uint16_t flags)
{
	enum family family = message->prefix.address.family;
	struct rib *rib = &mirror->ribs[family];
	struct rib_key key = key_of(&message->prefix);
	struct rib_entry *entry = hp_dict_add(&rib->prefixes, &key);
	bool was_own = has_own(rib, entry);

	for (unsigned int part = 0; part < part_count(message); part++) {
		struct route route = describe(message, part), *known;

		/* NLM_F_EXCL says that the slot was empty. */
		if (!part && flags & NLM_F_REPLACE && has_tie(rib, entry, &route))
			add_doubt(mirror, family, entry, route);
		else if (!part && flags & (NLM_F_REPLACE | NLM_F_EXCL))
			remove_where(mirror, rib, entry, same_slot, &route);

		note_dependencies(mirror, message, &route);
		known = find(rib, entry, same_route, &route);
		if (known) {
			known->weight = route.weight;
			continue;
		}
		if (route.is_main)
			route.target = target_for_route(mirror, message, part_leg(message, part));
		else if (route.is_local || route.is_own)
			route.target = target_hand_over(LEAVE_TO_STACK, REASON_local);
		insert(mirror, rib, entry, route);
	}
	selection_update(mirror, family, entry, was_own);
}

void rib_remove(struct mirror *mirror, const struct route_message *message)
{
	enum family family = message->prefix.address.family;
	struct rib *rib = &mirror->ribs[family];
	struct rib_key key = key_of(&message->prefix);
	struct rib_entry *entry = hp_dict_find(&rib->prefixes, &key);
	bool was_own = entry && has_own(rib, entry);

	for (unsigned int part = 0; entry && part < part_count(message); part++) {
		struct route route = describe(message, part);

		if (!remove_where(mirror, rib, entry, same_route, &route) && !route.is_connected &&
		    find(rib, entry, same_slot, &route))
			add_doubt(mirror, family, entry, route);
	}
	if (entry)
		selection_update(mirror, family, entry, was_own);
}

static bool goes_with_link(const struct route *route, const struct route *model)
{
	return route->is_connected && route->owner == model->owner &&
	       route->survives_down <= model->survives_down;
}

void rib_remove_connected(struct mirror *mirror, uint32_t ifindex, bool is_gone)
{
	struct route model = { .owner = ifindex, .survives_down = is_gone };

	for_each_family(family) {
		struct rib *rib = &mirror->ribs[family];
		struct hp_dict remaining = HP_DICT(rib->connected.key_size, 1);

		hp_dict_for_each(uint8_t, mark, &rib->connected) {
			const void *key = hp_dict_key(&rib->connected, mark);
			struct rib_entry *entry = hp_dict_find(&rib->prefixes, key);
			bool was_own = entry && has_own(rib, entry);

			if (entry)
				hp_dict_add(&remaining, key);
			if (entry && remove_where(mirror, rib, entry, goes_with_link, &model))
				selection_update(mirror, family, entry, was_own);
		}
		hp_dict_clear(&rib->connected);
		rib->connected = remaining;
	}
}

/* The operator's prefixes act as local routes do, or as our own addresses. */
void rib_add_bypasses(struct mirror *mirror, enum family family)
{
	struct rib *rib = &mirror->ribs[family];

	for (size_t i = 0; i < mirror->config->bypass_count; i++) {
		const struct bypass *bypass = &mirror->config->bypasses[i];
		struct rib_key key = key_of(&bypass->prefix);
		struct rib_entry *entry;

		if (bypass->prefix.address.family != family)
			continue;
		entry = hp_dict_add(&rib->prefixes, &key);
		insert(mirror, rib, entry,
		       (struct route){ .target = target_hand_over(LEAVE_TO_STACK, REASON_bypass),
				       .is_own = bypass->is_source,
				       .is_local = !bypass->is_source });
		selection_update(mirror, family, entry, false);
	}
}
