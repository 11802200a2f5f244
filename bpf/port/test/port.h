/*
 * A pipeline under BPF_PROG_TEST_RUN. That refuses packets of under 14 bytes and does not say
 * where a redirect went, so a packet comes behind a prefix, which carries the ports in and out.
 */
#pragma once

#define HP_PACKET_OFFSET HP_TEST_PREFIX_BYTES

/* A test build belongs to no port, and is no probe. */
HP_UNUSED static const struct hp_port_config hp_port;

HP_INLINE __u8 *hp_packet(const struct xdp_md *ctx)
{
	return HP_CONTEXT_POINTER(ctx, data) + HP_TEST_PREFIX_BYTES;
}

HP_INLINE struct hp_test_ports *hp_test_ports(const struct xdp_md *ctx)
{
	struct hp_test_ports *ports = (void *)HP_CONTEXT_POINTER(ctx, data);

	return (void *)(ports + 1) <= (void *)HP_CONTEXT_POINTER(ctx, data_end) ? ports : NULL;
}

HP_INLINE __u32 hp_ingress(const struct xdp_md *ctx)
{
	const struct hp_test_ports *ports = hp_test_ports(ctx);

	return ports ? ports->in : 0;
}

HP_INLINE __u32 hp_length(struct xdp_md *ctx)
{
	return bpf_xdp_get_buff_len(ctx) - HP_TEST_PREFIX_BYTES;
}

HP_INLINE void hp_load_bytes(struct xdp_md *ctx, __u32 offset, void *to, __u64 count)
{
	bpf_xdp_load_bytes(ctx, HP_TEST_PREFIX_BYTES + offset, to, count);
}

HP_INLINE int hp_trim(struct xdp_md *ctx, __u32 length)
{
	return hp_length(ctx) <= length || !bpf_xdp_adjust_tail(ctx, length - hp_length(ctx));
}

HP_INLINE int hp_is_probe(void)
{
	return 0;
}

HP_INLINE int hp_is_orphaned(void)
{
	return 0;
}

HP_INLINE int hp_cannot_send(HP_UNUSED struct xdp_md *ctx, HP_UNUSED __u32 verdict,
			     HP_UNUSED __u32 port)
{
	return 0;
}

HP_INLINE __u64 hp_secret(void)
{
	return 0;
}

/* A test counts nothing. */
HP_INLINE void hp_count_outcome(HP_UNUSED __u64 outcome, HP_UNUSED __u32 port)
{
}

/* A test's ports have no queues. */
HP_INLINE __u32 hp_queue_depth(HP_UNUSED __u32 port)
{
	return 0;
}

/* The outcome itself is returned, so that a test can tell the tiers apart. */
HP_INLINE int hp_finish(struct xdp_md *ctx, __u32 outcome, __u32 port)
{
	struct hp_test_ports *ports = hp_test_ports(ctx);

	if (ports)
		ports->out = port;
	return outcome;
}
