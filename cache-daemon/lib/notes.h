/*
 * Notes: text that a client keeps in the state, and that means nothing to the library. P4Runtime's
 * cookies are kept so, and are then part of the same batches, store and adoption as the entries.
 *
 * A note belongs to an entry, and goes with it. One that stands alone belongs to a row of the
 * table `notes`, which exists only in the library, and whose key is a topic and a number.
 */
#pragma once

#include "contents.h"

#define HP_MAX_NOTE_BYTES 60000

struct hp_plan;

/* A JSON string that the contents own, or NULL. */
json_t *hp_note_of(const struct hp_contents *contents, size_t table, const void *key);

/* Append an HP_NOTE. With no text, it removes the entry's note. */
void hp_changes_add_note(struct hp_changes *changes, const struct hp_schema *schema, size_t table,
			 const void *key, const char *text);

/* The same for what a client gave, which must be text or null. */
int hp_note_stage(struct hp_changes *changes, const struct hp_schema *schema, size_t table,
		  const void *key, json_t *given);

/* Append the change "set_note". */
int hp_lone_note_stage(struct hp_changes *changes, const struct hp_schema *schema, json_t *change);

/* Read the key of a note that stands alone. Its parts are big-endian, as in profile_rows.h. */
int hp_lone_note_key(json_t *topic, json_t *number, uint32_t key[2]);

int hp_note_plan(struct hp_plan *plan, const struct hp_change *staged);

/* For contents.c: take note of an HP_NOTE, or of an HP_REMOVE. */
void hp_notes_apply(struct hp_contents *contents, const struct hp_change *change);
void hp_notes_free(struct hp_dict *notes);
