/*
 * A table's entry words, translated for the card.
 *
 * The card has only the records that its own words name, under numbers of its own. A number is not
 * used again until all others have been, so a packet that holds an old word finds no record, and
 * goes to the host.
 */
#pragma once

#include "channel.h"
#include "lib/table.h"

struct hp_card_records {
	const struct hp_table *table;
	struct hp_card_map map;
	struct hp_dict by_data, by_number;
	uint32_t last_number;
};

void hp_card_records_init(struct hp_card_records *records, const struct hp_table *table,
			  struct hp_card_map map);
void hp_card_records_destroy(struct hp_card_records *records);

/* The card's word for one of the host's, with its record written; HP_ASK_HOST if that is full. */
uint32_t hp_card_word_take(struct hp_card_records *records, uint32_t host_word);
void hp_card_word_release(struct hp_card_records *records, uint32_t card_word);
bool hp_card_word_means(const struct hp_card_records *records, uint32_t card_word,
			uint32_t host_word);
