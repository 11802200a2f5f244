/*
 * The writer of a multibit trie with expanded prefixes. Its reader is hp_trie_find().
 *
 * Each cell holds the final answer for its range of keys, or links to a node. To know which cells
 * a prefix may overwrite, the writer keeps a rank beside each: how far into the cell's own node
 * the prefix reaches that it answers for, or 0 if that prefix ends above the node.
 */
#pragma once

#include <layout.h>

#include "pool.h"

struct hp_trie {
	uint32_t *cells;
	uint32_t cell_count;
	unsigned int width, first_stride, second_stride;

	uint8_t *ranks;
	struct hp_arena unused;
	struct hp_pool second_nodes, deeper_nodes[HP_TRIE_STRIDE + 1];
};

/* Call on zeroed cells, with the first five members set. */
void hp_trie_init(struct hp_trie *trie);
void hp_trie_destroy(struct hp_trie *trie);

/* Add or change a prefix. Returns false, with no answer changed, if there is no room. */
bool hp_trie_set(struct hp_trie *trie, const __u64 *key, unsigned int length, uint32_t word);

/* Remove a prefix. Its keys fall to the longest shorter one, which the caller must know. */
void hp_trie_remove(struct hp_trie *trie, const __u64 *key, unsigned int length,
		    unsigned int shorter_length, uint32_t shorter_word);

/* The word that all keys under a prefix have, or HP_MIXED. */
#define HP_MIXED UINT32_MAX
uint32_t hp_trie_word(const struct hp_trie *trie, const __u64 *key, unsigned int length);

/* Give `word`, for good, to the smallest range around a prefix for which there was no room. */
void hp_trie_abandon(struct hp_trie *trie, const __u64 *key, uint32_t word);
