/* Multicast under BPF_PROG_TEST_RUN, which copies nothing: the test runs the replica itself. */
#pragma once

#define HP_PROGRAMS(pipeline, replica)                \
	HP_PROGRAM(pipeline);                         \
	SEC("xdp")                                    \
	int hp_replica(struct xdp_md *ctx)            \
	{                                             \
		__u32 port = 0;                       \
		__u32 outcome = replica(ctx, &port);  \
                                                      \
		return hp_finish(ctx, outcome, port); \
	}                                             \
	_Static_assert(1, "takes the semicolon")
