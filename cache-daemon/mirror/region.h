/* Sets of packets of one family, as far as the gates can tell packets apart. */
#pragma once

#include "netlink/messages.h"

#define MAX_ZONES 256

enum direction { INGRESS, EGRESS, DIRECTIONS };

/* A zone is all the links that no rule tells apart. */
struct zone_set {
	uint64_t words[MAX_ZONES / 64];
};

union fields {
	struct {
		uint8_t src[16], dst[16], protocol, tcp_flags;
		uint8_t is_icmp_error, is_truncated, is_to_local; /* each has one bit */
	};
	uint8_t bytes[40];
	uint64_t words[5];
};

/* The value has no bit outside the mask. */
struct pattern {
	union fields value, mask;
};

struct box {
	struct pattern pattern;
	struct zone_set links[DIRECTIONS];
};

/* A union of boxes, which may overlap. */
struct region {
	struct box *boxes;
	size_t count, room;
};

#define for_each_box(name, region)                     \
	for (const struct box *name = (region)->boxes; \
	     name && name < (region)->boxes + (region)->count; name++)

static inline void zone_set_add(struct zone_set *set, unsigned int zone)
{
	set->words[zone / 64] |= 1ULL << zone % 64;
}

static inline bool zone_set_has(const struct zone_set *set, unsigned int zone)
{
	return set->words[zone / 64] >> zone % 64 & 1;
}

struct zone_set zones_in_both(struct zone_set one, struct zone_set other);
struct zone_set zones_in_either(struct zone_set one, struct zone_set other);
struct zone_set zones_without(struct zone_set one, struct zone_set other);
bool zone_set_is_empty(struct zone_set set);

/* Narrows `box` to what is also in `other`. Returns false if that is nothing. */
bool box_narrow(struct box *box, const struct box *other);
bool box_contains(const struct box *outer, const struct box *inner);

void region_append(struct region *region, const struct box *box);
/* Like region_append(), but no box stays that another one contains. */
void region_absorb(struct region *region, const struct box *box);
bool region_has_box(const struct region *region, const struct box *box);
struct region region_copy(const struct region *region);
void region_clear(struct region *region);

/* If the result would have more than `most` boxes, these return false and change nothing. */
bool region_narrow(struct region *region, const struct region *other, size_t most);
bool region_subtract(struct region *region, const struct region *other, size_t most);
