/*
 * Each kind of event has a ring of its own, so that a flood of one loses none of another. A packet
 * never waits: what does not fit is counted.
 */
#pragma once

HP_INLINE void hp_lose_event(void *lost, int cause)
{
	__u64 *losses = bpf_map_lookup_elem(lost, &(__u32){ 0 });

	if (losses)
		losses[cause]++;
}

/* All CPUs share a ring's lock, so a packet takes it only while somebody listens. */
HP_INLINE int hp_is_heard(void *heard, void *lost)
{
	const __u32 *has_listener = bpf_map_lookup_elem(heard, &(__u32){ 0 });

	if (hp_is_probe())
		return 0;
	if (has_listener && HP_ONCE(*has_listener))
		return 1;
	hp_lose_event(lost, HP_NO_LISTENER);
	return 0;
}

/* Defines a kind's maps, and hp_KIND_is_heard(), which counts the loss if not. */
#define HP_EVENT_RING(kind, bytes)                                         \
	struct {                                                           \
		__uint(type, BPF_MAP_TYPE_RINGBUF);                        \
		__uint(max_entries, bytes);                                \
	} hp_##kind##_ring SEC(".maps");                                   \
	struct {                                                           \
		__uint(type, BPF_MAP_TYPE_ARRAY);                          \
		__uint(max_entries, 1);                                    \
		__uint(key_size, sizeof(__u32));                           \
		__uint(value_size, sizeof(__u32));                         \
	} hp_##kind##_heard SEC(".maps");                                  \
	struct {                                                           \
		__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);                   \
		__uint(max_entries, 1);                                    \
		__uint(key_size, sizeof(__u32));                           \
		__uint(value_size, sizeof(__u64[HP_LOSS_CAUSES]));         \
	} hp_##kind##_lost SEC(".maps");                                   \
	HP_INLINE int hp_##kind##_is_heard(void)                           \
	{                                                                  \
		return hp_is_heard(&hp_##kind##_heard, &hp_##kind##_lost); \
	}                                                                  \
	_Static_assert(1, "takes the semicolon")
