#include "stage.h"

#include <errno.h>
#include <string.h>

#include "arrays.h"
#include "crcs.h"
#include "derive.h"
#include "meter_rates.h"
#include "multicast.h"
#include "notes.h"
#include "profiles.h"
#include "settings.h"

struct staging {
	const struct hp_program *program;
	const struct hp_schema *schema;
	enum hp_rules rules;
	json_t *change;
	struct hp_changes *changes;
	const struct operation *operation;
};

struct operation {
	const char *name;
	size_t least, most; /* arguments */
	int (*stage)(const struct staging *staging);
	enum { EITHER_WAY, MUST_BE_NEW, MUST_EXIST } presence; /* of an entry that is added */
	enum hp_profile_verb of_profile;
	enum hp_multicast_verb verb; /* if it has no function */
};

static json_t *argument(const struct staging *staging, size_t index)
{
	return json_array_get(staging->change, 1 + index);
}

/* The index of the table that the first argument names, unless Linux is its source. */
static int own_table(const struct staging *staging)
{
	int index = hp_schema_table(staging->schema, argument(staging, 0));

	if (index >= 0 && hp_is_mirrored(staging->program, index))
		return hp_fail(EPERM, "%s follows Linux: change it there, as with ip route",
			       staging->schema->tables[index].name);
	return index;
}

static int changeable_table(const struct staging *staging)
{
	int index = own_table(staging);

	if (index >= 0 && staging->schema->tables[index].has_const_entries)
		return hp_fail(EPERM, "%s's entries are const",
			       staging->schema->tables[index].name);
	return index;
}

static int read_count(json_t *given, uint64_t *count)
{
	struct hp_field field = { .name = "a count", .width = 64 };
	struct hp_value value;
	int err = hp_field_read(&field, HP_OWN_RULES, given, &value);

	*count = err ? 0 : value.words[0];
	return err;
}

static int stage_direct_count(const struct staging *staging, int index, const uint8_t *key,
			      json_t *given)
{
	const struct hp_table_schema *table = &staging->schema->tables[index];
	struct hp_change *change;
	uint64_t packets, bytes;

	if (!table->counter)
		return hp_fail(EINVAL, "%s has no direct counter", table->name);
	if (json_array_size(given) != 2)
		return hp_fail(EINVAL, "expected a count of packets and one of bytes");
	if (read_count(json_array_get(given, 0), &packets) ||
	    read_count(json_array_get(given, 1), &bytes))
		return -EINVAL;
	hp_expectation_stage(staging->changes, staging->schema, index, key, json_true());
	change = hp_changes_add(staging->changes, HP_SET_DIRECT_COUNT, index,
				hp_key_size(table) + sizeof(struct hp_counts));
	memcpy(mempcpy(change->bytes, key, hp_key_size(table)),
	       &(struct hp_counts){ .packets = packets, .bytes = bytes }, sizeof(struct hp_counts));
	return 0;
}

/* Those of an entry's settings that are not a part of its data. */
static int stage_extras(const struct staging *staging, int index, const uint8_t *key,
			json_t *settings)
{
	json_t *counts = json_object_get(settings, "counts"),
	       *note = json_object_get(settings, "note");

	if (counts && stage_direct_count(staging, index, key, counts))
		return -EINVAL;
	return note ? hp_note_stage(staging->changes, staging->schema, index, key, note) : 0;
}

static int stage_entry(const struct staging *staging, int index, json_t *data, json_t *priority)
{
	const struct hp_table_schema *table = &staging->schema->tables[index];
	struct hp_settings settings = { .given = staging->rules == HP_BMV2_RULES ?
							 HP_NEEDS_MEMBERS :
							 0 };
	bool may_repeat =
		staging->rules == HP_OWN_RULES || staging->operation->presence != EITHER_WAY;
	struct hp_entry entry = { 0 };

	if (hp_entry_read_key(table, staging->rules, argument(staging, 1), priority, &entry) ||
	    hp_entry_read_action(table, staging->rules, argument(staging, 2), data, &entry) ||
	    hp_entry_check_scope(table, entry.action, false) ||
	    (argument(staging, 5) && hp_settings_read(table, argument(staging, 5), &settings)))
		return -EINVAL;
	hp_settings_set(table, entry.data, &settings);
	if (staging->operation->presence != EITHER_WAY)
		hp_expectation_stage(staging->changes, staging->schema, index, entry.key,
				     json_boolean(staging->operation->presence == MUST_EXIST));
	hp_changes_add_entry(staging->changes, may_repeat ? HP_PUT : HP_INSERT, staging->schema,
			     index, entry.key, entry.action, entry.data);
	return stage_extras(staging, index, entry.key, argument(staging, 5));
}

static int stage_add(const struct staging *staging)
{
	json_t *data = argument(staging, 3), *priority;
	size_t last = json_array_size(data) - 1;
	int index = changeable_table(staging), err;

	if (index < 0)
		return index;
	if (staging->rules != HP_BMV2_RULES || !staging->schema->tables[index].has_priorities)
		return stage_entry(staging, index, data, argument(staging, 4));

	/* Only the table tells whether the last word of a table_add is data. */
	if (!(priority = json_array_get(data, last)))
		return hp_fail(EINVAL, "an entry of %s ends with its priority",
			       staging->schema->tables[index].name);
	data = json_copy(data);
	json_array_remove(data, last);
	err = stage_entry(staging, index, data, priority);
	json_decref(data);
	return err;
}

static bool is_handle(json_t *given)
{
	return json_is_integer(given) || json_is_string(given);
}

/* For the entry whose handle is the second argument. */
static int stage_by_handle(const struct staging *staging, int index, enum hp_settings_verb verb,
			   struct hp_settings settings)
{
	const struct hp_table_schema *table = &staging->schema->tables[index];

	if (!table->has_settings)
		return hp_fail(EINVAL, "the entries of %s have no handles", table->name);
	if (hp_read_number(argument(staging, 1), "a handle", UINT32_MAX, &settings.handle))
		return -EINVAL;
	hp_settings_stage(staging->schema, index, verb, NULL, &settings, staging->changes);
	return 0;
}

/* Const entries have meters and timeouts too. */
static int stage_configure(const struct staging *staging)
{
	int index = own_table(staging);
	struct hp_settings settings = { 0 };
	const struct hp_table_schema *table;
	struct hp_entry entry = { 0 };

	if (index < 0)
		return index;
	table = &staging->schema->tables[index];
	if (hp_settings_read(table, argument(staging, 2), &settings))
		return -EINVAL;
	if (!json_object_size(argument(staging, 2)))
		return hp_fail(EINVAL, "give the entry rates or a timeout");
	if (is_handle(argument(staging, 1)) && (json_object_get(argument(staging, 2), "counts") ||
						json_object_get(argument(staging, 2), "note")))
		return hp_fail(EINVAL,
			       "counts and notes go by an entry's keys, and not by its handle");
	if (is_handle(argument(staging, 1)))
		return stage_by_handle(staging, index, HP_SETTINGS_BY_HANDLE, settings);
	if (hp_entry_read_key(table, staging->rules, argument(staging, 1), argument(staging, 3),
			      &entry))
		return -EINVAL;
	if (settings.given)
		hp_settings_stage(staging->schema, index, HP_SETTINGS_BY_KEY, entry.key, &settings,
				  staging->changes);
	return stage_extras(staging, index, entry.key, argument(staging, 2));
}

static int stage_expect(const struct staging *staging)
{
	int index = own_table(staging);
	struct hp_entry entry = { 0 };

	if (index < 0 || hp_entry_read_key(&staging->schema->tables[index], staging->rules,
					   argument(staging, 1), argument(staging, 2), &entry))
		return -EINVAL;
	return hp_expectation_stage(staging->changes, staging->schema, index, entry.key,
				    json_true());
}

static int stage_remove(const struct staging *staging)
{
	int index = changeable_table(staging);
	struct hp_entry entry = { 0 };

	if (index >= 0 && is_handle(argument(staging, 1)))
		return stage_by_handle(staging, index, HP_REMOVE_BY_HANDLE,
				       (struct hp_settings){ 0 });
	if (index < 0 || hp_entry_read_key(&staging->schema->tables[index], staging->rules,
					   argument(staging, 1), argument(staging, 2), &entry))
		return -EINVAL;
	hp_changes_add_entry(staging->changes, HP_REMOVE, staging->schema, index, entry.key, 0,
			     NULL);
	return 0;
}

static int stage_clear(const struct staging *staging)
{
	int index = changeable_table(staging);

	if (index < 0)
		return index;
	hp_changes_add(staging->changes, HP_CLEAR, index, 0);
	return 0;
}

static int stage_default(const struct staging *staging)
{
	int index = own_table(staging), err;
	struct hp_entry entry = { 0 };

	if (index < 0 || hp_entry_read_action(&staging->schema->tables[index], staging->rules,
					      argument(staging, 1), argument(staging, 2), &entry))
		return -EINVAL;
	if ((err = hp_check_default(staging->program, index, &entry)))
		return err;
	if (staging->schema->tables[index].has_const_default)
		hp_changes_add(staging->changes, HP_RESET_DEFAULT, index, 0);
	else
		hp_changes_add_entry(staging->changes, HP_SET_DEFAULT, staging->schema, index, NULL,
				     entry.action, entry.data);
	return 0;
}

static int stage_reset_default(const struct staging *staging)
{
	int index = own_table(staging);

	if (index < 0)
		return index;
	hp_changes_add(staging->changes, HP_RESET_DEFAULT, index, 0);
	return 0;
}

/* A member of a value set is given as one number: all of its fields, one after another. */
static int stage_member(const struct staging *staging, enum hp_change_kind kind)
{
	int index = changeable_table(staging);
	const struct hp_table_schema *table;
	struct hp_entry entry = { 0 };
	struct hp_field whole = { 0 };
	struct hp_value value;

	if (index < 0)
		return index;
	table = &staging->schema->tables[index];
	if (!table->has_priorities || !table->has_const_default || table->action_count != 1 ||
	    table->actions[0].parameter_count)
		return hp_fail(EINVAL, "%s is not a value set", table->name);
	whole.name = table->name;
	for (size_t i = 0; i < table->key_count; i++)
		whole.width += table->keys[i].width;
	if (hp_field_read(&whole, HP_OWN_RULES, argument(staging, 1), &value))
		return -EINVAL;
	hp_value_put(entry.key, 0, whole.width, &value);
	hp_key_of_prefix(table, entry.key, whole.width, entry.key);
	hp_changes_add_entry(staging->changes, kind, staging->schema, index, entry.key, 0,
			     entry.data);
	return 0;
}

static int stage_add_member(const struct staging *staging)
{
	return stage_member(staging, HP_PUT);
}

static int stage_remove_member(const struct staging *staging)
{
	return stage_member(staging, HP_REMOVE);
}

static void add_fill(const struct staging *staging, enum hp_change_kind kind, int index,
		     struct hp_fill range, const void *element, size_t size)
{
	struct hp_fill *fill =
		(void *)hp_changes_add(staging->changes, kind, index, sizeof(*fill) + size)->bytes;

	*fill = range;
	memcpy(fill->element, element, size);
}

static void fill_array(const struct staging *staging, int index, struct hp_fill range,
		       const void *element)
{
	add_fill(staging, HP_FILL, index, range, element,
		 hp_element_bytes(&staging->schema->arrays[index]));
}

/* The element that the second argument names or, if that is null, all. */
static int read_range(const struct staging *staging, const struct hp_array_schema *array,
		      struct hp_fill *range)
{
	*range = (struct hp_fill){ 0, array->size };
	if (json_is_null(argument(staging, 1)))
		return 0;
	range->count = 1;
	return hp_schema_index(array, argument(staging, 1), &range->first);
}

static int stage_counter(const struct staging *staging)
{
	int index = hp_schema_counter(staging->schema, argument(staging, 0));
	const struct hp_array_schema *counter;
	struct hp_fill range;
	uint64_t count;

	if (index < 0)
		return index;
	counter = &staging->schema->counters[index];
	if (counter->role)
		return hp_fail(EPERM, "%s is the daemon's own", counter->name);
	if (counter->is_sparse && json_is_null(argument(staging, 1)))
		return hp_fail(EINVAL, "%s is sparse, so it is set one index at a time",
			       counter->name);
	if (read_range(staging, counter, &range) || read_count(argument(staging, 2), &count))
		return -EINVAL;
	add_fill(staging, HP_SET_COUNT, index, range, &count, sizeof(count));
	return 0;
}

static int stage_register(const struct staging *staging)
{
	int index = hp_schema_register(staging->schema, argument(staging, 0));
	struct hp_field field = { 0 };
	struct hp_value value;
	struct hp_fill range;

	if (index < 0)
		return index;
	field.name = staging->schema->arrays[index].name;
	field.width = staging->schema->arrays[index].width;
	if (hp_field_read(&field, HP_OWN_RULES, argument(staging, 2), &value) ||
	    read_range(staging, &staging->schema->arrays[index], &range))
		return -EINVAL;
	fill_array(staging, index, range, &value);
	return 0;
}

static int stage_crc(const struct staging *staging)
{
	int index = hp_crc_find(staging->schema, argument(staging, 0));
	struct hp_value parameters = { 0 };

	if (index < 0 || hp_crc_read(&staging->schema->arrays[index], staging->change, &parameters))
		return -EINVAL;
	fill_array(staging, index, (struct hp_fill){ 0, 1 }, &parameters);
	return 0;
}

static int stage_indirect_meter(const struct staging *staging, int index,
				const struct hp_settings *settings)
{
	const struct hp_array_schema *array = &staging->schema->arrays[index];
	struct hp_meter meter =
		settings->has_rates ? hp_meter_with(&settings->rates) : (struct hp_meter){ 0 };
	uint32_t row = HP_ALL_METERS;
	struct hp_fill range;

	if (read_range(staging, array, &range))
		return -EINVAL;
	if (json_is_null(argument(staging, 1)))
		hp_changes_add(staging->changes, HP_CLEAR, array->rates, 0);
	else
		row = range.first;
	hp_changes_add_entry(staging->changes, HP_PUT, staging->schema, array->rates, &row, 0,
			     settings);
	fill_array(staging, index, range, &meter);
	return 0;
}

static int stage_meter(const struct staging *staging)
{
	struct hp_settings settings = { .has_rates = true, .given = HP_GIVES_RATES };
	int table = hp_schema_direct_meter(staging->schema, argument(staging, 0));
	int index = hp_schema_meter(staging->schema, argument(staging, 0));

	if (index < 0 && table < 0)
		return index;
	if (index >= 0 && json_is_null(argument(staging, 2)) && json_is_null(argument(staging, 3)))
		settings.has_rates = false;
	else if (hp_rates_read(argument(staging, 2), argument(staging, 3), &settings.rates))
		return -EINVAL;
	if (index >= 0)
		return stage_indirect_meter(staging, index, &settings);
	if (!json_is_null(argument(staging, 1)))
		return stage_by_handle(staging, table, HP_SETTINGS_BY_HANDLE, settings);
	hp_settings_stage(staging->schema, table, HP_SETTINGS_FOR_ALL, NULL, &settings,
			  staging->changes);
	return 0;
}

static int stage_profile(const struct staging *staging)
{
	return hp_profile_stage(staging->schema, staging->rules, staging->operation->of_profile,
				staging->change, staging->changes);
}

static int stage_session(const struct staging *staging)
{
	return hp_session_stage(staging->changes, staging->schema, staging->change);
}

static int stage_note(const struct staging *staging)
{
	return hp_lone_note_stage(staging->changes, staging->schema, staging->change);
}

static const struct operation operations[] = {
	{ "add", 4, 6, .stage = stage_add },
	{ "insert", 4, 6, stage_add, .presence = MUST_BE_NEW },
	{ "modify", 4, 6, stage_add, .presence = MUST_EXIST },
	{ "configure", 3, 4, .stage = stage_configure },
	{ "expect", 2, 3, .stage = stage_expect },
	{ "remove", 2, 3, .stage = stage_remove },
	{ "clear", 1, 1, .stage = stage_clear },
	{ "set_default", 3, 3, .stage = stage_default },
	{ "reset_default", 1, 1, .stage = stage_reset_default },
	{ "add_member", 2, 2, .stage = stage_add_member },
	{ "remove_member", 2, 2, .stage = stage_remove_member },
	{ "set_note", 3, 4, .stage = stage_note },
	{ "set_counter", 3, 3, .stage = stage_counter },
	{ "set_register", 3, 3, .stage = stage_register },
	{ "set_meter", 4, 4, .stage = stage_meter },
	{ "set_profile_member", 4, 5, stage_profile, .of_profile = HP_MEMBER_SET },
	{ "remove_profile_member", 2, 2, stage_profile, .of_profile = HP_MEMBER_REMOVE },
	{ "set_profile_group", 3, 4, stage_profile, .of_profile = HP_PROFILE_GROUP_SET },
	{ "remove_profile_group", 2, 2, stage_profile, .of_profile = HP_PROFILE_GROUP_REMOVE },
	{ "join_profile_group", 3, 3, stage_profile, .of_profile = HP_PROFILE_GROUP_JOIN },
	{ "leave_profile_group", 3, 3, stage_profile, .of_profile = HP_PROFILE_GROUP_LEAVE },
	{ "clear_profile", 1, 1, stage_profile, .of_profile = HP_PROFILE_CLEAR },
	{ "set_session", 4, 4, .stage = stage_session },
	{ "remove_session", 1, 1, .stage = stage_session },
	{ "set_crc", 6, 7, .stage = stage_crc },
	{ "set_group", 2, 2, .verb = HP_GROUP_SET },
	{ "create_group", 1, 1, .verb = HP_GROUP_CREATE },
	{ "destroy_group", 1, 1, .verb = HP_GROUP_DESTROY },
	{ "create_node", 2, 2, .verb = HP_NODE_CREATE },
	{ "update_node", 2, 2, .verb = HP_NODE_UPDATE },
	{ "destroy_node", 1, 1, .verb = HP_NODE_DESTROY },
	{ "associate_node", 2, 2, .verb = HP_NODE_ASSOCIATE },
	{ "dissociate_node", 2, 2, .verb = HP_NODE_DISSOCIATE },
};

int hp_stage(const struct hp_program *program, enum hp_rules rules, json_t *change,
	     struct hp_changes *changes)
{
	struct staging staging = {
		program, &program->contents.schema, rules, change, changes, NULL
	};
	const char *name = json_string_value(json_array_get(change, 0));
	size_t count = json_array_size(change) - 1;
	const struct operation *operation;
	int index;

	if (!name)
		return hp_fail(EINVAL, "a change is a list that starts with its name");
	index = hp_names_find_whole(HP_NAMES(operations, ARRAY_SIZE(operations)), "change", name);
	if (index < 0)
		return index;
	staging.operation = operation = &operations[index];
	if (count < operation->least || count > operation->most)
		return hp_fail(EINVAL, "the change '%s' cannot have %zu arguments", name, count);
	if (operation->stage)
		return operation->stage(&staging);
	if (staging.schema->members < 0)
		return hp_fail(EINVAL, "the program never sets mcast_grp, and never clones");
	return hp_multicast_stage(changes, operation->verb, change);
}
