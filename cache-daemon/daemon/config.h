/* What the operator asked for. `hairpin up` writes it as JSON, with the compiled program in it. */
#pragma once

#include "mirror/config.h"
#include "ports/config.h"

/* Of the earlier program's state. */
enum keep { KEEP_WHAT_FITS, KEEP_ALL, KEEP_NOTHING, KEEP_COUNT };

struct config {
	json_t *json; /* owns the strings */
	const char *manifest;
	uint8_t *elf;
	size_t elf_size;
	uint8_t *card_elf; /* NULL if no port has a card, or if `card_refusal` says why not */
	size_t card_elf_size;
	const char *card_refusal;
	int card_messages; /* a second */

	enum keep keep;
	json_t *batch; /* the parameters of a commit to make before the first packet, or NULL */

	struct ports_config ports;
	struct mirror_config mirror;
	bool takes_established;
	int watchdog; /* milliseconds */
};

/* Free the configuration whether or not this succeeds. */
int config_parse(struct config *config, json_t *json);
void config_free(struct config *config);
