/*
 * rp_filter in the fast path, as in Linux's fib_validate_source().
 *
 * The program looks the source up among the routes, and then the result in reverse_paths4. That
 * has an entry for each link that the result leads to and, for loose mode, one for "any link".
 * Whatever is in doubt has no entry, and so is Linux's to judge.
 */
#include <errno.h>
#include <string.h>
#include <sys/param.h>

#include "mirror.h"

#define KEY_BITS 60
#define STRICT 1

struct reverse_key {
	uint8_t bytes[(KEY_BITS + 7) / 8];
};

static void handle_address(const struct nlmsghdr *message, void *mirror)
{
	struct address_message address;
	struct link *link;

	if (decode_address(message, &address) && (link = link_find(mirror, address.ifindex)))
		link->has_ipv4_address = true;
}

static bool can_validate(const struct mirror *mirror)
{
	/* Policy rules may give the source a route from another table. */
	return mirror->roles.reverse_paths.table &&
	       role_has(&mirror->roles.interfaces, RECEIVE_STRICT) &&
	       role_has(&mirror->roles.interfaces, RECEIVE_LOOSE) &&
	       mirror->survey.closed[IPV4].arguments[0] != REASON_rules;
}

int survey_reverse_paths(struct mirror *mirror)
{
	struct survey *survey = &mirror->survey;
	struct closure closure = { REASON_rp_filter, ONLY(IPV4), .directions = ONLY(INGRESS) };
	bool is_done_here = can_validate(mirror) && !mirror->config->waived[REASON_rp_filter];
	int err;

	hp_dict_for_each(struct link, link, &mirror->links) {
		link->has_ipv4_address = false;
		link->rp_filter =
			link->port ? MAX(link->state.rp_filter, survey->all.rp_filter) : 0;
		closure.ifindex = link->state.ifindex;
		if (link->rp_filter && is_done_here) {
			survey->validates_sources = true;
			survey->digest += hp_hash_bytes(link->rp_filter, &closure.ifindex,
							sizeof(closure.ifindex));
		} else if (link->rp_filter) {
			link->rp_filter = 0;
			survey_close(mirror, closure, "net.ipv4.conf.%s.rp_filter is on",
				     link->state.rp_filter ? link->state.name : "all");
		}
	}
	if (!survey->validates_sources)
		return 0;
	err = netlink_dump(mirror->requests, RTM_GETADDR, AF_INET, sizeof(struct ifaddrmsg),
			   handle_address, mirror);
	return err && err != -EINTR ?
		       hp_fail(-err, "cannot list the addresses: %s", strerror(-err)) :
		       0;
}

bool link_is_strict(const struct link *link)
{
	/* Linux is strict, whatever the mode, on a link that has no address. */
	return link->rp_filter == STRICT || !link->has_ipv4_address;
}

/* One of the three numbers is not 0, and is what the route gave. */
static void want(struct hp_dict *wanted, uint16_t hop, uint16_t group, uint16_t on_link,
		 const struct link *way_out)
{
	struct reverse_key key = { 0 };

	if (!way_out ||
	    (!way_out->state.has_carrier && way_out->state.families[IPV4].ignores_dead_links))
		return;
	hp_put_bits(key.bytes, 0, 16, hop);
	hp_put_bits(key.bytes, 16, 12, group);
	hp_put_bits(key.bytes, 28, 16, on_link);
	hp_dict_add(wanted, &key);
	hp_put_bits(key.bytes, 44, 16, way_out->id);
	if (way_out->rp_filter && link_is_strict(way_out))
		hp_dict_add(wanted, &key);
}

static const struct link *link_of_hop(const struct mirror *mirror, uint16_t id)
{
	const struct hop *hop = &mirror->hops[id];
	struct neighbour_key key;

	if (!id || hop->key.family != IPV4 || !hop_neighbour(mirror, hop, &key))
		return NULL;
	return link_find(mirror, key.ifindex);
}

static void want_all(const struct mirror *mirror, struct hp_dict *wanted)
{
	hp_dict_for_each(struct link, link, &mirror->links)
		if (link->id)
			want(wanted, 0, 0, link->id, link);
	hp_dict_for_each(uint16_t, id, &mirror->hop_ids)
		want(wanted, *id, 0, 0, link_of_hop(mirror, *id));
	hp_dict_for_each(uint16_t, id, &mirror->group_ids) {
		const struct group_key *group = &mirror->groups[*id].written;

		for (uint32_t i = 0; i < group->leg_count; i++)
			want(wanted, 0, *id, 0, link_of_hop(mirror, group->legs[i].hop));
	}
}

void reverse_paths_publish(struct mirror *mirror)
{
	struct hp_dict wanted = HP_DICT(sizeof(struct reverse_key), 1);
	struct role *role = &mirror->roles.reverse_paths;

	if (mirror->survey.validates_sources)
		want_all(mirror, &wanted);
	role->has_overflowed = false;
	hp_dict_for_each(uint8_t, member, &wanted)
		role_set(role, hp_dict_key(&wanted, member), KEY_BITS,
			 (struct answer){ .action = NO_ACTION });
	role_keep_only(role, &mirror->reverse_paths, wanted, KEY_BITS);
}
