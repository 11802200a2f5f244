/*
 * Reduces an nftables rule to steps.
 *
 * A rule is a program for a small machine, which loads bytes into registers and compares them. We
 * run it on what each byte stands for, so that a comparison becomes a pattern.
 */
#include "nftables.h"

#include <linux/netfilter/nf_tables_compat.h>
#include <string.h>

#define TCP_FLAGS_OFFSET 13
#define FIELD(name) offsetof(union fields, name)

/* A byte of a register. */
struct cell {
	enum { UNKNOWN, CONSTANT, PACKET, ADDRESS_TYPE } source;
	enum step_kind test; /* in whose patterns a byte of the packet has a place */
	uint8_t place, mask, constant;
};

struct rule {
	struct nft_reader *reader;
	struct chain_writer writer;
	size_t first_step;
	struct attributes rest; /* the expressions after this one */
	bool is_tcp;
	/* There is room for the longest key behind the last register. */
	struct cell cells[2 * MAX_KEY_BYTES];
};

/* A test in the making. Its patterns are the last of the ruleset's. */
struct test {
	struct step step;
	bool is_exact;
};

typedef unsigned __int128 wide;

static struct cell *register_at(struct rule *rule, struct attributes data, uint16_t type)
{
	uint32_t number = find_be32(data, type);
	uint32_t offset = number >= NFT_REG32_00 ? (number - NFT_REG32_00) * NFT_REG32_SIZE :
						   (number - NFT_REG_1) * NFT_REG_SIZE;

	return &rule->cells[offset % MAX_KEY_BYTES];
}

static struct attributes find_value(struct attributes data, uint16_t type)
{
	struct attributes value = find_nested(find_nested(data, type), NFTA_DATA_VALUE);

	return value.size <= MAX_KEY_BYTES ? value : (struct attributes){ 0 };
}

static struct nft_name name_in_table(const struct rule *rule, const struct nlattr *attribute)
{
	struct nft_name name = rule->reader->names[rule->writer.chain];

	attribute_text(attribute, name.name, sizeof(name.name));
	return name;
}

/* The data of the next expression, or none if that is of another kind. */
static struct attributes next_of_kind(const struct rule *rule, const char *wanted)
{
	struct attributes rest = rule->rest, next = attribute_nested(attribute_next(&rest));
	char kind[16];

	attribute_text(attribute_find(next, NFTA_EXPR_NAME), kind, sizeof(kind));
	return strcmp(kind, wanted) ? (struct attributes){ 0 } : find_nested(next, NFTA_EXPR_DATA);
}

/* ---- Loading */

/* A load fills its last register up with zeros. */
static void pad(struct cell *cells, size_t size)
{
	for (; size % NFT_REG32_SIZE; size++)
		cells[size] = (struct cell){ .source = CONSTANT };
}

static void load_packet(struct cell *cells, enum step_kind test, size_t place, size_t size)
{
	for (size_t i = 0; i < size; i++)
		cells[i] = (struct cell){ PACKET, test, place + i, .mask = 0xff };
	pad(cells, size);
}

static void load_constant(struct cell *cells, const void *bytes, size_t size)
{
	for (size_t i = 0; i < size; i++)
		cells[i] = (struct cell){ CONSTANT, .constant = ((const uint8_t *)bytes)[i] };
	pad(cells, size);
}

/* Such a load may also fail, and end the rule. */
static void load_unknown(struct rule *rule, struct cell *cells, size_t size)
{
	memset(cells, 0, size * sizeof(*cells));
	write_plain(&rule->writer, TEST_OTHER);
}

static void forget_registers(struct rule *rule)
{
	load_unknown(rule, rule->cells, MAX_KEY_BYTES);
}

/* Where a byte of a header is in union fields, or -1. */
static int place_of(const struct rule *rule, uint32_t base, uint32_t offset)
{
	static const struct {
		uint32_t protocol, src, dst;
	} headers[FAMILIES] = { { 9, 12, 16 }, { 6, 8, 24 } };
	enum family family = rule->writer.family;

	if (base == NFT_PAYLOAD_TRANSPORT_HEADER && rule->is_tcp && offset == TCP_FLAGS_OFFSET)
		return FIELD(tcp_flags);
	if (base != NFT_PAYLOAD_NETWORK_HEADER)
		return -1;
	if (offset - headers[family].src < address_size(family))
		return FIELD(src) + offset - headers[family].src;
	if (offset - headers[family].dst < address_size(family))
		return FIELD(dst) + offset - headers[family].dst;
	return offset == headers[family].protocol ? (int)FIELD(protocol) : -1;
}

static void run_payload(struct rule *rule, struct attributes data)
{
	uint32_t base = find_be32(data, NFTA_PAYLOAD_BASE),
		 size = find_be32(data, NFTA_PAYLOAD_LEN);
	struct cell *cells = register_at(rule, data, NFTA_PAYLOAD_DREG);

	if (!attribute_find(data, NFTA_PAYLOAD_DREG))
		return write_plain(&rule->writer, ACT);
	if (size > MAX_KEY_BYTES)
		return forget_registers(rule);
	for (uint32_t i = 0; i < size; i++) {
		int place = place_of(rule, base, find_be32(data, NFTA_PAYLOAD_OFFSET) + i);

		if (place == FIELD(tcp_flags))
			write_plain(&rule->writer, NEED_HEADER);
		if (place < 0)
			load_unknown(rule, &cells[i], 1);
		else
			cells[i] = (struct cell){ PACKET, TEST_FIELDS, place, .mask = 0xff };
	}
	pad(cells, size);
}

static void run_meta(struct rule *rule, struct attributes data)
{
	struct cell *cells = register_at(rule, data, NFTA_META_DREG);
	uint32_t key = find_be32(data, NFTA_META_KEY);
	enum step_kind link =
		key == NFT_META_IIF || key == NFT_META_IIFNAME ? TEST_INGRESS : TEST_EGRESS;
	bool is_ipv4 = rule->writer.family == IPV4;

	if (!attribute_find(data, NFTA_META_DREG))
		write_plain(&rule->writer, ACT);
	else if (key == NFT_META_IIF || key == NFT_META_OIF)
		load_packet(cells, link, offsetof(struct link_identity, ifindex), sizeof(uint32_t));
	else if (key == NFT_META_IIFNAME || key == NFT_META_OIFNAME)
		load_packet(cells, link, offsetof(struct link_identity, name), IF_NAMESIZE);
	else if (key == NFT_META_L4PROTO)
		load_packet(cells, TEST_FIELDS, FIELD(protocol), 1);
	else if (key == NFT_META_NFPROTO)
		load_constant(cells, &(uint8_t){ is_ipv4 ? NFPROTO_IPV4 : NFPROTO_IPV6 }, 1);
	else
		load_unknown(rule, cells, NFT_REG_SIZE);
}

static void run_fib(struct rule *rule, struct attributes data)
{
	struct cell *cells = register_at(rule, data, NFTA_FIB_DREG);

	if (find_be32(data, NFTA_FIB_RESULT) != NFT_FIB_RESULT_ADDRTYPE ||
	    find_be32(data, NFTA_FIB_FLAGS) != NFTA_FIB_F_DADDR)
		return load_unknown(rule, cells, NFT_REG_SIZE);
	/* The type is a small number in host order, of which we know only whether it is local. */
	load_constant(cells, &(uint32_t){ RTN_LOCAL }, sizeof(uint32_t));
	for (size_t i = 0; i < sizeof(uint32_t); i++)
		if (cells[i].constant)
			cells[i].source = ADDRESS_TYPE;
}

static void run_bitwise(struct rule *rule, struct attributes data)
{
	struct attributes mask = find_value(data, NFTA_BITWISE_MASK);
	struct attributes xor = find_value(data, NFTA_BITWISE_XOR);
	struct cell *to = register_at(rule, data, NFTA_BITWISE_DREG);

	if (!mask.size || xor.size != mask.size || to != register_at(rule, data, NFTA_BITWISE_SREG))
		return forget_registers(rule);
	for (size_t i = 0; i < mask.size; i++) {
		to[i].mask &= ((const uint8_t *)mask.start)[i];
		to[i].constant &= ((const uint8_t *)mask.start)[i];
		if (((const uint8_t *)xor.start)[i] || to[i].source == ADDRESS_TYPE)
			to[i].source = UNKNOWN;
	}
}

/* ---- Comparing */

static struct test begin_test(const struct rule *rule, const struct cell *cells, size_t size)
{
	struct test test = { { TEST_FIELDS, .first = rule->writer.ruleset->pattern_count }, size };

	for (size_t i = size; i--;)
		if (cells[i].source == PACKET)
			test.step.kind = cells[i].test;
	return test;
}

/* Let the test also pass if the first `bits` of the registers are those of `value`. */
static void add_prefix(struct rule *rule, struct test *test, const struct cell *cells,
		       const uint8_t *value, size_t bits)
{
	struct pattern pattern = { 0 };

	for (size_t i = 0; 8 * i < bits; i++) {
		uint8_t compared = bits - 8 * i < 8 ? 0xff00 >> bits % 8 : 0xff;
		const struct cell *cell = &cells[i];

		if (cell->source == CONSTANT) {
			if ((cell->constant ^ value[i]) & compared)
				return;
		} else if (cell->source == PACKET && cell->test == test->step.kind &&
			   !pattern.mask.bytes[cell->place]) {
			if (value[i] & compared & ~cell->mask)
				return;
			pattern.value.bytes[cell->place] = value[i];
			pattern.mask.bytes[cell->place] = cell->mask & compared;
		} else if (cell->source == ADDRESS_TYPE && test->step.kind == TEST_FIELDS &&
			   compared == 0xff && value[i] == RTN_LOCAL) {
			pattern.value.is_to_local = pattern.mask.is_to_local = 1;
		} else {
			test->is_exact = false;
		}
	}
	ruleset_add_pattern(rule->writer.ruleset, &pattern);
	test->step.count++;
}

static wide number_of(const uint8_t *bytes, size_t size)
{
	wide number = 0;

	for (size_t i = 0; i < size; i++)
		number = number << 8 | bytes[i];
	return number;
}

static wide low_bits(size_t count)
{
	return count < 8 * sizeof(wide) ? ((wide)1 << count) - 1 : ~(wide)0;
}

/* Let it also pass if they are from `low` to `high`, which is a series of prefixes. */
static void add_range(struct rule *rule, struct test *test, const struct cell *cells, size_t size,
		      wide low, wide high)
{
	bool is_known = size <= sizeof(wide);
	uint8_t value[sizeof(wide)];

	for (size_t i = 0; i < size; i++)
		is_known &= cells[i].source != UNKNOWN;
	if (!is_known) {
		test->is_exact = false;
		return add_prefix(rule, test, cells, NULL, 0);
	}
	while (low <= high) {
		size_t open = 0;

		while (open < 8 * size && !(low & low_bits(open + 1)) &&
		       (low | low_bits(open + 1)) <= high)
			open++;
		for (size_t i = 0; i < size; i++)
			value[i] = low >> 8 * (size - 1 - i);
		add_prefix(rule, test, cells, value, 8 * size - open);
		if ((low | low_bits(open)) == high)
			break;
		low = (low | low_bits(open)) + 1;
	}
}

/* The patterns of an inexact test match too much, so they say nothing of what fails it. */
static void end_test(struct rule *rule, struct test *test, bool is_negated)
{
	test->step.is_negated = is_negated;
	if (test->is_exact || !is_negated)
		write_step(&rule->writer, test->step);
	if (!test->is_exact)
		write_plain(&rule->writer, TEST_OTHER);
}

static void run_cmp(struct rule *rule, struct attributes data)
{
	const struct cell *cells = register_at(rule, data, NFTA_CMP_SREG);
	struct attributes value = find_value(data, NFTA_CMP_DATA);
	struct test test = begin_test(rule, cells, value.size);
	uint32_t op = find_be32(data, NFTA_CMP_OP);
	wide number = number_of(value.start, value.size);

	if (op == NFT_CMP_EQ || op == NFT_CMP_NEQ)
		add_prefix(rule, &test, cells, value.start, 8 * value.size);
	else if (op == NFT_CMP_LTE || op == NFT_CMP_GT)
		add_range(rule, &test, cells, value.size, 0, number);
	else
		add_range(rule, &test, cells, value.size, number, low_bits(8 * value.size));
	end_test(rule, &test, op == NFT_CMP_NEQ || op == NFT_CMP_GT || op == NFT_CMP_LT);
	rule->is_tcp |= op == NFT_CMP_EQ && value.size == 1 && number == IPPROTO_TCP &&
			cells->source == PACKET && cells->test == TEST_FIELDS &&
			cells->place == FIELD(protocol) && cells->mask == 0xff;
}

static void run_range(struct rule *rule, struct attributes data)
{
	const struct cell *cells = register_at(rule, data, NFTA_RANGE_SREG);
	struct attributes low = find_value(data, NFTA_RANGE_FROM_DATA);
	struct attributes high = find_value(data, NFTA_RANGE_TO_DATA);
	struct test test = begin_test(rule, cells, low.size);

	add_range(rule, &test, cells, low.size, number_of(low.start, low.size),
		  number_of(high.start, high.size));
	end_test(rule, &test, find_be32(data, NFTA_RANGE_OP) == NFT_RANGE_NEQ);
}

/* ---- Verdicts, sets and maps */

static void write_verdict(struct rule *rule, struct attributes verdict)
{
	int code = find_be32(verdict, NFTA_VERDICT_CODE), chain;

	if (code == NFT_JUMP || code == NFT_GOTO) {
		struct nft_name name =
			name_in_table(rule, attribute_find(verdict, NFTA_VERDICT_CHAIN));

		chain = nft_chain_index(rule->reader, &name, rule->writer.family);
		if (chain < 0)
			return write_plain(&rule->writer, NOT_UNDERSTOOD);
		write_step(&rule->writer,
			   (struct step){ code == NFT_JUMP ? JUMP : GOTO, .first = chain });
	} else if (code == NF_ACCEPT || code == NFT_RETURN) {
		write_plain(&rule->writer, code == NF_ACCEPT ? ACCEPT : RETURN);
	} else if (code != NFT_CONTINUE) {
		write_plain(&rule->writer, code == NF_DROP ? ACT : NOT_UNDERSTOOD);
	}
}

static void run_immediate(struct rule *rule, struct attributes data)
{
	struct attributes value = find_value(data, NFTA_IMMEDIATE_DATA);

	if (find_be32(data, NFTA_IMMEDIATE_DREG) == NFT_REG_VERDICT)
		write_verdict(rule, find_nested(find_nested(data, NFTA_IMMEDIATE_DATA),
						NFTA_DATA_VERDICT));
	else
		load_constant(register_at(rule, data, NFTA_IMMEDIATE_DREG), value.start,
			      value.size);
}

static void add_element(struct rule *rule, struct test *test, const struct cell *cells,
			const struct set *set, size_t index)
{
	const struct element *element = &set->elements[index];
	size_t size = set->key_bytes;

	if (!(set->flags & NFT_SET_INTERVAL))
		add_prefix(rule, test, cells, element->key, 8 * size);
	else if (!element->ends_interval)
		add_range(rule, test, cells, size, number_of(element->key, size),
			  index + 1 < set->count ? number_of(element[1].key, size) - 1 :
						   low_bits(8 * size));
}

/* It becomes a rule for each element, which starts with the steps so far. */
static void write_verdict_map(struct rule *rule, const struct cell *cells, const struct set *set)
{
	const struct ruleset *ruleset = rule->writer.ruleset;
	size_t end = ruleset->chains[rule->writer.chain].step_count;

	for (size_t i = 0; i < set->count; i++) {
		struct test test = begin_test(rule, cells, set->key_bytes);

		if (set->elements[i].ends_interval)
			continue;
		add_element(rule, &test, cells, set, i);
		end_test(rule, &test, false);
		write_verdict(rule, set->elements[i].verdict);
		write_plain(&rule->writer, END_OF_RULE);
		for (size_t at = rule->first_step; at < end; at++)
			write_step(&rule->writer, ruleset->chains[rule->writer.chain].steps[at]);
	}
	write_plain(&rule->writer, TEST_OTHER);
}

static void run_lookup(struct rule *rule, struct attributes data)
{
	struct nft_name name = name_in_table(rule, attribute_find(data, NFTA_LOOKUP_SET));
	const struct cell *cells = register_at(rule, data, NFTA_LOOKUP_SREG);
	bool is_map = attribute_find(data, NFTA_LOOKUP_DREG);
	struct set set = nft_read_set(rule->reader, &name);

	if (set.acts)
		write_plain(&rule->writer, ACT);
	if (is_map && find_be32(data, NFTA_LOOKUP_DREG) == NFT_REG_VERDICT) {
		if (set.is_known)
			write_verdict_map(rule, cells, &set);
		else
			write_plain(&rule->writer, NOT_UNDERSTOOD);
	} else if (set.is_known) {
		struct test test = begin_test(rule, cells, set.key_bytes);

		for (size_t i = 0; i < set.count; i++)
			add_element(rule, &test, cells, &set, i);
		end_test(rule, &test, find_be32(data, NFTA_LOOKUP_FLAGS) & NFT_LOOKUP_F_INV);
	}
	if (is_map || !set.is_known)
		forget_registers(rule);
	set_free(&set);
}

/* ---- Acting */

static void run_nat(struct rule *rule, struct attributes data)
{
	const struct cell *low = register_at(rule, data, NFTA_NAT_REG_ADDR_MIN);
	const struct cell *high = register_at(rule, data, NFTA_NAT_REG_ADDR_MAX);
	bool is_source = find_be32(data, NFTA_NAT_TYPE) == NFT_NAT_SNAT;
	uint8_t lowest[16], highest[16];

	/* It changes only the port. */
	if (!attribute_find(data, NFTA_NAT_REG_ADDR_MIN))
		return write_plain(&rule->writer, ACT);
	for (size_t i = 0; i < sizeof(lowest); i++) {
		lowest[i] = low[i].source == CONSTANT ? low[i].constant : 0;
		highest[i] = high[i].source == CONSTANT ? high[i].constant : 0xff;
	}
	write_translation(&rule->writer, is_source ? TRANSLATE_SRC : TRANSLATE_DST, lowest,
			  highest);
}

/* All, unless it loads the state and the next expression keeps only some. */
static uint32_t states_of(const struct rule *rule, struct attributes data)
{
	struct attributes next = next_of_kind(rule, "bitwise");
	uint32_t states = UINT32_MAX;

	if (find_be32(data, NFTA_CT_KEY) == NFT_CT_STATE &&
	    find_be32(data, NFTA_CT_DREG) == find_be32(next, NFTA_BITWISE_DREG) &&
	    find_be32(data, NFTA_CT_DREG) == find_be32(next, NFTA_BITWISE_SREG))
		attribute_copy(
			attribute_find(find_nested(next, NFTA_BITWISE_MASK), NFTA_DATA_VALUE),
			&states, sizeof(states));
	return states;
}

static void run_ct(struct rule *rule, struct attributes data)
{
	write_plain(&rule->writer, test_of_states(states_of(rule, data)));
	if (attribute_find(data, NFTA_CT_DREG))
		load_unknown(rule, register_at(rule, data, NFTA_CT_DREG), NFT_REG_SIZE);
	else
		write_plain(&rule->writer, ACT);
}

static void run_exthdr(struct rule *rule, struct attributes data)
{
	if (find_be32(data, NFTA_EXTHDR_OP) == NFT_EXTHDR_OP_TCPOPT &&
	    attribute_find(data, NFTA_EXTHDR_SREG))
		write_byte_test(&rule->writer, FIELD(protocol), IPPROTO_TCP, 0xff, false);
	if (!attribute_find(data, NFTA_EXTHDR_DREG))
		write_plain(&rule->writer, ACT);
	forget_registers(rule);
}

/* Others, such as a conntrack helper, reach further than the packets that they are given. */
static void run_objref(struct rule *rule, struct attributes data)
{
	uint32_t type = find_be32(data, NFTA_OBJREF_IMM_TYPE);
	bool is_plain =
		type == NFT_OBJECT_COUNTER || type == NFT_OBJECT_QUOTA || type == NFT_OBJECT_LIMIT;

	write_plain(&rule->writer, is_plain ? ACT : NOT_UNDERSTOOD);
	write_plain(&rule->writer, TEST_OTHER);
}

/* A target's attributes have the same numbers as a match's. */
static struct extension decode_extension(struct attributes data)
{
	struct extension extension = { .revision = find_be32(data, NFTA_MATCH_REV),
				       .data = find_nested(data, NFTA_MATCH_INFO) };

	attribute_text(attribute_find(data, NFTA_MATCH_NAME), extension.name,
		       sizeof(extension.name));
	return extension;
}

static void run_match(struct rule *rule, struct attributes data)
{
	struct extension match = decode_extension(data);

	write_match(&rule->writer, &match);
}

static void run_target(struct rule *rule, struct attributes data)
{
	struct extension target = decode_extension(data);

	write_target(&rule->writer, &target);
}

static void run_other(struct rule *rule, const char *kind)
{
	bool is_stateful = IS_AMONG(kind, "flow_offload", "connlimit", "synproxy", "dynset");

	if (is_stateful)
		write_plain(&rule->writer, TEST_STATE);
	if (is_stateful || IS_AMONG(kind, "counter", "log", "limit", "quota", "last", "numgen",
				    "reject", "masq", "redir", "notrack", "dup", "queue"))
		write_plain(&rule->writer, ACT);
	else if (!IS_AMONG(kind, "rt", "byteorder", "hash", "xfrm"))
		write_plain(&rule->writer, NOT_UNDERSTOOD);
	forget_registers(rule);
}

static void run_expression(struct rule *rule, const char *kind, struct attributes data)
{
	static const struct {
		const char *kind;
		void (*run)(struct rule *rule, struct attributes data);
	} expressions[] = {
		{ "payload", run_payload }, { "meta", run_meta },
		{ "fib", run_fib },	    { "bitwise", run_bitwise },
		{ "cmp", run_cmp },	    { "range", run_range },
		{ "lookup", run_lookup },   { "immediate", run_immediate },
		{ "nat", run_nat },	    { "ct", run_ct },
		{ "exthdr", run_exthdr },   { "objref", run_objref },
		{ "match", run_match },	    { "target", run_target },
	};

	for (size_t i = 0; i < ARRAY_SIZE(expressions); i++)
		if (!strcmp(kind, expressions[i].kind))
			return expressions[i].run(rule, data);
	run_other(rule, kind);
}

/* iptables puts a counter before each verdict. */
static bool is_verdict_next(const struct rule *rule)
{
	struct attributes next = next_of_kind(rule, "immediate");

	return next.size && find_be32(next, NFTA_IMMEDIATE_DREG) == NFT_REG_VERDICT;
}

void nft_write_rule(struct nft_reader *reader, const struct chain_writer *writer,
		    struct attributes expressions)
{
	struct rule rule = { reader, *writer, .rest = expressions,
			     .first_step = writer->ruleset->chains[writer->chain].step_count };

	for (const struct nlattr *item; (item = attribute_next(&rule.rest));) {
		struct attributes expression = attribute_nested(item);
		char kind[16];

		attribute_text(attribute_find(expression, NFTA_EXPR_NAME), kind, sizeof(kind));
		if (strcmp(kind, "counter") || !is_verdict_next(&rule))
			run_expression(&rule, kind, find_nested(expression, NFTA_EXPR_DATA));
	}
	write_plain(&rule.writer, END_OF_RULE);
}
