/*
 * Each leg of an IPv6 multipath route has an MTU and a lifetime of its own, but a dump shows only
 * the first leg's. An event shows those of the leg that it adds. So what events have said of a
 * prefix is kept across dumps, and then applies to all of its legs.
 */
#include <sys/param.h>

#include "mirror.h"

static bool applies(const struct route_message *route)
{
	return route->prefix.address.family == IPV6 && route->table == RT_TABLE_MAIN;
}

static uint32_t lower_mtu(uint32_t one, uint32_t other)
{
	return one && other ? MIN(one, other) : one | other;
}

void siblings_remember(struct mirror *mirror, const struct route_message *route)
{
	struct sibling_limits *limits;

	if (!applies(route) || !(route->mtu || route->is_special))
		return;
	limits = hp_dict_add(&mirror->sibling_limits, &route->prefix);
	limits->mtu = lower_mtu(limits->mtu, route->mtu);
	limits->is_special |= route->is_special;
}

void siblings_recall(const struct mirror *mirror, struct route_message *route)
{
	const struct sibling_limits *limits;

	if (!applies(route) || route->leg_count < 2)
		return;
	limits = hp_dict_find(&mirror->sibling_limits, &route->prefix);
	if (limits) {
		route->mtu = lower_mtu(limits->mtu, route->mtu);
		route->is_special |= limits->is_special;
	}
}

void siblings_forget(struct mirror *mirror, const struct prefix *prefix)
{
	struct sibling_limits *limits = hp_dict_find(&mirror->sibling_limits, prefix);

	if (limits && !rib_has(mirror, prefix))
		hp_dict_remove(&mirror->sibling_limits, limits);
}
