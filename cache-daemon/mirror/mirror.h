/*
 * The mirror: Linux's forwarding state, kept in a program's tables.
 *
 * There are two kinds of state. Routes are many, so each is followed by its own events, and names
 * its next hop only by a number (routes.c). Everything else is small: it is read afresh whenever
 * any of it may have changed, and once a second for what changes in silence (survey.c). What a
 * next hop's number means is worked out from that (hops.c). Every forwarded packet passes through
 * a next hop, so rewriting those few entries is also how the fast path is turned off.
 *
 * sync.c decides when events can no longer be trusted, and starts again from a dump.
 */
#pragma once

#include "config.h"
#include "netfilter.h"
#include "netlink/socket.h"
#include "ports/ports.h"
#include "roles.h"

#define MAX_HOPS (1 << 16)
#define MAX_GROUPS (1 << 12)
#define MAX_LINK_IDS (1 << 16)

/* Sets of families, and of directions. */
#define ONLY(member) (1U << (member))
#define BOTH 3U

/* ---- Links */

struct link {
	struct link_message state; /* as of the last survey */
	uint16_t id;		   /* link_id_t; 0 if there were none left */
	const struct port *port;   /* NULL unless it is a port, or a VLAN on one */
	bool has_upper;		   /* in this namespace, that takes some of its packets */
	enum reason closed[FAMILIES][DIRECTIONS];
	enum reason closed_wire[DIRECTIONS]; /* closes the VLANs on it too */
	unsigned int transit; /* the families in which it had routes to more than its subnets */
	uint8_t zone;
	int rp_filter;	       /* the mode that the fast path applies */
	bool has_ipv4_address; /* known only if any link has such a mode */

	/* As of the last event, which a survey may be ahead of. */
	struct link_history {
		bool is_known, is_up, has_carrier;
		uint32_t carrier_changes, master, mtu;
	} seen;
	/* Since the last dump of routes. If so, Linux may change routes along with the link. */
	bool carries_routes[FAMILIES], has_dead_legs;
};

static inline struct link_history link_history_of(const struct link_message *link)
{
	return (struct link_history){ .is_known = true,
				      .is_up = link->is_up,
				      .has_carrier = link->has_carrier,
				      .carrier_changes = link->carrier_changes,
				      .master = link->master,
				      .mtu = link->mtu };
}

/* ---- Gates */

/* Something that a fast tier would not honour, and the traffic that it may touch. */
struct closure {
	enum reason reason;
	unsigned int families, directions;
	uint32_t ifindex;    /* 0 for all interfaces */
	bool is_of_the_wire; /* it also applies to the VLANs on that interface */
	bool helper_honours; /* so the traffic need not go as far as the stack */
	bool is_waived;
	const struct impact *impact; /* if it is closed by rows of the gates tables */
	char cause[ADVICE_BYTES];
};

struct survey {
	struct closure *closures;
	size_t closure_count;
	uint64_t digest;		/* of the closures */
	struct answer closed[FAMILIES]; /* for all interfaces; NO_REASON if open */
	bool has_firewall;		/* of any kind, so connections may be tracked */
	bool tracks_connections[FAMILIES];
	bool has_nat[FAMILIES]; /* any chain: even with an empty one, old flows are translated */
	bool has_silent_nat;	/* whose rules change without an event */
	bool rules_defeat_helper[FAMILIES];
	bool validates_sources;
	struct hp_dict gate_rows[FAMILIES];
	struct zone_set gated[FAMILIES];      /* the links that those rows' packets come in by */
	enum reason gates_overflow[FAMILIES]; /* if the rows do not fit, it closes those links */
	int64_t started;		      /* milliseconds */
	struct {
		int rp_filter;
		bool forwards6, send_redirects, proxy_ndp, ignores_dead_links[FAMILIES];
		bool is_ipv6_silent; /* skip_notify_on_dev_down */
		bool errors_use_inbound_address;
	} all;
};

/* ---- Next hops */

/* What a route does with a packet: a hand-over and its reason, or an action and its number. */
struct target {
	uint8_t action;
	uint8_t is_set;
	uint16_t argument;
};

static inline bool object_is_on_link(const struct object_message *object)
{
	return object->leg.ifindex && !object->leg.has_gateway && !object->leg.is_special &&
	       !object->is_blackhole;
}

struct hop_key {
	uint32_t object, ifindex, mtu; /* the object, or else the interface and the gateway */
	struct address gateway;
	uint8_t family;	 /* of the packets, which need not be the gateway's */
	uint8_t is_host; /* owned by a neighbour, for the packets that are addressed to it */
	uint8_t padding;
};

struct hop {
	struct hop_key key;
	uint32_t users;
	bool is_stale;
	bool is_presumed_used; /* so its packets are not counted while it is stale */
	uint64_t stale_use;    /* the program's count, when we last looked */
};

struct group_leg {
	uint16_t hop; /* 0 for a leg that the stack must handle */
	uint16_t is_dead;
	uint32_t weight;
};

struct group_key {
	uint32_t object, mtu, family; /* the object, or else the legs */
	uint32_t leg_count;
	struct group_leg legs[MAX_LEGS];
};

struct group {
	struct group_key key;
	struct group_key written; /* its legs hold a use of their hops */
	uint32_t users;
};

struct neighbour_key {
	uint32_t ifindex;
	struct address address;
	uint8_t padding[3];
};

struct neighbour {
	uint8_t mac[ETH_ALEN];
	bool needs_use;	       /* stale, and ours to have probed */
	uint16_t hop, link_id; /* of its entry in the neighbours table, if it has one */
};

/* ---- Routes */

struct rib {
	struct hp_dict prefixes; /* address and length -> struct rib_entry */
	struct route *routes;	 /* route 0 ends a list */
	size_t route_room;
	uint32_t routes_used, free_routes;
	struct hp_dict connected; /* the prefixes that have routes of the kernel's own making */
	struct hp_dict covers;	  /* the prefixes under which everything goes to the stack */
	uint32_t covers_by_length[129];
	struct hp_dict object_uses; /* nexthop object -> count of routes */
	struct hp_dict sources;	    /* the preferred sources of routes */
	uint32_t helper_hazards;    /* routes that bpf_fib_lookup() would get wrong */
	size_t size_at_overflow;
};

struct sibling_limits {
	uint32_t mtu;
	bool is_special;
};

struct mirror {
	const struct mirror_config *config;
	struct hp_program *program;
	struct ports *ports;
	struct mirror_cards cards;
	struct roles roles;

	struct mnl_socket *requests, *firewall, *ipsec;
	struct mnl_socket *events[4]; /* rtnetlink's, nftables', IPsec's, and the peers' */
	int epoll;		      /* readable when there are events */

	struct hp_dict links; /* ifindex -> struct link */
	struct hp_arena unused_links;
	struct hp_pool link_ids;
	struct hp_dict interfaces;    /* the keys in that table */
	struct hp_dict reverse_paths; /* likewise */
	struct survey survey;
	struct netfilter netfilter;
	uint8_t hash_fields[FAMILIES]; /* hash_fields_t; 0 for the default policy */

	struct hp_dict objects;	   /* id -> struct object_message */
	struct hp_dict neighbours; /* struct neighbour_key -> struct neighbour */
	struct hop *hops;
	struct group *groups;
	struct hp_dict hop_ids, group_ids; /* key -> number, but for hosts */
	struct hp_arena unused_hops, unused_groups;
	struct hp_pool hop_pool, group_pool;
	uint32_t host_count;
	uint64_t helper_packets; /* when we last looked */

	struct rib ribs[FAMILIES];
	struct hp_dict sibling_limits; /* by struct prefix */

	/* What is left to do. */
	bool needs_restart, needs_survey, needs_publishing;
	unsigned int needs_dump;    /* families */
	unsigned int needs_tidying; /* families whose tables are right, but hand on too much */
	bool has_stalled;	    /* since it last read the events */
	bool is_ipv6_on_trial, is_ipv6_disturbed;
	int64_t retry_at, tidy_at, next_survey, busy_since; /* milliseconds */

	unsigned int behind; /* families that are left to Linux until we have caught up */
	struct {
		uint64_t events, overflows, dumps;
	} counts;
};

/* sync.c */
struct mirror *mirror_create(const struct mirror_config *config, struct hp_program *program,
			     struct ports *ports, struct mirror_cards cards);
void mirror_destroy(struct mirror *mirror);
/* Do a bounded part of what there is to do. Returns how many milliseconds may pass before more. */
int mirror_work(struct mirror *mirror);
/* Leave all packets to Linux, until mirror_work() has caught up again. */
void mirror_pause(struct mirror *mirror, unsigned int families);
/* The same, from within any MAY_WAIT() that has taken long. */
void mirror_stall(struct mirror *mirror);

/* events.c */
void events_handle(struct mirror *mirror, const struct nlmsghdr *message);

/* survey.c */
int survey_take(struct mirror *mirror);
void survey_close(struct mirror *mirror, struct closure closure, const char *cause, ...)
	__attribute__((format(printf, 3, 4)));
/* From within a survey that may bring news: if it has taken long, let Linux forward meanwhile. */
void survey_mind_the_time(struct mirror *mirror);
void survey_free(struct survey *survey);
/* The number in a file of /proc/sys, or 0 if this kernel lacks it. */
int read_sysctl(const char *path);

/* The parts of a survey: links.c, policies.c, netfilter.c, queueing.c, reverse_paths.c. */
int survey_links(struct mirror *mirror);
int survey_rules(struct mirror *mirror);
int survey_ipsec(struct mirror *mirror);
int survey_netfilter(struct mirror *mirror);
int survey_reverse_paths(struct mirror *mirror);
int survey_queueing(struct mirror *mirror);

/* links.c. Pointers to links last until one is added or removed. */
struct link *link_find(const struct mirror *mirror, uint32_t ifindex);
struct link *link_add(struct mirror *mirror, uint32_t ifindex);
void link_remove(struct mirror *mirror, struct link *link);
/* The port or VLAN whose traffic also crosses this link: itself, or the bond that it is in. */
struct link *link_carrier(const struct mirror *mirror, struct link *link);
enum reason link_closed(const struct mirror *mirror, const struct link *link, enum family family,
			enum direction direction);
uint32_t link_mtu(const struct link *link, enum family family);
/* Have the gates worked out again if these families' routes make the link a transit link. */
void link_notice_routes(struct mirror *mirror, const struct link *link, unsigned int families);

/* reverse_paths.c */
void reverse_paths_publish(struct mirror *mirror);
/* Whether its rp_filter, which must be on, asks that the route to the source leave by it. */
bool link_is_strict(const struct link *link);

/* interfaces.c */
void interfaces_publish(struct mirror *mirror);
bool helper_is_trusted(const struct mirror *mirror, enum family family);

/* hops.c. A target that is taken must be released. */
struct target target_hand_over(enum action action, enum reason reason);
struct target target_for_route(struct mirror *mirror, const struct route_message *route,
			       const struct leg *leg);
void target_hold(struct mirror *mirror, struct target target);
void target_release(struct mirror *mirror, struct target target);
uint16_t hop_take(struct mirror *mirror, const struct hop_key *key);
void hop_release(struct mirror *mirror, uint16_t id);
bool hop_neighbour(const struct mirror *mirror, const struct hop *hop, struct neighbour_key *key);
void hop_publish(struct mirror *mirror, uint16_t id);
void hops_publish(struct mirror *mirror);

/* groups.c */
struct target group_take(struct mirror *mirror, const struct group_key *key);
void group_release(struct mirror *mirror, uint16_t id);
void groups_publish(struct mirror *mirror);

/* neighbours.c */
void neighbour_update(struct mirror *mirror, const struct neighbour_message *message);
void neighbours_clear(struct mirror *mirror);
void neighbours_publish(struct mirror *mirror);
void neighbours_keep_fresh(struct mirror *mirror);

/* routes.c */
void rib_init(struct mirror *mirror, enum family family);
void rib_free(struct rib *rib);
void rib_clear(struct mirror *mirror, enum family family);
bool rib_has(const struct mirror *mirror, const struct prefix *prefix);
void rib_add_bypasses(struct mirror *mirror, enum family family);
void rib_add(struct mirror *mirror, const struct route_message *route, uint16_t flags);
void rib_remove(struct mirror *mirror, const struct route_message *route);
void rib_remove_connected(struct mirror *mirror, uint32_t ifindex, bool is_gone);

/* selection.c */
void selection_set_hash(struct mirror *mirror, enum family family, uint8_t fields);

/* locals.c */
int locals_read(struct mirror *mirror);

/* siblings.c */
void siblings_remember(struct mirror *mirror, const struct route_message *route);
void siblings_recall(const struct mirror *mirror, struct route_message *route);
void siblings_forget(struct mirror *mirror, const struct prefix *prefix);
