#include "channel.h"

#include <endian.h>
#include <errno.h>
#include <string.h>
#include <sys/param.h>

/* The part of a second's messages that may be sent at once. */
#define BURST 0.1

void hp_budget_fill(struct hp_budget *budget, double now)
{
	budget->tokens += (now - budget->filled_at) * budget->limit * (1 - BURST);
	budget->tokens = MIN(budget->tokens, budget->limit * BURST);
	budget->filled_at = now;
}

bool hp_budget_has_spare(const struct hp_budget *budget)
{
	return budget->tokens >= budget->limit * BURST / 2;
}

struct hp_card_map hp_card_map_open(struct hp_channel *channel, json_t *description)
{
	json_int_t key_size, value_size, room;
	const char *symbol;
	int handle = -EINVAL;

	if (!description || json_is_null(description))
		return (struct hp_card_map){ 0 };
	if (!json_unpack(description, "{s:s, s:I, s:I, s:I}", "identifier", &symbol, "key_bytes",
			 &key_size, "value_bytes", &value_size, "entries", &room) &&
	    key_size > 0 && (size_t)key_size <= sizeof(struct hp_card_key))
		handle = channel->device->open(channel->context, symbol, key_size, value_size);
	if (handle >= 0)
		return (struct hp_card_map){ channel, handle, key_size, value_size, room };
	channel->error = handle;
	return (struct hp_card_map){ 0 };
}

static void pay(struct hp_channel *channel, int result)
{
	channel->budget->tokens--;
	channel->messages++;
	channel->error = channel->error ?: result;
}

void hp_card_map_write(const struct hp_card_map *map, const void *key, const void *value)
{
	struct hp_channel *channel = map->channel;

	pay(channel, channel->device->write(channel->context, map->handle, key, value));
}

void hp_card_map_remove(const struct hp_card_map *map, const void *key)
{
	struct hp_channel *channel = map->channel;

	pay(channel, channel->device->remove(channel->context, map->handle, key));
}

void hp_card_map_read(const struct hp_card_map *map, const void *key, void *value)
{
	struct hp_channel *channel = map->channel;

	pay(channel, channel->device->read(channel->context, map->handle, key, value));
}

struct hp_card_key hp_card_key_of(const __u64 *key, unsigned int length)
{
	struct hp_card_key cut = { 0 };

	for (unsigned int bit = 0; bit < length; bit += 32) {
		unsigned int count = MIN(length - bit, 32);

		cut.words[bit / 32] = htobe32(hp_key_bits(key, bit, count) << (32 - count));
	}
	return cut;
}

void hp_card_key_to_table(const struct hp_card_key *key, size_t words, __u64 *table_key)
{
	memset(table_key, 0, HP_MAX_KEY_BITS / 8);
	for (size_t i = 0; i < words; i++)
		table_key[i / 2] |= (__u64)be32toh(key->words[i]) << (i % 2 ? 0 : 32);
}
