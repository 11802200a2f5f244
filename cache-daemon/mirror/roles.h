/* The program's tables, by their @linux roles. hairpin.p4 is the other side of this contract. */
#pragma once

#include "lib/program.h"
#include "netlink/messages.h"
#include "reasons.h"

#define MAX_ARGUMENTS 7

enum action {
	LEAVE_TO_STACK,
	LEAVE_TO_FIB,
	RECEIVE,
	RECEIVE_GATED,
	RECEIVE_STRICT,
	RECEIVE_LOOSE,
	VIA,
	SPREAD,
	SPREAD_BY,
	ON_LINK,
	FORWARD,
	NO_ACTION,
	ACTION_COUNT
};

/* An action, with its data in the order of its parameters. The first two take an enum reason. */
struct answer {
	enum action action;
	uint64_t arguments[MAX_ARGUMENTS];
};

static inline struct answer to_stack(enum reason reason)
{
	return (struct answer){ LEAVE_TO_STACK, { reason } };
}

struct role {
	struct hp_table *table; /* NULL if the program has none; writes are then ignored */
	const uint8_t *reasons;
	bool has_overflowed;
	struct bound_action {
		int index; /* -1 if the table does not list it */
		struct {
			int offset, width;
		} parameters[MAX_ARGUMENTS];
	} actions[ACTION_COUNT];
};

struct roles {
	struct role interfaces, groups, next_hops, icmp_errors;
	struct role sources[FAMILIES], locals[FAMILIES], routes[FAMILIES], neighbours[FAMILIES];
	struct role gates[FAMILIES], reverse_paths;
	struct role flows[FAMILIES]; /* conntrack/ writes these */
	const char *stale_use;	     /* the counter's symbol, or NULL */
	size_t stale_use_number;
	uint8_t reasons[REASON_COUNT];
};

/* gates.p4 names the fields. The two addresses follow. */
#define GATE_KEY                                                              \
	"ternary bit<16>, ternary bit<32>, ternary bit<12>, ternary bit<1>, " \
	"ternary bit<1>, ternary bit<1>, ternary bit<8>, ternary bit<8>, "

/*
 * Each role's name, its member above, and what the compiler requires of its table: the key, and an
 * action besides leave_to_stack.
 */
#define TABLE_ROLES(X)                                                                   \
	X(interfaces, interfaces, "exact bit<32>, exact bit<12>, exact bit<1>", receive) \
	X(sources4, sources[IPV4], "lpm bit<32>", NoAction)                              \
	X(sources6, sources[IPV6], "lpm bit<128>", NoAction)                             \
	X(routes4, routes[IPV4], "lpm bit<32>", via)                                     \
	X(routes6, routes[IPV6], "lpm bit<128>", via)                                    \
	X(groups, groups, "exact bit<12>, exact bit<8>", via)                            \
	X(neighbours4, neighbours[IPV4], "exact bit<16>, exact bit<32>", via)            \
	X(neighbours6, neighbours[IPV6], "exact bit<16>, exact bit<128>", via)           \
	X(next_hops, next_hops, "exact bit<16>", forward)                                \
	X(gates4, gates[IPV4], GATE_KEY "ternary bit<32>, ternary bit<32>", NoAction)    \
	X(gates6, gates[IPV6], GATE_KEY "ternary bit<128>, ternary bit<128>", NoAction)  \
	X(reverse_paths4, reverse_paths,                                                 \
	  "exact bit<16>, exact bit<12>, exact bit<16>, exact bit<16>", NoAction)        \
	X(locals4, locals[IPV4], "lpm bit<32>", NoAction)                                \
	X(icmp_errors4, icmp_errors, "exact bit<32>", NoAction)                          \
	X(flows4, flows[IPV4], "exact bit<32>, exact bit<32>, " FLOW_KEY, translate4)    \
	X(flows6, flows[IPV6], "exact bit<128>, exact bit<128>, " FLOW_KEY, translate6)

/* After the two addresses: the ports and the protocol. */
#define FLOW_KEY "exact bit<16>, exact bit<16>, exact bit<8>"

int roles_bind(struct roles *roles, struct hp_program *program);

/* The role's member for a name in the manifest, or NULL. */
struct role *roles_find(struct roles *roles, const char *name);

bool role_has(const struct role *role, enum action action);

/*
 * Keys are as in the table. These hand on to the stack where the table lacks leave_to_fib.
 * role_set() returns false, and notes the overflow, if the table is full.
 */
bool role_set(struct role *role, const uint8_t *key, unsigned int length, struct answer answer);
void role_remove(struct role *role, const uint8_t *key, unsigned int length);
/* The same for a table with priorities. */
bool role_set_row(struct role *role, const struct hp_row *row, struct answer answer);
void role_remove_row(struct role *role, const struct hp_row *row);
void role_set_default(struct role *role, struct answer answer);
void role_abandon(struct role *role, const uint8_t *key, struct answer answer);
void role_clear(struct role *role);
/* Remove the entries of the keys that are `written` and not `wanted`, which then takes its place.
 */
void role_keep_only(struct role *role, struct hp_dict *written, struct hp_dict wanted,
		    unsigned int length);
/* What a packet would find, with only the first of the action's arguments. */
struct answer role_match(const struct role *role, const uint8_t *key, struct answer on_miss);

static inline uint64_t mac_number(const uint8_t mac[ETH_ALEN])
{
	uint64_t number = 0;

	for (int i = 0; i < ETH_ALEN; i++)
		number = number << 8 | mac[i];
	return number;
}
