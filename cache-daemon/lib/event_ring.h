/* The reading end of a ring of bpf/events.h. */
#pragma once

#include "events.h"
#include "messages.h"

struct hp_event_ring;

/* It sets `ring` only if the program sends this kind, and has `epoll` watch it. */
int hp_event_ring_open(struct hp_event_ring **ring, const struct hp_program *program,
		       enum hp_event_kind kind, hp_message_reader *read, int epoll);
void hp_event_ring_close(struct hp_event_ring *ring);

/* Say whether packets are to write to it. A listener gets nothing from before this. */
void hp_event_ring_listen(struct hp_event_ring *ring, bool is_heard);

/* Returns how many bytes it read, or 0 if it got to the ring's end. */
size_t hp_event_ring_deliver(struct hp_event_ring *ring, const struct hp_listener *listener);

json_t *hp_event_ring_losses(const struct hp_event_ring *ring, uint64_t unread);
