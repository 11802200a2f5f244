/* The replication step under BPF_PROG_TEST_RUN. It queues what it sends, for the test to read. */
#pragma once

#include "replication/work.h"

/* The test then runs hp_replicate() on the packet. */
#define HP_TO_REPLICATION HP_REPLICATE

#define HP_TEST_QUEUE(name, entries, bytes)       \
	struct {                                  \
		__uint(type, BPF_MAP_TYPE_QUEUE); \
		__uint(max_entries, entries);     \
		__uint(value_size, bytes);        \
	} name SEC(".maps")

/* After each control, and after XDP, a few passes can end. */
HP_TEST_QUEUE(hp_own_passes, 4 * (HP_MAX_PASSES + 1), sizeof(struct hp_test_pass));
HP_TEST_QUEUE(hp_own_outputs, HP_MAX_PASSES + 1, HP_TEST_OUTPUT_BYTES);

HP_INLINE __u32 hp_send(HP_UNUSED struct __sk_buff *skb, struct hp_work *work)
{
	if (hp_job_length(work) > HP_TEST_OUTPUT_BYTES)
		return HP_OVER_MTU;
	bpf_map_push_elem(&hp_own_outputs, hp_job_packet(work), 0);
	return work->job.next.port == work->ingress_port ? XDP_TX : XDP_REDIRECT;
}

HP_INLINE void hp_begin_passes(HP_UNUSED struct __sk_buff *skb,
			       HP_UNUSED const struct hp_slot *slot)
{
}

HP_INLINE void hp_end_pass(struct hp_work *work, __u32 outcome)
{
	struct hp_test_pass pass = {
		.outcome = outcome,
		.is_original = work->job.is_original,
		.has_port = work->job.is_in_egress,
		.port = work->job.next.port,
		.length = hp_job_length(work),
#ifdef HP_IS_TRACED
		.traced_words = hp_steps.count,
#endif
	};

	bpf_map_push_elem(&hp_own_passes, &pass, 0);
}
