/* The library's structures against plain arrays, where there is too little room for them. */
#undef NDEBUG
#include <assert.h>
#include <readers.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "lib/dict.h"
#include "lib/hash.h"
#include "lib/trie.h"

#define WIDTH 14
#define ABANDONED_WORD 0x7fffffff

static unsigned int below(unsigned int limit)
{
	return random() % limit;
}

static void test_dict(void)
{
	struct hp_dict dict = HP_DICT(sizeof(uint16_t), sizeof(uint32_t));
	static uint32_t oracle[3000];
	size_t count = 0, listed = 0;

	for (uint32_t step = 1; step < 200000; step++) {
		uint16_t key = below(ARRAY_SIZE(oracle));
		uint32_t *value = hp_dict_find(&dict, &key);

		assert((value ? *value : 0) == oracle[key]);
		count -= !!value;
		oracle[key] = below(3) ? step : 0;
		count += !!oracle[key];
		if (oracle[key])
			*(uint32_t *)hp_dict_add(&dict, &key) = step;
		else if (value)
			hp_dict_remove(&dict, value);
	}
	hp_dict_for_each(uint32_t, value, &dict) {
		assert(*value == oracle[*(const uint16_t *)hp_dict_key(&dict, value)]);
		listed++;
	}
	assert(listed == count && dict.count == count);
	hp_dict_clear(&dict);
}

/* The word of each prefix, by its length and its bits. */
static uint32_t prefixes[WIDTH + 1][1 << WIDTH];

static uint32_t longest_match(unsigned int address, unsigned int *length)
{
	for (;; --*length) {
		uint32_t word = prefixes[*length][address >> (WIDTH - *length)];

		if (word || !*length)
			return word;
	}
}

static void change_prefix(struct hp_trie *trie, unsigned int address, unsigned int length,
			  uint32_t word, unsigned int *failures)
{
	uint32_t *known = &prefixes[length][address >> (WIDTH - length)];
	__u64 key = (__u64)address << (64 - WIDTH);
	unsigned int shorter = length;

	if (word && !hp_trie_set(trie, &key, length, word)) {
		hp_trie_abandon(trie, &key, ABANDONED_WORD);
		++*failures;
	} else if (word) {
		*known = word;
	} else if (*known) {
		*known = 0;
		word = longest_match(address, &shorter);
		hp_trie_remove(trie, &key, length, shorter, word);
	}
}

/* With room, every answer is right. Without, an answer is right or says that it is not known. */
static void test_trie(uint32_t cell_count, bool has_room)
{
	struct hp_trie trie = { .cells = hp_alloc(cell_count, sizeof(uint32_t)),
				.cell_count = cell_count,
				.width = WIDTH,
				.first_stride = 2,
				.second_stride = 3 };
	unsigned int failures = 0, right = 0;
	static bool refused[1 << WIDTH];

	memset(prefixes, 0, sizeof(prefixes));
	memset(refused, 0, sizeof(refused));
	hp_trie_init(&trie);
	for (uint32_t step = 1; step < 30000; step++) {
		unsigned int length = below(WIDTH + 1), span = 1 << (WIDTH - length);
		unsigned int address = (below(40) * 397 % (1 << WIDTH)) & -span, before = failures;

		change_prefix(&trie, address, length, below(2) ? step : 0, &failures);
		if (failures > before)
			memset(refused + address, true, span);
		for (unsigned int probe = below(64); step % 16 == 0 && probe < 1 << WIDTH;
		     probe += 61) {
			__u64 key = (__u64)probe << (64 - WIDTH);
			uint32_t found = hp_trie_find(trie.cells, cell_count, &key, WIDTH, 2, 3);

			length = WIDTH;
			right += found != ABANDONED_WORD;
			assert(found == ABANDONED_WORD ?
				       failures :
				       !refused[probe] && found == longest_match(probe, &length));
		}
	}
	assert(right && !failures == has_room);
	hp_trie_destroy(&trie);
	free(trie.cells);
}

/* Two buckets, so that chains reach their bound. */
static void test_hash(void)
{
	struct hp_hash hash = { .buckets = hp_alloc(8 + 64 * 16, 1),
				.bucket_bits = 1,
				.key_words = 1,
				.node_count = 64 };
	uint32_t oracle[48] = { 0 };
	unsigned int failures = 0;

	hp_hash_init(&hash);
	for (uint32_t step = 1; step < 4000; step++) {
		__u64 key = below(ARRAY_SIZE(oracle));

		if (oracle[key] && !below(3)) {
			hp_hash_remove(&hash, &key);
			oracle[key] = 0;
		} else if (hp_hash_set(&hash, &key, step)) {
			oracle[key] = step;
		} else {
			failures++;
		}
		for (key = 0; key < ARRAY_SIZE(oracle); key++)
			assert(hp_hash_find(hash.buckets, 1, hp_hash_nodes(&hash), 64, &key, 1) ==
			       oracle[key]);
	}
	assert(failures);
	hp_hash_destroy(&hash);
	free(hash.buckets);
}

int main(void)
{
	srandom(1);
	test_dict();
	test_trie(1 << 15, true);
	test_trie(1 << 12, false);
	test_hash();
	puts("all agree");
}
