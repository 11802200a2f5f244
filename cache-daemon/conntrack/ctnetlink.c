#include "ctnetlink.h"

#include <errno.h>
#include <linux/filter.h>
#include <linux/netfilter/nf_conntrack_tcp.h>
#include <linux/netfilter/nfnetlink.h>
#include <linux/netfilter/nfnetlink_conntrack.h>
#include <string.h>

static const struct {
	uint16_t src, dst;
} address_attributes[FAMILIES] = {
	[IPV4] = { CTA_IP_V4_SRC, CTA_IP_V4_DST },
	[IPV6] = { CTA_IP_V6_SRC, CTA_IP_V6_DST },
};

static bool decode_key(struct attributes tuple, enum family family, struct hp_flow_key *key)
{
	struct attributes ip = find_nested(tuple, CTA_TUPLE_IP);
	struct attributes segment = find_nested(tuple, CTA_TUPLE_PROTO);

	*key = (struct hp_flow_key){ .src_port = find_number(segment, CTA_PROTO_SRC_PORT),
				     .dst_port = find_number(segment, CTA_PROTO_DST_PORT),
				     .protocol = find_number(segment, CTA_PROTO_NUM),
				     .is_ipv6 = family == IPV6 };
	return (key->protocol == IPPROTO_TCP || key->protocol == IPPROTO_UDP) &&
	       attribute_copy(attribute_find(ip, address_attributes[family].src), key->src,
			      address_size(family)) &&
	       attribute_copy(attribute_find(ip, address_attributes[family].dst), key->dst,
			      address_size(family));
}

bool decode_connection(const struct nlmsghdr *message, struct connection *connection)
{
	struct attributes attributes, tuples[WAYS] = { 0 };
	const struct nfgenmsg *header = message_header(message, sizeof(*header), &attributes);
	enum family family;

	if (!header || !decode_family(header->nfgen_family, &family))
		return false;
	*connection = (struct connection){ 0 };
	for_each_attribute(attribute, attributes) {
		struct attributes nested = attribute_nested(attribute);
		uint16_t type = mnl_attr_get_type(attribute);

		switch (type) {
		case CTA_TUPLE_ORIG:
		case CTA_TUPLE_REPLY:
			tuples[type == CTA_TUPLE_REPLY] = nested;
			connection->is_special |= find_number(nested, CTA_TUPLE_ZONE) != 0;
			break;
		case CTA_ID:
			connection->id = attribute_number(attribute);
			break;
		case CTA_STATUS:
			connection->status = ntohl(attribute_number(attribute));
			break;
		case CTA_TIMEOUT:
			connection->timeout = ntohl(attribute_number(attribute));
			break;
		case CTA_PROTOINFO:
			connection->is_closing =
				find_number(find_nested(nested, CTA_PROTOINFO_TCP),
					    CTA_PROTOINFO_TCP_STATE) != TCP_CONNTRACK_ESTABLISHED;
			break;
		case CTA_SYNPROXY:
			connection->is_special |= find_number(nested, CTA_SYNPROXY_TSOFF) != 0;
			break;
		case CTA_HELP:
		case CTA_ZONE:
			connection->is_special = true;
		}
	}
	connection->is_special |= (connection->status & (IPS_SEQ_ADJUST | IPS_FIXED_TIMEOUT)) != 0;
	return decode_key(tuples[ORIGINAL], family, &connection->keys[ORIGINAL]) &&
	       decode_key(tuples[REPLY], family, &connection->keys[REPLY]);
}

static void begin(struct request *request, uint8_t type, uint16_t flags,
		  const struct hp_flow_key *key)
{
	struct nfgenmsg *header =
		netlink_begin(request, NFNL_SUBSYS_CTNETLINK << 8 | type, flags, sizeof(*header));
	struct nlmsghdr *message = &request->header;
	struct nlattr *tuple = mnl_attr_nest_start(message, CTA_TUPLE_ORIG), *part;
	enum family family = family_of(key);

	header->nfgen_family = socket_family(family);
	part = mnl_attr_nest_start(message, CTA_TUPLE_IP);
	mnl_attr_put(message, address_attributes[family].src, address_size(family), key->src);
	mnl_attr_put(message, address_attributes[family].dst, address_size(family), key->dst);
	mnl_attr_nest_end(message, part);
	part = mnl_attr_nest_start(message, CTA_TUPLE_PROTO);
	mnl_attr_put_u8(message, CTA_PROTO_NUM, key->protocol);
	mnl_attr_put_u16(message, CTA_PROTO_SRC_PORT, key->src_port);
	mnl_attr_put_u16(message, CTA_PROTO_DST_PORT, key->dst_port);
	mnl_attr_nest_end(message, part);
	mnl_attr_nest_end(message, tuple);
}

/*
 * Linux has answered by the time that send() returns, so silence means success, and needs no
 * acknowledgement. Returns a negative errno, or whether the answer was an entry.
 */
static int exchange(struct mnl_socket *socket, const struct request *request,
		    struct connection *answer)
{
	_Alignas(struct nlmsghdr) uint8_t buffer[4096];
	const struct nlmsghdr *message = (const struct nlmsghdr *)buffer;
	int size;

	if (MAY_WAIT(mnl_socket_sendto(socket, request, request->header.nlmsg_len)) < 0)
		return -errno;
	size = recv(mnl_socket_get_fd(socket), buffer, sizeof(buffer), MSG_DONTWAIT);
	if (size < 0)
		return errno == EAGAIN ? 0 : -errno;
	if (!mnl_nlmsg_ok(message, size))
		return -EBADMSG;
	if (message->nlmsg_type == NLMSG_ERROR)
		return *(int *)mnl_nlmsg_get_payload(message);
	return decode_connection(message, answer);
}

bool conntrack_find(struct mnl_socket *socket, const struct hp_flow_key *key,
		    struct connection *connection)
{
	struct request request;

	begin(&request, IPCTNL_MSG_CT_GET, 0, key);
	return exchange(socket, &request, connection) > 0;
}

/* An update that changes nothing is echoed only if the entry has events. */
bool conntrack_has_events(struct mnl_socket *socket, const struct connection *connection)
{
	struct connection echo;
	struct request request;

	begin(&request, IPCTNL_MSG_CT_NEW, NLM_F_ECHO, &connection->keys[ORIGINAL]);
	return exchange(socket, &request, &echo) > 0 && echo.id == connection->id;
}

/*
 * Conntrack's windows stay where it last saw them. So it must accept what lies outside them, must
 * not judge an RST by the last ACK that it saw, and must not shorten the timeout for data whose
 * ACK it will never see.
 */
static void put_tcp_flags(struct nlmsghdr *message)
{
	const struct nf_ct_tcp_flags flags = {
		.flags = IP_CT_TCP_FLAG_BE_LIBERAL,
		.mask = IP_CT_TCP_FLAG_BE_LIBERAL | IP_CT_TCP_FLAG_MAXACK_SET |
			IP_CT_TCP_FLAG_DATA_UNACKNOWLEDGED,
	};
	struct nlattr *information = mnl_attr_nest_start(message, CTA_PROTOINFO);
	struct nlattr *tcp = mnl_attr_nest_start(message, CTA_PROTOINFO_TCP);

	mnl_attr_put(message, CTA_PROTOINFO_TCP_FLAGS_ORIGINAL, sizeof(flags), &flags);
	mnl_attr_put(message, CTA_PROTOINFO_TCP_FLAGS_REPLY, sizeof(flags), &flags);
	mnl_attr_nest_end(message, tcp);
	mnl_attr_nest_end(message, information);
}

int conntrack_refresh(struct mnl_socket *socket, const struct connection *connection,
		      uint32_t timeout)
{
	bool is_tcp = connection->keys[ORIGINAL].protocol == IPPROTO_TCP;
	struct request request;

	if (!is_tcp && timeout <= connection->timeout)
		return 0;
	begin(&request, IPCTNL_MSG_CT_NEW, 0, &connection->keys[ORIGINAL]);
	if (timeout > connection->timeout)
		mnl_attr_put_u32(&request.header, CTA_TIMEOUT, htonl(timeout));
	if (is_tcp)
		put_tcp_flags(&request.header);
	return exchange(socket, &request, &(struct connection){ 0 });
}

/* Each leaves in A the offset of an attribute, or 0: of the message, or inside the one at A. */
#define FIND(type)                                                         \
	BPF_STMT(BPF_LD | BPF_IMM, NLMSG_LENGTH(sizeof(struct nfgenmsg))), \
		BPF_STMT(BPF_LDX | BPF_IMM, type),                         \
		BPF_STMT(BPF_LD | BPF_B | BPF_ABS, SKF_AD_OFF + SKF_AD_NLATTR)
#define FIND_INSIDE(type)                  \
	BPF_STMT(BPF_LDX | BPF_IMM, type), \
		BPF_STMT(BPF_LD | BPF_B | BPF_ABS, SKF_AD_OFF + SKF_AD_NLATTR_NEST)
#define LOAD_VALUE(size) \
	BPF_STMT(BPF_MISC | BPF_TAX, 0), BPF_STMT(BPF_LD | size | BPF_IND, NLA_HDRLEN)
#define KEEP BPF_STMT(BPF_RET | BPF_K, UINT32_MAX)
#define DROP BPF_STMT(BPF_RET | BPF_K, 0)
#define IF(test, value, verdict) BPF_JUMP(BPF_JMP | test | BPF_K, value, 0, 1), verdict
#define UNLESS(test, value, verdict) BPF_JUMP(BPF_JMP | test | BPF_K, value, 1, 0), verdict

/* A flow of ours is assured or a flowtable's, and the program has told us if TCP has closed it. */
int conntrack_filter_events(struct mnl_socket *socket)
{
	struct sock_filter code[] = {
		BPF_STMT(BPF_LD | BPF_H | BPF_ABS, offsetof(struct nlmsghdr, nlmsg_type)),
		UNLESS(BPF_JEQ, htons(NFNL_SUBSYS_CTNETLINK << 8 | IPCTNL_MSG_CT_DELETE), KEEP),

		/* Somebody has deleted it. */
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct nlmsghdr, nlmsg_pid)),
		UNLESS(BPF_JEQ, 0, KEEP),

		FIND(CTA_STATUS),
		IF(BPF_JEQ, 0, KEEP),
		LOAD_VALUE(BPF_W),
		IF(BPF_JSET, IPS_OFFLOAD, KEEP),
		UNLESS(BPF_JSET, IPS_ASSURED, DROP),

		FIND(CTA_PROTOINFO),
		IF(BPF_JEQ, 0, KEEP),
		FIND_INSIDE(CTA_PROTOINFO_TCP),
		IF(BPF_JEQ, 0, DROP),
		FIND_INSIDE(CTA_PROTOINFO_TCP_STATE),
		IF(BPF_JEQ, 0, KEEP),
		LOAD_VALUE(BPF_B),
		IF(BPF_JEQ, TCP_CONNTRACK_ESTABLISHED, KEEP),
		DROP,
	};
	struct sock_fprog filter = { ARRAY_SIZE(code), code };

	return setsockopt(mnl_socket_get_fd(socket), SOL_SOCKET, SO_ATTACH_FILTER, &filter,
			  sizeof(filter)) ?
		       -errno :
		       0;
}
