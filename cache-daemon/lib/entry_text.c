/* Shows entries as the commands take them, or as plain numbers. */
#include <stdio.h>
#include <string.h>

#include "entry.h"

struct hp_field_match hp_key_match(const struct hp_table_schema *table,
				   const struct hp_field *field, const uint8_t *key)
{
	return (struct hp_field_match){
		hp_value_get(key, field->offset, field->width),
		hp_value_get(key + table->key_bytes, field->offset, field->width),
	};
}

bool hp_match_is_wildcard(const struct hp_field *field, const struct hp_field_match *match)
{
	return !hp_value_width(&match->value) &&
	       hp_value_ones(&match->mask) == (field->kind == HP_RANGE ? field->width : 0);
}

/* Returns the end of the text. */
static char *put_value(const struct hp_field *field, struct hp_value value, bool has_sign,
		       char *text)
{
	enum hp_notation notation = HP_DECIMAL;

	if (has_sign && hp_value_width(&value) == field->width) {
		hp_value_negate(&value, field->width);
		*text++ = '-';
	} else if (!field->is_signed && (field->width == HP_MAC || field->width == HP_IPV6 ||
					 (field->width == HP_IPV4 && field->kind == HP_LPM))) {
		notation = field->width;
	}
	return strchr(hp_value_format(&value, notation, text), '\0');
}

static json_t *describe_match(const struct hp_field *field, const struct hp_field_match *match)
{
	char text[2 * HP_VALUE_TEXT_BYTES + sizeof("&&&")];
	bool starts_below_zero = hp_value_width(&match->value) == field->width;
	bool has_sign = field->is_signed && starts_below_zero &&
			(field->kind == HP_EXACT || field->kind == HP_RANGE);
	char *end = put_value(field, match->value, has_sign, text);

	if (field->kind == HP_LPM)
		sprintf(end, "/%u", hp_value_ones(&match->mask));
	else if (field->kind == HP_RANGE && hp_value_compare(&match->value, &match->mask))
		put_value(field, match->mask, has_sign, stpcpy(end, ".."));
	else if (field->kind != HP_RANGE && hp_value_ones(&match->mask) < field->width)
		hp_value_format(&match->mask, HP_HEX, stpcpy(end, "&&&"));
	return json_string_nocheck(text);
}

static json_t *entry_of(const struct hp_table_schema *table, const uint8_t *key, json_t *keys,
			const struct hp_action_schema *action, json_t *values)
{
	return json_pack("{s:o, s:s, s:o, s:o}", "keys", keys, "action", action->name, "data",
			 values, "priority",
			 key && table->has_priorities ? json_integer(hp_key_priority(table, key)) :
							json_null());
}

json_t *hp_entry_describe(const struct hp_table_schema *table, const uint8_t *key,
			  unsigned int index, const uint8_t *data)
{
	const struct hp_action_schema *action = &table->actions[index];
	json_t *keys = json_object(), *values = json_object();

	for (size_t i = 0; key && i < table->key_count; i++) {
		const struct hp_field *field = &table->keys[i];
		struct hp_field_match match = hp_key_match(table, field, key);

		json_object_set_new(keys, field->name, describe_match(field, &match));
	}
	for (size_t i = 0; i < action->parameter_count; i++) {
		const struct hp_field *field = &action->parameters[i];
		char text[HP_VALUE_TEXT_BYTES];

		put_value(field, hp_value_get(data, field->offset, field->width), field->is_signed,
			  text);
		json_object_set_new(values, field->name, json_string_nocheck(text));
	}
	return entry_of(table, key, keys, action, values);
}

static json_t *number_of(const uint8_t *bytes, const struct hp_field *field)
{
	struct hp_value value = hp_value_get(bytes, field->offset, field->width);
	char text[HP_VALUE_TEXT_BYTES];

	if (field->width < 64 || hp_value_width(&value) < 64)
		return json_integer(value.words[0]);
	return json_string_nocheck(hp_value_format(&value, HP_HEX, text));
}

json_t *hp_entry_numbers(const struct hp_table_schema *table, const uint8_t *key,
			 unsigned int index, const uint8_t *data)
{
	const struct hp_action_schema *action = &table->actions[index];
	json_t *keys = json_array(), *values = json_array();

	for (size_t i = 0; key && i < table->key_count; i++)
		json_array_append_new(
			keys, json_pack("[o, o]", number_of(key, &table->keys[i]),
					number_of(key + table->key_bytes, &table->keys[i])));
	for (size_t i = 0; i < action->parameter_count; i++)
		json_array_append_new(values, number_of(data, &action->parameters[i]));
	return entry_of(table, key, keys, action, values);
}
