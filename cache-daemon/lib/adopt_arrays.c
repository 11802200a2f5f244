/*
 * Carries counters, registers and meters over. Where the shape is the same, both programs use one
 * map, and so nothing is lost while both are at work.
 */
#include <bpf/bpf.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

#include "adopt.h"
#include "arrays.h"
#include "crcs.h"
#include "derive.h"
#include "meter_rates.h"

#define GONE "the kernel no longer has the old program"

struct bpf_map_info hp_map_info(int map)
{
	struct bpf_map_info info = { 0 };

	bpf_obj_get_info_by_fd(map, &info, &(uint32_t){ sizeof(info) });
	return info;
}

/* Returns whether the old map has taken the place of the new one. */
static bool share(const struct hp_program *program, const char *symbol, int old_map)
{
	int map = hp_program_map(program, symbol);
	struct bpf_map_info old = hp_map_info(old_map), own = hp_map_info(map);

	/* bpf_map__reuse_fd() would also give it the old name. */
	return old.id && old.type == own.type && old.value_size == own.value_size &&
	       old.max_entries == own.max_entries && old.map_flags == own.map_flags &&
	       dup3(old_map, map, O_CLOEXEC) >= 0;
}

static bool is_same_text(const char *a, const char *b)
{
	return a && b ? !strcmp(a, b) : a == b;
}

static int find(const struct hp_array_schema *arrays, size_t count, const char *name)
{
	return hp_names_find_whole(HP_NAMES(arrays, count), "array", name);
}

static bool has_index(const struct hp_array_schema *array, uint64_t index)
{
	return array->is_sparse || index < array->size;
}

/* ---- Registers and meters */

/* Returns whether the new array takes the element. */
static bool copy_element(struct hp_program *program, size_t index, uint32_t element,
			 const struct hp_value *value)
{
	const struct hp_array_schema *array = &program->contents.schema.arrays[index];

	if (element >= array->size || hp_value_width(value) > array->width)
		return false;
	hp_element_write(program, index, element, value);
	return true;
}

static void copy_array(struct hp_adoption *adoption, const struct hp_array_schema *old, int map,
		       size_t index)
{
	size_t lost = 0;

	for (uint32_t element = 0; element < old->size; element++) {
		struct hp_value value = { 0 };

		bpf_map_lookup_elem(map, &element, &value);
		hp_element_trim(old, &value);
		if (hp_value_width(&value))
			lost += !copy_element(adoption->program, index, element, &value);
	}
	if (lost)
		hp_adoption_lose(adoption, "%s lost %zu of its elements: they no longer fit",
				 old->name, lost);
}

/* The writes of a batch that was committed just before its daemon died. */
static void finish_fills(struct hp_adoption *adoption, size_t old_index, size_t index)
{
	const struct hp_array_schema *old = &adoption->old.contents.schema.arrays[old_index];
	const struct hp_change *change;

	for (size_t offset = 0; (change = hp_changes_next(&adoption->old.unapplied, &offset));) {
		const struct hp_fill *fill = (const void *)change->bytes;
		struct hp_value value = { 0 };

		if (change->target != old_index)
			continue;
		memcpy(&value, fill->element, hp_element_bytes(old));
		for (uint32_t i = 0; i < MIN(fill->count, old->size); i++)
			copy_element(adoption->program, index, fill->first + i, &value);
	}
}

/* Where a meter has grown, the rates that all of its elements were given are not the new ones'. */
static void adopt_rates(struct hp_adoption *adoption, const struct hp_array_schema *old,
			const struct hp_array_schema *new)
{
	const struct hp_dict *rows = &adoption->old.contents.tables[old->rates].entries;

	if (new->size == old->size) {
		hp_dict_for_each(struct hp_held, held, rows)
			hp_adoption_put(adoption, new->rates, hp_dict_key(rows, held), 0,
					held->data);
		return;
	}
	for (uint32_t index = 0; index < MIN(old->size, new->size); index++) {
		struct hp_settings settings =
			hp_meter_settings(&adoption->old.contents, old, index);

		if (settings.has_rates)
			hp_adoption_put(adoption, new->rates, &index, 0, &settings);
	}
}

static void adopt_array(struct hp_adoption *adoption, size_t old_index)
{
	const struct hp_array_schema *old = &adoption->old.contents.schema.arrays[old_index];
	const struct hp_schema *schema = &adoption->program->contents.schema;
	int index = find(schema->arrays, schema->array_count, old->name);
	int map = hp_stored_map(&adoption->old, old->symbol);

	if (old->crc_width && (index < 0 || schema->arrays[index].crc_width != old->crc_width)) {
		hp_adoption_lose(adoption,
				 "%s was not kept: the program has no such CRC of %u bits",
				 old->name, old->crc_width);
	} else if (index < 0 || !is_same_text(old->unit, schema->arrays[index].unit) ||
		   schema->arrays[index].crc_width != old->crc_width) {
		hp_adoption_lose(adoption, "%s was not kept: the program has no such %s%s",
				 old->name, old->unit ? "meter of " : "register", old->unit ?: "");
	} else {
		const struct hp_array_schema *new = &schema->arrays[index];

		if (map < 0 || hp_map_info(map).value_size != hp_element_bytes(old))
			hp_adoption_lose(adoption, "%s was not kept: " GONE, old->name);
		else if (new->width != old->width || !share(adoption->program, new->symbol, map))
			copy_array(adoption, old, map, index);
		if (map >= 0 && new->unit)
			adopt_rates(adoption, old, new);
		finish_fills(adoption, old_index, index);
	}
	close(map);
}

/*
 * Blocks of the two programs exclude each other only if they take the same lock. Sharing the locks
 * is safe even where they now guard other registers, as a packet holds at most one.
 */
static void share_locks(struct hp_adoption *adoption)
{
	int map = hp_stored_map(&adoption->old, HP_LOCKS_SECTION);

	share(adoption->program, HP_LOCKS_SECTION, map);
	close(map);
}

/* ---- Counters */

static bool loses_counts(const struct hp_adoption *adoption, size_t old_index, int map,
			 const struct hp_array_schema *new)
{
	const struct hp_dict *carried = &adoption->old.contents.carried[old_index];
	uint32_t index, *previous = NULL;
	uint64_t count;

	hp_dict_for_each(uint64_t, value, carried)
		if (!has_index(new, *(const uint64_t *)hp_dict_key(carried, value)))
			return true;
	for (; map >= 0 && !bpf_map_get_next_key(map, previous, &index); previous = &index) {
		if (has_index(new, index))
			continue;
		hp_sum_over_cpus(map, index, &count, 1);
		if (count)
			return true;
	}
	return false;
}

static struct hp_old_counter adopt_counter(struct hp_adoption *adoption, size_t old_index)
{
	const struct hp_array_schema *old = &adoption->old.contents.schema.counters[old_index],
				     *new;
	const struct hp_schema *schema = &adoption->program->contents.schema;
	int index = find(schema->counters, schema->counter_count, old->name), map;

	/* Its indexes are those that the old mirror chose. */
	if (old->role)
		return (struct hp_old_counter){ -1, -1 };
	if (index < 0 || schema->counters[index].role) {
		hp_adoption_lose(adoption, "%s was not kept: the program has no such counter",
				 old->name);
		return (struct hp_old_counter){ -1, -1 };
	}
	new = &schema->counters[index];
	map = hp_stored_map(&adoption->old, old->symbol);
	if (map < 0)
		hp_adoption_lose(adoption, "%s was not kept: " GONE, old->name);
	if (map < 0 || hp_map_info(map).value_size != sizeof(uint64_t) ||
	    share(adoption->program, new->symbol, map)) {
		close(map);
		map = -1;
	}
	if (loses_counts(adoption, old_index, map, new))
		hp_adoption_lose(adoption, "%s lost its counts from index %u on", old->name,
				 new->size);
	return (struct hp_old_counter){ index, map };
}

void hp_adopt_arrays(struct hp_adoption *adoption)
{
	const struct hp_schema *old = &adoption->old.contents.schema;

	share_locks(adoption);
	for (size_t i = 0; i < old->array_count; i++)
		adopt_array(adoption, i);
	hp_crcs_derive(adoption->program);
	adoption->counters = hp_alloc(old->counter_count, sizeof(*adoption->counters));
	for (size_t i = 0; i < old->counter_count; i++)
		adoption->counters[i] = adopt_counter(adoption, i);
}

static void carry_counter(struct hp_program *program, struct hp_old_counter old,
			  const struct hp_dict *carried)
{
	const struct hp_array_schema *new = &program->contents.schema.counters[old.counter];
	uint32_t index, *previous = NULL;
	uint64_t count;

	hp_dict_for_each(uint64_t, value, carried)
		if (has_index(new, index = *(const uint64_t *)hp_dict_key(carried, value)))
			hp_count_carry(program, old.counter, index, *value);
	for (; old.map >= 0 && !bpf_map_get_next_key(old.map, previous, &index);
	     previous = &index) {
		hp_sum_over_cpus(old.map, index, &count, 1);
		if (has_index(new, index))
			hp_count_carry(program, old.counter, index, count);
	}
}

static void carry_direct_counts(const struct hp_adoption *adoption)
{
	size_t size = hp_map_info(adoption->tables_map).value_size;
	const uint8_t *memory = mmap(NULL, size, PROT_READ, MAP_SHARED, adoption->tables_map, 0);

	if (memory == MAP_FAILED)
		return;
	for (size_t i = 0; i < adoption->counted_count; i++) {
		const struct hp_counted *counted = &adoption->counted[i];
		struct hp_counts *new =
			hp_entry_counts(adoption->program, counted->table, counted->key);
		const struct hp_held *held = hp_dict_find(
			&adoption->program->contents.tables[counted->table].entries, counted->key);
		struct hp_counts old;

		if (!new || held->sequence != counted->sequence ||
		    counted->counts_at + sizeof(old) > size)
			continue;
		memcpy(&old, memory + counted->counts_at, sizeof(old));
		__atomic_fetch_add(&new->packets, old.packets, __ATOMIC_RELAXED);
		__atomic_fetch_add(&new->bytes, old.bytes, __ATOMIC_RELAXED);
	}
	munmap((void *)memory, size);
}

void hp_adopt_counts(struct hp_adoption *adoption)
{
	const struct hp_contents *old = &adoption->old.contents;

	/* The old program may still have a packet, and its cards have given up their counts. */
	hp_wait_for_readers();
	hp_stored_catch_up(&adoption->old);
	for (size_t i = 0; i < old->schema.counter_count; i++)
		if (adoption->counters[i].counter >= 0)
			carry_counter(adoption->program, adoption->counters[i], &old->carried[i]);
	if (adoption->tables_map >= 0)
		carry_direct_counts(adoption);
}
