#include "change.h"

#include <string.h>
#include <time.h>

#define STEP_NANOSECONDS 3000000

struct hp_change *hp_changes_add(struct hp_changes *changes, enum hp_change_kind kind,
				 size_t target, size_t bytes)
{
	size_t size = (sizeof(struct hp_change) + bytes + 7) / 8 * 8;
	struct hp_change *change;

	changes->bytes = hp_grow(changes->bytes, &changes->room, changes->size + size, 1);
	change = memset(changes->bytes + changes->size, 0, size);
	*change = (struct hp_change){ .size = size, .kind = kind, .target = target };
	changes->size += size;
	return change;
}

struct hp_change *hp_changes_copy(struct hp_changes *changes, const struct hp_change *change)
{
	return memcpy(hp_changes_add(changes, 0, 0, change->size - sizeof(*change)), change,
		      change->size);
}

struct hp_change *hp_changes_add_entry(struct hp_changes *changes, enum hp_change_kind kind,
				       const struct hp_schema *schema, size_t table,
				       const void *key, unsigned int action, const void *data)
{
	size_t key_size = key ? hp_key_size(&schema->tables[table]) : 0;
	size_t data_size = data ? schema->tables[table].data_bytes : 0;
	struct hp_change *change = hp_changes_add(changes, kind, table, key_size + data_size);

	change->action = action;
	if (key)
		memcpy(change->bytes, key, key_size);
	if (data)
		memcpy(change->bytes + key_size, data, data_size);
	return change;
}

static uint64_t now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * 1000000000ULL + time.tv_nsec;
}

uint64_t hp_step_deadline(void)
{
	return now() + STEP_NANOSECONDS;
}

bool hp_is_past(uint64_t deadline)
{
	return now() > deadline;
}
