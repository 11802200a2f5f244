/* Decides which of the flows that the program offers are taken. */
#include <string.h>

#include "flows.h"
#include "netlink/queries.h"

enum refusal connection_judge(const struct flows *flows, const struct connection *connection)
{
	enum family family = family_of(connection->keys);

	/* An entry outlasts the hooks that track its packets, and those that translate them. */
	if (!flows->is_tracked[family])
		return REFUSED_untracked;
	if (connection->status & IPS_NAT_MASK && !flows->has_nat[family])
		return REFUSED_special;
	if (connection->is_special)
		return REFUSED_special;
	if (is_in_flowtable(connection) && flows->has_flowtable)
		return ADMITTED;
	if (!flows->takes_established)
		return REFUSED_not_in_flowtable;
	/* Such as tc's offload, whose timeouts are not ours to keep. */
	if (is_in_flowtable(connection))
		return REFUSED_special;
	if (!(connection->status & IPS_ASSURED) || connection->is_closing)
		return REFUSED_not_established;
	return ADMITTED;
}

struct way_back {
	uint32_t ifindex;
	const struct hp_flow_key *key;
	bool prefers_destination; /* as its source address */
};

static void take_route(const struct nlmsghdr *message, void *context)
{
	struct way_back *way = context;
	size_t size = address_size(family_of(way->key));
	uint8_t preferred[sizeof(way->key->dst)];
	struct attributes attributes;
	const struct rtmsg *header = message_header(message, sizeof(*header), &attributes);

	if (!header || header->rtm_type != RTN_UNICAST)
		return;
	way->ifindex = find_number(attributes, RTA_OIF);
	way->prefers_destination =
		attribute_copy(attribute_find(attributes, RTA_PREFSRC), preferred, size) &&
		!memcmp(preferred, way->key->dst, size);
}

/* The route to a direction's source. */
static struct way_back find_way_back(const struct hp_flow_key *key)
{
	struct request request;
	struct rtmsg *header = netlink_begin(&request, RTM_GETROUTE, 0, sizeof(*header));
	size_t size = address_size(family_of(key));
	struct way_back way = { .key = key };

	header->rtm_family = socket_family(family_of(key));
	header->rtm_dst_len = 8 * size;
	mnl_attr_put(&request.header, RTA_DST, size, key->src);
	route_ask(&request, take_route, &way);
	return way;
}

static struct flow_link describe_link(const struct flows *flows, uint32_t ifindex)
{
	const struct link *link = link_find(flows->mirror, ifindex);

	if (!link || !link->port)
		return (struct flow_link){ 0 };
	return (struct flow_link){ ifindex, link->port->config.number, link->id, link->state.vlan };
}

bool flow_link_is_current(const struct flows *flows, const struct flow_link *link)
{
	struct flow_link current = describe_link(flows, link->ifindex);

	return !memcmp(link, &current, sizeof(current));
}

uint16_t flow_find_link(struct flows *flows, const struct hp_flow_key *key)
{
	struct flow_link link = describe_link(flows, find_way_back(key).ifindex);

	if (link.id)
		*(struct flow_link *)hp_dict_add(&flows->links, &link.id) = link;
	return link.id;
}

uint32_t flows_count_route_changes(const struct flows *flows)
{
	return flows->mirror->counts.events + flows->mirror->counts.dumps;
}

static bool is_under(const void *address, const struct prefix *prefix)
{
	const uint8_t *bytes = address;
	unsigned int whole = prefix->length / 8, bits = prefix->length % 8;

	return !memcmp(bytes, prefix->address.bytes, whole) &&
	       (!bits || !((bytes[whole] ^ prefix->address.bytes[whole]) >> (8 - bits)));
}

/* The router would see only the translated destination. */
static bool is_bypassed(const struct mirror_config *config, const struct hp_flow_key *key)
{
	for (size_t i = 0; i < config->bypass_count; i++) {
		const struct bypass *bypass = &config->bypasses[i];

		if (!bypass->is_source && bypass->prefix.address.family == family_of(key) &&
		    is_under(key->dst, &bypass->prefix))
			return true;
	}
	return false;
}

/*
 * Linux ends a masqueraded flow whose route has moved to another interface, but only at its next
 * packet in the original direction. Conntrack does not say which flows are masqueraded.
 */
static bool may_have_moved(const struct connection *connection, const struct hp_flow_key *offered)
{
	return connection->status & IPS_SRC_NAT &&
	       !memcmp(offered, &connection->keys[REPLY], sizeof(*offered)) &&
	       !find_way_back(offered).prefers_destination;
}

enum refusal flow_judge(struct flows *flows, const struct hp_flow_key *key, struct flow *flow)
{
	const struct hp_table *table = flows->tables[family_of(key)].role->table;
	const struct connection *connection = &flow->connection;
	enum refusal refusal;

	*flow = (struct flow){ .routes_seen = flows_count_route_changes(flows) };
	if (!conntrack_find(flows->requests, key, &flow->connection))
		return REFUSED_untracked;
	if ((refusal = connection_judge(flows, connection)))
		return refusal;
	if (!table || hp_table_count(table) + WAYS > table->structure->size)
		return REFUSED_table_full;
	for (enum way way = ORIGINAL; way < WAYS; way++) {
		if (is_bypassed(flows->mirror->config, &connection->keys[way]))
			return REFUSED_bypass;
		if (!(flow->links[way] = flow_find_link(flows, &connection->keys[way])))
			return REFUSED_not_forwarded;
	}
	if (may_have_moved(connection, key))
		return REFUSED_only_replies;
	return conntrack_has_events(flows->requests, connection) ? ADMITTED : REFUSED_no_events;
}

static uint32_t add(struct flows *flows, const struct flow *flow)
{
	uint32_t number = hp_pool_take(&flows->number_pool, &flows->unused_numbers, 1);
	size_t end = flows->unused_numbers.next;

	if (!number)
		return 0;
	flows->all = hp_grow(flows->all, &flows->room, end, sizeof(*flows->all));
	flows->due = hp_grow(flows->due, &flows->due_room, end, sizeof(*flows->due));
	flows->all[number] = *flow;
	flows->due[number] = 0;
	return number;
}

static enum refusal take(struct flows *flows, const struct flow *flow)
{
	const struct hp_flow_key *keys = flow->connection.keys;
	enum refusal refusal = ADMITTED;
	uint32_t number;

	/* It is resting, or an earlier flow with one of its keys has yet to be visited. */
	if (hp_dict_find(&flows->numbers, &keys[ORIGINAL]) ||
	    flow_table_has(flows, &keys[ORIGINAL]) || flow_table_has(flows, &keys[REPLY]))
		return REFUSED_not_established;
	if (!(number = add(flows, flow)))
		return REFUSED_table_full;
	flows->shared->states[number] = (struct hp_flow_state){ .used_at = flows->tick };
	if (flow_begin(flows, number))
		refusal = REFUSED_untracked;
	else if (!flow_install(flows, number))
		refusal = REFUSED_table_full;
	if (refusal) {
		flows->due[number] = 0;
		hp_pool_retire(&flows->number_pool, number);
		return refusal;
	}
	*(uint32_t *)hp_dict_add(&flows->numbers, &keys[ORIGINAL]) = number;
	flows->counts.taken++;
	return ADMITTED;
}

void flow_offer(struct flows *flows, const struct hp_flow_key *key)
{
	enum refusal refusal;
	struct flow flow;

	if (!flows->patience || flow_table_has(flows, key))
		return;
	refusal = flow_judge(flows, key, &flow) ?: take(flows, &flow);
	if (!refusal)
		return;
	flows->counts.refused[refusal]++;
	flows->patience--;
	if (refusal == REFUSED_table_full)
		flows->tables[family_of(key)].role->has_overflowed = true;
}
