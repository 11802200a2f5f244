/* Plays a trace and route changes to the daemon's own cache. This file is card and host. */
#include <endian.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "card/card.h"
#include "model.h"
#include "study.h"

#define FAMILIES 2
/* After this long without a packet, the daemon has nothing left to do. */
#define SETTLING_SECONDS 60

struct player {
	struct hp_model model;
	struct hp_budget budget;
	struct hp_card *card;
};

struct replay {
	struct hp_table tables[FAMILIES];
	void *memory[FAMILIES];
	struct player *players;
	size_t player_count;
	struct hp_dict block_numbers;
	double next_tick;
	uint64_t random;
};

#define for_each_player(each, replay)                 \
	for (struct player *each = (replay)->players; \
	     each < (replay)->players + (replay)->player_count; each++)

static int change_route(struct replay *replay, const struct hp_route_change *change)
{
	struct hp_table *table = &replay->tables[change->prefix.is_ipv6];
	uint16_t next_hop = htobe16(change->next_hop);

	if (!next_hop)
		return hp_table_remove(table, change->prefix.bytes, change->length);
	return hp_table_set(table, change->prefix.bytes, change->length,
			    hp_table_action(table, "via"), (uint8_t *)&next_hop);
}

static void tick_until(struct replay *replay, double time)
{
	for (int idle = 0; replay->next_tick <= time; replay->next_tick += HP_CARD_TICK_SECONDS) {
		if (++idle > SETTLING_SECONDS / HP_CARD_TICK_SECONDS)
			replay->next_tick = time;
		for_each_player(player, replay) {
			hp_budget_fill(&player->budget, replay->next_tick);
			hp_card_set_time(player->card, replay->next_tick);
			hp_card_learn(player->card);
		}
	}
}

static void follow(struct replay *replay, double time)
{
	for_each_player(player, replay) {
		hp_budget_fill(&player->budget, time);
		hp_card_follow(player->card);
	}
}

/* As the card's program does: by the shortest block that it has. */
static bool card_finishes(struct player *player, bool is_ipv6, const struct hp_card_key *blocks)
{
	const struct hp_cache *cache = &player->card->tables[is_ipv6].cache;
	struct hp_card_block *found = NULL;

	if (!player->model.maps[player->card->power.handle].count)
		return false;
	for (size_t i = 0; i < cache->length_count && !found; i++)
		found = hp_dict_find(&player->model.maps[cache->map.handle], &blocks[i]);
	return found && found->word && ++found->hits;
}

static void host_samples(struct replay *replay, struct hp_card *card, const struct hp_address *to)
{
	uint32_t words[2 + sizeof(to->bytes) / sizeof(uint32_t)] = { to->is_ipv6,
								     card->sample_period };

	/* Knuth's generator, whose high bits are the good ones. */
	replay->random = replay->random * 6364136223846793005 + 1442695040888963407;
	if (replay->random >> 32 & (card->sample_period - 1))
		return;
	memcpy(words + 2, to->bytes, sizeof(to->bytes));
	hp_card_sample(card, (struct hp_sample *)words,
		       sizeof(struct hp_sample) + (to->is_ipv6 ? 16 : 4));
}

static uint32_t play_packet(struct replay *replay, const struct hp_address *to,
			    struct hp_outcome *outcomes)
{
	const struct hp_cache *cache = &replay->players->card->tables[to->is_ipv6].cache;
	struct hp_card_key block, blocks[HP_MAX_BLOCK_LENGTHS];
	__u64 key[HP_MAX_KEY_BITS / 64];
	uint32_t word, *number;

	memcpy(&block, to->bytes, sizeof(to->bytes));
	hp_card_key_to_table(&block, cache->key_words, key);
	word = hp_cache_block_of(cache, key, &block);
	if (!word)
		return HP_UNROUTED;
	for (size_t i = 0; i < cache->length_count; i++)
		blocks[i] = hp_cache_block_key(cache, key, cache->lengths[i]);
	for_each_player(player, replay) {
		if (!card_finishes(player, to->is_ipv6, blocks))
			host_samples(replay, player->card, to);
		else if (outcomes)
			outcomes[player - replay->players].hits++;
	}
	block.words[5] = word << 1 | to->is_ipv6;
	number = hp_dict_add(&replay->block_numbers, &block);
	*number = *number ?: replay->block_numbers.count;
	return *number - 1;
}

static int open_tables(struct replay *replay, json_t *descriptions)
{
	for (int family = 0; family < FAMILIES; family++) {
		json_t *description = json_array_get(descriptions, family);
		size_t size = json_integer_value(json_object_get(description, "bytes"));

		replay->memory[family] = hp_alloc(size, 1);
		if (hp_table_init(&replay->tables[family], description, replay->memory[family],
				  size))
			return -EINVAL;
	}
	return 0;
}

static int open_cards(struct replay *replay, json_t *descriptions, double messages)
{
	json_t *description;
	size_t i;

	replay->players = hp_alloc(json_array_size(descriptions), sizeof(*replay->players));
	json_array_foreach(descriptions, i, description) {
		struct player *player = &replay->players[replay->player_count++];
		struct hp_channel channel = { &hp_model_device, &player->model,
					      .budget = &player->budget };

		player->budget = (struct hp_budget){ messages, 0, -1 };
		player->card = hp_card_open(description, replay->tables, FAMILIES, channel, 1);
		if (!player->card)
			return -EINVAL;
	}
	return 0;
}

static void close_all(struct replay *replay)
{
	for_each_player(player, replay) {
		hp_card_close(player->card);
		hp_model_clear(&player->model);
	}
	for (int family = 0; family < FAMILIES; family++) {
		hp_table_destroy(&replay->tables[family]);
		free(replay->memory[family]);
	}
	hp_dict_clear(&replay->block_numbers);
	free(replay->players);
}

int hp_study_daemon(const char *description, const struct hp_trace *trace, size_t first,
		    const struct hp_route_change *changes, size_t change_count, uint32_t *blocks,
		    struct hp_outcome *outcomes)
{
	struct replay replay = { .block_numbers = HP_DICT(6 * sizeof(uint32_t), sizeof(uint32_t)) };
	const struct hp_route_change *change = changes, *end = changes + change_count;
	json_t *json = json_loads(description, 0, NULL);
	int err = open_tables(&replay, json_object_get(json, "tables"));

	for (; !err && change < end && change->time < 0; change++)
		err = change_route(&replay, change);
	if (!err)
		err = open_cards(&replay, json_object_get(json, "cards"),
				 json_number_value(json_object_get(json, "messages")));

	for (size_t at = 0; !err && at < trace->packet_count; at++) {
		for (; !err && change < end && change->time <= trace->times[at]; change++) {
			tick_until(&replay, change->time);
			err = change_route(&replay, change);
			follow(&replay, change->time);
		}
		tick_until(&replay, trace->times[at]);
		for (size_t i = 0; at == first && i < replay.player_count; i++)
			replay.players[i].card->channel.messages = 0;
		blocks[at] = play_packet(&replay, &trace->destinations[trace->packets[at]],
					 at >= first ? outcomes : NULL);
	}
	for (size_t i = 0; !err && i < replay.player_count; i++)
		outcomes[i].messages = replay.players[i].card->channel.messages;
	close_all(&replay);
	json_decref(json);
	return err;
}
