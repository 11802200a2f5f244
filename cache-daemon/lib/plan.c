#include "plan.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "multicast.h"
#include "notes.h"
#include "profiles.h"
#include "settings.h"

void hp_plan_init(struct hp_plan *plan, struct hp_contents *contents)
{
	size_t count = HP_ALL_TABLES(&contents->schema);

	*plan = (struct hp_plan){
		.contents = contents,
		.touched = hp_alloc(count, sizeof(*plan->touched)),
		.counts = hp_alloc(count, sizeof(*plan->counts)),
		.ledgers = hp_ledgers_create(&contents->schema, contents->ledgers),
	};
	for (size_t i = 0; i < count; i++) {
		plan->touched[i] = hp_entries_of(&contents->schema.tables[i]);
		plan->counts[i] = contents->tables[i].entries.count;
	}
}

void hp_plan_free(struct hp_plan *plan)
{
	for (size_t i = 0; i < HP_ALL_TABLES(&plan->contents->schema); i++)
		hp_dict_clear(&plan->touched[i]);
	hp_ledgers_free(&plan->contents->schema, plan->ledgers);
	free(plan->touched);
	free(plan->counts);
	free(plan->changes.bytes);
}

const struct hp_held *hp_plan_find(const struct hp_plan *plan, size_t table, const void *key)
{
	const struct hp_held *held =
		hp_dict_find(&plan->touched[table], key) ?:
			hp_dict_find(&plan->contents->tables[table].entries, key);

	return held && !held->is_removed ? held : NULL;
}

int hp_plan_expect(const struct hp_plan *plan, size_t table, const void *key, bool must_exist)
{
	const char *name = plan->contents->schema.tables[table].name;

	if (!!hp_plan_find(plan, table, key) == must_exist)
		return 0;
	return must_exist ? hp_fail(ENOENT, "%s: there is no such entry", name) :
			    hp_fail(EEXIST, "%s: there already is such an entry", name);
}

int hp_expectation_stage(struct hp_changes *changes, const struct hp_schema *schema, size_t table,
			 const void *key, json_t *must_exist)
{
	if (!json_is_boolean(must_exist))
		return hp_fail(EINVAL, "expected true if it must exist, or false if it must not");
	hp_changes_add_entry(changes, HP_EXPECT, schema, table, key, json_is_true(must_exist),
			     NULL);
	return 0;
}

int hp_plan_put(struct hp_plan *plan, size_t index, const void *key, unsigned int action,
		const void *data)
{
	const struct hp_schema *schema = &plan->contents->schema;
	const struct hp_table_schema *table = &schema->tables[index];
	const struct hp_held *old = hp_plan_find(plan, index, key);
	struct hp_change *change;
	struct hp_held *held;

	if (!old && plan->counts[index] >= table->size)
		return hp_fail(ENOSPC, "%s: the table is full", table->name);
	plan->counts[index] += !old;
	if (old)
		hp_ledgers_note(schema, plan->ledgers, index, key, old->action, old->data, false);
	hp_ledgers_note(schema, plan->ledgers, index, key, action, data, true);
	change = hp_changes_add_entry(&plan->changes, HP_PUT, schema, index, key, action, data);
	change->sequence = old ? old->sequence : ++plan->contents->sequence;
	change->line = plan->line;

	held = hp_dict_add(&plan->touched[index], key);
	*held = (struct hp_held){ change->sequence, .line = plan->line, .action = action };
	memcpy(held->data, data, table->data_bytes);
	return 0;
}

static int refuse_const(const struct hp_plan *plan, size_t table, const void *key)
{
	if (!hp_entry_is_const(plan->contents, table, key))
		return 0;
	return hp_fail(EPERM, "%s: that entry is const", plan->contents->schema.tables[table].name);
}

int hp_plan_remove(struct hp_plan *plan, size_t table, const void *key)
{
	const struct hp_schema *schema = &plan->contents->schema;
	const struct hp_held *old = hp_plan_find(plan, table, key);

	if (!old)
		return hp_plan_expect(plan, table, key, true);
	if (refuse_const(plan, table, key))
		return -EPERM;
	hp_ledgers_note(schema, plan->ledgers, table, key, old->action, old->data, false);
	plan->counts[table]--;
	hp_changes_add_entry(&plan->changes, HP_REMOVE, schema, table, key, 0, NULL)->line =
		plan->line;
	((struct hp_held *)hp_dict_add(&plan->touched[table], key))->is_removed = true;
	return 0;
}

struct hp_changes hp_plan_keys(const struct hp_plan *plan, size_t table)
{
	const struct hp_dict *sources[] = { &plan->touched[table],
					    &plan->contents->tables[table].entries };
	struct hp_changes keys = { 0 };

	for (size_t i = 0; i < ARRAY_SIZE(sources); i++)
		hp_dict_for_each(struct hp_held, held, sources[i])
			if (hp_plan_find(plan, table, hp_dict_key(sources[i], held)) == held)
				hp_changes_add_entry(&keys, 0, &plan->contents->schema, table,
						     hp_dict_key(sources[i], held), 0, NULL);
	return keys;
}

static void clear(struct hp_plan *plan, size_t table)
{
	const struct hp_schema *schema = &plan->contents->schema;
	const struct hp_dict *sources[] = { &plan->touched[table],
					    &plan->contents->tables[table].entries };

	/* Removing an entry that is already among the touched does not move the others. */
	for (size_t i = 0; i < ARRAY_SIZE(sources); i++)
		hp_dict_for_each(struct hp_held, held, sources[i])
			if (hp_plan_find(plan, table, hp_dict_key(sources[i], held)) &&
			    !hp_entry_is_const(plan->contents, table,
					       hp_dict_key(sources[i], held)))
				hp_plan_remove(plan, table, hp_dict_key(sources[i], held));
	if ((int)table == schema->members) {
		clear(plan, HP_GROUPS(schema));
		clear(plan, HP_NODES(schema));
	}
}

static int check_is_first(const struct hp_plan *plan, const struct hp_change *staged)
{
	const struct hp_held *held = hp_dict_find(&plan->touched[staged->target], staged->bytes);
	const char *name = plan->contents->schema.tables[staged->target].name;

	if (!held || held->is_removed)
		return 0;
	if (held->line)
		return hp_fail(EEXIST, "%s: line %u has an entry with the same key", name,
			       held->line);
	return hp_fail(EEXIST, "%s: an earlier entry has the same key", name);
}

static int put_staged(struct hp_plan *plan, const struct hp_change *staged)
{
	const struct hp_table_schema *table = &plan->contents->schema.tables[staged->target];

	if (refuse_const(plan, staged->target, staged->bytes))
		return -EPERM;
	return (table->has_settings ? hp_settings_put : hp_plan_put)(
		plan, staged->target, staged->bytes, staged->action,
		staged->bytes + hp_key_size(table));
}

static int change_default(struct hp_plan *plan, const struct hp_change *staged)
{
	const uint8_t *data = staged->kind == HP_SET_DEFAULT ? staged->bytes : NULL;

	if (data && hp_profile_check(plan, staged->target, staged->action, data, false))
		return -ENOENT;
	hp_ledgers_note_default(&plan->contents->schema, plan->ledgers, staged->target,
				staged->action, data);
	hp_changes_copy(&plan->changes, staged);
	return 0;
}

int hp_plan_add(struct hp_plan *plan, const struct hp_change *staged)
{
	plan->line = staged->line;
	switch (staged->kind) {
	case HP_INSERT:
		return check_is_first(plan, staged) ?: put_staged(plan, staged);
	case HP_PUT:
		return put_staged(plan, staged);
	case HP_REMOVE:
		return hp_plan_remove(plan, staged->target, staged->bytes);
	case HP_EXPECT:
		return hp_plan_expect(plan, staged->target, staged->bytes, staged->action);
	case HP_NOTE:
		return hp_note_plan(plan, staged);
	case HP_SET_DEFAULT:
	case HP_RESET_DEFAULT:
		return change_default(plan, staged);
	case HP_PROFILE:
		return hp_profile_plan(plan, staged);
	case HP_SETTINGS:
		return hp_settings_plan(plan, staged);
	case HP_CLEAR:
		clear(plan, staged->target);
		return 0;
	case HP_MULTICAST:
		return hp_multicast_plan(plan, (const void *)staged->bytes);
	default:
		hp_changes_copy(&plan->changes, staged);
		return 0;
	}
}
