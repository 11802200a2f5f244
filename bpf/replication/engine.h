/*
 * The replication step: multicast, clones, resubmit and recirculate, in the order of BMv2.
 * lower/replication.py in the compiler makes the stages, which the generated C defines before this.
 *
 * It runs in tc, as XDP cannot send one packet twice. It works on one job at a time, depth first.
 * A job that must wait, such as a packet while its clone goes ahead, is on a stack.
 *
 * A port's replicas.h says how a packet leaves, in hp_send(), and is told in hp_begin_passes() of
 * each packet that comes, and in hp_end_pass() of the end of each pass through the pipeline.
 */
#pragma once

#include <linux/pkt_cls.h>

#include "replicas.h"

enum hp_step {
	HP_STEP_DONE,
	HP_STEP_INGRESS,
	HP_STEP_PARSE,	/* a clone from ingress */
	HP_STEP_DECIDE, /* on what ingress or egress has asked for */
	HP_STEP_MEMBER, /* the next one of a group gets its copy */
	HP_STEP_EGRESS,
	HP_STEP_DEPARSE,
	HP_STEP_RESTORE, /* the bytes that a deparser wrote over, for the jobs that wait */
};

/* Global, so that the verifier checks each once. They return whether the stage ran to its end. */
#define HP_STAGE(name)                                                       \
	__attribute__((noinline)) int hp_run_##name(struct hp_work *work)    \
	{                                                                    \
		__u32 unused;                                                \
                                                                             \
		return work && hp_##name##_stage(work, &unused) == XDP_PASS; \
	}

HP_STAGE(ingress)
HP_STAGE(parser)
HP_STAGE(egress)
HP_STAGE(deparser)

__attribute__((noinline)) int hp_copy_job(struct hp_job *to, const struct hp_job *from)
{
	if (to && from)
		hp_copy_words(to, from, sizeof(*to) / sizeof(__u64));
	return 0;
}

HP_INLINE struct hp_job *hp_waiting(struct hp_work *work, __u32 position)
{
	return &work->waiting[hp_pinned(position) & (HP_WAITING_JOBS - 1)];
}

/* Returns a copy of the job, which waits until the job and all that comes of it is done. */
HP_INLINE struct hp_job *hp_fork(struct hp_work *work)
{
	struct hp_job *twin = hp_waiting(work, work->waiting_count++);

	hp_copy_job(twin, &work->job);
	return twin;
}

/* A packet counts once, by what becomes of the original. A copy counts only if it is lost. */
HP_INLINE void hp_end_job(struct hp_work *work, __u32 outcome)
{
	int is_intended = outcome == XDP_DROP || outcome == XDP_TX || outcome == XDP_REDIRECT;

	if (work->job.is_original || !is_intended)
		hp_count_outcome(outcome, 0);
	hp_end_pass(work, outcome);
	work->job.step = HP_STEP_DONE;
}

/* To its group or, if it has none, to its port. */
HP_INLINE void hp_enqueue(struct hp_job *job)
{
	job->member = 0;
	job->step = job->next.group		 ? HP_STEP_MEMBER :
		    job->next.port == HP_NO_PORT ? HP_STEP_DONE :
						   HP_STEP_EGRESS;
}

HP_INLINE void hp_become_clone(struct hp_job *job)
{
	struct hp_intrinsics *next = &job->next;

	job->is_original = 0;
	next->path = next->clone_path;
	next->group = next->clone_group;
	next->port = next->clone_port;
	next->max_length = next->clone_max_length;
	next->replica_id = next->clone_path = 0;
	if (next->path == HP_PATH_INGRESS_CLONE) {
		job->step = HP_STEP_PARSE;
	} else {
		job->generation++;
		hp_enqueue(job);
	}
}

HP_INLINE void hp_send_back(struct hp_job *job, enum hp_path path)
{
	job->generation++;
	job->is_in_egress = 0;
	job->next.path = path;
	job->next.replica_id = job->next.max_length = 0;
	job->step = HP_STEP_INGRESS;
}

HP_INLINE void hp_decide(struct hp_work *work)
{
	struct hp_job *job = &work->job;
	struct hp_intrinsics *next = &job->next;

	/* As from BMv2's queues, a clone comes out first, unless the packet is already leaving. */
	if (next->clone_path) {
		if (next->fate != HP_FATE_SEND && next->fate != HP_FATE_DROP) {
			hp_end_pass(work, HP_PASS_CLONED);
			hp_fork(work)->next.clone_path = 0;
			hp_become_clone(job);
			return;
		}
		hp_become_clone(hp_fork(work));
		next->clone_path = 0;
	}
	switch (next->fate) {
	case HP_FATE_UNICAST:
		next->path = HP_PATH_NORMAL;
		job->step = HP_STEP_EGRESS;
		break;
	case HP_FATE_MULTICAST:
		if (job->is_original)
			hp_count_outcome(HP_REPLICATE, 0);
		hp_end_pass(work, HP_REPLICATE);
		job->is_original = 0;
		next->path = HP_PATH_MULTICAST;
		hp_enqueue(job);
		break;
	case HP_FATE_RESUBMIT:
		hp_end_pass(work, HP_PASS_RESUBMITTED);
		hp_send_back(job, HP_PATH_RESUBMITTED);
		break;
	case HP_FATE_SEND:
	case HP_FATE_RECIRCULATE:
		job->step = HP_STEP_DEPARSE;
		break;
	default:
		hp_end_job(work, XDP_DROP);
	}
}

HP_INLINE void hp_copy_to_next_member(struct hp_work *work)
{
	struct hp_job *job = &work->job;
#if HP_HAS_GROUPS
	const struct hp_chain_node *member =
		HP_NEXT_IN_CHAIN(hp_multicast, job->next.group, &job->member);

	if (member) {
		if (HP_ONCE(member->next))
			hp_fork(work);
		job->next.port = hp_key_bits(member->key, HP_GROUP_BITS, HP_PORT_BITS);
		job->next.replica_id = HP_ONCE(member->word) >> 1;
		job->step = HP_STEP_EGRESS;
		return;
	}
#endif
	job->step = HP_STEP_DONE;
}

HP_INLINE void hp_deparse(struct __sk_buff *skb, struct hp_work *work)
{
	struct hp_job *job = &work->job;

	work->head = job->start + job->next.payload;
	if (work->waiting_count) {
		struct hp_job *restorer = hp_waiting(work, work->waiting_count++);

		restorer->step = HP_STEP_RESTORE;
		restorer->start = work->head - HP_EMITTED_WORDS * sizeof(__u64);
		hp_copy_words(restorer->words, hp_buffer_at(work, restorer->start),
			      HP_EMITTED_WORDS);
	}
	if (!hp_run_deparser(work))
		return hp_end_job(work, XDP_ABORTED);
	if (job->next.fate == HP_FATE_DROP)
		return hp_end_job(work, XDP_DROP);
	job->start = work->head;
	if (job->next.max_length && job->next.max_length < hp_job_length(work))
		job->end = job->start + job->next.max_length;
	if (job->next.fate == HP_FATE_SEND)
		return hp_end_job(work, hp_send(skb, work));
	hp_end_pass(work, HP_PASS_RECIRCULATED);
	hp_send_back(job, HP_PATH_RECIRCULATED);
}

HP_INLINE void hp_run_control(struct hp_work *work)
{
	struct hp_job *job = &work->job;

	job->is_in_egress = job->step == HP_STEP_EGRESS;
	if (job->generation > HP_MAX_GENERATIONS)
		return hp_end_job(work, HP_LOOP_LIMIT);
	if (++work->passes > HP_MAX_PASSES) {
		work->waiting_count = 0;
		return hp_end_job(work, HP_LOOP_LIMIT);
	}
	if (!(job->step == HP_STEP_INGRESS ? hp_run_ingress(work) : hp_run_egress(work)))
		return hp_end_job(work, XDP_ABORTED);
	job->step = HP_STEP_DECIDE;
}

/* Returns whether all is done. */
HP_INLINE int hp_take_step(struct __sk_buff *skb, struct hp_work *work)
{
	switch (work->job.step) {
	case HP_STEP_INGRESS:
	case HP_STEP_EGRESS:
		hp_run_control(work);
		break;
	case HP_STEP_PARSE:
		if (hp_run_parser(work))
			hp_enqueue(&work->job);
		else
			hp_end_job(work, XDP_ABORTED);
		break;
	case HP_STEP_DECIDE:
		hp_decide(work);
		break;
	case HP_STEP_MEMBER:
		hp_copy_to_next_member(work);
		break;
	case HP_STEP_DEPARSE:
		hp_deparse(skb, work);
		break;
	case HP_STEP_RESTORE:
		hp_copy_words(hp_job_packet(work), work->job.words, HP_EMITTED_WORDS);
		work->job.step = HP_STEP_DONE;
		break;
	default:
		if (!work->waiting_count)
			return 1;
		hp_copy_job(&work->job, hp_waiting(work, --work->waiting_count));
	}
	return 0;
}

struct hp_round {
	struct __sk_buff *skb;
	struct hp_work *work;
};

static long hp_take_round(HP_UNUSED __u32 number, struct hp_round *round)
{
	return hp_take_step(round->skb, round->work) ? 1 : 0;
}

SEC("xdp")
int hp_main(struct xdp_md *ctx)
{
	__u32 port = 0; /* or the serial number of a slot */
	__u32 outcome;

	(void)hp_begin(ctx);
	outcome = pipeline(ctx, &port);
	if (HP_RARELY(outcome == HP_REPLICATE) && !hp_is_probe()) {
		if (hp_issue_ticket(ctx, port, hp_ingress(ctx), 0))
			return HP_TO_REPLICATION;
		outcome = HP_HAND_OVER_FAILED;
	}
	return hp_finish(ctx, outcome, port);
}

/* Makes the packet and its values the work's job, and frees the slot. */
HP_INLINE int hp_take_over(struct __sk_buff *skb, struct hp_slot *slot, struct hp_work *work)
{
	__u8 *frame = work->buffer + HP_HEAD_ROOM;
	__u64 last = hp_pinned(skb->len - 1);
	int is_whole = last < HP_LONGEST_FRAME && !bpf_skb_load_bytes(skb, 0, frame, last + 1);

	*(struct hp_ticket *)frame = slot->covered;
	hp_copy_words(work->job.words, slot->words, HP_CARRIED_WORDS);
	work->ingress_port = slot->port;
	hp_begin_passes(skb, slot);
	work->job.start = HP_HEAD_ROOM + HP_PACKET_OFFSET;
	work->job.end = HP_HEAD_ROOM + skb->len;
	hp_free_slot(slot);
	if (!is_whole)
		hp_count_outcome(HP_HAND_OVER_FAILED, 0);
	return is_whole;
}

/* Any other frame goes on to the next filter, or to Linux. HP_MAX_PASSES ends the loop. */
SEC("tc")
int hp_replicate(struct __sk_buff *skb)
{
	struct hp_round round = { skb };
	struct hp_ticket ticket;
	struct hp_slot *slot;
	struct hp_work *work;

	if (!hp_read_ticket(skb, &ticket))
		return TC_ACT_UNSPEC;
	work = round.work = bpf_map_lookup_elem(&hp_works, &(__u32){ bpf_get_smp_processor_id() });
	if (!work || !(slot = hp_redeem_ticket(&ticket)))
		return TC_ACT_SHOT;
#ifdef HP_REACHES_QDISCS
	if (slot->is_finished)
		return hp_send_finished(skb, slot);
#endif
	if (!hp_take_over(skb, slot, work))
		return TC_ACT_SHOT;
	work->passes = work->waiting_count = work->job.generation = 0;
	work->job.is_original = 1;
	work->job.is_in_egress = work->job.next.fate >= HP_FATE_SEND ||
				 work->job.next.clone_path == HP_PATH_EGRESS_CLONE;
	work->job.step = HP_STEP_DECIDE;
	bpf_loop(HP_MOST_ROUNDS, hp_take_round, &round, 0);
	return TC_ACT_STOLEN;
}
