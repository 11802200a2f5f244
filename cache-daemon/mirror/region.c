#include "region.h"

#include <stdlib.h>

struct zone_set zones_in_both(struct zone_set one, struct zone_set other)
{
	for (size_t i = 0; i < ARRAY_SIZE(one.words); i++)
		one.words[i] &= other.words[i];
	return one;
}

struct zone_set zones_in_either(struct zone_set one, struct zone_set other)
{
	for (size_t i = 0; i < ARRAY_SIZE(one.words); i++)
		one.words[i] |= other.words[i];
	return one;
}

struct zone_set zones_without(struct zone_set one, struct zone_set other)
{
	for (size_t i = 0; i < ARRAY_SIZE(one.words); i++)
		one.words[i] &= ~other.words[i];
	return one;
}

bool zone_set_is_empty(struct zone_set set)
{
	for (size_t i = 0; i < ARRAY_SIZE(set.words); i++)
		if (set.words[i])
			return false;
	return true;
}

bool box_narrow(struct box *box, const struct box *other)
{
	uint64_t *value = box->pattern.value.words, *mask = box->pattern.mask.words;
	const struct pattern *its = &other->pattern;

	for (size_t i = 0; i < ARRAY_SIZE(its->mask.words); i++) {
		if ((value[i] ^ its->value.words[i]) & mask[i] & its->mask.words[i])
			return false;
		value[i] |= its->value.words[i];
		mask[i] |= its->mask.words[i];
	}
	for (enum direction direction = INGRESS; direction < DIRECTIONS; direction++) {
		box->links[direction] =
			zones_in_both(box->links[direction], other->links[direction]);
		if (zone_set_is_empty(box->links[direction]))
			return false;
	}
	return true;
}

bool box_contains(const struct box *outer, const struct box *inner)
{
	const struct pattern *wide = &outer->pattern, *narrow = &inner->pattern;

	for (size_t i = 0; i < ARRAY_SIZE(wide->mask.words); i++)
		if (wide->mask.words[i] &
		    (~narrow->mask.words[i] | (wide->value.words[i] ^ narrow->value.words[i])))
			return false;
	return zone_set_is_empty(zones_without(inner->links[INGRESS], outer->links[INGRESS])) &&
	       zone_set_is_empty(zones_without(inner->links[EGRESS], outer->links[EGRESS]));
}

void region_append(struct region *region, const struct box *box)
{
	region->boxes = hp_grow(region->boxes, &region->room, region->count + 1, sizeof(*box));
	region->boxes[region->count++] = *box;
}

bool region_has_box(const struct region *region, const struct box *box)
{
	for_each_box(known, region)
		if (box_contains(known, box))
			return true;
	return false;
}

void region_absorb(struct region *region, const struct box *box)
{
	size_t kept = 0;

	if (region_has_box(region, box))
		return;
	for_each_box(known, region)
		if (!box_contains(box, known))
			region->boxes[kept++] = *known;
	region->count = kept;
	region_append(region, box);
}

struct region region_copy(const struct region *region)
{
	struct region copy = { 0 };

	for_each_box(box, region)
		region_append(&copy, box);
	return copy;
}

void region_clear(struct region *region)
{
	free(region->boxes);
	*region = (struct region){ 0 };
}

static bool replace_if_small(struct region *region, struct region *result, size_t most)
{
	if (result->count > most) {
		region_clear(result);
		return false;
	}
	region_clear(region);
	*region = *result;
	return true;
}

bool region_narrow(struct region *region, const struct region *other, size_t most)
{
	struct region result = { 0 };

	for_each_box(box, region) {
		for_each_box(its, other) {
			struct box common = *box;

			if (result.count <= most && box_narrow(&common, its))
				region_append(&result, &common);
		}
	}
	return replace_if_small(region, &result, most);
}

/* Each piece agrees with the hole up to some point, and differs there. So prefixes stay prefixes.
 */
static void append_difference(struct region *region, struct box rest, const struct box *hole)
{
	struct box piece = rest;

	if (!box_narrow(&piece, hole)) {
		region_append(region, &rest);
		return;
	}
	for (enum direction direction = INGRESS; direction < DIRECTIONS; direction++) {
		piece = rest;
		piece.links[direction] =
			zones_without(rest.links[direction], hole->links[direction]);
		if (!zone_set_is_empty(piece.links[direction]))
			region_append(region, &piece);
		rest.links[direction] =
			zones_in_both(rest.links[direction], hole->links[direction]);
	}
	for (size_t i = 0; i < sizeof(union fields); i++) {
		uint8_t open = hole->pattern.mask.bytes[i] & ~rest.pattern.mask.bytes[i];

		for (uint8_t bit = 0x80; open && bit; bit >>= 1) {
			if (!(open & bit))
				continue;
			rest.pattern.mask.bytes[i] |= bit;
			rest.pattern.value.bytes[i] |= hole->pattern.value.bytes[i] & bit;
			piece = rest;
			piece.pattern.value.bytes[i] ^= bit;
			region_append(region, &piece);
		}
	}
}

bool region_subtract(struct region *region, const struct region *other, size_t most)
{
	struct region result = region_copy(region);

	for_each_box(hole, other) {
		struct region before = result;

		if (result.count > most)
			break;
		result = (struct region){ 0 };
		for_each_box(box, &before)
			if (result.count <= most)
				append_difference(&result, *box, hole);
		region_clear(&before);
	}
	return replace_if_small(region, &result, most);
}
