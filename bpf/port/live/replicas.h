/* How the replication step sends on real ports. */
#pragma once

#include <linux/if_ether.h>

#include "replication/work.h"

#define HP_TO_REPLICATION XDP_PASS

/*
 * An skb that was made on this machine remembers where its transport header was, and cannot be cut
 * before that. Such a frame is padded with zeros, as it would be on a wire.
 */
HP_INLINE int hp_resize_frame(struct __sk_buff *skb, __u64 length)
{
	static const __u8 padding[ETH_ZLEN];

	if (length == skb->len || !bpf_skb_change_tail(skb, length, 0))
		return 1;
	return length < ETH_ZLEN && !bpf_skb_change_tail(skb, ETH_ZLEN, 0) &&
	       !bpf_skb_store_bytes(skb, 0, padding, ETH_ZLEN, 0);
}

/* Send the job's packet out of its port, through that port's qdisc. Returns the outcome. */
HP_INLINE __u32 hp_send(struct __sk_buff *skb, struct hp_work *work)
{
	__u32 port = work->job.next.port;
	__u64 last = hp_pinned(hp_job_length(work) - 1);

	if (last >= HP_LONGEST_FRAME)
		return hp_failure_towards(port);
	/* The CPU port is told the length, and ignores the rest. */
	if ((last >= skb->len || !hp_is_cpu_port(port)) && !hp_resize_frame(skb, last + 1))
		return hp_failure_towards(port);
	if (bpf_skb_store_bytes(skb, 0, hp_job_packet(work), last + 1, 0))
		return hp_failure_towards(port);
	return hp_send_frame(skb, port, last + 1);
}

/* XDP has left the packet as it came, but for the ticket, and it is captured here. */
HP_INLINE void hp_begin_passes(struct __sk_buff *skb, const struct hp_slot *slot)
{
	struct hp_draft *draft =
		hp_start_draft(HP_INBOUND, hp_port.number, skb->len - HP_PACKET_OFFSET);

	if (!draft)
		return;
	hp_fill_draft(draft, bpf_skb_load_bytes, skb, HP_PACKET_OFFSET);
	if (!HP_PACKET_OFFSET)
		*(struct hp_ticket *)draft->bytes = slot->covered;
}

HP_INLINE void hp_end_pass(struct hp_work *work, __u32 outcome)
{
	if (work->job.is_original && outcome < HP_PASS_CLONED && hp_wanted_bytes())
		hp_send_draft(HP_INBOUND, outcome);
}
