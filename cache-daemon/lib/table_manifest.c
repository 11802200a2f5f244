/* Sets a table up from the manifest, and writes entries that are in its form. */
#include <errno.h>

#include "table.h"

static int unpack_actions(struct hp_table *table, json_t *actions)
{
	table->action_count = json_array_size(actions);
	table->action_bits = 32 - __builtin_clz(table->action_count | 1);
	table->actions = hp_alloc(table->action_count, sizeof(*table->actions));
	for (unsigned int i = 0; i < table->action_count; i++) {
		struct hp_action *action = &table->actions[i];

		if (json_unpack(json_array_get(actions, i), "{s:s, s:o, s:i, s:b}", "name",
				&action->name, "parameters", &action->parameters, "bits",
				&action->bits, "inline", &action->is_inline))
			return -EINVAL;
	}
	return 0;
}

static int unpack_structure(struct hp_table *table, json_t *description, uint8_t *memory,
			    size_t size)
{
	uint32_t *index = (uint32_t *)(memory + HP_TABLE_HEADER_BYTES);
	struct hp_hash *hash = &table->hash;
	struct hp_trie *trie = &table->trie;
	json_int_t offset, count, bytes;

	if (json_unpack(description, "{s:{s:I, s:I, s:I}}", "records", "offset", &offset, "count",
			&count, "bytes", &bytes) ||
	    (size_t)(offset + count * bytes) != size)
		return -EINVAL;
	table->default_word = (uint32_t *)memory;
	table->records = memory + offset;
	table->record_bytes = bytes;
	table->record_uses = HP_DICT(bytes, sizeof(struct hp_record_use));
	table->unused_records = (struct hp_arena){ 1, count };

	if (!json_unpack(description, "{s:{s:i, s:i}}", "list", "rows", &table->list.row_count,
			 "key_words", &table->list.key_words)) {
		table->list.first = index;
		hp_list_init(&table->list);
		return 0;
	}
	table->is_hash = !json_unpack(description, "{s:{s:i, s:i, s:i}}", "hash", "bucket_bits",
				      &hash->bucket_bits, "nodes", &hash->node_count, "key_words",
				      &hash->key_words);
	if (table->is_hash) {
		hash->buckets = index;
		hp_hash_init(hash);
		return 0;
	}
	if (json_unpack(description, "{s:{s:i, s:i, s:i}}", "trie", "first_stride",
			&trie->first_stride, "second_stride", &trie->second_stride, "cells",
			&trie->cell_count))
		return -EINVAL;
	trie->cells = index;
	trie->width = table->key_width;
	hp_trie_init(trie);
	return 0;
}

int hp_table_write(struct hp_table *table, json_t *entry)
{
	const char *key_hex = NULL, *mask_hex = "", *data_hex = NULL;
	uint8_t data[HP_MAX_DATA_BYTES] = { 0 };
	int action = -1, length = 0;
	struct hp_row row = { 0 };

	if (json_unpack(entry, "{s?s, s?i, s?s, s?i, s?i, s?s}", "key", &key_hex, "prefix_length",
			&length, "mask", &mask_hex, "priority", &row.priority, "action", &action,
			"data", &data_hex) ||
	    hp_from_hex(key_hex ?: "", row.value, hp_bytes_for(table->key_width)) < 0 ||
	    hp_from_hex(mask_hex, row.mask, hp_bytes_for(table->key_width)) < 0 ||
	    hp_from_hex(data_hex ?: "", data, sizeof(data)) < 0)
		return hp_fail(EINVAL, "%s: an entry is malformed", table->name);
	if (!key_hex)
		return hp_table_set_default(table, action, data);
	if (table->list.first)
		return hp_table_set_row(table, &row, action, data_hex ? data : NULL);
	if (!data_hex)
		return hp_table_remove(table, row.value, length);
	return hp_table_set(table, row.value, length, action, data);
}

int hp_table_write_text(struct hp_table *table, const char *text)
{
	json_t *entry = json_loads(text, 0, NULL);
	int err = hp_table_write(table, entry);

	json_decref(entry);
	return err;
}

int hp_table_init(struct hp_table *table, json_t *description, void *memory, size_t size)
{
	json_t *actions, *entries, *entry, *default_action;
	size_t i;
	int err;

	*table = (struct hp_table){ .description = description };
	table->role = json_string_value(json_object_get(description, "role"));
	if (json_unpack(description, "{s:s, s:i, s:o, s:o, s:o}", "name", &table->name, "key_width",
			&table->key_width, "actions", &actions, "entries", &entries, "default",
			&default_action) ||
	    unpack_actions(table, actions) || unpack_structure(table, description, memory, size))
		return hp_fail(EINVAL, "the manifest does not describe this program's tables");
	table->entries =
		HP_DICT(table->list.first ? sizeof(struct hp_row) :
					    hp_bytes_for(table->key_width) + sizeof(uint16_t),
			sizeof(uint32_t));

	json_array_foreach(entries, i, entry)
		if ((err = hp_table_write(table, entry)))
			return err;
	return hp_table_write(table, default_action);
}
