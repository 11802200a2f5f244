/*
 * Multicast groups, and BMv2's nodes: a replica ID with a set of ports, in at most one group.
 *
 * Programs read only the table `multicast`, which has an entry for each copy. Groups and nodes are
 * two more tables that exist only here, so batches and the store treat them as any other. Clone
 * sessions are the entries of the table `clone_sessions`.
 */
#pragma once

#include <replication/intrinsics.h>

#include "plan.h"

#define HP_GROUP_PORTS (1 << HP_PORT_BITS)

extern const struct hp_table_schema hp_groups_schema, hp_nodes_schema;

enum hp_multicast_verb {
	HP_GROUP_CREATE,
	HP_GROUP_DESTROY,
	HP_GROUP_SET, /* as P4Runtime does it, with no nodes */
	HP_NODE_CREATE,
	HP_NODE_UPDATE,
	HP_NODE_DESTROY,
	HP_NODE_ASSOCIATE,
	HP_NODE_DISSOCIATE,
};

struct hp_port_set {
	uint8_t bits[HP_GROUP_PORTS / 8];
};

struct hp_multicast_command {
	enum hp_multicast_verb verb;
	uint32_t group, node, replica_id;
	struct hp_port_set ports;
	size_t replica_count; /* for HP_GROUP_SET */
	struct hp_replica {
		uint16_t port, id;
	} replicas[];
};

/* Set the schema's `members` and `sessions`. */
void hp_multicast_find_tables(struct hp_schema *schema);

/* Append the change "set_session" or "remove_session". */
int hp_session_stage(struct hp_changes *changes, const struct hp_schema *schema, json_t *change);

/* Check the arguments of a change, from the one at index 1, and append it as a command. */
int hp_multicast_stage(struct hp_changes *changes, enum hp_multicast_verb verb, json_t *change);
int hp_multicast_plan(struct hp_plan *plan, const struct hp_multicast_command *command);

/* The result of the method `multicast`: the groups and the nodes, in order. */
json_t *hp_multicast_describe(const struct hp_contents *contents);
