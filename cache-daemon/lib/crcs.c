#include "crcs.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <string.h>

#include "pool.h"

#define for_each_crc(array, schema)                                      \
	for (size_t array = (schema)->array_count - (schema)->crc_count; \
	     array < (schema)->array_count; array++)

/* Those of crc16 and crc32, with which BMv2 also starts. */
static const struct hp_crc_parameters first16 = { 0x8005, 0, 0, true, true, true };
static const struct hp_crc_parameters first32 = { 0x04c11db7, ~0U, ~0U, true, true, true };

int hp_crc_find(const struct hp_schema *schema, json_t *name)
{
	size_t first = schema->array_count - schema->crc_count;
	int found = hp_names_find(HP_NAMES(schema->arrays + first, schema->crc_count), "custom CRC",
				  json_string_value(name));

	return found < 0 ? found : found + (int)first;
}

int hp_crc_read(const struct hp_array_schema *crc, json_t *change, struct hp_value *element)
{
	uint32_t ones = UINT32_MAX >> (32 - crc->crc_width), data, remainder;
	struct hp_crc_parameters given = { .is_set = true };
	json_t *width = json_array_get(change, 7);

	if (width && json_integer_value(width) != crc->crc_width)
		return hp_fail(EINVAL, "%s is a CRC of %u bits", crc->name, crc->crc_width);
	if (hp_read_number(json_array_get(change, 2), "the polynomial", ones, &given.polynomial) ||
	    hp_read_number(json_array_get(change, 3), "the initial remainder", ones,
			   &given.initial) ||
	    hp_read_number(json_array_get(change, 4), "the final XOR", ones, &given.final_xor) ||
	    hp_read_number(json_array_get(change, 5), "whether to reflect the data", 1, &data) ||
	    hp_read_number(json_array_get(change, 6), "whether to reflect the remainder", 1,
			   &remainder))
		return -EINVAL;
	given.reflects_data = data;
	given.reflects_remainder = remainder;
	memcpy(element, &given, sizeof(given));
	return 0;
}

static struct hp_crc_parameters parameters_of(const struct hp_program *program,
					      const struct hp_array_schema *crc)
{
	struct hp_crc_parameters held = { 0 };

	bpf_map_lookup_elem(hp_program_map(program, crc->symbol), &(uint32_t){ 0 }, &held);
	return held.is_set ? held : crc->crc_width == 16 ? first16 : first32;
}

static uint32_t reflect(uint32_t value, unsigned int width)
{
	uint32_t reflected = 0;

	for (unsigned int bit = 0; bit < width; bit++)
		reflected = reflected << 1 | (value >> bit & 1);
	return reflected;
}

/* Turns a remainder into the state that packets keep for it, and that back into the remainder. */
static uint32_t turn(const struct hp_crc_parameters *parameters, uint32_t value, unsigned int width)
{
	return parameters->reflects_data ? reflect(value, width) :
					   __builtin_bswap32(value) >> (32 - width);
}

static uint32_t divide_byte(uint32_t remainder, uint32_t polynomial, unsigned int width)
{
	for (int bit = 0; bit < 8; bit++)
		remainder = remainder << 1 ^ (remainder >> (width - 1) & 1 ? polynomial : 0);
	return remainder & UINT32_MAX >> (32 - width);
}

static void fill_table(struct hp_crc_table *table, const struct hp_crc_parameters *parameters,
		       unsigned int width)
{
	for (uint32_t byte = 0; byte < 256; byte++) {
		uint32_t divided =
			divide_byte(turn(parameters, byte, width), parameters->polynomial, width);

		table->slices[0][byte] = turn(parameters, divided, width);
	}
	/* Each slice is the one before it, after one more byte of zeros. */
	for (size_t slice = 1; slice < HP_CRC_SLICES; slice++)
		for (size_t byte = 0; byte < 256; byte++) {
			uint32_t state = table->slices[slice - 1][byte];

			table->slices[slice][byte] = state >> 8 ^ table->slices[0][state & 0xff];
		}
}

static void compute(struct hp_crc_version *version, const struct hp_crc_parameters *parameters,
		    unsigned int width)
{
	*version = (struct hp_crc_version){
		.start = turn(parameters, parameters->initial, width),
		.final_xor = parameters->final_xor,
		.reflects_data = parameters->reflects_data,
		.reflects_remainder = parameters->reflects_remainder,
	};
	fill_table(&version->table, parameters, width);
}

static void fill_fixed_table(const struct hp_program *program, const char *symbol,
			     const struct hp_crc_parameters *parameters, unsigned int width)
{
	struct hp_crc_table *table = hp_program_variable(program, symbol, sizeof(*table));

	if (table)
		fill_table(table, parameters, width);
}

void hp_crc_derive(struct hp_program *program, size_t array)
{
	const struct hp_array_schema *schema = &program->contents.schema.arrays[array];
	struct hp_custom_crc *crc = hp_program_variable(program, schema->crc_symbol, sizeof(*crc));
	struct hp_crc_parameters parameters = parameters_of(program, schema);
	struct hp_crc_version next;

	compute(&next, &parameters, schema->crc_width);
	if (!crc || !memcmp(&next, &crc->versions[crc->current], sizeof(next)))
		return;
	/* A packet may still be reading the version before this one. */
	if (!hp_grace_period_is_over(crc->grace_period))
		hp_wait_for_readers();
	crc->versions[!crc->current] = next;
	hp_publish(&crc->current, !crc->current);
	crc->grace_period = hp_grace_period_begin();
}

void hp_crcs_derive(struct hp_program *program)
{
	fill_fixed_table(program, "hp_crc16_table", &first16, 16);
	fill_fixed_table(program, "hp_crc32_table", &first32, 32);
	for_each_crc(array, &program->contents.schema)
		hp_crc_derive(program, array);
}

json_t *hp_crcs_describe(const struct hp_program *program)
{
	json_t *crcs = json_array();

	for_each_crc(array, &program->contents.schema) {
		const struct hp_array_schema *crc = &program->contents.schema.arrays[array];
		struct hp_crc_parameters held = parameters_of(program, crc);

		json_array_append_new(
			crcs,
			json_pack("{s:s, s:i, s:I, s:I, s:I, s:b, s:b}", "name", crc->name, "width",
				  crc->crc_width, "polynomial", (json_int_t)held.polynomial,
				  "initial", (json_int_t)held.initial, "final_xor",
				  (json_int_t)held.final_xor, "reflect_data", held.reflects_data,
				  "reflect_remainder", held.reflects_remainder));
	}
	return json_pack("{s:o}", "crcs", crcs);
}
