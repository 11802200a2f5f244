#include "arrays.h"

#include <bpf/bpf.h>
#include <stdlib.h>
#include <string.h>

#include "crcs.h"
#include "locked.h"
#include "store.h"

uint64_t hp_count_read(const struct hp_program *program, size_t counter, uint32_t index)
{
	const struct hp_contents *contents = &program->contents;
	const uint64_t *carried = hp_dict_find(&contents->carried[counter], &(uint64_t){ index });
	uint64_t count =
		hp_program_counter(program, contents->schema.counters[counter].symbol, index);

	if (program->count_on_cards)
		count += program->count_on_cards(program->cards, counter, index);
	return count + (carried ? *carried : 0);
}

/* Counts are kept beside the map, as nothing can add to it while packets do. */
void hp_count_carry(struct hp_program *program, size_t counter, uint32_t index, uint64_t count)
{
	const struct hp_array_schema *array = &program->contents.schema.counters[counter];
	struct hp_carried carried = { index, count };
	struct hp_changes changes = { 0 };
	struct hp_change *change;

	if (!count)
		return;
	if (array->is_sparse) {
		uint64_t *zeros = hp_alloc(libbpf_num_possible_cpus(), sizeof(*zeros));

		/* A listing goes by the map's keys. */
		bpf_map_update_elem(hp_program_map(program, array->symbol), &index, zeros,
				    BPF_NOEXIST);
		free(zeros);
	}
	change = hp_changes_add(&changes, HP_COUNT, counter, sizeof(carried));
	memcpy(change->bytes, &carried, sizeof(carried));
	hp_contents_apply(&program->contents, change);
	if (program->store)
		hp_store_append(program->store, changes.bytes, changes.size);
	free(changes.bytes);
}

void hp_count_write(struct hp_program *program, size_t counter, uint32_t index, uint64_t count)
{
	hp_count_carry(program, counter, index, count - hp_count_read(program, counter, index));
}

static void collect_from_cards(struct hp_program *program, size_t index, uint32_t element)
{
	if (program->collect_from_cards && program->contents.schema.arrays[index].card_counter >= 0)
		program->collect_from_cards(program->card_registers, index, element);
}

void hp_element_trim(const struct hp_array_schema *array, struct hp_value *value)
{
	if (array->width < 64)
		value->words[0] &= (1ULL << array->width) - 1;
}

void hp_element_read(struct hp_program *program, size_t index, uint32_t element,
		     struct hp_value *value)
{
	const struct hp_array_schema *array = &program->contents.schema.arrays[index];

	*value = (struct hp_value){ 0 };
	collect_from_cards(program, index, element);
	if (array->width <= 64 || !hp_locked_access(program, index, element, false, value))
		bpf_map_lookup_elem(hp_program_map(program, array->symbol), &element, value);
	hp_element_trim(array, value);
}

void hp_element_write(struct hp_program *program, size_t index, uint32_t element, const void *bytes)
{
	const struct hp_array_schema *array = &program->contents.schema.arrays[index];
	struct hp_value value;

	collect_from_cards(program, index, element);
	memcpy(&value, bytes, hp_element_bytes(array));
	if (!hp_locked_access(program, index, element, true, &value))
		bpf_map_update_elem(hp_program_map(program, array->symbol), &element, bytes,
				    BPF_ANY);
	if (array->crc_width)
		hp_crc_derive(program, index);
}
