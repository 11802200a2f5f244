/* Reads all of Linux's small state afresh, and notes what in it closes the fast path. */
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "lib/clock.h"
#include "mirror.h"

#define MOST_DELAY_MS 50

/* The bits of hash_fields_t. */
enum {
	HASH_ADDRESSES = 0x03,
	HASH_PROTOCOL = 0x04,
	HASH_FLOW_LABEL = 0x08,
	HASH_PORTS = 0x30,
	HASH_INNER = 0x40,
};

int read_sysctl(const char *path)
{
	FILE *file = fopen(path, "re");
	int value = 0;

	if (file) {
		if (fscanf(file, "%d", &value) != 1)
			value = 0;
		fclose(file);
	}
	return value;
}

static void read_sysctls(struct survey *survey)
{
#define IPV4_ALL "/proc/sys/net/ipv4/conf/all/"
#define IPV6_ALL "/proc/sys/net/ipv6/conf/all/"
	survey->all.rp_filter = read_sysctl(IPV4_ALL "rp_filter");
	survey->all.send_redirects = read_sysctl(IPV4_ALL "send_redirects");
	survey->all.ignores_dead_links[IPV4] = read_sysctl(IPV4_ALL "ignore_routes_with_linkdown");
	survey->all.forwards6 = read_sysctl(IPV6_ALL "forwarding");
	survey->all.proxy_ndp = read_sysctl(IPV6_ALL "proxy_ndp");
	survey->all.ignores_dead_links[IPV6] = read_sysctl(IPV6_ALL "ignore_routes_with_linkdown");
	survey->all.is_ipv6_silent =
		read_sysctl("/proc/sys/net/ipv6/route/skip_notify_on_dev_down");
	survey->all.errors_use_inbound_address =
		read_sysctl("/proc/sys/net/ipv4/icmp_errors_use_inbound_ifaddr");
}

static uint8_t read_hash_fields(enum family family)
{
#define OF_FAMILY(name) (family == IPV4 ? "/proc/sys/net/ipv4/" name : "/proc/sys/net/ipv6/" name)
	int fields;

	switch (read_sysctl(OF_FAMILY("fib_multipath_hash_policy"))) {
	case 0:
		return 0;
	case 1:
		return HASH_ADDRESSES | HASH_PROTOCOL | HASH_PORTS;
	case 2:
		return HASH_ADDRESSES | HASH_INNER |
		       (family == IPV6 ? HASH_PROTOCOL | HASH_FLOW_LABEL : 0);
	}
	fields = read_sysctl(OF_FAMILY("fib_multipath_hash_fields"));
	return fields % HASH_INNER | (fields >= HASH_INNER ? HASH_INNER : 0);
}

static void close_everywhere(struct survey *survey, const struct closure *closure)
{
	enum action tier = closure->helper_honours ? LEAVE_TO_FIB : LEAVE_TO_STACK;

	for_each_family(family) {
		struct answer *closed = &survey->closed[family];

		if (closure->families & ONLY(family) &&
		    (!closed->arguments[0] || closed->action == LEAVE_TO_FIB))
			*closed = (struct answer){ tier, { closure->reason } };
	}
}

static void close_link(struct link *link, const struct closure *closure)
{
	for (enum direction direction = INGRESS; direction < DIRECTIONS; direction++) {
		for_each_family(family) {
			enum reason *closed = closure->is_of_the_wire ?
						      &link->closed_wire[direction] :
						      &link->closed[family][direction];

			if (closure->directions & ONLY(direction) &&
			    closure->families & ONLY(family))
				*closed = *closed ?: closure->reason;
		}
	}
}

void survey_close(struct mirror *mirror, struct closure closure, const char *cause, ...)
{
	struct survey *survey = &mirror->survey;
	struct link *link = link_find(mirror, closure.ifindex);
	va_list arguments;

	/* A gate acts through the tables that follow Linux. */
	if (!hp_program_has_roles(mirror->program))
		return;
	if (closure.reason >= FIRST_GATE && closure.directions == ONLY(INGRESS) &&
	    !mirror->roles.interfaces.table)
		closure = (struct closure){ closure.reason, closure.families, .directions = BOTH };
	va_start(arguments, cause);
	vsnprintf(closure.cause, sizeof(closure.cause), cause, arguments);
	va_end(arguments);
	closure.is_waived = mirror->config->waived[closure.reason];
	survey->closures = hp_resize(survey->closures, survey->closure_count + 1, sizeof(closure));
	survey->closures[survey->closure_count++] = closure;

	if (closure.is_waived)
		return;
	survey->digest += hp_hash_bytes((uint64_t)closure.ifindex << 32 | closure.reason << 4 |
						closure.families << 2 | closure.directions,
					closure.cause, strlen(closure.cause));
	if (closure.impact)
		return;
	if (!closure.ifindex)
		close_everywhere(survey, &closure);
	else if (link)
		close_link(link, &closure);
}

void survey_mind_the_time(struct mirror *mirror)
{
	if (milliseconds() - mirror->survey.started > MOST_DELAY_MS)
		mirror_stall(mirror);
}

void survey_free(struct survey *survey)
{
	free(survey->closures);
	for_each_family(family)
		hp_dict_clear(&survey->gate_rows[family]);
}

int survey_take(struct mirror *mirror)
{
	int (*const parts[])(struct mirror *) = { survey_links,		survey_netfilter,
						  survey_ipsec,		survey_rules,
						  survey_reverse_paths, survey_queueing };
	int err = 0;

	survey_free(&mirror->survey);
	mirror->survey =
		(struct survey){ .gate_rows = { GATE_ROWS, GATE_ROWS }, .started = milliseconds() };
	read_sysctls(&mirror->survey);
	for_each_family(family)
		selection_set_hash(mirror, family, read_hash_fields(family));
	for (size_t i = 0; i < ARRAY_SIZE(parts) && !err; i++)
		err = parts[i](mirror);
	return err;
}
