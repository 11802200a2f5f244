/* A pipeline on a Netronome card. It may look maps up and add to them, and call little else. */
#pragma once

#include "card_layout.h"

#define HP_ON_CARD

/* Without types, as the driver takes no BTF. The comment is for the compiler's targets/nfp. */
#define HP_CARD_MAP(name, key_bytes, value_bytes, count)         \
	asm("# " #name " has values of " #value_bytes " bytes"); \
	struct {                                                 \
		__uint(type, BPF_MAP_TYPE_HASH);                 \
		__uint(max_entries, count);                      \
		__uint(key_size, key_bytes);                     \
		__uint(value_size, value_bytes);                 \
	} name SEC(".maps")

#define hp_slot(map, ...) hp_next_slot(map, 0, __VA_ARGS__)

/* The key starts with `kept` words of the last lookup's. */
#define hp_next_slot(map, kept, ...)                      \
	hp_find_slot(map, kept, (__u32[]){ __VA_ARGS__ }, \
		     sizeof((__u32[]){ __VA_ARGS__ }) / sizeof(__u32))

HP_INLINE void *hp_find_slot(void *map, unsigned int kept, const __u32 *key, unsigned int words)
{
	__u8 *slot;

	HP_UNROLLED
	for (unsigned int i = 0; i < words; i++)
		asm volatile("*(u32 *)(r10 - %1) = %0"
			     :
			     : "w"(key[i]), "i"(HP_KEY_OFFSET - 4 * (kept + i)));
	asm volatile("%0 = r10\n\t%0 += -%1" : "=r"(slot) : "i"(HP_KEY_OFFSET));
	slot = bpf_map_lookup_elem(map, slot);
	asm volatile("# used a key of %0 words" : : "i"(kept + words));
	return slot;
}

#define hp_walk(map, tag, levels, ...) hp_walk_trie(map, tag, levels, (__u64[]){ __VA_ARGS__ })

/* Pinned, or clang may add before the slot is known not to be NULL, which the verifier forbids. */
HP_INLINE void *hp_within(void *slot, int offset)
{
	asm volatile("" : "+r"(slot));
	return slot + offset;
}

HP_INLINE __u32 hp_is_covered(const void *slot, int offset, __u32 first_word)
{
	const struct hp_card_cover *covers = slot + offset;

	HP_UNROLLED
	for (unsigned int i = 0; i < HP_CARD_COVERS; i++)
		if ((first_word & covers[i].mask) == covers[i].value)
			return 1;
	return 0;
}

/* What a card sends passes no qdisc. */
HP_INLINE __u32 hp_queue_depth(HP_UNUSED __u32 port)
{
	return 0;
}

HP_INLINE __u32 hp_own_port(void)
{
	__u64 port;

	asm volatile("%0 = %1 ll" : "=r"(port) : "i"(HP_CARD_PORT_MARK));
	return port;
}

HP_INLINE __u32 hp_word(const __u8 *slot)
{
	return hp_load32(slot);
}

HP_INLINE void hp_add(__u8 *slot, int offset, __u64 amount)
{
	__u64 *counter = (__u64 *)(slot + offset);

	/* In assembly, as clang may choose the form that fetches, which the card lacks. */
	asm volatile("lock *(u64 *)(%0 + 0) += %1" : : "r"(counter), "r"(amount));
}

/*
 * A loop, as program space is scarce. The key's bytes are in memory's order, and move down one by
 * one, as the stack takes no variable index.
 */
HP_INLINE void *hp_walk_trie(void *map, __u32 tag, unsigned int levels, __u64 *key)
{
	unsigned int words = (levels + 7) / 8;
	void *best = NULL;
	__u32 node = 0;

	HP_ROLLED
	for (unsigned int level = 0; level < levels; level++) {
		void *cell = hp_slot(map, node << HP_CARD_STRIDE | (__u8)key[0], tag);
		__u32 link;

		if (!cell)
			break;
		link = hp_load32(cell);
		if (link & HP_CARD_HAS_RESULT)
			best = hp_within(cell, sizeof(link));
		node = link >> 1;
		if (!node)
			break;
		HP_UNROLLED
		for (unsigned int i = 0; i < words; i++)
			key[i] = key[i] >> 8 | (i + 1 < words ? key[i + 1] << 56 : 0);
	}
	return best;
}

HP_INLINE __u8 *hp_packet(const struct xdp_md *ctx)
{
	return (__u8 *)(long)ctx->data;
}

HP_INLINE __u32 hp_length(struct xdp_md *ctx)
{
	return hp_distance(hp_packet(ctx), (__u8 *)(long)ctx->data_end);
}

/* Pinned, or clang sets the verdict early and keeps it on the stack all the way. */
HP_INLINE __u32 hp_to_host(void)
{
	return hp_pinned(XDP_PASS);
}

HP_INLINE int hp_finish(HP_UNUSED struct xdp_md *ctx, __u32 verdict, HP_UNUSED __u32 port)
{
	return verdict;
}
