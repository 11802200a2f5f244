#include "cache.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#define HALF_LIFE_SECONDS 60.0
#define GREATEST_WORTH 0x1p32
/* A candidate must beat the weakest block by this and by a sample, or noise would churn them. */
#define MARGIN 1.25
/* Sampled blocks are remembered, up to this many for each place on the card. */
#define KNOWN_PER_PLACE 4
#define LEAST_KNOWN 65536
/* A prefix with up to 2^this blocks inside has them looked up. For a wider one we scan. */
#define LISTED_BITS 8
/* After this many scans in a batch of changes, it is cheaper to check every block once. */
#define MOST_SCANS 16
/* The steps that checking blocks may take at one go, in a table with priorities. */
#define MOST_LOOKUP_STEPS (1 << 20)

struct known {
	double score;	/* while it is off the card */
	uint32_t place; /* in the heap, or 0 */
	bool is_candidate, is_suspect;
};

struct hp_block {
	struct hp_card_key key;
	double score, read_at;
	uint64_t hits; /* at that time */
	uint32_t result;
	bool was_hit; /* since hp_cache_was_hit() last said so */
};

struct hp_candidate {
	double score;
	struct hp_card_key key;
};

int hp_cache_init(struct hp_cache *cache, struct hp_card_map map, struct hp_results *results,
		  json_t *block_lengths)
{
	*cache = (struct hp_cache){
		.table = results->layout->table,
		.map = map,
		.results = results,
		.key_words = (results->layout->table->key_width + 31) / 32,
		.length_count = json_array_size(block_lengths),
		.known = HP_DICT(map.key_size, sizeof(struct known)),
		.heap = hp_alloc(1 + map.room, sizeof(struct hp_block)),
		.epoch = NAN,
	};
	if (!cache->length_count || cache->length_count > HP_MAX_BLOCK_LENGTHS ||
	    cache->key_words >= map.key_size / sizeof(uint32_t) ||
	    HP_CARD_COUNT_BYTES + results->layout->bytes > map.value_size)
		return -EINVAL;
	for (size_t i = 0; i < cache->length_count; i++)
		cache->lengths[i] = json_integer_value(json_array_get(block_lengths, i));
	return cache->lengths[cache->length_count - 1] == cache->table->key_width ? 0 : -EINVAL;
}

void hp_cache_destroy(struct hp_cache *cache)
{
	hp_dict_clear(&cache->known);
	free(cache->heap);
	free(cache->candidates);
	free(cache->suspects);
}

/* ---- Blocks */

struct hp_card_key hp_cache_block_key(const struct hp_cache *cache, const __u64 *key,
				      unsigned int length)
{
	struct hp_card_key block = hp_card_key_of(key, length);

	block.words[cache->key_words] = length;
	return block;
}

uint32_t hp_cache_block_of(const struct hp_cache *cache, const __u64 *key,
			   struct hp_card_key *block)
{
	const unsigned int *length = cache->lengths;
	uint32_t word;

	while ((word = hp_table_word(cache->table, key, *length)) == HP_MIXED)
		length++;
	*block = hp_cache_block_key(cache, key, *length);
	return word;
}

/* The host's word for a block, or HP_MIXED. */
static uint32_t host_word(const struct hp_cache *cache, const struct hp_card_key *block)
{
	__u64 key[HP_MAX_KEY_BITS / 64];

	hp_card_key_to_table(block, cache->key_words, key);
	return hp_table_word(cache->table, key, block->words[cache->key_words]);
}

static struct known *find_cached(const struct hp_cache *cache, const struct hp_card_key *block)
{
	struct known *known = hp_dict_find(&cache->known, block);

	return known && known->place ? known : NULL;
}

bool hp_cache_holds(const struct hp_cache *cache, const __u64 *key)
{
	for (size_t i = 0; i < cache->length_count; i++) {
		struct hp_card_key block = hp_cache_block_key(cache, key, cache->lengths[i]);

		if (find_cached(cache, &block))
			return true;
	}
	return false;
}

static size_t *count_of_its_length(struct hp_cache *cache, const struct hp_card_key *block)
{
	size_t level = 0;

	while (cache->lengths[level] != block->words[cache->key_words])
		level++;
	return &cache->blocks_by_length[level];
}

/* ---- The heap */

static void put(struct hp_cache *cache, size_t place, const struct hp_block *block)
{
	cache->heap[place] = *block;
	((struct known *)hp_dict_find(&cache->known, &block->key))->place = place;
}

/* Fill a hole with a block, moving others until the order is right. */
static void sift(struct hp_cache *cache, size_t hole, struct hp_block block)
{
	const struct hp_block *heap = cache->heap;

	for (; hole > 1 && block.score < heap[hole / 2].score; hole /= 2)
		put(cache, hole, &heap[hole / 2]);
	for (size_t child; (child = 2 * hole) <= cache->count; hole = child) {
		child += child < cache->count && heap[child + 1].score < heap[child].score;
		if (block.score <= heap[child].score)
			break;
		put(cache, hole, &heap[child]);
	}
	put(cache, hole, &block);
}

static void write_block(struct hp_cache *cache, struct hp_block *block, uint32_t host_word)
{
	union hp_card_value value = { 0 };

	block->result = hp_result_take(cache->results, host_word);
	block->hits = 0;
	block->read_at = cache->now;
	hp_result_copy(cache->results, block->result, value.bytes + HP_CARD_COUNT_BYTES);
	hp_card_map_write(&cache->map, &block->key, &value);
}

static void install(struct hp_cache *cache, const struct hp_candidate *candidate, uint32_t word)
{
	struct hp_block block = { .key = candidate->key, .score = candidate->score };

	write_block(cache, &block, word);
	++*count_of_its_length(cache, &block.key);
	sift(cache, ++cache->count, block);
	cache->installs++;
}

/* It keeps its score, and so comes back at once if it was only stale. */
static void evict(struct hp_cache *cache, size_t place)
{
	const struct hp_block *block = &cache->heap[place];
	struct known *known = hp_dict_find(&cache->known, &block->key);

	hp_card_map_remove(&cache->map, &block->key);
	hp_result_release(cache->results, block->result);
	--*count_of_its_length(cache, &block->key);
	known->score = block->score;
	known->place = 0;
	if (place < cache->count--)
		sift(cache, place, cache->heap[cache->count + 1]);
	cache->evictions++;
}

/* ---- Following the table */

static void suspect(struct hp_cache *cache, const struct hp_card_key *block)
{
	struct known *known = find_cached(cache, block);

	if (!known || known->is_suspect)
		return;
	known->is_suspect = true;
	cache->suspects = hp_grow(cache->suspects, &cache->suspect_room, cache->suspect_count + 1,
				  sizeof(*block));
	cache->suspects[cache->suspect_count++] = *block;
}

static void suspect_by_scanning(struct hp_cache *cache, const __u64 *prefix, unsigned int length)
{
	uint32_t mask = hp_card_key_of(&(__u64){ UINT64_MAX }, MIN(length, 32)).words[0];
	uint32_t start = hp_card_key_of(prefix, length).words[0];

	if (cache->scans++ >= MOST_SCANS)
		return;
	for (size_t place = 1; place <= cache->count; place++)
		if ((cache->heap[place].key.words[0] & mask) == start)
			suspect(cache, &cache->heap[place].key);
}

void hp_cache_suspect(struct hp_cache *cache, const __u64 *prefix, unsigned int length)
{
	for (size_t level = 0; level < cache->length_count && cache->scans <= MOST_SCANS; level++) {
		unsigned int end = cache->lengths[level], free_bits = end - MIN(length, end);

		if (!cache->blocks_by_length[level])
			continue;
		if (free_bits > LISTED_BITS) {
			suspect_by_scanning(cache, prefix, length);
			return;
		}
		for (uint32_t inner = 0; inner < 1U << free_bits; inner++) {
			struct hp_card_key block = hp_cache_block_key(cache, prefix, end);

			for (unsigned int bit = 0; bit < free_bits; bit++)
				((uint8_t *)&block)[(length + bit) / 8] |=
					(inner >> bit & 1) << (7 - (length + bit) % 8);
			suspect(cache, &block);
		}
	}
}

void hp_cache_suspect_all(struct hp_cache *cache)
{
	cache->scans = MOST_SCANS + 1;
}

static bool is_right(struct hp_cache *cache, const struct hp_block *block)
{
	uint32_t word = host_word(cache, &block->key);

	cache->checks_left--;
	return word != HP_MIXED && hp_result_is_current(cache->results, block->result, word);
}

static struct known *take_suspect(struct hp_cache *cache, size_t at)
{
	struct known *known = find_cached(cache, &cache->suspects[at]);

	known->is_suspect = false;
	cache->suspects[at] = cache->suspects[--cache->suspect_count];
	cache->wrong_count = MIN(cache->wrong_count, cache->suspect_count);
	return known;
}

size_t hp_cache_stale(struct hp_cache *cache)
{
	if (!cache->table)
		return 0;
	for (size_t place = 1; cache->scans > MOST_SCANS && place <= cache->count; place++)
		suspect(cache, &cache->heap[place].key);
	cache->scans = 0;

	cache->checks_left = SIZE_MAX;
	if (hp_table_has_priorities(cache->table))
		cache->checks_left = 1 + MOST_LOOKUP_STEPS / cache->table->structure->cost;
	while (cache->wrong_count < cache->suspect_count && cache->checks_left) {
		const struct known *known =
			find_cached(cache, &cache->suspects[cache->wrong_count]);

		if (is_right(cache, &cache->heap[known->place]))
			take_suspect(cache, cache->wrong_count);
		else
			cache->wrong_count++;
	}
	return cache->suspect_count;
}

void hp_cache_withdraw(struct hp_cache *cache)
{
	while (cache->suspect_count) {
		evict(cache, take_suspect(cache, cache->suspect_count - 1)->place);
		cache->map.channel->has_withdrawn = true;
	}
}

bool hp_cache_update_one(struct hp_cache *cache)
{
	struct hp_block *block;
	uint32_t word, old;

	if (!cache->suspect_count || !cache->checks_left)
		return false;
	block = &cache->heap[take_suspect(cache, cache->suspect_count - 1)->place];
	if (is_right(cache, block))
		return true;
	word = host_word(cache, &block->key);
	if (word == HP_MIXED) {
		evict(cache, block - cache->heap);
		return true;
	}
	old = block->result;
	write_block(cache, block, word);
	hp_result_release(cache->results, old);
	return true;
}

/* ---- Following the traffic */

/* Scores are not made to decay. New packets are made worth more, which comes to the same. */
void hp_cache_set_time(struct hp_cache *cache, double now)
{
	if (isnan(cache->epoch))
		cache->epoch = now;
	cache->now = now;
	cache->worth = exp2((now - cache->epoch) / HALF_LIFE_SECONDS);
	if (cache->worth < GREATEST_WORTH)
		return;
	hp_dict_for_each(struct known, known, &cache->known)
		known->score /= cache->worth;
	for (size_t place = 1; place <= cache->count; place++)
		cache->heap[place].score /= cache->worth;
	cache->epoch = now;
	cache->worth = 1;
}

static int by_score(const void *left, const void *right)
{
	return (*(const double *)left > *(const double *)right) -
	       (*(const double *)left < *(const double *)right);
}

/* Forget about half of the blocks that are off the card. The dictionary's order is random. */
static void forget_the_rare(struct hp_cache *cache)
{
	struct hp_dict kept = HP_DICT(cache->known.key_size, sizeof(struct known));
	double scores[255];
	size_t count = 0;

	hp_dict_for_each(struct known, known, &cache->known)
		if (!known->place && count < ARRAY_SIZE(scores))
			scores[count++] = known->score;
	qsort(scores, count, sizeof(*scores), by_score);
	hp_dict_for_each(struct known, known, &cache->known)
		if (known->place || known->is_candidate || known->score > scores[count / 2])
			*(struct known *)hp_dict_add(&kept, hp_dict_key(&cache->known, known)) =
				*known;
	hp_dict_clear(&cache->known);
	cache->known = kept;
}

static bool deserves_place(const struct hp_cache *cache, double score)
{
	return cache->count < cache->map.room ||
	       score > MARGIN * cache->heap[1].score + cache->sample_worth;
}

void hp_cache_sample(struct hp_cache *cache, const __u64 *key, uint32_t weight)
{
	struct hp_card_key block;
	struct known *known;

	if (cache->known.count - cache->count > MAX(KNOWN_PER_PLACE * cache->map.room, LEAST_KNOWN))
		forget_the_rare(cache);
	hp_cache_block_of(cache, key, &block);
	known = hp_dict_add(&cache->known, &block);
	cache->sample_worth = weight * cache->worth;
	if (known->place) {
		cache->heap[known->place].score += cache->sample_worth;
		sift(cache, known->place, cache->heap[known->place]);
		return;
	}
	known->score += cache->sample_worth;
	if (known->is_candidate || !deserves_place(cache, known->score))
		return;
	known->is_candidate = true;
	cache->candidates = hp_grow(cache->candidates, &cache->candidate_room,
				    cache->candidate_count + 1, sizeof(*cache->candidates));
	cache->candidates[cache->candidate_count++].key = block;
	cache->are_candidates_sorted = false;
}

/* The hits are taken to have come evenly since the last reading. */
static void read_hits(struct hp_cache *cache, size_t place)
{
	struct hp_block block = cache->heap[place];
	double decay = (cache->now - block.read_at) * M_LN2 / HALF_LIFE_SECONDS;
	uint64_t hits = hp_card_map_count(&cache->map, &block.key);

	block.score += (hits - block.hits) * cache->worth * (decay ? -expm1(-decay) / decay : 1);
	block.was_hit |= hits != block.hits;
	block.hits = hits;
	block.read_at = cache->now;
	sift(cache, place, block);
}

bool hp_cache_was_hit(struct hp_cache *cache, const __u64 *key, bool recalls)
{
	struct hp_card_key block = hp_cache_block_key(cache, key, cache->table->key_width);
	const struct known *known = find_cached(cache, &block);

	if (!known)
		return false;
	read_hits(cache, known->place);
	if (!cache->heap[known->place].was_hit)
		return false;
	cache->heap[known->place].was_hit = false;
	/* A suspect's place is for hp_cache_withdraw() to give up. */
	if (recalls && !known->is_suspect) {
		evict(cache, known->place);
		cache->map.channel->has_withdrawn = true;
	}
	return true;
}

static struct known *known_of(const struct hp_cache *cache, const struct hp_candidate *candidate)
{
	return hp_dict_find(&cache->known, &candidate->key);
}

static void sort_candidates(struct hp_cache *cache)
{
	for (size_t i = 0; i < cache->candidate_count; i++)
		cache->candidates[i].score = known_of(cache, &cache->candidates[i])->score;
	qsort(cache->candidates, cache->candidate_count, sizeof(*cache->candidates), by_score);
	cache->are_candidates_sorted = true;
}

bool hp_cache_improve(struct hp_cache *cache)
{
	bool is_full = cache->count == cache->map.room;
	const struct hp_candidate *best;
	uint32_t word;

	if (!cache->candidate_count)
		return false;
	if (!cache->are_candidates_sorted)
		sort_candidates(cache);
	best = &cache->candidates[cache->candidate_count - 1];
	if (!deserves_place(cache, best->score))
		return false;
	if (is_full && cache->heap[1].read_at < cache->now) {
		read_hits(cache, 1);
		return true;
	}

	cache->candidate_count--;
	known_of(cache, best)->is_candidate = false;
	word = host_word(cache, &best->key);
	hp_channel_drain(cache->map.channel);
	if (word != HP_MIXED && is_full)
		evict(cache, 1);
	if (word != HP_MIXED)
		install(cache, best, word);
	return true;
}

void hp_cache_dismiss_candidates(struct hp_cache *cache)
{
	while (cache->candidate_count)
		known_of(cache, &cache->candidates[--cache->candidate_count])->is_candidate = false;
}
