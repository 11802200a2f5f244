/* How generated code declares and uses its tables and counters. */
#pragma once

#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>

#include "readers.h"

#define HP_TABLE_HEADER     \
	__u32 default_word; \
	__u8 reserved[HP_TABLE_HEADER_BYTES - sizeof(__u32)]

#define HP_HASH_NODE(key_words)       \
	struct {                      \
		__u32 next, word;     \
		__u64 key[key_words]; \
	}

/*
 * A table is a global variable, so its address is a constant and reaching it takes no helper
 * call. It is zero, and thus takes no room in the object file; the loader writes the defaults.
 */
#define HP_TABLE(name, bytes)                                                               \
	_Static_assert(sizeof(struct hp_table_##name) == (bytes), "the manifest's layout"); \
	struct hp_table_##name name __attribute__((aligned(64)))

#define HP_FIND(name, ...) hp_find_##name(&name, (const __u64[]){ __VA_ARGS__ })

#define HP_DEFAULT(name) HP_ONCE(name.default_word)

/* The count of records is a power of two. */
#define HP_RECORD(name, index)                     \
	hp_record(&name.records[hp_pinned(index) & \
				(sizeof(name.records) / sizeof(name.records[0]) - 1)])

/* Or clang would add the records' offset, which no load can hold, again for each field. */
HP_INLINE void *hp_record(void *record)
{
	asm("" : "+r"(record));
	return record;
}

HP_INLINE __u64 hp_pinned(__u64 value)
{
	HP_PIN(value);
	return value;
}

/* With bpf_loop(), so that the verifier's work does not grow with the list. */
#define HP_LIST_READER(name, count, words)                                                         \
	struct hp_scan_##name {                                                                    \
		__u64 key[words];                                                                  \
		__u32 next, word;                                                                  \
	};                                                                                         \
	static long hp_try_##name(HP_UNUSED __u32 step, struct hp_scan_##name *scan)               \
	{                                                                                          \
		const typeof(name.rows[0]) *row = &name.rows[hp_pinned(scan->next) & (count - 1)]; \
		__u64 difference = 0;                                                              \
                                                                                                   \
		HP_UNROLLED                                                                        \
		for (int i = 0; i < words; i++)                                                    \
			difference |= (scan->key[i] & row->key[words + i]) ^ row->key[i];          \
		scan->next = HP_ONCE(row->next);                                                   \
		scan->word = difference ? 0 : HP_ONCE(row->word);                                  \
		return !difference || !scan->next;                                                 \
	}                                                                                          \
	HP_INLINE __u32 hp_find_##name(const struct hp_table_##name *table, const __u64 *key)      \
	{                                                                                          \
		struct hp_scan_##name scan = { .next = HP_ONCE(table->first) };                    \
                                                                                                   \
		__builtin_memcpy(scan.key, key, sizeof(scan.key));                                 \
		if (scan.next)                                                                     \
			bpf_loop(count, hp_try_##name, &scan, 0);                                  \
		return scan.word;                                                                  \
	}

#define HP_COUNTERS(name, map_type, count)         \
	struct {                                   \
		__uint(type, map_type);            \
		__uint(max_entries, count);        \
		__uint(key_size, sizeof(__u32));   \
		__uint(value_size, sizeof(__u64)); \
	} name SEC(".maps")

HP_INLINE void hp_count(void *counters, __u32 index, __u32 amount)
{
	__u64 *counter = bpf_map_lookup_elem(counters, &index);

	if (counter)
		*counter += amount;
}

HP_INLINE void hp_count_sparse(void *counters, __u32 index, __u32 amount)
{
	__u64 zero = 0;

	if (!bpf_map_lookup_elem(counters, &index))
		bpf_map_update_elem(counters, &index, &zero, BPF_NOEXIST);
	hp_count(counters, index, amount);
}

/* An index past the end reads as 0, and is not written. */
#define HP_REGISTER(name, count, words)                   \
	struct {                                          \
		__uint(type, BPF_MAP_TYPE_ARRAY);         \
		__uint(max_entries, count);               \
		__uint(key_size, sizeof(__u32));          \
		__uint(value_size, sizeof(__u64[words])); \
	} name SEC(".maps")

HP_INLINE __u64 hp_register_read(void *array, __u32 index, int word)
{
	const __u64 *element = bpf_map_lookup_elem(array, &index);

	return element ? element[word] : 0;
}

HP_INLINE void hp_register_write(void *array, __u32 index, int word, __u64 value)
{
	__u64 *element = bpf_map_lookup_elem(array, &index);

	if (element)
		element[word] = value;
}

/* A direct counter. Unlike the others, it is shared by all CPUs. */
HP_INLINE void hp_count_in_record(__u8 *record, __u32 bytes)
{
	struct hp_counts *counts = (void *)record;

	__sync_fetch_and_add(&counts->packets, 1);
	__sync_fetch_and_add(&counts->bytes, bytes);
}
