#include "table.h"

#include <endian.h>
#include <errno.h>
#include <readers.h>
#include <stdlib.h>
#include <string.h>

/* A prefix with its spare bits cleared: as readers want it, and as `entries` is keyed. */
struct prefix {
	__u64 words[HP_MAX_KEY_BITS / 64];
	uint8_t entry_key[HP_MAX_KEY_BYTES + sizeof(uint16_t)];
};

static const __u64 everything[HP_MAX_KEY_BITS / 64];

static struct prefix make_prefix(const struct hp_table *table, const uint8_t *key, uint16_t length)
{
	struct prefix prefix = { 0 };

	memcpy(prefix.entry_key, key, hp_bytes_for(length));
	if (length % 8)
		prefix.entry_key[length / 8] &= 0xff00 >> length % 8;
	memcpy(prefix.words, prefix.entry_key, sizeof(prefix.words));
	for (size_t i = 0; i * 64 < length; i++)
		prefix.words[i] = be64toh(prefix.words[i]);
	memcpy(prefix.entry_key + hp_bytes_for(table->key_width), &length, sizeof(length));
	return prefix;
}

static unsigned int action_of(const struct hp_table *table, uint32_t word)
{
	return (word & ((1U << table->action_bits) - 1)) - 1;
}

const struct hp_action *hp_word_action(const struct hp_table *table, uint32_t word)
{
	return action_of(table, word) < table->action_count ?
		       &table->actions[action_of(table, word)] :
		       NULL;
}

const uint8_t *hp_word_record(const struct hp_table *table, uint32_t word)
{
	return table->records + (word >> table->action_bits) * table->record_bytes;
}

void hp_table_watch(struct hp_table *table, struct hp_watcher *watcher, hp_table_changed *changed)
{
	*watcher = (struct hp_watcher){ changed, table->watchers };
	table->watchers = watcher;
}

void hp_table_unwatch(struct hp_table *table, const struct hp_watcher *watcher)
{
	struct hp_watcher **link = &table->watchers;

	while (*link != watcher)
		link = &(*link)->next;
	*link = watcher->next;
}

static void tell_watchers(const struct hp_table *table, const __u64 *prefix, unsigned int length)
{
	for (struct hp_watcher *watcher = table->watchers; watcher; watcher = watcher->next)
		watcher->changed(watcher, prefix, length);
}

static uint32_t new_record(struct hp_table *table, const uint8_t *padded)
{
	uint32_t index = hp_pool_take(&table->record_pool, &table->unused_records, 1);

	if (index)
		memcpy(table->records + index * table->record_bytes, padded, table->record_bytes);
	return index;
}

static uint32_t take_record(struct hp_table *table, const uint8_t *data, size_t size)
{
	uint8_t padded[HP_MAX_DATA_BYTES] = { 0 };
	struct hp_record_use *use;

	memcpy(padded, data, size);
	if (table->is_counted)
		return new_record(table, padded);
	use = hp_dict_add(&table->record_uses, padded);
	if (!use->index && !(use->index = new_record(table, padded))) {
		hp_dict_remove(&table->record_uses, use);
		return 0;
	}
	use->entries++;
	return use->index;
}

/* The word for an action and its data, or 0 if it needs a record and none is left. */
static uint32_t take_word(struct hp_table *table, unsigned int action, const uint8_t *data)
{
	unsigned int bits = table->actions[action].bits;
	uint32_t payload = 0;

	if (table->actions[action].is_inline) {
		for (size_t i = 0; i < hp_bytes_for(bits); i++)
			payload = payload << 8 | data[i];
		payload >>= -bits % 8;
	} else if (!(payload = take_record(table, data, hp_bytes_for(bits)))) {
		return 0;
	}
	return payload << table->action_bits | (action + 1);
}

static void release_word(struct hp_table *table, uint32_t word)
{
	struct hp_record_use *use;

	if (!word || table->actions[action_of(table, word)].is_inline)
		return;
	if (!table->is_counted) {
		use = hp_dict_find(&table->record_uses, hp_word_record(table, word));
		if (--use->entries)
			return;
		hp_dict_remove(&table->record_uses, use);
	}
	hp_pool_retire(&table->record_pool, word >> table->action_bits);
}

static int check_length(const struct hp_table *table, unsigned int length)
{
	if (table->list.first || length > table->key_width ||
	    (table->is_hash && length < table->key_width))
		return hp_fail(EINVAL, "%s: no entry can have a prefix of %u bits", table->name,
			       length);
	return 0;
}

static int check_action(const struct hp_table *table, unsigned int action)
{
	if (action >= table->action_count)
		return hp_fail(EINVAL, "%s: there is no action %u", table->name, action);
	return 0;
}

static int full(const struct hp_table *table)
{
	return hp_fail(ENOSPC, "%s: the table is full", table->name);
}

int hp_table_set(struct hp_table *table, const uint8_t *key, unsigned int length,
		 unsigned int action, const uint8_t *data)
{
	struct prefix prefix;
	uint32_t word, old, *entry;

	if (check_length(table, length) || check_action(table, action))
		return -EINVAL;
	prefix = make_prefix(table, key, length);
	word = take_word(table, action, data);
	if (!word)
		return full(table);
	if (table->is_hash ? !hp_hash_set(&table->hash, prefix.words, word) :
			     !hp_trie_set(&table->trie, prefix.words, length, word)) {
		release_word(table, word);
		return full(table);
	}
	entry = hp_dict_add(&table->entries, prefix.entry_key);
	table->entries_by_length[length] += !*entry;
	old = *entry;
	*entry = word;
	release_word(table, old);
	if (word != old)
		tell_watchers(table, prefix.words, length);
	return 0;
}

uint32_t hp_table_entry(const struct hp_table *table, const uint8_t *key, unsigned int length)
{
	const uint32_t *entry = NULL;

	if (length <= table->key_width)
		entry = hp_dict_find(&table->entries, make_prefix(table, key, length).entry_key);
	return entry ? *entry : 0;
}

/* The word of the longest prefix of `key` that is shorter than *length, and its length. */
static uint32_t find_shorter(const struct hp_table *table, const uint8_t *key, unsigned int *length)
{
	while (*length) {
		uint32_t word;

		if (table->entries_by_length[--*length] &&
		    (word = hp_table_entry(table, key, *length)))
			return word;
	}
	return 0;
}

int hp_table_remove(struct hp_table *table, const uint8_t *key, unsigned int length)
{
	struct prefix prefix;
	uint32_t *entry;

	if (check_length(table, length))
		return -EINVAL;
	prefix = make_prefix(table, key, length);
	entry = hp_dict_find(&table->entries, prefix.entry_key);
	if (!entry)
		return hp_fail(ENOENT, "%s: there is no such entry", table->name);

	if (table->is_hash) {
		hp_hash_remove(&table->hash, prefix.words);
	} else {
		unsigned int shorter_length = length;
		uint32_t shorter_word = find_shorter(table, key, &shorter_length);

		hp_trie_remove(&table->trie, prefix.words, length, shorter_length, shorter_word);
	}
	table->entries_by_length[length]--;
	release_word(table, *entry);
	hp_dict_remove(&table->entries, entry);
	tell_watchers(table, prefix.words, length);
	return 0;
}

int hp_table_set_row(struct hp_table *table, const struct hp_row *row, unsigned int action,
		     const uint8_t *data)
{
	size_t size = table->list.key_words * sizeof(__u64);
	uint32_t *entry = hp_dict_find(&table->entries, row), old = entry ? *entry : 0, word;
	__u64 key[2 * HP_MAX_KEY_BITS / 64];

	memcpy(key, make_prefix(table, row->value, table->key_width).words, size);
	memcpy((uint8_t *)key + size, make_prefix(table, row->mask, table->key_width).words, size);
	if (!data) {
		if (!entry)
			return hp_fail(ENOENT, "%s: there is no such entry", table->name);
		hp_list_remove(&table->list, key, row->priority);
		hp_dict_remove(&table->entries, entry);
	} else {
		if (check_action(table, action))
			return -EINVAL;
		word = take_word(table, action, data);
		if (!word || !hp_list_set(&table->list, key, row->priority, word)) {
			release_word(table, word);
			return full(table);
		}
		*(uint32_t *)hp_dict_add(&table->entries, row) = word;
	}
	release_word(table, old);
	return 0;
}

int hp_table_set_default(struct hp_table *table, unsigned int action, const uint8_t *data)
{
	uint32_t word, old = *table->default_word;

	if (check_action(table, action))
		return -EINVAL;
	word = take_word(table, action, data);
	if (!word)
		return full(table);
	hp_publish(table->default_word, word);
	release_word(table, old);
	if (word != old)
		tell_watchers(table, NULL, 0);
	return 0;
}

void hp_table_abandon(struct hp_table *table, const uint8_t *key, unsigned int action,
		      const uint8_t *data)
{
	struct prefix prefix = make_prefix(table, key, table->key_width);

	hp_trie_abandon(&table->trie, prefix.words, take_word(table, action, data));
	table->has_abandoned = true;
	tell_watchers(table, everything, 0);
}

void hp_table_clear(struct hp_table *table)
{
	hp_dict_for_each(uint32_t, entry, &table->entries)
		release_word(table, *entry);
	hp_dict_clear(&table->entries);
	memset(table->entries_by_length, 0, sizeof(table->entries_by_length));

	if (table->is_hash) {
		memset(table->hash.buckets, 0, sizeof(uint32_t) << table->hash.bucket_bits);
		hp_hash_destroy(&table->hash);
		hp_hash_init(&table->hash);
	} else {
		memset(table->trie.cells, 0, sizeof(uint32_t) << table->trie.first_stride);
		hp_trie_destroy(&table->trie);
		hp_trie_init(&table->trie);
	}
	table->has_abandoned = false;
	tell_watchers(table, everything, 0);
	/* Nodes are about to be used afresh, and a reader may still be in one. */
	hp_wait_for_readers();
}

int hp_table_match(const struct hp_table *table, const uint8_t *key, uint8_t *data)
{
	struct prefix prefix = make_prefix(table, key, table->key_width);
	const struct hp_hash *hash = &table->hash;
	const struct hp_trie *trie = &table->trie;
	uint32_t word = 0;

	if (table->is_hash)
		word = hp_hash_find(hash->buckets, hash->bucket_bits, hp_hash_nodes(hash),
				    hash->node_count, prefix.words, hash->key_words);
	else if (trie->width)
		word = hp_trie_find(trie->cells, trie->cell_count, prefix.words, trie->width,
				    trie->first_stride, trie->second_stride);
	return word ? hp_word_decode(table, word, data) : -ENOENT;
}

int hp_word_decode(const struct hp_table *table, uint32_t word, uint8_t *data)
{
	const struct hp_action *action = &table->actions[action_of(table, word)];

	memset(data, 0, hp_bytes_for(action->bits));
	if (action->is_inline)
		hp_put_bits(data, 0, action->bits, word >> table->action_bits);
	else
		memcpy(data, hp_word_record(table, word), hp_bytes_for(action->bits));
	return action_of(table, word);
}

uint32_t hp_table_word(const struct hp_table *table, const __u64 *key, unsigned int length)
{
	const struct hp_hash *hash = &table->hash;

	if (!table->is_hash)
		return hp_trie_word(&table->trie, key, length);
	return hp_hash_find(hash->buckets, hash->bucket_bits, hp_hash_nodes(hash), hash->node_count,
			    key, hash->key_words);
}

void hp_table_each(const struct hp_table *table,
		   void (*visit)(void *context, const __u64 *key, unsigned int length,
				 uint32_t word),
		   void *context)
{
	hp_dict_for_each(uint32_t, word, &table->entries) {
		const uint8_t *key = hp_dict_key(&table->entries, word);
		uint16_t length;

		memcpy(&length, key + hp_bytes_for(table->key_width), sizeof(length));
		visit(context, make_prefix(table, key, length).words, length, *word);
	}
}

int hp_table_action(const struct hp_table *table, const char *name)
{
	for (unsigned int i = 0; i < table->action_count; i++)
		if (!strcmp(table->actions[i].name, name))
			return i;
	return -1;
}

void hp_put_bits(uint8_t *bytes, unsigned int offset, unsigned int width, uint64_t value)
{
	for (unsigned int bit = offset; bit < offset + width; bit++)
		bytes[bit / 8] |= (value >> (offset + width - 1 - bit) & 1) << (7 - bit % 8);
}

void hp_table_destroy(struct hp_table *table)
{
	hp_list_destroy(&table->list);
	hp_hash_destroy(&table->hash);
	hp_trie_destroy(&table->trie);
	hp_dict_clear(&table->entries);
	hp_dict_clear(&table->record_uses);
	hp_pool_clear(&table->record_pool);
	free(table->actions);
	if (table->p4c.layout)
		free(table->default_word);
}
