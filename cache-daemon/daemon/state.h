/* Requests about a program's own tables, counters and registers. Entries are as the manifest has
 * them. */
#pragma once

#include "instance.h"

/* Each returns NULL on failure. */
json_t *state_entries(struct instance *instance, json_t *request);

/* On return, no card that is on holds what the table held before. */
json_t *state_write(struct instance *instance, json_t *request);

/* The sum of both tiers. */
json_t *state_counter(struct instance *instance, json_t *request);

/* Values are little-endian. */
json_t *state_register(struct instance *instance, json_t *request);
