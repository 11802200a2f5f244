/*
 * What one port of a card holds of a program's tables and counters.
 *
 * A small change is made while the card is on, in two steps: first every entry that is stale is
 * withdrawn, and only then is anything new written. So no packet meets old and new together. For
 * a larger change, or one that the budget cannot pay for at once, the card is turned off, and the
 * host forwards until all is right again.
 *
 * To turn it off, a program that passes all packets up takes the place of ours. That needs RTNL,
 * which a client can wait for and Linux's changes cannot. So a program that follows Linux has a
 * guard instead: a small table that every packet must find its key in, and which is emptied.
 */
#pragma once

#include "cache.h"
#include "expansion.h"

/* How often samples are to be read, and hp_card_learn() called. */
#define HP_CARD_TICK_SECONDS 0.02

struct hp_card_table {
	struct hp_watcher watcher;
	struct hp_table *table;
	struct hp_card *card;
	enum {
		HP_ON_HOST,
		HP_HELD_FUSED,
		HP_HELD_EXACT,
		HP_HELD_TRIE,
		HP_HELD_SCREEN,
		HP_CACHED
	} how;
	struct hp_results results;
	struct hp_image fallback; /* its default action */
	struct hp_image image;
	struct hp_expansion expansion;
	size_t covers_offset; /* of a screen, in the guard's values */
	bool needs_reading;   /* the image must be worked out from the whole table */
	struct hp_cache cache;
};

/* An index gets a slot when it is first sampled, and keeps it: removing it would lose counts. */
struct hp_card_counter {
	struct hp_card_map map;
	struct hp_dict slots;
};

struct hp_card {
	struct hp_channel channel;
	struct hp_card_table *tables;
	struct hp_result_layout *layouts;
	struct hp_card_counter *counters;
	size_t table_count, counter_count;

	struct hp_image *guard; /* NULL, a table's image, or `power` */
	struct hp_image power;
	struct hp_results no_results;
	union hp_card_value covers;

	bool is_on;
	const struct hp_table *overflowing; /* a resident table that keeps the card off */
	uint64_t switches_off;
	uint32_t sample_period, samples; /* in this tick */
};

/* `description` is the manifest's member "card". It starts off. NULL on failure. */
struct hp_card *hp_card_open(json_t *description, struct hp_table *tables, size_t table_count,
			     struct hp_channel channel, uint32_t port);
void hp_card_close(struct hp_card *card);

/* Afterwards the card is off, or holds nothing stale. Fill the budget first. */
void hp_card_follow(struct hp_card *card);
void hp_card_switch_off(struct hp_card *card);

/* Whether it is on for the packets of every interface. */
bool hp_card_is_wholly_on(const struct hp_card *card);

/* A tick: its beginning, its samples, and then spending what is spare on them. */
void hp_card_set_time(struct hp_card *card, double now);
void hp_card_sample(struct hp_card *card, const struct hp_sample *sample, size_t size);
void hp_card_learn(struct hp_card *card);

/* Whether the card has what a sampled packet needed. */
bool hp_card_holds(const struct hp_card *card, const struct hp_sample *sample, size_t size);

/* hp_cache_was_hit(). If the budget cannot pay for that, a cached key is taken to be in use. */
bool hp_card_has_used(struct hp_card *card, const struct hp_table *table, const __u64 *key,
		      bool recalls);

/* It costs a message, unless the card has never counted there. */
uint64_t hp_card_count(struct hp_card *card, size_t counter, uint32_t index);

/* How many of the card's entries a change to a fused table's entry would rewrite. */
size_t hp_card_copies(const struct hp_card *card, const struct hp_table *table, const __u64 *key);
