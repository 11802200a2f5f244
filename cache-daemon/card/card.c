#include "card.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "covers.h"

/* The most that withdrawing an entry and writing it again can cost, and a step of either. */
#define MESSAGES_PER_CHANGE 4
#define MESSAGES_PER_STEP 3

/* Samples in a tick. The period is doubled above the one, and halved below the other. */
#define MANY_SAMPLES 1024
#define FEW_SAMPLES 256
#define LONGEST_PERIOD (1 << 16)

#define for_each_table(each, card)                        \
	for (struct hp_card_table *each = (card)->tables; \
	     each != (card)->tables + (card)->table_count; each++)

/* ---- Following the tables */

static void want_entry(struct hp_card_table *held, const __u64 *key, uint32_t word)
{
	struct hp_card_key its = hp_card_key_of(key, held->table->key_width);
	struct hp_cell cell = { HP_CARD_HAS_RESULT, held->how == HP_HELD_SCREEN ? HP_MIXED : word };

	hp_image_want(&held->image, &its, word ? cell : (struct hp_cell){ 0 });
}

static void want_match(void *context, const struct hp_match *match, uint32_t word)
{
	struct hp_card_table *held = context;

	if (match->length == held->table->key_width)
		want_entry(held, match->key, word);
}

/* Those of its results that may hold a default action, and if `also_hits` all others. */
static void suspect_results(struct hp_card_table *held, bool also_hits)
{
	held->fallback.suspects_all = true;
	held->image.suspects_all |= also_hits;
	hp_cache_suspect_all(&held->cache);
}

static void table_changed(struct hp_watcher *watcher, const __u64 *prefix, unsigned int length)
{
	struct hp_card_table *held = (struct hp_card_table *)watcher;
	bool is_one_key = prefix && length == held->table->key_width;

	for_each_table(other, held->card)
		if (other->results.carriers.count &&
		    (is_one_key ? hp_results_carrying(&other->results, held->table, prefix) > 0 :
				  hp_result_has_follower(other->results.layout, held->table)))
			suspect_results(other, true);

	if (!prefix)
		suspect_results(held, false);
	else if (held->how == HP_CACHED)
		hp_cache_suspect(&held->cache, prefix, length);
	else if (is_one_key && (held->how == HP_HELD_EXACT || held->how == HP_HELD_SCREEN))
		want_entry(held, prefix, hp_table_word(held->table, prefix, length));
	else
		held->needs_reading = held->image.map.channel;
}

/* Every entry of the guard has them, so the card goes off if they change. */
static void update_covers(struct hp_card_table *held)
{
	uint8_t *place = held->card->covers.bytes + held->covers_offset;
	struct hp_card_cover covers[HP_CARD_COVERS];

	hp_covers_of(held->table, covers);
	if (memcmp(place, covers, sizeof(covers)))
		hp_card_switch_off(held->card);
	memcpy(place, covers, sizeof(covers));
}

static void read_table(struct hp_card_table *held)
{
	held->needs_reading = false;
	if (held->how == HP_HELD_TRIE) {
		hp_expansion_update(&held->expansion, held->table, &held->image);
		return;
	}
	hp_image_want_only(&held->image, &HP_DICT(1, 1));
	hp_table_each(held->table, want_match, held);
	if (held->how == HP_HELD_SCREEN)
		update_covers(held);
}

static size_t count_stale(struct hp_card *card)
{
	size_t count = 0;

	card->overflowing = NULL;
	for_each_table(held, card)
		if (held->needs_reading)
			read_table(held);
	for_each_table(held, card) {
		struct hp_image *image = &held->image;

		count += hp_image_stale(&held->fallback) + hp_image_stale(image) +
			 hp_cache_stale(&held->cache);
		if (!image->map.channel)
			continue;
		if (image->wanted_count + HP_CARD_SMALL_CHANGE > image->map.room)
			card->overflowing = held->table;
		/* To withdraw a key that is missing takes a place. */
		if (!image->may_lack && image->written_count + image->stale_count > image->map.room)
			hp_card_switch_off(card);
	}
	return count;
}

static bool can_pay(const struct hp_card *card, size_t messages)
{
	return !card->channel.error &&
	       hp_budget_can_pay(card->channel.budget, messages,
				 card->guard ? card->guard->written_count : 0);
}

static void set_running(struct hp_card *card, bool is_running)
{
	struct hp_channel *channel = &card->channel;

	if (channel->device->set_running && !channel->error)
		channel->error = channel->device->set_running(channel->context, is_running);
}

/* It never waits for the budget, which may be left in debt. */
void hp_card_switch_off(struct hp_card *card)
{
	if (!card->is_on)
		return;
	card->is_on = false;
	card->switches_off++;
	card->channel.has_withdrawn = true;
	if (card->guard)
		hp_image_empty(card->guard);
	else
		set_running(card, false);
}

static void withdraw(struct hp_card *card)
{
	for_each_table(held, card) {
		hp_cache_withdraw(&held->cache);
		hp_image_withdraw(&held->fallback);
		hp_image_withdraw(&held->image);
	}
}

static bool may_write(struct hp_card *card)
{
	if (!can_pay(card, MESSAGES_PER_STEP))
		return false;
	hp_channel_drain(&card->channel);
	return true;
}

/* These two return whether nothing is left to do. */
static bool update_image(struct hp_card *card, struct hp_image *image)
{
	while (image->pending_count && may_write(card))
		hp_image_update_one(image);
	return !image->pending_count;
}

static bool update_all_but_guard(struct hp_card *card)
{
	bool is_done = true;

	for_each_table(held, card) {
		while (held->cache.suspect_count && may_write(card) &&
		       hp_cache_update_one(&held->cache))
			;
		is_done &= !held->cache.suspect_count;
		is_done &= update_image(card, &held->fallback);
		is_done &= &held->image == card->guard || update_image(card, &held->image);
	}
	return is_done;
}

void hp_card_follow(struct hp_card *card)
{
	size_t stale = count_stale(card);

	if (card->overflowing || stale > HP_CARD_SMALL_CHANGE ||
	    (stale && !can_pay(card, stale * MESSAGES_PER_CHANGE + MESSAGES_PER_STEP)))
		hp_card_switch_off(card);
	if (card->overflowing)
		return;
	if (stale && card->is_on)
		withdraw(card);
	if (!card->is_on && update_all_but_guard(card)) {
		card->is_on = true;
		if (!card->guard)
			set_running(card, true);
	}
	if (card->is_on && (!card->guard || update_image(card, card->guard)))
		update_all_but_guard(card);
}

bool hp_card_is_wholly_on(const struct hp_card *card)
{
	return card->is_on && !(card->guard && card->guard->pending_count);
}

size_t hp_card_copies(const struct hp_card *card, const struct hp_table *table, const __u64 *key)
{
	size_t count = 0;

	for_each_table(held, card)
		if (held->results.carriers.count)
			count += hp_results_carrying(&held->results, table, key);
	return count;
}

/* ---- Following the traffic */

void hp_card_set_time(struct hp_card *card, double now)
{
	for_each_table(held, card)
		if (held->how == HP_CACHED)
			hp_cache_set_time(&held->cache, now);
}

/* The cache that a sample is for, if any, and its key. */
static struct hp_cache *sampled_cache(const struct hp_card *card, const struct hp_sample *sample,
				      size_t size, __u64 *key)
{
	struct hp_card_key words = { 0 };
	struct hp_cache *cache;

	if (sample->number >= card->table_count || card->tables[sample->number].how != HP_CACHED)
		return NULL;
	cache = &card->tables[sample->number].cache;
	if (size != sizeof(*sample) + cache->key_words * sizeof(*sample->key))
		return NULL;
	memcpy(&words, sample->key, size - sizeof(*sample));
	hp_card_key_to_table(&words, cache->key_words, key);
	return cache;
}

static struct hp_card_counter *sampled_counter(const struct hp_card *card,
					       const struct hp_sample *sample)
{
	size_t number = sample->number - card->table_count;

	return number < card->counter_count ? &card->counters[number] : NULL;
}

void hp_card_sample(struct hp_card *card, const struct hp_sample *sample, size_t size)
{
	__u64 key[HP_MAX_KEY_BITS / 64];
	struct hp_cache *cache = sampled_cache(card, sample, size, key);
	struct hp_card_counter *counter = sampled_counter(card, sample);

	card->samples++;
	if (cache)
		hp_cache_sample(cache, key, sample->weight);
	if (counter && counter->slots.count < counter->map.room && card->is_on &&
	    !hp_dict_find(&counter->slots, sample->key) &&
	    hp_budget_has_spare(card->channel.budget)) {
		hp_dict_add(&counter->slots, sample->key);
		hp_card_map_write(&counter->map, &(struct hp_card_key){ { *sample->key } },
				  &(union hp_card_value){ 0 });
	}
}

void hp_card_learn(struct hp_card *card)
{
	bool is_improving = true;

	/* Nothing new may be added while anything is stale. */
	hp_card_follow(card);
	while (is_improving && card->is_on && !card->channel.error) {
		is_improving = false;
		for_each_table(held, card)
			if (hp_budget_has_spare(card->channel.budget))
				is_improving |= hp_cache_improve(&held->cache);
	}
	for_each_table(held, card)
		hp_cache_dismiss_candidates(&held->cache);

	if (card->samples > MANY_SAMPLES && card->sample_period < LONGEST_PERIOD)
		card->sample_period *= 2;
	else if (card->samples < FEW_SAMPLES && card->sample_period > 1)
		card->sample_period /= 2;
	card->samples = 0;
}

bool hp_card_holds(const struct hp_card *card, const struct hp_sample *sample, size_t size)
{
	__u64 key[HP_MAX_KEY_BITS / 64];
	const struct hp_cache *cache = sampled_cache(card, sample, size, key);
	const struct hp_card_counter *counter = sampled_counter(card, sample);

	if (cache)
		return hp_cache_holds(cache, key);
	return !counter || hp_dict_find(&counter->slots, sample->key);
}

bool hp_card_has_used(struct hp_card *card, const struct hp_table *table, const __u64 *key,
		      bool recalls)
{
	for_each_table(held, card)
		if (held->table == table && held->how == HP_CACHED)
			return can_pay(card, MESSAGES_PER_STEP) ?
				       hp_cache_was_hit(&held->cache, key, recalls) :
				       hp_cache_holds(&held->cache, key);
	return false;
}

uint64_t hp_card_count(struct hp_card *card, size_t counter, uint32_t index)
{
	if (counter >= card->counter_count || !hp_dict_find(&card->counters[counter].slots, &index))
		return 0;
	return hp_card_map_count(&card->counters[counter].map, &(struct hp_card_key){ { index } });
}

/* ---- Opening and closing */

static struct hp_card_map open_map(struct hp_card *card, json_t *description, const char *member)
{
	return hp_card_map_open(&card->channel, json_object_get(description, member));
}

static int open_table(struct hp_card *card, struct hp_card_table *held, json_t *description)
{
	static const char *const structures[] = {
		[HP_HELD_FUSED] = "fused",   [HP_HELD_EXACT] = "exact", [HP_HELD_TRIE] = "trie",
		[HP_HELD_SCREEN] = "screen", [HP_CACHED] = "cache",
	};
	const char *structure = json_string_value(json_object_get(description, "structure"));
	const struct hp_result_layout *layout = &card->layouts[held - card->tables];
	struct hp_card_map index = open_map(card, description, "index");

	for (size_t how = HP_HELD_FUSED; structure && how < ARRAY_SIZE(structures); how++)
		if (!strcmp(structure, structures[how]))
			held->how = how;
	if (held->how == HP_ON_HOST)
		return json_is_object(description) ? -EINVAL : 0;
	hp_table_watch(held->table, &held->watcher, table_changed);
	hp_results_init(&held->results, layout, open_map(card, description, "records"));
	hp_image_init(&held->fallback, open_map(card, description, "default"), &held->results);
	held->fallback.may_lack = true;
	if (held->fallback.map.channel)
		hp_image_want(&held->fallback, &(struct hp_card_key){ 0 },
			      (struct hp_cell){ HP_CARD_HAS_RESULT, 0 });
	if (held->how == HP_CACHED)
		return hp_cache_init(&held->cache, index, &held->results,
				     json_object_get(description, "block_lengths"));

	hp_image_init(&held->image, index, &held->results);
	held->image.is_trie = held->how == HP_HELD_TRIE;
	held->image.may_lack = held->how == HP_HELD_EXACT && !layout->finishes_misses;
	held->needs_reading = index.channel;
	held->covers_offset = json_integer_value(json_object_get(description, "covers_offset"));
	if (held->covers_offset + HP_CARD_COVERS * sizeof(struct hp_card_cover) >
	    HP_CARD_VALUE_BYTES)
		return -EINVAL;
	return layout->bytes + (held->image.is_trie ? sizeof(uint32_t) : 0) > HP_CARD_VALUE_BYTES ?
		       -EINVAL :
		       0;
}

static int open_guard(struct hp_card *card, json_t *description)
{
	json_t *number = json_object_get(description, "guard");
	struct hp_card_map power = open_map(card, description, "switch");

	if (power.channel) {
		card->guard = &card->power;
		hp_results_init(&card->no_results, card->layouts, (struct hp_card_map){ 0 });
		hp_image_init(card->guard, power, &card->no_results);
		hp_image_want(card->guard, &(struct hp_card_key){ 0 },
			      (struct hp_cell){ HP_CARD_HAS_RESULT, HP_MIXED });
	} else if (json_is_integer(number)) {
		if ((size_t)json_integer_value(number) >= card->table_count)
			return -EINVAL;
		card->guard = &card->tables[json_integer_value(number)].image;
	}
	if (card->guard)
		card->guard->blank = &card->covers;
	return 0;
}

struct hp_card *hp_card_open(json_t *description, struct hp_table *tables, size_t table_count,
			     struct hp_channel channel, uint32_t port)
{
	json_t *held_tables = json_object_get(description, "tables");
	json_t *counters = json_object_get(description, "counters");
	struct hp_card *card = hp_alloc(1, sizeof(*card));
	int err;

	*card = (struct hp_card){
		.channel = channel,
		.tables = hp_alloc(table_count, sizeof(*card->tables)),
		.layouts = hp_alloc(table_count + 1, sizeof(*card->layouts)),
		.table_count = table_count,
		.counters = hp_alloc(json_array_size(counters), sizeof(*card->counters)),
		.counter_count = json_array_size(counters),
		.sample_period = 1,
	};
	err = held_tables ? hp_result_layouts_init(card->layouts, held_tables, tables, table_count,
						   port) :
			    -EINVAL;
	for (size_t i = 0; i < table_count && !err; i++) {
		card->tables[i] = (struct hp_card_table){ .table = &tables[i], .card = card };
		err = open_table(card, &card->tables[i], json_array_get(held_tables, i));
	}
	err = err ?: open_guard(card, description);
	for (size_t i = 0; i < card->counter_count; i++)
		card->counters[i] = (struct hp_card_counter){
			hp_card_map_open(&card->channel, json_array_get(counters, i)),
			HP_DICT(sizeof(uint32_t), 1),
		};
	if (!err && !card->channel.error)
		return card;
	hp_fail(EINVAL, "the manifest does not describe this program's maps on the card");
	hp_card_close(card);
	return NULL;
}

void hp_card_close(struct hp_card *card)
{
	if (!card)
		return;
	for_each_table(held, card) {
		if (held->how != HP_ON_HOST)
			hp_table_unwatch(held->table, &held->watcher);
		hp_cache_destroy(&held->cache);
		hp_dict_clear(&held->expansion.nodes);
		hp_image_destroy(&held->image);
		hp_image_destroy(&held->fallback);
		hp_results_destroy(&held->results);
		hp_result_layout_destroy(&card->layouts[held - card->tables]);
	}
	hp_image_destroy(&card->power);
	for (size_t i = 0; i < card->counter_count; i++)
		hp_dict_clear(&card->counters[i].slots);
	free(card->tables);
	free(card->layouts);
	free(card->counters);
	free(card);
}
