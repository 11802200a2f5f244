#include "abilities.h"

#include <fcntl.h>
#include <glob.h>
#include <linux/ethtool.h>
#include <linux/genetlink.h>
#include <linux/net_namespace.h>
#include <linux/sockios.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "netlink/socket.h"

/* From <linux/netdev.h>, which came with Linux 6.3. */
#define NETDEV_CMD_DEV_GET 1
#define NETDEV_A_DEV_IFINDEX 1
#define NETDEV_A_DEV_XDP_FEATURES 3
#define XDP_REDIRECTS (1 << 1)
#define XDP_TRANSMITS (1 << 2)
#define XDP_TRANSMITS_BUFFERS (1 << 6)

/* An interface, and a socket in its namespace through which ethtool's requests reach it. */
struct interface {
	int socket;
	struct ifreq request;
};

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
	struct mnl_socket *socket = netlink_open(protocol);

	if (socket)
		netlink_ask(socket, request, take_number, &wanted);
	netlink_close(socket);
	return wanted.value;
}

/* A kernel that cannot say is taken at its most able. */
static uint64_t xdp_features(uint32_t ifindex)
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
		return UINT64_MAX;
	header = netlink_begin(&request, family, 0, sizeof(*header));
	*header = (struct genlmsghdr){ .cmd = NETDEV_CMD_DEV_GET, .version = 1 };
	mnl_attr_put_u32(&request.header, NETDEV_A_DEV_IFINDEX, ifindex);
	return ask_number(NETLINK_GENERIC, &request, sizeof(*header), NETDEV_A_DEV_XDP_FEATURES,
			  UINT64_MAX);
}

static int32_t namespace_id(int namespace)
{
	struct request request;

	netlink_begin(&request, RTM_GETNSID, 0, sizeof(struct rtgenmsg));
	mnl_attr_put_u32(&request.header, NETNSA_FD, namespace);
	return ask_number(NETLINK_ROUTE, &request, sizeof(struct rtgenmsg), NETNSA_NSID, -1);
}

static int any_socket(void)
{
	return socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
}

/* Only a namespace that has a name can be found from its number. */
static int socket_in(int32_t id)
{
	int home = open("/proc/self/ns/net", O_RDONLY | O_CLOEXEC), found = -1;
	glob_t names = { 0 };

	glob("/run/netns/*", GLOB_NOSORT, NULL, &names);
	for (size_t i = 0; i < names.gl_pathc && found < 0; i++) {
		int namespace = open(names.gl_pathv[i], O_RDONLY | O_CLOEXEC);

		if (namespace_id(namespace) == id && !setns(namespace, CLONE_NEWNET)) {
			found = any_socket();
			if (setns(home, CLONE_NEWNET))
				abort();
		}
		close(namespace);
	}
	globfree(&names);
	close(home);
	return found;
}

/* The socket is -1 if the interface cannot be reached. */
static struct interface open_interface(int32_t namespace, uint32_t ifindex)
{
	struct interface interface = { namespace < 0 ? any_socket() : socket_in(namespace),
				       { .ifr_ifindex = ifindex } };

	if (interface.socket >= 0 && ioctl(interface.socket, SIOCGIFNAME, &interface.request)) {
		close(interface.socket);
		interface.socket = -1;
	}
	return interface;
}

static uint32_t ethtool_value(struct interface *interface, uint32_t command)
{
	struct ethtool_value value = { .cmd = command };

	interface->request.ifr_data = (void *)&value;
	return ioctl(interface->socket, SIOCETHTOOL, &interface->request) ? 0 : value.data;
}

bool interface_driver(const char *name, char driver[32])
{
	struct interface interface = open_interface(-1, if_nametoindex(name));
	struct ethtool_drvinfo info = { .cmd = ETHTOOL_GDRVINFO };

	interface.request.ifr_data = (void *)&info;
	ioctl(interface.socket, SIOCETHTOOL, &interface.request);
	close(interface.socket);
	memcpy(driver, info.driver, sizeof(info.driver));
	return !strcmp(info.driver, "nfp") && !strcmp(info.fw_version, "virtual");
}

/* A veth passes on what its peer left for the hardware to do, in fields that XDP cannot see. */
static void probe_veth(struct abilities *abilities, const struct link_message *link,
		       struct usage usage, uint64_t features)
{
	struct interface peer = open_interface(link->namespace, link->lower);
	bool is_known = peer.socket >= 0;
	const char *name = is_known ? peer.request.ifr_name : "PEER";

	if (features == UINT64_MAX && is_known && !ethtool_value(&peer, ETHTOOL_GGRO))
		features = 0;
	if (usage.any_is_native && !(features & XDP_TRANSMITS))
		snprintf(abilities->cannot_send, ADVICE_BYTES,
			 "its peer cannot receive XDP frames: run ethtool -K %s gro on", name);
	if (is_known && ethtool_value(&peer, ETHTOOL_GFLAGS) & ETH_FLAG_TXVLAN)
		snprintf(
			abilities->hides_tags, ADVICE_BYTES,
			"its peer keeps VLAN tags where XDP cannot see: run ethtool -K %s txvlan off",
			name);
	if (usage.is_native && (!is_known || ethtool_value(&peer, ETHTOOL_GTXCSUM)))
		snprintf(abilities->spoils_checksums, ADVICE_BYTES,
			 "TCP and UDP from its peer lose their checksums unless you run "
			 "ethtool -K %s tx off",
			 name);
	close(peer.socket);
}

static void probe_card(struct abilities *abilities, const struct link_message *link,
		       const char *driver, struct usage usage, uint64_t features)
{
	struct interface card = open_interface(-1, link->ifindex);

	if (usage.any_is_native && !usage.is_alone && !(features & XDP_TRANSMITS))
		snprintf(abilities->cannot_send, ADVICE_BYTES,
			 "the %s driver cannot send XDP frames from another port", driver);
	if (ethtool_value(&card, ETHTOOL_GFLAGS) & ETH_FLAG_RXVLAN)
		snprintf(abilities->hides_tags, ADVICE_BYTES,
			 "it strips VLAN tags before XDP sees them: run ethtool -K %s rxvlan off",
			 link->name);
	close(card.socket);
}

struct abilities abilities_probe(const struct link_message *link, const char *driver,
				 struct usage usage)
{
	/* What the nfp driver claims is not true. */
	uint64_t features = strcmp(driver, "nfp") ? xdp_features(link->ifindex) : 0;
	bool takes_buffers = features & XDP_TRANSMITS_BUFFERS || !usage.any_is_native;
	struct abilities abilities = {
		.redirects = !usage.is_native || features & XDP_REDIRECTS,
		.longest_packet =
			usage.any_has_buffers && !takes_buffers ? ETH_DATA_LEN : UINT32_MAX,
	};

	if (!strcmp(link->kind, "veth"))
		probe_veth(&abilities, link, usage, features);
	else
		probe_card(&abilities, link, driver, usage, features);
	return abilities;
}
