/* Linear probing, with deletion by shifting back so that churn leaves nothing behind. */
#include "dict.h"

#include <stdlib.h>
#include <string.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#define FIRST_CAPACITY 16

uint64_t hp_hash_bytes(uint64_t seed, const void *bytes, size_t size)
{
	return XXH3_64bits_withSeed(bytes, size, seed);
}

static uint8_t *key_at(const struct hp_dict *dict, size_t slot)
{
	return dict->keys + slot * dict->key_size;
}

static uint8_t *value_at(const struct hp_dict *dict, size_t slot)
{
	return dict->values + slot * dict->value_size;
}

static size_t slot_of(const struct hp_dict *dict, const void *value)
{
	return ((const uint8_t *)value - dict->values) / dict->value_size;
}

/* Seeded by the capacity: copying one table into a smaller one in order would be quadratic. */
static uint64_t hash_of(const struct hp_dict *dict, const void *key)
{
	return hp_hash_bytes(dict->capacity, key, dict->key_size);
}

/* The key's slot, or else the free one where it belongs. */
static size_t probe(const struct hp_dict *dict, const void *key, uint8_t *tag)
{
	uint64_t hash = hash_of(dict, key);
	size_t slot = hash & (dict->capacity - 1);

	*tag = hash >> 57 | 0x80;
	while (dict->tags[slot] &&
	       (dict->tags[slot] != *tag || memcmp(key_at(dict, slot), key, dict->key_size)))
		slot = (slot + 1) & (dict->capacity - 1);
	return slot;
}

static void grow(struct hp_dict *dict)
{
	struct hp_dict old = *dict;

	dict->count = 0;
	dict->capacity = 2 * old.capacity ?: FIRST_CAPACITY;
	dict->tags = hp_alloc(dict->capacity, 1);
	dict->keys = hp_alloc(dict->capacity, dict->key_size);
	dict->values = hp_alloc(dict->capacity, dict->value_size);
	for (size_t slot = 0; slot < old.capacity; slot++)
		if (old.tags[slot])
			memcpy(hp_dict_add(dict, key_at(&old, slot)), value_at(&old, slot),
			       dict->value_size);
	hp_dict_clear(&old);
}

void *hp_dict_find(const struct hp_dict *dict, const void *key)
{
	uint8_t tag;
	size_t slot;

	if (!dict->count)
		return NULL;
	slot = probe(dict, key, &tag);
	return dict->tags[slot] ? value_at(dict, slot) : NULL;
}

void *hp_dict_add(struct hp_dict *dict, const void *key)
{
	uint8_t tag;
	size_t slot;

	if (dict->count >= dict->capacity / 8 * 7 && !hp_dict_find(dict, key))
		grow(dict);
	slot = probe(dict, key, &tag);
	if (!dict->tags[slot]) {
		dict->tags[slot] = tag;
		memcpy(key_at(dict, slot), key, dict->key_size);
		memset(value_at(dict, slot), 0, dict->value_size);
		dict->count++;
	}
	return value_at(dict, slot);
}

void hp_dict_remove(struct hp_dict *dict, void *value)
{
	size_t mask = dict->capacity - 1, hole = slot_of(dict, value);

	for (size_t slot = (hole + 1) & mask; dict->tags[slot]; slot = (slot + 1) & mask) {
		size_t from_home = (slot - hash_of(dict, key_at(dict, slot))) & mask;

		if (from_home < ((slot - hole) & mask))
			continue;
		dict->tags[hole] = dict->tags[slot];
		memcpy(key_at(dict, hole), key_at(dict, slot), dict->key_size);
		memcpy(value_at(dict, hole), value_at(dict, slot), dict->value_size);
		hole = slot;
	}
	dict->tags[hole] = 0;
	dict->count--;
}

void hp_dict_clear(struct hp_dict *dict)
{
	free(dict->tags);
	free(dict->keys);
	free(dict->values);
	*dict = HP_DICT(dict->key_size, dict->value_size);
}

const void *hp_dict_key(const struct hp_dict *dict, const void *value)
{
	return key_at(dict, slot_of(dict, value));
}

void *hp_dict_next(const struct hp_dict *dict, const void *value)
{
	for (size_t slot = value ? slot_of(dict, value) + 1 : 0; slot < dict->capacity; slot++)
		if (dict->tags[slot])
			return value_at(dict, slot);
	return NULL;
}
