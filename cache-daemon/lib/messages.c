#include "messages.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "outcomes.h"

/* The words after a message's index: one string of bits, from the first word's top bit. */
struct bits {
	const uint64_t *words;
	size_t count;
};

struct field {
	const char *name, *type;
	int offset, width, is_signed;
	json_t *members; /* of an enum, in the order of their numbers */
};

static bool read_field(json_t *description, struct bits bits, struct field *field)
{
	return !json_unpack(description, "{s:s, s:s, s:i, s:i, s:b, s:o}", "name", &field->name,
			    "type", &field->type, "offset", &field->offset, "width", &field->width,
			    "signed", &field->is_signed, "members", &field->members) &&
	       field->offset >= 0 && field->width >= 0 &&
	       (size_t)field->offset + field->width <= bits.count * 64 &&
	       (strcmp(field->type, "varbit") ? field->width <= HP_MAX_VALUE_BITS :
						field->width >= HP_VARBIT_LENGTH_BITS);
}

static struct hp_value value_at(struct bits bits, unsigned int offset, unsigned int width)
{
	struct hp_value value = { 0 };

	for (unsigned int low = 0; low < width; low += 32) {
		unsigned int count = width - low < 32 ? width - low : 32;
		uint64_t part =
			hp_key_bits((const __u64 *)bits.words, offset + width - low - count, count);

		value.words[low / 64] |= part << low % 64;
	}
	return value;
}

/* Its count of bytes comes first. */
static json_t *varbit_text(struct bits bits, const struct field *field)
{
	size_t room = (field->width - HP_VARBIT_LENGTH_BITS) / 8;
	size_t length = value_at(bits, field->offset, HP_VARBIT_LENGTH_BITS).words[0];
	char *text = hp_alloc(sizeof("0x") + 2 * room, 1), *end = stpcpy(text, "0x");
	json_t *result;

	for (size_t i = 0; i < length && i < room; i++)
		end += sprintf(end, "%02x",
			       hp_key_bits((const __u64 *)bits.words,
					   field->offset + HP_VARBIT_LENGTH_BITS + 8 * i, 8));
	result = json_string(text);
	free(text);
	return result;
}

/* With `shows_addresses`, a field as wide as a MAC or IPv6 address is written as one. */
static json_t *field_text(struct bits bits, const struct field *field, bool shows_addresses)
{
	char text[1 + HP_VALUE_TEXT_BYTES] = "-";
	struct hp_value value;
	bool is_negative, is_address;

	if (!strcmp(field->type, "varbit"))
		return varbit_text(bits, field);
	value = value_at(bits, field->offset, field->width);
	if (json_is_string(json_array_get(field->members, value.words[0])))
		return json_incref(json_array_get(field->members, value.words[0]));
	is_negative = field->is_signed && field->width &&
		      hp_value_width(&value) == (unsigned int)field->width;
	is_address = shows_addresses && !field->is_signed &&
		     (field->width == HP_MAC || field->width == HP_IPV6);
	if (is_negative)
		hp_value_negate(&value, field->width);
	hp_value_format(&value, is_address ? field->width : HP_DECIMAL, text + is_negative);
	return json_string(text);
}

static struct bits bits_of(const uint64_t *words, size_t size)
{
	return (struct bits){ words + 1, size / sizeof(*words) - 1 };
}

static json_t *find_message(json_t *manifest, const char *list, const uint64_t *words, size_t size)
{
	return size ? json_array_get(json_object_get(manifest, list), words[0]) : NULL;
}

json_t *hp_digest_read(json_t *manifest, const void *record, size_t size)
{
	json_t *digest = find_message(manifest, "digests", record, size);
	json_t *values = json_object(), *description;
	struct bits bits = bits_of(record, size);
	struct field field;
	size_t i;

	json_array_foreach(json_object_get(digest, "fields"), i, description) {
		if (!read_field(description, bits, &field))
			continue;
		json_object_set_new(
			values, field.name,
			strcmp(field.type, "bool") ?
				field_text(bits, &field, true) :
				json_boolean(value_at(bits, field.offset, field.width).words[0]));
	}
	return json_pack("{s:O, s:o}", "name", json_object_get(digest, "name"), "fields", values);
}

static void put_text(json_t *text, FILE *stream)
{
	fputs(json_string_value(text) ?: "", stream);
}

json_t *hp_log_read(json_t *manifest, const void *record, size_t size)
{
	json_t *log = find_message(manifest, "logs", record, size);
	json_t *texts = json_object_get(log, "texts"), *description, *members;
	struct bits bits = bits_of(record, size);
	char *message = NULL;
	struct field field;
	size_t length, i;
	FILE *stream = log ? open_memstream(&message, &length) : NULL;

	if (!stream)
		return NULL;
	put_text(json_array_get(texts, 0), stream);
	json_array_foreach(json_object_get(log, "fields"), i, description) {
		json_t *value = read_field(description, bits, &field) ?
					field_text(bits, &field, false) :
					NULL;

		put_text(value, stream);
		put_text(json_array_get(texts, i + 1), stream);
		json_decref(value);
	}
	fclose(stream);
	members = json_pack("{s:s}", "message", message);
	free(message);
	return members;
}

static json_t *hex_of(const void *bytes, size_t size)
{
	char *text = hp_alloc(2 * size + 1, 1);
	json_t *hex;

	hp_to_hex(bytes, size, text);
	hex = json_stringn_nocheck(text, 2 * size);
	free(text);
	return hex;
}

json_t *hp_packet_in_read(HP_UNUSED json_t *manifest, const void *record, size_t size)
{
	return json_pack("{s:o}", "packet", hex_of(record, size));
}

static json_t *reason_name(json_t *manifest, unsigned int number)
{
	const char *name;
	json_t *value;

	json_object_foreach(json_object_get(manifest, "reasons"), name, value)
		if (json_integer_value(value) == number)
			return json_string(name);
	return json_sprintf("%u", number);
}

json_t *hp_outcome_describe(json_t *manifest, unsigned int outcome)
{
	if (outcome < ARRAY_SIZE(verdict_names))
		return json_pack("{s:s, s:s}", "tier", "xdp", "reason", verdict_names[outcome]);
	return json_pack("{s:s, s:o}", "tier", outcome < HP_OUTCOME_STACK ? "fib" : "stack",
			 "reason", reason_name(manifest, (outcome - HP_OUTCOME_FIB) % HP_REASONS));
}

json_t *hp_frame_read(json_t *manifest, const void *record, size_t size)
{
	const struct hp_captured *frame = record;
	json_t *members = json_pack(
		"{s:I, s:I, s:s, s:I, s:o}", "time_ns", (json_int_t)frame->time, "port",
		(json_int_t)frame->port, "direction", frame->is_outbound ? "out" : "in", "length",
		(json_int_t)frame->length, "packet", hex_of(frame + 1, size - sizeof(*frame)));

	json_object_update_new(members, hp_outcome_describe(manifest, frame->outcome));
	return members;
}
