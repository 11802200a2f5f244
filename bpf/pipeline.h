/* All that a generated pipeline stands on. */
#pragma once

#include "bytes.h"
#include "context.h"
#include "tables.h"

HP_INLINE __u8 *hp_packet_end(const struct xdp_md *ctx)
{
	return HP_CONTEXT_POINTER(ctx, data_end);
}

/*
 * In assembly, as the verifier learns a packet's range only from this very comparison. Left to
 * itself, clang merges it with others, or works the answer out in ways of its own.
 */
HP_INLINE int hp_lacks(const void *at, int count, const void *end)
{
	asm goto("if %0 > %1 goto %l[lacks]" : : "r"(at + count), "r"(end) : : lacks);
	return 0;
lacks:
	return 1;
}

/* One of three: the host's side of a port, a card's, or the stand-in for packet tests. */
#include "port.h"

char hp_license[] SEC("license") = "Dual BSD/GPL";

HP_INLINE void *hp_advance(void *at, __u32 count)
{
	return at + (hp_pinned(count) & 0x1fff);
}

/* A constant that the verifier is told, and clang is not: see optimise/paths.py in the compiler. */
HP_INLINE __u32 hp_known(__u32 value)
{
	asm volatile("" : "+w"(value));
	return value;
}

/*
 * A header's validity. Older verifiers forget a constant that is spilt to the upper half of a stack
 * slot, so it takes a whole one. On a card that would double its instructions.
 */
#ifdef HP_ON_CARD
typedef __u32 hp_flag;
#define hp_valid() hp_known(1)
#else
typedef __u64 hp_flag;
#define hp_valid() hp_pinned(1)
#endif

/* The most that bpf_loop() takes. */
#define HP_MOST_ROUNDS (1 << 23)

HP_INLINE __u32 hp_random(void)
{
	return bpf_get_prandom_u32();
}

#ifdef HP_ON_CARD
/* Of a reflected CRC, on up to 32 bits. A card has no room for the tables of crc.h. */
HP_INLINE __u32 hp_crc(__u32 state, __u32 data, int bits, __u32 polynomial)
{
	state ^= data;
	HP_ROLLED
	for (int bit = 0; bit < bits; bit++)
		state = state >> 1 ^ (polynomial & -hp_known(state & 1));
	return state;
}
#endif

/* What a port does if a packet would be left shorter than Linux allows. It fails by default. */
#ifndef hp_rescue_runt
#define hp_rescue_runt(ctx, count) 0
#endif

/* The ends are read afresh in any case, so that the old ones need not be kept until here. */
HP_INLINE int hp_move_head(struct xdp_md *ctx, int count, __u8 **packet, __u8 **end)
{
	if (count && bpf_xdp_adjust_head(ctx, count) && !hp_rescue_runt(ctx, count))
		return 0;
	*packet = hp_packet(ctx);
	*end = hp_packet_end(ctx);
	return 1;
}

/* A pipeline returns an outcome. The port's code counts it and acts on it. */

/* Or clang would set each of these before its test, on the way of every packet. */
HP_INLINE __u32 hp_rare(__u32 outcome)
{
	return hp_known(outcome);
}

HP_INLINE __u32 hp_to_stack(__u32 reason)
{
	return hp_rare(HP_OUTCOME_STACK + reason);
}

HP_INLINE __u32 hp_to_fib(__u32 reason)
{
	return hp_rare(HP_OUTCOME_FIB + reason);
}

/* If the map has nothing at the key, Linux gets the packet as usual. */
HP_INLINE __u32 hp_divert(void *map, __u32 key)
{
	return bpf_redirect_map(map, key, XDP_PASS) == XDP_REDIRECT ? HP_DIVERTED : XDP_PASS;
}

HP_INLINE __u32 hp_verdict(__u32 verdict, __u32 output_port, __u32 *port)
{
	*port = output_port;
	return verdict;
}

/* What a port does before the pipeline. */
#ifndef hp_begin
#define hp_begin(ctx) 0
#endif

/* flows.h looks at the packets that are handed on. */
#define hp_notice_outcome(ctx, outcome)

#define HP_XDP_FUNCTION(name, pipeline)               \
	SEC("xdp")                                    \
	int name(struct xdp_md *ctx)                  \
	{                                             \
		__u32 port = 0;                       \
		__u32 outcome;                        \
                                                      \
		(void)hp_begin(ctx);                  \
		outcome = pipeline(ctx, &port);       \
		hp_notice_outcome(ctx, outcome);      \
		return hp_finish(ctx, outcome, port); \
	}                                             \
	_Static_assert(1, "takes the semicolon")

#define HP_PROGRAM(pipeline) HP_XDP_FUNCTION(hp_main, pipeline)
