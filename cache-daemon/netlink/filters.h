/* Requests about qdiscs, and the tc filters of clsact. Changes return 0 or a negative errno. */
#pragma once

#include <linux/pkt_sched.h>

#include "messages.h"

#define HOOK_INGRESS TC_H_MAKE(TC_H_CLSACT, TC_H_MIN_INGRESS)
#define HOOK_EGRESS TC_H_MAKE(TC_H_CLSACT, TC_H_MIN_EGRESS)

struct filter_message {
	uint16_t priority, protocol;
	uint32_t handle;  /* 0 stands for the priority as a whole */
	uint32_t program; /* the ID of its BPF program, or 0 */
};

/* The caller frees the array. Returns false if the dump failed. */
bool query_filters(uint32_t ifindex, uint32_t hook, struct filter_message **filters, size_t *count);

struct qdisc_message {
	uint32_t ifindex, handle, parent;
	char kind[16];
	bool may_shape; /* it may delay or drop what the link could send at once */
};

/* Those of all links. The caller frees the array. Returns 0 or a negative errno. */
int query_qdiscs(struct qdisc_message **qdiscs, size_t *count);

/* Whether the link has a clsact or an ingress qdisc. */
bool query_has_hooks(uint32_t ifindex);

int link_add_clsact(uint32_t ifindex);
int link_remove_clsact(uint32_t ifindex);

/* At ingress. The program's verdict is the filter's. */
int link_add_filter(uint32_t ifindex, const struct filter_message *filter, int program);
int link_remove_filter(uint32_t ifindex, const struct filter_message *filter);
