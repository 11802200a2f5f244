/*
 * The LruTable of lru.p4, on the kernel's LRU hash map.
 *
 * That map reuses an element as soon as it is replaced or evicted, even while another CPU still
 * reads it. So an element has a checksum of its key and value, and a reader checks its own copy.
 */
#pragma once

struct hp_lru_header {
	__u64 deadline; /* of an entry that has a timeout */
	__u32 timeout_ms;
	__u32 checksum;
};

#define HP_LRU_MAX_VALUE_WORDS 4

#define HP_LRU_TABLE(name, count, key_words, value_words)                               \
	_Static_assert(value_words <= HP_LRU_MAX_VALUE_WORDS, "hp_lru_found holds it"); \
	struct hp_lru_element_##name {                                                  \
		struct hp_lru_header header;                                            \
		__u64 words[value_words];                                               \
	};                                                                              \
	struct {                                                                        \
		__uint(type, BPF_MAP_TYPE_LRU_HASH);                                    \
		__uint(max_entries, count);                                             \
		__type(key, __u64[key_words]);                                          \
		__type(value, struct hp_lru_element_##name);                            \
	} name SEC(".maps")

/* The value that this CPU found last. Not on the stack, as the general form cuts code anywhere. */
struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, __u64[HP_LRU_MAX_VALUE_WORDS]);
} hp_lru_found SEC(".maps");

HP_INLINE __u64 hp_lru_mix(__u64 state, const __u64 *words, int count)
{
#pragma unroll
	for (int at = 0; at < count; at++) {
		state = (state ^ words[at]) * 0x9e3779b97f4a7c15;
		state ^= state >> 32;
	}
	return state;
}

HP_INLINE __u32 hp_lru_checksum(const __u64 *key, int key_words, const __u64 *value,
				int value_words)
{
	return hp_lru_mix(hp_lru_mix(0, key, key_words), value, value_words);
}

/* Returns false if the entry has expired. */
HP_INLINE int hp_lru_refresh(volatile struct hp_lru_header *header)
{
	__u64 timeout_ms = header->timeout_ms, deadline = header->deadline, now;

	if (!timeout_ms)
		return 1;
	now = bpf_ktime_get_coarse_ns();
	if (now > deadline)
		return 0;
	/* Not a store, as the element may belong to another key by now. */
	if (now + timeout_ms * 1000000 > deadline)
		__sync_val_compare_and_swap(&header->deadline, deadline,
					    now + timeout_ms * 1000000);
	return 1;
}

HP_INLINE int hp_lru_find(void *table, const __u64 *key, int key_words, int value_words)
{
	__u64 *found = hp_element(&hp_lru_found, 0);
	struct hp_lru_header *header = bpf_map_lookup_elem(table, key);

	if (!header || !found)
		return 0;
#pragma unroll
	for (int at = 0; at < value_words; at++)
		found[at] = ((volatile __u64 *)(header + 1))[at];
	return HP_ONCE(header->checksum) == hp_lru_checksum(key, key_words, found, value_words) &&
	       hp_lru_refresh(header);
}

/* `words` are the key's, followed by the value's. `header` starts an element. */
HP_INLINE void hp_lru_put(void *table, struct hp_lru_header *header, __u32 timeout_ms,
			  const __u64 *words, int key_words, int value_words)
{
	*header = (struct hp_lru_header){
		.deadline = timeout_ms ? bpf_ktime_get_coarse_ns() + timeout_ms * 1000000ULL : 0,
		.timeout_ms = timeout_ms,
		.checksum = hp_lru_checksum(words, key_words, words + key_words, value_words),
	};
#pragma unroll
	for (int at = 0; at < value_words; at++)
		((__u64 *)(header + 1))[at] = words[key_words + at];
	bpf_map_update_elem(table, words, header, BPF_ANY);
}

#define HP_LRU_WORDS(table) sizeof(*(table)->key) / 8, sizeof((table)->value->words) / 8

/* After a hit, hp_lru_word() gives the value. */
#define hp_lru_lookup(table, ...) \
	({ hp_lru_find(table, (const __u64[]){ __VA_ARGS__ }, HP_LRU_WORDS(table)); })

#define hp_lru_word(word) hp_element_word(hp_element(&hp_lru_found, 0), word)

#define hp_lru_update(table, timeout_ms, ...)                                                  \
	do {                                                                                   \
		typeof(*(table)->value) hp_new;                                                \
                                                                                               \
		hp_lru_put(table, (void *)&hp_new, timeout_ms, (const __u64[]){ __VA_ARGS__ }, \
			   HP_LRU_WORDS(table));                                               \
	} while (0)

#define hp_lru_remove(table, ...) ({ bpf_map_delete_elem(table, (const __u64[]){ __VA_ARGS__ }); })
