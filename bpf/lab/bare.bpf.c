/* XDP's verdicts with no work before them: what no forwarder can beat. */
#include <linux/bpf.h>
#include <linux/if_ether.h>

#include <bpf/bpf_helpers.h>

#define MAX_QUEUES 256

char program_license[] SEC("license") = "Dual BSD/GPL";

struct {
	__uint(type, BPF_MAP_TYPE_DEVMAP);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, __u32);
} ports SEC(".maps");

struct {
	__u64 packets;
} __attribute__((aligned(64))) dropped[MAX_QUEUES];

/* The least that makes a frame fit to send on, as in the XDP paper. */
static __always_inline int swap_addresses(struct xdp_md *ctx)
{
	__u16 *words = (void *)(long)ctx->data;

	if ((void *)words + ETH_HLEN > (void *)(long)ctx->data_end)
		return 0;
	for (int i = 0; i < ETH_ALEN / 2; i++) {
		__u16 destination = words[i];

		words[i] = words[i + ETH_ALEN / 2];
		words[i + ETH_ALEN / 2] = destination;
	}
	return 1;
}

SEC("xdp")
int drop(struct xdp_md *ctx)
{
	dropped[ctx->rx_queue_index % MAX_QUEUES].packets++;
	return XDP_DROP;
}

SEC("xdp")
int tx(struct xdp_md *ctx)
{
	return swap_addresses(ctx) ? XDP_TX : XDP_DROP;
}

SEC("xdp")
int redirect(struct xdp_md *ctx)
{
	return swap_addresses(ctx) ? bpf_redirect_map(&ports, 0, 0) : XDP_DROP;
}

/* Most drivers send redirected frames only while they have a program of their own. */
SEC("xdp")
int pass(__attribute__((unused)) struct xdp_md *ctx)
{
	return XDP_PASS;
}
