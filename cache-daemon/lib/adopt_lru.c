/* Carries the LruTables of lru.p4 over. Only packets write them, so their maps are all there is. */
#include <bpf/bpf.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "adopt.h"

#define ENTRIES_A_BATCH 4096

static const char *text(const json_t *table, const char *member)
{
	return json_string_value(json_object_get(table, member)) ?: "";
}

static bool have_same(const json_t *old, const json_t *new, const char *member)
{
	return json_equal(json_object_get(old, member), json_object_get(new, member));
}

static json_t *successor(const struct hp_adoption *adoption, const json_t *old)
{
	json_t *new;
	size_t i;

	json_array_foreach(json_object_get(adoption->program->manifest, "lru_tables"), i, new)
		if (have_same(old, new, "name") && have_same(old, new, "key_width") &&
		    have_same(old, new, "width"))
			return new;
	return NULL;
}

/* Returns the number of entries, or a negative errno. */
static long copy_entries(int from, int to, const struct bpf_map_info *shape)
{
	void *keys = hp_alloc(ENTRIES_A_BATCH, shape->key_size);
	void *values = hp_alloc(ENTRIES_A_BATCH, shape->value_size);
	uint32_t bucket = 0;
	long copied = 0;
	int err = 0;

	while (!err) {
		uint32_t count = ENTRIES_A_BATCH;

		/* The last batch comes with -ENOENT. */
		err = bpf_map_lookup_batch(from, &bucket, &bucket, keys, values, &count, NULL);
		if (!err || err == -ENOENT)
			err = bpf_map_update_batch(to, keys, values, &count, NULL) ?: err;
		copied += count;
	}
	free(keys);
	free(values);
	return err == -ENOENT ? copied : err;
}

static void adopt_map(struct hp_adoption *adoption, const char *name, int old_map, int map)
{
	struct bpf_map_info old = hp_map_info(old_map), own = hp_map_info(map);
	long copied = -ENOENT;

	if (old.id && old.key_size == own.key_size && old.value_size == own.value_size) {
		if (old.max_entries == own.max_entries && dup3(old_map, map, O_CLOEXEC) >= 0)
			return;
		copied = copy_entries(old_map, map, &old);
	}
	if (copied < 0)
		hp_adoption_lose(adoption, "%s was not kept: its entries could not be read", name);
	else if (copied > own.max_entries)
		hp_adoption_lose(adoption, "%s lost some of its %ld entries: they no longer fit",
				 name, copied);
}

void hp_adopt_lru_tables(struct hp_adoption *adoption)
{
	json_t *tables = json_object_get(adoption->old.contents.schema.manifest, "lru_tables");
	json_t *old;
	size_t i;

	json_array_foreach(tables, i, old) {
		const json_t *new = successor(adoption, old);
		int old_map = hp_stored_map(&adoption->old, text(old, "symbol"));

		if (new)
			adopt_map(adoption, text(old, "name"), old_map,
				  hp_program_map(adoption->program, text(new, "symbol")));
		else
			hp_adoption_lose(adoption,
					 "%s was not kept: the program has no such LruTable",
					 text(old, "name"));
		close(old_map);
	}
}
