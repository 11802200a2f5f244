/*
 * Equal-cost groups. A flow's hash picks one of a group's 256 buckets, which names a next hop.
 *
 * The buckets are shared out by weight among all legs, dead or alive, and then those of the dead
 * among the living. So a leg's death moves only its own flows. The result depends on the legs
 * alone, not on their order or history, so flows also stay put when the mirror starts afresh.
 */
#include <stdlib.h>
#include <string.h>

#include "mirror.h"

#define BUCKETS 256
#define KEY_BITS 20

static int compare_legs(const void *left, const void *right, void *hops)
{
	const struct hop *all = hops;

	return memcmp(&all[((const struct group_leg *)left)->hop].key,
		      &all[((const struct group_leg *)right)->hop].key, sizeof(struct hop_key));
}

static void sort_legs(struct mirror *mirror, struct group_key *key)
{
	qsort_r(key->legs, key->leg_count, sizeof(key->legs[0]), compare_legs, mirror->hops);
}

/* The leg that has the middle of the index-th of `count` equal parts of the total weight. */
static const struct group_leg *pick(const struct group_key *group, bool only_living,
				    unsigned int index, unsigned int count)
{
	uint64_t total = 0, point;

	for (uint32_t i = 0; i < group->leg_count; i++)
		total += only_living && group->legs[i].is_dead ? 0 : group->legs[i].weight;
	point = total * (2 * index + 1) / (2 * count);
	for (uint32_t i = 0; i < group->leg_count; i++) {
		if (only_living && group->legs[i].is_dead)
			continue;
		if (point < group->legs[i].weight)
			return &group->legs[i];
		point -= group->legs[i].weight;
	}
	return NULL;
}

static void bucket_key(uint8_t key[3], uint16_t id, unsigned int bucket)
{
	memset(key, 0, 3);
	hp_put_bits(key, 0, KEY_BITS, id * BUCKETS + bucket);
}

static void write_buckets(struct mirror *mirror, uint16_t id, const struct group_key *group)
{
	const struct group_leg *owners[BUCKETS];
	unsigned int orphans = 0, adopted = 0;

	for (unsigned int bucket = 0; bucket < BUCKETS; bucket++) {
		owners[bucket] = pick(group, false, bucket, BUCKETS);
		orphans += owners[bucket] && owners[bucket]->is_dead;
	}
	for (unsigned int bucket = 0; bucket < BUCKETS; bucket++) {
		const struct group_leg *leg = owners[bucket];
		struct answer answer = to_stack(REASON_special_route);
		uint8_t key[3];

		if (leg && leg->is_dead && !(leg = pick(group, true, adopted++, orphans)))
			answer = to_stack(REASON_link_down);
		if (leg && leg->hop)
			answer = (struct answer){ VIA, { leg->hop } };
		bucket_key(key, id, bucket);
		role_set(&mirror->roles.groups, key, KEY_BITS, answer);
	}
}

static void release_legs(struct mirror *mirror, const struct group_key *group)
{
	for (uint32_t i = 0; i < group->leg_count; i++)
		hop_release(mirror, group->legs[i].hop);
}

/* The group's legs as they are now, each with a use of its hop. */
static struct group_key take_legs(struct mirror *mirror, const struct group_key *key)
{
	const struct object_message *object = hp_dict_find(&mirror->objects, &key->object);
	struct group_key legs = *key;

	for (uint32_t i = 0; i < legs.leg_count; i++)
		mirror->hops[legs.legs[i].hop].users += !!legs.legs[i].hop;
	if (!object || object->leg.is_special)
		return legs;
	for (; legs.leg_count < object->member_count; legs.leg_count++) {
		struct hop_key member = { .object = object->members[legs.leg_count].id,
					  .mtu = key->mtu,
					  .family = key->family };

		legs.legs[legs.leg_count] = (struct group_leg){
			.hop = hop_take(mirror, &member),
			.weight = object->members[legs.leg_count].weight,
		};
	}
	sort_legs(mirror, &legs);
	return legs;
}

static void publish(struct mirror *mirror, uint16_t id, bool is_new)
{
	struct group *group = &mirror->groups[id];
	struct group_key legs = take_legs(mirror, &group->key);

	if (is_new || memcmp(&legs, &group->written, sizeof(legs)))
		write_buckets(mirror, id, &legs);
	release_legs(mirror, &group->written);
	group->written = legs;
}

struct target group_take(struct mirror *mirror, const struct group_key *unsorted)
{
	struct group_key key = *unsorted;
	uint16_t *known, id;

	if (!mirror->roles.groups.table || !role_has(&mirror->roles.routes[key.family], SPREAD))
		return target_hand_over(LEAVE_TO_FIB, REASON_special_route);
	sort_legs(mirror, &key);
	known = hp_dict_find(&mirror->group_ids, &key);
	if (known) {
		mirror->groups[*known].users++;
		return (struct target){ SPREAD, true, *known };
	}
	id = hp_pool_take(&mirror->group_pool, &mirror->unused_groups, 1);
	if (!id) {
		mirror->roles.groups.has_overflowed = true;
		return target_hand_over(LEAVE_TO_FIB, REASON_table_full);
	}
	mirror->groups[id] = (struct group){ .key = key, .users = 1 };
	*(uint16_t *)hp_dict_add(&mirror->group_ids, &key) = id;
	publish(mirror, id, true);
	mirror->needs_publishing |= mirror->survey.validates_sources;
	return (struct target){ SPREAD, true, id };
}

void group_release(struct mirror *mirror, uint16_t id)
{
	struct group *group = &mirror->groups[id];

	if (--group->users)
		return;
	for (unsigned int bucket = 0; bucket < BUCKETS; bucket++) {
		uint8_t key[3];

		bucket_key(key, id, bucket);
		role_remove(&mirror->roles.groups, key, KEY_BITS);
	}
	release_legs(mirror, &group->written);
	hp_dict_remove(&mirror->group_ids, hp_dict_find(&mirror->group_ids, &group->key));
	hp_pool_retire(&mirror->group_pool, id);
}

void groups_publish(struct mirror *mirror)
{
	for (uint32_t id = 1; id < mirror->unused_groups.next; id++)
		if (mirror->groups[id].users && mirror->groups[id].key.object)
			publish(mirror, id, false);
}
