/* Reads nftables' sets, if they are small and only a commit can change them. */
#include "nftables.h"

#include <stdlib.h>
#include <string.h>

#define MAX_ELEMENTS 1024

static void note_updated_sets(const struct nlmsghdr *message, void *updated_sets)
{
	struct attributes rule = nft_attributes(message);

	for_each_attribute(item, find_nested(rule, NFTA_RULE_EXPRESSIONS)) {
		struct attributes expression = attribute_nested(item);
		struct nft_name set = { 0 };
		char kind[16];

		attribute_text(attribute_find(expression, NFTA_EXPR_NAME), kind, sizeof(kind));
		if (strcmp(kind, "dynset"))
			continue;
		attribute_text(attribute_find(find_nested(expression, NFTA_EXPR_DATA),
					      NFTA_DYNSET_SET_NAME),
			       set.name, sizeof(set.name));
		hp_dict_add(updated_sets, set.name);
	}
}

/* A rule on any hook may add to a set, even to one that was not declared as dynamic. */
static bool may_be_updated(struct nft_reader *reader, const struct nft_name *name)
{
	char padded[NFT_NAME_MAXLEN] = { 0 };
	struct request request;

	nft_begin(&request, NFT_MSG_GETRULE, NLM_F_DUMP, NULL);
	if (!reader->has_updated_sets)
		reader->has_updated_sets = !netlink_ask(reader->mirror->firewall, &request,
							note_updated_sets, &reader->updated_sets);
	strcpy(padded, name->name);
	return !reader->has_updated_sets || hp_dict_find(&reader->updated_sets, padded);
}

static void add_element(struct set *set, struct attributes attributes)
{
	uint32_t flags = find_be32(attributes, NFTA_SET_ELEM_FLAGS);
	struct element element = {
		.ends_interval = flags & NFT_SET_ELEM_INTERVAL_END,
		.verdict =
			find_nested(find_nested(attributes, NFTA_SET_ELEM_DATA), NFTA_DATA_VERDICT),
	};

	set->acts |= attribute_find(attributes, NFTA_SET_ELEM_EXPR) ||
		     attribute_find(attributes, NFTA_SET_ELEM_EXPRESSIONS);
	set->is_known &= !(flags & ~NFT_SET_ELEM_INTERVAL_END) &&
			 !attribute_find(attributes, NFTA_SET_ELEM_KEY_END) &&
			 attribute_copy(attribute_find(find_nested(attributes, NFTA_SET_ELEM_KEY),
						       NFTA_DATA_VALUE),
					element.key, set->key_bytes);
	set->elements = hp_grow(set->elements, &set->room, set->count + 1, sizeof(element));
	set->elements[set->count++] = element;
}

static int keep_elements(const struct nlmsghdr *message, void *context)
{
	struct set *set = context;
	struct replies *replies = &set->replies;

	replies_keep(message, replies);
	for_each_attribute(item, find_nested(nft_attributes(replies->messages[replies->count - 1]),
					     NFTA_SET_ELEM_LIST_ELEMENTS))
		add_element(set, attribute_nested(item));
	return set->count > MAX_ELEMENTS ? MNL_CB_ERROR : MNL_CB_OK;
}

/* On a socket of its own, as only closing that cuts a long dump short. */
static bool read_elements(struct set *set, const struct nft_name *name)
{
	_Alignas(struct nlmsghdr) uint8_t buffer[NETLINK_BUFFER_BYTES];
	struct mnl_socket *socket = netlink_open(NETLINK_NETFILTER);
	struct request request;
	int result = MNL_CB_ERROR;

	nft_begin(&request, NFT_MSG_GETSETELEM, NLM_F_DUMP, name);
	if (socket && MAY_WAIT(mnl_socket_sendto(socket, &request, request.header.nlmsg_len)) > 0)
		result = MNL_CB_OK;
	while (result == MNL_CB_OK) {
		ssize_t size = MAY_WAIT(mnl_socket_recvfrom(socket, buffer, sizeof(buffer)));

		result = size < 0 ? MNL_CB_ERROR :
				    mnl_cb_run(buffer, size, 0, 0, keep_elements, set);
	}
	netlink_close(socket);
	return result == MNL_CB_STOP;
}

/* Where one interval ends, the next may start. */
static int compare_elements(const void *left, const void *right)
{
	const struct element *one = left, *other = right;

	return memcmp(one->key, other->key, sizeof(one->key)) ?:
		       other->ends_interval - one->ends_interval;
}

static void note_declaration(const struct nlmsghdr *message, void *context)
{
	struct attributes attributes = nft_attributes(message);
	struct set *set = context;

	set->flags = find_be32(attributes, NFTA_SET_FLAGS);
	set->key_bytes = find_be32(attributes, NFTA_SET_KEY_LEN);
	set->acts = attribute_find(attributes, NFTA_SET_EXPR) ||
		    attribute_find(attributes, NFTA_SET_EXPRESSIONS);
}

struct set nft_read_set(struct nft_reader *reader, const struct nft_name *name)
{
	struct set set = { .acts = true };
	struct request request;

	nft_begin(&request, NFT_MSG_GETSET, 0, name);
	if (netlink_ask(reader->mirror->firewall, &request, note_declaration, &set) ||
	    set.key_bytes > MAX_KEY_BYTES || set.flags & (NFT_SET_EVAL | NFT_SET_TIMEOUT) ||
	    (!(set.flags & NFT_SET_CONSTANT) && may_be_updated(reader, name)))
		return set;
	set.is_known = true;
	if (!read_elements(&set, name))
		set.is_known = false;
	if (set.count)
		qsort(set.elements, set.count, sizeof(*set.elements), compare_elements);
	return set;
}

void set_free(struct set *set)
{
	replies_clear(&set->replies);
	free(set->elements);
}
