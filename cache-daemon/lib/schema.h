/* What a manifest says of the state that users can name: its tables, counters and registers. */
#pragma once

#include "names.h"
#include "rates.h"
#include "value.h"

enum hp_match_kind { HP_EXACT, HP_LPM, HP_TERNARY, HP_RANGE, HP_OPTIONAL };

extern const char *const hp_match_kinds[];

/* A table with an action profile has these actions, each with the parameter `id`. */
#define HP_MEMBER_ACTION "@member"
#define HP_GROUP_ACTION "@group"

/* Of a key, or of an action's data. */
struct hp_field {
	const char *name;
	unsigned int offset, width;
	enum hp_match_kind kind;
	bool is_signed;
	bool may_be_omitted;	     /* it is then 0. Only the last key of `multicast` may */
	struct hp_value significant; /* all of its bits, unless the program masks the key */
};

struct hp_action_schema {
	const char *name;
	struct hp_field *parameters;
	size_t parameter_count;
	bool is_table_only, is_default_only;
};

/* An action_profile, or an action_selector if it `selects`. */
struct hp_profile_schema {
	const char *name;
	bool selects;
	size_t members, groups, lists; /* the tables of profile_rows.h */
	uint32_t places, cells;
};

struct hp_table_schema {
	const char *name, *role, *counter;
	json_t *description; /* NULL for a table that exists only in the library */
	struct hp_field *keys;
	struct hp_action_schema *actions;
	size_t key_count, action_count;
	size_t size, key_bytes, data_bytes;
	bool has_priorities, has_const_entries, has_some_const_entries, has_const_default;

	/* That it has, or is a part of. HP_GROUP_ACTION follows HP_MEMBER_ACTION, and they are
	 * last. */
	const struct hp_profile_schema *profile;
	unsigned int member_action;

	/* Offsets are into an entry's record. */
	const char *meter, *meter_unit;
	size_t meter_offset, last_hit_offset;
	size_t common_rates; /* the table that has the rates for a new entry's meter */
	bool has_timeouts;

	/* With any of those three, an entry's data goes on after its action's: see entry.h. */
	bool has_settings;
	size_t settings_at;
};

/* Counters, registers or meters. */
struct hp_array_schema {
	const char *name, *symbol, *role;
	const char *unit; /* of meters: "packets" or "bytes" */
	size_t rates;	  /* of meters: the table of meter_rates.h */
	const char *lock;
	uint32_t size;
	unsigned int width;
	bool is_sparse;
	int card_counter; /* of a register that cards add to: its number among their counters, or -1
			   */

	/* Of the parameters of a CRC: its bits, and the variable that has its tables. */
	unsigned int crc_width;
	const char *crc_symbol;
};

/* Its text belongs to the manifest, of which it holds a reference. */
struct hp_schema {
	json_t *manifest;

	/* The manifest's `table_count` are followed by those of multicast groups and nodes. */
	struct hp_table_schema *tables;
	size_t table_count;
	int members;  /* the table of the groups' ports, or -1 if the program does not multicast */
	int sessions; /* likewise, that of clone sessions */

	struct hp_profile_schema *profiles;
	size_t profile_count;
	size_t attached_count; /* the last tables, which belong to profiles, meters and notes */
	size_t notes;	       /* the table of notes.h */

	/* A card has more: one for each register that it adds to. Here those have only a role. */
	struct hp_array_schema *counters;
	size_t counter_count;

	/* The `register_count` registers are followed by the meters, and those by the CRCs. */
	struct hp_array_schema *arrays;
	size_t register_count, crc_count, array_count;
};

#define HP_GROUPS(schema) ((schema)->table_count)
#define HP_NODES(schema) ((schema)->table_count + 1)
#define HP_ALL_TABLES(schema) ((schema)->table_count + 2 + (schema)->attached_count)

/* Returns 0 or -EINVAL. Either way, free it. */
int hp_schema_read(struct hp_schema *schema, json_t *manifest);
void hp_schema_free(struct hp_schema *schema);

/* Each returns an index, or a negative errno. A meter's index is among `arrays`. */
int hp_schema_table(const struct hp_schema *schema, json_t *name);
int hp_schema_counter(const struct hp_schema *schema, json_t *name);
int hp_schema_register(const struct hp_schema *schema, json_t *name);
int hp_schema_meter(const struct hp_schema *schema, json_t *name);

/* A profile also goes by the name of any of its tables. A direct meter's index is its table's. */
int hp_schema_profile(const struct hp_schema *schema, json_t *name);
int hp_schema_direct_meter(const struct hp_schema *schema, json_t *name);

int hp_schema_index(const struct hp_array_schema *array, json_t *given, uint32_t *index);

/* Of an element of a register or a meter. */
static inline size_t hp_element_bytes(const struct hp_array_schema *array)
{
	return (array->width + 63) / 64 * sizeof(uint64_t);
}
