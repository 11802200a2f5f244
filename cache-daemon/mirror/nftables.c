/* Reads nftables' chains: the rules of those on the forwarding path, and the gates of devices. */
#include "nftables.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct base_chain {
	struct nft_name name;
	unsigned int families, hook;
	struct attributes devices;
	bool is_nat, accepts, is_of_devices;
	char cause[ADVICE_BYTES];
};

void nft_begin(struct request *request, uint16_t type, uint16_t flags, const struct nft_name *name)
{
	struct nfgenmsg *header =
		netlink_begin(request, NFNL_SUBSYS_NFTABLES << 8 | type, flags, sizeof(*header));

	if (!name)
		return;
	header->nfgen_family = name->family;
	mnl_attr_put_strz(&request->header, NFTA_RULE_TABLE, name->table);
	mnl_attr_put_strz(&request->header, NFTA_RULE_CHAIN, name->name);
}

void replies_keep(const struct nlmsghdr *message, void *context)
{
	struct replies *replies = context;

	replies->messages =
		hp_grow(replies->messages, &replies->room, replies->count + 1, sizeof(message));
	replies->messages[replies->count++] =
		memcpy(hp_alloc(message->nlmsg_len, 1), message, message->nlmsg_len);
}

void replies_clear(struct replies *replies)
{
	while (replies->count)
		free(replies->messages[--replies->count]);
	free(replies->messages);
}

static void keep_base_chain(const struct nlmsghdr *message, void *replies)
{
	if (attribute_find(nft_attributes(message), NFTA_CHAIN_HOOK))
		replies_keep(message, replies);
}

static unsigned int families_of(uint8_t family)
{
	if (family == NFPROTO_ARP || family == NFPROTO_BRIDGE)
		return 0;
	return family == NFPROTO_IPV4 ? ONLY(IPV4) : family == NFPROTO_IPV6 ? ONLY(IPV6) : BOTH;
}

static struct base_chain decode_chain(const struct nlmsghdr *message)
{
	struct attributes attributes = nft_attributes(message);
	struct attributes hook = find_nested(attributes, NFTA_CHAIN_HOOK);
	uint8_t family = ((const struct nfgenmsg *)mnl_nlmsg_get_payload(message))->nfgen_family;
	struct base_chain chain = {
		.name.family = family,
		.families = families_of(family),
		.hook = find_be32(hook, NFTA_HOOK_HOOKNUM),
		.devices = find_nested(hook, NFTA_HOOK_DEVS),
		.accepts = find_be32(attributes, NFTA_CHAIN_POLICY) == NF_ACCEPT,
	};
	char type[16];

	attribute_text(attribute_find(attributes, NFTA_CHAIN_TABLE), chain.name.table,
		       NFT_NAME_MAXLEN);
	attribute_text(attribute_find(attributes, NFTA_CHAIN_NAME), chain.name.name,
		       NFT_NAME_MAXLEN);
	attribute_text(attribute_find(attributes, NFTA_CHAIN_TYPE), type, sizeof(type));
	chain.is_nat = !strcmp(type, "nat");
	chain.is_of_devices = family == NFPROTO_NETDEV || chain.hook == NF_INET_INGRESS;
	snprintf(chain.cause, sizeof(chain.cause), "nftables chain %.60s in table %.60s",
		 chain.name.name, chain.name.table);
	return chain;
}

/* ---- Ingress and egress chains, which see all of a device's frames */

static void close_device(struct mirror *mirror, const struct base_chain *chain,
			 const struct nlattr *device)
{
	/* Any other attribute is a wildcard: the start of the names. */
	bool is_whole_name = mnl_attr_get_type(device) == NFTA_DEVICE_NAME;
	bool is_egress = chain->name.family == NFPROTO_NETDEV && chain->hook == NF_NETDEV_EGRESS;
	struct closure closure = { .reason = REASON_firewall,
				   .families = BOTH,
				   .directions = ONLY(is_egress ? EGRESS : INGRESS),
				   .is_of_the_wire = true };
	char name[IF_NAMESIZE];

	attribute_text(device, name, sizeof(name));
	hp_dict_for_each(struct link, link, &mirror->links) {
		const struct link *carrier = link_carrier(mirror, link);

		if (carrier && !strncmp(link->state.name, name, strlen(name) + is_whole_name)) {
			closure.ifindex = carrier->state.ifindex;
			survey_close(mirror, closure, "%s", chain->cause);
		}
	}
}

static void close_devices(struct mirror *mirror, const struct base_chain *chain)
{
	struct request request;

	nft_begin(&request, NFT_MSG_GETRULE, NLM_F_DUMP, &chain->name);
	if (!chain->accepts || netlink_may_have_any(mirror->firewall, &request))
		for_each_attribute(device, chain->devices)
			close_device(mirror, chain, device);
}

/* ---- The forwarding path */

static int add_chain(struct nft_reader *reader, const struct nft_name *name,
		     const struct chain *chain)
{
	uint32_t index = ruleset_add_chain(reader->ruleset, chain).chain;

	reader->names = hp_grow(reader->names, &reader->name_room, index + 1, sizeof(*name));
	reader->names[index] = *name;
	return index;
}

int nft_chain_index(struct nft_reader *reader, const struct nft_name *name, enum family family)
{
	for (size_t i = 0; i < reader->ruleset->chain_count; i++) {
		const struct nft_name *known = &reader->names[i];

		if (reader->ruleset->chains[i].family == family && known->family == name->family &&
		    !strcmp(known->name, name->name) && !strcmp(known->table, name->table))
			return i;
	}
	if (reader->ruleset->chain_count >= MAX_CHAINS)
		return -1;
	return add_chain(reader, name, &(struct chain){ .family = family });
}

static void add_base_chain(struct nft_reader *reader, const struct base_chain *base)
{
	for_each_family(family) {
		struct chain chain = { family, .is_base = true, .is_nat = base->is_nat,
				       .drops = !base->accepts, .hook = base->hook };

		strcpy(chain.cause, base->cause);
		if (base->families & ONLY(family))
			add_chain(reader, &base->name, &chain);
	}
}

/* Returns whether it got them all. */
static bool read_rules(struct nft_reader *reader, uint32_t chain)
{
	struct chain_writer writer = { reader->ruleset, chain,
				       reader->ruleset->chains[chain].family };
	struct replies rules = { 0 };
	struct request request;
	int err;

	nft_begin(&request, NFT_MSG_GETRULE, NLM_F_DUMP, &reader->names[chain]);
	err = netlink_ask(reader->mirror->firewall, &request, replies_keep, &rules);
	for (size_t i = 0; i < rules.count && !write_end_if_full(&writer); i++) {
		survey_mind_the_time(reader->mirror);
		nft_write_rule(
			reader, &writer,
			find_nested(nft_attributes(rules.messages[i]), NFTA_RULE_EXPRESSIONS));
	}
	replies_clear(&rules);
	return !err;
}

static void note_generation(const struct nlmsghdr *message, void *generation)
{
	*(uint32_t *)generation = find_be32(nft_attributes(message), NFTA_GEN_ID);
}

/* Each commit makes a new one. 0 if it is not known. */
static uint32_t current_generation(struct mirror *mirror)
{
	uint32_t generation = 0;
	struct request request;

	nft_begin(&request, NFT_MSG_GETGEN, 0, NULL);
	netlink_ask(mirror->firewall, &request, note_generation, &generation);
	return generation;
}

static void read_ruleset(struct mirror *mirror, const struct replies *chains, uint32_t generation)
{
	struct ruleset *ruleset = &mirror->netfilter.nftables;
	struct nft_reader reader = { mirror, ruleset, .updated_sets = HP_DICT(NFT_NAME_MAXLEN, 1) };
	bool is_whole = true;

	ruleset_clear(ruleset);
	for (size_t i = 0; i < chains->count; i++) {
		struct base_chain chain = decode_chain(chains->messages[i]);

		if (!chain.is_of_devices && is_forwarding_hook(chain.hook))
			add_base_chain(&reader, &chain);
	}
	for (uint32_t chain = 0; is_whole && chain < ruleset->chain_count; chain++)
		is_whole = read_rules(&reader, chain);
	/* What was read across a commit may never have been in force. Its event brings a survey. */
	is_whole &= current_generation(mirror) == generation;
	for (size_t i = 0; !is_whole && i < ruleset->chain_count; i++) {
		ruleset->chains[i].step_count = 0;
		ruleset->chains[i].drops = true;
	}
	mirror->netfilter.generation = is_whole ? generation : 0;
	hp_dict_clear(&reader.updated_sets);
	free(reader.names);
}

int nftables_read(struct mirror *mirror)
{
	struct replies chains = { 0 };
	struct request request;
	uint32_t generation;
	int err;

	if (!mirror->firewall)
		return 0;
	generation = current_generation(mirror);
	nft_begin(&request, NFT_MSG_GETCHAIN, NLM_F_DUMP, NULL);
	err = netlink_ask(mirror->firewall, &request, keep_base_chain, &chains);
	mirror->survey.has_firewall |= chains.count > 0;
	for (size_t i = 0; i < chains.count; i++) {
		struct base_chain chain = decode_chain(chains.messages[i]);

		for_each_family(family)
			mirror->survey.has_nat[family] |=
				chain.is_nat && chain.families & ONLY(family);
		if (chain.is_of_devices && chain.families)
			close_devices(mirror, &chain);
	}
	if (!err && (!generation || generation != mirror->netfilter.generation))
		read_ruleset(mirror, &chains, generation);
	replies_clear(&chains);
	/* A kernel without nftables says EINVAL. */
	if (err && err != -EINVAL && err != -EOPNOTSUPP)
		return hp_fail(-err, "cannot list nftables' chains: %s", strerror(-err));
	return 0;
}
