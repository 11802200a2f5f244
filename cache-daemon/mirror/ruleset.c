#include "ruleset.h"

#include <linux/netfilter.h>
#include <linux/netfilter/nf_conntrack_common.h>
#include <stdlib.h>
#include <string.h>

#include "lib/dict.h"

#define MAX_PATTERNS (1 << 16)

bool is_forwarding_hook(unsigned int hook)
{
	return hook == NF_INET_PRE_ROUTING || hook == NF_INET_FORWARD ||
	       hook == NF_INET_POST_ROUTING;
}

struct chain_writer ruleset_add_chain(struct ruleset *ruleset, const struct chain *chain)
{
	ruleset->chains = hp_grow(ruleset->chains, &ruleset->chain_room, ruleset->chain_count + 1,
				  sizeof(*chain));
	ruleset->chains[ruleset->chain_count] = *chain;
	return (struct chain_writer){ ruleset, ruleset->chain_count++, chain->family };
}

uint32_t ruleset_add_pattern(struct ruleset *ruleset, const struct pattern *pattern)
{
	struct pattern *added;

	ruleset->patterns = hp_grow(ruleset->patterns, &ruleset->pattern_room,
				    ruleset->pattern_count + 1, sizeof(*pattern));
	added = &ruleset->patterns[ruleset->pattern_count];
	*added = *pattern;
	for (size_t i = 0; i < ARRAY_SIZE(added->mask.words); i++)
		added->value.words[i] &= added->mask.words[i];
	return ruleset->pattern_count++;
}

uint64_t ruleset_digest(const struct ruleset *ruleset)
{
	uint64_t digest = hp_hash_bytes(0, ruleset->patterns,
					ruleset->pattern_count * sizeof(struct pattern));

	for (size_t i = 0; i < ruleset->chain_count; i++) {
		const struct chain *chain = &ruleset->chains[i];
		uint8_t traits[] = { chain->family, chain->is_nat, chain->drops, chain->hook };

		digest = hp_hash_bytes(digest, traits, sizeof(traits));
		digest = hp_hash_bytes(digest, chain->cause, strlen(chain->cause));
		digest = hp_hash_bytes(digest, chain->steps,
				       chain->step_count * sizeof(struct step));
	}
	return digest;
}

void ruleset_clear(struct ruleset *ruleset)
{
	for (size_t i = 0; i < ruleset->chain_count; i++)
		free(ruleset->chains[i].steps);
	free(ruleset->chains);
	free(ruleset->patterns);
	*ruleset = (struct ruleset){ 0 };
}

void write_step(const struct chain_writer *writer, struct step step)
{
	struct chain *chain = &writer->ruleset->chains[writer->chain];

	chain->steps =
		hp_grow(chain->steps, &chain->step_room, chain->step_count + 1, sizeof(step));
	chain->steps[chain->step_count++] = step;
}

enum step_kind test_of_states(uint32_t states)
{
	uint32_t never_errors = NF_CT_STATE_BIT(IP_CT_NEW) | NF_CT_STATE_BIT(IP_CT_ESTABLISHED);

	return states & ~never_errors ? TEST_RELATION : TEST_STATE;
}

void write_plain(const struct chain_writer *writer, enum step_kind kind)
{
	write_step(writer, (struct step){ .kind = kind });
}

bool write_end_if_full(const struct chain_writer *writer)
{
	if (writer->ruleset->pattern_count < MAX_PATTERNS)
		return false;
	write_plain(writer, NOT_UNDERSTOOD);
	write_plain(writer, END_OF_RULE);
	return true;
}

void write_test(const struct chain_writer *writer, enum step_kind kind,
		const struct pattern *pattern, bool is_negated)
{
	write_step(writer, (struct step){ kind, is_negated,
					  ruleset_add_pattern(writer->ruleset, pattern), 1 });
}

void write_byte_test(const struct chain_writer *writer, size_t offset, uint8_t value, uint8_t mask,
		     bool is_negated)
{
	struct pattern pattern = { 0 };

	pattern.value.bytes[offset] = value;
	pattern.mask.bytes[offset] = mask;
	write_test(writer, TEST_FIELDS, &pattern, is_negated);
}

void write_translation(const struct chain_writer *writer, enum step_kind kind,
		       const uint8_t *lowest, const uint8_t *highest)
{
	struct pattern common = { 0 };

	for (unsigned int bit = 0; bit < 8 * address_size(writer->family); bit++) {
		if ((lowest[bit / 8] ^ highest[bit / 8]) & 0x80 >> bit % 8)
			break;
		common.mask.src[bit / 8] |= 0x80 >> bit % 8;
	}
	memcpy(common.value.src, lowest, address_size(writer->family));
	write_test(writer, kind, &common, false);
}
