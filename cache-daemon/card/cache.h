/*
 * The popular part of a table, kept on a card.
 *
 * The unit is a block: all keys that share a prefix of one of a few fixed lengths. A key is cached
 * by its shortest block to which the table gives a single answer, so no longer prefix is hidden.
 * In a table with priorities, each key is a block.
 *
 * A block's score is its packets, each counted less the older it is. Off the card they are known
 * from the host's samples, and on it from a hit counter. Reading one costs a message, so the
 * scores of cached blocks are lower bounds, and only the lowest is ever brought up to date: just
 * before it would be evicted. A hot block is read once in several half-lives.
 */
#pragma once

#include "results.h"

#define HP_MAX_BLOCK_LENGTHS 3

struct hp_cache {
	const struct hp_table *table;
	struct hp_card_map map;
	struct hp_results *results;
	size_t key_words; /* without the block's length, which follows them */
	unsigned int lengths[HP_MAX_BLOCK_LENGTHS];
	size_t length_count, blocks_by_length[HP_MAX_BLOCK_LENGTHS];

	struct hp_dict known;  /* blocks on the card, and those that were sampled */
	struct hp_block *heap; /* those on the card, from index 1, the lowest score first */
	size_t count;
	double now, epoch, worth; /* of a packet now, if one at the epoch is worth 1 */
	double sample_worth;

	struct hp_candidate *candidates; /* sampled since the last round of admissions */
	size_t candidate_count, candidate_room;
	bool are_candidates_sorted;

	struct hp_card_key *suspects; /* blocks whose answer may have changed */
	size_t suspect_count, suspect_room;
	size_t wrong_count; /* the first so many have been checked */
	size_t checks_left;
	unsigned int scans;

	uint64_t installs, evictions;
};

int hp_cache_init(struct hp_cache *cache, struct hp_card_map map, struct hp_results *results,
		  json_t *block_lengths);
void hp_cache_destroy(struct hp_cache *cache);

struct hp_card_key hp_cache_block_key(const struct hp_cache *cache, const __u64 *key,
				      unsigned int length);

/* The block that a key would be cached by, and the host's word for it. */
uint32_t hp_cache_block_of(const struct hp_cache *cache, const __u64 *key,
			   struct hp_card_key *block);
bool hp_cache_holds(const struct hp_cache *cache, const __u64 *key);

/* ---- Following the table */

void hp_cache_suspect(struct hp_cache *cache, const __u64 *prefix, unsigned int length);
void hp_cache_suspect_all(struct hp_cache *cache);

/* How many blocks the card may have wrong. Its work is bounded, so a later call may find fewer. */
size_t hp_cache_stale(struct hp_cache *cache);

/* Remove them all, by at most two messages for each. */
void hp_cache_withdraw(struct hp_cache *cache);

/* While the card is off: put one right, by at most three. False if none can be for now. */
bool hp_cache_update_one(struct hp_cache *cache);

/* ---- Following the traffic */

void hp_cache_set_time(struct hp_cache *cache, double now);
void hp_cache_sample(struct hp_cache *cache, const __u64 *key, uint32_t weight);

/*
 * Whether a cached key has had hits since the last call, for a message. If so, `recalls` evicts it,
 * for at most two more. It keeps its score, and comes back once the host has sampled it.
 */
bool hp_cache_was_hit(struct hp_cache *cache, const __u64 *key, bool recalls);

/* A step towards caching the best candidate, of up to four messages. False if none is worth it. */
bool hp_cache_improve(struct hp_cache *cache);
void hp_cache_dismiss_candidates(struct hp_cache *cache);
