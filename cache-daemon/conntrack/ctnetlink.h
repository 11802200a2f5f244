/* Conntrack's entries as plain structures, and the few requests that we make about them. */
#pragma once

#include <net/if.h>
#include <netinet/in.h>

#include <flow_layout.h>
#include <linux/netfilter/nf_conntrack_common.h>

#include "netlink/messages.h"
#include "netlink/socket.h"

enum way { ORIGINAL, REPLY, WAYS };

struct connection {
	struct hp_flow_key keys[WAYS]; /* as the packets arrive */
	uint32_t id, status;
	uint32_t timeout; /* the seconds that are left; Linux gives none for a flowtable's */
	bool is_closing;  /* TCP, in any state but ESTABLISHED */
	bool is_special;  /* it has a helper, a SYN proxy, adjusted sequence numbers or a zone */
};

static inline bool is_in_flowtable(const struct connection *connection)
{
	return connection->status & IPS_OFFLOAD;
}

static inline enum family family_of(const struct hp_flow_key *key)
{
	return key->is_ipv6 ? IPV6 : IPV4;
}

/* False for a message that is not about a TCP or UDP entry. */
bool decode_connection(const struct nlmsghdr *message, struct connection *connection);

/* By the key of either direction. False if there is none. */
bool conntrack_find(struct mnl_socket *socket, const struct hp_flow_key *key,
		    struct connection *connection);

/* Whether Linux will announce its end. It cannot if it made the entry while nobody listened. */
bool conntrack_has_events(struct mnl_socket *socket, const struct connection *connection);

/*
 * Make the entry fit for packets that conntrack does not see, and have it last for at least
 * `timeout` seconds. Returns 0 or a negative errno.
 */
int conntrack_refresh(struct mnl_socket *socket, const struct connection *connection,
		      uint32_t timeout);

/* Have Linux drop the events about connections that cannot be ours, without waking us. */
int conntrack_filter_events(struct mnl_socket *socket);
