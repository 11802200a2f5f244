/* A map whose whole contents the card must have: what it has, and what it is still to be sent. */
#pragma once

#include "records.h"

struct hp_image {
	struct hp_card_map map;
	struct hp_card_records *records;
	struct hp_dict cells; /* by key */
	struct hp_card_key *pending;
	size_t pending_count, pending_room;
	size_t wanted_count;
	bool has_news;
};

void hp_image_init(struct hp_image *image, struct hp_card_map map, struct hp_card_records *records);
void hp_image_destroy(struct hp_image *image);

/* `cell` has a word of the host's. One that is all zero means that the key must be missing. */
void hp_image_want(struct hp_image *image, const struct hp_card_key *key, struct hp_card_cell cell);

/* Want nothing but the cells of a dictionary, which has the map's keys. */
void hp_image_want_only(struct hp_image *image, const struct hp_dict *cells);

/* How many keys the card has wrong. */
size_t hp_image_stale(struct hp_image *image);

/* Send packets with those keys to the host, by one message for each. */
void hp_image_withdraw(struct hp_image *image);

/* Put one right, by at most three messages. Returns false if none was left. */
bool hp_image_mend(struct hp_image *image);
