/* Writes a flow's two entries, with the changes that its translation makes to checksums. */
#include <errno.h>
#include <string.h>

#include "flows.h"

#define MOST_KEY_BYTES 37

static const struct {
	const char *name;
	int widths[FAMILIES];
} signature[PARAMETER_COUNT] = {
	[PARAMETER_SRC] = { "src", { 32, 128 } },
	[PARAMETER_DST] = { "dst", { 32, 128 } },
	[PARAMETER_SRC_PORT] = { "src_port", { 16, 16 } },
	[PARAMETER_DST_PORT] = { "dst_port", { 16, 16 } },
	[PARAMETER_SRC_CHANGE] = { "src_change", { 16, 0 } },
	[PARAMETER_DST_CHANGE] = { "dst_change", { 16, 0 } },
	[PARAMETER_SEGMENT_CHANGE] = { "segment_change", { 16, 16 } },
	[PARAMETER_LINK] = { "link", { 16, 16 } },
	[PARAMETER_PORT] = { "port", { 32, 32 } },
	[PARAMETER_VLAN] = { "vlan", { 16, 16 } },
	[PARAMETER_ID] = { "id", { 24, 24 } },
};

static bool bind_parameters(struct flow_table *table, enum family family)
{
	json_t *described;
	size_t i;

	json_array_foreach(table->role->table->actions[table->action].parameters, i, described) {
		const char *name;
		int offset, width;

		if (json_unpack(described, "{s:s, s:i, s:i}", "name", &name, "offset", &offset,
				"width", &width) ||
		    offset % 8)
			return false;
		for (enum flow_parameter parameter = 0; parameter < PARAMETER_COUNT; parameter++)
			if (!strcmp(name, signature[parameter].name))
				table->parameters[parameter] =
					(typeof(*table->parameters)){ offset, width };
	}
	for (enum flow_parameter parameter = 0; parameter < PARAMETER_COUNT; parameter++)
		if (table->parameters[parameter].width != signature[parameter].widths[family])
			return false;
	return true;
}

int flow_table_bind(struct flow_table *table, struct role *role, enum family family)
{
	const char *action = family == IPV4 ? "translate4" : "translate6";

	table->role = role;
	if (!role->table)
		return 0;
	table->action = hp_table_action(role->table, action);
	if (table->action < 0 || !bind_parameters(table, family))
		return hp_fail(EINVAL, "%s: the action %s must be flows.p4's", role->table->name,
			       action);
	return 0;
}

/* Returns the table, and leaves the key as that has it. */
static struct hp_table *table_key(const struct flows *flows, const struct hp_flow_key *key,
				  uint8_t bytes[MOST_KEY_BYTES])
{
	size_t size = address_size(family_of(key));

	bytes = mempcpy(bytes, key->src, size);
	bytes = mempcpy(bytes, key->dst, size);
	bytes = mempcpy(bytes, &key->src_port, sizeof(key->src_port));
	bytes = mempcpy(bytes, &key->dst_port, sizeof(key->dst_port));
	*bytes = key->protocol;
	return flows->tables[family_of(key)].role->table;
}

bool flow_table_has(const struct flows *flows, const struct hp_flow_key *key)
{
	uint8_t bytes[MOST_KEY_BYTES];
	const struct hp_table *table = table_key(flows, key, bytes);

	return table && hp_table_entry(table, bytes, table->key_width);
}

static uint16_t add_with_carry(uint32_t one, uint32_t other)
{
	return (one + other) + ((one + other) >> 16);
}

/*
 * It is 0 only for equal fields, and 0xffff for others with equal sums. Linux then recomputes the
 * checksum too, which turns one of 0xffff into 0.
 */
static uint16_t change_of(const void *old, const void *new, size_t size)
{
	const uint8_t *from = old, *to = new;
	uint16_t sum = 0;

	if (!memcmp(old, new, size))
		return 0;
	for (size_t i = 0; i < size; i += 2) {
		sum = add_with_carry(sum, 0xffff ^ (from[i] << 8 | from[i + 1]));
		sum = add_with_carry(sum, to[i] << 8 | to[i + 1]);
	}
	return sum ?: 0xffff;
}

static void put_bytes(const struct flow_table *table, uint8_t *data, enum flow_parameter parameter,
		      const void *bytes)
{
	memcpy(data + table->parameters[parameter].offset / 8, bytes,
	       table->parameters[parameter].width / 8);
}

static void put_number(const struct flow_table *table, uint8_t *data, enum flow_parameter parameter,
		       uint32_t number)
{
	uint32_t big_endian = htonl(number);

	put_bytes(table, data, parameter,
		  (uint8_t *)(&big_endian + 1) - table->parameters[parameter].width / 8);
}

/* A packet leaves as the opposite of what its answer arrives as. */
static void put_translation(const struct flow_table *table, uint8_t *data,
			    const struct hp_flow_key *key, const struct hp_flow_key *answer)
{
	size_t size = address_size(family_of(key));
	uint16_t src_change = change_of(key->src, answer->dst, size);
	uint16_t dst_change = change_of(key->dst, answer->src, size);
	uint16_t ports_change =
		add_with_carry(change_of(&key->src_port, &answer->dst_port, sizeof(key->src_port)),
			       change_of(&key->dst_port, &answer->src_port, sizeof(key->dst_port)));

	put_bytes(table, data, PARAMETER_SRC, answer->dst);
	put_bytes(table, data, PARAMETER_DST, answer->src);
	put_bytes(table, data, PARAMETER_SRC_PORT, &answer->dst_port);
	put_bytes(table, data, PARAMETER_DST_PORT, &answer->src_port);
	put_number(table, data, PARAMETER_SRC_CHANGE, src_change);
	put_number(table, data, PARAMETER_DST_CHANGE, dst_change);
	put_number(table, data, PARAMETER_SEGMENT_CHANGE,
		   add_with_carry(add_with_carry(src_change, dst_change), ports_change));
}

static int install_way(struct flows *flows, uint32_t number, enum way way)
{
	const struct flow *flow = &flows->all[number];
	const struct hp_flow_key *keys = flow->connection.keys;
	const struct flow_table *table = &flows->tables[family_of(keys)];
	uint8_t key[MOST_KEY_BYTES], data[HP_MAX_DATA_BYTES] = { 0 };
	struct hp_table *entries = table_key(flows, &keys[way], key);

	put_translation(table, data, &keys[way], &keys[!way]);
	put_number(table, data, PARAMETER_ID, number);
	put_number(table, data, PARAMETER_LINK, flow->links[way]);
	if (way == ORIGINAL && flow->connection.status & IPS_SRC_NAT) {
		const struct flow_link *out = hp_dict_find(&flows->links, &flow->links[REPLY]);

		put_number(table, data, PARAMETER_PORT, out->port);
		put_number(table, data, PARAMETER_VLAN, out->vlan);
	}
	return hp_table_set(entries, key, entries->key_width, table->action, data);
}

static void uninstall_way(struct flows *flows, uint32_t number, enum way way)
{
	uint8_t key[MOST_KEY_BYTES];
	struct hp_table *table = table_key(flows, &flows->all[number].connection.keys[way], key);

	hp_table_remove(table, key, table->key_width);
}

bool flow_install(struct flows *flows, uint32_t number)
{
	if (install_way(flows, number, ORIGINAL))
		return false;
	if (!install_way(flows, number, REPLY))
		return true;
	uninstall_way(flows, number, ORIGINAL);
	return false;
}

void flow_uninstall(struct flows *flows, uint32_t number)
{
	uninstall_way(flows, number, ORIGINAL);
	uninstall_way(flows, number, REPLY);
	flows->tables[family_of(flows->all[number].connection.keys)].role->has_overflowed = false;
}

bool flow_was_used_on_cards(const struct flows *flows, const struct flow *flow, bool recalls)
{
	for (enum way way = ORIGINAL; way < WAYS; way++) {
		uint8_t key[MOST_KEY_BYTES];
		const struct hp_table *table = table_key(flows, &flow->connection.keys[way], key);

		if (flows->cards.have_used(flows->cards.context, table, key, recalls))
			return true;
	}
	return false;
}
