/* Reads the rules of legacy iptables, which sends no events and is not on netlink. */
#include "mirror.h"

#include <netinet/in.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <linux/netfilter_ipv4/ip_tables.h>
#include <linux/netfilter_ipv6/ip6_tables.h>

#define VERDICT(verdict) (-(verdict) - 1)

static const struct {
	const char *command, *names;
	int level;
} families[FAMILIES] = {
	{ "iptables", "/proc/self/net/ip_tables_names", IPPROTO_IP },
	{ "ip6tables", "/proc/self/net/ip6_tables_names", IPPROTO_IPV6 },
};

struct table {
	enum family family;
	struct ipt_getinfo info;
	struct ipt_get_entries *entries;
	struct ruleset *ruleset;
	uint32_t first_chain;
	uint32_t starts[MAX_CHAINS]; /* the offset of each chain from that one on */
};

/* What the two families' rules have in common. */
struct entry {
	struct pattern src, dst, links[DIRECTIONS];
	uint8_t protocol, inversions;
	bool has_protocol, has_other_test, is_goto;
	const uint8_t *matches;
	const struct xt_standard_target *target;
	uint32_t size;
};

#define COPY_MASKED(pattern, member, its_value, its_mask)                 \
	(memcpy((pattern).value.member, &(its_value), sizeof(its_value)), \
	 memcpy((pattern).mask.member, &(its_mask), sizeof(its_mask)))

#define DECODE_ENTRY(entry, raw, ip)                                                            \
	do {                                                                                    \
		COPY_MASKED((entry).src, src, (ip).src, (ip).smsk);                             \
		COPY_MASKED((entry).dst, dst, (ip).dst, (ip).dmsk);                             \
		COPY_MASKED((entry).links[INGRESS], bytes, (ip).iniface, (ip).iniface_mask);    \
		COPY_MASKED((entry).links[EGRESS], bytes, (ip).outiface, (ip).outiface_mask);   \
		(entry).protocol = (ip).proto;                                                  \
		(entry).inversions = (ip).invflags;                                             \
		(entry).matches = (raw)->elems;                                                 \
		(entry).target = (const void *)((const uint8_t *)(raw) + (raw)->target_offset); \
		(entry).size = (raw)->next_offset;                                              \
	} while (0)

/* Linux has checked the sizes and offsets. */
static struct entry decode_entry(const struct table *table, uint32_t offset)
{
	const void *start = (const uint8_t *)table->entries->entrytable + offset;
	const struct ip6t_entry *ipv6 = start;
	const struct ipt_entry *ipv4 = start;
	struct entry entry = { 0 };

	if (table->family == IPV4) {
		DECODE_ENTRY(entry, ipv4, ipv4->ip);
		entry.has_protocol = entry.protocol;
		entry.has_other_test =
			ipv4->ip.flags & IPT_F_FRAG || entry.inversions & IPT_INV_FRAG;
		entry.is_goto = ipv4->ip.flags & IPT_F_GOTO;
	} else {
		DECODE_ENTRY(entry, ipv6, ipv6->ipv6);
		entry.has_protocol = ipv6->ipv6.flags & IP6T_F_PROTO && entry.protocol;
		entry.has_other_test = ipv6->ipv6.flags & IP6T_F_PROTO && !entry.protocol;
		entry.is_goto = ipv6->ipv6.flags & IP6T_F_GOTO;
	}
	return entry;
}

/* Matches and targets start alike. */
static struct extension decode_extension(const void *start)
{
	const struct xt_entry_match *match = start;
	struct extension extension = {
		.revision = match->u.user.revision,
		.data = { match->data, match->u.match_size - sizeof(*match) },
	};

	memcpy(extension.name, match->u.user.name, sizeof(match->u.user.name));
	return extension;
}

/* Returns -1 if there are too many. */
static int chain_at(struct table *table, uint32_t offset, const struct chain *model)
{
	size_t count = table->ruleset->chain_count - table->first_chain;

	for (size_t i = 0; i < count; i++)
		if (table->starts[i] == offset)
			return table->first_chain + i;
	if (count == MAX_CHAINS)
		return -1;
	table->starts[count] = offset;
	return ruleset_add_chain(table->ruleset, model).chain;
}

static void write_verdict(struct table *table, const struct chain_writer *writer,
			  const struct entry *entry, uint32_t next)
{
	int verdict = entry->target->verdict, chain;

	if (verdict == VERDICT(NF_ACCEPT))
		write_plain(writer, ACCEPT);
	else if (verdict == XT_RETURN)
		write_plain(writer, RETURN);
	else if (verdict < 0 || (uint32_t)verdict == next) /* a rule without a target only counts */
		write_plain(writer, ACT);
	else if ((chain = chain_at(table, verdict, &(struct chain){ .family = table->family })) < 0)
		write_plain(writer, NOT_UNDERSTOOD);
	else
		write_step(writer, (struct step){ entry->is_goto ? GOTO : JUMP, .first = chain });
}

static void write_rule(struct table *table, const struct chain_writer *writer,
		       const struct entry *entry, uint32_t next)
{
	struct extension target = decode_extension(entry->target);

	write_test(writer, TEST_INGRESS, &entry->links[INGRESS],
		   entry->inversions & IPT_INV_VIA_IN);
	write_test(writer, TEST_EGRESS, &entry->links[EGRESS], entry->inversions & IPT_INV_VIA_OUT);
	write_test(writer, TEST_FIELDS, &entry->src, entry->inversions & IPT_INV_SRCIP);
	write_test(writer, TEST_FIELDS, &entry->dst, entry->inversions & IPT_INV_DSTIP);
	if (entry->has_protocol)
		write_byte_test(writer, offsetof(union fields, protocol), entry->protocol, 0xff,
				entry->inversions & XT_INV_PROTO);
	if (entry->has_other_test)
		write_plain(writer, TEST_OTHER);
	for (const uint8_t *at = entry->matches; at < (const uint8_t *)entry->target;) {
		struct extension match = decode_extension(at);

		write_match(writer, &match);
		at = (const uint8_t *)match.data.start + match.data.size;
	}
	if (target.name[0])
		write_target(writer, &target);
	else
		write_verdict(table, writer, entry, next);
	write_plain(writer, END_OF_RULE);
}

/* A built-in chain ends at its policy. Any other ends at the next one's head, an ERROR rule. */
static void write_chain(struct table *table, uint32_t index)
{
	const struct chain *chain = &table->ruleset->chains[index];
	uint32_t end = chain->is_base ? table->info.underflow[chain->hook] : table->info.size;
	struct chain_writer writer = { table->ruleset, index, table->family };

	for (uint32_t offset = table->starts[index - table->first_chain]; offset < end;) {
		struct entry entry = decode_entry(table, offset);

		if (!strcmp(entry.target->target.u.user.name, XT_ERROR_TARGET) ||
		    write_end_if_full(&writer))
			break;
		offset += entry.size;
		write_rule(table, &writer, &entry, offset);
	}
}

static bool fetch_table(struct table *table, const char *name)
{
	int raw = socket(socket_family(table->family), SOCK_RAW | SOCK_CLOEXEC, IPPROTO_RAW);
	int level = families[table->family].level;
	socklen_t size = sizeof(table->info);
	bool is_read = false;

	strcpy(table->info.name, name);
	if (!getsockopt(raw, level, IPT_SO_GET_INFO, &table->info, &size)) {
		size = sizeof(*table->entries) + table->info.size;
		table->entries = hp_alloc(size, 1);
		strcpy(table->entries->name, name);
		table->entries->size = table->info.size;
		is_read = !getsockopt(raw, level, IPT_SO_GET_ENTRIES, table->entries, &size);
	}
	close(raw);
	return is_read;
}

/* The offsets and the rules come in two requests, between which the table may be replaced. */
static bool is_unchanged(const struct table *table)
{
	struct table again = { .family = table->family };
	bool is_same = fetch_table(&again, table->info.name) &&
		       !memcmp(&again.info, &table->info, sizeof(again.info));

	free(again.entries);
	return is_same;
}

static void read_table(struct ruleset *ruleset, enum family family, const char *name)
{
	struct table table = { family, .ruleset = ruleset, .first_chain = ruleset->chain_count };
	struct chain base = { family, .is_base = true, .is_nat = !strcmp(name, "nat") };

	snprintf(base.cause, sizeof(base.cause), "%s-legacy table %s", families[family].command,
		 name);
	if (!fetch_table(&table, name) || !is_unchanged(&table)) {
		base.drops = true;
		ruleset_add_chain(ruleset, &base);
		free(table.entries);
		return;
	}
	for (base.hook = 0; base.hook < NF_INET_NUMHOOKS; base.hook++) {
		if (is_forwarding_hook(base.hook) && table.info.valid_hooks & 1 << base.hook) {
			struct entry policy = decode_entry(&table, table.info.underflow[base.hook]);

			base.drops = policy.target->verdict != VERDICT(NF_ACCEPT);
			chain_at(&table, table.info.hook_entry[base.hook], &base);
		}
	}
	for (uint32_t index = table.first_chain; index < ruleset->chain_count; index++)
		write_chain(&table, index);
	free(table.entries);
}

void iptables_read(struct mirror *mirror, struct ruleset *ruleset)
{
	for_each_family(family) {
		FILE *names = fopen(families[family].names, "re");
		char name[XT_TABLE_MAXNAMELEN];

		while (names && fscanf(names, "%31s", name) == 1) {
			mirror->survey.has_firewall = true;
			mirror->survey.has_nat[family] |= !strcmp(name, "nat");
			mirror->survey.has_silent_nat |= !strcmp(name, "nat");
			read_table(ruleset, family, name);
		}
		if (names)
			fclose(names);
	}
}
