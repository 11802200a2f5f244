/* Multicast on real ports. lower/multicast.py in the compiler has the design. */
#pragma once

/* Each port, with its own copy of the replica. */
struct {
	__uint(type, BPF_MAP_TYPE_DEVMAP_HASH);
	__uint(max_entries, HP_MAX_PORTS);
	__uint(key_size, sizeof(__u32));
	__uint(value_size, sizeof(struct bpf_devmap_val));
} hp_replicas SEC(".maps");

#define HP_PROGRAMS(pipeline, replica)                                                     \
	SEC("xdp")                                                                         \
	int hp_main(struct xdp_md *ctx)                                                    \
	{                                                                                  \
		__u32 port = 0;                                                            \
		__u32 outcome = pipeline(ctx, &port);                                      \
		int verdict = hp_finish(ctx, outcome, port);                               \
                                                                                           \
		if (verdict == HP_REPLICATE)                                               \
			return bpf_redirect_map(&hp_replicas, 0, BPF_F_BROADCAST);         \
		return verdict;                                                            \
	}                                                                                  \
	SEC("xdp/devmap")                                                                  \
	int hp_replica(struct xdp_md *ctx)                                                 \
	{                                                                                  \
		__u32 port, outcome = replica(ctx, &port);                                 \
                                                                                           \
		return outcome == XDP_TX || outcome == XDP_REDIRECT ? XDP_PASS : XDP_DROP; \
	}                                                                                  \
	_Static_assert(1, "takes the semicolon")
