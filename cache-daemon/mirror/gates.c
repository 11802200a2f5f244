/*
 * Closes the fast path for an impact: by rows in the program's gates table (gates.p4), or by whole
 * links if it has none.
 */
#include <netinet/in.h>
#include <stdlib.h>
#include <string.h>

#include "mirror.h"

/* A box with more pairs of links than this is widened to all links on one side. */
#define MOST_PAIRS 256
#define MOST_ROWS 4096

struct row_writer {
	struct hp_row row;
	unsigned int offset;
};

/* The links of one side of a box. A single NULL stands for all. */
struct side {
	const struct link *links[MOST_PAIRS];
	size_t count;
};

static const struct side any_link = { .count = 1 };

static bool has_all_links(const struct mirror *mirror, struct zone_set links)
{
	return zone_set_is_empty(zones_without(mirror->netfilter.zones.fast, links));
}

static struct side side_of(const struct mirror *mirror, struct zone_set links)
{
	struct side side = { 0 };

	if (has_all_links(mirror, links))
		return any_link;
	hp_dict_for_each(struct link, link, &mirror->links) {
		if (!link->port || !zone_set_has(&links, link->zone))
			continue;
		if (side.count == MOST_PAIRS)
			return any_link;
		side.links[side.count++] = link;
	}
	return side;
}

static void put(struct row_writer *writer, unsigned int width, uint64_t value, uint64_t mask)
{
	hp_put_bits(writer->row.value, writer->offset, width, value & mask);
	hp_put_bits(writer->row.mask, writer->offset, width, mask);
	writer->offset += width;
}

static struct hp_row row_for(enum family family, const struct pattern *pattern,
			     const struct link *in, const struct link *out, bool only_multipath)
{
	const union fields *value = &pattern->value, *mask = &pattern->mask;
	struct row_writer writer = { .row.priority = 1 };

	put(&writer, 16, in ? in->id : 0, in ? UINT64_MAX : 0);
	put(&writer, 32, out ? out->port->ifindex : 0, out ? UINT64_MAX : 0);
	put(&writer, 12, out ? out->state.vlan : 0, out ? UINT64_MAX : 0);
	put(&writer, 1, only_multipath, only_multipath);
	put(&writer, 1, value->is_icmp_error, mask->is_icmp_error);
	put(&writer, 1, value->is_truncated, mask->is_truncated);
	put(&writer, 8, value->protocol, mask->protocol);
	put(&writer, 8, value->tcp_flags, only_multipath ? 0 : mask->tcp_flags);
	for (unsigned int i = 0; i < address_size(family); i++)
		put(&writer, 8, value->src[i], mask->src[i]);
	for (unsigned int i = 0; i < address_size(family); i++)
		put(&writer, 8, value->dst[i], mask->dst[i]);
	return writer.row;
}

static void want_row(struct hp_dict *rows, struct hp_row row, enum reason reason)
{
	enum reason *known = hp_dict_add(rows, &row);

	*known = *known ?: reason;
}

static void want_rows(struct mirror *mirror, enum family family, const struct box *box,
		      enum reason reason)
{
	struct side in = side_of(mirror, box->links[INGRESS]),
		    out = side_of(mirror, box->links[EGRESS]);
	struct hp_dict *rows = &mirror->survey.gate_rows[family];

	if (in.count * out.count > MOST_PAIRS)
		*(in.count > out.count ? &in : &out) = any_link;
	for (size_t pair = 0; pair < in.count * out.count; pair++) {
		const struct link *from = in.links[pair / out.count],
				  *to = out.links[pair % out.count];

		want_row(rows, row_for(family, &box->pattern, from, to, false), reason);
		/* Linux's hash is not ours, and a SYN must go the same way as what follows it. */
		if (box->pattern.mask.tcp_flags)
			want_row(rows, row_for(family, &box->pattern, from, to, true), reason);
	}
}

static void close_by_rows(struct mirror *mirror, enum family family, const struct impact *impact)
{
	struct survey *survey = &mirror->survey;

	for_each_box(box, &impact->regions[family]) {
		if (survey->gate_rows[family].count <= MOST_ROWS)
			want_rows(mirror, family, box, impact->reason);
		survey->gated[family] = zones_in_either(survey->gated[family], box->links[INGRESS]);
		survey->digest += hp_hash_bytes(family, box, sizeof(*box));
	}
	if (survey->gate_rows[family].count > MOST_ROWS)
		survey->gates_overflow[family] = survey->gates_overflow[family] ?: impact->reason;
}

static void close_for(struct mirror *mirror, const struct impact *impact, struct closure closure)
{
	closure.reason = impact->reason;
	survey_close(mirror, closure, "%s%s%s", impact->cause, impact->remark ? ": " : "",
		     impact->remark ?: "");
}

/* Returns false, and closes nothing, if no set of links would do. */
static bool close_by_links(struct mirror *mirror, enum family family, const struct impact *impact)
{
	struct zone_set closed[DIRECTIONS] = { 0 };

	for_each_box(box, &impact->regions[family]) {
		bool has_ingress = mirror->roles.interfaces.table &&
				   !has_all_links(mirror, box->links[INGRESS]);
		enum direction direction = has_ingress ? INGRESS : EGRESS;

		closed[direction] = zones_in_either(closed[direction], box->links[direction]);
		if (has_all_links(mirror, closed[direction]))
			return false;
	}
	hp_dict_for_each(struct link, link, &mirror->links)
		for (enum direction direction = INGRESS; direction < DIRECTIONS; direction++)
			if (link->port && zone_set_has(&closed[direction], link->zone))
				close_for(mirror, impact,
					  (struct closure){ .families = ONLY(family),
							    .directions = ONLY(direction),
							    .ifindex = link->state.ifindex });
	return true;
}

void gates_close(struct mirror *mirror, const struct impact *impact)
{
	struct closure narrow = { .directions = BOTH, .impact = impact },
		       wide = { .directions = BOTH };

	for_each_family(family) {
		if (!impact->regions[family].count)
			continue;
		if (mirror->roles.gates[family].table &&
		    role_has(&mirror->roles.interfaces, RECEIVE_GATED))
			narrow.families |= ONLY(family);
		else if (!close_by_links(mirror, family, impact))
			wide.families |= ONLY(family);
		if (narrow.families & ONLY(family) && !mirror->config->waived[impact->reason])
			close_by_rows(mirror, family, impact);
	}
	if (narrow.families)
		close_for(mirror, impact, narrow);
	if (wide.families)
		close_for(mirror, impact, wide);
}

/* ---- Writing the tables */

/* Returns NO_REASON, or that of a row for which there was no room. */
static enum reason add_rows(struct mirror *mirror, enum family family)
{
	struct hp_dict *wanted = &mirror->survey.gate_rows[family];
	struct role *role = &mirror->roles.gates[family];
	bool has_changed = false;

	hp_dict_for_each(enum reason, reason, wanted) {
		const struct hp_row *row = hp_dict_key(wanted, reason);
		const enum reason *written = hp_dict_find(&mirror->netfilter.rows[family], row);

		if (written && *written == *reason)
			continue;
		if (!role_set_row(role, row, to_stack(*reason)))
			return *reason;
		*(enum reason *)hp_dict_add(&mirror->netfilter.rows[family], row) = *reason;
		has_changed = true;
	}
	if (has_changed)
		hp_table_settle(role->table);
	return NO_REASON;
}

void gates_add_rows(struct mirror *mirror)
{
	for_each_family(family) {
		enum reason *overflow = &mirror->survey.gates_overflow[family];

		*overflow = *overflow ?: add_rows(mirror, family);
		mirror->roles.gates[family].has_overflowed = *overflow;
	}
}

void gates_remove_rows(struct mirror *mirror)
{
	for_each_family(family) {
		struct hp_dict *written = &mirror->netfilter.rows[family], kept = GATE_ROWS;

		hp_dict_for_each(enum reason, reason, written) {
			const struct hp_row *row = hp_dict_key(written, reason);

			if (hp_dict_find(&mirror->survey.gate_rows[family], row))
				*(enum reason *)hp_dict_add(&kept, row) = *reason;
			else
				role_remove_row(&mirror->roles.gates[family], row);
		}
		hp_dict_clear(written);
		*written = kept;
	}
}
