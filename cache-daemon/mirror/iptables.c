/* The gates for legacy iptables, which sends no events and is not on netlink. */
#include "mirror.h"

#include <netinet/in.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <linux/netfilter_ipv4/ip_tables.h>
#include <linux/netfilter_ipv6/ip6_tables.h>

/* The two families' requests and structures differ only in this. */
static const struct {
	const char *command, *names;
	int level;
	size_t entry_size;
} families[FAMILIES] = {
	{ "iptables", "/proc/self/net/ip_tables_names", IPPROTO_IP, sizeof(struct ipt_entry) },
	{ "ip6tables", "/proc/self/net/ip6_tables_names", IPPROTO_IPV6, sizeof(struct ip6t_entry) },
};

static const int forwarding_hooks[] = { NF_INET_PRE_ROUTING, NF_INET_FORWARD,
					NF_INET_POST_ROUTING };

/* A built-in chain starts at hook_entry, and its policy is the rule at underflow. */
static bool chain_can_act(enum family family, const struct ipt_getinfo *info,
			  const struct ipt_get_entries *entries, int hook)
{
	const uint8_t *policy = (const uint8_t *)entries->entrytable + info->underflow[hook];
	const struct xt_standard_target *target =
		(const void *)(policy + families[family].entry_size);

	return info->valid_hooks & 1 << hook && (info->hook_entry[hook] != info->underflow[hook] ||
						 target->verdict != -NF_ACCEPT - 1);
}

/* A table that cannot be read is taken to act. */
static bool table_can_act(enum family family, const char *name)
{
	int raw = socket(socket_family(family), SOCK_RAW | SOCK_CLOEXEC, IPPROTO_RAW);
	struct ipt_get_entries *entries = NULL;
	struct ipt_getinfo info = { 0 };
	socklen_t size = sizeof(info);
	bool acts = true;

	strcpy(info.name, name);
	if (getsockopt(raw, families[family].level, IPT_SO_GET_INFO, &info, &size))
		goto out;
	size = sizeof(*entries) + info.size;
	entries = hp_alloc(size, 1);
	strcpy(entries->name, name);
	entries->size = info.size;
	if (getsockopt(raw, families[family].level, IPT_SO_GET_ENTRIES, entries, &size))
		goto out;
	acts = false;
	for (size_t i = 0; i < ARRAY_SIZE(forwarding_hooks); i++)
		acts |= chain_can_act(family, &info, entries, forwarding_hooks[i]);
out:
	free(entries);
	close(raw);
	return acts;
}

void survey_iptables(struct mirror *mirror)
{
	for_each_family(family) {
		FILE *names = fopen(families[family].names, "re");
		char name[XT_TABLE_MAXNAMELEN];

		while (names && fscanf(names, "%31s", name) == 1) {
			bool is_nat = !strcmp(name, "nat");
			struct closure closure = { .reason = is_nat ? REASON_nat : REASON_firewall,
						   .families = ONLY(family),
						   .directions = BOTH };

			mirror->survey.has_firewall = true;
			if (is_nat || table_can_act(family, name))
				survey_close(mirror, closure, "%s-legacy table %s",
					     families[family].command, name);
		}
		if (names)
			fclose(names);
	}
}
