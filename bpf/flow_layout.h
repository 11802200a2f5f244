/* What a program with a table of flows shares with hairpind, besides the table. */
#pragma once

#include <linux/if_ether.h>
#include <linux/in.h>

#include "layout.h"

#define HP_MAX_FLOWS (1 << 20)
#define HP_MISS_SLOTS (1 << 16)

#define HP_TCP_FIN 0x01
#define HP_TCP_SYN 0x02
#define HP_TCP_RST 0x04

/* One direction of a flow. All bytes, so that it can be a key. An IPv4 address ends in zeros. */
struct hp_flow_key {
	__u32 src[4], dst[4];
	__be16 src_port, dst_port;
	__u8 protocol, is_ipv6, padding[2];
};

/* Packets and the daemon store single members, so neither can undo what the other has written. */
struct hp_flow_state {
	__u16 used_at; /* a tick */
	__u8 is_closed;
	__u8 is_wanted; /* Linux is to see its next packet */
};

/* Of the flows with one hash, which the table lacks. */
struct hp_flow_misses {
	__u8 packets;
	__u8 offered_at; /* the low bits of a tick */
};

struct hp_flows {
	__u16 tick; /* the daemon's clock, which spares each packet a helper call */
	__u8 wants_offers;
	__u8 padding[61];
	struct hp_flow_misses misses[HP_MISS_SLOTS];
	struct hp_flow_state states[HP_MAX_FLOWS];
};

/* A flow that may be worth taking or, unless `closed` is 0, the number of one that has ended. */
struct hp_flow_report {
	struct hp_flow_key key;
	__u32 closed;
};

/* The kernels that we run on allow unaligned access, and clang would go byte by byte. */
HP_INLINE void hp_copy_field(void *to, const __u8 *from, unsigned int size)
{
#ifdef __bpf__
	if (size == 2)
		*(__u16 *)to = *(const __u16 *)from;
	for (unsigned int word = 0; word < size / 4; word++)
		((__u32 *)to)[word] = ((const __u32 *)from)[word];
#else
	__builtin_memcpy(to, from, size);
#endif
}

/*
 * Read the key of a frame into a zeroed one, if flows.p4 would look it up. Returns TCP's flags, 0
 * for UDP, or -1.
 */
HP_INLINE int hp_flow_key_of(const __u8 *frame, const __u8 *end, struct hp_flow_key *key)
{
	const __u8 *type = frame + 2 * ETH_ALEN, *ip, *segment;

	if (type + 6 > end)
		return -1;
	if ((type[0] << 8 | type[1]) == ETH_P_8021Q)
		type += 4;
	ip = type + 2;
	if ((type[0] << 8 | type[1]) == ETH_P_IP) {
		segment = ip + 20;
		if (segment + 4 > end || ip[0] != 0x45 || ip[6] & 0x3f || ip[7])
			return -1;
		key->protocol = ip[9];
		hp_copy_field(key->src, ip + 12, 4);
		hp_copy_field(key->dst, ip + 16, 4);
	} else {
		segment = ip + 40;
		if (segment + 4 > end || (type[0] << 8 | type[1]) != ETH_P_IPV6)
			return -1;
		key->is_ipv6 = 1;
		key->protocol = ip[6];
		hp_copy_field(key->src, ip + 8, 16);
		hp_copy_field(key->dst, ip + 24, 16);
	}
	hp_copy_field(&key->src_port, segment, 2);
	hp_copy_field(&key->dst_port, segment + 2, 2);
	if (key->protocol == IPPROTO_UDP)
		return 0;
	return key->protocol == IPPROTO_TCP && segment + 14 <= end ? segment[13] : -1;
}
