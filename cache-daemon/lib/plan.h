/*
 * Plays a batch through against the contents, without changing them. What comes out is a list of
 * simple changes, none of which can be refused.
 */
#pragma once

#include "contents.h"

struct hp_plan {
	struct hp_contents *contents;
	struct hp_changes changes;
	uint32_t line; /* of the change that is being planned */

	/* For each table: the entries that the batch has touched, and how many it then has. */
	struct hp_dict *touched;
	size_t *counts;
	struct hp_ledger *ledgers;
};

void hp_plan_init(struct hp_plan *plan, struct hp_contents *contents);
void hp_plan_free(struct hp_plan *plan);

/* Each returns 0, or a negative errno if the batch must be refused. */
int hp_plan_add(struct hp_plan *plan, const struct hp_change *staged);
int hp_plan_put(struct hp_plan *plan, size_t table, const void *key, unsigned int action,
		const void *data);
int hp_plan_remove(struct hp_plan *plan, size_t table, const void *key);

/* Whether the table by now has the key, or lacks it, as a client demands. */
int hp_plan_expect(const struct hp_plan *plan, size_t table, const void *key, bool must_exist);

/* Append an HP_EXPECT, for the truth value that a client gave. */
int hp_expectation_stage(struct hp_changes *changes, const struct hp_schema *schema, size_t table,
			 const void *key, json_t *must_exist);

/* The keys that the table would have by now, each as the bytes of a change. Free its `bytes`. */
struct hp_changes hp_plan_keys(const struct hp_plan *plan, size_t table);

/* The entry that the table would have by now, or NULL. The next change may move it. */
const struct hp_held *hp_plan_find(const struct hp_plan *plan, size_t table, const void *key);
