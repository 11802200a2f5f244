#include "notes.h"

#include <endian.h>
#include <errno.h>
#include <string.h>

#include "plan.h"

json_t *hp_note_of(const struct hp_contents *contents, size_t table, const void *key)
{
	json_t **note = hp_dict_find(&contents->tables[table].notes, key);

	return note ? *note : NULL;
}

void hp_changes_add_note(struct hp_changes *changes, const struct hp_schema *schema, size_t table,
			 const void *key, const char *text)
{
	size_t key_size = hp_key_size(&schema->tables[table]), length = strlen(text ?: "");
	struct hp_change *change = hp_changes_add(changes, HP_NOTE, table, key_size + length + 1);

	memcpy(mempcpy(change->bytes, key, key_size), text ?: "", length);
}

static const char *text_of(const struct hp_schema *schema, const struct hp_change *change)
{
	return (const char *)change->bytes + hp_key_size(&schema->tables[change->target]);
}

int hp_note_stage(struct hp_changes *changes, const struct hp_schema *schema, size_t table,
		  const void *key, json_t *given)
{
	if (!json_is_null(given) && !json_is_string(given))
		return hp_fail(EINVAL, "a note is text, or null for none");
	if (json_string_length(given) > HP_MAX_NOTE_BYTES)
		return hp_fail(E2BIG, "a note may have at most %u bytes", HP_MAX_NOTE_BYTES);
	hp_changes_add_note(changes, schema, table, key, json_string_value(given));
	return 0;
}

int hp_lone_note_key(json_t *topic, json_t *number, uint32_t key[2])
{
	if (hp_read_number(topic, "a topic", UINT32_MAX, &key[0]) ||
	    (number && hp_read_number(number, "a note's number", UINT32_MAX, &key[1])))
		return -EINVAL;
	key[0] = htobe32(key[0]);
	key[1] = number ? htobe32(key[1]) : 0;
	return 0;
}

int hp_lone_note_stage(struct hp_changes *changes, const struct hp_schema *schema, json_t *change)
{
	json_t *must_exist = json_array_get(change, 4);
	uint32_t key[2];

	if (hp_lone_note_key(json_array_get(change, 1), json_array_get(change, 2), key))
		return -EINVAL;
	if (must_exist && hp_expectation_stage(changes, schema, schema->notes, key, must_exist))
		return -EINVAL;
	return hp_note_stage(changes, schema, schema->notes, key, json_array_get(change, 3));
}

int hp_note_plan(struct hp_plan *plan, const struct hp_change *staged)
{
	const struct hp_schema *schema = &plan->contents->schema;
	int err;

	if (staged->target != schema->notes)
		err = hp_plan_expect(plan, staged->target, staged->bytes, true);
	else if (*text_of(schema, staged))
		err = hp_plan_put(plan, schema->notes, staged->bytes, 0, "");
	else if (hp_plan_find(plan, schema->notes, staged->bytes))
		return hp_plan_remove(plan, schema->notes, staged->bytes);
	else
		return 0;
	if (!err)
		hp_changes_copy(&plan->changes, staged);
	return err;
}

void hp_notes_apply(struct hp_contents *contents, const struct hp_change *change)
{
	const char *text = change->kind == HP_NOTE ? text_of(&contents->schema, change) : "";
	struct hp_dict *notes = &contents->tables[change->target].notes;
	json_t **old = hp_dict_find(notes, change->bytes);

	if (old) {
		json_decref(*old);
		hp_dict_remove(notes, old);
	}
	if (*text)
		*(json_t **)hp_dict_add(notes, change->bytes) = json_string(text);
}

void hp_notes_free(struct hp_dict *notes)
{
	hp_dict_for_each(json_t *, note, notes)
		json_decref(*note);
	hp_dict_clear(notes);
}
