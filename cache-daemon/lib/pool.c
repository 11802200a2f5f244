#include "pool.h"

#include <stdlib.h>

/* A wait takes some milliseconds, so it must win back many numbers. */
#define WORTH_A_WAIT 1024

uint32_t hp_pool_take(struct hp_pool *pool, struct hp_arena *arena, uint32_t size)
{
	bool has_unused = arena->end - arena->next >= size;
	uint32_t number;

	if (!pool->free && pool->count >= (has_unused ? WORTH_A_WAIT : 1)) {
		hp_wait_for_readers();
		pool->free = pool->count;
	}
	if (pool->free) {
		number = pool->numbers[--pool->free];
		pool->numbers[pool->free] = pool->numbers[--pool->count];
		return number;
	}
	if (!has_unused)
		return 0;
	arena->next += size;
	return arena->next - size;
}

void hp_pool_retire(struct hp_pool *pool, uint32_t number)
{
	pool->numbers = hp_grow(pool->numbers, &pool->room, pool->count + 1, sizeof(number));
	pool->numbers[pool->count++] = number;
}

void hp_pool_clear(struct hp_pool *pool)
{
	free(pool->numbers);
	*pool = (struct hp_pool){ 0 };
}
