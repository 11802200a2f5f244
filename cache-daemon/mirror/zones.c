/* Sorts the links into zones, so that the work on rules does not grow with the number of VLANs. */
#include <string.h>

#include "mirror.h"

static bool matches(const struct pattern *pattern, const struct link_identity *link)
{
	for (size_t i = 0; i < sizeof(*link); i++)
		if ((((const uint8_t *)link)[i] & pattern->mask.bytes[i]) !=
		    pattern->value.bytes[i])
			return false;
	return true;
}

static void collect_patterns(struct hp_dict *patterns, const struct ruleset *ruleset)
{
	for (size_t i = 0; i < ruleset->chain_count; i++) {
		const struct chain *chain = &ruleset->chains[i];

		for (size_t at = 0; at < chain->step_count; at++) {
			struct step step = chain->steps[at];

			while ((step.kind == TEST_INGRESS || step.kind == TEST_EGRESS) &&
			       step.count--)
				hp_dict_add(patterns, &ruleset->patterns[step.first++]);
		}
	}
}

/* It is the same for two links only if they are of one zone. */
static uint64_t signature_of(const struct link *link, const struct link_identity *identity,
			     const struct hp_dict *patterns)
{
	uint64_t signature = link->transit << 1 | !!link->port;

	hp_dict_for_each(uint8_t, member, patterns)
		if (matches(hp_dict_key(patterns, member), identity))
			signature += hp_hash_bytes(0, hp_dict_key(patterns, member),
						   sizeof(struct pattern));
	return signature;
}

static void place_link(struct zones *zones, struct hp_dict *numbers, struct link *link,
		       const struct hp_dict *patterns)
{
	struct link_identity identity = { .ifindex = link->state.ifindex };
	uint64_t signature;
	uint32_t *number;

	strcpy(identity.name, link->state.name);
	signature = signature_of(link, &identity, patterns);
	number = hp_dict_add(numbers, &signature);
	if (!*number) {
		*number = numbers->count;
		zones->digest = hp_hash_bytes(zones->digest, &signature, sizeof(signature));
	}
	link->zone = (*number - 1) % MAX_ZONES;
	zones->members[link->zone] = identity;
	zone_set_add(&zones->all, link->zone);
	if (link->port)
		zone_set_add(&zones->fast, link->zone);
	for_each_family(family)
		if (link->transit & ONLY(family))
			zone_set_add(&zones->transit[family], link->zone);
}

void zones_find(struct mirror *mirror, const struct ruleset *const rulesets[2])
{
	struct hp_dict patterns = HP_DICT(sizeof(struct pattern), 1);
	struct hp_dict numbers = HP_DICT(sizeof(uint64_t), sizeof(uint32_t));
	struct zones *zones = &mirror->netfilter.zones;
	struct link none = { 0 }; /* what this machine's own packets came in by */

	*zones = (struct zones){ 0 };
	collect_patterns(&patterns, rulesets[0]);
	collect_patterns(&patterns, rulesets[1]);
	place_link(zones, &numbers, &none, &patterns);
	hp_dict_for_each(struct link, link, &mirror->links)
		place_link(zones, &numbers, link, &patterns);
	zones->count = numbers.count <= MAX_ZONES ? numbers.count : 0;
	hp_dict_clear(&numbers);
	hp_dict_clear(&patterns);
}

struct zone_set zones_matching(const struct zones *zones, const struct pattern *pattern)
{
	struct zone_set set = { 0 };

	for (unsigned int zone = 0; zone < zones->count; zone++)
		if (matches(pattern, &zones->members[zone]))
			zone_set_add(&set, zone);
	return set;
}

struct box zones_everything(const struct zones *zones)
{
	return (struct box){ .links = { zones->all, zones->all } };
}
