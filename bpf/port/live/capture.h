/*
 * `hairpin capture`: each frame that comes in or goes out is an event.
 *
 * In XDP the verifier removes all of this, unless the copy `is_captured`. A frame that comes in is
 * set aside until its outcome is known.
 */
#pragma once

#include "event_rings.h"

HP_EVENT_RING(frame, HP_CAPTURE_RING_BYTES);

/* How many bytes of a frame are wanted, or 0 while nobody captures. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 1);
	__uint(key_size, sizeof(__u32));
	__uint(value_size, sizeof(__u32));
} hp_snap_length SEC(".maps");

struct hp_draft {
	__u64 kept; /* of `bytes`; 0 if it has no frame */
	struct hp_captured record;
	__u8 bytes[HP_LONGEST_FRAME];
};

enum { HP_INBOUND, HP_OUTBOUND };

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 2);
	__uint(key_size, sizeof(__u32));
	__uint(value_size, sizeof(struct hp_draft));
} hp_drafts SEC(".maps");

/* Read afresh each time, or clang would keep it on the stack for the whole pipeline. */
#define hp_is_captured() HP_RARELY(HP_ONCE(hp_port.is_captured))

HP_INLINE __u32 hp_wanted_bytes(void)
{
	const __u32 *snap_length = bpf_map_lookup_elem(&hp_snap_length, &(__u32){ 0 });

	return snap_length ? HP_ONCE(*snap_length) : 0;
}

/* Returns a draft that lacks only its bytes and its outcome, or NULL while nobody captures. */
HP_INLINE struct hp_draft *hp_start_draft(__u32 direction, __u32 port, __u32 length)
{
	__u32 wanted = hp_wanted_bytes();
	struct hp_draft *draft = wanted ? bpf_map_lookup_elem(&hp_drafts, &direction) : NULL;

	if (draft) {
		draft->kept = length < wanted ? length : wanted;
		draft->record =
			(struct hp_captured){ bpf_ktime_get_ns(), port, direction, 0, length };
	}
	return draft;
}

/* `load` is the context's helper. */
#define hp_fill_draft(draft, load, context, offset) \
	load(context, offset, (draft)->bytes, hp_frame_bytes((draft)->kept))

__attribute__((noinline)) int hp_send_draft(__u32 direction, __u32 outcome)
{
	struct hp_draft *draft = bpf_map_lookup_elem(&hp_drafts, &direction);
	__u64 kept;

	if (!draft || !draft->kept)
		return 0;
	kept = draft->kept;
	draft->kept = 0;
	draft->record.outcome = outcome;
	if (hp_frame_is_heard() &&
	    bpf_ringbuf_output(&hp_frame_ring, &draft->record,
			       sizeof(draft->record) + hp_frame_bytes(kept), 0))
		hp_lose_event(&hp_frame_lost, HP_RING_FULL);
	return 0;
}

/* ---- In XDP. These are global, so that the verifier checks each once. */

__attribute__((noinline)) int hp_capture_arrival(struct xdp_md *ctx)
{
	struct hp_draft *draft = hp_start_draft(HP_INBOUND, hp_port.number, hp_length(ctx));

	if (draft)
		hp_fill_draft(draft, bpf_xdp_load_bytes, ctx, HP_PACKET_OFFSET);
	return 0;
}

#define hp_begin(ctx) (hp_is_captured() && hp_capture_arrival(ctx))

/* The packet leaves XDP by `port` with `length` bytes, or if that is 0, by no port. */
__attribute__((noinline)) int hp_capture_end(struct xdp_md *ctx, __u32 outcome, __u32 port,
					     __u32 length)
{
	struct hp_draft *draft = length ? hp_start_draft(HP_OUTBOUND, port, length) : NULL;

	if (draft)
		hp_fill_draft(draft, bpf_xdp_load_bytes, ctx, HP_PACKET_OFFSET);
	hp_send_draft(HP_INBOUND, outcome);
	return hp_send_draft(HP_OUTBOUND, outcome);
}

/* In line, as the compiler leaves room on the stack for only three frames below a pipeline. */
HP_INLINE int hp_capture_outcome(struct xdp_md *ctx, __u32 outcome, __u32 port)
{
	int is_sent = outcome == XDP_TX || outcome == XDP_REDIRECT ||
		      (outcome >= HP_OUTCOME_FIB && outcome < HP_OUTCOME_STACK);

	return hp_capture_end(ctx, outcome, outcome == XDP_TX ? hp_port.number : port,
			      is_sent ? hp_length(ctx) : 0);
}

/* ---- In tc, whose program is not loaded again for a capture */

HP_INLINE void hp_capture_sent(struct __sk_buff *skb, __u32 outcome, __u32 port, __u32 length)
{
	struct hp_draft *draft = hp_start_draft(HP_OUTBOUND, port, length);

	if (draft) {
		hp_fill_draft(draft, bpf_skb_load_bytes, skb, 0);
		hp_send_draft(HP_OUTBOUND, outcome);
	}
}
