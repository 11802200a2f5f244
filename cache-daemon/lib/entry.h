/*
 * A table's entry as users write it, and as the library holds it.
 *
 * Its key is hp_key_size() bytes: the values of all fields, then their masks, then the priority.
 * A range has its lowest value in the first part, and its highest in the second.
 */
#pragma once

#include "schema.h"
#include "table.h"

/* Whose rules a client's entries follow. docs/tables.md has the differences. */
enum hp_rules {
	HP_OWN_RULES,
	HP_P4RUNTIME_RULES,
	HP_BMV2_RULES,
	HP_ADOPTION_RULES, /* for the entries of an earlier program */
};

#define HP_MAX_PRIORITY INT32_MAX

/* Which settings a change gives, where it leaves the others as they are; and what it demands. */
enum { HP_GIVES_RATES = 1, HP_GIVES_TIMEOUT = 2, HP_NEEDS_MEMBERS = 4 };

/* The end of an entry's data, if its table `has_settings`. BMv2's commands go by the handle. */
struct hp_settings {
	struct hp_rates rates;
	uint32_t handle, timeout_ms;
	uint32_t has_rates, given;
};

struct hp_entry {
	uint8_t key[2 * HP_MAX_KEY_BYTES + sizeof(uint32_t)];
	unsigned int action;
	uint8_t data[HP_MAX_DATA_BYTES + sizeof(struct hp_settings)];
};

static inline size_t hp_key_size(const struct hp_table_schema *table)
{
	return 2 * table->key_bytes + sizeof(uint32_t);
}

struct hp_settings hp_settings_get(const struct hp_table_schema *table, const void *data);
void hp_settings_set(const struct hp_table_schema *table, void *data,
		     const struct hp_settings *settings);

uint32_t hp_key_priority(const struct hp_table_schema *table, const uint8_t *key);

/* Of a table without priorities: how many bits of a key count, and the key for such a prefix. */
unsigned int hp_key_length(const struct hp_table_schema *table, const uint8_t *key);
void hp_key_of_prefix(const struct hp_table_schema *table, const void *value, unsigned int length,
		      uint8_t *key);

/*
 * Fill in the key, or the action and its data, of an entry that starts as zeros. `keys` and `data`
 * are objects by name, or arrays in the program's order. Each returns 0 or a negative errno.
 */
int hp_entry_read_key(const struct hp_table_schema *table, enum hp_rules rules, json_t *keys,
		      json_t *priority, struct hp_entry *entry);
int hp_entry_read_action(const struct hp_table_schema *table, enum hp_rules rules, json_t *action,
			 json_t *data, struct hp_entry *entry);

/* Whether the program lets an entry, or else the default, have this action. */
int hp_entry_check_scope(const struct hp_table_schema *table, unsigned int action, bool is_default);

/* One of the manifest's own entries, or its default. */
int hp_entry_unpack(const struct hp_table_schema *table, json_t *described, struct hp_entry *entry);

/* Read a value that must fit in a field, or in a register. */
int hp_field_read(const struct hp_field *field, enum hp_rules rules, json_t *given,
		  struct hp_value *value);

/* `keys`, `action`, `data` and `priority`, in text that can be read back. A default has no key. */
json_t *hp_entry_describe(const struct hp_table_schema *table, const uint8_t *key,
			  unsigned int action, const uint8_t *data);

/*
 * The same for programs: `keys` has a value and a mask, or the ends of a range, for each field, and
 * `data` a value for each parameter. Each is an integer if it has up to 63 bits, and otherwise hex.
 */
json_t *hp_entry_numbers(const struct hp_table_schema *table, const uint8_t *key,
			 unsigned int action, const uint8_t *data);

/* What one field of a key matches. */
struct hp_field_match {
	struct hp_value value, mask;
};

struct hp_field_match hp_key_match(const struct hp_table_schema *table,
				   const struct hp_field *field, const uint8_t *key);
bool hp_match_is_wildcard(const struct hp_field *field, const struct hp_field_match *match);
