#include "queries.h"

#include <errno.h>
#include <linux/genetlink.h>
#include <linux/if_link.h>
#include <linux/net_namespace.h>

#define NETDEV_CMD_DEV_GET 1
#define NETDEV_A_DEV_IFINDEX 1
#define NETDEV_A_DEV_XDP_FEATURES 3

static int ask(int protocol, struct request *request, message_handler *handle, void *context)
{
	static struct mnl_socket *route, *generic;
	struct mnl_socket **socket = protocol == NETLINK_ROUTE ? &route : &generic;

	*socket = *socket ?: netlink_open(protocol);
	return *socket ? netlink_ask(*socket, request, handle, context) : -errno;
}

int route_ask(struct request *request, message_handler *handle, void *context)
{
	return ask(NETLINK_ROUTE, request, handle, context);
}

struct wanted {
	size_t header_size;
	uint16_t type;
	uint64_t value;
};

static void take_number(const struct nlmsghdr *message, void *context)
{
	struct wanted *wanted = context;
	struct attributes attributes;

	if (message_header(message, wanted->header_size, &attributes))
		wanted->value = find_number(attributes, wanted->type);
}

/* One attribute of the reply to a request, or `otherwise` if there is no reply. */
static uint64_t ask_number(int protocol, struct request *request, size_t header_size, uint16_t type,
			   uint64_t otherwise)
{
	struct wanted wanted = { header_size, type, otherwise };

	ask(protocol, request, take_number, &wanted);
	return wanted.value;
}

static void begin_link(struct request *request, uint16_t type, uint16_t flags, uint32_t ifindex)
{
	struct ifinfomsg *header = netlink_begin(request, type, flags, sizeof(*header));

	header->ifi_index = ifindex;
	if (type == RTM_GETLINK)
		mnl_attr_put_u32(&request->header, IFLA_EXT_MASK, RTEXT_FILTER_SKIP_STATS);
}

static void take_link(const struct nlmsghdr *message, void *link)
{
	decode_link(message, link);
}

bool query_link(uint32_t ifindex, struct link_message *link)
{
	struct request request;

	*link = (struct link_message){ 0 };
	begin_link(&request, RTM_GETLINK, 0, ifindex);
	return ifindex && !ask(NETLINK_ROUTE, &request, take_link, link);
}

struct links {
	struct link_message *all;
	size_t count;
};

static void add_link(const struct nlmsghdr *message, void *context)
{
	struct links *links = context;

	links->all = hp_resize(links->all, links->count + 1, sizeof(*links->all));
	links->count += decode_link(message, &links->all[links->count]);
}

struct link_message *query_members(uint32_t master, size_t *count)
{
	struct links links = { 0 };
	struct request request;

	begin_link(&request, RTM_GETLINK, NLM_F_DUMP, 0);
	mnl_attr_put_u32(&request.header, IFLA_MASTER, master);
	ask(NETLINK_ROUTE, &request, add_link, &links);
	*count = links.count;
	return links.all;
}

bool query_xdp_features(uint32_t ifindex, uint64_t *features)
{
	static int family = -1; /* asking for one that is missing runs modprobe */
	struct genlmsghdr *header;
	struct request request;

	if (family < 0) {
		header = netlink_begin(&request, GENL_ID_CTRL, 0, sizeof(*header));
		*header = (struct genlmsghdr){ .cmd = CTRL_CMD_GETFAMILY, .version = 1 };
		mnl_attr_put_strz(&request.header, CTRL_ATTR_FAMILY_NAME, "netdev");
		family = ask_number(NETLINK_GENERIC, &request, sizeof(*header), CTRL_ATTR_FAMILY_ID,
				    0);
	}
	if (!family)
		return false;
	header = netlink_begin(&request, family, 0, sizeof(*header));
	*header = (struct genlmsghdr){ .cmd = NETDEV_CMD_DEV_GET, .version = 1 };
	mnl_attr_put_u32(&request.header, NETDEV_A_DEV_IFINDEX, ifindex);
	*features = ask_number(NETLINK_GENERIC, &request, sizeof(*header),
			       NETDEV_A_DEV_XDP_FEATURES, 0);
	return true;
}

int32_t query_namespace_id(int namespace)
{
	struct request request;

	netlink_begin(&request, RTM_GETNSID, 0, sizeof(struct rtgenmsg));
	mnl_attr_put_u32(&request.header, NETNSA_FD, namespace);
	return ask_number(NETLINK_ROUTE, &request, sizeof(struct rtgenmsg), NETNSA_NSID, -1);
}

int link_set_xdp(uint32_t ifindex, uint32_t flags, int expected, int program)
{
	struct request request;
	struct nlattr *xdp;

	begin_link(&request, RTM_SETLINK, 0, ifindex);
	xdp = mnl_attr_nest_start(&request.header, IFLA_XDP);
	mnl_attr_put_u32(&request.header, IFLA_XDP_FD, program);
	mnl_attr_put_u32(&request.header, IFLA_XDP_EXPECTED_FD, expected);
	mnl_attr_put_u32(&request.header, IFLA_XDP_FLAGS, flags | XDP_FLAGS_REPLACE);
	mnl_attr_nest_end(&request.header, xdp);
	return ask(NETLINK_ROUTE, &request, NULL, NULL);
}

int link_set_up(uint32_t ifindex)
{
	struct request request;
	struct ifinfomsg *header = netlink_begin(&request, RTM_SETLINK, 0, sizeof(*header));

	header->ifi_index = ifindex;
	header->ifi_flags = header->ifi_change = IFF_UP;
	return route_ask(&request, NULL, NULL);
}
