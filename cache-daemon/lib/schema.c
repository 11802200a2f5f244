#include "schema.h"

#include <errno.h>
#include <layout.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "multicast.h"
#include "profile_rows.h"

#define MOST_LONE_NOTES (1 << 20)

const char *const hp_match_kinds[] = { "exact", "lpm", "ternary", "range", "optional", NULL };

static const char *text_of(json_t *object, const char *member)
{
	return json_string_value(json_object_get(object, member));
}

static bool read_field(struct hp_field *field, json_t *described, unsigned int bits)
{
	const char *kind = text_of(described, "match_kind") ?: "exact";
	struct hp_literal mask;

	if (json_unpack(described, "{s:s, s:i, s:i}", "name", &field->name, "offset",
			&field->offset, "width", &field->width) ||
	    !field->width || field->width > bits || field->offset > bits - field->width ||
	    !hp_is_among(kind, hp_match_kinds))
		return false;
	while (strcmp(kind, hp_match_kinds[field->kind]))
		field->kind++;
	field->is_signed = json_is_true(json_object_get(described, "signed"));
	field->significant = hp_value_prefix(field->width, field->width);
	if (!text_of(described, "mask"))
		return true;
	if (hp_literal_read(json_object_get(described, "mask"), &mask))
		return false;
	hp_value_and(&field->significant, &mask.value);
	return true;
}

static bool read_fields(struct hp_field **fields, size_t *count, json_t *list, unsigned int bits)
{
	*count = json_array_size(list);
	*fields = hp_alloc(*count, sizeof(**fields));
	for (size_t i = 0; i < *count; i++)
		if (!read_field(&(*fields)[i], json_array_get(list, i), bits))
			return false;
	return true;
}

static bool read_action(struct hp_table_schema *table, size_t index, json_t *described)
{
	struct hp_action_schema *action = &table->actions[index];
	const char *scope = text_of(described, "scope") ?: "";
	unsigned int bits;
	json_t *parameters;

	if (json_unpack(described, "{s:s, s:o, s:i}", "name", &action->name, "parameters",
			&parameters, "bits", &bits) ||
	    bits > 8 * HP_MAX_DATA_BYTES)
		return false;
	action->is_table_only = !strcmp(scope, "tableonly");
	action->is_default_only = !strcmp(scope, "defaultonly");
	table->data_bytes = MAX(table->data_bytes, hp_bytes_for(bits));
	return read_fields(&action->parameters, &action->parameter_count, parameters, bits);
}

static bool read_actions(struct hp_table_schema *table, json_t *actions)
{
	table->action_count = json_array_size(actions);
	table->actions = hp_alloc(table->action_count, sizeof(*table->actions));
	for (size_t i = 0; i < table->action_count; i++)
		if (!read_action(table, i, json_array_get(actions, i)))
			return false;
	table->settings_at = table->data_bytes;
	return true;
}

static bool read_table(struct hp_table_schema *table, json_t *described)
{
	unsigned int size, width;
	json_t *keys, *actions, *entry;
	size_t at;

	if (json_unpack(described, "{s:s, s:i, s:i, s:o, s:o}", "name", &table->name, "size", &size,
			"key_width", &width, "keys", &keys, "actions", &actions) ||
	    width > HP_MAX_KEY_BITS || !read_fields(&table->keys, &table->key_count, keys, width))
		return false;
	table->description = described;
	table->role = text_of(described, "role");
	table->counter = text_of(described, "counter");
	table->size = size;
	table->key_bytes = hp_bytes_for(width);
	table->has_const_entries = json_is_true(json_object_get(described, "const_entries"));
	table->has_const_default = json_is_true(json_object_get(described, "const_default"));
	json_array_foreach(json_object_get(described, "entries"), at, entry)
		table->has_some_const_entries |= json_is_true(json_object_get(entry, "const"));
	for (size_t i = 0; i < table->key_count; i++)
		table->has_priorities |= table->keys[i].kind > HP_LPM;
	return read_actions(table, actions);
}

/* Add a table that exists only in the library. Returns its index. */
static size_t attach(struct hp_schema *schema, struct hp_table_schema table)
{
	size_t index = HP_ALL_TABLES(schema);

	schema->tables = hp_resize(schema->tables, index + 1, sizeof(table));
	schema->tables[index] = table;
	schema->attached_count++;
	return index;
}

static bool read_profile(struct hp_schema *schema, struct hp_profile_schema *profile,
			 json_t *described)
{
	struct hp_table_schema rows = { .profile = profile, .key_bytes = HP_ROW_KEY_BYTES };
	unsigned int size, weight;
	json_t *actions;
	int selects;

	if (json_unpack(described, "{s:s, s:i, s:b, s:i, s:o, s:i, s:i}", "name", &profile->name,
			"size", &size, "selects", &selects, "total_weight", &weight, "actions",
			&actions, "places", &profile->places, "cells", &profile->cells) ||
	    profile->cells < 2ULL * profile->places + 2ULL * (weight + (selects ? size : 0)))
		return false;
	profile->selects = selects;
	rows.name = profile->name;
	rows.size = size;
	profile->members = attach(schema, rows);
	rows.data_bytes = sizeof(uint32_t);
	profile->groups = attach(schema, rows);
	rows.size = weight;
	profile->lists = attach(schema, rows);
	return read_actions(&schema->tables[profile->members], actions);
}

static bool join_profile(const struct hp_schema *schema, struct hp_table_schema *table,
			 const char *name)
{
	int index = hp_names_find_whole(HP_NAMES(schema->profiles, schema->profile_count),
					"action profile", name);
	struct hp_names actions = HP_NAMES(table->actions, table->action_count);
	int member = hp_names_find_whole(actions, "action", HP_MEMBER_ACTION);

	if (index < 0 || member < 0)
		return false;
	table->profile = &schema->profiles[index];
	table->member_action = member;
	return true;
}

static bool read_settings(struct hp_schema *schema, size_t index)
{
	struct hp_table_schema *table = &schema->tables[index];
	int meter_offset = 0, last_hit_offset = -1;
	const char *profile = NULL;
	size_t rates;

	if (json_unpack(table->description, "{s?s, s?i, s?{s:s, s:s, s:i}}", "profile", &profile,
			"last_hit_offset", &last_hit_offset, "meter", "name", &table->meter, "unit",
			&table->meter_unit, "offset", &meter_offset) ||
	    (profile && !join_profile(schema, table, profile)))
		return false;
	table->meter_offset = meter_offset;
	table->last_hit_offset = last_hit_offset;
	table->has_timeouts = last_hit_offset >= 0;
	table->has_settings = profile || table->meter || table->has_timeouts;
	table->data_bytes += table->has_settings ? sizeof(struct hp_settings) : 0;
	if (table->meter) {
		rates = attach(schema, (struct hp_table_schema){
					       .name = table->meter,
					       .size = 1,
					       .data_bytes = sizeof(struct hp_rates),
				       });
		schema->tables[index].common_rates = rates;
	}
	return true;
}

static bool read_attached(struct hp_schema *schema, json_t *profiles)
{
	/* hp_key_size() makes this a key of 8 bytes. */
	schema->notes =
		attach(schema, (struct hp_table_schema){
				       .name = "notes", .size = MOST_LONE_NOTES, .key_bytes = 2 });
	schema->profile_count = json_array_size(profiles);
	schema->profiles = hp_alloc(schema->profile_count, sizeof(*schema->profiles));
	for (size_t i = 0; i < schema->profile_count; i++)
		if (!read_profile(schema, &schema->profiles[i], json_array_get(profiles, i)))
			return false;
	for (size_t i = 0; i < schema->table_count; i++)
		if (!read_settings(schema, i))
			return false;
	return true;
}

static bool read_tables(struct hp_schema *schema, json_t *list)
{
	schema->table_count = json_array_size(list);
	schema->tables = hp_alloc(HP_ALL_TABLES(schema), sizeof(*schema->tables));
	schema->tables[HP_GROUPS(schema)] = hp_groups_schema;
	schema->tables[HP_NODES(schema)] = hp_nodes_schema;
	for (size_t i = 0; i < schema->table_count; i++) {
		if (!read_table(&schema->tables[i], json_array_get(list, i)))
			return false;
	}
	hp_multicast_find_tables(schema);
	return true;
}

static bool read_array(struct hp_array_schema *array, json_t *described)
{
	json_t *card_counter = json_object_get(described, "card_counter");

	*array = (struct hp_array_schema){
		.card_counter =
			json_is_integer(card_counter) ? json_integer_value(card_counter) : -1,
		.role = text_of(described, "role"),
		.unit = text_of(described, "meters"),
		.lock = text_of(described, "lock"),
		.width = 64,
		.is_sparse = json_is_true(json_object_get(described, "sparse")),
	};
	return !json_unpack(described, "{s:s, s:s, s:i, s?i}", "name", &array->name, "symbol",
			    &array->symbol, "size", &array->size, "width", &array->width) &&
	       array->size && array->width && array->width <= HP_MAX_VALUE_BITS;
}

/* Append those that are meters, or those that are not. */
static bool read_arrays(struct hp_array_schema *arrays, size_t *count, json_t *list, bool meters)
{
	json_t *described;
	size_t i;

	json_array_foreach(list, i, described)
		if (!!text_of(described, "meters") == meters &&
		    !read_array(&arrays[(*count)++], described))
			return false;
	return true;
}

static void attach_rates(struct hp_schema *schema)
{
	for (size_t i = schema->register_count; i < schema->array_count; i++)
		schema->arrays[i].rates =
			attach(schema, (struct hp_table_schema){
					       .name = schema->arrays[i].name,
					       .size = schema->arrays[i].size + 1ULL,
					       .data_bytes = sizeof(struct hp_settings),
				       });
}

static bool read_meters(struct hp_schema *schema, json_t *list)
{
	schema->register_count = schema->array_count;
	if (!read_arrays(schema->arrays, &schema->array_count, list, true))
		return false;
	attach_rates(schema);
	return true;
}

static bool read_crcs(struct hp_schema *schema, json_t *list)
{
	json_t *described;

	json_array_foreach(list, schema->crc_count, described) {
		struct hp_array_schema *crc = &schema->arrays[schema->array_count++];

		*crc = (struct hp_array_schema){ .size = 1,
						 .card_counter = -1,
						 .width = 8 * sizeof(struct hp_crc_parameters) };
		if (json_unpack(described, "{s:s, s:s, s:s, s:i}", "name", &crc->name, "symbol",
				&crc->symbol, "variable", &crc->crc_symbol, "width",
				&crc->crc_width) ||
		    (crc->crc_width != 16 && crc->crc_width != 32))
			return false;
	}
	return true;
}

int hp_schema_read(struct hp_schema *schema, json_t *manifest)
{
	json_t *counters = json_object_get(manifest, "counters");
	json_t *arrays = json_object_get(manifest, "registers");
	json_t *crcs = json_object_get(manifest, "crcs");

	*schema = (struct hp_schema){
		.manifest = json_incref(manifest),
		.counters = hp_alloc(json_array_size(counters), sizeof(*schema->counters)),
		.arrays = hp_alloc(json_array_size(arrays) + json_array_size(crcs),
				   sizeof(*schema->arrays)),
	};
	if (read_tables(schema, json_object_get(manifest, "tables")) &&
	    read_attached(schema, json_object_get(manifest, "profiles")) &&
	    read_arrays(schema->counters, &schema->counter_count, counters, false) &&
	    read_arrays(schema->arrays, &schema->array_count, arrays, false) &&
	    read_meters(schema, arrays) && read_crcs(schema, crcs))
		return 0;
	return hp_fail(EINVAL, "the manifest does not describe this program's tables and arrays");
}

void hp_schema_free(struct hp_schema *schema)
{
	for (size_t i = 0; schema->tables && i < HP_ALL_TABLES(schema); i++) {
		struct hp_table_schema *table = &schema->tables[i];

		for (size_t action = 0; action < table->action_count; action++)
			free(table->actions[action].parameters);
		free(table->actions);
		free(table->keys);
	}
	free(schema->tables);
	free(schema->profiles);
	free(schema->counters);
	free(schema->arrays);
	json_decref(schema->manifest);
}

int hp_schema_table(const struct hp_schema *schema, json_t *name)
{
	return hp_names_find(HP_NAMES(schema->tables, schema->table_count), "table",
			     json_string_value(name));
}

int hp_schema_counter(const struct hp_schema *schema, json_t *given)
{
	const char *name = json_string_value(given);
	struct hp_names counters = HP_NAMES(schema->counters, schema->counter_count);
	int found = hp_names_find(counters, "counter", name);

	for (size_t i = 0; found < 0 && i < schema->table_count; i++) {
		const struct hp_table_schema *table = &schema->tables[i];

		if (table->counter && !hp_names_find(HP_NAMES(&table->counter, 1), "counter", name))
			return hp_fail(EINVAL, "%s counts by entry: list the table %s",
				       table->counter, table->name);
	}
	return found < 0 ? hp_names_find(counters, "counter", name) : found;
}

int hp_schema_register(const struct hp_schema *schema, json_t *name)
{
	return hp_names_find(HP_NAMES(schema->arrays, schema->register_count), "register",
			     json_string_value(name));
}

int hp_schema_meter(const struct hp_schema *schema, json_t *name)
{
	size_t first = schema->register_count;
	int found = hp_names_find(
		HP_NAMES(schema->arrays + first, schema->array_count - schema->crc_count - first),
		"meter", json_string_value(name));

	return found < 0 ? found : found + (int)first;
}

int hp_schema_profile(const struct hp_schema *schema, json_t *name)
{
	int table = hp_schema_table(schema, name);
	int found = hp_names_find(HP_NAMES(schema->profiles, schema->profile_count),
				  "action profile", json_string_value(name));

	if (found >= 0 || table < 0)
		return found;
	if (!schema->tables[table].profile)
		return hp_fail(ENOENT, "%s has no action profile", schema->tables[table].name);
	return schema->tables[table].profile - schema->profiles;
}

int hp_schema_direct_meter(const struct hp_schema *schema, json_t *name)
{
	struct meter {
		const char *name;
		size_t table;
	} *meters = hp_alloc(schema->table_count, sizeof(*meters));
	size_t count = 0;
	int found;

	for (size_t i = 0; i < schema->table_count; i++)
		if (schema->tables[i].meter)
			meters[count++] = (struct meter){ schema->tables[i].meter, i };
	found = hp_names_find(HP_NAMES(meters, count), "meter", json_string_value(name));
	found = found < 0 ? found : (int)meters[found].table;
	free(meters);
	return found;
}

int hp_schema_index(const struct hp_array_schema *array, json_t *given, uint32_t *index)
{
	uint32_t last = array->is_sparse ? UINT32_MAX : array->size - 1;
	struct hp_literal literal;

	if (hp_literal_read(given, &literal))
		return -EINVAL;
	if (hp_read_number(given, "an index", last, index))
		return hp_fail(ERANGE, "the last index of %s is %u", array->name, last);
	return 0;
}
