/* Says in words which packets an impact is on. */
#include <arpa/inet.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "mirror.h"

#define MOST_PHRASES 16
#define MOST_NAMES 4

static void print_protocol(FILE *out, const struct pattern *pattern)
{
	static const char *const names[256] = { [IPPROTO_ICMP] = "ICMP",
						[IPPROTO_TCP] = "TCP",
						[IPPROTO_UDP] = "UDP",
						[IPPROTO_ICMPV6] = "ICMPv6" };
	static const char *const flags[] = {
		"FIN", "SYN", "RST", "PSH", "ACK", "URG", "ECE", "CWR"
	};
	const union fields *value = &pattern->value, *mask = &pattern->mask;

	if (mask->protocol == 0xff && names[value->protocol])
		fprintf(out, " %s", names[value->protocol]);
	else if (mask->protocol == 0xff)
		fprintf(out, " protocol %u", value->protocol);
	else if (mask->protocol)
		fprintf(out, " protocol %#x/%#x", value->protocol, mask->protocol);
	for (size_t bit = 0; bit < ARRAY_SIZE(flags); bit++)
		if (mask->tcp_flags >> bit & 1)
			fprintf(out, " %s %s", value->tcp_flags >> bit & 1 ? "with" : "without",
				flags[bit]);
	if (value->is_icmp_error)
		fputs(" errors", out);
	if (value->is_truncated)
		fputs(" with a truncated header", out);
}

static void print_address(FILE *out, const char *word, enum family family, const uint8_t *value,
			  const uint8_t *mask)
{
	unsigned int ones = 0, length = 0;
	char text[INET6_ADDRSTRLEN];

	for (unsigned int bit = 0; bit < 8 * address_size(family); bit++) {
		if (mask[bit / 8] & 0x80 >> bit % 8) {
			ones++;
			length = bit + 1;
		}
	}
	if (!ones)
		return;
	fprintf(out, " %s %s", word, inet_ntop(socket_family(family), value, text, sizeof(text)));
	if (ones != length)
		fprintf(out, "/%s", inet_ntop(socket_family(family), mask, text, sizeof(text)));
	else if (length < 8 * address_size(family))
		fprintf(out, "/%u", length);
}

static int compare_names(const void *left, const void *right)
{
	return strcmp(*(const char *const *)left, *(const char *const *)right);
}

static void print_links(FILE *out, const char *word, const struct mirror *mirror,
			struct zone_set links)
{
	const char **names;
	size_t count = 0;

	if (zone_set_is_empty(zones_without(mirror->netfilter.zones.fast, links)))
		return;
	names = hp_alloc(mirror->links.count + 1, sizeof(*names));
	hp_dict_for_each(struct link, link, &mirror->links)
		if (link->port && zone_set_has(&links, link->zone))
			names[count++] = link->state.name;
	qsort(names, count, sizeof(*names), compare_names);
	fprintf(out, " %s by", word);
	for (size_t i = 0; i < count && i < MOST_NAMES; i++)
		fprintf(out, "%s %s", i ? " or" : "", names[i]);
	if (count > MOST_NAMES)
		fprintf(out, " or %zu more", count - MOST_NAMES);
	free(names);
}

static json_t *describe_box(const struct mirror *mirror, enum family family, const struct box *box)
{
	const struct pattern *pattern = &box->pattern;
	json_t *phrase;
	size_t size;
	char *text;
	FILE *out = open_memstream(&text, &size);

	if (!out)
		abort();
	fputs(family == IPV4 ? "IPv4" : "IPv6", out);
	print_protocol(out, pattern);
	print_address(out, "from", family, pattern->value.src, pattern->mask.src);
	print_address(out, "to", family, pattern->value.dst, pattern->mask.dst);
	print_links(out, "in", mirror, box->links[INGRESS]);
	print_links(out, "out", mirror, box->links[EGRESS]);
	fclose(out);
	phrase = json_string(text) ?: json_string("(not UTF-8)");
	free(text);
	return phrase;
}

json_t *impact_describe(const struct mirror *mirror, const struct impact *impact)
{
	const struct zones *zones = &mirror->netfilter.zones;
	struct box forwarded = { .links = { zones->fast, zones->fast } };
	json_t *phrases = json_array();
	bool is_on_all = true;
	size_t count = 0;

	for_each_family(family) {
		const struct region *region = &impact->regions[family];

		is_on_all &= !region->count || region_has_box(region, &forwarded);
		for_each_box(box, region)
			if (count++ < MOST_PHRASES)
				json_array_append_new(phrases, describe_box(mirror, family, box));
	}
	if (count > MOST_PHRASES)
		json_array_append_new(phrases,
				      json_sprintf("%zu more kinds", count - MOST_PHRASES));
	if (is_on_all)
		json_array_clear(phrases);
	return phrases;
}
