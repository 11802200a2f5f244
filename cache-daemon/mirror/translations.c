/*
 * Finds the translated flows that today's NAT rules do not account for.
 *
 * A rule sees only a flow's first packet. While there is any NAT chain, even an empty one, Linux
 * goes on translating the flow after its rule has gone.
 */
#include "nftables.h"

#include <linux/netfilter/nf_conntrack_common.h>
#include <linux/netfilter/nfnetlink_conntrack.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "lib/clock.h"

#define MOST_BOXES 512
/* Looking again for flows that have ended takes at most one part in so many of the time. */
#define PATIENCE 100
#define BRIEF_MS 10

struct search {
	struct mirror *mirror;
	enum family family;
	struct region covered; /* by the rules */
	uint8_t *zone_of_link; /* by link_id_t */
	bool is_urgent;
};

/* The links by which a host may be reached, of those that a fast tier serves. */
static struct zone_set links_of(const struct search *search, const uint8_t *address)
{
	const struct role *routes = &search->mirror->roles.routes[search->family];
	const struct zones *zones = &search->mirror->netfilter.zones;
	struct answer route = role_match(routes, address, to_stack(REASON_no_route));
	enum reason reason = route.action == LEAVE_TO_STACK ? route.arguments[0] : NO_REASON;
	struct zone_set links = { 0 };

	if (route.action == ON_LINK)
		zone_set_add(&links, search->zone_of_link[route.arguments[0]]);
	else if (route.action == VIA || route.action == SPREAD || route.action == SPREAD_BY ||
		 reason == REASON_no_route)
		links = zones->transit[search->family];
	else if (reason != REASON_local)
		links = zones->all;
	return zones_in_both(links, zones->fast);
}

static void check_tuple(struct search *search, struct attributes tuple)
{
	struct netfilter *netfilter = &search->mirror->netfilter;
	struct attributes addresses = find_nested(tuple, CTA_TUPLE_IP);
	struct region *leftovers = &netfilter->leftovers.regions[search->family];
	size_t size = address_size(search->family);
	bool is_ipv4 = search->family == IPV4;
	struct box box = { 0 };
	union fields *value = &box.pattern.value, *mask = &box.pattern.mask;

	attribute_copy(attribute_find(addresses, is_ipv4 ? CTA_IP_V4_SRC : CTA_IP_V6_SRC),
		       value->src, size);
	attribute_copy(attribute_find(addresses, is_ipv4 ? CTA_IP_V4_DST : CTA_IP_V6_DST),
		       value->dst, size);
	value->protocol = find_number(find_nested(tuple, CTA_TUPLE_PROTO), CTA_PROTO_NUM);
	memset(mask->src, 0xff, size);
	memset(mask->dst, 0xff, size);
	mask->protocol = 0xff;
	box.links[INGRESS] = links_of(search, value->src);
	box.links[EGRESS] = links_of(search, value->dst);
	if (zone_set_is_empty(box.links[INGRESS]) || zone_set_is_empty(box.links[EGRESS]) ||
	    region_has_box(&search->covered, &box) || region_has_box(leftovers, &box))
		return;

	box.links[INGRESS] = box.links[EGRESS] = netfilter->zones.all;
	impact_add_connections(&netfilter->leftovers, &netfilter->zones, search->family, box);
	if (leftovers->count > MOST_BOXES)
		impact_add_everything(&netfilter->leftovers, &netfilter->zones, search->family);
}

static void check_flow(const struct nlmsghdr *message, void *context)
{
	struct attributes flow = nft_attributes(message);
	struct search *search = context;

	if (search->is_urgent)
		survey_mind_the_time(search->mirror);
	if (find_be32(flow, CTA_STATUS) & IPS_NAT_MASK) {
		check_tuple(search, find_nested(flow, CTA_TUPLE_ORIG));
		check_tuple(search, find_nested(flow, CTA_TUPLE_REPLY));
	}
}

static int dump_flows(struct search *search, uint32_t status, uint32_t mask)
{
	struct request request;
	struct nfgenmsg *header =
		netlink_begin(&request, NFNL_SUBSYS_CTNETLINK << 8 | IPCTNL_MSG_CT_GET, NLM_F_DUMP,
			      sizeof(*header));

	header->nfgen_family = socket_family(search->family);
	mnl_attr_put_u32(&request.header, CTA_STATUS, htonl(status));
	mnl_attr_put_u32(&request.header, CTA_STATUS_MASK, htonl(mask));
	return netlink_ask(search->mirror->firewall, &request, check_flow, search);
}

static void search_family(struct search *search)
{
	struct netfilter *netfilter = &search->mirror->netfilter;
	struct box forwarded = { .links = { netfilter->zones.fast, netfilter->zones.fast } };

	for (size_t i = 0; i < netfilter->impact_count; i++)
		if (netfilter->impacts[i].reason == REASON_nat)
			for_each_box(box, &netfilter->impacts[i].regions[search->family])
				region_append(&search->covered, box);
	if (!region_has_box(&search->covered, &forwarded) &&
	    (!search->mirror->firewall || dump_flows(search, IPS_SRC_NAT, IPS_SRC_NAT) ||
	     dump_flows(search, IPS_DST_NAT, IPS_NAT_MASK))) {
		impact_add_everything(&netfilter->leftovers, &netfilter->zones, search->family);
		netfilter->leftovers.remark = "they cannot be listed";
	}
	region_clear(&search->covered);
}

static void search_conntrack(struct mirror *mirror, bool is_urgent)
{
	struct search search = { mirror, .zone_of_link = hp_alloc(MAX_LINK_IDS, 1),
				 .is_urgent = is_urgent };

	hp_dict_for_each(struct link, link, &mirror->links)
		search.zone_of_link[link->id] = link->zone;
	for (search.family = IPV4; search.family < FAMILIES; search.family++)
		if (mirror->survey.has_nat[search.family] &&
		    mirror->roles.routes[search.family].table &&
		    !(mirror->needs_dump & ONLY(search.family)))
			search_family(&search);
	free(search.zone_of_link);
}

void translations_check(struct mirror *mirror)
{
	struct netfilter *netfilter = &mirror->netfilter;
	const bool *has_nat = mirror->survey.has_nat;
	struct region *leftovers = netfilter->leftovers.regions;
	/* A rule may have come and gone, so any commit counts, even if the rules are the same. */
	uint64_t causes[] = {
		netfilter->digest,    netfilter->generation, netfilter->address_changes,
		mirror->counts.dumps, mirror->needs_dump,    has_nat[IPV4],
		has_nat[IPV6],
	};
	uint64_t digest = hp_hash_bytes(0, causes, sizeof(causes));
	bool is_urgent = digest != netfilter->leftovers_digest;
	bool may_differ =
		leftovers[IPV4].count || leftovers[IPV6].count || mirror->survey.has_silent_nat;
	int64_t start = milliseconds();

	if (!is_urgent && !(may_differ && start >= netfilter->leftovers_due))
		return;
	netfilter->leftovers_digest = digest;
	netfilter->leftovers.remark = NULL;
	impact_clear(&netfilter->leftovers);
	if (!(has_nat[IPV4] || has_nat[IPV6]) || mirror->config->waived[REASON_nat])
		return;
	search_conntrack(mirror, is_urgent);
	netfilter->leftovers_due = start + PATIENCE * MAX(milliseconds() - start - BRIEF_MS, 0);
}
