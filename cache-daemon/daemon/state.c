#include "state.h"

#include <bpf/bpf.h>
#include <endian.h>
#include <errno.h>
#include <string.h>

/* The daemon does nothing else while it lists. */
#define MOST_LISTED 100000

struct listing {
	const struct hp_table *table;
	json_t *entries;
};

static struct hp_table *named_table(struct instance *instance, json_t *request)
{
	const char *name = json_string_value(json_object_get(request, "table"));
	struct hp_table *table = name ? hp_program_table(instance->program, name) : NULL;

	if (!table)
		hp_fail(EINVAL, "the program has no such table");
	return table;
}

static json_t *hex(const void *bytes, unsigned int bits)
{
	char text[2 * HP_MAX_DATA_BYTES + 1];

	hp_to_hex(bytes, hp_bytes_for(bits), text);
	return json_string(text);
}

static json_t *describe_choice(const struct hp_table *table, uint32_t word)
{
	uint8_t data[HP_MAX_DATA_BYTES];
	int action = hp_word_decode(table, word, data);

	return json_pack("{s:i, s:o}", "action", action, "data",
			 hex(data, table->actions[action].bits));
}

static void list_entry(void *context, const __u64 *key, unsigned int length, uint32_t word)
{
	struct listing *listing = context;
	json_t *entry = describe_choice(listing->table, word);
	__u64 bytes[HP_MAX_KEY_BITS / 64];

	for (size_t i = 0; i < ARRAY_SIZE(bytes); i++)
		bytes[i] = htobe64(key[i]);
	json_object_set_new(entry, "key", hex(bytes, listing->table->key_width));
	json_object_set_new(entry, "prefix_length", json_integer(length));
	json_array_append_new(listing->entries, entry);
}

static void list_rows(const struct hp_table *table, json_t *entries)
{
	hp_dict_for_each(uint32_t, word, &table->entries) {
		const struct hp_row *row = hp_dict_key(&table->entries, word);
		json_t *entry = describe_choice(table, *word);

		json_object_set_new(entry, "key", hex(row->value, table->key_width));
		json_object_set_new(entry, "mask", hex(row->mask, table->key_width));
		json_object_set_new(entry, "priority", json_integer(row->priority));
		json_array_append_new(entries, entry);
	}
}

json_t *state_entries(struct instance *instance, json_t *request)
{
	struct listing listing = { named_table(instance, request), NULL };

	if (!listing.table)
		return NULL;
	if (listing.table->entries.count > MOST_LISTED) {
		hp_fail(E2BIG, "%s has more than the %d entries that can be listed",
			listing.table->name, MOST_LISTED);
		return NULL;
	}
	listing.entries = json_array();
	if (listing.table->list.first)
		list_rows(listing.table, listing.entries);
	else
		hp_table_each(listing.table, list_entry, &listing);
	return json_pack("{s:o, s:o}", "entries", listing.entries, "default",
			 describe_choice(listing.table, *listing.table->default_word));
}

json_t *state_write(struct instance *instance, json_t *request)
{
	struct hp_table *table = named_table(instance, request);

	if (table && table->role)
		hp_fail(EPERM, "%s follows Linux: change it there, as with ip route", table->name);
	if (!table || table->role || hp_table_write(table, json_object_get(request, "entry")))
		return NULL;
	instance_work(instance);
	return json_object();
}

json_t *state_counter(struct instance *instance, json_t *request)
{
	const char *wanted = "", *name, *symbol;
	json_int_t index = -1;
	json_t *counter;
	size_t number;

	json_unpack(request, "{s:s, s:I}", "name", &wanted, "index", &index);
	json_array_foreach(json_object_get(instance->program->manifest, "counters"), number,
			   counter) {
		uint64_t count;

		if (json_unpack(counter, "{s:s, s:s}", "name", &name, "symbol", &symbol) ||
		    strcmp(name, wanted) || index < 0 || index > UINT32_MAX)
			continue;
		count = hp_program_counter(instance->program, symbol, index) +
			offload_count(&instance->offload, number, index);
		return json_pack("{s:I}", "count", (json_int_t)count);
	}
	hp_fail(EINVAL, "the program has no such counter");
	return NULL;
}

json_t *state_register(struct instance *instance, json_t *request)
{
	const char *wanted = "", *text = NULL, *name, *symbol;
	uint8_t value[HP_MAX_DATA_BYTES] = { 0 };
	int index = -1, width, map;
	json_t *array;
	size_t number;

	json_unpack(request, "{s:s, s:i, s?s}", "name", &wanted, "index", &index, "value", &text);
	json_array_foreach(json_object_get(instance->program->manifest, "registers"), number,
			   array) {
		if (json_unpack(array, "{s:s, s:s, s:i}", "name", &name, "symbol", &symbol, "width",
				&width) ||
		    strcmp(name, wanted) || width < 1 || width > 8 * HP_MAX_DATA_BYTES)
			continue;
		map = hp_program_map(instance->program, symbol);
		if (text && (hp_from_hex(text, value, sizeof(value)) < 0 ||
			     bpf_map_update_elem(map, &index, value, BPF_ANY)))
			break;
		if (!bpf_map_lookup_elem(map, &index, value))
			return json_pack("{s:o}", "value", hex(value, width));
	}
	hp_fail(EINVAL, "the program has no such register");
	return NULL;
}
