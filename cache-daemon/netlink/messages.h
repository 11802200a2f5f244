/*
 * rtnetlink's messages as plain structures. This knows their format, and nothing of what they
 * mean for forwarding. A decoder returns false for a message that is malformed or not ours.
 */
#pragma once

#include <net/if.h>

#include <linux/if_ether.h>
#include <linux/rtnetlink.h>

#include "attributes.h"

#define MAX_LEGS 64

enum family { IPV4, IPV6, FAMILIES };

#define for_each_family(each) for (enum family each = IPV4; each < FAMILIES; each++)

/* All bytes, so that it can be part of a key. Bytes past the address's size are zero. */
struct address {
	uint8_t family;
	uint8_t bytes[16];
};

struct prefix {
	struct address address;
	uint8_t length;
};

static inline unsigned int address_size(enum family family)
{
	return family == IPV4 ? 4 : 16;
}

static inline int socket_family(enum family family)
{
	return family == IPV4 ? AF_INET : AF_INET6;
}

/* One way out. Without a gateway, the destination is on the link. */
struct leg {
	uint32_t ifindex;
	uint16_t weight;
	bool has_gateway;
	bool is_dead;	  /* Linux will not use it */
	bool has_no_link; /* it has no carrier, but Linux may use it all the same */
	bool is_special;  /* it encapsulates, or has an attribute that we do not know */
	struct address gateway;
};

struct route_message {
	struct prefix prefix;
	uint32_t table, metric, mtu;
	uint32_t object; /* a nexthop object, in which case there are no legs */
	uint8_t type, protocol, scope;
	bool is_specific; /* only for some packets: by TOS, or by source */
	bool is_special;  /* it expires, has too many legs or an attribute that we do not know */
	bool has_source;
	struct address source; /* preferred */
	uint64_t selector;     /* a digest of what makes it specific */
	uint64_t extras;       /* a digest of its metrics and its encapsulation */
	unsigned int leg_count;
	struct leg legs[MAX_LEGS];
};

struct object_message {
	uint32_t id;
	bool is_blackhole, is_group;
	struct leg leg; /* a group can be special too */
	unsigned int member_count;
	struct {
		uint32_t id, weight;
	} members[MAX_LEGS];
};

struct neighbour_message {
	uint32_t ifindex;
	struct address address;
	uint8_t mac[ETH_ALEN];
	bool is_valid, is_stale;
	bool is_plain; /* no program has claimed it, as managed or as externally learnt */
};

struct link_message {
	uint32_t ifindex, master, mtu, carrier_changes;
	uint32_t native_program, generic_program; /* the IDs of its XDP programs, or 0 */
	uint32_t lower;				  /* what a VLAN sits on, or a veth's peer */
	int32_t namespace;			  /* of `lower`, or -1 for our own */
	char name[IF_NAMESIZE], kind[16];
	uint8_t mac[ETH_ALEN];
	bool is_ethernet, is_up, has_carrier, was_toggled;
	bool has_virtio_header; /* a tap, through which a guest can leave checksums undone */
	bool is_bond_member, is_standby;

	bool is_vlan;
	bool is_plain_vlan; /* 802.1Q, with nothing that changes the tag's other bits */
	uint16_t vlan;

	struct family_settings {
		bool is_enabled, forwards, ignores_dead_links;
	} families[FAMILIES];
	int rp_filter;
	bool send_redirects, proxy_ndp;
	uint32_t mtu6;
};

struct address_message {
	uint32_t ifindex;
	struct address address;
};

struct rule_message {
	enum family family;
	uint32_t priority, table;
	bool is_lookup; /* it sends every packet to `table` */
	bool is_for_vrfs;
	bool is_for_output; /* "iif lo": it never sees a forwarded packet */
	bool needs_stack;   /* it selects by something that bpf_fib_lookup() is not told */
};

bool decode_route(const struct nlmsghdr *message, struct route_message *route);
bool decode_object(const struct nlmsghdr *message, struct object_message *object);
bool decode_neighbour(const struct nlmsghdr *message, struct neighbour_message *neighbour);
bool decode_link(const struct nlmsghdr *message, struct link_message *link);
bool decode_address(const struct nlmsghdr *message, struct address_message *address);
bool decode_rule(const struct nlmsghdr *message, struct rule_message *rule);

/* Each is false for a family other than IPv4 and IPv6. */
bool decode_family(int socket_family, enum family *family);
bool decode_ip(const struct nlattr *attribute, int socket_family, struct address *address);
