/*
 * Keeps the mirror in step: reads events, and starts again from dumps when they do not suffice.
 *
 * A family is `behind` from the moment that we know its tables may be wrong until the events that
 * queued up during its dump have been read. Meanwhile Linux forwards.
 */
#include <errno.h>
#include <linux/netfilter/nfnetlink.h>
#include <linux/nexthop.h>
#include <linux/xfrm.h>
#include <malloc.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/param.h>
#include <unistd.h>

#include "lib/clock.h"
#include "lib/log.h"
#include "mirror.h"

#define EVENTS_PER_TURN 1024
#define MAX_LAG_MS 100
#define RETRY_MS 200
#define TIDY_DELAY_MS 5000

#define LOOPBACK_IFINDEX 1

enum { ROUTE_EVENTS, FIREWALL_EVENTS, IPSEC_EVENTS, PEER_EVENTS };

static const struct {
	int protocol;
	int groups[12];
} subscriptions[] = {
	[ROUTE_EVENTS] = { NETLINK_ROUTE,
			   { RTNLGRP_LINK, RTNLGRP_NEIGH, RTNLGRP_TC, RTNLGRP_NEXTHOP,
			     RTNLGRP_IPV4_IFADDR, RTNLGRP_IPV4_ROUTE, RTNLGRP_IPV4_RULE,
			     RTNLGRP_IPV4_NETCONF, RTNLGRP_IPV6_IFADDR, RTNLGRP_IPV6_ROUTE,
			     RTNLGRP_IPV6_RULE, RTNLGRP_IPV6_NETCONF } },
	[FIREWALL_EVENTS] = { NETLINK_NETFILTER, { NFNLGRP_NFTABLES } },
	[IPSEC_EVENTS] = { NETLINK_XFRM, { XFRMNLGRP_POLICY, XFRMNLGRP_EXPIRE } },
	[PEER_EVENTS] = { NETLINK_ROUTE, { RTNLGRP_LINK } },
};

static int subscribe(struct mirror *mirror, size_t source)
{
	struct epoll_event event = { .events = EPOLLIN };
	struct mnl_socket *socket;

	netlink_close(mirror->events[source]);
	socket = mirror->events[source] = netlink_open(subscriptions[source].protocol);
	if (!socket)
		return -errno;
	for (size_t i = 0; i < ARRAY_SIZE(subscriptions[source].groups); i++) {
		int group = subscriptions[source].groups[i];

		if (group &&
		    mnl_socket_setsockopt(socket, NETLINK_ADD_MEMBERSHIP, &group, sizeof(group)))
			return -errno;
	}
	if (source == ROUTE_EVENTS)
		setsockopt(mnl_socket_get_fd(socket), SOL_SOCKET, SO_RCVBUFFORCE,
			   &mirror->config->event_buffer, sizeof(mirror->config->event_buffer));
	/* A veth's peer may be in another namespace when its features are switched back. */
	if (source == PEER_EVENTS)
		mnl_socket_setsockopt(socket, NETLINK_LISTEN_ALL_NSID, &(int){ 1 }, sizeof(int));
	if (epoll_ctl(mirror->epoll, EPOLL_CTL_ADD, mnl_socket_get_fd(socket), &event))
		return -errno;
	return 0;
}

static void publish(struct mirror *mirror)
{
	mirror->needs_publishing = false;
	hops_publish(mirror);
	groups_publish(mirror);
	neighbours_publish(mirror);
	/* While all is left to Linux, the survey may be half done. */
	if (mirror->behind != BOTH) {
		reverse_paths_publish(mirror);
		gates_add_rows(mirror);
	}
	interfaces_publish(mirror);
	if (mirror->behind != BOTH)
		gates_remove_rows(mirror);
}

void mirror_pause(struct mirror *mirror, unsigned int families)
{
	if (!(families & ~mirror->behind))
		return;
	mirror->cards.switch_off(mirror->cards.context);
	mirror->behind |= families;
	publish(mirror);
}

void mirror_stall(struct mirror *mirror)
{
	mirror->has_stalled = true;
	mirror_pause(mirror, BOTH);
}

/* ---- Events */

/* Returns whether there may be more. */
static bool read_route_events(struct mirror *mirror)
{
	int fd = mnl_socket_get_fd(mirror->events[ROUTE_EVENTS]);
	_Alignas(struct nlmsghdr) uint8_t buffer[NETLINK_BUFFER_BYTES];

	for (int i = 0; i < EVENTS_PER_TURN; i++) {
		int size = recv(fd, buffer, sizeof(buffer), MSG_DONTWAIT | MSG_TRUNC);
		const struct nlmsghdr *message = (const struct nlmsghdr *)buffer;

		if (size < 0 && errno == EAGAIN)
			return false;
		if (size < 0 || size > (int)sizeof(buffer)) {
			log_info("events were lost; reading all of Linux's state again");
			mirror->counts.overflows++;
			mirror->needs_restart = true;
			return false;
		}
		for (; mnl_nlmsg_ok(message, size); message = mnl_nlmsg_next(message, &size))
			events_handle(mirror, message);
		mirror->counts.events++;
		mirror_pause(mirror, mirror->needs_dump);
	}
	return true;
}

/* Whatever they say, even that some were lost, the answer is a survey. */
static void read_gate_events(struct mirror *mirror, struct mnl_socket *socket)
{
	for (int i = 0; socket && i < EVENTS_PER_TURN; i++) {
		if (recv(mnl_socket_get_fd(socket), NULL, 0, MSG_DONTWAIT) < 0 && errno == EAGAIN)
			return;
		mirror->needs_survey = true;
	}
}

/* ---- Dumps */

static void handle_neighbour(const struct nlmsghdr *message, void *mirror)
{
	struct neighbour_message neighbour;

	if (decode_neighbour(message, &neighbour))
		neighbour_update(mirror, &neighbour);
}

static void handle_object(const struct nlmsghdr *message, void *objects)
{
	struct object_message object;

	if (decode_object(message, &object))
		*(struct object_message *)hp_dict_add(objects, &object.id) = object;
}

static void handle_route(const struct nlmsghdr *message, void *mirror)
{
	struct route_message route;

	if (!decode_route(message, &route))
		return;
	siblings_remember(mirror, &route);
	siblings_recall(mirror, &route);
	rib_add(mirror, &route, 0);
}

/* Linux announces a change before it has finished with the routes. This waits for its lock. */
static void wait_for_changes_to_end(struct mirror *mirror)
{
	struct request request;
	struct ifinfomsg *header = netlink_begin(&request, RTM_SETLINK, 0, sizeof(*header));

	header->ifi_index = LOOPBACK_IFINDEX;
	netlink_ask(mirror->requests, &request, NULL, NULL);
}

static int restart(struct mirror *mirror)
{
	int err;

	neighbours_clear(mirror);
	for_each_family(family)
		rib_clear(mirror, family);
	hp_dict_for_each(struct link, link, &mirror->links)
		if (link->id)
			hp_pool_retire(&mirror->link_ids, link->id);
	hp_dict_clear(&mirror->links);

	/* Links come before the socket, so that any event that changes one is seen to. */
	err = survey_take(mirror);
	if (err)
		return err;
	/* A new socket, as the old one still holds events from before those that were lost. */
	err = subscribe(mirror, ROUTE_EVENTS) ?:
		      netlink_dump(mirror->requests, RTM_GETNEIGH, AF_UNSPEC, sizeof(struct ndmsg),
				   handle_neighbour, mirror);
	if (err)
		return hp_fail(-err, "cannot follow rtnetlink: %s", strerror(-err));
	mirror->needs_restart = false;
	mirror->needs_survey = true;
	mirror->needs_dump = BOTH;
	return 0;
}

static int dump_routes(struct mirror *mirror, enum family family)
{
	int err;

	wait_for_changes_to_end(mirror);
	rib_clear(mirror, family);
	mirror->roles.next_hops.has_overflowed = mirror->roles.groups.has_overflowed = false;
	hp_dict_clear(&mirror->objects);
	mirror->needs_publishing = true;
	mirror->counts.dumps++;

	err = netlink_dump(mirror->requests, RTM_GETNEXTHOP, AF_UNSPEC, sizeof(struct nhmsg),
			   handle_object, &mirror->objects);
	rib_add_bypasses(mirror, family);
	if (!err && (family == IPV4 || !access("/proc/sys/net/ipv6", F_OK)))
		err = netlink_long_dump(mirror->requests, RTM_GETROUTE, socket_family(family),
					sizeof(struct rtmsg), handle_route, mirror);
	malloc_trim(0);
	if (err)
		return hp_fail(-err, "cannot list the routes: %s", strerror(-err));
	if (family == IPV4 && (err = locals_read(mirror)))
		return err;
	mirror->needs_dump &= ~ONLY(family);
	mirror->needs_tidying &= ~ONLY(family);
	/* Which links a connection can use goes by the routes. */
	mirror->needs_survey |= mirror->survey.has_firewall;
	if (family == IPV6) {
		mirror->is_ipv6_disturbed = false;
		mirror->is_ipv6_on_trial = true;
	}
	return 0;
}

/* ---- The order of work */

/*
 * An IPv6 dump skips routes that never changed if others are deleted while it runs, and is not
 * flagged. So it stands only if no deletion is among the events that were waiting after it.
 */
static void judge_ipv6_dump(struct mirror *mirror, int64_t now)
{
	if (mirror->is_ipv6_on_trial && mirror->is_ipv6_disturbed) {
		mirror->needs_dump |= ONLY(IPV6);
		mirror->retry_at = now + RETRY_MS;
	}
	mirror->is_ipv6_on_trial = false;
}

static void take_survey(struct mirror *mirror, int64_t now)
{
	uint64_t gates = mirror->survey.digest;

	mirror->needs_survey = survey_take(mirror);
	if (mirror->survey.digest && mirror->survey.digest != gates)
		mirror->cards.switch_off(mirror->cards.context);
	mirror->needs_publishing = true;
	if (mirror->needs_survey) {
		log_error("%s", hp_error());
		mirror->retry_at = now + RETRY_MS;
	}
	mirror_pause(mirror, mirror->needs_survey ? BOTH : mirror->needs_dump);
}

static void plan_tidying(struct mirror *mirror, int64_t now)
{
	if (!mirror->needs_tidying) {
		mirror->tidy_at = 0;
	} else if (!mirror->tidy_at) {
		mirror->tidy_at = now + TIDY_DELAY_MS;
	} else if (now >= mirror->tidy_at) {
		mirror->needs_dump |= mirror->needs_tidying;
		mirror_pause(mirror, mirror->needs_dump);
	}
}

static void resume(struct mirror *mirror, unsigned int families)
{
	if (!(families & mirror->behind))
		return;
	/* A packet that saw the routes half written must not now find its next hop open. */
	hp_wait_for_readers();
	mirror->behind &= ~families;
	mirror->needs_publishing = true;
}

/* Returns whether all events have been read. */
static bool catch_up(struct mirror *mirror, int64_t now)
{
	bool has_more;

	mirror->has_stalled = false;
	has_more = read_route_events(mirror);
	for (size_t source = FIREWALL_EVENTS; source <= PEER_EVENTS; source++)
		read_gate_events(mirror, mirror->events[source]);
	mirror->busy_since = has_more ? mirror->busy_since ?: now : 0;
	if (mirror->needs_restart || (has_more && now - mirror->busy_since > MAX_LAG_MS))
		mirror_pause(mirror, BOTH);
	return !has_more && !mirror->needs_restart;
}

int mirror_work(struct mirror *mirror)
{
	int64_t now = milliseconds();
	bool is_caught_up = !mirror->needs_restart && catch_up(mirror, now);
	bool may_ask = now >= mirror->retry_at, is_due = now >= mirror->next_survey;
	int err = 0;

	if (is_caught_up) {
		judge_ipv6_dump(mirror, now);
		plan_tidying(mirror, now);
	}
	if (is_caught_up && is_due) {
		neighbours_keep_fresh(mirror);
		mirror->next_survey = now + mirror->config->survey_interval;
		mirror->needs_survey = true;
	}
	if (mirror->needs_survey && !mirror->needs_restart)
		take_survey(mirror, now);
	is_caught_up &= !mirror->has_stalled;
	if (is_caught_up && !mirror->needs_survey)
		resume(mirror, ~mirror->needs_dump);
	if (mirror->needs_publishing)
		publish(mirror);

	if (mirror->needs_restart && may_ask)
		err = restart(mirror);
	else if (mirror->needs_dump && is_caught_up && now >= mirror->retry_at)
		err = dump_routes(mirror, mirror->needs_dump & ONLY(IPV4) ? IPV4 : IPV6);
	else if (is_caught_up || mirror->needs_restart)
		return (mirror->behind ? MAX(mirror->retry_at, now) : mirror->next_survey) - now;
	if (err) {
		log_error("%s", hp_error());
		/* The other family's next hops may rest on nexthop objects that are now missing. */
		mirror->needs_dump = BOTH;
		mirror_pause(mirror, BOTH);
		mirror->retry_at = milliseconds() + RETRY_MS;
	}
	return 0;
}

struct mirror *mirror_create(const struct mirror_config *config, struct hp_program *program,
			     struct ports *ports, struct mirror_cards cards)
{
	struct mirror *mirror = hp_alloc(1, sizeof(*mirror));

	*mirror = (struct mirror){
		.config = config,
		.program = program,
		.ports = ports,
		.cards = cards,
		.requests = netlink_open(NETLINK_ROUTE),
		/* A kernel that lacks one of these has nothing of its kind to honour. */
		.firewall = netlink_open(NETLINK_NETFILTER),
		.ipsec = netlink_open(NETLINK_XFRM),
		.epoll = epoll_create1(EPOLL_CLOEXEC),
		.links = HP_DICT(sizeof(uint32_t), sizeof(struct link)),
		.unused_links = { 1, MAX_LINK_IDS },
		.objects = HP_DICT(sizeof(uint32_t), sizeof(struct object_message)),
		.neighbours = HP_DICT(sizeof(struct neighbour_key), sizeof(struct neighbour)),
		.hops = hp_alloc(MAX_HOPS, sizeof(struct hop)),
		.groups = hp_alloc(MAX_GROUPS, sizeof(struct group)),
		.hop_ids = HP_DICT(sizeof(struct hop_key), sizeof(uint16_t)),
		.group_ids = HP_DICT(sizeof(struct group_key), sizeof(uint16_t)),
		.unused_hops = { 1, MAX_HOPS },
		.unused_groups = { 1, MAX_GROUPS },
		.sibling_limits = HP_DICT(sizeof(struct prefix), sizeof(struct sibling_limits)),
		.needs_restart = true,
		.behind = BOTH,
	};
	netfilter_init(&mirror->netfilter);
	for_each_family(family)
		rib_init(mirror, family);
	if (!mirror->requests || mirror->epoll < 0 || subscribe(mirror, PEER_EVENTS) ||
	    (mirror->firewall && subscribe(mirror, FIREWALL_EVENTS)) ||
	    (mirror->ipsec && subscribe(mirror, IPSEC_EVENTS)))
		hp_fail(errno, "cannot listen on netlink: %s", strerror(errno));
	else if (!roles_bind(&mirror->roles, program))
		return mirror;
	mirror_destroy(mirror);
	return NULL;
}

void mirror_destroy(struct mirror *mirror)
{
	if (!mirror)
		return;
	for_each_family(family)
		rib_free(&mirror->ribs[family]);
	hp_dict_clear(&mirror->links);
	hp_dict_clear(&mirror->sibling_limits);
	hp_dict_clear(&mirror->interfaces);
	hp_dict_clear(&mirror->reverse_paths);
	hp_dict_clear(&mirror->objects);
	hp_dict_clear(&mirror->neighbours);
	hp_dict_clear(&mirror->hop_ids);
	hp_dict_clear(&mirror->group_ids);
	hp_pool_clear(&mirror->link_ids);
	hp_pool_clear(&mirror->hop_pool);
	hp_pool_clear(&mirror->group_pool);
	for (size_t i = 0; i < ARRAY_SIZE(mirror->events); i++)
		netlink_close(mirror->events[i]);
	netlink_close(mirror->requests);
	netlink_close(mirror->firewall);
	netlink_close(mirror->ipsec);
	close(mirror->epoll);
	survey_free(&mirror->survey);
	netfilter_free(&mirror->netfilter);
	free(mirror->hops);
	free(mirror->groups);
	free(mirror);
}
