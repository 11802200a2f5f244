#include "commit.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "arrays.h"
#include "derive.h"
#include "notes.h"
#include "plan.h"
#include "store.h"

#define STORED_AT_ONCE (1 << 20)

/* Each returns 0 once it is over, or -EAGAIN. */
typedef int phase(struct hp_commit *commit, uint64_t deadline);

struct hp_commit {
	struct hp_program *program;
	char *source;
	struct hp_changes staged;
	struct hp_plan plan;
	size_t phase, offset;
	size_t stored_before;

	/* The inverse of each change that has been applied, and where each starts. */
	struct hp_changes inverses;
	size_t *starts, start_count, start_room;
};

static int plan(struct hp_commit *commit, uint64_t deadline)
{
	const struct hp_change *change;

	while ((change = hp_changes_next(&commit->staged, &commit->offset))) {
		if (hp_plan_add(&commit->plan, change))
			return hp_fail_at(commit->source, change->line);
		if (hp_is_past(deadline))
			return -EAGAIN;
	}
	return 0;
}

static int write_ahead(struct hp_commit *commit, HP_UNUSED uint64_t deadline)
{
	const struct hp_changes *changes = &commit->plan.changes;
	size_t size = MIN(changes->size - commit->offset, STORED_AT_ONCE);
	struct hp_store *store = commit->program->store;

	if (!store || !changes->size)
		return 0;
	if (!commit->offset)
		commit->stored_before = hp_store_size(store);
	if (hp_store_append(store, changes->bytes + commit->offset, size) ||
	    ((commit->offset += size) == changes->size && hp_store_mark(store, HP_COMMIT))) {
		hp_store_cut(store, commit->stored_before);
		return -EIO;
	}
	return commit->offset < changes->size ? -EAGAIN : 0;
}

static void add_inverse(struct hp_commit *commit)
{
	commit->starts = hp_grow(commit->starts, &commit->start_room, commit->start_count + 1,
				 sizeof(*commit->starts));
	commit->starts[commit->start_count++] = commit->inverses.size;
}

/* Of a note or an entry. A direct count has none: packets have gone on from the new one. */
static void note_inverses(struct hp_commit *commit, const struct hp_change *change)
{
	const struct hp_contents *contents = &commit->program->contents;
	const struct hp_table_contents *table = &contents->tables[change->target];
	const struct hp_held *held;

	if (change->kind == HP_NOTE ||
	    (change->kind == HP_REMOVE && hp_note_of(contents, change->target, change->bytes))) {
		add_inverse(commit);
		hp_changes_add_note(
			&commit->inverses, &contents->schema, change->target, change->bytes,
			json_string_value(hp_note_of(contents, change->target, change->bytes)));
	}
	if (change->kind > HP_RESET_DEFAULT)
		return;
	add_inverse(commit);
	if (change->kind == HP_SET_DEFAULT || change->kind == HP_RESET_DEFAULT)
		hp_changes_add_entry(&commit->inverses,
				     table->is_default_set ? HP_SET_DEFAULT : HP_RESET_DEFAULT,
				     &contents->schema, change->target, NULL,
				     table->default_entry.action, table->default_entry.data);
	else if ((held = hp_dict_find(&table->entries, change->bytes)))
		hp_changes_add_entry(&commit->inverses, HP_PUT, &contents->schema, change->target,
				     change->bytes, held->action, held->data)
			->sequence = held->sequence;
	else
		hp_changes_add_entry(&commit->inverses, HP_REMOVE, &contents->schema,
				     change->target, change->bytes, 0, NULL);
}

/* A structure has room for all that a plan allows, but the kernel can refuse a map of p4c's. */
static int undo(struct hp_commit *commit, uint32_t line)
{
	char *reason = strdup(hp_error());

	if (commit->program->store)
		hp_store_cut(commit->program->store, commit->stored_before);
	while (commit->start_count)
		hp_derive(commit->program,
			  (void *)(commit->inverses.bytes + commit->starts[--commit->start_count]));
	hp_fail(EIO, "%s", reason ?: "");
	free(reason);
	return hp_fail_at(commit->source, line);
}

static int tune(struct hp_program *program, bool expects_changes, uint64_t deadline)
{
	for (size_t i = 0; i < program->table_count; i++)
		while (hp_table_tune(&program->tables[i], expects_changes))
			if (hp_is_past(deadline))
				return -EAGAIN;
	return 0;
}

static bool is_of_array(const struct hp_change *change)
{
	return change->kind == HP_FILL || change->kind == HP_SET_COUNT;
}

static int change_tables(struct hp_commit *commit, uint64_t deadline)
{
	struct hp_program *program = commit->program;
	struct hp_changes places = { 0 };
	const struct hp_change *change;
	int err = tune(program, true, deadline);

	while (!err && (change = hp_changes_next(&commit->plan.changes, &commit->offset))) {
		size_t applied = commit->start_count;

		if (is_of_array(change))
			continue;
		note_inverses(commit, change);
		if (hp_derive(program, change)) {
			free(places.bytes);
			commit->start_count = applied;
			return undo(commit, change->line);
		}
		if (change->kind == HP_PUT && program->store)
			hp_note_place(program, change->target, change->bytes, &places);
		err = hp_is_past(deadline) ? -EAGAIN : 0;
	}
	/* The batch is committed, and stands even if there is no room for these. */
	if (places.size)
		hp_store_append(program->store, places.bytes, places.size);
	free(places.bytes);
	return err;
}

/* After the tables, as packets build on a register's value, and so it cannot be taken back. */
static int fill_arrays(struct hp_commit *commit, uint64_t deadline)
{
	size_t next = commit->offset;
	struct hp_change *change;

	for (; (change = hp_changes_next(&commit->plan.changes, &next)); commit->offset = next) {
		struct hp_fill *fill = (void *)change->bytes;

		for (; is_of_array(change) && fill->count; fill->first++, fill->count--) {
			if (hp_is_past(deadline))
				return -EAGAIN;
			if (change->kind == HP_FILL)
				hp_element_write(commit->program, change->target, fill->first,
						 fill->element);
			else
				hp_count_write(commit->program, change->target, fill->first,
					       *fill->element);
		}
	}
	if (commit->program->store)
		hp_store_mark(commit->program->store, HP_APPLIED);
	return 0;
}

static int settle(struct hp_commit *commit, uint64_t deadline)
{
	return tune(commit->program, false, deadline);
}

static int compact(struct hp_commit *commit, uint64_t deadline)
{
	struct hp_store *store = commit->program->store;

	/* If it fails, the store is whole, and only longer than it need be. */
	if (store && hp_store_is_wasteful(store) &&
	    hp_store_rewrite(store, commit->program, deadline) == -EAGAIN)
		return -EAGAIN;
	return 0;
}

int hp_commit_step(struct hp_commit *commit)
{
	static phase *const phases[] = { plan,	      write_ahead, change_tables,
					 fill_arrays, settle,	   compact };
	uint64_t deadline = hp_step_deadline();

	for (; commit->phase < ARRAY_SIZE(phases); commit->phase++, commit->offset = 0) {
		int err = phases[commit->phase](commit, deadline);

		if (err)
			return err;
	}
	return 0;
}

struct hp_commit *hp_commit_start(struct hp_program *program, struct hp_changes staged,
				  char *source)
{
	struct hp_commit *commit = hp_alloc(1, sizeof(*commit));

	*commit = (struct hp_commit){ .program = program, .source = source, .staged = staged };
	hp_plan_init(&commit->plan, &program->contents);
	return commit;
}

void hp_commit_free(struct hp_commit *commit)
{
	if (!commit)
		return;
	hp_plan_free(&commit->plan);
	free(commit->staged.bytes);
	free(commit->inverses.bytes);
	free(commit->starts);
	free(commit->source);
	free(commit);
}
