/*
 * The open-loop generator of `hairpin bench offload`. The kernel runs `send` on blank frames, and
 * transmits what it makes of them. `count` sits on the same interface, and takes what comes back.
 */
#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>

/* trunk.py has the same. */
#define FRAME_BYTES 68
#define MAX_FRAMES 65536
#define MAX_SEQUENCE (1 << 22)

char program_license[] SEC("license") = "Dual BSD/GPL";

struct frame {
	__u32 words[FRAME_BYTES / sizeof(__u32)];
};

struct {
	__u64 received;
	__u32 ifindex; /* where to send; while this is 0, what comes back goes to the stack */
	__u32 length, next;
	__u32 padding[11];
	struct frame frames[MAX_FRAMES];
	__u16 sequence[MAX_SEQUENCE];
} state;

SEC("xdp")
int send(struct xdp_md *ctx)
{
	struct frame *frame = (void *)(long)ctx->data;
	__u32 next = state.next;

	if ((void *)(frame + 1) > (void *)(long)ctx->data_end)
		return XDP_ABORTED;
	*frame = state.frames[state.sequence[next % MAX_SEQUENCE]];
	state.next = next + 1 < state.length ? next + 1 : 0;
	return bpf_redirect(state.ifindex, 0);
}

/* The router's own multicast is not counted. */
SEC("xdp")
int count(struct xdp_md *ctx)
{
	const __u8 *destination = (void *)(long)ctx->data;

	if (!state.ifindex || destination + 1 > (__u8 *)(long)ctx->data_end || *destination & 1)
		return XDP_PASS;
	__sync_fetch_and_add(&state.received, 1);
	return XDP_DROP;
}
