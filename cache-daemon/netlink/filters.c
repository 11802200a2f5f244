#include "filters.h"

#include <arpa/inet.h>
#include <linux/pkt_cls.h>
#include <stdlib.h>
#include <string.h>

#include "attributes.h"
#include "queries.h"

static struct tcmsg *begin(struct request *request, uint16_t type, uint16_t flags, uint32_t ifindex,
			   uint32_t parent)
{
	struct tcmsg *header = netlink_begin(request, type, flags, sizeof(*header));

	header->tcm_ifindex = ifindex;
	header->tcm_parent = parent;
	return header;
}

struct filters {
	struct filter_message *all;
	size_t count;
};

static void add_filter(const struct nlmsghdr *message, void *context)
{
	struct filters *filters = context;
	struct attributes attributes;
	const struct tcmsg *header = message_header(message, sizeof(*header), &attributes);
	struct attributes options;
	char kind[16];

	if (!header)
		return;
	attribute_text(attribute_find(attributes, TCA_KIND), kind, sizeof(kind));
	options = find_nested(attributes, TCA_OPTIONS);
	filters->all = hp_resize(filters->all, filters->count + 1, sizeof(*filters->all));
	filters->all[filters->count++] = (struct filter_message){
		.priority = TC_H_MAJ(header->tcm_info) >> 16,
		.protocol = ntohs(TC_H_MIN(header->tcm_info)),
		.handle = header->tcm_handle,
		.program = strcmp(kind, "bpf") ? 0 : find_number(options, TCA_BPF_ID),
	};
}

bool query_filters(uint32_t ifindex, uint32_t hook, struct filter_message **filters, size_t *count)
{
	struct filters found = { 0 };
	struct request request;
	int err;

	begin(&request, RTM_GETTFILTER, NLM_F_DUMP, ifindex, hook);
	err = route_ask(&request, add_filter, &found);
	*filters = found.all;
	*count = found.count;
	return !err;
}

static const char *const plain_queues[] = {
	"mq", "fq_codel", "pfifo_fast", "noqueue", "noop", NULL
};

struct qdiscs {
	struct qdisc_message *all;
	size_t count, room;
};

static void add_qdisc(const struct nlmsghdr *message, void *context)
{
	struct qdiscs *qdiscs = context;
	struct attributes attributes;
	const struct tcmsg *header = message_header(message, sizeof(*header), &attributes);
	struct qdisc_message *qdisc;

	if (!header)
		return;
	qdiscs->all = hp_grow(qdiscs->all, &qdiscs->room, qdiscs->count + 1, sizeof(*qdisc));
	qdisc = &qdiscs->all[qdiscs->count++];
	*qdisc = (struct qdisc_message){ .ifindex = header->tcm_ifindex,
					 .handle = header->tcm_handle,
					 .parent = header->tcm_parent };
	attribute_text(attribute_find(attributes, TCA_KIND), qdisc->kind, sizeof(qdisc->kind));
	/* A qdisc without a handle is the system's default, whatever its kind. */
	qdisc->may_shape = qdisc->handle && qdisc->parent != TC_H_CLSACT &&
			   !hp_is_among(qdisc->kind, plain_queues);
}

int query_qdiscs(struct qdisc_message **qdiscs, size_t *count)
{
	struct qdiscs found = { 0 };
	struct request request;
	int err;

	begin(&request, RTM_GETQDISC, NLM_F_DUMP, 0, 0);
	err = route_ask(&request, add_qdisc, &found);
	*qdiscs = found.all;
	*count = found.count;
	return err;
}

bool query_has_hooks(uint32_t ifindex)
{
	struct qdisc_message *qdiscs;
	bool has_hooks = false;
	size_t count;

	query_qdiscs(&qdiscs, &count);
	for (size_t i = 0; i < count; i++)
		has_hooks |= qdiscs[i].ifindex == ifindex && qdiscs[i].parent == TC_H_CLSACT;
	free(qdiscs);
	return has_hooks;
}

static int change_clsact(uint32_t ifindex, uint16_t type, uint16_t flags)
{
	struct request request;

	begin(&request, type, flags, ifindex, TC_H_CLSACT)->tcm_handle = TC_H_MAJ(TC_H_CLSACT);
	mnl_attr_put_strz(&request.header, TCA_KIND, "clsact");
	return route_ask(&request, NULL, NULL);
}

int link_add_clsact(uint32_t ifindex)
{
	return change_clsact(ifindex, RTM_NEWQDISC, NLM_F_CREATE | NLM_F_EXCL);
}

int link_remove_clsact(uint32_t ifindex)
{
	return change_clsact(ifindex, RTM_DELQDISC, 0);
}

static void begin_filter(struct request *request, uint16_t type, uint16_t flags, uint32_t ifindex,
			 const struct filter_message *filter)
{
	struct tcmsg *header = begin(request, type, flags, ifindex, HOOK_INGRESS);

	header->tcm_handle = filter->handle;
	header->tcm_info = TC_H_MAKE((uint32_t)filter->priority << 16, htons(filter->protocol));
	mnl_attr_put_strz(&request->header, TCA_KIND, "bpf");
}

int link_add_filter(uint32_t ifindex, const struct filter_message *filter, int program)
{
	struct request request;
	struct nlattr *options;

	begin_filter(&request, RTM_NEWTFILTER, NLM_F_CREATE | NLM_F_EXCL, ifindex, filter);
	options = mnl_attr_nest_start(&request.header, TCA_OPTIONS);
	mnl_attr_put_u32(&request.header, TCA_BPF_FD, program);
	mnl_attr_put_strz(&request.header, TCA_BPF_NAME, "hairpin");
	mnl_attr_put_u32(&request.header, TCA_BPF_FLAGS, TCA_BPF_FLAG_ACT_DIRECT);
	mnl_attr_put_u32(&request.header, TCA_BPF_FLAGS_GEN, TCA_CLS_FLAGS_SKIP_HW);
	mnl_attr_nest_end(&request.header, options);
	return route_ask(&request, NULL, NULL);
}

int link_remove_filter(uint32_t ifindex, const struct filter_message *filter)
{
	struct request request;

	begin_filter(&request, RTM_DELTFILTER, 0, ifindex, filter);
	return route_ask(&request, NULL, NULL);
}
