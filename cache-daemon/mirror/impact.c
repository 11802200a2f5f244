/*
 * Works out which packets a base chain may act on, by running its rules on sets of packets.
 *
 * A packet that no rule acts on reaches every hook as it came, so each chain can be taken alone.
 * Conntrack is right about a connection only if it sees all of it. So where its state may decide,
 * and in a NAT chain, the impact is on whole connections.
 */
#include <linux/netfilter.h>
#include <string.h>
#include <sys/param.h>

#include "mirror.h"

#define MOST_BOXES 2048
/* To leave out what a rule accepts splits boxes, and is only worth so many. */
#define MOST_PIECES 256
#define MOST_DEPTH 32

#define TOO_COMPLEX "its rules are too many to follow"

struct walk {
	struct impact *impact;
	const struct zones *zones;
	const struct ruleset *ruleset;
	const struct chain *base;
	struct region judged;  /* whose way through the rules so far may have depended on state */
	struct region related; /* or on that of the connection that an ICMP error is about */
	unsigned int acceptances;
	int64_t *work_left;
	const char *defeat;
};

/* The packets of one visit to a chain. Both regions may hold too many. */
struct visit {
	struct region ahead; /* they reach the next rule */
	struct region returned;
	unsigned int depth;
};

/* The tests of a rule so far. If it `is_exact`, all packets of the region pass them. */
struct match {
	struct region region;
	bool is_exact, is_stateful, tests_relation;
};

/* ---- Adding to an impact */

static void add_box(struct impact *impact, const struct zones *zones, enum family family,
		    struct box box)
{
	struct box forwarded = { .pattern.mask.is_to_local = 1,
				 .links = { zones->fast, zones->fast } };

	if (!box_narrow(&box, &forwarded))
		return;
	box.pattern.mask.is_to_local = 0;
	region_absorb(&impact->regions[family], &box);
}

void impact_add_everything(struct impact *impact, const struct zones *zones, enum family family)
{
	add_box(impact, zones, family, zones_everything(zones));
}

static struct box reversed(struct box box)
{
	struct box reverse = box;

	memcpy(reverse.pattern.value.src, box.pattern.value.dst, sizeof(box.pattern.value.dst));
	memcpy(reverse.pattern.value.dst, box.pattern.value.src, sizeof(box.pattern.value.src));
	memcpy(reverse.pattern.mask.src, box.pattern.mask.dst, sizeof(box.pattern.mask.dst));
	memcpy(reverse.pattern.mask.dst, box.pattern.mask.src, sizeof(box.pattern.mask.src));
	reverse.links[INGRESS] = box.links[EGRESS];
	reverse.links[EGRESS] = box.links[INGRESS];
	return reverse;
}

static void set_source(struct box *box, const struct pattern *address)
{
	memcpy(box->pattern.value.src, address->value.src, sizeof(address->value.src));
	memcpy(box->pattern.mask.src, address->mask.src, sizeof(address->mask.src));
}

/* An error goes the way of a reply, but may come from any router. No tier takes ICMPv6's. */
static void add_with_errors(struct impact *impact, const struct zones *zones, enum family family,
			    struct box box)
{
	add_box(impact, zones, family, box);
	set_source(&box, &(struct pattern){ 0 });
	box.pattern.value.protocol = IPPROTO_ICMP;
	box.pattern.mask.protocol = 0xff;
	box.pattern.value.is_icmp_error = box.pattern.mask.is_icmp_error = 1;
	if (family == IPV4)
		add_box(impact, zones, family, box);
}

void impact_add_connections(struct impact *impact, const struct zones *zones, enum family family,
			    struct box box)
{
	size_t lasting = offsetof(union fields, tcp_flags);

	if (box.pattern.value.is_to_local)
		return;
	memset(box.pattern.value.bytes + lasting, 0, sizeof(union fields) - lasting);
	memset(box.pattern.mask.bytes + lasting, 0, sizeof(union fields) - lasting);
	/* A far host may be reached by one transit link and answer by another, or be rerouted. */
	for (enum direction direction = INGRESS; direction < DIRECTIONS; direction++)
		if (!zone_set_is_empty(zones_in_both(box.links[direction], zones->transit[family])))
			box.links[direction] =
				zones_in_either(box.links[direction], zones->transit[family]);
	add_with_errors(impact, zones, family, box);
	add_with_errors(impact, zones, family, reversed(box));
}

void impact_clear(struct impact *impact)
{
	for_each_family(family)
		region_clear(&impact->regions[family]);
}

/* ---- Running rules */

/* Returns whether the walk may go on. */
static bool spend(struct walk *walk, size_t one, size_t other)
{
	*walk->work_left -= (one + 1) * (other + 1);
	if (*walk->work_left < 0 || walk->impact->regions[walk->base->family].count > MOST_BOXES)
		walk->defeat = walk->defeat ?: TOO_COMPLEX;
	return !walk->defeat;
}

static bool narrow(struct walk *walk, struct region *region, const struct region *other)
{
	return spend(walk, region->count, other->count) && region_narrow(region, other, MOST_BOXES);
}

static bool subtract(struct walk *walk, struct region *region, const struct region *other)
{
	size_t most = MAX(region->count, MOST_PIECES);

	return spend(walk, other->count > 1 ? most : region->count, other->count) &&
	       region_subtract(region, other, most);
}

static void unite(struct walk *walk, struct region *region, const struct region *other)
{
	for_each_box(box, other)
		if (spend(walk, region->count, 0))
			region_absorb(region, box);
}

static void run_test(struct walk *walk, struct match *match, const struct step *step)
{
	struct box box = zones_everything(walk->zones);
	struct zone_set links = { 0 };
	struct region tested = { 0 };

	for (uint32_t i = step->first; i < step->first + step->count; i++) {
		if (step->kind == TEST_FIELDS) {
			box.pattern = walk->ruleset->patterns[i];
			region_append(&tested, &box);
		} else if (spend(walk, walk->zones->count / 4, 0)) {
			links = zones_in_either(
				links, zones_matching(walk->zones, &walk->ruleset->patterns[i]));
		}
	}
	if (step->kind != TEST_FIELDS) {
		/* Before routing, a packet has no way out: it is the first zone's. */
		if (step->kind == TEST_EGRESS && walk->base->hook == NF_INET_PRE_ROUTING)
			links = zone_set_has(&links, 0) ? walk->zones->all : (struct zone_set){ 0 };
		box.links[step->kind == TEST_INGRESS ? INGRESS : EGRESS] = links;
		region_append(&tested, &box);
	}
	match->is_exact &= (step->is_negated ? subtract : narrow)(walk, &match->region, &tested);
	region_clear(&tested);
}

static bool can_add(struct walk *walk)
{
	return spend(walk, walk->impact->regions[walk->base->family].count, 0);
}

static void act_on_connections(struct walk *walk, const struct region *region)
{
	for_each_box(box, region)
		if (can_add(walk))
			impact_add_connections(walk->impact, walk->zones, walk->base->family, *box);
}

static void act_on_packets(struct walk *walk, const struct region *region)
{
	for_each_box(box, region)
		if (can_add(walk))
			add_box(walk->impact, walk->zones, walk->base->family, *box);
}

/* An error may be about any protocol, and about any host behind the router that sent it. */
static void act_on_subjects_of_errors(struct walk *walk, const struct region *region)
{
	uint8_t icmp = walk->base->family == IPV4 ? IPPROTO_ICMP : IPPROTO_ICMPV6;

	for_each_box(box, region) {
		struct box subject = *box;

		if ((icmp & box->pattern.mask.protocol) != box->pattern.value.protocol ||
		    !can_add(walk))
			continue;
		set_source(&subject, &(struct pattern){ 0 });
		subject.pattern.value.protocol = subject.pattern.mask.protocol = 0;
		impact_add_connections(walk->impact, walk->zones, walk->base->family, subject);
	}
}

static void act(struct walk *walk, struct region *region)
{
	act_on_packets(walk, region);
	if (walk->base->is_nat)
		return act_on_connections(walk, region);
	narrow(walk, region, &walk->judged);
	act_on_connections(walk, region);
	narrow(walk, region, &walk->related);
	act_on_subjects_of_errors(walk, region);
}

/* Replies are to the translated packet, and so match neither the rule nor its reverse. */
static void act_on_replies(struct walk *walk, const struct region *region, const struct step *step)
{
	for_each_box(box, region) {
		struct box translated = step->kind == TRANSLATE_SRC ? *box : reversed(*box);

		set_source(&translated, &walk->ruleset->patterns[step->first]);
		translated.links[INGRESS] = walk->zones->all;
		translated.pattern.value.is_to_local = 0;
		if (can_add(walk))
			impact_add_connections(walk->impact, walk->zones, walk->base->family,
					       translated);
	}
}

static struct region run_chain(struct walk *walk, const struct chain *chain, struct region entering,
			       unsigned int depth);

/* `taken` is given up. */
static void run_jump(struct walk *walk, struct visit *visit, const struct match *match,
		     struct region taken, const struct step *step)
{
	unsigned int acceptances = walk->acceptances;
	struct region back =
		run_chain(walk, &walk->ruleset->chains[step->first], taken, visit->depth + 1);

	if (step->kind == GOTO)
		unite(walk, &visit->returned, &back);
	if (match->is_exact && (step->kind == GOTO || walk->acceptances != acceptances) &&
	    subtract(walk, &visit->ahead, &match->region) && step->kind == JUMP)
		unite(walk, &visit->ahead, &back);
	region_clear(&back);
}

static void run_action(struct walk *walk, struct visit *visit, const struct match *match,
		       const struct step *step)
{
	struct box truncated = zones_everything(walk->zones);
	struct region taken = region_copy(&match->region);

	narrow(walk, &taken, &visit->ahead);
	if (match->is_stateful && step->kind != NEED_HEADER)
		unite(walk, &walk->judged, &taken);
	if (match->tests_relation && step->kind != NEED_HEADER)
		unite(walk, &walk->related, &taken);
	switch (taken.count ? step->kind : END_OF_RULE) {
	case NEED_HEADER:
		truncated.pattern.value.is_truncated = truncated.pattern.mask.is_truncated = 1;
		narrow(walk, &taken, &(struct region){ &truncated, .count = 1 });
		act_on_packets(walk, &taken);
		break;
	case TRANSLATE_SRC:
	case TRANSLATE_DST:
		act_on_replies(walk, &taken, step);
		__attribute__((fallthrough));
	case ACT:
		act(walk, &taken);
		break;
	case NOT_UNDERSTOOD:
		walk->defeat = "it has a rule that is not understood";
		break;
	case RETURN:
		unite(walk, &visit->returned, &taken);
		__attribute__((fallthrough));
	case ACCEPT:
		if (match->is_exact && subtract(walk, &visit->ahead, &match->region))
			walk->acceptances += step->kind == ACCEPT;
		break;
	case JUMP:
	case GOTO:
		return run_jump(walk, visit, match, taken, step);
	}
	region_clear(&taken);
}

/* Returns the step after the rule. */
static const struct step *run_rule(struct walk *walk, struct visit *visit, const struct step *step)
{
	struct box everything = zones_everything(walk->zones);
	struct match match = { .is_exact = true };

	region_append(&match.region, &everything);
	for (; step->kind != END_OF_RULE; step++) {
		if (!match.region.count || !spend(walk, 0, 0))
			continue;
		if (step->kind <= TEST_EGRESS) {
			run_test(walk, &match, step);
		} else if (step->kind <= TEST_RELATION) {
			match.is_exact = false;
			match.is_stateful |= step->kind >= TEST_STATE;
			match.tests_relation |= step->kind == TEST_RELATION;
		} else {
			run_action(walk, visit, &match, step);
			/* What follows an action sees a packet that may have changed. */
			match.is_exact &= step->kind == NEED_HEADER;
		}
	}
	region_clear(&match.region);
	return step + 1;
}

/* Takes `entering` over, and returns the packets that may come back. */
static struct region run_chain(struct walk *walk, const struct chain *chain, struct region entering,
			       unsigned int depth)
{
	struct visit visit = { .ahead = entering, .depth = depth };

	if (depth > MOST_DEPTH)
		walk->defeat = TOO_COMPLEX;
	for (size_t at = 0; at < chain->step_count && visit.ahead.count && !walk->defeat;)
		at = run_rule(walk, &visit, &chain->steps[at]) - chain->steps;
	unite(walk, &visit.returned, &visit.ahead);
	region_clear(&visit.ahead);
	return visit.returned;
}

void impact_add_chain(struct impact *impact, const struct zones *zones,
		      const struct ruleset *ruleset, const struct chain *base, int64_t *work_left)
{
	struct walk walk = { impact, zones, ruleset, base, .work_left = work_left };
	struct box everything = zones_everything(zones);
	struct region packets = { 0 };

	if (!base->step_count && !base->drops)
		return;
	if (!zones->count)
		walk.defeat = TOO_COMPLEX;
	region_append(&packets, &everything);
	packets = run_chain(&walk, base, packets, 0);
	if (base->drops)
		act(&walk, &packets);
	if (walk.defeat) {
		impact_add_everything(impact, zones, base->family);
		impact->remark = walk.defeat;
	}
	region_clear(&packets);
	region_clear(&walk.judged);
	region_clear(&walk.related);
}
