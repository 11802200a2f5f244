#include "p4c_maps.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

struct field {
	int offset, width; /* in bits, of ours */
	int at, bytes;	   /* in the C structure */
};

static struct field read_field(json_t *described)
{
	struct field field = { 0 };

	json_unpack(described, "{s:i, s:i, s:i, s:i}", "offset", &field.offset, "width",
		    &field.width, "at", &field.at, "bytes", &field.bytes);
	return field;
}

static void copy_field(uint8_t *to, const uint8_t *from, struct field field, bool is_big_endian)
{
	uint64_t value = 0;

	for (int bit = field.offset; bit < field.offset + field.width; bit++)
		value = value << 1 | (from[bit / 8] >> (7 - bit % 8) & 1);
	for (int i = 0; i < field.bytes; i++)
		to[field.at + (is_big_endian ? field.bytes - 1 - i : i)] = value >> 8 * i;
}

static uint8_t *zeros_for(json_t *layout, const char *size)
{
	return hp_alloc(json_integer_value(json_object_get(layout, size)) + sizeof(uint32_t), 1);
}

/* Only the field that is matched by prefix is in network order. All padding counts as prefix. */
static uint8_t *pack_key(json_t *layout, const uint8_t *key, uint32_t length)
{
	json_t *fields = json_object_get(layout, "keys"), *described;
	bool is_lpm = json_is_true(json_object_get(layout, "is_lpm"));
	uint8_t *packed = zeros_for(layout, "key_bytes");
	size_t i;

	json_array_foreach(fields, i, described) {
		struct field field = read_field(described);
		bool has_prefix = is_lpm && i == json_array_size(fields) - 1;

		copy_field(packed, key, field, has_prefix);
		if (has_prefix) {
			length += 8 * (field.at + field.bytes - sizeof(length));
			length -= field.offset + field.width;
			memcpy(packed, &length, sizeof(length));
		}
	}
	return packed;
}

static uint8_t *pack_value(json_t *layout, unsigned int action, const uint8_t *data)
{
	json_t *its = json_array_get(json_object_get(layout, "actions"), action), *described;
	uint32_t number = json_integer_value(json_object_get(its, "number"));
	uint8_t *packed = zeros_for(layout, "value_bytes");
	size_t i;

	if (!data)
		return packed;
	json_array_foreach(json_object_get(its, "parameters"), i, described)
		copy_field(packed, data, read_field(described), false);
	return memcpy(packed, &number, sizeof(number));
}

int hp_p4c_write(const struct hp_p4c_maps *maps, const uint8_t *key, unsigned int length,
		 unsigned int action, const uint8_t *data)
{
	uint8_t *index = key ? pack_key(maps->layout, key, length) : hp_alloc(1, sizeof(uint32_t));
	uint8_t *value = pack_value(maps->layout, action, data);
	int map = key ? maps->entries : maps->default_action;
	int err = data ? -EINVAL : bpf_map_delete_elem(map, index);

	/* An array has no deleting. There, zeros are NoAction. */
	if (err == -EINVAL)
		err = bpf_map_update_elem(map, index, value, BPF_ANY);
	free(index);
	free(value);
	return err;
}
