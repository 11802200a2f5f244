#include "reach.h"

#include <stdio.h>
#include <sys/param.h>

#define LIMITS_SECTION ".data.hp_limits"

/* As Linux judges a redirect, it leaves room for a tag. */
#define FRAME_OVERHEAD (ETH_HLEN + 4)

static bool can_send(const struct port *port)
{
	return port->is_attached && !port->abilities.unfit[0];
}

static hp_limit limit_between(const struct port *from, const struct port *to)
{
	const struct xdp_support *egress = &to->abilities.xdp;

	if (!can_send(from) || !to->is_attached)
		return HP_LIMIT_CLOSED;
	/* tc can send by any driver, and hears of each failure. */
	if (to->is_shaped)
		return 0;
	/* Generic XDP can send by any driver, but does not hear of it if the cable is out. */
	if (from->mode == MODE_GENERIC)
		return to->abilities.has_carrier ? 0 : HP_LIMIT_NO_CARRIER;
	if (!from->abilities.xdp.redirects || !egress->transmits)
		return HP_LIMIT_CLOSED;
	return MIN(egress->cpus, HP_LIMIT_CPUS) |
	       (from->config.multi_buffer && !egress->takes_buffers ? HP_LIMIT_ONE_BUFFER : 0);
}

static hp_limit limit_on_transmit(const struct port *port)
{
	if (!can_send(port))
		return HP_LIMIT_CLOSED;
	if (port->mode == MODE_GENERIC || port->is_shaped)
		return 0;
	/* A bond may choose another member, and then redirects. */
	if (!strcmp(port->driver, "bonding"))
		return limit_between(port, port);
	return port->config.is_veth && !port->abilities.xdp.transmits ? HP_LIMIT_CLOSED : 0;
}

static hp_limit stricter(hp_limit one, hp_limit other)
{
	hp_limit cpus = one & HP_LIMIT_CPUS, other_cpus = other & HP_LIMIT_CPUS;

	return ((one | other) & ~HP_LIMIT_CPUS) |
	       (cpus && other_cpus ? MIN(cpus, other_cpus) : cpus | other_cpus);
}

struct hp_limits limits_of(const struct ports *ports, const struct port *port)
{
	struct hp_limits limits = { .longest_frame = port->abilities.mtu + FRAME_OVERHEAD,
				    .transmit = limit_on_transmit(port) };

	if (port->is_shaped)
		limits.longest_frame = HP_ONLY_BY_QDISC;
	limits.has_any = limits.transmit;
	for (const struct port *to = ports->all; to < ports->all + ports->count; to++) {
		hp_limit *slot = &limits.redirect[to->config.number % HP_LIMIT_SLOTS];

		*slot = stricter(*slot, limit_between(port, to));
		limits.has_any |= *slot;
	}
	return limits;
}

void limits_write(const struct hp_copy *copy, const struct hp_limits *limits)
{
	hp_copy_write(copy, LIMITS_SECTION, limits);
}

struct hindrances hindrances_of(const struct ports *ports, const struct port *port)
{
	const struct xdp_support *xdp = &port->abilities.xdp;
	bool gets_frames = false, gets_buffers = false;
	struct hindrances found = { 0 };

	for (const struct port *from = ports->all; from < ports->all + ports->count; from++) {
		bool sends = from->mode == MODE_NATIVE && !port->is_shaped &&
			     (from != port || port->config.is_veth);

		gets_frames |= sends;
		gets_buffers |= sends && from->config.multi_buffer;
	}
	if (port->mode == MODE_NATIVE && !xdp->redirects && ports->count > 1)
		snprintf(found.isolation, ADVICE_BYTES, "the %s driver cannot redirect",
			 port->driver);
	else if (gets_frames && !xdp->transmits && port->config.is_veth)
		snprintf(found.isolation, ADVICE_BYTES, "its peer cannot receive XDP frames");
	else if (gets_frames && !xdp->transmits)
		snprintf(found.isolation, ADVICE_BYTES,
			 "the %s driver cannot send XDP frames from another port", port->driver);
	if (found.isolation[0])
		return found;
	if (gets_frames && xdp->cpus)
		snprintf(found.cpus, ADVICE_BYTES,
			 "it has no queue for XDP frames from CPU %u or above (see ethtool -L %s)",
			 xdp->cpus, port->name);
	if (gets_buffers && !xdp->takes_buffers)
		snprintf(found.buffers, ADVICE_BYTES,
			 "it cannot be sent XDP frames that span buffers, as jumbo frames do");
	return found;
}
