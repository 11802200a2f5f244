/*
 * Keeps conntrack's timeouts true for the flows whose packets it does not see.
 *
 * A visit gives an entry the timeout that it would have had from its last packet. A flowtable has
 * a timeout of its own, which nothing but a packet refreshes, so there Linux gets the next one. An
 * idle flow is given up long before it expires: expiry sends its event only some time later.
 */
#include <string.h>
#include <sys/param.h>

#include "flows.h"
#include "lib/change.h"

#define LONGEST_INTERVAL (30 * TICKS_A_SECOND)
/* Packets that overtook the entries may have undone what conntrack_refresh() did. */
#define FIRST_INTERVAL TICKS_A_SECOND
/* For Linux to act on the packet that closed a flow. */
#define REST TICKS_A_SECOND

#define SECONDS(name) read_sysctl("/proc/sys/net/netfilter/" name)

/* The seconds for which the flowtable, or else conntrack, keeps a flow after a packet. */
static uint32_t timeout_of(struct flows *flows, const struct flow *flow)
{
	bool is_tcp = flow->connection.keys->protocol == IPPROTO_TCP;

	if (flows->timeouts.read_at != flows->tick)
		flows->timeouts = (typeof(flows->timeouts)){
			.read_at = flows->tick,
			.tcp = SECONDS("nf_conntrack_tcp_timeout_established"),
			.udp = SECONDS("nf_conntrack_udp_timeout_stream"),
			.flowtable_tcp = SECONDS("nf_flowtable_tcp_timeout"),
			.flowtable_udp = SECONDS("nf_flowtable_udp_timeout"),
		};
	if (is_in_flowtable(&flow->connection))
		return is_tcp ? flows->timeouts.flowtable_tcp : flows->timeouts.flowtable_udp;
	return MAX(flow->own_timeout, is_tcp ? flows->timeouts.tcp : flows->timeouts.udp);
}

/* An idle flow is noticed within two of these. */
static uint32_t interval_of(struct flows *flows, const struct flow *flow)
{
	uint64_t ticks = (uint64_t)timeout_of(flows, flow) * TICKS_A_SECOND / 4;

	return MAX(1, MIN(ticks, LONGEST_INTERVAL));
}

static uint16_t idle_ticks(const struct flows *flows, uint32_t number)
{
	return flows->tick - flows->shared->states[number].used_at;
}

static int refresh(struct flows *flows, uint32_t number)
{
	const struct flow *flow = &flows->all[number];
	uint32_t timeout = timeout_of(flows, flow),
		 idle = idle_ticks(flows, number) / TICKS_A_SECOND;

	if (is_in_flowtable(&flow->connection))
		return 0;
	return conntrack_refresh(flows->requests, &flow->connection, timeout - MIN(idle, timeout));
}

int flow_begin(struct flows *flows, uint32_t number)
{
	struct flow *flow = &flows->all[number];

	if (flow->connection.timeout > timeout_of(flows, flow))
		flow->own_timeout = flow->connection.timeout;
	flows->due[number] = flows->tick + MIN(FIRST_INTERVAL, interval_of(flows, flow));
	return refresh(flows, number);
}

static void forget(struct flows *flows, uint32_t number)
{
	hp_dict_remove(&flows->numbers,
		       hp_dict_find(&flows->numbers, flows->all[number].connection.keys));
	flows->due[number] = 0;
	hp_pool_retire(&flows->number_pool, number);
}

void flow_end(struct flows *flows, uint32_t number, enum ending ending)
{
	struct flow *flow = &flows->all[number];

	if (!flow->is_resting) {
		flow_uninstall(flows, number);
		flows->counts.ended[ending]++;
	}
	flow->is_resting = ending == ENDED_closed;
	if (flow->is_resting)
		flows->due[number] = flows->tick + REST;
	else
		forget(flows, number);
}

void flow_suspend(struct flows *flows, uint32_t number)
{
	flows->shared->states[number].is_closed = flows->all[number].is_suspended = true;
	flows->due[number] = flows->tick;
	flows->next_to_visit = 1;
	flows->is_behind = true;
}

static bool has_same_links(struct flows *flows, struct flow *flow)
{
	uint32_t changes = flows_count_route_changes(flows);

	if (flow->routes_seen == changes || flows->mirror->behind)
		return true;
	flow->routes_seen = changes;
	for (enum way way = ORIGINAL; way < WAYS; way++)
		if (flow_find_link(flows, &flow->connection.keys[way]) != flow->links[way])
			return false;
	return true;
}

static void keep_alive(struct flows *flows, uint32_t number)
{
	volatile struct hp_flow_state *state = &flows->shared->states[number];
	const struct flow *flow = &flows->all[number];
	bool wants_packet = is_in_flowtable(&flow->connection);
	uint32_t interval = interval_of(flows, flow);

	if (wants_packet)
		state->is_wanted = true;
	if (flow_was_used_on_cards(flows, flow, wants_packet))
		state->used_at = flows->tick;
	if (refresh(flows, number))
		flow_end(flows, number, ENDED_deleted);
	else if (idle_ticks(flows, number) > interval)
		flow_end(flows, number, ENDED_idle);
	else
		flows->due[number] = flows->tick + interval;
}

static void visit(struct flows *flows, uint32_t number)
{
	struct flow *flow = &flows->all[number];
	struct connection current;

	if (flow->is_resting) {
		forget(flows, number);
	} else if (flows->shared->states[number].is_closed) {
		flow_end(flows, number, flow->is_suspended ? ENDED_changed : ENDED_closed);
	} else if (!conntrack_find(flows->requests, flow->connection.keys, &current) ||
		   current.id != flow->connection.id ||
		   memcmp(current.keys, flow->connection.keys, sizeof(current.keys))) {
		flow_end(flows, number, ENDED_deleted);
	} else if (connection_judge(flows, &current) || !has_same_links(flows, flow)) {
		flow_end(flows, number, ENDED_changed);
	} else {
		flow->connection = current;
		keep_alive(flows, number);
	}
}

bool flows_visit(struct flows *flows)
{
	while (flows->next_to_visit < flows->unused_numbers.next) {
		uint32_t number = flows->next_to_visit++;

		if (!flows->due[number] || flows->due[number] > flows->tick)
			continue;
		visit(flows, number);
		if (hp_is_past(flows->deadline))
			return false;
	}
	flows->is_behind = false;
	return true;
}
