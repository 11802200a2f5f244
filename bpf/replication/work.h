/*
 * The memory that a pipeline's stages work on, after XDP has handed a packet over.
 *
 * The packet is copied into a buffer. An skb cannot lose arbitrary headers, and each copy would
 * have to be taken apart again for the next.
 *
 * The generated C defines HP_CARRIED_BYTES, HP_EMITTED_BYTES and HP_HAS_GROUPS.
 */
#pragma once

#include "intrinsics.h"
#include "tickets.h"

#define HP_EMITTED_WORDS (HP_EMITTED_BYTES / 8 + 1)
#define HP_JOB_WORDS (HP_CARRIED_WORDS > HP_EMITTED_WORDS ? HP_CARRIED_WORDS : HP_EMITTED_WORDS)

/* Each recirculation may put all headers before the packet once more. */
#define HP_HEAD_ROOM ((HP_MAX_GENERATIONS + 1) * HP_EMITTED_WORDS * 8)
#define HP_BUFFER_BYTES (1 << (32 - __builtin_clz(HP_HEAD_ROOM + HP_LONGEST_FRAME)))

/* A generation leaves at most four jobs waiting. */
#define HP_WAITING_JOBS 256
_Static_assert(4 * (HP_MAX_GENERATIONS + 2) <= HP_WAITING_JOBS, "the stack cannot overflow");

/* One packet or copy, and what is next for it. */
struct hp_job {
	__u8 step;
	__u8 generation;
	__u8 is_original; /* and not a clone, or one of a multicast's copies */
	__u8 is_in_egress;
	__u32 member;	  /* of a group: the last that has had its copy */
	__u32 start, end; /* in the buffer */
	union {
		struct hp_intrinsics next;
		__u64 words[HP_JOB_WORDS];
	};
};

struct hp_work {
	struct hp_job job;
	__u32 ingress_port;
	__u32 head; /* of what the deparser has written so far */
	__u32 passes, waiting_count;
	__u8 buffer[HP_BUFFER_BYTES];
	/* The verifier knows only that a read starts in the buffer, and lets it end here. */
	__u8 slack[HP_LONGEST_FRAME];
	struct hp_job waiting[HP_WAITING_JOBS];
};

/* One for each CPU, as the loader sees to. It is too large for a per-CPU map. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(key_size, sizeof(__u32));
	__uint(value_size, sizeof(struct hp_work));
} hp_works SEC(".maps");

HP_INLINE __u8 *hp_buffer_at(struct hp_work *work, __u32 place)
{
	return work->buffer + (hp_pinned(place) & (HP_BUFFER_BYTES - 1));
}

HP_INLINE __u8 *hp_job_packet(struct hp_work *work)
{
	return hp_buffer_at(work, work->job.start);
}

HP_INLINE __u32 hp_job_length(const struct hp_work *work)
{
	return work->job.end - work->job.start;
}

/* Volatile, or clang would call memcpy(), which BPF lacks. */
HP_INLINE void hp_copy_words(volatile void *to, const volatile void *from, int count)
{
	_Pragma("clang loop unroll_count(8)") for (int word = 0; word < count; word++)(
		(volatile __u64 *)to)[word] = ((const volatile __u64 *)from)[word];
}
