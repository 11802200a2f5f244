/*
 * The firewall and nat gates of netfilter's forwarding path.
 *
 * A survey reads the rules (ruleset.h) and sorts the links into zones (zones.c). From those it
 * works out which packets each base chain may act on (impact.c), and adds the translated flows that
 * no rule accounts for (translations.c). gates.c closes the fast path for the result. Every step
 * that cannot be exact errs towards more packets.
 */
#pragma once

#include "lib/table.h"
#include "reasons.h"
#include "ruleset.h"

#define GATE_ROWS HP_DICT(sizeof(struct hp_row), sizeof(enum reason))

struct mirror;

struct zones {
	unsigned int count;			 /* 0 if there would be too many */
	struct link_identity members[MAX_ZONES]; /* one of each */
	struct zone_set all, fast;
	struct zone_set transit[FAMILIES]; /* with routes to more than their own subnets */
	uint64_t digest;
};

/* The packets that one cause may act on, of those that a fast tier could take. */
struct impact {
	enum reason reason;
	char cause[ADVICE_BYTES];
	const char *remark; /* why it is all packets, or NULL */
	struct region regions[FAMILIES];
};

/* It is kept from one survey to the next, and worked out again only if the digests change. */
struct netfilter {
	struct ruleset nftables;
	uint32_t generation; /* of that, or 0 if it must be read again */
	struct zones zones;
	struct impact *impacts;
	size_t impact_count;
	uint64_t digest;

	struct impact leftovers; /* translated flows */
	uint64_t leftovers_digest, address_changes;
	int64_t leftovers_due; /* milliseconds */

	struct hp_dict rows[FAMILIES]; /* that are in the gates tables */
};

/* netfilter.c */
void netfilter_init(struct netfilter *netfilter);
void netfilter_free(struct netfilter *netfilter);

/* nftables.c, iptables.c */
int nftables_read(struct mirror *mirror);
void iptables_read(struct mirror *mirror, struct ruleset *ruleset);

/* zones.c */
void zones_find(struct mirror *mirror, const struct ruleset *const rulesets[2]);
struct zone_set zones_matching(const struct zones *zones, const struct pattern *pattern);
struct box zones_everything(const struct zones *zones);

/* impact.c */
void impact_add_chain(struct impact *impact, const struct zones *zones,
		      const struct ruleset *ruleset, const struct chain *base, int64_t *work_left);
/* Add all packets, both ways, of the connections that have a packet in the box. */
void impact_add_connections(struct impact *impact, const struct zones *zones, enum family family,
			    struct box box);
void impact_add_everything(struct impact *impact, const struct zones *zones, enum family family);
void impact_clear(struct impact *impact);

/* translations.c */
void translations_check(struct mirror *mirror);

/* gates.c. Rows are added before the interfaces are written, and removed after. */
void gates_close(struct mirror *mirror, const struct impact *impact);
void gates_add_rows(struct mirror *mirror);
void gates_remove_rows(struct mirror *mirror);

/* traffic.c: an array of phrases for `status`, which is empty if the impact is on all packets. */
json_t *impact_describe(const struct mirror *mirror, const struct impact *impact);
