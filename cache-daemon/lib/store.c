#include "store.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "derive.h"
#include "notes.h"

#define VERSION 2
#define NEW_SUFFIX ".new"
#define LEAST_WASTE (1 << 20)

struct file {
	int fd;
	size_t size;
};

struct hp_store {
	char path[PATH_MAX], new_path[PATH_MAX + sizeof(NEW_SUFFIX)];
	struct file file;
	size_t rewritten_size;

	/* A rewrite, and the entry that it has reached. */
	struct file new;
	size_t table;
	const struct hp_held *held;
};

/* ---- Writing */

struct hp_store *hp_store_create(const char *path)
{
	struct hp_store *store = hp_alloc(1, sizeof(*store));

	snprintf(store->path, sizeof(store->path), "%s", path);
	snprintf(store->new_path, sizeof(store->new_path), "%s" NEW_SUFFIX, path);
	store->file.fd = store->new.fd = -1;
	return store;
}

void hp_store_close(struct hp_store *store)
{
	if (!store)
		return;
	close(store->file.fd);
	close(store->new.fd);
	free(store);
}

void hp_store_remove(const char *path)
{
	struct hp_store *store = hp_store_create(path);

	unlink(store->path);
	unlink(store->new_path);
	hp_store_close(store);
}

static int cannot_write(const struct hp_store *store)
{
	return hp_fail(EIO, "cannot write %s: %s", store->path, strerror(errno));
}

size_t hp_store_size(const struct hp_store *store)
{
	return store->file.size;
}

static void cut(struct file *file, size_t size)
{
	/* What stayed behind would be read as part of the next batch. */
	if (ftruncate(file->fd, size)) {
		close(file->fd);
		file->fd = -1;
	}
	file->size = size;
}

void hp_store_cut(struct hp_store *store, size_t size)
{
	cut(&store->file, size);
}

static int append(const struct hp_store *store, struct file *file, const void *bytes, size_t size)
{
	if (file->fd < 0)
		return hp_fail(EIO, "%s could not be written; run hairpin up again", store->path);
	for (size_t done = 0; done < size;) {
		ssize_t count = pwrite(file->fd, (const char *)bytes + done, size - done,
				       file->size + done);

		if (count < 0) {
			cannot_write(store);
			cut(file, file->size);
			return -EIO;
		}
		done += count;
	}
	file->size += size;
	return 0;
}

int hp_store_append(struct hp_store *store, const void *bytes, size_t size)
{
	return append(store, &store->file, bytes, size);
}

int hp_store_mark(struct hp_store *store, enum hp_change_kind kind)
{
	struct hp_change mark = { .size = sizeof(mark), .kind = kind };

	return hp_store_append(store, &mark, sizeof(mark));
}

bool hp_store_is_wasteful(const struct hp_store *store)
{
	return store->file.size > 2 * store->rewritten_size + LEAST_WASTE;
}

static void add_map_id(json_t *ids, const struct hp_program *program, const char *name)
{
	struct bpf_map_info info = { 0 };
	uint32_t size = sizeof(info);

	if (name && !bpf_obj_get_info_by_fd(hp_program_map(program, name), &info, &size))
		json_object_set_new(ids, name, json_integer(info.id));
}

static json_t *map_ids(const struct hp_program *program)
{
	const struct hp_schema *schema = &program->contents.schema;
	json_t *ids = json_object(), *table;
	size_t i;

	for (i = 0; i < schema->counter_count; i++)
		add_map_id(ids, program, schema->counters[i].symbol);
	for (i = 0; i < schema->array_count; i++)
		add_map_id(ids, program, schema->arrays[i].symbol);
	json_array_foreach(json_object_get(program->manifest, "lru_tables"), i, table)
		add_map_id(ids, program, json_string_value(json_object_get(table, "symbol")));
	add_map_id(ids, program, HP_TABLES_SECTION);
	add_map_id(ids, program, HP_LOCKS_SECTION);
	return ids;
}

static int start_rewrite(struct hp_store *store, const struct hp_program *program)
{
	json_t *header;
	char *text;
	int err;

	store->new.fd = open(store->new_path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
	store->new.size = store->table = 0;
	store->held = NULL;
	if (store->new.fd < 0)
		return cannot_write(store);
	header = json_pack("{s:i, s:O, s:o}", "version", VERSION, "manifest", program->manifest,
			   "maps", map_ids(program));
	text = json_dumps(header, JSON_COMPACT);
	err = append(store, &store->new, text, strlen(text)) ?: append(store, &store->new, "\n", 1);
	free(text);
	json_decref(header);
	return err;
}

/* Returns whether it got to the end of the table. */
static bool save_table(struct hp_store *store, const struct hp_program *program,
		       struct hp_changes *changes, uint64_t deadline)
{
	const struct hp_schema *schema = &program->contents.schema;
	const struct hp_table_contents *table = &program->contents.tables[store->table];

	while ((store->held = hp_dict_next(&table->entries, store->held))) {
		const uint8_t *key = hp_dict_key(&table->entries, store->held);
		json_t *note = hp_note_of(&program->contents, store->table, key);

		if (!store->held->is_declared)
			hp_changes_add_entry(changes, HP_PUT, schema, store->table, key,
					     store->held->action, store->held->data)
				->sequence = store->held->sequence;
		if (note)
			hp_changes_add_note(changes, schema, store->table, key,
					    json_string_value(note));
		hp_note_place(program, store->table, key, changes);
		if (hp_is_past(deadline))
			return false;
	}
	hp_contents_removals(&program->contents, store->table, changes);
	if (table->is_default_set)
		hp_changes_add_entry(changes, HP_SET_DEFAULT, schema, store->table, NULL,
				     table->default_entry.action, table->default_entry.data);
	return true;
}

static void save_counts(const struct hp_contents *contents, struct hp_changes *changes)
{
	for (size_t i = 0; i < contents->schema.counter_count; i++)
		hp_dict_for_each(uint64_t, count, &contents->carried[i]) {
			const uint64_t *index = hp_dict_key(&contents->carried[i], count);
			struct hp_carried carried = { *index, *count };

			memcpy(hp_changes_add(changes, HP_COUNT, i, sizeof(carried))->bytes,
			       &carried, sizeof(carried));
		}
}

static int continue_rewrite(struct hp_store *store, const struct hp_program *program,
			    uint64_t deadline)
{
	size_t tables = HP_ALL_TABLES(&program->contents.schema);
	struct hp_changes changes = { 0 };
	int err;

	while (store->table < tables && save_table(store, program, &changes, deadline))
		store->table++;
	if (store->table == tables) {
		save_counts(&program->contents, &changes);
		hp_changes_add(&changes, HP_COMMIT, 0, 0);
	}
	err = append(store, &store->new, changes.bytes, changes.size);
	free(changes.bytes);
	if (err || store->table < tables)
		return err ?: -EAGAIN;
	return rename(store->new_path, store->path) ? cannot_write(store) : 0;
}

int hp_store_rewrite(struct hp_store *store, const struct hp_program *program, uint64_t deadline)
{
	int err = store->new.fd < 0 ? start_rewrite(store, program) : 0;

	err = err ?: continue_rewrite(store, program, deadline);
	if (err == -EAGAIN)
		return err;
	if (err) {
		unlink(store->new_path);
		close(store->new.fd);
	} else {
		close(store->file.fd);
		store->file = store->new;
	}
	store->rewritten_size = store->file.size;
	store->new.fd = -1;
	return err;
}

/* ---- Reading */

static bool is_sound(const struct hp_schema *schema, const struct hp_change *change)
{
	size_t size = change->size - sizeof(*change), target = change->target;
	const struct hp_table_schema *table;

	switch (change->kind) {
	case HP_COMMIT:
	case HP_APPLIED:
	case HP_SET_COUNT:
	case HP_SET_DIRECT_COUNT:
		return true;
	case HP_COUNT:
		return target < schema->counter_count && size >= sizeof(struct hp_carried);
	case HP_FILL:
		return target < schema->array_count &&
		       size >= sizeof(struct hp_fill) + hp_element_bytes(&schema->arrays[target]);
	}
	if (target >= HP_ALL_TABLES(schema))
		return false;
	table = &schema->tables[target];
	if (table->action_count && change->action >= table->action_count)
		return false;
	switch (change->kind) {
	case HP_PUT:
		return size >= hp_key_size(table) + table->data_bytes;
	case HP_REMOVE:
	case HP_PLACE:
		return size >= hp_key_size(table);
	case HP_NOTE:
		return size > hp_key_size(table) && !change->bytes[size - 1];
	case HP_SET_DEFAULT:
		return size >= table->data_bytes;
	}
	return change->kind == HP_RESET_DEFAULT;
}

/* The size of what counts: all but a batch that lacks its mark, or a change that is cut short. */
static ssize_t committed_size(const struct hp_schema *schema, const struct hp_changes *changes)
{
	bool is_in_batch = false;
	size_t end = 0;

	for (size_t offset = 0; changes->size - offset >= sizeof(struct hp_change);) {
		const struct hp_change *change = hp_changes_next(changes, &offset);

		if (offset > changes->size)
			break;
		if (change->size < sizeof(*change) || change->size % 8 || !is_sound(schema, change))
			return -EINVAL;
		is_in_batch =
			change->kind != HP_COMMIT && (is_in_batch || change->kind < HP_COMMIT);
		if (!is_in_batch)
			end = offset;
	}
	return end;
}

static void replay(struct hp_stored *stored, const struct hp_changes *changes)
{
	const struct hp_change *change;
	bool was_committed = false;

	for (size_t offset = 0; (change = hp_changes_next(changes, &offset));) {
		/* No batch starts before the last one is applied. */
		if (change->kind == HP_APPLIED || (was_committed && change->kind < HP_COMMIT)) {
			stored->unapplied.size = 0;
			was_committed = false;
		}
		was_committed |= change->kind == HP_COMMIT;
		if (change->kind == HP_FILL)
			hp_changes_copy(&stored->unapplied, change);
		hp_contents_apply(&stored->contents, change);
	}
}

int hp_stored_catch_up(struct hp_stored *stored)
{
	struct hp_changes changes = { 0 };
	ssize_t size;

	do {
		changes.bytes = hp_grow(changes.bytes, &changes.room, changes.size + 1, 1);
		size = pread(stored->fd, changes.bytes + changes.size, changes.room - changes.size,
			     stored->offset + changes.size);
	} while (size > 0 && (changes.size += size));
	if (!size)
		size = committed_size(&stored->contents.schema, &changes);
	if (size >= 0) {
		stored->offset += changes.size = size;
		replay(stored, &changes);
	}
	free(changes.bytes);
	return size < 0 ? -EINVAL : 0;
}

static json_t *read_header(struct hp_stored *stored)
{
	FILE *file = fdopen(dup(stored->fd), "r");
	json_t *header = NULL;
	char *line = NULL;
	ssize_t length;

	if (!file)
		return NULL;
	if ((length = getline(&line, &(size_t){ 0 }, file)) > 0)
		header = json_loadb(line, stored->offset = length, 0, NULL);
	free(line);
	fclose(file);
	return header;
}

int hp_stored_read(struct hp_stored *stored, const char *path)
{
	*stored = (struct hp_stored){ .fd = open(path, O_RDONLY | O_CLOEXEC) };
	if (stored->fd < 0)
		return hp_fail(errno, "cannot read %s: %s", path, strerror(errno));
	stored->header = read_header(stored);
	if (json_integer_value(json_object_get(stored->header, "version")) != VERSION ||
	    hp_contents_init(&stored->contents, json_object_get(stored->header, "manifest")) ||
	    hp_stored_catch_up(stored))
		return hp_fail(EINVAL,
			       "this Hairpin cannot read the entries in %s; "
			       "hairpin down removes them",
			       path);
	return 0;
}

void hp_stored_free(struct hp_stored *stored)
{
	close(stored->fd);
	hp_contents_free(&stored->contents);
	json_decref(stored->header);
	free(stored->unapplied.bytes);
}

int hp_stored_map(const struct hp_stored *stored, const char *name)
{
	json_t *id = json_object_get(json_object_get(stored->header, "maps"), name);

	return id ? bpf_map_get_fd_by_id(json_integer_value(id)) : -ENOENT;
}
