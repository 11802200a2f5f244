/* Changes to a program's state, checked and packed: what a batch stages, and the store keeps. */
#pragma once

#include "entry.h"

/* The store has these numbers in it. */
enum hp_change_kind {
	/* Of a table. The bytes are an entry's key, its data, or the one and then the other. */
	HP_PUT = 1,
	HP_REMOVE,
	HP_SET_DEFAULT,
	HP_RESET_DEFAULT,
	HP_NOTE,	     /* an entry's key, and text with its terminator */
	HP_SET_DIRECT_COUNT, /* an entry's key, and a struct hp_counts */
	HP_FILL,	     /* of a register or meter: a struct hp_fill */
	HP_SET_COUNT,	     /* of a counter: the same */

	/* Only in the store. */
	HP_COMMIT,  /* the changes before this are a whole batch */
	HP_APPLIED, /* and have all reached the kernel */
	HP_PLACE,   /* the entry with this key has its direct counter at `counts_at` */
	HP_COUNT,   /* a struct hp_carried */

	/* Only staged. Planning turns them into those of the first group. */
	HP_INSERT, /* a put of a key that the batch must not have put already */
	HP_EXPECT, /* a key, which the table must have by now if `action` is 1, and else must lack
		    */
	HP_CLEAR,
	HP_MULTICAST, /* a struct hp_multicast_command */
	HP_PROFILE,   /* see profiles.h */
	HP_SETTINGS,  /* see settings.h */
};

struct hp_change {
	uint16_t size; /* with its bytes; a multiple of 8 */
	uint16_t kind, target, action;
	uint32_t line;	    /* of the client's file, or 0 */
	uint32_t counts_at; /* an offset into the tables' memory */
	uint64_t sequence;  /* entries that were added earlier have lower ones */
	uint8_t bytes[];
};

struct hp_fill {
	uint32_t first, count;
	uint64_t element[];
};

/* What a counter has counted outside its present map. */
struct hp_carried {
	uint64_t index, count;
};

struct hp_changes {
	uint8_t *bytes;
	size_t size, room;
};

/* Append a change with so many zeroed bytes. The next one may move it. */
struct hp_change *hp_changes_add(struct hp_changes *changes, enum hp_change_kind kind,
				 size_t target, size_t bytes);
struct hp_change *hp_changes_copy(struct hp_changes *changes, const struct hp_change *change);

/* The same for a change of a table. A default has no key, and a removal no data. */
struct hp_change *hp_changes_add_entry(struct hp_changes *changes, enum hp_change_kind kind,
				       const struct hp_schema *schema, size_t table,
				       const void *key, unsigned int action, const void *data);

/* The change at an offset, which is then moved past it; or NULL at the end. */
static inline struct hp_change *hp_changes_next(const struct hp_changes *changes, size_t *offset)
{
	struct hp_change *change;

	if (*offset >= changes->size)
		return NULL;
	change = (struct hp_change *)(changes->bytes + *offset);
	*offset += change->size;
	return change;
}

/* Work goes in steps of a few milliseconds, so that the daemon can serve the mirror in between. */
uint64_t hp_step_deadline(void);
bool hp_is_past(uint64_t deadline);
