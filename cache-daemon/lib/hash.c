#include "hash.h"

#include <string.h>

static struct hp_hash_node *node_at(const struct hp_hash *hash, uint32_t index)
{
	return (struct hp_hash_node *)(hp_hash_nodes(hash) + (size_t)index * (1 + hash->key_words));
}

/* The word that links to the key's node, or else the zero that ends its chain. */
static uint32_t *find_link(const struct hp_hash *hash, const __u64 *key, unsigned int *position)
{
	uint32_t *link = &hash->buckets[hp_hash(key, hash->key_words) >> (64 - hash->bucket_bits)];

	for (*position = 0; *link; link = &node_at(hash, *link)->next, ++*position)
		if (!memcmp(node_at(hash, *link)->key, key, hash->key_words * sizeof(*key)))
			break;
	return link;
}

void hp_hash_init(struct hp_hash *hash)
{
	hash->unused = (struct hp_arena){ 1, hash->node_count };
}

void hp_hash_destroy(struct hp_hash *hash)
{
	hp_pool_clear(&hash->nodes);
}

bool hp_hash_set(struct hp_hash *hash, const __u64 *key, uint32_t word)
{
	unsigned int position;
	uint32_t *link = find_link(hash, key, &position), index;
	struct hp_hash_node *node;

	if (*link) {
		hp_publish(&node_at(hash, *link)->word, word);
		return true;
	}
	if (position >= HP_HASH_MAX_CHAIN)
		return false;
	index = hp_pool_take(&hash->nodes, &hash->unused, 1);
	if (!index)
		return false;
	node = node_at(hash, index);
	*node = (struct hp_hash_node){ .word = word };
	memcpy(node->key, key, hash->key_words * sizeof(*key));
	hp_publish(link, index);
	return true;
}

void hp_hash_remove(struct hp_hash *hash, const __u64 *key)
{
	unsigned int position;
	uint32_t *link = find_link(hash, key, &position), index = *link;

	hp_publish(link, node_at(hash, index)->next);
	hp_pool_retire(&hash->nodes, index);
}
