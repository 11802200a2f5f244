#include "derive.h"

#include <errno.h>
#include <string.h>

#include "cells.h"
#include "timeouts.h"

bool hp_is_mirrored(const struct hp_program *program, size_t table)
{
	return program->follows_linux && program->contents.schema.tables[table].role;
}

int hp_check_default(const struct hp_program *program, size_t index, const struct hp_entry *entry)
{
	const struct hp_table_schema *table = &program->contents.schema.tables[index];
	const struct hp_entry *declared = &program->contents.tables[index].declared_default;

	if (entry->action == declared->action &&
	    !memcmp(entry->data, declared->data, table->data_bytes))
		return 0;
	if (table->has_const_default)
		return hp_fail(EPERM, "%s's default action is const", table->name);
	return hp_entry_check_scope(table, entry->action, true);
}

static struct hp_write write_at(const struct hp_table_schema *table, const uint8_t *key)
{
	struct hp_write write = { 0 };

	memcpy(write.row.value, key, table->key_bytes);
	if (!table->has_priorities) {
		write.length = hp_key_length(table, key);
		return write;
	}
	memcpy(write.row.mask, key + table->key_bytes, table->key_bytes);
	write.row.priority = hp_key_priority(table, key);
	return write;
}

static struct hp_write write_for(const struct hp_contents *contents, const struct hp_change *change)
{
	const struct hp_table_schema *table = &contents->schema.tables[change->target];
	const struct hp_entry *declared = &contents->tables[change->target].declared_default;
	struct hp_write write = { .is_default = true };
	const uint8_t *data = change->bytes;

	if (change->kind == HP_PUT || change->kind == HP_REMOVE) {
		write = write_at(table, change->bytes);
		data += hp_key_size(table);
	}
	write.is_removal = change->kind == HP_REMOVE;
	write.action = change->kind == HP_RESET_DEFAULT ? declared->action : change->action;
	if (!write.is_removal)
		memcpy(write.data, change->kind == HP_RESET_DEFAULT ? declared->data : data,
		       table->settings_at);
	return write;
}

/* An entry's new record goes on from the old one, but for the settings that the change gives. */
static void write_state(struct hp_program *program, const struct hp_change *put, uint8_t *record)
{
	const struct hp_table_schema *table = &program->contents.schema.tables[put->target];
	struct hp_settings settings = hp_settings_get(table, put->bytes + hp_key_size(table));
	const uint8_t *old = hp_entry_record(program, put->target, put->bytes);
	struct hp_meter meter = { 0 };
	uint64_t last_hit;

	if (table->meter) {
		if (old && !(settings.given & HP_GIVES_RATES))
			memcpy(&meter, old + table->meter_offset, sizeof(meter));
		else if (settings.has_rates)
			meter = hp_meter_with(&settings.rates);
		memcpy(record + table->meter_offset, &meter, sizeof(meter));
	}
	if (table->has_timeouts) {
		if (old && !(settings.given & HP_GIVES_TIMEOUT))
			memcpy(&last_hit, old + table->last_hit_offset, sizeof(last_hit));
		else
			last_hit = hp_timeouts_now();
		memcpy(record + table->last_hit_offset, &last_hit, sizeof(last_hit));
		if (settings.given & HP_GIVES_TIMEOUT)
			hp_timeouts_watch(program, put->target, settings.handle);
	}
}

static int write_table(struct hp_program *program, const struct hp_change *change)
{
	struct hp_write write = write_for(&program->contents, change);

	if (program->contents.schema.tables[change->target].has_settings && !write.is_removal) {
		hp_cells_resolve(program, change->target, &write);
		if (change->kind == HP_PUT)
			write_state(program, change, write.data);
	}
	return hp_table_apply(&program->tables[change->target], &write);
}

static void set_direct_count(struct hp_program *program, const struct hp_change *change)
{
	struct hp_counts *counts = hp_entry_counts(program, change->target, change->bytes), wanted;

	memcpy(&wanted,
	       change->bytes + hp_key_size(&program->contents.schema.tables[change->target]),
	       sizeof(wanted));
	if (!counts)
		return;
	__atomic_store_n(&counts->packets, wanted.packets, __ATOMIC_RELAXED);
	__atomic_store_n(&counts->bytes, wanted.bytes, __ATOMIC_RELAXED);
}

int hp_derive(struct hp_program *program, const struct hp_change *change)
{
	bool is_of_entry = change->kind <= HP_RESET_DEFAULT;
	int err = 0;

	if (change->kind == HP_SET_DIRECT_COUNT)
		set_direct_count(program, change);
	else if (is_of_entry && change->target < program->table_count)
		err = write_table(program, change);
	else if (is_of_entry && program->contents.schema.tables[change->target].profile)
		err = hp_cells_change(program, change);
	if (!err)
		hp_contents_apply(&program->contents, change);
	return err;
}

uint8_t *hp_entry_record(const struct hp_program *program, size_t index, const uint8_t *key)
{
	struct hp_write write;
	uint32_t word;

	if (index >= program->table_count || !program->tables[index].has_own_records)
		return NULL;
	write = write_at(&program->contents.schema.tables[index], key);
	word = hp_table_current(&program->tables[index], &write);
	return word ? (uint8_t *)hp_word_record(&program->tables[index], word) : NULL;
}

struct hp_counts *hp_entry_counts(const struct hp_program *program, size_t index,
				  const uint8_t *key)
{
	if (!program->contents.schema.tables[index].counter)
		return NULL;
	return (struct hp_counts *)hp_entry_record(program, index, key);
}

void hp_note_place(const struct hp_program *program, size_t table, const uint8_t *key,
		   struct hp_changes *changes)
{
	const uint8_t *counts = (const uint8_t *)hp_entry_counts(program, table, key);

	if (counts)
		hp_changes_add_entry(changes, HP_PLACE, &program->contents.schema, table, key, 0,
				     NULL)
			->counts_at = counts - (const uint8_t *)program->memory;
}
