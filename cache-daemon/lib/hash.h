/*
 * The writer of a chained hash table. Its reader is hp_hash_find().
 *
 * The kernel's own HASH map reuses a deleted element at once, so that a reader can be given
 * another key's value. Here a node's key never changes while a reader might see it.
 */
#pragma once

#include <layout.h>

#include "pool.h"

struct hp_hash {
	uint32_t *buckets; /* the nodes follow */
	unsigned int bucket_bits, key_words;
	uint32_t node_count;

	struct hp_arena unused;
	struct hp_pool nodes;
};

/* Call on zeroed memory, with the first four members set. */
void hp_hash_init(struct hp_hash *hash);
void hp_hash_destroy(struct hp_hash *hash);

/* Add or change a key. Returns false if there is no room. */
bool hp_hash_set(struct hp_hash *hash, const __u64 *key, uint32_t word);

/* The key must be present. */
void hp_hash_remove(struct hp_hash *hash, const __u64 *key);

static inline __u64 *hp_hash_nodes(const struct hp_hash *hash)
{
	return (__u64 *)(hash->buckets + (1U << hash->bucket_bits));
}
