/*
 * The CRCs whose parameters can be set. bpf/crc.h has the packets' side.
 *
 * The parameters are the one element of an array, so they are staged, stored and carried over as a
 * register is. The tables that packets read are derived from them.
 */
#pragma once

#include "program.h"

/* The index among the schema's arrays of the CRC with this name, or a negative errno. */
int hp_crc_find(const struct hp_schema *schema, json_t *name);

/* Make an array's element from the change set_crc. */
int hp_crc_read(const struct hp_array_schema *crc, json_t *change, struct hp_value *element);

/* Make packets use the parameters that are now in the array. */
void hp_crc_derive(struct hp_program *program, size_t array);

/* The same for all such arrays. It also fills the tables of the fixed crc16 and crc32. */
void hp_crcs_derive(struct hp_program *program);

/* The result of the method crcs. */
json_t *hp_crcs_describe(const struct hp_program *program);
