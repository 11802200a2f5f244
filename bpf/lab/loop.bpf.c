/*
 * The closed-loop generator. It sits at the far end of the router's egress, overwrites each frame
 * that arrives with the next of a list, and sends it into the router again, until a budget is
 * spent. A few hundred frames in flight keep the router busy, and none is lost to overload.
 */
#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>

/* closed_loop.py has the same. */
#define FRAME_BYTES 64
#define MAX_FRAMES 65536

char program_license[] SEC("license") = "Dual BSD/GPL";

struct frame {
	__u64 words[FRAME_BYTES / sizeof(__u64)];
};

/* A veth with one queue runs this on one CPU at a time, so plain counters will do. */
struct {
	__u64 budget;	/* of frames still to send */
	__u64 received; /* from the router */
	__u32 ifindex;	/* where to send; while this is 0, frames go to the stack */
	__u32 frame_count;
	__u64 next;
	__u64 padding[4];
	struct frame frames[MAX_FRAMES];
} state;

SEC("xdp")
int loop(struct xdp_md *ctx)
{
	struct frame *frame = (void *)(long)ctx->data;
	__u64 next = state.next;

	if (!state.ifindex || (void *)(frame + 1) > (void *)(long)ctx->data_end)
		return XDP_PASS;
	state.received++;
	if (!state.budget)
		return XDP_DROP;
	state.budget--;
	*frame = state.frames[next % MAX_FRAMES];
	state.next = next + 1 < state.frame_count ? next + 1 : 0;
	return bpf_redirect(state.ifindex, 0);
}
