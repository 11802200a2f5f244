/* A pipeline on a real port: what it may ask, and what becomes of its outcome. */
#pragma once

#include "fib.h"

/* Weak, so that clang neither takes it for zeros nor reads it twice. */
const __weak struct hp_port_config hp_port SEC(".rodata.hp_port");

struct {
	__uint(type, BPF_MAP_TYPE_DEVMAP_HASH);
	__uint(max_entries, HP_MAX_PORTS);
	__uint(key_size, sizeof(__u32));
	__uint(value_size, sizeof(__u32));
} hp_ports SEC(".maps");

/* Each port has its own of a map whose name starts so. The others are shared. */
struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__uint(key_size, sizeof(__u32));
	__uint(value_size, sizeof(__u64[HP_OUTCOMES]));
} hp_own_outcomes SEC(".maps");

#define HP_PACKET_OFFSET 0

HP_INLINE __u8 *hp_packet(const struct xdp_md *ctx)
{
	return (__u8 *)(long)ctx->data;
}

/* Or clang would load through one of two addresses, and the verifier refuses a moved context. */
HP_INLINE __u32 hp_arrival(const struct xdp_md *ctx)
{
	return HP_ONCE(ctx->ingress_ifindex);
}

HP_INLINE __u32 hp_ingress(const struct xdp_md *ctx)
{
	return hp_port.ifindex && !hp_port.is_bond ? hp_port.number : hp_arrival(ctx);
}

HP_INLINE __u32 hp_length(struct xdp_md *ctx)
{
	if (hp_port.multi_buffer)
		return bpf_xdp_get_buff_len(ctx);
	return hp_distance(hp_packet(ctx), (__u8 *)(long)ctx->data_end);
}

HP_INLINE int hp_cannot_reach(__u32 port)
{
	return hp_port.any_isolated &&
	       (hp_port.is_isolated || !bpf_map_lookup_elem(&hp_ports, &(__u32){ port }));
}

HP_INLINE int hp_finish(struct xdp_md *ctx, __u32 pipeline_outcome, __u32 port)
{
	__u64 outcome = pipeline_outcome, *outcomes;
	__u32 zero = 0;
	int verdict;

	if (outcome == XDP_REDIRECT) {
		outcome = verdict = bpf_redirect_map(&hp_ports, port, XDP_ABORTED);
	} else if (outcome < HP_OUTCOME_FIB) {
		verdict = outcome == HP_DIVERTED ? XDP_REDIRECT : outcome;
	} else if (outcome >= HP_OUTCOME_STACK) {
		verdict = XDP_PASS;
	} else if (!hp_port.is_isolated &&
		   (port = hp_fib_forward(ctx, hp_port.ifindex ?: hp_arrival(ctx)))) {
		verdict = bpf_redirect_map(&hp_ports, port, XDP_ABORTED);
	} else {
		outcome += HP_OUTCOME_STACK - HP_OUTCOME_FIB;
		verdict = XDP_PASS;
	}

	outcomes = bpf_map_lookup_elem(&hp_own_outcomes, &zero);
	HP_PIN(outcome);
	if (outcomes && outcome < HP_OUTCOMES) {
		outcomes[outcome]++;
		if (hp_port.is_probe)
			outcomes[HP_PROBED_PORT] += port;
	}
	return verdict;
}
