/*
 * The tables of a program that p4c-ebpf has compiled: the kernel's own maps, of C structures.
 *
 * The manifest's "kernel" says where each field lies. The table itself is then only a copy in
 * our own memory, which answers questions about its entries.
 */
#pragma once

#include <jansson.h>

#include "base.h"

struct hp_p4c_maps {
	json_t *layout; /* NULL for a table of Hairpin's own compiler */
	int entries, default_action;
};

/* With no key it is the default; with no data, the entry is removed. */
int hp_p4c_write(const struct hp_p4c_maps *maps, const uint8_t *key, unsigned int length,
		 unsigned int action, const uint8_t *data);
