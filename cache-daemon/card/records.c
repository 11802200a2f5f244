#include "records.h"

#include <string.h>

struct use {
	uint32_t number, words;
};

void hp_card_records_init(struct hp_card_records *records, const struct hp_table *table,
			  struct hp_card_map map)
{
	*records = (struct hp_card_records){
		.table = table,
		.map = map,
		.by_data = HP_DICT(map.value_size, sizeof(struct use)),
		.by_number = HP_DICT(sizeof(uint32_t), map.value_size),
	};
}

void hp_card_records_destroy(struct hp_card_records *records)
{
	hp_dict_clear(&records->by_data);
	hp_dict_clear(&records->by_number);
}

/* An action whose data is too long for the card hands over before it looks for its record. */
static bool names_record(const struct hp_card_records *records, uint32_t word)
{
	const struct hp_action *action = hp_word_action(records->table, word);

	return action && !action->is_inline && (size_t)action->bits <= 8 * records->map.value_size;
}

static uint32_t with_number(const struct hp_card_records *records, uint32_t word, uint32_t number)
{
	unsigned int bits = records->table->action_bits;

	return number << bits | (word & ((1U << bits) - 1));
}

static uint32_t unused_number(struct hp_card_records *records)
{
	do
		records->last_number =
			(records->last_number + 1) & (INT32_MAX >> records->table->action_bits);
	while (hp_dict_find(&records->by_number, &records->last_number));
	return records->last_number;
}

uint32_t hp_card_word_take(struct hp_card_records *records, uint32_t host_word)
{
	const uint8_t *data;
	struct use *use;

	if (!names_record(records, host_word))
		return host_word;
	data = hp_word_record(records->table, host_word);
	use = hp_dict_find(&records->by_data, data);
	if (!use) {
		if (records->by_data.count == records->map.room)
			return HP_ASK_HOST;
		use = hp_dict_add(&records->by_data, data);
		use->number = unused_number(records);
		memcpy(hp_dict_add(&records->by_number, &use->number), data,
		       records->map.value_size);
		hp_card_map_write(&records->map, &use->number, data);
	}
	use->words++;
	return with_number(records, host_word, use->number);
}

void hp_card_word_release(struct hp_card_records *records, uint32_t card_word)
{
	uint32_t number = card_word >> records->table->action_bits;
	struct use *use;
	uint8_t *data;

	if (!names_record(records, card_word))
		return;
	data = hp_dict_find(&records->by_number, &number);
	use = hp_dict_find(&records->by_data, data);
	if (--use->words)
		return;
	hp_card_map_remove(&records->map, &number);
	hp_dict_remove(&records->by_data, use);
	hp_dict_remove(&records->by_number, data);
}

bool hp_card_word_means(const struct hp_card_records *records, uint32_t card_word,
			uint32_t host_word)
{
	const struct use *use;

	if (!names_record(records, host_word))
		return card_word == host_word;
	use = hp_dict_find(&records->by_data, hp_word_record(records->table, host_word));
	return use && card_word == with_number(records, host_word, use->number);
}
