#include "state.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "adopt.h"
#include "arrays.h"
#include "commit.h"
#include "crcs.h"
#include "derive.h"
#include "listing.h"
#include "meter_rates.h"
#include "multicast.h"
#include "notes.h"
#include "profile_rows.h"
#include "reports.h"
#include "stage.h"
#include "store.h"

#define PAGE_ELEMENTS 2000
#define MOST_STAGED_BYTES (1 << 30)

struct hp_batch {
	uint64_t program; /* the serial number of the one that it was checked against */
	struct hp_changes changes;
	size_t count;
	char *source;

	uint64_t listed_program;
	struct hp_listing *listing;
};

struct request {
	struct hp_program *program;
	const struct hp_schema *schema;
	struct hp_batch *batch;
	json_t *params;
};

static json_t *param(const struct request *request, const char *name)
{
	json_t *value = json_object_get(request->params, name);

	return json_is_null(value) ? NULL : value;
}

/* ---- Batches */

static void discard(struct hp_batch *batch)
{
	free(batch->changes.bytes);
	free(batch->source);
	batch->changes = (struct hp_changes){ 0 };
	batch->source = NULL;
	batch->count = 0;
}

void hp_batch_free(struct hp_batch *batch)
{
	if (!batch)
		return;
	discard(batch);
	hp_listing_free(batch->listing);
	free(batch);
}

/* A part says how many changes came before it, so that no batch can lose one unnoticed. */
static int continue_batch(const struct request *request)
{
	const char *source = json_string_value(param(request, "source"));
	json_t *serial = param(request, "serial");
	struct hp_batch *batch = request->batch;
	uint32_t offset = 0;

	if (param(request, "offset") &&
	    hp_read_number(param(request, "offset"), "the offset", UINT32_MAX, &offset))
		return -EINVAL;
	if (!offset) {
		discard(batch);
		batch->program = request->program->serial;
		batch->source = source ? strdup(source) : NULL;
	}
	if (offset != batch->count)
		return hp_fail(EINVAL, "this connection has staged %zu changes, and not %u",
			       batch->count, offset);
	if (batch->program != request->program->serial ||
	    (serial && (uint64_t)json_integer_value(serial) != batch->program))
		return hp_fail(ESTALE,
			       "the program was replaced meanwhile, and nothing is written");
	return 0;
}

static int read_rules(json_t *given)
{
	static const char *const names[] = {
		[HP_OWN_RULES] = "hairpin",
		[HP_P4RUNTIME_RULES] = "p4runtime",
		[HP_BMV2_RULES] = "bmv2",
	};

	return given ? hp_names_find(HP_NAMES(names, ARRAY_SIZE(names)), "set of rules",
				     json_string_value(given)) :
		       HP_OWN_RULES;
}

static int stage_part(const struct request *request)
{
	json_t *changes = param(request, "changes"), *lines = param(request, "lines"), *change;
	int rules = read_rules(param(request, "rules"));
	struct hp_batch *batch = request->batch;
	size_t i;

	if (rules < 0 || continue_batch(request))
		return -EINVAL;
	if (!json_is_array(changes))
		return hp_fail(EINVAL, "expected a list of changes");
	json_array_foreach(changes, i, change) {
		uint32_t line = json_integer_value(json_array_get(lines, i));
		size_t start = batch->changes.size;
		struct hp_change *staged;

		if (start > MOST_STAGED_BYTES)
			return hp_fail(E2BIG, "the batch is too large");
		if (hp_stage(request->program, rules, change, &batch->changes))
			return hp_fail_at(batch->source, line);
		while ((staged = hp_changes_next(&batch->changes, &start)))
			staged->line = line;
		batch->count++;
	}
	return 0;
}

static json_t *handle_stage(const struct request *request)
{
	if (!stage_part(request))
		return json_pack("{s:I}", "staged", (json_int_t)request->batch->count);
	discard(request->batch);
	return NULL;
}

/* Returns 1 if each table still has the revision that the client read, and 0 if one has not. */
static int is_current(const struct request *request)
{
	json_t *revisions = param(request, "revisions"), *revision;
	const char *name;

	if (revisions && !json_is_object(revisions))
		return hp_fail(EINVAL, "expected a revision for each of some tables, by its name");
	json_object_foreach(revisions, name, revision) {
		int table = hp_names_find(
			HP_NAMES(request->schema->tables, request->schema->table_count), "table",
			name);

		if (table < 0)
			return table;
		if ((uint64_t)json_integer_value(revision) !=
		    request->program->contents.tables[table].revision)
			return 0;
	}
	return 1;
}

json_t *hp_state_resume(struct hp_program *program)
{
	int err = program->commit ? hp_commit_step(program->commit) :
				    hp_fail(EINVAL, "no batch is being committed");

	if (err == -EAGAIN)
		return json_null();
	hp_commit_free(program->commit);
	program->commit = NULL;
	return err ? NULL : json_pack("{s:b}", "committed", true);
}

static json_t *handle_commit(const struct request *request)
{
	struct hp_batch *batch = request->batch;
	int verdict = stage_part(request) ?: is_current(request);

	if (verdict > 0) {
		request->program->commit =
			hp_commit_start(request->program, batch->changes, batch->source);
		batch->changes.bytes = NULL;
		batch->source = NULL;
	}
	discard(batch);
	if (verdict > 0)
		return hp_state_resume(request->program);
	return verdict ? NULL : json_pack("{s:b}", "committed", false);
}

/* ---- Tables */

static json_t *handle_tables(const struct request *request)
{
	json_t *tables = json_array(), *profiles = json_array();

	for (size_t i = 0; i < request->schema->table_count; i++) {
		const struct hp_table_schema *table = &request->schema->tables[i];

		json_array_append_new(tables,
				      json_pack("{s:s, s:b}", "name", table->name, "follows_linux",
						hp_is_mirrored(request->program, i)));
	}
	for (size_t i = 0; i < request->schema->profile_count; i++)
		json_array_append_new(profiles, json_string(request->schema->profiles[i].name));
	return json_pack("{s:O?, s:I, s:o, s:o}", "program",
			 json_object_get(request->program->manifest, "name"), "serial",
			 (json_int_t)request->program->serial, "tables", tables, "profiles",
			 profiles);
}

static json_t *describe_part(const struct hp_table_schema *table, const char *member, int index)
{
	return json_incref(json_array_get(json_object_get(table->description, member), index));
}

static json_t *handle_describe(const struct request *request)
{
	const char *key = json_string_value(param(request, "key"));
	const char *action = json_string_value(param(request, "action"));
	int index = hp_schema_table(request->schema, param(request, "table"));
	const struct hp_table_schema *table;

	if (index < 0)
		return NULL;
	table = &request->schema->tables[index];
	if (key)
		return describe_part(
			table, "keys",
			hp_names_find(HP_NAMES(table->keys, table->key_count), "key", key));
	if (action)
		return describe_part(table, "actions",
				     hp_names_find(HP_NAMES(table->actions, table->action_count),
						   "action", action));
	return json_pack("{s:s, s:O, s:O, s:b, s:b, s:b, s:s?, s:s?, s:b}", "name", table->name,
			 "keys", json_object_get(table->description, "keys"), "actions",
			 json_object_get(table->description, "actions"), "has_priorities",
			 table->has_priorities, "const_entries", table->has_const_entries,
			 "is_multicast", index == request->schema->members, "profile",
			 table->profile ? table->profile->name : NULL, "meter", table->meter,
			 "has_timeouts", table->has_timeouts);
}

/* Says what the first page asks for. `room` is for the selection's key. */
typedef int selector(const struct request *request, struct hp_selection *selection,
		     struct hp_entry *room);

static int select_entries(const struct request *request, struct hp_selection *selection,
			  struct hp_entry *room)
{
	int index = hp_schema_table(request->schema, param(request, "table"));
	int rules = read_rules(param(request, "rules"));
	json_t *keys = param(request, "keys");

	if (index < 0 || rules < 0)
		return -EINVAL;
	selection->table = index;
	selection->only_default = json_is_true(param(request, "only_default"));
	if (!keys)
		return 0;
	selection->key = room->key;
	selection->key_bytes = hp_key_size(&request->schema->tables[index]);
	return hp_entry_read_key(&request->schema->tables[index], rules, keys,
				 param(request, "priority"), room);
}

static int select_rows(const struct request *request, struct hp_selection *selection,
		       struct hp_entry *room, bool are_members)
{
	int index = hp_schema_profile(request->schema, param(request, "profile"));
	uint32_t id;

	if (index < 0)
		return index;
	selection->table = are_members ? request->schema->profiles[index].members :
					 request->schema->profiles[index].groups;
	if (!param(request, "id"))
		return 0;
	if (hp_read_number(param(request, "id"), "an ID", UINT32_MAX, &id))
		return -EINVAL;
	selection->key_bytes = hp_key_size(&request->schema->tables[selection->table]);
	selection->key = memcpy(room->key, HP_ROW_KEY(id, 0), selection->key_bytes);
	return 0;
}

static int select_members(const struct request *request, struct hp_selection *selection,
			  struct hp_entry *room)
{
	return select_rows(request, selection, room, true);
}

static int select_groups(const struct request *request, struct hp_selection *selection,
			 struct hp_entry *room)
{
	return select_rows(request, selection, room, false);
}

static int select_notes(const struct request *request, struct hp_selection *selection,
			struct hp_entry *room)
{
	uint32_t key[2];

	if (hp_lone_note_key(param(request, "topic"), param(request, "number"), key))
		return -EINVAL;
	selection->table = request->schema->notes;
	selection->key = memcpy(room->key, key, sizeof(key));
	selection->key_bytes = param(request, "number") ? sizeof(key) : sizeof(*key);
	return 0;
}

static int start_listing(const struct request *request, selector *select)
{
	struct hp_selection selection = { .as_numbers = json_is_true(param(request, "numbers")) };
	struct hp_entry room = { 0 };

	if (select(request, &selection, &room))
		return -EINVAL;
	hp_listing_free(request->batch->listing);
	request->batch->listing = hp_listing_take(request->program, &selection);
	request->batch->listed_program = request->program->serial;
	return 0;
}

static int continue_listing(const struct request *request, size_t offset)
{
	const struct hp_batch *batch = request->batch;

	if (!batch->listing || hp_listing_offset(batch->listing) != offset)
		return hp_fail(EINVAL, "this connection has no listing that goes on at %zu",
			       offset);
	if (batch->listed_program != request->program->serial)
		return hp_fail(ESTALE, "the program was replaced while its table was being listed");
	return 0;
}

static json_t *list_page(const struct request *request, selector *select)
{
	size_t offset = json_integer_value(param(request, "offset"));
	json_t *page;

	if (offset ? continue_listing(request, offset) : start_listing(request, select))
		return NULL;
	page = hp_listing_page(request->batch->listing);
	if (json_is_null(json_object_get(page, "next"))) {
		hp_listing_free(request->batch->listing);
		request->batch->listing = NULL;
	}
	return page;
}

static json_t *handle_entries(const struct request *request)
{
	return list_page(request, select_entries);
}

static json_t *handle_members(const struct request *request)
{
	return list_page(request, select_members);
}

static json_t *handle_groups(const struct request *request)
{
	return list_page(request, select_groups);
}

static json_t *handle_notes(const struct request *request)
{
	return list_page(request, select_notes);
}

static json_t *handle_multicast(const struct request *request)
{
	return hp_multicast_describe(&request->program->contents);
}

/* ---- Counters and registers */

/* Numbers go as text, as a register can be wider than any that JSON's readers take. */
typedef json_t *element_reader(struct hp_program *program, size_t array, uint32_t index);

static json_t *read_count(struct hp_program *program, size_t counter, uint32_t index)
{
	return json_sprintf("%llu", (unsigned long long)hp_count_read(program, counter, index));
}

static json_t *read_register(struct hp_program *program, size_t array, uint32_t index)
{
	char text[HP_VALUE_TEXT_BYTES];
	struct hp_value value;

	hp_element_read(program, array, index, &value);
	return json_string(hp_value_format(&value, HP_DECIMAL, text));
}

static json_t *read_rates(struct hp_program *program, size_t array, uint32_t index)
{
	struct hp_settings settings = hp_meter_settings(
		&program->contents, &program->contents.schema.arrays[array], index);

	return hp_rates_describe(settings.has_rates ? &settings.rates : NULL);
}

static json_t *read_elements(const struct request *request, const struct hp_array_schema *arrays,
			     int array, element_reader *read)
{
	json_t *given = param(request, "index") ?: param(request, "after"), *elements;
	uint64_t deadline = hp_step_deadline();
	const uint32_t *previous;
	uint32_t index = 0;
	bool is_over;
	int map;

	if (array < 0 || (given && hp_schema_index(&arrays[array], given, &index)))
		return NULL;
	if (param(request, "index"))
		return json_pack("{s:[[I, o]], s:n}", "elements", (json_int_t)index,
				 read(request->program, array, index), "next");
	map = hp_program_map(request->program, arrays[array].symbol);
	elements = json_array();
	for (previous = given ? &index : NULL;
	     !(is_over = bpf_map_get_next_key(map, previous, &index)); previous = &index) {
		json_array_append_new(elements, json_pack("[I, o]", (json_int_t)index,
							  read(request->program, array, index)));
		if (json_array_size(elements) == PAGE_ELEMENTS || hp_is_past(deadline))
			break;
	}
	return json_pack("{s:o, s:o}", "elements", elements, "next",
			 is_over ? json_null() : json_integer(index));
}

static json_t *handle_counter(const struct request *request)
{
	return read_elements(request, request->schema->counters,
			     hp_schema_counter(request->schema, param(request, "counter")),
			     read_count);
}

static json_t *handle_register(const struct request *request)
{
	return read_elements(request, request->schema->arrays,
			     hp_schema_register(request->schema, param(request, "register")),
			     read_register);
}

static json_t *handle_meter(const struct request *request)
{
	return read_elements(request, request->schema->arrays,
			     hp_schema_meter(request->schema, param(request, "meter")), read_rates);
}

static json_t *handle_crcs(const struct request *request)
{
	return hp_crcs_describe(request->program);
}

/* ---- Reports */

static json_t *handle_reports(const struct request *request)
{
	json_t *reports = hp_reports_take(request->program);

	return reports ? json_pack("{s:o}", "reports", reports) : NULL;
}

/* ---- Requests */

static const struct method {
	const char *name;
	json_t *(*handle)(const struct request *request);
	const char *const params[8];
} methods[] = {
	{ "stage", handle_stage, { "changes", "offset", "rules", "source", "lines", "serial" } },
	{ "commit",
	  handle_commit,
	  { "changes", "offset", "rules", "source", "lines", "serial", "revisions" } },
	{ "tables", handle_tables, { NULL } },
	{ "describe", handle_describe, { "table", "key", "action" } },
	{ "entries",
	  handle_entries,
	  { "table", "offset", "keys", "priority", "rules", "only_default", "numbers" } },
	{ "profile_members", handle_members, { "profile", "offset", "id", "numbers" } },
	{ "profile_groups", handle_groups, { "profile", "offset", "id" } },
	{ "notes", handle_notes, { "topic", "offset", "number" } },
	{ "multicast", handle_multicast, { NULL } },
	{ "counter", handle_counter, { "counter", "index", "after" } },
	{ "register", handle_register, { "register", "index", "after" } },
	{ "meter", handle_meter, { "meter", "index", "after" } },
	{ "crcs", handle_crcs, { NULL } },
	{ "reports", handle_reports, { NULL } },
};

json_t *hp_state_request(struct hp_program *program, struct hp_batch **staged, const char *method,
			 json_t *params)
{
	int index = hp_names_find_whole(HP_NAMES(methods, ARRAY_SIZE(methods)), "method", method);
	const char *name;
	json_t *value, *result;

	if (index < 0)
		return NULL;
	json_object_foreach(params, name, value)
		if (!hp_is_among(name, methods[index].params)) {
			hp_fail(EINVAL, "the method %s has no parameter '%s'", method, name);
			return NULL;
		}
	*staged = *staged ?: hp_alloc(1, sizeof(**staged));
	result = methods[index].handle(
		&(struct request){ program, &program->contents.schema, *staged, params });
	if (!(*staged)->count && !(*staged)->listing) {
		hp_batch_free(*staged);
		*staged = NULL;
	}
	return result;
}

json_t *hp_state_request_whole(struct hp_program *program, const char *method, json_t *params)
{
	json_t *reply = hp_state_request(program, &program->batch, method, params);

	while (json_is_null(reply))
		reply = hp_state_resume(program);
	return reply;
}

const char *hp_state_request_text(struct hp_program *program, const char *method, const char *text)
{
	static _Thread_local char *last;
	json_error_t error;
	json_t *params = json_loads(text, 0, &error), *reply = NULL;

	if (params)
		reply = hp_state_request_whole(program, method, params);
	else
		hp_fail(EINVAL, "the request is not JSON: %s", error.text);
	free(last);
	last = reply ? json_dumps(reply, JSON_COMPACT) : NULL;
	json_decref(params);
	json_decref(reply);
	return last;
}

/* ---- The store */

int hp_state_persist(struct hp_program *program, const char *path)
{
	hp_adoption_finish(program);
	hp_store_close(program->store);
	program->store = hp_store_create(path);
	return hp_store_rewrite(program->store, program, UINT64_MAX);
}

void hp_state_forget(const char *path)
{
	hp_store_remove(path);
}

void hp_state_close(struct hp_program *program)
{
	for (size_t i = 0; program->accessors && i < program->contents.schema.array_count; i++)
		close(program->accessors[i]);
	free(program->accessors);
	hp_batch_free(program->batch);
	hp_commit_free(program->commit);
	hp_adoption_free(program->adoption);
	hp_store_close(program->store);
	hp_contents_free(&program->contents);
}
