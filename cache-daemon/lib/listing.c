/* The copy is a heap, so that each page pays for its own share of the sorting. */
#include "listing.h"

#include <endian.h>
#include <stdlib.h>
#include <string.h>

#include "derive.h"
#include "notes.h"
#include "profile_rows.h"
#include "profiles.h"
#include "settings.h"
#include "timeouts.h"

#define PAGE_ENTRIES 500

/* What an entry is sorted by, ahead of its key. It is big-endian, as keys are. */
struct rank {
	uint32_t lack_of_priority;
	uint64_t sequence;
} __attribute__((packed));

/* What is known of an entry, or of a group, beside what was written. */
struct details {
	struct hp_counts counts;
	uint64_t idle_ms;
	size_t list_at, list_end;
	json_t *note;
	bool is_const;
};

/* An item is a rank if the table has priorities, a key, an action, data, and perhaps details. */
struct hp_listing {
	const struct hp_table_schema *table;
	json_t *(*describe)(const struct hp_listing *listing, const uint8_t *item);
	typeof(hp_entry_describe) *describe_parts;
	size_t key_at, action_at, data_at, details_at, item_size;
	uint8_t *items;
	size_t count, room, offset;
	json_t *first_page; /* the members that only it has */

	uint32_t *lists; /* of all groups, one after another */
	size_t list_count, list_room;
	json_t *notes; /* keeps those of the items alive */
};

struct walk {
	struct hp_listing *listing;
	const struct hp_program *program;
	const struct hp_selection *selection;
};

static uint8_t *item_at(const struct hp_listing *listing, size_t index)
{
	return listing->items + index * listing->item_size;
}

static bool precedes(const struct hp_listing *listing, const uint8_t *a, const uint8_t *b)
{
	return memcmp(a, b, listing->action_at) < 0;
}

/* Put an item, which must lie outside the heap, into the hole at `index` or below. */
static void sift_down(struct hp_listing *listing, size_t index, const uint8_t *item)
{
	for (size_t child; (child = 2 * index + 1) < listing->count; index = child) {
		if (child + 1 < listing->count &&
		    precedes(listing, item_at(listing, child + 1), item_at(listing, child)))
			child++;
		if (!precedes(listing, item_at(listing, child), item))
			break;
		memcpy(item_at(listing, index), item_at(listing, child), listing->item_size);
	}
	memmove(item_at(listing, index), item, listing->item_size);
}

static struct details details_of(const struct hp_listing *listing, const uint8_t *item)
{
	struct details details = { 0 };

	memcpy(&details, item + listing->details_at, listing->item_size - listing->details_at);
	return details;
}

static json_t *describe_action(const struct hp_listing *listing, const uint8_t *item)
{
	uint16_t action;

	memcpy(&action, item + listing->action_at, sizeof(action));
	return listing->describe_parts(listing->table, item + listing->key_at, action,
				       item + listing->data_at);
}

static json_t *describe_entry(const struct hp_listing *listing, const uint8_t *item)
{
	struct details details = details_of(listing, item);
	json_t *entry = describe_action(listing, item);

	if (listing->table->counter) {
		json_object_set_new(entry, "packets", json_integer(details.counts.packets));
		json_object_set_new(entry, "bytes", json_integer(details.counts.bytes));
	}
	if (listing->table->has_settings)
		hp_settings_describe(listing->table, item + listing->data_at, entry);
	if (listing->table->has_timeouts)
		json_object_set_new(entry, "idle_ms", json_integer(details.idle_ms));
	if (details.is_const)
		json_object_set_new(entry, "const", json_true());
	if (details.note)
		json_object_set(entry, "note", details.note);
	return entry;
}

static json_t *describe_note(const struct hp_listing *listing, const uint8_t *item)
{
	return json_pack("{s:I, s:O}", "number", (json_int_t)hp_row_id(item + sizeof(uint32_t)),
			 "note", details_of(listing, item).note);
}

static json_t *describe_member(const struct hp_listing *listing, const uint8_t *item)
{
	json_t *entry = describe_action(listing, item);
	json_t *member =
		json_pack("{s:I, s:O, s:O}", "id", (json_int_t)hp_row_id(item), "action",
			  json_object_get(entry, "action"), "data", json_object_get(entry, "data"));

	json_decref(entry);
	return member;
}

static json_t *describe_group(const struct hp_listing *listing, const uint8_t *item)
{
	struct details details = details_of(listing, item);
	size_t length = details.list_end - details.list_at;

	return json_pack(
		"{s:I, s:o}", "id", (json_int_t)hp_row_id(item), "members",
		hp_group_describe(length ? listing->lists + details.list_at : NULL, length));
}

static struct details gather_details(const struct walk *walk, const uint8_t *key)
{
	const uint8_t *record = hp_entry_record(walk->program, walk->selection->table, key);
	struct hp_listing *listing = walk->listing;
	struct details details = {
		.list_at = listing->list_count,
		.note = hp_note_of(&walk->program->contents, walk->selection->table, key),
		.is_const =
			hp_entry_is_const(&walk->program->contents, walk->selection->table, key),
	};

	if (details.note)
		json_array_append(listing->notes, details.note);
	if (listing->table->counter)
		memcpy(&details.counts, record, sizeof(details.counts));
	if (listing->table->has_timeouts)
		details.idle_ms = hp_idle_ms(listing->table, record);
	if (listing->describe == describe_group)
		listing->lists = hp_group_list(&walk->program->contents, listing->table->profile,
					       hp_row_id(key), listing->lists, &listing->list_count,
					       &listing->list_room);
	details.list_end = listing->list_count;
	return details;
}

static void add(const struct walk *walk, const uint8_t *key, uint64_t sequence, uint16_t action,
		const uint8_t *data)
{
	struct hp_listing *listing = walk->listing;
	struct rank rank = { htobe32(~hp_key_priority(listing->table, key)), htobe64(sequence) };
	struct details details;
	uint8_t *item;

	if (walk->selection->key && memcmp(key, walk->selection->key, walk->selection->key_bytes))
		return;
	details = gather_details(walk, key);
	/* One more, as room for sifting. */
	listing->items =
		hp_grow(listing->items, &listing->room, listing->count + 2, listing->item_size);
	item = item_at(listing, listing->count++);
	memcpy(item, &rank, listing->key_at);
	memcpy(item + listing->key_at, key, hp_key_size(listing->table));
	memcpy(item + listing->action_at, &action, sizeof(action));
	memcpy(item + listing->data_at, data, listing->table->data_bytes);
	memcpy(item + listing->details_at, &details, listing->item_size - listing->details_at);
}

static void add_mirrored(void *context, const struct hp_match *match, uint32_t word)
{
	const struct walk *walk = context;
	struct hp_entry entry = { 0 };

	hp_key_to_bytes(entry.key, match->key, match->length);
	hp_key_of_prefix(walk->listing->table, entry.key, match->length, entry.key);
	entry.action =
		hp_word_decode(&walk->program->tables[walk->selection->table], word, entry.data);
	add(walk, entry.key, 0, entry.action, entry.data);
}

static void add_selected(struct walk *walk)
{
	const struct hp_selection *selection = walk->selection;
	const struct hp_dict *entries = &walk->program->contents.tables[selection->table].entries;
	const struct hp_held *only;

	if (hp_is_mirrored(walk->program, selection->table))
		hp_table_each(&walk->program->tables[selection->table], add_mirrored, walk);
	else if (!selection->key || selection->key_bytes < entries->key_size)
		hp_dict_for_each(struct hp_held, held, entries)
			add(walk, hp_dict_key(entries, held), held->sequence, held->action,
			    held->data);
	else if ((only = hp_dict_find(entries, selection->key)))
		add(walk, selection->key, only->sequence, only->action, only->data);
}

static json_t *describe_table(const struct hp_listing *listing, const struct hp_program *program,
			      size_t index)
{
	const struct hp_table_schema *schema = &program->contents.schema.tables[index];
	const struct hp_table_contents *contents = &program->contents.tables[index];
	const struct hp_table *table = &program->tables[index];
	uint8_t data[HP_MAX_DATA_BYTES];
	int action = hp_word_decode(table, *table->default_word, data);

	/* The word has the place of a member or group, and not its ID. */
	if (schema->profile)
		memcpy(data, contents->default_entry.data, schema->settings_at);
	return json_pack("{s:s, s:o, s:b, s:I}", "table", schema->name, "default",
			 listing->describe_parts(schema, NULL, action, data), "default_is_set",
			 contents->is_default_set, "revision", (json_int_t)contents->revision);
}

struct hp_listing *hp_listing_take(const struct hp_program *program,
				   const struct hp_selection *selection)
{
	size_t index = selection->table;
	const struct hp_table_schema *table = &program->contents.schema.tables[index];
	struct hp_listing *listing = hp_alloc(1, sizeof(*listing));

	listing->table = table;
	listing->describe_parts = selection->as_numbers ? hp_entry_numbers : hp_entry_describe;
	listing->notes = json_array();
	listing->key_at = table->has_priorities ? sizeof(struct rank) : 0;
	listing->action_at = listing->key_at + hp_key_size(table);
	listing->data_at = listing->action_at + sizeof(uint16_t);
	listing->details_at = listing->item_size = listing->data_at + table->data_bytes;
	if (table->description) {
		listing->describe = describe_entry;
		listing->first_page = describe_table(listing, program, index);
	} else if (index == program->contents.schema.notes) {
		listing->describe = describe_note;
	} else {
		listing->describe =
			index == table->profile->groups ? describe_group : describe_member;
		listing->first_page = json_pack("{s:s}", "profile", table->name);
	}
	if (table->counter || table->has_timeouts || table->has_some_const_entries ||
	    listing->describe == describe_group || program->contents.tables[index].notes.count)
		listing->item_size += sizeof(struct details);

	if (!selection->only_default)
		add_selected(&(struct walk){ listing, program, selection });
	for (size_t i = listing->count / 2; i--;)
		sift_down(listing, i,
			  memcpy(item_at(listing, listing->count), item_at(listing, i),
				 listing->item_size));
	return listing;
}

void hp_listing_free(struct hp_listing *listing)
{
	if (!listing)
		return;
	json_decref(listing->first_page);
	json_decref(listing->notes);
	free(listing->items);
	free(listing->lists);
	free(listing);
}

json_t *hp_listing_page(struct hp_listing *listing)
{
	json_t *page = listing->first_page ?: json_object(), *entries = json_array();

	listing->first_page = NULL;
	for (; listing->count && json_array_size(entries) < PAGE_ENTRIES; listing->offset++) {
		json_array_append_new(entries, listing->describe(listing, listing->items));
		listing->count--;
		sift_down(listing, 0, item_at(listing, listing->count));
	}
	json_object_set_new(page, "entries", entries);
	json_object_set_new(page, "next",
			    listing->count ? json_integer(listing->offset) : json_null());
	return page;
}

size_t hp_listing_offset(const struct hp_listing *listing)
{
	return listing->offset;
}
