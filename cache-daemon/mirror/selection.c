/*
 * Chooses among a prefix's routes as Linux would, and writes the choice to the tables.
 *
 * Where we cannot be sure of Linux's choice, the prefix goes to the stack. It is never left out,
 * as a shorter one would then catch its traffic.
 */
#include <string.h>

#include "rib.h"

static struct rib_key key_of_entry(const struct rib *rib, const struct rib_entry *entry)
{
	struct rib_key key = { 0 };

	memcpy(&key, hp_dict_key(&rib->prefixes, entry), rib->prefixes.key_size);
	return key;
}

static struct rib_key shorten(struct rib_key key, unsigned int length)
{
	key.length = length;
	for (unsigned int i = length / 8; i < sizeof(key.bytes); i++)
		key.bytes[i] &= i == length / 8 ? 0xff00 >> length % 8 : 0;
	return key;
}

/* Whether a local route beats a longer one in main depends on the rules' history, so all do. */
static enum reason covered(const struct rib *rib, const struct rib_key *key)
{
	for (unsigned int length = 0; length < key->length; length++) {
		if (rib->covers_by_length[length]) {
			struct rib_key shorter = shorten(*key, length);
			const uint8_t *reason = hp_dict_find(&rib->covers, &shorter);

			if (reason)
				return *reason;
		}
	}
	return NO_REASON;
}

/* IPv6 routes of one metric are one ECMP route, if each has a gateway. Other ties are Linux's. */
static struct target combine(struct mirror *mirror, enum family family,
			     const struct rib_entry *entry, uint32_t metric)
{
	struct group_key group = { .family = family };

	for_each_route(route, &mirror->ribs[family], entry) {
		if (!route->is_main || route->metric != metric)
			continue;
		if (!route->can_share || group.leg_count == MAX_LEGS)
			return target_hand_over(LEAVE_TO_STACK, REASON_special_route);
		group.legs[group.leg_count++] = (struct group_leg){
			.hop = route->target.action == VIA ? route->target.argument : 0,
			.is_dead = route->is_dead || route->has_no_link,
			.weight = route->weight,
		};
	}
	return group_take(mirror, &group);
}

/* The caller is given a use of the result, which is not set if no route counts. */
static struct target choose(struct mirror *mirror, enum family family,
			    const struct rib_entry *entry, const struct rib_key *key)
{
	const struct rib *rib = &mirror->ribs[family];
	const struct route *best = NULL;
	bool is_tied = false, is_specific = false;
	enum reason reason;

	for_each_route(route, rib, entry) {
		if (route->is_local)
			return route->target;
		if (!route->is_main)
			continue;
		is_specific |= route->is_specific || route->is_doubtful;
		if (!route->is_dead && (!best || route->metric < best->metric))
			best = route;
	}
	if (is_specific)
		return target_hand_over(LEAVE_TO_STACK, REASON_special_route);
	if (!best)
		return (struct target){ 0 };
	reason = covered(rib, key);
	if (reason)
		return target_hand_over(LEAVE_TO_STACK, reason);

	for_each_route(route, rib, entry)
		is_tied |= route != best && route->is_main && route->metric == best->metric;
	if (is_tied)
		return combine(mirror, family, entry, best->metric);
	target_hold(mirror, best->target);
	return best->target;
}

static struct answer answer_for(const struct mirror *mirror, enum family family,
				struct target target)
{
	if (target.action == SPREAD && mirror->hash_fields[family] &&
	    role_has(&mirror->roles.routes[family], SPREAD_BY))
		return (struct answer){ SPREAD_BY,
					{ target.argument, mirror->hash_fields[family] } };
	return (struct answer){ target.action, { target.argument } };
}

static void write_route(struct mirror *mirror, enum family family, struct rib_entry *entry)
{
	struct rib *rib = &mirror->ribs[family];
	struct role *role = &mirror->roles.routes[family];
	struct rib_key key = key_of_entry(rib, entry);
	struct target old = entry->chosen, new = choose(mirror, family, entry, &key);

	if (!new.is_set && old.is_set) {
		role_remove(role, key.bytes, key.length);
	} else if (memcmp(&new, &old, sizeof(new)) &&
		   !role_set(role, key.bytes, key.length, answer_for(mirror, family, new))) {
		/* The helper knows all routes, but not which the operator wants in the stack. */
		enum action tier = mirror->config->bypass_count ? LEAVE_TO_STACK : LEAVE_TO_FIB;

		role_abandon(role, key.bytes, (struct answer){ tier, { REASON_table_full } });
		rib->size_at_overflow = rib->size_at_overflow ?: rib->prefixes.count;
	}
	entry->chosen = new;
	target_release(mirror, old);
}

void selection_set_hash(struct mirror *mirror, enum family family, uint8_t fields)
{
	struct rib *rib = &mirror->ribs[family];

	if (fields == mirror->hash_fields[family])
		return;
	mirror->hash_fields[family] = fields;
	hp_dict_for_each(struct rib_entry, entry, &rib->prefixes) {
		struct target old = entry->chosen;

		if (old.action != SPREAD)
			continue;
		/* So that the same choice is written again. */
		entry->chosen = target_hand_over(LEAVE_TO_STACK, REASON_behind);
		write_route(mirror, family, entry);
		target_release(mirror, old);
	}
}

static void write_source(struct mirror *mirror, enum family family, const struct rib_key *key,
			 const struct route *own)
{
	struct role *role = &mirror->roles.sources[family];
	bool is_bypass = own && own->target.argument == REASON_bypass;

	if (!own)
		role_remove(role, key->bytes, key->length);
	else if (!role_set(role, key->bytes, key->length,
			   to_stack(is_bypass ? REASON_bypass : REASON_own_source)))
		role_abandon(role, key->bytes, to_stack(REASON_table_full));
}

static void write_local(struct mirror *mirror, enum family family, const struct rib_key *key,
			const struct route *own)
{
	struct role *role = &mirror->roles.locals[family];

	if (own)
		role_set(role, key->bytes, key->length, to_stack(REASON_local));
	else
		role_remove(role, key->bytes, key->length);
}

static void update_cover(struct mirror *mirror, enum family family, const struct rib_key *key,
			 const struct route *local)
{
	struct rib *rib = &mirror->ribs[family];
	uint8_t *cover;

	if (key->length == 8 * address_size(family) ||
	    (!local && !rib->covers_by_length[key->length]))
		return;
	cover = hp_dict_find(&rib->covers, key);
	if (!cover == !local)
		return;
	if (local)
		*(uint8_t *)hp_dict_add(&rib->covers, key) = local->target.argument;
	else
		hp_dict_remove(&rib->covers, cover);
	rib->covers_by_length[key->length] += local ? 1 : -1;

	hp_dict_for_each(struct rib_entry, entry, &rib->prefixes) {
		struct rib_key inner = key_of_entry(rib, entry);

		if (inner.length > key->length &&
		    !memcmp(inner.bytes, key->bytes, key->length / 8)) {
			inner = shorten(inner, key->length);
			if (!memcmp(&inner, key, sizeof(inner)))
				write_route(mirror, family, entry);
		}
	}
}

void selection_update(struct mirror *mirror, enum family family, struct rib_entry *entry,
		      bool was_own)
{
	struct rib *rib = &mirror->ribs[family];
	struct rib_key key = key_of_entry(rib, entry);
	const struct route *own = NULL, *local = NULL, *own_local = NULL;

	for_each_route(route, rib, entry) {
		own = route->is_own ? route : own;
		local = route->is_local ? route : local;
		own_local = route->is_own && route->is_local ? route : own_local;
	}
	if (own || was_own) {
		write_source(mirror, family, &key, own);
		write_local(mirror, family, &key, own_local);
	}
	write_route(mirror, family, entry);
	update_cover(mirror, family, &key, local);
	if (!entry->first_route)
		hp_dict_remove(&rib->prefixes, entry);

	/* Abandoned ranges come back only with a dump, which is worth it once they fit. */
	if (rib->prefixes.count < rib->size_at_overflow / 8 * 7)
		mirror->needs_tidying |= ONLY(family);
}
