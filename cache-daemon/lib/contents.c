#include "contents.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>

#include "notes.h"

struct hp_dict hp_entries_of(const struct hp_table_schema *table)
{
	return HP_DICT(hp_key_size(table),
		       sizeof(struct hp_held) + (table->data_bytes + 7) / 8 * 8);
}

bool hp_entry_is_const(const struct hp_contents *contents, size_t table, const void *key)
{
	const struct hp_held *held = contents->schema.tables[table].has_some_const_entries ?
					     hp_dict_find(&contents->tables[table].entries, key) :
					     NULL;

	return held && held->is_const;
}

static int by_sequence(const void *a, const void *b)
{
	uint64_t first = (*(struct hp_held *const *)a)->sequence;
	uint64_t second = (*(struct hp_held *const *)b)->sequence;

	return (first > second) - (first < second);
}

struct hp_held **hp_held_in_order(const struct hp_dict *entries)
{
	struct hp_held **in_order = hp_alloc(entries->count, sizeof(*in_order));
	size_t count = 0;

	hp_dict_for_each(struct hp_held, held, entries)
		in_order[count++] = held;
	qsort(in_order, count, sizeof(*in_order), by_sequence);
	return in_order;
}

static void note(struct hp_contents *contents, size_t table, const void *key,
		 const struct hp_held *held, bool is_gained)
{
	hp_ledgers_note(&contents->schema, contents->ledgers, table, key, held->action, held->data,
			is_gained);
}

static int declare(struct hp_contents *contents, size_t index)
{
	const struct hp_table_schema *table = &contents->schema.tables[index];
	struct hp_table_contents *its = &contents->tables[index];
	json_t *described;
	size_t i;

	json_array_foreach(json_object_get(table->description, "entries"), i, described) {
		struct hp_entry entry;
		struct hp_held *held;

		if (hp_entry_unpack(table, described, &entry))
			return -EINVAL;
		held = hp_dict_add(&its->entries, entry.key);
		if (held->sequence)
			note(contents, index, entry.key, held, false);
		held->sequence = held->sequence ?: ++contents->sequence;
		hp_settings_set(table, entry.data, &(struct hp_settings){ .handle = i });
		held->action = entry.action;
		held->is_declared = true;
		held->is_const = json_is_true(json_object_get(described, "const"));
		memcpy(held->data, entry.data, table->data_bytes);
		note(contents, index, entry.key, held, true);
	}
	if (hp_entry_unpack(table, json_object_get(table->description, "default"),
			    &its->declared_default))
		return -EINVAL;
	its->default_entry = its->declared_default;
	return 0;
}

/* So that no revision of one program is taken for another's. JSON's readers keep 53 bits. */
static uint64_t first_revision(void)
{
	uint64_t random = 0;

	while (getrandom(&random, sizeof(random), 0) < 0 && errno == EINTR)
		continue;
	return random >> 12;
}

int hp_contents_init(struct hp_contents *contents, json_t *manifest)
{
	const struct hp_schema *schema = &contents->schema;

	*contents = (struct hp_contents){ 0 };
	if (hp_schema_read(&contents->schema, manifest))
		return -EINVAL;
	contents->tables = hp_alloc(HP_ALL_TABLES(schema), sizeof(*contents->tables));
	contents->ledgers = hp_ledgers_create(schema, NULL);
	contents->carried = hp_alloc(schema->counter_count, sizeof(*contents->carried));
	for (size_t i = 0; i < schema->counter_count; i++)
		contents->carried[i] = HP_DICT(sizeof(uint64_t), sizeof(uint64_t));
	for (size_t i = 0; i < HP_ALL_TABLES(schema); i++) {
		contents->tables[i].entries = hp_entries_of(&schema->tables[i]);
		contents->tables[i].notes =
			HP_DICT(hp_key_size(&schema->tables[i]), sizeof(json_t *));
		contents->tables[i].revision = first_revision();
		if (i < schema->table_count && declare(contents, i))
			return -EINVAL;
	}
	return 0;
}

void hp_contents_free(struct hp_contents *contents)
{
	for (size_t i = 0; contents->tables && i < HP_ALL_TABLES(&contents->schema); i++) {
		hp_dict_clear(&contents->tables[i].entries);
		hp_notes_free(&contents->tables[i].notes);
	}
	for (size_t i = 0; contents->carried && i < contents->schema.counter_count; i++)
		hp_dict_clear(&contents->carried[i]);
	hp_ledgers_free(&contents->schema, contents->ledgers);
	free(contents->tables);
	free(contents->carried);
	hp_schema_free(&contents->schema);
}

static void change_table(struct hp_contents *contents, const struct hp_change *change)
{
	const struct hp_table_schema *table = &contents->schema.tables[change->target];
	struct hp_table_contents *its = &contents->tables[change->target];
	struct hp_held *held;

	its->revision++;
	if (change->kind == HP_PUT) {
		held = hp_dict_add(&its->entries, change->bytes);
		if (held->sequence)
			note(contents, change->target, change->bytes, held, false);
		held->sequence = change->sequence;
		held->action = change->action;
		held->is_declared = false;
		memcpy(held->data, change->bytes + hp_key_size(table), table->data_bytes);
		note(contents, change->target, change->bytes, held, true);
	} else if (change->kind == HP_REMOVE) {
		if (!(held = hp_dict_find(&its->entries, change->bytes)))
			return;
		note(contents, change->target, change->bytes, held, false);
		hp_dict_remove(&its->entries, held);
		hp_notes_apply(contents, change);
	} else if ((its->is_default_set = change->kind == HP_SET_DEFAULT)) {
		its->default_entry.action = change->action;
		memcpy(its->default_entry.data, change->bytes, table->data_bytes);
	} else {
		its->default_entry = its->declared_default;
	}
	if (change->kind > HP_REMOVE)
		hp_ledgers_note_default(&contents->schema, contents->ledgers, change->target,
					its->default_entry.action, its->default_entry.data);
}

void hp_contents_apply(struct hp_contents *contents, const struct hp_change *change)
{
	const struct hp_carried *carried = (const void *)change->bytes;
	struct hp_held *held;

	switch (change->kind) {
	case HP_PUT ... HP_RESET_DEFAULT:
		change_table(contents, change);
		break;
	case HP_NOTE:
		hp_notes_apply(contents, change);
		break;
	case HP_PLACE:
		if ((held = hp_dict_find(&contents->tables[change->target].entries, change->bytes)))
			held->counts_at = change->counts_at;
		break;
	case HP_COUNT:
		*(uint64_t *)hp_dict_add(&contents->carried[change->target], &carried->index) +=
			carried->count;
	}
}

void hp_contents_removals(const struct hp_contents *contents, size_t index,
			  struct hp_changes *changes)
{
	const struct hp_table_schema *table = &contents->schema.tables[index];
	struct hp_entry entry;
	json_t *described;
	size_t i;

	json_array_foreach(json_object_get(table->description, "entries"), i, described)
		if (!hp_entry_unpack(table, described, &entry) &&
		    !hp_dict_find(&contents->tables[index].entries, entry.key))
			hp_changes_add_entry(changes, HP_REMOVE, &contents->schema, index,
					     entry.key, 0, NULL);
}
