#include "multicast.h"

#include <errno.h>
#include <string.h>
#include <sys/param.h>

#define MOST_NODES 4096
#define MOST_COPIES_TO_A_PORT (1 << HP_NTH_BITS)
#define MEMBER_BITS (HP_GROUP_BITS + HP_PORT_BITS + HP_NTH_BITS)

struct node {
	uint16_t replica_id, group; /* no packet goes to group 0, so that stands for none */
	struct hp_port_set ports;
};

const struct hp_table_schema hp_groups_schema = {
	.name = "multicast groups",
	.size = UINT16_MAX,
	.key_bytes = sizeof(uint16_t),
};

const struct hp_table_schema hp_nodes_schema = {
	.name = "multicast nodes",
	.size = MOST_NODES,
	.key_bytes = sizeof(uint16_t),
	.data_bytes = sizeof(struct node),
};

static bool has_symbol(const struct hp_table_schema *table, const char *symbol)
{
	return !strcmp(json_string_value(json_object_get(table->description, "symbol")) ?: "",
		       symbol);
}

/* A manifest is input too, so nothing is assumed of a table but what is checked here. */
static bool has_actions(const struct hp_table_schema *table, size_t count, size_t parameters)
{
	for (size_t i = 0; i < table->action_count; i++)
		if (table->actions[i].parameter_count != parameters)
			return false;
	return table->action_count == count;
}

void hp_multicast_find_tables(struct hp_schema *schema)
{
	schema->members = schema->sessions = -1;
	for (size_t i = 0; i < schema->table_count; i++) {
		struct hp_table_schema *table = &schema->tables[i];

		if (has_symbol(table, "hp_multicast") && table->key_count == 3 &&
		    has_actions(table, 1, 1)) {
			table->keys[2].may_be_omitted = true;
			schema->members = i;
		} else if (has_symbol(table, "hp_clone_sessions") && has_actions(table, 2, 2)) {
			schema->sessions = i;
		}
	}
}

/* ---- Staging */

static int read_group(json_t *given, uint32_t *group)
{
	if (hp_read_number(given, "a group", UINT16_MAX, group) || !*group)
		return hp_fail(EINVAL, "a group is a number from 1 to %u", UINT16_MAX);
	return 0;
}

static int read_node(json_t *given, uint32_t *node)
{
	return hp_read_number(given, "a node", MOST_NODES - 1, node);
}

static int read_ports(json_t *ports, struct hp_port_set *set)
{
	json_t *given;
	uint32_t port;
	size_t i;

	if (!json_is_array(ports))
		return hp_fail(EINVAL, "expected a list of ports");
	json_array_foreach(ports, i, given) {
		if (hp_read_number(given, "a port", HP_GROUP_PORTS - 1, &port))
			return -EINVAL;
		setbit(set->bits, port);
	}
	return 0;
}

static int read_replicas(json_t *replicas, struct hp_multicast_command *command)
{
	uint32_t port, id;
	json_t *pair;
	size_t i;

	if (!json_is_array(replicas))
		return hp_fail(EINVAL, "expected a list of replicas");
	json_array_foreach(replicas, i, pair) {
		if (hp_read_number(json_array_get(pair, 0), "a port", HP_GROUP_PORTS - 1, &port) ||
		    hp_read_number(json_array_get(pair, 1), "an instance", UINT16_MAX, &id))
			return -EINVAL;
		command->replicas[command->replica_count++] = (struct hp_replica){ port, id };
	}
	return 0;
}

int hp_session_stage(struct hp_changes *changes, const struct hp_schema *schema, json_t *change)
{
	const char *kind = json_string_value(json_array_get(change, 2)) ?: "";
	bool is_removal = json_array_size(change) == 2, is_group = !strcmp(kind, "group");
	json_t *target = json_array_get(change, 3);
	const struct hp_table_schema *table;
	const struct hp_field *data;
	struct hp_entry entry = { 0 };
	uint32_t session, number, length;

	if (schema->sessions < 0)
		return hp_fail(EINVAL, "the program never clones");
	table = &schema->tables[schema->sessions];
	if (hp_read_number(json_array_get(change, 1), "a session", (1 << HP_SESSION_BITS) - 1,
			   &session))
		return -EINVAL;
	hp_put_bits(entry.key, 0, HP_SESSION_BITS, session);
	hp_key_of_prefix(table, entry.key, HP_SESSION_BITS, entry.key);
	if (is_removal) {
		hp_changes_add_entry(changes, HP_REMOVE, schema, schema->sessions, entry.key, 0,
				     NULL);
		return 0;
	}
	if (!is_group && strcmp(kind, "port"))
		return hp_fail(EINVAL, "a session goes to a \"port\" or to a \"group\"");
	if ((is_group ? read_group(target, &number) :
			hp_read_number(target, "a port", HP_GROUP_PORTS - 1, &number)) ||
	    hp_read_number(json_array_get(change, 4), "a length", UINT32_MAX, &length))
		return -EINVAL;
	data = table->actions[is_group].parameters;
	hp_put_bits(entry.data, data[0].offset, data[0].width, number);
	hp_put_bits(entry.data, data[1].offset, data[1].width, length);
	hp_changes_add_entry(changes, HP_PUT, schema, schema->sessions, entry.key, is_group,
			     entry.data);
	return 0;
}

int hp_multicast_stage(struct hp_changes *changes, enum hp_multicast_verb verb, json_t *change)
{
	json_t *first = json_array_get(change, 1), *second = json_array_get(change, 2);
	size_t size = sizeof(struct hp_multicast_command) +
		      json_array_size(second) * sizeof(struct hp_replica);
	struct hp_multicast_command *command =
		(void *)hp_changes_add(changes, HP_MULTICAST, 0, size)->bytes;

	switch (command->verb = verb) {
	case HP_GROUP_CREATE:
	case HP_GROUP_DESTROY:
		return read_group(first, &command->group);
	case HP_GROUP_SET:
		return read_group(first, &command->group) ?: read_replicas(second, command);
	case HP_NODE_CREATE:
		return hp_read_number(first, "a replica ID", UINT16_MAX, &command->replica_id) ?:
			       read_ports(second, &command->ports);
	case HP_NODE_UPDATE:
		return read_node(first, &command->node) ?: read_ports(second, &command->ports);
	case HP_NODE_DESTROY:
		return read_node(first, &command->node);
	default:
		return read_group(first, &command->group) ?: read_node(second, &command->node);
	}
}

/* ---- Planning */

#define KEY(number) ((uint16_t[4]){ number })

static size_t groups(const struct hp_plan *plan)
{
	return HP_GROUPS(&plan->contents->schema);
}

static size_t nodes(const struct hp_plan *plan)
{
	return HP_NODES(&plan->contents->schema);
}

static size_t members(const struct hp_plan *plan)
{
	return plan->contents->schema.members;
}

/* The entry for the nth copy that a port gets. */
static struct hp_entry member(const struct hp_plan *plan, uint32_t group, struct hp_replica replica,
			      uint32_t nth)
{
	const struct hp_table_schema *table = &plan->contents->schema.tables[members(plan)];
	const struct hp_field *id = table->actions[0].parameters;
	struct hp_entry entry = { 0 };

	hp_put_bits(entry.key, 0, MEMBER_BITS,
		    (group << HP_PORT_BITS | replica.port) << HP_NTH_BITS | nth);
	hp_key_of_prefix(table, entry.key, MEMBER_BITS, entry.key);
	hp_put_bits(entry.data, id->offset, id->width, replica.id);
	return entry;
}

static int too_many_copies(uint32_t group, uint32_t port)
{
	return hp_fail(ENOSPC, "port %u can be in group %u at most %u times", port, group,
		       MOST_COPIES_TO_A_PORT);
}

static int join(struct hp_plan *plan, uint32_t group, struct hp_replica replica)
{
	for (uint32_t nth = 0; nth < MOST_COPIES_TO_A_PORT; nth++) {
		struct hp_entry entry = member(plan, group, replica, nth);

		if (!hp_plan_find(plan, members(plan), entry.key))
			return hp_plan_put(plan, members(plan), entry.key, 0, entry.data);
	}
	return too_many_copies(group, replica.port);
}

/* It may be gone already, as `hairpin table delete` does not go by nodes. */
static void leave(struct hp_plan *plan, uint32_t group, struct hp_replica replica)
{
	size_t data_bytes = plan->contents->schema.tables[members(plan)].data_bytes;

	for (uint32_t nth = 0; nth < MOST_COPIES_TO_A_PORT; nth++) {
		struct hp_entry entry = member(plan, group, replica, nth);
		const struct hp_held *held = hp_plan_find(plan, members(plan), entry.key);

		if (held && !memcmp(held->data, entry.data, data_bytes)) {
			hp_plan_remove(plan, members(plan), entry.key);
			return;
		}
	}
}

static bool is_surplus(const uint8_t *key, uint32_t group, const uint32_t *kept)
{
	__u64 word = 0;

	hp_key_from_bytes(&word, key, MEMBER_BITS);
	return hp_key_bits(&word, 0, HP_GROUP_BITS) == group &&
	       hp_key_bits(&word, HP_GROUP_BITS + HP_PORT_BITS, HP_NTH_BITS) >=
		       kept[hp_key_bits(&word, HP_GROUP_BITS, HP_PORT_BITS)];
}

/* Remove a group's entries, but for the first `kept[port]` of each port. */
static void trim_group(struct hp_plan *plan, uint32_t group, const uint32_t *kept)
{
	const struct hp_dict *sources[] = { &plan->touched[members(plan)],
					    &plan->contents->tables[members(plan)].entries };

	/* Removing an entry that is already among the touched does not move the others. */
	for (size_t i = 0; i < ARRAY_SIZE(sources); i++) {
		hp_dict_for_each(struct hp_held, held, sources[i]) {
			const uint8_t *key = hp_dict_key(sources[i], held);

			if (is_surplus(key, group, kept) && hp_plan_find(plan, members(plan), key))
				hp_plan_remove(plan, members(plan), key);
		}
	}
}

/* An entry that stays is not removed on the way, so that no packet misses its copy. */
static int set_members(struct hp_plan *plan, const struct hp_multicast_command *command)
{
	const struct hp_replica *first = command->replicas, *end = first + command->replica_count;
	uint32_t wanted[HP_GROUP_PORTS] = { 0 }, written[HP_GROUP_PORTS] = { 0 };

	for (const struct hp_replica *replica = first; replica < end; replica++)
		if (++wanted[replica->port] > MOST_COPIES_TO_A_PORT)
			return too_many_copies(command->group, replica->port);
	trim_group(plan, command->group, wanted);
	for (const struct hp_replica *replica = first; replica < end; replica++) {
		struct hp_entry entry =
			member(plan, command->group, *replica, written[replica->port]++);

		if (hp_plan_put(plan, members(plan), entry.key, 0, entry.data))
			return -ENOSPC;
	}
	return 0;
}

static bool find_node(const struct hp_plan *plan, uint32_t handle, struct node *node)
{
	const struct hp_held *held = hp_plan_find(plan, nodes(plan), KEY(handle));

	if (held)
		memcpy(node, held->data, sizeof(*node));
	return held;
}

/* Give a group exactly the command's replicas, and destroy its nodes. */
static int set_group(struct hp_plan *plan, const struct hp_multicast_command *command)
{
	size_t unseen = plan->counts[nodes(plan)];
	struct node node;

	for (uint32_t handle = 0; unseen; handle++) {
		if (!find_node(plan, handle, &node))
			continue;
		unseen--;
		if (node.group == command->group)
			hp_plan_remove(plan, nodes(plan), KEY(handle));
	}
	return set_members(plan, command) ?:
		       hp_plan_put(plan, groups(plan), KEY(command->group), 0, "");
}

static int check_group(const struct hp_plan *plan, uint32_t group)
{
	if (hp_plan_find(plan, groups(plan), KEY(group)))
		return 0;
	return hp_fail(ENOENT, "there is no group %u; mc_mgrp_create makes one", group);
}

static int change_node(struct hp_plan *plan, uint32_t handle, const struct node *old,
		       const struct node *new)
{
	for (uint32_t port = 0; port < HP_GROUP_PORTS; port++) {
		bool was_in = old->group && isset(old->ports.bits, port);
		bool is_in = isset(new->ports.bits, port) && new->group;

		if (was_in && !is_in)
			leave(plan, old->group, (struct hp_replica){ port, old->replica_id });
		if (is_in && !was_in &&
		    join(plan, new->group, (struct hp_replica){ port, new->replica_id }))
			return -ENOSPC;
	}
	return hp_plan_put(plan, nodes(plan), KEY(handle), 0, new);
}

/* As in BMv2, its nodes remain. */
static int destroy_group(struct hp_plan *plan, const struct hp_multicast_command *command)
{
	struct node node;

	if (check_group(plan, command->group))
		return -ENOENT;
	for (uint32_t handle = 0; handle < MOST_NODES; handle++)
		if (find_node(plan, handle, &node) && node.group == command->group) {
			node.group = 0;
			hp_plan_put(plan, nodes(plan), KEY(handle), 0, &node);
		}
	return set_group(plan, command) ?: hp_plan_remove(plan, groups(plan), KEY(command->group));
}

/* As in BMv2, it gets the lowest handle that is free. */
static int create_node(struct hp_plan *plan, const struct hp_multicast_command *command)
{
	struct node node = { .replica_id = command->replica_id, .ports = command->ports };
	uint32_t handle = 0;

	while (hp_plan_find(plan, nodes(plan), KEY(handle)))
		handle++;
	return hp_plan_put(plan, nodes(plan), KEY(handle), 0, &node);
}

static int plan_node(struct hp_plan *plan, const struct hp_multicast_command *command)
{
	uint32_t handle = command->node;
	struct node old, new;

	if (!find_node(plan, handle, &old))
		return hp_fail(ENOENT, "there is no node %u; the first that is made is 0", handle);
	new = old;
	switch (command->verb) {
	case HP_NODE_UPDATE:
		new.ports = command->ports;
		return change_node(plan, handle, &old, &new);
	case HP_NODE_ASSOCIATE:
		if (old.group)
			return hp_fail(EEXIST, "node %u is already in group %u", handle, old.group);
		new.group = command->group;
		return check_group(plan, new.group) ?: change_node(plan, handle, &old, &new);
	case HP_NODE_DISSOCIATE:
		if (old.group != command->group)
			return hp_fail(ENOENT, "node %u is not in group %u", handle,
				       command->group);
		new.group = 0;
		return change_node(plan, handle, &old, &new);
	default:
		new.group = 0;
		return change_node(plan, handle, &old, &new) ?:
			       hp_plan_remove(plan, nodes(plan), KEY(handle));
	}
}

int hp_multicast_plan(struct hp_plan *plan, const struct hp_multicast_command *command)
{
	switch (command->verb) {
	/* Creating a group starts it afresh, so that a file can be loaded again. */
	case HP_GROUP_CREATE:
	case HP_GROUP_SET:
		return set_group(plan, command);
	case HP_GROUP_DESTROY:
		return destroy_group(plan, command);
	case HP_NODE_CREATE:
		return create_node(plan, command);
	default:
		return plan_node(plan, command);
	}
}

/* ---- Reading */

static json_t *describe_node(uint32_t handle, const struct hp_held *held)
{
	json_t *ports = json_array();
	struct node node;

	memcpy(&node, held->data, sizeof(node));
	for (uint32_t port = 0; port < HP_GROUP_PORTS; port++)
		if (isset(node.ports.bits, port))
			json_array_append_new(ports, json_integer(port));
	return json_pack("{s:i, s:i, s:i, s:o}", "handle", handle, "replica_id", node.replica_id,
			 "group", node.group, "ports", ports);
}

json_t *hp_multicast_describe(const struct hp_contents *contents)
{
	const struct hp_dict *group_rows = &contents->tables[HP_GROUPS(&contents->schema)].entries;
	const struct hp_dict *node_rows = &contents->tables[HP_NODES(&contents->schema)].entries;
	json_t *all_groups = json_array(), *all_nodes = json_array();
	const struct hp_held *held;

	for (uint32_t group = 1; json_array_size(all_groups) < group_rows->count; group++)
		if (hp_dict_find(group_rows, KEY(group)))
			json_array_append_new(all_groups, json_integer(group));
	for (uint32_t handle = 0; json_array_size(all_nodes) < node_rows->count; handle++)
		if ((held = hp_dict_find(node_rows, KEY(handle))))
			json_array_append_new(all_nodes, describe_node(handle, held));
	return json_pack("{s:o, s:o}", "groups", all_groups, "nodes", all_nodes);
}
