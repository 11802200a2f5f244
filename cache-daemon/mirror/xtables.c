/* What iptables' matches and targets mean for the gates. */
#include "ruleset.h"

#include <linux/netfilter/nf_nat.h>
#include <linux/netfilter/xt_addrtype.h>
#include <linux/netfilter/xt_conntrack.h>
#include <linux/netfilter/xt_tcpudp.h>
#include <string.h>

static bool copy_data(const struct extension *extension, void *to, size_t size)
{
	return extension->data.size >= size && memcpy(to, extension->data.start, size);
}

static bool is_any_port(const uint16_t range[2])
{
	return range[0] == 0 && range[1] == UINT16_MAX;
}

static bool write_tcp(const struct chain_writer *writer, const struct extension *match)
{
	struct xt_tcp tcp;

	if (!copy_data(match, &tcp, sizeof(tcp)) || tcp.flg_cmp & ~tcp.flg_mask)
		return false;
	write_plain(writer, NEED_HEADER);
	write_byte_test(writer, offsetof(union fields, tcp_flags), tcp.flg_cmp, tcp.flg_mask,
			tcp.invflags & XT_TCP_INV_FLAGS);
	/* In looking for an option, it drops a packet whose options are cut short. */
	if (tcp.option)
		write_plain(writer, ACT);
	if (tcp.option || tcp.invflags & ~XT_TCP_INV_FLAGS || !is_any_port(tcp.spts) ||
	    !is_any_port(tcp.dpts))
		write_plain(writer, TEST_OTHER);
	return true;
}

static void write_address_type(const struct chain_writer *writer, const struct extension *match)
{
	struct xt_addrtype_info_v1 types;

	if (match->revision == 1 && copy_data(match, &types, sizeof(types)) && !types.source &&
	    types.dest == XT_ADDRTYPE_LOCAL && !(types.flags & ~XT_ADDRTYPE_INVERT_DEST))
		write_byte_test(writer, offsetof(union fields, is_to_local), 1, 1, types.flags);
	else
		write_plain(writer, TEST_OTHER);
}

/* All, unless it asks only for states. */
static uint32_t states_of(const struct extension *match)
{
	struct xt_conntrack_mtinfo3 conntrack;
	uint32_t states;

	if (!strcmp(match->name, "state") && copy_data(match, &states, sizeof(states)))
		return states;
	if (!strcmp(match->name, "conntrack") && match->revision == 3 &&
	    copy_data(match, &conntrack, sizeof(conntrack)) &&
	    (conntrack.match_flags & ~XT_CONNTRACK_STATE_ALIAS) == XT_CONNTRACK_STATE)
		return conntrack.state_mask;
	return UINT32_MAX;
}

void write_match(const struct chain_writer *writer, const struct extension *match)
{
	const char *name = match->name;

	if (!strcmp(name, "comment") || (!strcmp(name, "tcp") && write_tcp(writer, match)))
		return;
	if (!strcmp(name, "addrtype")) {
		write_address_type(writer, match);
	} else if (IS_AMONG(name, "conntrack", "state", "connmark", "connbytes")) {
		write_plain(writer, test_of_states(states_of(match)));
	} else if (IS_AMONG(name, "udp", "multiport", "icmp", "icmp6")) {
		write_plain(writer, NEED_HEADER);
		write_plain(writer, TEST_OTHER);
	} else if (IS_AMONG(name, "mark", "iprange", "length", "ttl", "hl", "tos", "dscp", "mac",
			    "pkttype", "physdev", "set", "policy", "rpfilter", "devgroup")) {
		write_plain(writer, TEST_OTHER);
	} else if (IS_AMONG(name, "limit", "hashlimit", "recent", "quota", "statistic", "tcpmss")) {
		write_plain(writer, ACT);
		write_plain(writer, TEST_OTHER);
	} else {
		write_plain(writer, NOT_UNDERSTOOD);
	}
}

static void write_nat(const struct chain_writer *writer, const struct extension *target,
		      enum step_kind kind)
{
	struct nf_nat_ipv4_multi_range_compat old;
	struct nf_nat_range range;

	if (target->revision == 0 && writer->family == IPV4 && copy_data(target, &old, sizeof(old)))
		range = (struct nf_nat_range){ .flags = old.range->flags,
					       .min_addr.ip = old.range->min_ip,
					       .max_addr.ip = old.range->max_ip };
	else if (target->revision == 0 || target->revision > 2 ||
		 !copy_data(target, &range, sizeof(range)))
		return write_plain(writer, NOT_UNDERSTOOD);

	if (range.flags & NF_NAT_RANGE_MAP_IPS)
		write_translation(writer, kind, (uint8_t *)&range.min_addr,
				  (uint8_t *)&range.max_addr);
	else
		write_plain(writer, ACT);
}

void write_target(const struct chain_writer *writer, const struct extension *target)
{
	const char *name = target->name;

	if (!strcmp(name, "SNAT")) {
		write_nat(writer, target, TRANSLATE_SRC);
	} else if (!strcmp(name, "DNAT")) {
		write_nat(writer, target, TRANSLATE_DST);
	} else if (IS_AMONG(name, "CONNMARK", "SYNPROXY")) {
		write_plain(writer, TEST_RELATION);
		write_plain(writer, ACT);
	} else if (IS_AMONG(name, "MASQUERADE", "REDIRECT", "REJECT", "LOG", "NFLOG", "TRACE",
			    "TCPMSS", "MARK", "TOS", "DSCP", "TTL", "HL", "CLASSIFY", "CHECKSUM",
			    "NFQUEUE", "TEE", "SET", "NOTRACK")) {
		write_plain(writer, ACT);
	} else {
		write_plain(writer, NOT_UNDERSTOOD);
	}
}
