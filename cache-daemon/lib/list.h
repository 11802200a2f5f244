/*
 * The writer of a list of masked keys, in order of priority. Its reader is HP_LIST_READER().
 *
 * A row is a hash table's node whose key is a value and then a mask. As there, a row that is
 * unlinked still leads on to the rest, and is not used again while a reader might see it.
 */
#pragma once

#include <layout.h>

#include "pool.h"

struct hp_list {
	uint32_t *first; /* and a word of padding; the rows follow */
	unsigned int key_words;
	uint32_t row_count;

	uint32_t *priorities; /* by row */
	struct hp_arena unused;
	struct hp_pool rows;
};

/* Call on zeroed memory, with the first three members set. */
void hp_list_init(struct hp_list *list);
void hp_list_destroy(struct hp_list *list);

/* Add or change a row. Of equal priorities, the older wins. Returns false if there is no room. */
bool hp_list_set(struct hp_list *list, const __u64 *value_and_mask, uint32_t priority,
		 uint32_t word);

/* The row must be present. */
void hp_list_remove(struct hp_list *list, const __u64 *value_and_mask, uint32_t priority);
