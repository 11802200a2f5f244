/* Passing a packet to the AF_XDP socket of its port and queue. A socket enters itself here. */
#pragma once

#define HP_MAX_QUEUES 256

struct {
	__uint(type, BPF_MAP_TYPE_XSKMAP);
	__uint(max_entries, HP_MAX_QUEUES);
	__uint(key_size, sizeof(__u32));
	__uint(value_size, sizeof(__u32));
} hp_own_sockets SEC(".maps");

HP_INLINE __u32 hp_pass_to_socket(const struct xdp_md *ctx)
{
	return hp_divert(&hp_own_sockets, ctx->rx_queue_index);
}
