/*
 * Carries entries and defaults over. If a table has changed, each is written out by name and read
 * back, so the new program takes exactly what it would take from a user.
 */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "adopt.h"
#include "derive.h"
#include "notes.h"
#include "profile_rows.h"
#include "settings.h"

struct transfer {
	struct hp_adoption *adoption;
	const struct hp_table_schema *from, *to;
	size_t old_index, index;
	bool is_alike; /* then the bytes of an entry mean the same in both */
	bool keeps_rates, has_lost_rates, has_lost_timeouts;
	struct hp_changes scratch;
};

static bool have_same(const struct transfer *transfer, const char *member)
{
	return json_equal(json_object_get(transfer->from->description, member),
			  json_object_get(transfer->to->description, member));
}

static const struct hp_field *new_key(const struct transfer *transfer, const char *name)
{
	int index = hp_names_find_whole(HP_NAMES(transfer->to->keys, transfer->to->key_count),
					"key", name);

	return index < 0 ? NULL : &transfer->to->keys[index];
}

/* Say each match in a way that keeps its meaning in a field of another width or kind. */
static int restate(const struct transfer *transfer, const uint8_t *key, json_t *entry)
{
	json_t *keys = json_object_get(entry, "keys");

	for (size_t i = 0; i < transfer->from->key_count; i++) {
		const struct hp_field *old = &transfer->from->keys[i];
		const struct hp_field *new = new_key(transfer, old->name);
		struct hp_field_match match = hp_key_match(transfer->from, old, key);
		unsigned int length = hp_value_ones(&match.mask);
		char text[HP_VALUE_TEXT_BYTES];

		if (hp_match_is_wildcard(old, &match))
			json_object_del(keys, old->name);
		else if (old->kind == HP_LPM && length == old->width)
			json_object_set_new(
				keys, old->name,
				json_string(hp_value_format(&match.value, HP_HEX, text)));
		else if (old->kind == HP_LPM && new && new->width != old->width)
			return hp_fail(EINVAL, "a prefix cannot follow %s from %u bits to %u",
				       old->name, old->width, new->width);
		/* So that the longest prefix still wins. */
		if (old->kind == HP_LPM && !transfer->from->has_priorities &&
		    transfer->to->has_priorities)
			json_object_set_new(entry, "priority", json_integer(length));
	}
	return 0;
}

/* Of an entry, a key alone (with no data), or a default (with no key). */
static int translate(const struct transfer *transfer, const uint8_t *key, unsigned int action,
		     const uint8_t *data, struct hp_entry *entry)
{
	json_t *text;
	int err = 0;

	*entry = (struct hp_entry){ 0 };
	if (transfer->is_alike) {
		entry->action = action;
		memcpy(entry->key, key ?: entry->data, hp_key_size(transfer->to));
		if (data)
			memcpy(entry->data, data,
			       MIN(transfer->from->data_bytes, transfer->to->data_bytes));
		return 0;
	}
	text = hp_entry_describe(transfer->from, key, action, data ?: entry->data);
	if (key)
		err = restate(transfer, key, text) ?:
			      hp_entry_read_key(transfer->to, HP_ADOPTION_RULES,
						json_object_get(text, "keys"),
						json_object_get(text, "priority"), entry);
	if (!err && data)
		err = hp_entry_read_action(transfer->to, HP_ADOPTION_RULES,
					   json_object_get(text, "action"),
					   json_object_get(text, "data"), entry);
	json_decref(text);
	return err;
}

static int derive(struct transfer *transfer, enum hp_change_kind kind, const struct hp_entry *entry,
		  uint64_t sequence)
{
	struct hp_program *program = transfer->adoption->program;
	struct hp_change *change;

	transfer->scratch.size = 0;
	change = hp_changes_add_entry(&transfer->scratch, kind, &program->contents.schema,
				      transfer->index, kind == HP_SET_DEFAULT ? NULL : entry->key,
				      entry->action, entry->data);
	change->sequence = sequence;
	return hp_derive(program, change);
}

static struct hp_dict *new_entries(const struct transfer *transfer)
{
	return &transfer->adoption->program->contents.tables[transfer->index].entries;
}

static void note_counts(const struct transfer *transfer, const struct hp_held *held,
			const struct hp_entry *entry)
{
	struct hp_adoption *adoption = transfer->adoption;
	const struct hp_held *new = hp_dict_find(new_entries(transfer), entry->key);
	struct hp_counted *counted;

	if (!held->counts_at || !transfer->to->counter || !new)
		return;
	adoption->counted = hp_grow(adoption->counted, &adoption->counted_room,
				    adoption->counted_count + 1, sizeof(*counted));
	counted = &adoption->counted[adoption->counted_count++];
	*counted = (struct hp_counted){ .counts_at = held->counts_at,
					.table = transfer->index,
					.sequence = new->sequence };
	memcpy(counted->key, entry->key, sizeof(counted->key));
}

/* An ID means the same only in the profile of the same name. */
static int check_reference(const struct transfer *transfer, const struct hp_entry *entry)
{
	const struct hp_contents *contents = &transfer->adoption->program->contents;
	const struct hp_profile_schema *profile = transfer->to->profile;
	struct hp_reference named =
		hp_reference_in(&contents->schema, transfer->index, entry->action, entry->data);

	if (!named.holder)
		return 0;
	if (!transfer->from->profile || strcmp(transfer->from->profile->name, profile->name))
		return hp_fail(EINVAL, "its action profile is now %s", profile->name);
	if (hp_dict_find(&contents->tables[named.holder].entries, HP_ROW_KEY(named.id, 0)))
		return 0;
	return hp_fail(ENOENT, "%s %u was not kept",
		       named.holder == profile->members ? "member" : "group", named.id);
}

/* `there` is the entry that the new program declares with the same key, if any. */
static void carry_settings(struct transfer *transfer, const struct hp_held *held,
			   const struct hp_held *there, struct hp_entry *entry)
{
	struct hp_contents *contents = &transfer->adoption->program->contents;
	struct hp_settings settings = hp_settings_get(transfer->from, held->data);

	transfer->has_lost_rates |= settings.has_rates && !transfer->keeps_rates;
	transfer->has_lost_timeouts |= settings.timeout_ms && !transfer->to->has_timeouts;
	if (!transfer->to->has_settings)
		return;
	settings.given = HP_GIVES_RATES | HP_GIVES_TIMEOUT;
	settings.has_rates &= transfer->keeps_rates;
	settings.timeout_ms *= transfer->to->has_timeouts;
	if (there)
		settings.handle = hp_settings_get(transfer->to, there->data).handle;
	else if (settings.handle >= transfer->to->size ||
		 hp_ledger_key(&contents->ledgers[transfer->index], settings.handle))
		settings.handle = hp_ledgers_lowest_free(&contents->schema, contents->ledgers,
							 transfer->index);
	hp_settings_set(transfer->to, entry->data, &settings);
}

/* Of an entry that the user has given only settings. The new program says what it does. */
static int adopt_settings(struct transfer *transfer, const uint8_t *key, const struct hp_held *held)
{
	const struct hp_held *there;
	struct hp_entry entry;

	if (translate(transfer, key, 0, NULL, &entry) ||
	    !(there = hp_dict_find(new_entries(transfer), entry.key)))
		return hp_fail(ENOENT, "the program no longer declares it");
	entry.action = there->action;
	memcpy(entry.data, there->data, transfer->to->data_bytes);
	carry_settings(transfer, held, there, &entry);
	note_counts(transfer, held, &entry);
	return derive(transfer, HP_PUT, &entry, there->sequence);
}

static int adopt_entry(struct transfer *transfer, const uint8_t *key, const struct hp_held *held)
{
	const struct hp_table_schema *table = transfer->to;
	const struct hp_held *there;
	struct hp_entry entry;

	/* The new program declares its own. Only the counts go on. */
	if (held->is_declared) {
		if (held->counts_at && !translate(transfer, key, 0, NULL, &entry))
			note_counts(transfer, held, &entry);
		return 0;
	}
	if (transfer->from->has_const_entries || held->is_const)
		return adopt_settings(transfer, key, held);
	if (table->has_const_entries)
		return hp_fail(EPERM, "its entries are now const");
	if (translate(transfer, key, held->action, held->data, &entry) ||
	    (table->description && hp_entry_check_scope(table, entry.action, false)) ||
	    check_reference(transfer, &entry))
		return -EINVAL;
	there = hp_dict_find(new_entries(transfer), entry.key);
	if (there && there->is_const)
		return hp_fail(EPERM, "a const entry now has the same key");
	if (there && !there->is_declared)
		return hp_fail(EEXIST, "an earlier entry now has the same key");
	if (!there && new_entries(transfer)->count >= table->size)
		return hp_fail(ENOSPC, "its size is now %zu", table->size);
	carry_settings(transfer, held, there, &entry);
	if (derive(transfer, HP_PUT, &entry,
		   there ? there->sequence : ++transfer->adoption->program->contents.sequence))
		return -EINVAL;
	note_counts(transfer, held, &entry);
	return 0;
}

static void adopt_note(struct transfer *transfer, const uint8_t *key)
{
	json_t *note = hp_note_of(&transfer->adoption->old.contents, transfer->old_index, key);
	struct hp_contents *contents = &transfer->adoption->program->contents;
	struct hp_entry entry;

	if (!note || translate(transfer, key, 0, NULL, &entry) ||
	    !hp_dict_find(new_entries(transfer), entry.key))
		return;
	transfer->scratch.size = 0;
	hp_changes_add_note(&transfer->scratch, &contents->schema, transfer->index, entry.key,
			    json_string_value(note));
	hp_contents_apply(contents, (const void *)transfer->scratch.bytes);
}

/* In the order in which they were added, which decides between entries of one priority. */
static void adopt_entries(struct transfer *transfer, const struct hp_dict *entries)
{
	struct hp_held **in_order = hp_held_in_order(entries);
	size_t written = 0, lost = 0;
	char *reason = NULL;

	for (size_t i = 0; i < entries->count; i++) {
		const uint8_t *key = hp_dict_key(entries, in_order[i]);

		written += !in_order[i]->is_declared;
		if (!adopt_entry(transfer, key, in_order[i]))
			adopt_note(transfer, key);
		else if (!lost++)
			reason = strdup(hp_error());
	}
	if (lost)
		hp_adoption_lose(transfer->adoption, "%s lost %zu of its %zu entries: %s",
				 transfer->from->name, lost, written, reason ?: "");
	free(reason);
	free(in_order);
}

/* An entry that the user removed stays removed, although the program declares it again. */
static void adopt_removals(struct transfer *transfer)
{
	struct hp_changes removals = { 0 };
	const struct hp_change *removal;
	struct hp_entry entry;

	hp_contents_removals(&transfer->adoption->old.contents, transfer->old_index, &removals);
	for (size_t offset = 0; (removal = hp_changes_next(&removals, &offset));)
		if (!transfer->to->has_const_entries &&
		    !translate(transfer, removal->bytes, 0, NULL, &entry) &&
		    hp_dict_find(new_entries(transfer), entry.key) &&
		    !hp_entry_is_const(&transfer->adoption->program->contents, transfer->index,
				       entry.key))
			derive(transfer, HP_REMOVE, &entry, 0);
	free(removals.bytes);
}

static void adopt_default(struct transfer *transfer, const struct hp_entry *old)
{
	struct hp_entry entry;

	if (translate(transfer, NULL, old->action, old->data, &entry) ||
	    check_reference(transfer, &entry) ||
	    hp_check_default(transfer->adoption->program, transfer->index, &entry) ||
	    (!transfer->to->has_const_default && derive(transfer, HP_SET_DEFAULT, &entry, 0)))
		hp_adoption_lose(transfer->adoption, "%s lost the default that was set: %s",
				 transfer->from->name, hp_error());
}

static void adopt_common_rates(struct transfer *transfer)
{
	const struct hp_table_contents *old = transfer->adoption->old.contents.tables;
	const struct hp_held *held =
		hp_dict_find(&old[transfer->from->common_rates].entries, HP_ONLY_KEY);

	if (held && transfer->keeps_rates)
		hp_adoption_put(transfer->adoption, transfer->to->common_rates, HP_ONLY_KEY, 0,
				held->data);
	if (!transfer->keeps_rates && (held || transfer->has_lost_rates))
		hp_adoption_lose(transfer->adoption,
				 "%s lost its rates: %s no longer has a direct meter of %s",
				 transfer->from->meter, transfer->from->name,
				 transfer->from->meter_unit);
}

static void lose_table(struct hp_adoption *adoption, size_t index, const char *reason)
{
	const struct hp_table_contents *old = &adoption->old.contents.tables[index];
	const char *name = adoption->old.contents.schema.tables[index].name;
	size_t written = 0;

	hp_dict_for_each(struct hp_held, held, &old->entries)
		written += !held->is_declared;
	if (written)
		hp_adoption_lose(adoption, "%s lost %zu of its %zu entries: %s", name, written,
				 written, reason);
	if (old->is_default_set)
		hp_adoption_lose(adoption, "%s lost the default that was set: %s", name, reason);
}

static void adopt_table(struct hp_adoption *adoption, size_t old_index, size_t index)
{
	const struct hp_table_contents *old = &adoption->old.contents.tables[old_index];
	struct transfer transfer = {
		.adoption = adoption,
		.from = &adoption->old.contents.schema.tables[old_index],
		.to = &adoption->program->contents.schema.tables[index],
		.old_index = old_index,
		.index = index,
	};

	transfer.is_alike = !transfer.to->description ||
			    (have_same(&transfer, "keys") && have_same(&transfer, "actions"));
	transfer.keeps_rates = transfer.from->meter && transfer.to->meter &&
			       !strcmp(transfer.from->meter_unit, transfer.to->meter_unit);
	adopt_removals(&transfer);
	adopt_entries(&transfer, &old->entries);
	if (old->is_default_set)
		adopt_default(&transfer, &old->default_entry);
	if (transfer.from->counter && !transfer.to->counter && old->entries.count)
		hp_adoption_lose(adoption, "%s lost its counts: %s no longer has a direct counter",
				 transfer.from->counter, transfer.from->name);
	if (transfer.from->meter)
		adopt_common_rates(&transfer);
	if (transfer.has_lost_timeouts)
		hp_adoption_lose(adoption, "%s lost its timeouts: it no longer has support_timeout",
				 transfer.from->name);
	free(transfer.scratch.bytes);
}

void hp_adopt_tables(struct hp_adoption *adoption)
{
	const struct hp_schema *old = &adoption->old.contents.schema;
	const struct hp_schema *new = &adoption->program->contents.schema;

	for (size_t i = 0; i < old->table_count; i++) {
		int index = hp_names_find_whole(HP_NAMES(new->tables, new->table_count), "table",
						old->tables[i].name);

		if (index < 0)
			lose_table(adoption, i, "the program has no such table");
		else if (hp_is_mirrored(adoption->program, index))
			lose_table(adoption, i, "it now follows Linux");
		else
			adopt_table(adoption, i, index);
	}
	adopt_table(adoption, old->notes, new->notes);
	if (new->members >= 0) {
		adopt_table(adoption, HP_GROUPS(old), HP_GROUPS(new));
		adopt_table(adoption, HP_NODES(old), HP_NODES(new));
	}
	if (!adoption->counted_count)
		return;
	adoption->tables_map = hp_stored_map(&adoption->old, HP_TABLES_SECTION);
	if (adoption->tables_map < 0)
		hp_adoption_lose(adoption, "the direct counters lost their counts: the kernel no "
					   "longer has the old program");
}
