/* The gates for nftables: any base chain that forwarded packets cross, and that can act. */
#include "mirror.h"

#include <arpa/inet.h>
#include <errno.h>
#include <linux/netfilter.h>
#include <linux/netfilter/nf_tables.h>
#include <linux/netfilter/nfnetlink.h>
#include <stdlib.h>
#include <string.h>

#define NFT_MESSAGE(type) (NFNL_SUBSYS_NFTABLES << 8 | (type))

/* Looking at a chain's rules takes the socket, so the chains are kept until their dump ends. */
struct chains {
	struct nlmsghdr **messages;
	size_t count;
};

struct chain {
	uint8_t family;
	uint32_t hook;
	char table[NFT_NAME_MAXLEN], name[NFT_NAME_MAXLEN], type[16];
	struct attributes hook_attributes;
	bool accepts;
};

static void keep_base_chain(const struct nlmsghdr *message, void *context)
{
	struct chains *chains = context;
	struct attributes attributes;

	if (!message_header(message, sizeof(struct nfgenmsg), &attributes) ||
	    !attribute_find(attributes, NFTA_CHAIN_HOOK))
		return;
	chains->messages = hp_resize(chains->messages, chains->count + 1, sizeof(message));
	chains->messages[chains->count++] =
		memcpy(hp_alloc(message->nlmsg_len, 1), message, message->nlmsg_len);
}

static struct chain decode_chain(const struct nlmsghdr *message)
{
	struct attributes attributes;
	const struct nfgenmsg *header = message_header(message, sizeof(*header), &attributes);
	struct chain chain = {
		.family = header->nfgen_family,
		.hook_attributes = find_nested(attributes, NFTA_CHAIN_HOOK),
		.accepts = ntohl(find_number(attributes, NFTA_CHAIN_POLICY)) == NF_ACCEPT,
	};

	chain.hook = ntohl(find_number(chain.hook_attributes, NFTA_HOOK_HOOKNUM));
	attribute_text(attribute_find(attributes, NFTA_CHAIN_TABLE), chain.table,
		       sizeof(chain.table));
	attribute_text(attribute_find(attributes, NFTA_CHAIN_NAME), chain.name, sizeof(chain.name));
	attribute_text(attribute_find(attributes, NFTA_CHAIN_TYPE), chain.type, sizeof(chain.type));
	return chain;
}

static bool can_act(struct mirror *mirror, const struct chain *chain)
{
	struct request request;
	struct nfgenmsg *header;

	/* Even without rules, a NAT chain goes on translating the connections that it knows. */
	if (!chain->accepts || !strcmp(chain->type, "nat"))
		return true;
	header = netlink_begin(&request, NFT_MESSAGE(NFT_MSG_GETRULE), NLM_F_DUMP, sizeof(*header));
	header->nfgen_family = chain->family;
	mnl_attr_put_strz(&request.header, NFTA_RULE_TABLE, chain->table);
	mnl_attr_put_strz(&request.header, NFTA_RULE_CHAIN, chain->name);
	return netlink_may_have_any(mirror->firewall, &request);
}

static void close_for(struct mirror *mirror, const struct chain *chain, struct closure closure)
{
	survey_close(mirror, closure, "nftables chain %.60s in table %.60s", chain->name,
		     chain->table);
}

static void close_device(struct mirror *mirror, const struct chain *chain, struct closure closure,
			 const struct nlattr *device)
{
	/* Any other attribute is a wildcard: the start of the names. */
	bool is_whole_name = mnl_attr_get_type(device) == NFTA_DEVICE_NAME;
	char name[IF_NAMESIZE];

	attribute_text(device, name, sizeof(name));
	hp_dict_for_each(struct link, link, &mirror->links) {
		const struct link *carrier = link_carrier(mirror, link);

		if (carrier && !strncmp(link->state.name, name, strlen(name) + is_whole_name)) {
			closure.ifindex = carrier->state.ifindex;
			close_for(mirror, chain, closure);
		}
	}
}

static void check_chain(struct mirror *mirror, const struct chain *chain)
{
	struct attributes devices = find_nested(chain->hook_attributes, NFTA_HOOK_DEVS);
	bool is_netdev = chain->family == NFPROTO_NETDEV;
	struct closure closure = {
		.reason = strcmp(chain->type, "nat") ? REASON_firewall : REASON_nat,
		.families = chain->family == NFPROTO_IPV4 ? ONLY(IPV4) :
			    chain->family == NFPROTO_IPV6 ? ONLY(IPV6) :
							    BOTH,
		.directions = BOTH,
	};

	if (chain->family == NFPROTO_ARP || chain->family == NFPROTO_BRIDGE)
		return;
	if (!is_netdev && (chain->hook == NF_INET_LOCAL_IN || chain->hook == NF_INET_LOCAL_OUT))
		return;
	if (!can_act(mirror, chain))
		return;
	if (!is_netdev && chain->hook != NF_INET_INGRESS) {
		close_for(mirror, chain, closure);
		return;
	}
	closure.directions = ONLY(is_netdev && chain->hook == NF_NETDEV_EGRESS ? EGRESS : INGRESS);
	closure.is_of_the_wire = true;
	for_each_attribute(device, devices)
		close_device(mirror, chain, closure, device);
}

int survey_nftables(struct mirror *mirror)
{
	struct chains chains = { 0 };
	int err;

	if (!mirror->firewall)
		return 0;
	err = netlink_dump(mirror->firewall, NFT_MESSAGE(NFT_MSG_GETCHAIN), NFPROTO_UNSPEC,
			   sizeof(struct nfgenmsg), keep_base_chain, &chains);
	mirror->survey.has_firewall |= chains.count > 0;
	for (size_t i = 0; i < chains.count; i++) {
		struct chain chain = decode_chain(chains.messages[i]);

		check_chain(mirror, &chain);
		free(chains.messages[i]);
	}
	free(chains.messages);
	/* A kernel without nftables says EINVAL. */
	if (err && err != -EINVAL && err != -EOPNOTSUPP)
		return hp_fail(-err, "cannot list nftables' chains: %s", strerror(-err));
	return 0;
}
