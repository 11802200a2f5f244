/*
 * Packets that are shorter than an Ethernet header. XDP has no such frame, so zeros fill them, as
 * they would on a wire. The CPU port gets none of those: a note has the true length.
 */
#pragma once

/* No packet clears a note, as all would pay for that. It is out of date once one has been counted.
 */
struct hp_runt {
	__u64 packets_before;
	__u32 length; /* 0 for none */
};

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__uint(key_size, sizeof(__u32));
	__uint(value_size, sizeof(struct hp_runt));
} hp_own_runt SEC(".maps");

/* Notes a length, unless the packet has a shorter one, or with 0 none. Returns the earlier. */
__attribute__((noinline)) __u32 hp_exchange_note(__u32 length)
{
	const __u64 *outcomes = bpf_map_lookup_elem(&hp_own_outcomes, &(__u32){ 0 });
	struct hp_runt *note = bpf_map_lookup_elem(&hp_own_runt, &(__u32){ 0 });
	__u64 packets = 0;
	__u32 earlier;

	if (!outcomes || !note)
		return 0;
	for (int outcome = 0; outcome < HP_OUTCOME_FIB; outcome++)
		packets += outcomes[outcome];
	earlier = note->packets_before == packets ? note->length : 0;
	*note = (struct hp_runt){ packets,
				  length && earlier && earlier < length ? earlier : length };
	return earlier;
}

/* For a packet that leaves XDP, counted or not. */
HP_INLINE __u32 hp_take_true_length(struct xdp_md *ctx)
{
	__u32 length = hp_length(ctx);

	return hp_port.has_cpu_port && length == ETH_HLEN ? hp_exchange_note(0) ?: length : length;
}

/* Makes the frame a runt of `length` bytes, which lie at `from`. Returns 0 on failure. */
__attribute__((noinline)) int hp_make_runt(struct xdp_md *ctx, __u32 from, __u32 length)
{
	__u64 bytes[2] = { 0 }, last = hp_pinned(length - 1);

	if (last >= ETH_HLEN ||
	    bpf_xdp_load_bytes(ctx, from, bytes, hp_pinned(last) % sizeof(bytes) + 1) ||
	    bpf_xdp_adjust_tail(ctx, ETH_HLEN - (int)bpf_xdp_get_buff_len(ctx)) ||
	    bpf_xdp_store_bytes(ctx, 0, bytes, ETH_HLEN))
		return 0;
	if (hp_port.has_cpu_port && !HP_PACKET_OFFSET)
		hp_exchange_note(length);
	return 1;
}

/* For when Linux has refused to take so many bytes off the frame's start. */
#define hp_rescue_runt(ctx, count) \
	((count) > 0 && hp_make_runt(ctx, count, bpf_xdp_get_buff_len(ctx) - (count)))

/* Cut the packet to a length, if it is longer. Returns 0 on failure. */
HP_INLINE int hp_trim(struct xdp_md *ctx, __u32 length)
{
	__u32 whole = hp_length(ctx);

	if (whole <= length)
		return 1;
	if (HP_PACKET_OFFSET + length < ETH_HLEN)
		return hp_make_runt(ctx, 0, length);
	return !bpf_xdp_adjust_tail(ctx, length - whole);
}
