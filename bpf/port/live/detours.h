/*
 * The ways out that XDP cannot take itself: a qdisc, which only tc reaches, and the CPU port.
 *
 * The daemon keeps such ports out of hp_ports. So a packet comes here when its redirect has failed,
 * and other packets are tested for nothing.
 */
#pragma once

#include <linux/pkt_cls.h>

#include "replication/tickets.h"

#ifdef HP_IS_SWITCH
#include "cpu_port.h"
#include "runts.h"
#endif

#define HP_REACHES_QDISCS

/* As Linux judges a redirect, it leaves room for a tag. */
#define HP_TAG_BYTES 4

#define HP_MOST_QUEUES 256

/* All ports but the CPU port, by their numbers. */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, HP_MAX_PORTS);
	__uint(key_size, sizeof(__u32));
	__uint(value_size, sizeof(struct hp_link));
} hp_links SEC(".maps");

/* The packets that wait in a port's qdisc. The pointers are read afresh, as tc may replace it. */
__attribute__((noinline)) __u32 hp_queue_depth(__u32 port)
{
	const struct hp_link *link = bpf_map_lookup_elem(&hp_links, &port);
	__u32 depth = 0;

	if (!link)
		return 0;
	HP_ROLLED
	for (__u64 queue = 0; queue < HP_MOST_QUEUES && queue < hp_pinned(link->queues.count);
	     queue++) {
		__u64 qdisc;
		__u32 length;

		bpf_probe_read_kernel(&qdisc, sizeof(qdisc),
				      (void *)(link->queues.first + queue * link->queues.stride));
		bpf_probe_read_kernel(&length, sizeof(length),
				      (void *)(qdisc + link->queues.length_offset));
		depth += length;
	}
	return depth;
}

/* ---- In XDP */

#ifdef HP_IS_SWITCH
/* Counts and returns the outcome. It is apart from hp_detour(), whose frame must stay small. */
__attribute__((noinline)) int hp_punt(struct xdp_md *ctx, __u32 outcome, __u32 length)
{
	if (!hp_send_packet_in(bpf_xdp_load_bytes, ctx, HP_PACKET_OFFSET, length))
		outcome = HP_OVER_MTU;
	hp_count_outcome(outcome, hp_port.cpu_port);
	return outcome;
}
#endif

/* Counts the packet, unless tc will, and returns XDP's verdict. `outcome` is the one if all goes
 * well. */
__attribute__((noinline)) int hp_detour(struct xdp_md *ctx, __u32 outcome, __u32 port)
{
#ifdef HP_IS_SWITCH
	__u32 length = hp_take_true_length(ctx);

	if (hp_is_cpu_port(port)) {
		outcome = hp_punt(ctx, outcome, length);
		if (hp_is_captured())
			hp_capture_end(ctx, outcome, port, length);
		return XDP_DROP;
	}
#endif
	if (!bpf_map_lookup_elem(&hp_links, &port))
		outcome = XDP_ABORTED;
	if (outcome != XDP_ABORTED && !hp_is_probe()) {
		if (hp_issue_ticket(ctx, hp_claim_slot(), port, 1)) {
			if (hp_is_captured())
				hp_send_draft(HP_INBOUND, outcome);
			return XDP_PASS;
		}
		outcome = HP_HAND_OVER_FAILED;
	}
	hp_record_outcome(ctx, outcome, port);
	return outcome == HP_HAND_OVER_FAILED ? XDP_DROP : outcome;
}

#ifdef HP_IS_SWITCH
/* It is an skb already, so tc sends it at no greater cost, and whatever the port's driver is. */
HP_INLINE int hp_finish_packet_out(struct xdp_md *ctx, __u32 outcome, __u32 port)
{
	if (hp_is_cpu_port(port) || !bpf_xdp_adjust_head(ctx, HP_PACKET_OUT_PREFIX_BYTES) ||
	    hp_rescue_runt(ctx, HP_PACKET_OUT_PREFIX_BYTES))
		return hp_detour(ctx, outcome, port);
	hp_record_outcome(ctx, XDP_ABORTED, 0);
	return XDP_ABORTED;
}
#endif

/* ---- In tc */

HP_INLINE __u32 hp_failure_towards(__u32 port)
{
	return port == hp_port.number ? HP_TX_FAILED : HP_REDIRECT_FAILED;
}

/*
 * A qdisc's filters, its hash of flows and its ECN marks go by the skb's protocol, which is still
 * the ticket's. No helper sets that, but Linux reads it anew when it takes a tag out of the frame.
 * The first of two tags only lies beside the frame.
 */
HP_INLINE int hp_restore_protocol(struct __sk_buff *skb)
{
	const __u16 tag = bpf_htons(ETH_P_8021Q);
	__u16 type;

	if (bpf_skb_load_bytes(skb, 2 * ETH_ALEN, &type, sizeof(type)) || type == skb->protocol ||
	    type == tag || type == bpf_htons(ETH_P_8021AD))
		return 1;
	return !bpf_skb_vlan_push(skb, tag, 0) && !bpf_skb_vlan_push(skb, tag, 0) &&
	       !bpf_skb_vlan_pop(skb) && !bpf_skb_vlan_pop(skb);
}

HP_INLINE __u32 hp_try_to_send(struct __sk_buff *skb, __u32 port, HP_UNUSED __u32 length)
{
	__u32 success = port == hp_port.number ? XDP_TX : XDP_REDIRECT, mtu = 0;
	const struct hp_link *link;

#ifdef HP_IS_SWITCH
	if (hp_is_cpu_port(port))
		return hp_send_packet_in(bpf_skb_load_bytes, skb, 0, length) ? success :
									       HP_OVER_MTU;
#endif
	link = bpf_map_lookup_elem(&hp_links, &port);
	if (!link)
		return XDP_ABORTED;
	if (bpf_check_mtu(skb, link->ifindex, &mtu, -HP_TAG_BYTES, 0) > 0)
		return HP_OVER_MTU;
	if ((link->is_shaped && !hp_restore_protocol(skb)) ||
	    bpf_clone_redirect(skb, link->ifindex, 0))
		return hp_failure_towards(port);
	return success;
}

/*
 * Send a copy of the skb out of a port, through its qdisc, and return the outcome. Zeros may follow
 * the packet's `length`.
 */
__attribute__((noinline)) int hp_send_frame(struct __sk_buff *skb, __u32 port, __u32 length)
{
	__u32 outcome = hp_try_to_send(skb, port, length);

	if (outcome != XDP_ABORTED)
		hp_capture_sent(skb, outcome, port, length);
	return outcome;
}

/* For a packet that hp_detour() has handed over. It frees the slot, and returns tc's verdict. */
HP_INLINE int hp_send_finished(struct __sk_buff *skb, struct hp_slot *slot)
{
	int failure = bpf_skb_store_bytes(skb, 0, &slot->covered, sizeof(slot->covered), 0);
	__u32 port = slot->port;

	hp_free_slot(slot);
	hp_count_outcome(failure ? HP_HAND_OVER_FAILED : hp_send_frame(skb, port, skb->len), 0);
	return TC_ACT_STOLEN;
}

/* With stages, the replication step does this. Any other frame goes on to the next filter. */
#ifndef HP_CARRIED_BYTES
SEC("tc")
int hp_to_qdisc(struct __sk_buff *skb)
{
	struct hp_ticket ticket;
	struct hp_slot *slot;

	if (!hp_read_ticket(skb, &ticket))
		return TC_ACT_UNSPEC;
	slot = hp_redeem_ticket(&ticket);
	return slot ? hp_send_finished(skb, slot) : TC_ACT_SHOT;
}
#endif
