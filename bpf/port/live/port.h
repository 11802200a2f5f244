/*
 * A pipeline on a real port: what it may ask, and what becomes of its outcome.
 *
 * The generated C defines HP_IS_SWITCH if it numbers its ports, and HP_USES_QDISCS unless it leaves
 * shaped ports to Linux.
 */
#pragma once

#include <linux/if_ether.h>

/* Weak, so that clang neither takes it for zeros nor reads it twice. */
const __weak struct hp_port_config hp_port SEC(".rodata.hp_port");

volatile struct hp_limits hp_limits SEC(".data.hp_limits");

/* All copies share this, and monitor/death.h sets it. */
volatile __u32 hp_orphaned SEC(".data.hp_orphaned");

struct {
	__uint(type, BPF_MAP_TYPE_DEVMAP_HASH);
	__uint(max_entries, HP_MAX_PORTS);
	__uint(key_size, sizeof(__u32));
	__uint(value_size, sizeof(struct bpf_devmap_val));
} hp_ports SEC(".maps");

/* Each port has its own of a map whose name starts so. The others are shared. */
struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__uint(key_size, sizeof(__u32));
	__uint(value_size, sizeof(__u64[HP_OUTCOMES]));
} hp_own_outcomes SEC(".maps");

#ifdef HP_IS_SWITCH
#define HP_PACKET_OFFSET hp_port.packet_offset
#else
#define HP_PACKET_OFFSET 0
#endif

HP_INLINE __u8 *hp_packet(const struct xdp_md *ctx)
{
	return HP_CONTEXT_POINTER(ctx, data) + HP_PACKET_OFFSET;
}

/* Or clang would load through one of two addresses, and the verifier refuses a moved context. */
HP_INLINE __u32 hp_arrival(const struct xdp_md *ctx)
{
	return HP_ONCE(ctx->ingress_ifindex);
}

HP_INLINE __u32 hp_ingress(const struct xdp_md *ctx)
{
	return hp_port.is_sole_ingress ? hp_port.number : hp_arrival(ctx);
}

HP_INLINE __u32 hp_length(struct xdp_md *ctx)
{
	if (hp_port.multi_buffer)
		return bpf_xdp_get_buff_len(ctx) - HP_PACKET_OFFSET;
	return hp_distance(hp_packet(ctx), hp_packet_end(ctx));
}

HP_INLINE void hp_load_bytes(struct xdp_md *ctx, __u32 offset, void *to, __u64 count)
{
	bpf_xdp_load_bytes(ctx, HP_PACKET_OFFSET + offset, to, count);
}

HP_INLINE int hp_is_probe(void)
{
	return hp_port.is_probe;
}

/* Whether the daemon has died, so that the tables that follow Linux may be wrong. */
HP_INLINE int hp_is_orphaned(void)
{
	return __builtin_expect(hp_orphaned, 0);
}

HP_INLINE int hp_spans_buffers(struct xdp_md *ctx)
{
	return hp_port.multi_buffer &&
	       bpf_xdp_get_buff_len(ctx) !=
		       hp_distance(HP_CONTEXT_POINTER(ctx, data), hp_packet_end(ctx));
}

HP_INLINE int hp_is_beyond(struct xdp_md *ctx, __u32 limit)
{
	__u32 cpus = limit & HP_LIMIT_CPUS;

	/* Without a daemon, nobody would say that the carrier is back. */
	return limit & HP_LIMIT_CLOSED || (limit & HP_LIMIT_NO_CARRIER && !hp_is_orphaned()) ||
	       (cpus && !hp_port.is_probe && bpf_get_smp_processor_id() >= cpus) ||
	       (limit & HP_LIMIT_ONE_BUFFER && hp_spans_buffers(ctx));
}

/* Whether a driver would lose the packet, if it were given XDP_TX or redirected to the port. */
HP_INLINE int hp_cannot_send(struct xdp_md *ctx, __u32 verdict, __u32 port)
{
	__u32 limit;

	if (__builtin_expect(!hp_limits.has_any, 1))
		return 0;
	limit = verdict == XDP_TX ? hp_limits.transmit :
				    hp_limits.redirect[hp_pinned(port) % HP_LIMIT_SLOTS];
	return limit && hp_is_beyond(ctx, limit);
}

#include "fib.h"

/* Without a daemon, the MTU may have been raised since. */
HP_INLINE int hp_is_longer(struct xdp_md *ctx, __u32 longest)
{
	return longest && hp_length(ctx) > longest && !hp_is_orphaned();
}

HP_INLINE void hp_count_outcome(__u64 outcome, __u32 port)
{
	__u64 *outcomes = bpf_map_lookup_elem(&hp_own_outcomes, &(__u32){ 0 });

	if (!__builtin_constant_p(outcome))
		HP_PIN(outcome);
	if (outcomes && outcome < HP_OUTCOMES) {
		outcomes[outcome]++;
		if (hp_port.is_probe)
			outcomes[HP_PROBED_PORT] += port;
	}
}

/* For a count from 1 to HP_LONGEST_FRAME. Linux 6.1 sees those bounds only in this form. */
HP_INLINE __u64 hp_frame_bytes(__u64 count)
{
	return hp_pinned(count - 1) % HP_LONGEST_FRAME + 1;
}

#include "capture.h"

/* For a packet that XDP is done with. */
HP_INLINE void hp_record_outcome(struct xdp_md *ctx, __u64 outcome, __u32 port)
{
	if (hp_is_captured())
		hp_capture_outcome(ctx, outcome, port);
	hp_count_outcome(outcome, port);
}

HP_INLINE __u64 hp_secret(void)
{
	return hp_port.secret;
}

#ifdef HP_USES_QDISCS
#include "detours.h"
#endif

/* Before Linux 6.12.119, XDP_TX does not wake a veth's peer that has only GRO. A redirect does. */
HP_INLINE int hp_transmit(struct xdp_md *ctx)
{
	if (hp_port.is_veth && !hp_cannot_send(ctx, XDP_REDIRECT, hp_port.number))
		return bpf_redirect_map(&hp_ports, hp_port.number, XDP_TX);
	return XDP_TX;
}

HP_INLINE int hp_finish(struct xdp_md *ctx, __u32 pipeline_outcome, __u32 port)
{
	__u64 outcome = pipeline_outcome;
	int verdict;

#ifdef HP_IS_SWITCH
	if (HP_RARELY(hp_port.is_cpu_port) && (outcome == XDP_TX || outcome == XDP_REDIRECT))
		return hp_finish_packet_out(ctx, outcome, port);
#endif
	if (__builtin_expect(outcome == XDP_REDIRECT, 1)) {
		/* Beforehand, so that no packet has to keep its context beyond the helper. */
		if (hp_is_captured() && bpf_map_lookup_elem(&hp_ports, &(__u32){ port }))
			hp_capture_outcome(ctx, XDP_REDIRECT, port);
		if (__builtin_expect(bpf_redirect_map(&hp_ports, port, XDP_ABORTED) == XDP_REDIRECT,
				     1)) {
			hp_count_outcome(XDP_REDIRECT, port);
			return XDP_REDIRECT;
		}
#ifdef HP_USES_QDISCS
		return hp_detour(ctx, XDP_REDIRECT, port);
#endif
		outcome = verdict = XDP_ABORTED;
	} else if (outcome == XDP_TX) {
		/* Linux checks the length of a redirected frame, but not of this one. */
		__u32 longest = hp_limits.longest_frame;

#ifdef HP_USES_QDISCS
		if (HP_RARELY(longest == HP_ONLY_BY_QDISC))
			return hp_detour(ctx, XDP_TX, hp_port.number);
#endif
		outcome = hp_is_longer(ctx, longest) ? HP_OVER_MTU : XDP_TX;
		verdict = outcome == XDP_TX ? hp_transmit(ctx) : XDP_DROP;
	} else if (outcome < XDP_TX) {
		verdict = outcome;
	} else if (outcome < HP_OUTCOME_FIB) {
		verdict = outcome == HP_DIVERTED ? XDP_REDIRECT : XDP_DROP;
	} else if (outcome >= HP_OUTCOME_STACK) {
		verdict = XDP_PASS;
	} else if (!hp_is_orphaned() &&
		   (port = hp_fib_forward(ctx, hp_port.ifindex ?: hp_arrival(ctx)))) {
		verdict = bpf_redirect_map(&hp_ports, port, XDP_ABORTED);
#ifdef HP_USES_QDISCS
		if (verdict != XDP_REDIRECT)
			return hp_detour(ctx, XDP_REDIRECT, port);
#endif
		outcome = verdict == XDP_REDIRECT ? outcome : XDP_ABORTED;
	} else {
		outcome += HP_OUTCOME_STACK - HP_OUTCOME_FIB;
		verdict = XDP_PASS;
	}
	hp_record_outcome(ctx, outcome, port);
	return verdict;
}
