#include "adopt.h"

#include <errno.h>
#include <stdarg.h>
#include <stdlib.h>
#include <unistd.h>

#include "derive.h"
#include "state.h"

void hp_adoption_lose(struct hp_adoption *adoption, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	json_array_append_new(adoption->losses, json_vsprintf(format, arguments));
	va_end(arguments);
}

int hp_adoption_put(struct hp_adoption *adoption, size_t table, const void *key,
		    unsigned int action, const void *data)
{
	struct hp_contents *contents = &adoption->program->contents;
	struct hp_changes changes = { 0 };
	struct hp_change *put =
		hp_changes_add_entry(&changes, HP_PUT, &contents->schema, table, key, action, data);
	int err;

	put->sequence = ++contents->sequence;
	err = hp_derive(adoption->program, put);
	free(changes.bytes);
	return err;
}

json_t *hp_state_adopt(struct hp_program *program, const char *path)
{
	struct hp_adoption *adoption = hp_alloc(1, sizeof(*adoption));
	int err = hp_stored_read(&adoption->old, path);

	adoption->program = program;
	adoption->tables_map = -1;
	if (err) {
		hp_adoption_free(adoption);
		return err == -ENOENT ? json_array() : NULL;
	}
	adoption->losses = json_array();
	hp_adopt_profiles(adoption);
	hp_adopt_tables(adoption);
	hp_adopt_arrays(adoption);
	hp_adopt_lru_tables(adoption);
	for (size_t i = 0; i < program->table_count; i++)
		hp_table_settle(&program->tables[i]);
	program->adoption = adoption;
	return json_incref(adoption->losses);
}

void hp_adoption_finish(struct hp_program *program)
{
	if (program->adoption)
		hp_adopt_counts(program->adoption);
	hp_adoption_free(program->adoption);
	program->adoption = NULL;
}

void hp_adoption_free(struct hp_adoption *adoption)
{
	if (!adoption)
		return;
	for (size_t i = 0; adoption->counters && i < adoption->old.contents.schema.counter_count;
	     i++)
		close(adoption->counters[i].map);
	close(adoption->tables_map);
	hp_stored_free(&adoption->old);
	json_decref(adoption->losses);
	free(adoption->counters);
	free(adoption->counted);
	free(adoption);
}
