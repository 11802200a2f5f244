/* Messages for the control plane, such as digests. */
#pragma once

#include "event_rings.h"

/* Where a message is put together, a few words at a time. The stack could not hold a long one. */
struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__uint(key_size, sizeof(__u32));
	__uint(value_size, sizeof(__u64[HP_MAX_EVENT_WORDS]));
} hp_own_event SEC(".maps");

/* The first word is the message's index in the manifest, which says what the others hold. */
#define hp_event_words(at, ...)                                \
	hp_put_event_words(at, (const __u64[]){ __VA_ARGS__ }, \
			   sizeof((const __u64[]){ __VA_ARGS__ }) / sizeof(__u64))

HP_INLINE void hp_put_event_words(int at, const __u64 *words, int count)
{
	volatile __u64 *event = bpf_map_lookup_elem(&hp_own_event, &(__u32){ 0 });

	if (!event)
		return;
	HP_UNROLLED
	for (int word = 0; word < count; word++)
		event[at + word] = words[word];
}

HP_INLINE void hp_send_event(void *ring, void *lost, int words)
{
	__u64 *event = bpf_map_lookup_elem(&hp_own_event, &(__u32){ 0 });

	if (!event || bpf_ringbuf_output(ring, event, words * sizeof(__u64), 0))
		hp_lose_event(lost, HP_RING_FULL);
}

/* Defines a kind's ring, and hp_send_KIND(). */
#define HP_EVENT_KIND(kind)                                                 \
	HP_EVENT_RING(kind, HP_EVENT_RING_BYTES);                           \
	HP_INLINE void hp_send_##kind(int words)                            \
	{                                                                   \
		hp_send_event(&hp_##kind##_ring, &hp_##kind##_lost, words); \
	}                                                                   \
	_Static_assert(1, "takes the semicolon")
