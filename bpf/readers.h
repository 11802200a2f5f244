/*
 * The readers of the trie and the hash table. cache-daemon/lib has their writers.
 *
 * Every argument but the table and the key is a constant in generated code, so a lookup becomes
 * a few shifts and loads. This is plain C, and user space looks keys up with it too.
 */
#pragma once

#include "layout.h"

#define HP_ONCE(word) (*(const volatile __u32 *)&(word))

/* Makes clang use the very register that the verifier saw being bounded. */
#define HP_PIN(value) asm volatile("" : "+r"(value))

#ifdef __bpf__
#define HP_UNROLLED _Pragma("clang loop unroll(full)")
#define HP_ROLLED _Pragma("clang loop unroll(disable)")
#else
#define HP_UNROLLED
#define HP_ROLLED
#endif

HP_INLINE __u32 hp_trie_step(const __u32 *cells, __u32 cell_count, __u32 link, __u32 index)
{
	__u64 cell = (link & ~HP_TRIE_CHILD) + index;

	HP_PIN(cell);
	if (cell >= cell_count)
		return 0;
	return HP_ONCE(cells[cell]);
}

HP_INLINE __u32 hp_trie_find(const __u32 *cells, __u32 cell_count, const __u64 *key,
			     unsigned int width, unsigned int first, unsigned int second)
{
	__u64 root = hp_key_bits(key, 0, first);
	__u32 word;

	HP_PIN(root);
	word = HP_ONCE(cells[root & ((1U << first) - 1)]);
	if (first == width || !(word & HP_TRIE_CHILD))
		return word;
	word = hp_trie_step(cells, cell_count, word, hp_key_bits(key, first, second));

	HP_UNROLLED
	for (unsigned int level = 0; level < HP_MAX_KEY_BITS / HP_TRIE_STRIDE; level++) {
		unsigned int depth = first + second + level * HP_TRIE_STRIDE;
		unsigned int stride =
			width - depth < HP_TRIE_STRIDE ? width - depth : HP_TRIE_STRIDE;

		if (depth >= width || !(word & HP_TRIE_CHILD))
			break;
		word = hp_trie_step(cells, cell_count, word, hp_key_bits(key, depth, stride));
	}
	return word;
}

/* `node_count` is a power of two. */
HP_INLINE __u32 hp_hash_find(const __u32 *buckets, unsigned int bucket_bits, const void *nodes,
			     __u32 node_count, const __u64 *key, unsigned int key_words)
{
	__u64 bucket = hp_hash(key, key_words) >> (64 - bucket_bits);
	__u64 next = HP_ONCE(buckets[bucket]);

	HP_ROLLED
	for (int step = 0; step < HP_HASH_MAX_CHAIN && next; step++) {
		const struct hp_hash_node *node;
		__u64 difference = 0;

		HP_PIN(next);
		node = (const void *)((const __u64 *)nodes +
				      (next & (node_count - 1)) * (1 + key_words));
		HP_PIN(node);
		HP_UNROLLED
		for (unsigned int i = 0; i < key_words; i++)
			difference |= node->key[i] ^ key[i];
		if (!difference)
			return HP_ONCE(node->word);
		next = HP_ONCE(node->next);
	}
	return 0;
}
