/* The gates for traffic control: qdiscs that do more than queue, tc filters and tcx programs. */
#include "mirror.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "netlink/filters.h"

/* BPF_TCX_INGRESS, and then BPF_TCX_EGRESS: newer than the oldest headers that we build with. */
#define TCX_INGRESS 46

/* A place where filters can hang. */
struct hook {
	uint32_t ifindex, parent;
	enum direction direction;
};

static struct closure on_wire(struct mirror *mirror, enum reason reason, uint32_t ifindex,
			      enum direction direction)
{
	return (struct closure){
		.reason = reason,
		.families = BOTH,
		.directions = ONLY(direction),
		.ifindex = link_carrier(mirror, link_find(mirror, ifindex))->state.ifindex,
		.is_of_the_wire = true,
	};
}

/* A filter for the tickets of the replication step sees no packet that Linux would route. */
static bool has_filters(const struct hook *hook)
{
	struct filter_message *filters;
	size_t count;
	bool has_any = !query_filters(hook->ifindex, hook->parent, &filters, &count);

	for (size_t i = 0; i < count; i++)
		has_any |= filters[i].protocol != HP_TICKET_ETHERTYPE;
	free(filters);
	return has_any;
}

static void check_filters(struct mirror *mirror, const struct hook *hook)
{
	if (has_filters(hook))
		survey_close(mirror, on_wire(mirror, REASON_tc, hook->ifindex, hook->direction),
			     "a tc filter on %s", link_find(mirror, hook->ifindex)->state.name);
}

static void check_qdisc(struct mirror *mirror, const struct qdisc_message *qdisc)
{
	struct link *link = link_find(mirror, qdisc->ifindex);

	if (!link_carrier(mirror, link) || !qdisc->handle)
		return;
	if (qdisc->may_shape) {
		survey_close(mirror, on_wire(mirror, REASON_qdisc, qdisc->ifindex, EGRESS),
			     "the %s qdisc on %s", qdisc->kind, link->state.name);
	} else if (qdisc->parent == TC_H_CLSACT) {
		check_filters(mirror, &(struct hook){ qdisc->ifindex, HOOK_INGRESS, INGRESS });
		if (!strcmp(qdisc->kind, "clsact"))
			check_filters(mirror,
				      &(struct hook){ qdisc->ifindex, HOOK_EGRESS, EGRESS });
	} else {
		check_filters(mirror, &(struct hook){ qdisc->ifindex, qdisc->handle, EGRESS });
	}
}

static void check_tcx(struct mirror *mirror, const struct link_message *link)
{
	for (enum direction direction = INGRESS; direction < DIRECTIONS; direction++) {
		uint32_t flags, count = 0;

		if (!MAY_WAIT(bpf_prog_query(link->ifindex, TCX_INGRESS + direction, 0, &flags,
					     NULL, &count)) &&
		    count)
			survey_close(mirror, on_wire(mirror, REASON_tc, link->ifindex, direction),
				     "a tcx program on %s", link->name);
	}
}

int survey_queueing(struct mirror *mirror)
{
	struct qdisc_message *qdiscs;
	size_t count;
	int err = query_qdiscs(&qdiscs, &count);

	for (size_t i = 0; i < count; i++)
		check_qdisc(mirror, &qdiscs[i]);
	free(qdiscs);
	hp_dict_for_each(struct link, link, &mirror->links)
		if (link_carrier(mirror, link))
			check_tcx(mirror, &link->state);
	if (err && err != -EOPNOTSUPP)
		return hp_fail(-err, "cannot list the qdiscs: %s", strerror(-err));
	return 0;
}
