/* Single requests to the kernel about one link or namespace. */
#pragma once

#include "messages.h"
#include "socket.h"

/* From <linux/netdev.h>, which came with Linux 6.3. */
enum {
	XDP_REDIRECTS = 1 << 1,
	XDP_TRANSMITS = 1 << 2,
	XDP_TRANSMITS_BUFFERS = 1 << 6,
};

/* netlink_ask(), on the rtnetlink socket that these share. */
int route_ask(struct request *request, message_handler *handle, void *context);

/* False if the link is gone. */
bool query_link(uint32_t ifindex, struct link_message *link);

/* The links that have this master. The caller frees the array. */
struct link_message *query_members(uint32_t master, size_t *count);

/* What the driver claims to do for XDP. False on a kernel that cannot say. */
bool query_xdp_features(uint32_t ifindex, uint64_t *features);

/* Our number for the network namespace that a descriptor is of, or -1. */
int32_t query_namespace_id(int namespace);

/* Put an XDP program in place of the one expected. -1 is none. Returns 0 or a negative errno. */
int link_set_xdp(uint32_t ifindex, uint32_t flags, int expected, int program);

/* Returns 0 or a negative errno. */
int link_set_up(uint32_t ifindex);
