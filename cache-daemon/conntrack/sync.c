/* Reads the program's reports and Linux's events, and gives up the flows that are in doubt. */
#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>

#include "flows.h"
#include "lib/change.h"
#include "lib/clock.h"
#include "lib/log.h"

#include <linux/netfilter.h>
#include <linux/netfilter/nf_tables.h>
#include <linux/netfilter/nfnetlink.h>
#include <linux/netfilter/nfnetlink_conntrack.h>

#define TICK_MS (1000 / TICKS_A_SECOND)
#define MAX_LAG_MS 100
/* So that a flood of packets that belong to no flow takes a few percent of one CPU. */
#define PATIENCE 1000

#define NFT_MESSAGE(type) (NFNL_SUBSYS_NFTABLES << 8 | (type))
#define FLOWTABLE_DESTROYED NFT_MESSAGE(32) /* `nft destroy`, which came with Linux 6.3 */
#define CONNECTION_DELETED (NFNL_SUBSYS_CTNETLINK << 8 | IPCTNL_MSG_CT_DELETE)

#define for_each_flow(number, flows)                                               \
	for (uint32_t number = 1; number < (flows)->unused_numbers.next; number++) \
		if ((flows)->due[number] && !(flows)->all[number].is_resting)

static void suspend_all(struct flows *flows)
{
	for_each_flow(number, flows)
		flow_suspend(flows, number);
}

static void note_flowtable(HP_UNUSED const struct nlmsghdr *message, void *has_flowtable)
{
	*(bool *)has_flowtable = true;
}

static void find_flowtables(struct flows *flows)
{
	flows->has_flowtable = false;
	netlink_dump(flows->requests, NFT_MESSAGE(NFT_MSG_GETFLOWTABLE), NFPROTO_UNSPEC,
		     sizeof(struct nfgenmsg), note_flowtable, &flows->has_flowtable);
}

/* ---- Linux's events */

static void handle_event(struct flows *flows, const struct nlmsghdr *message)
{
	struct connection connection;
	const uint32_t *held;

	switch (message->nlmsg_type) {
	case CONNECTION_DELETED:
		if (decode_connection(message, &connection) &&
		    (held = hp_dict_find(&flows->numbers, connection.keys)) &&
		    flows->all[*held].connection.id == connection.id)
			flow_end(flows, *held, ENDED_deleted);
		break;
	case NFT_MESSAGE(NFT_MSG_DELFLOWTABLE):
	case FLOWTABLE_DESTROYED:
		for_each_flow(number, flows)
			if (is_in_flowtable(&flows->all[number].connection))
				flow_suspend(flows, number);
		/* fall through */
	case NFT_MESSAGE(NFT_MSG_NEWFLOWTABLE):
		flows->needs_flowtables = true;
	}
}

/* Returns whether all have been read. */
static bool read_events(struct flows *flows)
{
	_Alignas(struct nlmsghdr) uint8_t buffer[NETLINK_BUFFER_BYTES];

	while (!hp_is_past(flows->deadline)) {
		int size = recv(mnl_socket_get_fd(flows->events), buffer, sizeof(buffer),
				MSG_DONTWAIT | MSG_TRUNC);
		const struct nlmsghdr *message = (const struct nlmsghdr *)buffer;

		if (size < 0 && errno == EAGAIN)
			return true;
		if (size < 0 || size > (int)sizeof(buffer)) {
			log_info("conntrack's events were lost; leaving all flows to Linux");
			flows->counts.overflows++;
			flows->needs_flowtables = true;
			suspend_all(flows);
			continue;
		}
		for (; mnl_nlmsg_ok(message, size); message = mnl_nlmsg_next(message, &size))
			handle_event(flows, message);
	}
	return false;
}

/* No flow is taken until this has returned true, as Linux reports an overflow only once. */
static bool catch_up(struct flows *flows, int64_t now)
{
	bool is_caught_up = read_events(flows);

	flows->busy_since = is_caught_up ? 0 : flows->busy_since ?: now;
	if (!is_caught_up && now - flows->busy_since > MAX_LAG_MS && !flows->is_behind) {
		suspend_all(flows);
		flows->busy_since = now;
	}
	/* A transaction's events come before its last changes, but the dump sees its result. */
	if (flows->needs_flowtables)
		find_flowtables(flows);
	flows->needs_flowtables = false;
	return is_caught_up;
}

/*
 * Listening makes each new connection a little dearer, so we do only if a flow could be taken.
 * Joining again does no harm, and is needed: when the last listener of any namespace leaves,
 * Linux stops giving new entries events in all of them.
 */
static void follow_ways(struct flows *flows, bool is_new_tick)
{
	bool may_take = flows->takes_established || flows->has_flowtable;

	if (may_take == flows->is_listening && !(may_take && is_new_tick))
		return;
	flows->is_listening =
		!mnl_socket_setsockopt(flows->events,
				       may_take ? NETLINK_ADD_MEMBERSHIP : NETLINK_DROP_MEMBERSHIP,
				       &(int){ NFNLGRP_CONNTRACK_DESTROY }, sizeof(int)) &&
		may_take;
}

/* ---- The mirror */

static void follow_hooks(struct flows *flows, enum family family)
{
	const struct survey *survey = &flows->mirror->survey;
	bool has_lost_one = flows->is_tracked[family] > survey->tracks_connections[family] ||
			    flows->has_nat[family] > survey->has_nat[family];

	flows->is_tracked[family] = survey->tracks_connections[family];
	flows->has_nat[family] = survey->has_nat[family];
	if (!has_lost_one)
		return;
	for_each_flow(number, flows)
		if (connection_judge(flows, &flows->all[number].connection))
			flow_suspend(flows, number);
}

/* The number of a link that has gone may be given to another. */
static void follow_links(struct flows *flows)
{
	hp_dict_for_each(struct flow_link, link, &flows->links) {
		if (!link->ifindex || flow_link_is_current(flows, link))
			continue;
		link->ifindex = 0;
		for_each_flow(number, flows)
			if (flows->all[number].links[ORIGINAL] == link->id ||
			    flows->all[number].links[REPLY] == link->id)
				flow_suspend(flows, number);
	}
}

/* ---- The program's reports */

static int handle_report(void *context, void *record, HP_UNUSED size_t size)
{
	const struct hp_flow_report *report = record;
	struct flows *flows = context;
	uint32_t closed = report->closed;

	if (!closed && flows->may_take)
		flow_offer(flows, &report->key);
	else if (closed && closed < flows->unused_numbers.next && flows->due[closed] &&
		 flows->shared->states[closed].is_closed)
		flow_end(flows, closed, ENDED_closed);
	return hp_is_past(flows->deadline) ? -EAGAIN : 0;
}

static bool read_reports(struct flows *flows, bool is_caught_up)
{
	bool is_empty;

	flows->may_take = is_caught_up && flows->is_listening && !flows->is_behind &&
			  !flows->mirror->behind &&
			  (flows->is_tracked[IPV4] || flows->is_tracked[IPV6]);
	flows->deadline = hp_step_deadline();
	is_empty = ring_buffer__consume(flows->reports) >= 0;
	flows->shared->wants_offers = flows->may_take && flows->patience;
	return is_empty;
}

/* Returns whether it is a new one. */
static bool set_tick(struct flows *flows, int64_t now)
{
	uint32_t tick = 1 + (now - flows->opened_at) / TICK_MS;

	if (tick == flows->tick)
		return false;
	flows->shared->tick = flows->tick = tick;
	flows->patience = PATIENCE;
	if (flows->next_to_visit >= flows->unused_numbers.next)
		flows->next_to_visit = 1;
	return true;
}

int flows_work(struct flows *flows)
{
	int64_t now = milliseconds();
	bool is_new_tick, is_caught_up, is_done;

	if (!flows)
		return INT_MAX;
	is_new_tick = set_tick(flows, now);
	flows->deadline = hp_step_deadline();
	is_caught_up = catch_up(flows, now);
	follow_ways(flows, is_new_tick);
	for_each_family(family)
		follow_hooks(flows, family);
	follow_links(flows);
	if (flows->is_behind)
		flows->mirror->cards.switch_off(flows->mirror->cards.context);

	flows->deadline = hp_step_deadline();
	is_done = flows_visit(flows);
	is_done &= read_reports(flows, is_caught_up);
	if (!is_done || !is_caught_up)
		return 0;
	if (!flows->is_listening && !flows->numbers.count)
		return INT_MAX;
	return TICK_MS - (now - flows->opened_at) % TICK_MS;
}

/* ---- Opening and closing */

static int watch(struct flows *flows, int descriptor)
{
	return epoll_ctl(flows->mirror->epoll, EPOLL_CTL_ADD, descriptor,
			 &(struct epoll_event){ .events = EPOLLIN });
}

static int open_sockets(struct flows *flows)
{
	const int *buffer = &flows->mirror->config->event_buffer;

	if (!(flows->requests = netlink_open(NETLINK_NETFILTER)) ||
	    !(flows->events = netlink_open(NETLINK_NETFILTER)) ||
	    conntrack_filter_events(flows->events) ||
	    mnl_socket_setsockopt(flows->events, NETLINK_ADD_MEMBERSHIP, &(int){ NFNLGRP_NFTABLES },
				  sizeof(int)) ||
	    watch(flows, mnl_socket_get_fd(flows->events)))
		return hp_fail(errno, "cannot follow conntrack: %s", strerror(errno));
	setsockopt(mnl_socket_get_fd(flows->events), SOL_SOCKET, SO_RCVBUFFORCE, buffer,
		   sizeof(*buffer));
	find_flowtables(flows);
	/* Before an earlier program's listener leaves, so that no new entry lacks events. */
	follow_ways(flows, true);
	return 0;
}

static int open_program(struct flows *flows)
{
	const struct hp_program *program = flows->mirror->program;
	int ring = hp_program_map(program, "hp_flow_reports");

	for_each_family(family)
		if (flow_table_bind(&flows->tables[family], &flows->mirror->roles.flows[family],
				    family))
			return -EINVAL;
	flows->shared = hp_program_variable(program, "hp_flows", sizeof(*flows->shared));
	if (!flows->shared)
		return hp_fail(EINVAL, "a program with a table of flows must call use_flow()");
	flows->reports = ring_buffer__new(ring, handle_report, flows, NULL);
	if (!flows->reports || watch(flows, ring))
		return hp_kernel_refused(errno, "to map the ring of flows");
	return 0;
}

int flows_open(struct flows **opened, struct mirror *mirror, struct flow_cards cards,
	       bool takes_established)
{
	if (!mirror->roles.flows[IPV4].table && !mirror->roles.flows[IPV6].table)
		return takes_established ?
			       hp_fail(EINVAL, "--established needs a program with a table of "
					       "flows, such as --program gateway") :
			       0;
	*opened = hp_alloc(1, sizeof(**opened));
	**opened = (struct flows){
		.mirror = mirror,
		.cards = cards,
		.takes_established = takes_established,
		.unused_numbers = { 1, HP_MAX_FLOWS },
		.numbers = HP_DICT(sizeof(struct hp_flow_key), sizeof(uint32_t)),
		.links = HP_DICT(sizeof(uint16_t), sizeof(struct flow_link)),
		.opened_at = milliseconds(),
		.next_to_visit = 1,
	};
	return open_program(*opened) ?: open_sockets(*opened);
}

void flows_close(struct flows *flows)
{
	if (!flows)
		return;
	ring_buffer__free(flows->reports);
	netlink_close(flows->requests);
	netlink_close(flows->events);
	hp_dict_clear(&flows->numbers);
	hp_dict_clear(&flows->links);
	hp_pool_clear(&flows->number_pool);
	free(flows->all);
	free(flows->due);
	free(flows);
}
