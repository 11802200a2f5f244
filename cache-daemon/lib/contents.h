/*
 * The entries and defaults of a program's tables, as they were written.
 *
 * The lookup structures are derived from these. Nothing here touches the kernel, so the same code
 * reads the store of an earlier program.
 */
#pragma once

#include "change.h"
#include "dict.h"
#include "ledger.h"

struct hp_held {
	uint64_t sequence; /* of entries with one priority, the earliest wins */
	uint32_t counts_at, line;
	uint16_t action;
	bool is_declared; /* by the program, and unchanged since */
	bool is_const;	  /* marked so by the program, in a table whose other entries are not */
	bool is_removed;  /* only in a plan */
	uint8_t data[];
};

struct hp_table_contents {
	struct hp_dict entries; /* key -> struct hp_held */
	struct hp_dict notes;	/* key -> json_t *, for the entries that have one */
	struct hp_entry declared_default, default_entry;
	bool is_default_set;
	uint64_t revision; /* a new number after each change */
};

struct hp_contents {
	struct hp_schema schema;
	struct hp_table_contents *tables;
	struct hp_ledger *ledgers;
	struct hp_dict *carried; /* for each counter: index -> count, both of 64 bits */
	uint64_t sequence;	 /* the last that was given out */
};

/* Start with what the manifest declares. Returns 0 or -EINVAL. Either way, free it. */
int hp_contents_init(struct hp_contents *contents, json_t *manifest);
void hp_contents_free(struct hp_contents *contents);

/* Whether the entry with this key is there and is const. Only its settings can be changed. */
bool hp_entry_is_const(const struct hp_contents *contents, size_t table, const void *key);

/* An empty dictionary for a table's entries. */
struct hp_dict hp_entries_of(const struct hp_table_schema *table);

/* An array of such a dictionary's entries, the oldest first. Free it. */
struct hp_held **hp_held_in_order(const struct hp_dict *entries);

/* Take note of a planned or stored change. Any that is not of the contents is ignored. */
void hp_contents_apply(struct hp_contents *contents, const struct hp_change *change);

/* Append the removal of each entry that the program declares and that the table lacks. */
void hp_contents_removals(const struct hp_contents *contents, size_t table,
			  struct hp_changes *changes);
