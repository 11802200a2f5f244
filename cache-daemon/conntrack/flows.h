/*
 * Flows: the entries of Linux's conntrack that a program's tables hold. flows.p4 is the other side.
 *
 * The program offers a flow once it has handed some of its packets on. We look it up in conntrack,
 * and take it if it may bypass the rules (admission.c). Conntrack sees no more of its packets, so
 * we visit each flow a few times within its timeout, and tell Linux if it was used (upkeep.c).
 *
 * Giving a flow up is always safe: Linux forwards it, and it is offered again. That is the answer
 * to every doubt, so nothing here ever dumps conntrack's table (sync.c).
 */
#pragma once

#include "ctnetlink.h"
#include "mirror/mirror.h"

#define TICKS_A_SECOND 10

/* Why a flow is left to Linux. docs/gateway.md explains each. */
#define REFUSALS(X)         \
	X(untracked)        \
	X(not_in_flowtable) \
	X(not_established)  \
	X(special)          \
	X(not_forwarded)    \
	X(bypass)           \
	X(only_replies)     \
	X(no_events)        \
	X(table_full)

/* Why one was given up. */
#define ENDINGS(X) X(closed) X(deleted) X(idle) X(changed)

#define AS_REFUSAL(name) REFUSED_##name,
enum refusal { ADMITTED, REFUSALS(AS_REFUSAL) REFUSAL_COUNT };

#define AS_ENDING(name) ENDED_##name,
enum ending { ENDINGS(AS_ENDING) ENDING_COUNT };

/* The interface by which one direction's packets arrive, and the other's leave. */
struct flow_link {
	uint32_t ifindex, port;
	uint16_t id, vlan;
};

struct flow {
	struct connection connection; /* as of the last visit */
	uint16_t links[WAYS];
	uint32_t own_timeout; /* seconds, if a rule gave it more than the usual */
	uint32_t routes_seen; /* the mirror's count of changes, when the links were found */
	bool is_resting;      /* it has closed, and may not be taken again just yet */
	bool is_suspended;    /* we have closed it, and no packet has */
};

/* Of flows.p4's two actions. */
enum flow_parameter {
	PARAMETER_SRC,
	PARAMETER_DST,
	PARAMETER_SRC_PORT,
	PARAMETER_DST_PORT,
	PARAMETER_SRC_CHANGE,
	PARAMETER_DST_CHANGE,
	PARAMETER_SEGMENT_CHANGE,
	PARAMETER_LINK,
	PARAMETER_PORT,
	PARAMETER_VLAN,
	PARAMETER_ID,
	PARAMETER_COUNT
};

/* One of the tables, and where its action has each parameter. */
struct flow_table {
	struct role *role;
	int action;
	struct {
		int offset, width; /* 0 wide if the action lacks it */
	} parameters[PARAMETER_COUNT];
};

/* The cards, whose packets do not mark a flow as used. */
struct flow_cards {
	void *context;
	/* Whether they have used an entry since the last call. If so, `recalls` takes it off them.
	 */
	bool (*have_used)(void *context, const struct hp_table *table, const uint8_t *key,
			  bool recalls);
};

struct flows {
	struct mirror *mirror;
	struct flow_cards cards;
	struct flow_table tables[FAMILIES];
	volatile struct hp_flows *shared;
	struct ring_buffer *reports;
	struct mnl_socket *requests, *events;

	bool takes_established, has_flowtable, needs_flowtables, is_listening;
	bool may_take;				      /* in this turn */
	bool is_tracked[FAMILIES], has_nat[FAMILIES]; /* as of the last survey */

	/* By number. `due` is the tick of the next visit, or 0 where there is no flow. */
	struct flow *all;
	uint32_t *due;
	size_t room, due_room;
	struct hp_arena unused_numbers;
	struct hp_pool number_pool;
	struct hp_dict numbers; /* by the original direction's key */
	struct hp_dict links;	/* link_id_t -> struct flow_link, for those that flows have used */

	uint32_t tick;
	uint32_t next_to_visit;	       /* in this tick */
	uint32_t patience;	       /* how many more offers may come to nothing in this tick */
	uint64_t deadline;	       /* of this turn */
	int64_t opened_at, busy_since; /* milliseconds */
	bool is_behind;		       /* the tables hold flows that are closed only for the host */

	struct {
		uint32_t read_at, tcp, udp, flowtable_tcp, flowtable_udp;
	} timeouts;
	struct {
		uint64_t taken, overflows, refused[REFUSAL_COUNT], ended[ENDING_COUNT];
	} counts;
};

/* sync.c. `flows` stays NULL for a program without such a table, which the others accept. */
int flows_open(struct flows **flows, struct mirror *mirror, struct flow_cards cards,
	       bool takes_established);
void flows_close(struct flows *flows);
/*
 * Do a bounded part of what there is to do. Returns how many milliseconds may pass before more,
 * unless the mirror's descriptor becomes readable.
 */
int flows_work(struct flows *flows);

/* admission.c */
void flow_offer(struct flows *flows, const struct hp_flow_key *key);
/* Why a flow would not be taken now. This changes nothing. */
enum refusal flow_judge(struct flows *flows, const struct hp_flow_key *key, struct flow *flow);
enum refusal connection_judge(const struct flows *flows, const struct connection *connection);
/* The link that leads to a direction's source, or 0 if it is no port's. */
uint16_t flow_find_link(struct flows *flows, const struct hp_flow_key *key);
bool flow_link_is_current(const struct flows *flows, const struct flow_link *link);
uint32_t flows_count_route_changes(const struct flows *flows);

/* upkeep.c. Visiting returns whether it got to the end of this tick's. */
bool flows_visit(struct flows *flows);
/* Make conntrack's entry fit to be bypassed, and plan the first visit. */
int flow_begin(struct flows *flows, uint32_t number);
void flow_end(struct flows *flows, uint32_t number, enum ending ending);
/* Stop the host's use of a flow at once, and leave the rest to the next visit. */
void flow_suspend(struct flows *flows, uint32_t number);

/* entries.c */
int flow_table_bind(struct flow_table *table, struct role *role, enum family family);
bool flow_table_has(const struct flows *flows, const struct hp_flow_key *key);
/* Both directions, or neither. */
bool flow_install(struct flows *flows, uint32_t number);
void flow_uninstall(struct flows *flows, uint32_t number);
bool flow_was_used_on_cards(const struct flows *flows, const struct flow *flow, bool recalls);

/* reports.c. Each is null for no flows. */
json_t *flows_report(const struct flows *flows);
json_t *flows_explain(struct flows *flows, const uint8_t *frame, size_t size);
