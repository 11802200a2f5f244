#include "event_ring.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>

struct hp_event_ring {
	enum hp_event_kind kind;
	hp_message_reader *read;
	json_t *manifest;
	struct ring_buffer *buffer;
	int heard_map, lost_map;
	bool is_heard;
	uint64_t overflows_told;
	uint64_t discarded; /* their listener left before they were read */

	/* During a delivery. */
	const struct hp_listener *listener;
	uint64_t deadline;
	size_t bytes_read;
};

static int take_record(void *context, void *record, size_t size)
{
	struct hp_event_ring *ring = context;
	json_t *members;

	if (!ring->is_heard) {
		ring->discarded++;
		return 0;
	}
	ring->bytes_read += BPF_RINGBUF_HDR_SZ + size;
	members = ring->read(ring->manifest, record, size);
	if (members)
		ring->listener->hear(ring->listener->context, ring->kind, members);
	/* Under a flood the ring would never be empty. */
	return hp_is_past(ring->deadline) ? -EAGAIN : 0;
}

static int map_of(const struct hp_program *program, enum hp_event_kind kind, const char *part)
{
	char name[64];

	snprintf(name, sizeof(name), "hp_%s_%s", hp_event_names[kind], part);
	return hp_program_map(program, name);
}

int hp_event_ring_open(struct hp_event_ring **opened, const struct hp_program *program,
		       enum hp_event_kind kind, hp_message_reader *read, int epoll)
{
	int map = map_of(program, kind, "ring");
	struct hp_event_ring *ring;

	if (map < 0)
		return 0;
	*opened = ring = hp_alloc(1, sizeof(*ring));
	*ring = (struct hp_event_ring){
		.kind = kind,
		.read = read,
		.manifest = program->manifest,
		.buffer = ring_buffer__new(map, take_record, ring, NULL),
		.heard_map = map_of(program, kind, "heard"),
		.lost_map = map_of(program, kind, "lost"),
	};
	if (!ring->buffer ||
	    epoll_ctl(epoll, EPOLL_CTL_ADD, map, &(struct epoll_event){ .events = EPOLLIN }))
		return hp_kernel_refused(errno, "to map a ring of events");
	return 0;
}

void hp_event_ring_close(struct hp_event_ring *ring)
{
	if (ring)
		ring_buffer__free(ring->buffer);
	free(ring);
}

/* How many have found the ring full since the last call. */
static uint64_t take_overflows(struct hp_event_ring *ring)
{
	uint64_t losses[HP_LOSS_CAUSES], told = ring->overflows_told;

	hp_sum_over_cpus(ring->lost_map, 0, losses, HP_LOSS_CAUSES);
	ring->overflows_told = losses[HP_RING_FULL];
	return ring->overflows_told - told;
}

void hp_event_ring_listen(struct hp_event_ring *ring, bool is_heard)
{
	if (is_heard && !ring->is_heard) {
		ring_buffer__consume(ring->buffer);
		take_overflows(ring);
	}
	ring->is_heard = is_heard;
	bpf_map_update_elem(ring->heard_map, &(uint32_t){ 0 }, &(uint32_t){ is_heard }, BPF_ANY);
}

size_t hp_event_ring_deliver(struct hp_event_ring *ring, const struct hp_listener *listener)
{
	uint64_t overflows;
	bool is_empty;

	ring->listener = listener;
	ring->bytes_read = 0;
	ring->deadline = hp_step_deadline();
	is_empty = ring_buffer__consume(ring->buffer) >= 0;
	if (ring->is_heard && (overflows = take_overflows(ring)))
		listener->miss(listener->context, ring->kind, overflows);
	return is_empty ? 0 : ring->bytes_read;
}

json_t *hp_event_ring_losses(const struct hp_event_ring *ring, uint64_t unread)
{
	uint64_t losses[HP_LOSS_CAUSES];

	hp_sum_over_cpus(ring->lost_map, 0, losses, HP_LOSS_CAUSES);
	return json_pack("{s:s, s:I, s:I, s:I}", "event", hp_event_names[ring->kind], "no_listener",
			 (json_int_t)(losses[HP_NO_LISTENER] + ring->discarded), "ring_full",
			 (json_int_t)losses[HP_RING_FULL], "slow_listener", (json_int_t)unread);
}
