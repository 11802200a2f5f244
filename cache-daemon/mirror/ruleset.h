/*
 * Netfilter's rules, reduced to what decides which packets they may act on.
 *
 * nft_rules.c, iptables.c and xtables.c write this form, and impact.c reads it. A chain is for one
 * family. Its rules are runs of steps, each of which sees the packets that passed those before it.
 */
#pragma once

#include "ports/abilities.h"
#include "region.h"

#define IS_AMONG(name, ...) hp_is_among(name, (const char *const[]){ __VA_ARGS__, NULL })

/* A chain past this many is not read, and counts as not understood. */
#define MAX_CHAINS 1024

enum step_kind {
	TEST_FIELDS, /* whether any of its patterns matches */
	TEST_INGRESS,
	TEST_EGRESS,
	TEST_OTHER,    /* of something that the gates cannot see */
	TEST_STATE,    /* of what conntrack knows */
	TEST_RELATION, /* the same, if it may tell a related ICMP error from an invalid one */
	NEED_HEADER,   /* it may drop or misjudge a packet that ends inside its transport header */
	ACT,	       /* drop, change, count or log */
	TRANSLATE_SRC, /* to an address within the `src` of its pattern, as is the next */
	TRANSLATE_DST,
	NOT_UNDERSTOOD,
	ACCEPT,
	RETURN,
	JUMP, /* to the chain `first` */
	GOTO,
	END_OF_RULE,
};

struct step {
	uint16_t kind, is_negated;
	uint32_t first, count; /* of the ruleset's patterns */
};

/* What the pattern of TEST_INGRESS or TEST_EGRESS has in its bytes. */
struct link_identity {
	char name[IF_NAMESIZE];
	uint32_t ifindex;
};

struct chain {
	enum family family;
	struct step *steps;
	size_t step_count, step_room;

	/* These are for a base chain, which is one on a hook that forwarded packets cross. */
	bool is_base, is_nat, drops;
	unsigned int hook;
	char cause[ADVICE_BYTES];
};

struct ruleset {
	struct chain *chains;
	struct pattern *patterns;
	size_t chain_count, chain_room, pattern_count, pattern_room;
};

/* Adds steps to one chain. */
struct chain_writer {
	struct ruleset *ruleset;
	uint32_t chain;
	enum family family;
};

bool is_forwarding_hook(unsigned int hook);

struct chain_writer ruleset_add_chain(struct ruleset *ruleset, const struct chain *chain);
uint32_t ruleset_add_pattern(struct ruleset *ruleset, const struct pattern *pattern);
uint64_t ruleset_digest(const struct ruleset *ruleset);
void ruleset_clear(struct ruleset *ruleset);

/* If the ruleset has no room for more, ends the chain by a rule that is not understood. */
bool write_end_if_full(const struct chain_writer *writer);
void write_step(const struct chain_writer *writer, struct step step);
/* The kind of a test whether a packet is in one of these states, which are NF_CT_STATE_BITs. */
enum step_kind test_of_states(uint32_t states);
void write_plain(const struct chain_writer *writer, enum step_kind kind);
void write_test(const struct chain_writer *writer, enum step_kind kind,
		const struct pattern *pattern, bool is_negated);
/* A test of the byte at this offset in union fields. */
void write_byte_test(const struct chain_writer *writer, size_t offset, uint8_t value, uint8_t mask,
		     bool is_negated);
/* To any address from `lowest` to `highest`. */
void write_translation(const struct chain_writer *writer, enum step_kind kind,
		       const uint8_t *lowest, const uint8_t *highest);

/* xtables.c: iptables' extensions, which both of its back ends use. */
struct extension {
	char name[32];
	unsigned int revision;
	struct attributes data;
};

void write_match(const struct chain_writer *writer, const struct extension *match);
void write_target(const struct chain_writer *writer, const struct extension *target);
