/* What the readers of nftables' chains, rules and sets share. */
#pragma once

#include "mirror.h"

#include <arpa/inet.h>
#include <linux/netfilter.h>
#include <linux/netfilter/nf_tables.h>
#include <linux/netfilter/nfnetlink.h>

#define MAX_KEY_BYTES (NFT_REG32_COUNT * NFT_REG32_SIZE)

/* A chain or a set. */
struct nft_name {
	uint8_t family; /* NFPROTO_* */
	char table[NFT_NAME_MAXLEN], name[NFT_NAME_MAXLEN];
};

/* Replies that are kept, as to look into one may take the socket again. */
struct replies {
	struct nlmsghdr **messages;
	size_t count, room;
};

struct nft_reader {
	struct mirror *mirror;
	struct ruleset *ruleset;
	struct nft_name *names; /* of each of the ruleset's chains */
	size_t name_room;
	bool has_updated_sets;
	struct hp_dict updated_sets; /* the names of those that packets add to */
};

struct element {
	uint8_t key[MAX_KEY_BYTES];
	bool ends_interval;
	struct attributes verdict;
};

struct set {
	bool is_known; /* all of its elements are here, and change only with an event */
	bool acts;     /* to look an element up counts or limits it */
	uint32_t flags;
	size_t key_bytes, count, room;
	struct element *elements; /* in order */
	struct replies replies;	  /* which they point into */
};

static inline uint32_t find_be32(struct attributes run, uint16_t type)
{
	return ntohl(find_number(run, type));
}

/* The attributes of a reply. */
static inline struct attributes nft_attributes(const struct nlmsghdr *message)
{
	struct attributes attributes = { 0 };

	message_header(message, sizeof(struct nfgenmsg), &attributes);
	return attributes;
}

/* nftables.c. In all requests that take them, the table is attribute 1 and the name is 2. */
void nft_begin(struct request *request, uint16_t type, uint16_t flags, const struct nft_name *name);
void replies_keep(const struct nlmsghdr *message, void *replies);
void replies_clear(struct replies *replies);
/* The index of a chain, which will be read in its turn; -1 if there are too many. */
int nft_chain_index(struct nft_reader *reader, const struct nft_name *name, enum family family);

/* nft_rules.c */
void nft_write_rule(struct nft_reader *reader, const struct chain_writer *writer,
		    struct attributes expressions);

/* nft_sets.c */
struct set nft_read_set(struct nft_reader *reader, const struct nft_name *name);
void set_free(struct set *set);
