/* Changes to what an entry has beside its action: its meter's rates, and its idle timeout. */
#pragma once

#include "plan.h"

/* Read the object that docs/protocol.md describes. Its rates and timeout, if it has
 * them, are marked as given. */
int hp_settings_read(const struct hp_table_schema *table, json_t *given,
		     struct hp_settings *settings);

/* Add to an entry's description its handle, and what the table has of `rates` and `timeout_ms`. */
void hp_settings_describe(const struct hp_table_schema *table, const uint8_t *data, json_t *entry);

/* Of the one row in a table's `common_rates`, whose data is a struct hp_rates. */
#define HP_ONLY_KEY (&(uint32_t){ 0 })

enum hp_settings_verb {
	HP_SETTINGS_BY_KEY,
	HP_SETTINGS_BY_HANDLE,
	HP_SETTINGS_FOR_ALL, /* and for the entries that are added later */
	HP_REMOVE_BY_HANDLE,
};

/* Append an HP_SETTINGS. It needs the entry's key, or else the handle in `settings`. */
void hp_settings_stage(const struct hp_schema *schema, size_t table, enum hp_settings_verb verb,
		       const uint8_t *key, const struct hp_settings *settings,
		       struct hp_changes *changes);
int hp_settings_plan(struct hp_plan *plan, const struct hp_change *staged);

/* As hp_plan_put(). The entry keeps its handle, and the settings that the data does not give. */
int hp_settings_put(struct hp_plan *plan, size_t table, const void *key, unsigned int action,
		    const void *data);
