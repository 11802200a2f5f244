/*
 * The tc filter that takes what XDP hands over on a port: for copies, or for a qdisc.
 *
 * It is a filter of a clsact qdisc, as Linux 6.1 has no tcx, and so needs no process to hold it. It
 * sees only frames with a ticket's EtherType, and takes the first priority that the user has left
 * free. The qdisc goes with it only if Hairpin made that, and nobody else has put a filter there.
 */
#pragma once

#include <jansson.h>

#include "lib/base.h"

struct filter {
	uint32_t program; /* its ID, or 0 for no filter */
	bool owns_qdisc;
};

/* For a port's tickets. A frame that starts with it has a source that no bridge forwards. */
uint64_t filter_new_secret(void);

/* What filter_attach() will do, so that it can be on record first. */
struct filter filter_plan(uint32_t ifindex, int code);

/* Fails with the kernel's words. */
int filter_attach(uint32_t ifindex, const struct filter *filter, int code);
bool filter_is_attached(uint32_t ifindex, const struct filter *filter);
void filter_remove(uint32_t ifindex, const struct filter *filter);

/* NULL stands for no filter. */
json_t *filter_describe(const struct filter *filter);
struct filter filter_read(json_t *described);
