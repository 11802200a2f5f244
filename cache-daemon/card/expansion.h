/*
 * A resident LPM table as a trie in a hash map, a byte at a level. Its reader is hp_walk_trie().
 *
 * Such tables are small and seldom change, so the trie is worked out afresh each time, and the
 * image finds what differs.
 */
#pragma once

#include "image.h"

struct hp_expansion {
	struct hp_dict nodes; /* path -> number, so that a node keeps its number */
	uint32_t last_node;
};

void hp_expansion_update(struct hp_expansion *expansion, const struct hp_table *table,
			 struct hp_image *image);
