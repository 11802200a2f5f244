#include "events.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/param.h>
#include <unistd.h>

#include "event_ring.h"
#include "messages.h"
#include "reports.h"
#include "timeouts.h"

/* Packets write these kinds to rings. */
static hp_message_reader *const readers[HP_EVENT_KINDS] = {
	[HP_EVENT_DIGEST] = hp_digest_read,
	[HP_EVENT_LOG] = hp_log_read,
	[HP_EVENT_PACKET_IN] = hp_packet_in_read,
	[HP_EVENT_FRAME] = hp_frame_read,
};

/* These are looked for while they are wanted. Each returns as hp_events_deliver() does. */
static int (*const pollers[HP_EVENT_KINDS])(struct hp_program *, const struct hp_listener *) = {
	[HP_EVENT_REPORT] = hp_reports_deliver,
	[HP_EVENT_TIMEOUT] = hp_timeouts_deliver,
};

struct hp_events {
	unsigned int wanted;
	int epoll;
	struct hp_event_ring *rings[HP_EVENT_KINDS]; /* NULL for those that the program lacks */
	uint64_t unread[HP_EVENT_KINDS];
};

#define for_each_kind(kind) for (enum hp_event_kind kind = 0; kind < HP_EVENT_KINDS; kind++)
#define for_each_named_kind(kind) for (enum hp_event_kind kind = 0; kind < HP_EVENT_FRAME; kind++)

int hp_events_open(struct hp_program *program)
{
	struct hp_events *events = program->events = hp_alloc(1, sizeof(*events));

	events->epoll = epoll_create1(EPOLL_CLOEXEC);
	if (events->epoll < 0)
		return hp_kernel_refused(errno, "to watch for events");
	for_each_kind(kind)
		if (readers[kind] && hp_event_ring_open(&events->rings[kind], program, kind,
							readers[kind], events->epoll))
			return -EINVAL;
	return 0;
}

void hp_events_close(struct hp_program *program)
{
	if (!program->events)
		return;
	for_each_kind(kind)
		hp_event_ring_close(program->events->rings[kind]);
	close(program->events->epoll);
	free(program->events);
}

/* Add them to the message of a failure. */
static int list_kinds(void)
{
	for_each_named_kind(kind)
		hp_fail(EINVAL, "%s%s%s", hp_error(), kind ? ", " : "; there are ",
			hp_event_names[kind]);
	return -EINVAL;
}

int hp_events_read_kinds(json_t *names)
{
	json_t *name;
	int kinds = 0;
	size_t i;

	if (!json_is_array(names))
		return hp_fail(EINVAL, "expected a list of events");
	json_array_foreach(names, i, name) {
		int kind = hp_names_find_whole(HP_NAMES(hp_event_names, HP_EVENT_FRAME), "event",
					       json_string_value(name) ?: "");

		if (kind < 0)
			return list_kinds();
		kinds |= 1 << kind;
	}
	return kinds;
}

void hp_events_listen(struct hp_program *program, unsigned int kinds)
{
	struct hp_events *events = program->events;

	for_each_kind(kind)
		if (events->rings[kind] && (kinds ^ events->wanted) >> kind & 1)
			hp_event_ring_listen(events->rings[kind], kinds >> kind & 1);
	events->wanted = kinds;
}

unsigned int hp_events_wanted(const struct hp_program *program)
{
	return program->events->wanted;
}

size_t hp_events_deliver_kind(struct hp_program *program, enum hp_event_kind kind,
			      const struct hp_listener *listener)
{
	struct hp_event_ring *ring = program->events->rings[kind];

	return ring ? hp_event_ring_deliver(ring, listener) : 0;
}

int hp_events_deliver(struct hp_program *program, const struct hp_listener *listener)
{
	struct hp_events *events = program->events;
	int shortest = INT_MAX;

	for_each_kind(kind) {
		int pause = INT_MAX;

		if (hp_events_deliver_kind(program, kind, listener))
			pause = 0;
		else if (pollers[kind] && events->wanted >> kind & 1)
			pause = pollers[kind](program, listener);
		shortest = MIN(shortest, pause);
	}
	return shortest;
}

int hp_events_fd(const struct hp_program *program)
{
	return program->events->epoll;
}

void hp_events_count_unread(struct hp_program *program, enum hp_event_kind kind)
{
	program->events->unread[kind]++;
}

json_t *hp_events_losses(const struct hp_program *program)
{
	json_t *losses = json_array();

	for_each_named_kind(kind)
		if (program->events->rings[kind])
			json_array_append_new(losses,
					      hp_event_ring_losses(program->events->rings[kind],
								   program->events->unread[kind]));
	return losses;
}

int hp_events_listen_text(struct hp_program *program, const char *text)
{
	json_t *names = json_loads(text, 0, NULL);
	int kinds = hp_events_read_kinds(names);

	json_decref(names);
	if (kinds >= 0)
		hp_events_listen(program, kinds);
	return kinds;
}

static void list_event(void *list, enum hp_event_kind kind, json_t *members)
{
	json_array_append_new(list, json_pack("[s, o]", hp_event_names[kind], members));
}

static void list_loss(void *list, enum hp_event_kind kind, uint64_t count)
{
	json_array_append_new(list, json_pack("[s, {s:s, s:I}]", "lost", "event",
					      hp_event_names[kind], "events", (json_int_t)count));
}

const char *hp_events_take_text(struct hp_program *program)
{
	static _Thread_local char *last;
	json_t *list = json_array();

	while (!hp_events_deliver(program, &(struct hp_listener){ list_event, list_loss, list }))
		continue;
	free(last);
	last = json_dumps(list, JSON_COMPACT);
	json_decref(list);
	return last;
}
