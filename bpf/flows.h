/*
 * flows.p4's externs, and how hairpind learns of flows.
 *
 * Conntrack's own events would make every new connection dearer. Instead, a flow is offered once
 * Linux has had to take some of its packets, so that a short one costs next to nothing.
 */
#pragma once

#include "flow_layout.h"
#include "readers/hash.h"

#define HP_PACKETS_BEFORE_OFFER 16

volatile struct hp_flows hp_flows __attribute__((aligned(64)));

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 1 << 20);
} hp_flow_reports SEC(".maps");

HP_INLINE volatile struct hp_flow_state *hp_flow_state(__u32 id)
{
	return &hp_flows.states[hp_pinned(id) & (HP_MAX_FLOWS - 1)];
}

HP_INLINE int hp_use_flow(__u32 id)
{
	volatile struct hp_flow_state *state = hp_flow_state(id);
	__u16 tick = hp_flows.tick;

	if (hp_is_probe())
		return !state->is_closed;
	/* Or the CPUs of the two directions would fight over the line. */
	if (state->used_at != tick)
		state->used_at = tick;
	if (HP_RARELY(state->is_wanted)) {
		state->is_wanted = 0;
		return 0;
	}
	return !state->is_closed;
}

HP_INLINE void hp_close_flow(__u32 id)
{
	volatile struct hp_flow_state *state = hp_flow_state(id);
	struct hp_flow_report *report;

	if (hp_is_probe() || state->is_closed)
		return;
	state->is_closed = 1;
	report = bpf_ringbuf_reserve(&hp_flow_reports, sizeof(*report), 0);
	if (!report)
		return;
	report->closed = id;
	bpf_ringbuf_submit(report, 0);
}

HP_INLINE volatile struct hp_flow_misses *hp_flow_misses(const struct hp_flow_key *key)
{
	const __u64 words[] = {
		(__u64)(key->src[0] ^ key->src[1] ^ key->src[2] ^ key->src[3]) << 32 |
			(key->dst[0] ^ key->dst[1] ^ key->dst[2] ^ key->dst[3]),
		(__u64)key->src_port << 16 | key->dst_port,
	};

	return &hp_flows.misses[hp_pinned(hp_hash(words, 2) >> 32) % HP_MISS_SLOTS];
}

/* A flow that cannot be taken is offered at most once a tick. Global, so it is verified once. */
__attribute__((noinline)) int hp_offer_flow(struct xdp_md *ctx)
{
	struct hp_flow_report report = { 0 };
	int flags = hp_flow_key_of(hp_packet(ctx), hp_packet_end(ctx), &report.key);
	volatile struct hp_flow_misses *misses;
	__u8 tick = hp_flows.tick;

	if (flags < 0)
		return 0;
	misses = hp_flow_misses(&report.key);
	if (flags & (HP_TCP_SYN | HP_TCP_FIN | HP_TCP_RST)) {
		misses->packets = 0;
	} else if (misses->packets < HP_PACKETS_BEFORE_OFFER - 1) {
		misses->packets++;
	} else if (misses->offered_at != tick) {
		misses->packets = 0;
		misses->offered_at = tick;
		bpf_ringbuf_output(&hp_flow_reports, &report, sizeof(report), 0);
	}
	return 0;
}

#undef hp_notice_outcome
HP_INLINE void hp_notice_outcome(struct xdp_md *ctx, __u32 outcome)
{
	if (outcome - HP_OUTCOME_STACK < HP_REASONS && hp_flows.wants_offers && !hp_is_probe() &&
	    !hp_is_orphaned())
		hp_offer_flow(ctx);
}
