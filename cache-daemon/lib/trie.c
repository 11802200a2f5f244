#include "trie.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

/* Outranks every prefix. */
#define ABANDONED UINT8_MAX

struct node {
	uint32_t first_cell;
	unsigned int depth, stride;
};

static struct node root_of(const struct hp_trie *trie)
{
	return (struct node){ .stride = trie->first_stride };
}

static struct node child_of(const struct hp_trie *trie, struct node parent, uint32_t link)
{
	unsigned int depth = parent.depth + parent.stride;

	return (struct node){
		.first_cell = link & ~HP_TRIE_CHILD,
		.depth = depth,
		.stride = parent.depth ? MIN(HP_TRIE_STRIDE, trie->width - depth) :
					 trie->second_stride,
	};
}

static struct hp_pool *pool_of(struct hp_trie *trie, struct node node)
{
	if (node.depth == trie->first_stride)
		return &trie->second_nodes;
	return &trie->deeper_nodes[node.stride];
}

static uint32_t cell_of(struct node node, const __u64 *key)
{
	return node.first_cell + (node.stride ? hp_key_bits(key, node.depth, node.stride) : 0);
}

static bool ends_in(struct node node, unsigned int length)
{
	return length <= node.depth + node.stride;
}

/* Give `word` and `new_rank` to each of some cells that ranks no higher than `rank`. */
static void paint(struct hp_trie *trie, struct node node, uint32_t first, uint32_t count,
		  uint8_t rank, uint8_t new_rank, uint32_t word)
{
	for (uint32_t cell = first; cell < first + count; cell++) {
		if (trie->ranks[cell] > rank)
			continue;
		trie->ranks[cell] = new_rank;
		if (trie->cells[cell] & HP_TRIE_CHILD) {
			struct node child = child_of(trie, node, trie->cells[cell]);

			paint(trie, child, child.first_cell, 1U << child.stride, 0, 0, word);
		} else {
			hp_publish(&trie->cells[cell], word);
		}
	}
}

static void paint_prefix(struct hp_trie *trie, struct node node, const __u64 *key,
			 unsigned int length, unsigned int new_length, uint32_t word)
{
	unsigned int rank = length - node.depth;
	unsigned int new_rank = new_length > node.depth ? new_length - node.depth : 0;

	paint(trie, node, cell_of(node, key), 1U << (node.stride - rank), rank, new_rank, word);
}

/* Replace a cell by a node that gives the same answer. The node is whole before it is linked. */
static bool split(struct hp_trie *trie, struct node parent, uint32_t cell)
{
	struct node child = child_of(trie, parent, 0);
	uint32_t size = 1U << child.stride;

	if (trie->ranks[cell] == ABANDONED)
		return false;
	child.first_cell = hp_pool_take(pool_of(trie, child), &trie->unused, size);
	if (!child.first_cell)
		return false;
	for (uint32_t i = 0; i < size; i++)
		trie->cells[child.first_cell + i] = trie->cells[cell];
	memset(&trie->ranks[child.first_cell], 0, size);
	hp_publish(&trie->cells[cell], child.first_cell | HP_TRIE_CHILD);
	return true;
}

/* Undo a split, if the node no longer has a prefix of its own. */
static void try_to_join(struct hp_trie *trie, struct node child, uint32_t parent_cell)
{
	for (uint32_t i = child.first_cell; i < child.first_cell + (1U << child.stride); i++)
		if (trie->ranks[i] || trie->cells[i] & HP_TRIE_CHILD)
			return;
	hp_publish(&trie->cells[parent_cell], trie->cells[child.first_cell]);
	hp_pool_retire(pool_of(trie, child), child.first_cell);
}

static bool set_below(struct hp_trie *trie, struct node node, const __u64 *key, unsigned int length,
		      uint32_t word)
{
	uint32_t cell = cell_of(node, key);
	struct node child;

	if (ends_in(node, length)) {
		paint_prefix(trie, node, key, length, length, word);
		return true;
	}
	if (!(trie->cells[cell] & HP_TRIE_CHILD) && !split(trie, node, cell))
		return false;
	child = child_of(trie, node, trie->cells[cell]);
	if (set_below(trie, child, key, length, word))
		return true;
	try_to_join(trie, child, cell);
	return false;
}

static void remove_below(struct hp_trie *trie, struct node node, const __u64 *key,
			 unsigned int length, unsigned int shorter_length, uint32_t shorter_word)
{
	uint32_t cell = cell_of(node, key);
	struct node child;

	if (ends_in(node, length)) {
		paint_prefix(trie, node, key, length, shorter_length, shorter_word);
		return;
	}
	child = child_of(trie, node, trie->cells[cell]);
	remove_below(trie, child, key, length, shorter_length, shorter_word);
	try_to_join(trie, child, cell);
}

void hp_trie_init(struct hp_trie *trie)
{
	trie->ranks = hp_alloc(trie->cell_count, 1);
	trie->unused = (struct hp_arena){ 1U << trie->first_stride, trie->cell_count };
}

void hp_trie_destroy(struct hp_trie *trie)
{
	free(trie->ranks);
	hp_pool_clear(&trie->second_nodes);
	for (size_t i = 0; i < ARRAY_SIZE(trie->deeper_nodes); i++)
		hp_pool_clear(&trie->deeper_nodes[i]);
}

bool hp_trie_set(struct hp_trie *trie, const __u64 *key, unsigned int length, uint32_t word)
{
	return set_below(trie, root_of(trie), key, length, word);
}

void hp_trie_remove(struct hp_trie *trie, const __u64 *key, unsigned int length,
		    unsigned int shorter_length, uint32_t shorter_word)
{
	remove_below(trie, root_of(trie), key, length, shorter_length, shorter_word);
}

uint32_t hp_trie_word(const struct hp_trie *trie, const __u64 *key, unsigned int length)
{
	struct node node = root_of(trie);
	uint32_t cell, count;

	for (; !ends_in(node, length); node = child_of(trie, node, trie->cells[cell]))
		if (!(trie->cells[cell = cell_of(node, key)] & HP_TRIE_CHILD))
			return trie->cells[cell];
	count = 1U << (node.depth + node.stride - length);
	cell = cell_of(node, key);
	cell -= (cell - node.first_cell) % count;
	for (uint32_t i = 0; i < count; i++)
		if (trie->cells[cell + i] & HP_TRIE_CHILD ||
		    trie->cells[cell + i] != trie->cells[cell])
			return HP_MIXED;
	return trie->cells[cell];
}

void hp_trie_abandon(struct hp_trie *trie, const __u64 *key, uint32_t word)
{
	struct node node = root_of(trie);
	uint32_t cell;

	while (trie->cells[cell = cell_of(node, key)] & HP_TRIE_CHILD)
		node = child_of(trie, node, trie->cells[cell]);
	trie->ranks[cell] = ABANDONED;
	hp_publish(&trie->cells[cell], word);
}
