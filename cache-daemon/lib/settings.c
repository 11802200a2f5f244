#include "settings.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "profiles.h"

/* BMv2 counts in the bits above these how often a handle has been used. */
#define HANDLE_MASK 0xffffff

struct command {
	enum hp_settings_verb verb;
	struct hp_settings settings;
	uint8_t key[];
};

static int read_rates(const struct hp_table_schema *table, json_t *given,
		      struct hp_settings *settings)
{
	if (!table->meter)
		return hp_fail(EINVAL, "%s has no direct meter", table->name);
	settings->given |= HP_GIVES_RATES;
	if (json_is_null(given))
		return 0;
	if (json_array_size(given) != 2)
		return hp_fail(EINVAL, "expected the committed and the peak rate");
	settings->has_rates = true;
	return hp_rates_read(json_array_get(given, 0), json_array_get(given, 1), &settings->rates);
}

static int read_timeout(const struct hp_table_schema *table, json_t *given,
			struct hp_settings *settings)
{
	if (!table->has_timeouts)
		return hp_fail(EINVAL, "%s does not have support_timeout = true", table->name);
	settings->given |= HP_GIVES_TIMEOUT;
	return hp_read_number(given, "a timeout in milliseconds", UINT32_MAX,
			      &settings->timeout_ms);
}

int hp_settings_read(const struct hp_table_schema *table, json_t *given,
		     struct hp_settings *settings)
{
	json_t *rates = json_object_get(given, "rates");
	json_t *timeout = json_object_get(given, "timeout_ms");
	size_t known = !!rates + !!timeout + !!json_object_get(given, "counts") +
		       !!json_object_get(given, "note");

	if (!json_is_object(given) || json_object_size(given) != known)
		return hp_fail(
			EINVAL,
			"an entry's settings are \"rates\", \"timeout_ms\", \"counts\" and \"note\"");
	if (rates && read_rates(table, rates, settings))
		return -EINVAL;
	return timeout ? read_timeout(table, timeout, settings) : 0;
}

void hp_settings_describe(const struct hp_table_schema *table, const uint8_t *data, json_t *entry)
{
	struct hp_settings settings = hp_settings_get(table, data);

	json_object_set_new(entry, "handle", json_integer(settings.handle));
	if (table->meter)
		json_object_set_new(entry, "rates",
				    hp_rates_describe(settings.has_rates ? &settings.rates : NULL));
	if (table->has_timeouts)
		json_object_set_new(entry, "timeout_ms", json_integer(settings.timeout_ms));
}

void hp_settings_stage(const struct hp_schema *schema, size_t table, enum hp_settings_verb verb,
		       const uint8_t *key, const struct hp_settings *settings,
		       struct hp_changes *changes)
{
	size_t key_size = key ? hp_key_size(&schema->tables[table]) : 0;
	struct command *command =
		(void *)hp_changes_add(changes, HP_SETTINGS, table, sizeof(*command) + key_size)
			->bytes;

	*command = (struct command){ verb, *settings };
	if (key)
		memcpy(command->key, key, key_size);
}

/* ---- Planning */

static struct hp_settings of_new_entry(struct hp_plan *plan, size_t index)
{
	const struct hp_schema *schema = &plan->contents->schema;
	const struct hp_table_schema *table = &schema->tables[index];
	const struct hp_held *common =
		table->meter ? hp_plan_find(plan, table->common_rates, HP_ONLY_KEY) : NULL;
	struct hp_settings settings = {
		.handle = hp_ledgers_lowest_free(schema, plan->ledgers, index),
		.has_rates = !!common,
	};

	if (common)
		memcpy(&settings.rates, common->data, sizeof(settings.rates));
	return settings;
}

int hp_settings_put(struct hp_plan *plan, size_t index, const void *key, unsigned int action,
		    const void *data)
{
	const struct hp_table_schema *table = &plan->contents->schema.tables[index];
	const struct hp_held *old = hp_plan_find(plan, index, key);
	struct hp_settings given = hp_settings_get(table, data), settings;
	struct hp_entry entry;

	if (hp_profile_check(plan, index, action, data, given.given & HP_NEEDS_MEMBERS))
		return -EINVAL;
	settings = old ? hp_settings_get(table, old->data) : of_new_entry(plan, index);
	settings.given = given.given;
	if (given.given & HP_GIVES_RATES) {
		settings.rates = given.rates;
		settings.has_rates = given.has_rates;
	}
	if (given.given & HP_GIVES_TIMEOUT)
		settings.timeout_ms = given.timeout_ms;
	memcpy(entry.data, data, table->settings_at);
	hp_settings_set(table, entry.data, &settings);
	return hp_plan_put(plan, index, key, action, entry.data);
}

static int change_entry(struct hp_plan *plan, size_t index, const void *key,
			const struct hp_settings *settings)
{
	const struct hp_table_schema *table = &plan->contents->schema.tables[index];
	const struct hp_held *held = hp_plan_find(plan, index, key);
	struct hp_entry entry;

	if (!held)
		return hp_plan_expect(plan, index, key, true);
	memcpy(entry.data, held->data, table->settings_at);
	hp_settings_set(table, entry.data, settings);
	return hp_settings_put(plan, index, key, held->action, entry.data);
}

static int change_all(struct hp_plan *plan, size_t index, const struct hp_settings *settings)
{
	size_t common = plan->contents->schema.tables[index].common_rates;
	struct hp_changes keys = hp_plan_keys(plan, index);
	const struct hp_change *key;

	for (size_t offset = 0; (key = hp_changes_next(&keys, &offset));)
		change_entry(plan, index, key->bytes, settings);
	free(keys.bytes);
	return hp_plan_put(plan, common, HP_ONLY_KEY, 0, &settings->rates);
}

int hp_settings_plan(struct hp_plan *plan, const struct hp_change *staged)
{
	const struct hp_table_schema *table = &plan->contents->schema.tables[staged->target];
	const struct command *command = (const void *)staged->bytes;
	uint32_t handle = command->settings.handle;
	struct hp_entry entry;
	const void *key;

	if (command->verb == HP_SETTINGS_FOR_ALL)
		return change_all(plan, staged->target, &command->settings);
	if (command->verb == HP_SETTINGS_BY_KEY)
		return change_entry(plan, staged->target, command->key, &command->settings);
	if (!(key = hp_ledger_key(&plan->ledgers[staged->target], handle & HANDLE_MASK)))
		return hp_fail(ENOENT, "%s has no entry with the handle %u; the first is 0",
			       table->name, handle);
	/* A change to the ledger may move the key. */
	memcpy(entry.key, key, hp_key_size(table));
	if (command->verb == HP_REMOVE_BY_HANDLE)
		return hp_plan_remove(plan, staged->target, entry.key);
	return change_entry(plan, staged->target, entry.key, &command->settings);
}
