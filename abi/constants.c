/*
 * Prints hairpin_abi/__init__.py: the constants that C and Python share, as plain Python.
 *
 * So C has the only copy of each, and the compiler can use them without loading a library.
 */
#include <ctype.h>
#include <stdio.h>

#include "headers.h"

#define NUMBER_AS(name, value) printf("%s: int = %lld\n", #name, (long long)(value))
#define NUMBER(name) printf("%s: int = %lld\n", #name, (long long)(name))

static void print_enum(const char *name, const char *const *members, size_t count)
{
	printf("\n\nclass %s(StrEnum):\n", name);
	for (size_t i = 0; i < count; i++) {
		printf("    ");
		for (const char *letter = members[i]; *letter; letter++)
			putchar(toupper(*letter));
		printf(" = \"%s\"\n", members[i]);
	}
}

static void print_tables(void)
{
	NUMBER(HP_MANIFEST_VERSION);
	NUMBER(HP_MAX_KEY_BITS);
	NUMBER(HP_MAX_DATA_BYTES);
	NUMBER(HP_MAX_VALUE_BITS);
	NUMBER(HP_MAX_PRIORITY);
	NUMBER(HP_GROUP_PORTS);
	NUMBER(HP_MAX_EVENT_WORDS);
	NUMBER(HP_VARBIT_LENGTH_BITS);
	NUMBER(HP_CRC_SLICES);
	NUMBER_AS(HP_METER_BYTES, sizeof(struct hp_meter));
	NUMBER(HP_TABLE_HEADER_BYTES);
	NUMBER(HP_TRIE_CHILD);
	NUMBER(HP_TRIE_STRIDE);
	NUMBER(HP_CACHE_MOST_BLOCK_BITS);
	NUMBER_AS(HP_CACHE_BYTES, sizeof(struct hp_trie_cache));
	NUMBER(HP_HASH_SEED_WORDS);
	NUMBER_AS(HP_TREE_NODE_BYTES, sizeof(struct hp_tree_node));
	NUMBER(HP_CLASSIFIER_MOST_STEPS);
	NUMBER(HP_CLASSIFIER_RETRY_STEPS);
	NUMBER_AS(HP_CLASSIFIER_HEADER_BYTES, sizeof(struct hp_classifier_header));
	NUMBER_AS(HP_CLASSIFIER_ROW_BYTES, sizeof(struct hp_classifier_row));
	NUMBER_AS(HP_TUPLE_BYTES, sizeof(struct hp_tuple));
	NUMBER_AS(HP_COUNTS_BYTES, sizeof(struct hp_counts));
	puts("HP_MEMBER_ACTION: str = \"" HP_MEMBER_ACTION "\"");
	puts("HP_GROUP_ACTION: str = \"" HP_GROUP_ACTION "\"");
}

#define PRINT_ROLE(name, member, key, action) \
	printf("    \"%s\": (\"%s\", \"%s\"),\n", #name, key, #action);

static void print_roles(void)
{
	NUMBER_AS(NEXT_HOP_COUNT, MAX_HOPS);
	puts("TABLE_ROLES: dict[str, tuple[str, str]] = {");
	TABLE_ROLES(PRINT_ROLE)
	puts("}");
}

static void print_outcomes(void)
{
	NUMBER(HP_REPLICATE);
	NUMBER(HP_OUTCOME_FIB);
	NUMBER(HP_OUTCOME_STACK);
	NUMBER(HP_REASONS);
	puts("VERDICT_NAMES: dict[int, str] = {");
	for (size_t i = 0; i < ARRAY_SIZE(verdict_names); i++)
		if (verdict_names[i])
			printf("    %zu: \"%s\",\n", i, verdict_names[i]);
	puts("}");
	puts("DAEMON_REASONS: tuple[str, ...] = (");
	for (enum reason reason = NO_REASON + 1; reason < REASON_COUNT; reason++)
		printf("    \"%s\",\n", reason_names[reason]);
	puts(")");
}

#define INTRINSIC(name) printf("    \"%s\": %zu,\n", #name, offsetof(struct hp_intrinsics, name))

static void print_replication(void)
{
	NUMBER(HP_PATH_NORMAL);
	NUMBER(HP_PATH_INGRESS_CLONE);
	NUMBER(HP_PATH_EGRESS_CLONE);
	NUMBER(HP_FATE_DROP);
	NUMBER(HP_FATE_UNICAST);
	NUMBER(HP_FATE_MULTICAST);
	NUMBER(HP_FATE_RESUBMIT);
	NUMBER(HP_FATE_SEND);
	NUMBER(HP_FATE_RECIRCULATE);
	NUMBER(HP_GROUP_BITS);
	NUMBER(HP_PORT_BITS);
	NUMBER(HP_NTH_BITS);
	NUMBER(HP_SESSION_BITS);
	NUMBER(HP_NO_PORT);
	NUMBER(HP_PASS_CLONED);
	NUMBER(HP_PASS_RESUBMITTED);
	NUMBER(HP_PASS_RECIRCULATED);
	NUMBER(HP_MAX_GENERATIONS);
	NUMBER(HP_MAX_PASSES);
	NUMBER(HP_TEST_OUTPUT_BYTES);
	NUMBER_AS(HP_INTRINSICS_BYTES, sizeof(struct hp_intrinsics));
	puts("INTRINSIC_OFFSETS: dict[str, int] = {");
	INTRINSIC(path);
	INTRINSIC(port);
	INTRINSIC(replica_id);
	INTRINSIC(payload);
	INTRINSIC(max_length);
	INTRINSIC(fate);
	INTRINSIC(group);
	INTRINSIC(clone_path);
	INTRINSIC(clone_group);
	INTRINSIC(clone_port);
	INTRINSIC(clone_max_length);
	puts("}");
}

static void print_test_runs(void)
{
	NUMBER(HP_TEST_PREFIX_BYTES);
	NUMBER(HP_RUN_MAX_BYTES);
	NUMBER(HP_RUN_GROWTH);
}

static void print_lengths(void)
{
	NUMBER(HP_LONGEST_FRAME);
	NUMBER(HP_LONGEST_PACKET_OUT);
}

static void print_card(void)
{
	NUMBER(HP_ASK_HOST);
	NUMBER(HP_CARD_COUNT_BYTES);
	NUMBER(HP_CARD_MISS);
	NUMBER(HP_CARD_MOST_FUSED);
	NUMBER(HP_CARD_SMALL_CHANGE);
	NUMBER(HP_CARD_STRIDE);
	NUMBER(HP_CARD_TAG_SHIFT);
	NUMBER(HP_KEY_OFFSET);
	NUMBER(HP_LEAST_BUDGET);
	NUMBER(HP_SAMPLE_OF_PACKET);
	NUMBER_AS(HP_CARD_COVERS_BYTES, HP_CARD_COVERS * sizeof(struct hp_card_cover));
}

static void print_study(void)
{
	NUMBER(HP_ELIGIBLE);
	NUMBER(HP_STUDY_MAX_CARDS);
	NUMBER(HP_UNROUTED);
}

static void print_lab(void)
{
	NUMBER(DRIVER_MAX_FLOWS);
	NUMBER(DRIVER_NO_ANSWER);
	NUMBER(DRIVER_IPV6_NETWORK);
	NUMBER(TESTER_HEAD_BYTES);
	NUMBER(TESTER_MAX_HEADS);
	NUMBER(TESTER_STEPS);
	NUMBER(WAIT_SPIN);
	NUMBER(WAIT_POLL);
	NUMBER(WAIT_BUSY_POLL);
	NUMBER(XDP_FLAGS_DRV_MODE);
	NUMBER(XDP_FLAGS_HW_MODE);
}

int main(void)
{
	puts("\"\"\"What C and Python share. The build writes this with abi/constants.c.\"\"\"\n");
	puts("from enum import StrEnum\n");
	NUMBER(PROTOCOL_VERSION);
	print_tables();
	print_roles();
	print_outcomes();
	print_replication();
	print_test_runs();
	print_lengths();
	print_card();
	print_study();
	print_lab();
	print_enum("EventKind", hp_event_names, HP_EVENT_FRAME);
	print_enum("Mode", mode_names, MODE_COUNT);
	print_enum("Gate", reason_names + FIRST_GATE, REASON_COUNT - FIRST_GATE);
	return fflush(stdout);
}
