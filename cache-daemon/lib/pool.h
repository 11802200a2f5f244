/*
 * Numbers that name something that programs read: a trie's node, a record, a next hop.
 *
 * A program may hold a number for a moment after it was unlinked. So a number that is given back
 * is only retired, and is not handed out again until every program then running has finished.
 */
#pragma once

#include "base.h"

/* Numbers that were never used. Pools of different sizes may share one. 0 is not a number. */
struct hp_arena {
	uint32_t next, end;
};

struct hp_pool {
	uint32_t *numbers; /* the free ones, and then the retired */
	size_t free, count, room;
};

/* The first of `size` numbers in a row, always the same size for one pool; or 0 if none is left. */
uint32_t hp_pool_take(struct hp_pool *pool, struct hp_arena *arena, uint32_t size);
void hp_pool_retire(struct hp_pool *pool, uint32_t number);
void hp_pool_clear(struct hp_pool *pool);

/* Until a program is opened there is nothing to wait for, and no need for root. */
extern bool hp_has_readers;

/* Return once all BPF programs that were running have finished. */
void hp_wait_for_readers(void);

static inline void hp_publish(uint32_t *word, uint32_t value)
{
	__atomic_store_n(word, value, __ATOMIC_RELEASE);
}
