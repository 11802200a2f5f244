/* The survey of netfilter's forwarding path. netfilter.h has the outline. */
#include "mirror.h"

#include <linux/netfilter.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* In pairs of boxes, for all chains together. This many take some tens of milliseconds. */
#define MOST_WORK 4000000

static const char *const hook_names[NF_INET_NUMHOOKS] = {
	[NF_INET_PRE_ROUTING] = "prerouting",
	[NF_INET_FORWARD] = "forward",
	[NF_INET_POST_ROUTING] = "postrouting",
};

/* They are attached by BPF link, which sends no event. Each is like a chain that drops all. */
static void read_programs(struct mirror *mirror, struct ruleset *ruleset)
{
	for_each_family(family) {
		struct chain chain = { family, .is_base = true, .drops = true };

		for (; chain.hook < NF_INET_NUMHOOKS; chain.hook++) {
			if (!monitor_has_netfilter_program(mirror->ports->monitor, family,
							   chain.hook))
				continue;
			/* On any hook, it may have asked for fragments to be reassembled. */
			mirror->survey.has_firewall = true;
			if (!is_forwarding_hook(chain.hook))
				continue;
			snprintf(chain.cause, sizeof(chain.cause),
				 "a BPF program on netfilter's %s hook", hook_names[chain.hook]);
			ruleset_add_chain(ruleset, &chain);
		}
	}
}

static struct impact *impact_of(struct netfilter *netfilter, const struct chain *chain)
{
	enum reason reason = chain->is_nat ? REASON_nat : REASON_firewall;
	struct impact *impact;

	for (size_t i = 0; i < netfilter->impact_count; i++) {
		impact = &netfilter->impacts[i];
		if (impact->reason == reason && !strcmp(impact->cause, chain->cause))
			return impact;
	}
	netfilter->impacts =
		hp_resize(netfilter->impacts, netfilter->impact_count + 1, sizeof(*impact));
	impact = &netfilter->impacts[netfilter->impact_count++];
	*impact = (struct impact){ .reason = reason };
	strcpy(impact->cause, chain->cause);
	return impact;
}

static void clear_impacts(struct netfilter *netfilter)
{
	while (netfilter->impact_count)
		impact_clear(&netfilter->impacts[--netfilter->impact_count]);
}

static void find_impacts(struct mirror *mirror, const struct ruleset *const rulesets[2])
{
	struct netfilter *netfilter = &mirror->netfilter;
	uint64_t digests[] = { netfilter->zones.digest, ruleset_digest(rulesets[0]),
			       ruleset_digest(rulesets[1]) };
	uint64_t digest = hp_hash_bytes(0, digests, sizeof(digests));
	int64_t work_left = MOST_WORK;

	if (digest == netfilter->digest)
		return;
	netfilter->digest = digest;
	clear_impacts(netfilter);
	for (int i = 0; i < 2; i++) {
		for (size_t at = 0; at < rulesets[i]->chain_count; at++) {
			const struct chain *chain = &rulesets[i]->chains[at];

			if (chain->is_base)
				impact_add_chain(impact_of(netfilter, chain), &netfilter->zones,
						 rulesets[i], chain, &work_left);
		}
	}
}

int survey_netfilter(struct mirror *mirror)
{
	struct netfilter *netfilter = &mirror->netfilter;
	struct ruleset polled = { 0 };
	const struct ruleset *const rulesets[] = { &polled, &netfilter->nftables };
	int err;

	if (!hp_program_has_roles(mirror->program))
		return 0;
	if ((err = nftables_read(mirror)))
		return err;
	iptables_read(mirror, &polled);
	read_programs(mirror, &polled);
	for_each_family(family)
		mirror->survey.tracks_connections[family] =
			!monitor_lacks_conntrack(mirror->ports->monitor, family);
	zones_find(mirror, rulesets);
	find_impacts(mirror, rulesets);
	ruleset_clear(&polled);
	translations_check(mirror);

	for (size_t i = 0; i < netfilter->impact_count; i++)
		gates_close(mirror, &netfilter->impacts[i]);
	gates_close(mirror, &netfilter->leftovers);
	return 0;
}

void netfilter_init(struct netfilter *netfilter)
{
	*netfilter = (struct netfilter){
		.leftovers = { REASON_nat, .cause = "conntrack holds translated flows" },
	};
	for_each_family(family)
		netfilter->rows[family] = GATE_ROWS;
}

void netfilter_free(struct netfilter *netfilter)
{
	ruleset_clear(&netfilter->nftables);
	clear_impacts(netfilter);
	free(netfilter->impacts);
	impact_clear(&netfilter->leftovers);
	for_each_family(family)
		hp_dict_clear(&netfilter->rows[family]);
}
