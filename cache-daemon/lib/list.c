#include "list.h"

#include <stdlib.h>
#include <string.h>

static struct hp_hash_node *row_at(const struct hp_list *list, uint32_t index)
{
	return (void *)((__u64 *)(list->first + 2) + (size_t)index * (1 + 2 * list->key_words));
}

static size_t key_size(const struct hp_list *list)
{
	return 2 * list->key_words * sizeof(__u64);
}

static bool is_row(const struct hp_list *list, uint32_t index, const __u64 *key, uint32_t priority)
{
	return index && list->priorities[index] == priority &&
	       !memcmp(row_at(list, index)->key, key, key_size(list));
}

/* The word that links to the row, or else to where it belongs. */
static uint32_t *find_link(const struct hp_list *list, const __u64 *key, uint32_t priority)
{
	uint32_t *link = list->first;

	while (*link && list->priorities[*link] >= priority && !is_row(list, *link, key, priority))
		link = &row_at(list, *link)->next;
	return link;
}

void hp_list_init(struct hp_list *list)
{
	list->priorities = hp_alloc(list->row_count, sizeof(*list->priorities));
	list->unused = (struct hp_arena){ 1, list->row_count };
}

void hp_list_destroy(struct hp_list *list)
{
	hp_pool_clear(&list->rows);
	free(list->priorities);
}

bool hp_list_set(struct hp_list *list, const __u64 *key, uint32_t priority, uint32_t word)
{
	uint32_t *link = find_link(list, key, priority), index;
	struct hp_hash_node *row;

	if (is_row(list, *link, key, priority)) {
		hp_publish(&row_at(list, *link)->word, word);
		return true;
	}
	index = hp_pool_take(&list->rows, &list->unused, 1);
	if (!index)
		return false;
	row = row_at(list, index);
	*row = (struct hp_hash_node){ .next = *link, .word = word };
	memcpy(row->key, key, key_size(list));
	list->priorities[index] = priority;
	hp_publish(link, index);
	return true;
}

void hp_list_remove(struct hp_list *list, const __u64 *key, uint32_t priority)
{
	uint32_t *link = find_link(list, key, priority), index = *link;

	hp_publish(link, row_at(list, index)->next);
	hp_pool_retire(&list->rows, index);
}
