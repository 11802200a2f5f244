/*
 * The cards in front of the ports.
 *
 * Each port has its own program, maps and cache, since a card finishes only what goes back out of
 * the same port. All share one budget of control messages. The link that attaches a card's program
 * is the daemon's alone, so the program leaves the card when the daemon ends.
 */
#pragma once

#include "card/card.h"
#include "card/loader.h"
#include "config.h"
#include "ports/ports.h"

struct offloaded_port {
	struct port *port;
	struct hp_kernel_card *loaded;
	struct hp_card *card;
	struct ring_buffer *samples;
	int samples_map;
	uint32_t period;      /* as the host's program has it */
	uint64_t finished[2]; /* dropped and sent since the program was loaded, when last read */
	uint64_t readings[2]; /* what the firmware's counts then were */
};

struct offload {
	struct offloaded_port all[HP_MAX_PORTS];
	size_t count;
	struct hp_budget budget;
	double next_tick;
};

#define for_each_offloaded(each, offload)                  \
	for (struct offloaded_port *each = (offload)->all; \
	     each < (offload)->all + (offload)->count; each++)

/* Put the program on each port's card that is to have it, switched off. Stop it even on failure. */
int offload_start(struct offload *offload, const struct config *config, struct hp_program *program,
		  struct ports *ports);
void offload_stop(struct offload *offload);

/* Stop, and add what the cards have counted to their program's counters. */
void offload_hand_over(struct offload *offload, struct hp_program *program);

struct offloaded_port *offload_find(struct offload *offload, const struct port *port);

/* For a mirror. Once it has switched them off, they stay so until offload_work(). */
struct mirror_cards offload_cards(struct offload *offload);

/* Afterwards no card that is on holds anything stale. Returns the milliseconds to wait. */
int offload_work(struct offload *offload);

/* The cards' part of one of the program's counters. This waits for the budget. */
uint64_t offload_count(struct offload *offload, size_t counter, uint32_t index);
uint64_t offload_count_on(struct offload *offload, struct hp_card *card, size_t counter,
			  uint32_t index);

/* For flows.h: hp_card_has_used(), of any card. */
bool offload_has_used(void *offload, const struct hp_table *table, const uint8_t *key,
		      bool recalls);

/* Bring `finished` up to date. The firmware counts verdicts itself, which spares a lookup. */
void offload_read_finished(struct offload *offload);

/* What the card would do with the packet that the port's probe has just run. */
const char *offload_judge_probe(struct offloaded_port *offloaded);
