/*
 * What a program tells the control plane unasked. docs/protocol.md lists the events.
 *
 * An event goes to those who listen when it happens. Nothing keeps it for a later listener, who
 * could not tell how old it is.
 */
#pragma once

#include "program.h"

enum hp_event_kind {
	HP_EVENT_REPLACED, /* only the daemon has it */
	HP_EVENT_REPORT,
	HP_EVENT_DIGEST,
	HP_EVENT_LOG,
	HP_EVENT_TIMEOUT,
	HP_EVENT_PACKET_IN,
	HP_EVENT_FRAME, /* of a capture. Those before it can be subscribed to by name */
	HP_EVENT_KINDS
};

static const char *const hp_event_names[HP_EVENT_KINDS] = {
	[HP_EVENT_REPLACED] = "replaced", [HP_EVENT_REPORT] = "report",
	[HP_EVENT_DIGEST] = "digest",	  [HP_EVENT_LOG] = "log",
	[HP_EVENT_TIMEOUT] = "timeout",	  [HP_EVENT_PACKET_IN] = "packet_in",
	[HP_EVENT_FRAME] = "frame",
};

struct hp_listener {
	/* It takes `members`. */
	void (*hear)(void *context, enum hp_event_kind kind, json_t *members);
	/* So many events came faster than they were delivered. */
	void (*miss)(void *context, enum hp_event_kind kind, uint64_t count);
	void *context;
};

/* For hp_program_open() and hp_program_close(). */
int hp_events_open(struct hp_program *program);
void hp_events_close(struct hp_program *program);

/* Make a set of kinds, each by its bit, from a list of their names. Negative on failure. */
int hp_events_read_kinds(json_t *names);

/* From now on only these kinds are wanted. */
void hp_events_listen(struct hp_program *program, unsigned int kinds);
unsigned int hp_events_wanted(const struct hp_program *program);

/*
 * Deliver events for a few milliseconds at most. Returns how many milliseconds may pass before
 * the next call, unless hp_events_fd() becomes readable.
 */
int hp_events_deliver(struct hp_program *program, const struct hp_listener *listener);
int hp_events_fd(const struct hp_program *program);

/* The same for one kind's ring. Returns how many bytes of it were read, or 0 if that was all. */
size_t hp_events_deliver_kind(struct hp_program *program, enum hp_event_kind kind,
			      const struct hp_listener *listener);

/* Count an event that was delivered, and that a listener had no room for. */
void hp_events_count_unread(struct hp_program *program, enum hp_event_kind kind);

/* For each kind that packets send, how many found no listener, a full ring or a slow listener. */
json_t *hp_events_losses(const struct hp_program *program);

/*
 * The same two in text, for the program's only client: a list of names, and a list of all events
 * that wait, each a name and its members. That lasts until the next call.
 */
int hp_events_listen_text(struct hp_program *program, const char *names);
const char *hp_events_take_text(struct hp_program *program);
