/*
 * Requests about a program's own tables, counters and registers, for the daemon and for tests.
 *
 * Entries are as the manifest has them, and registers' values are little-endian.
 */
#pragma once

#include "program.h"

/* The reply to "entries", "write", "counter", "register" or "reports"; NULL on failure. */
json_t *hp_state_request(struct hp_program *program, json_t *request);

/* The same in text. The reply lasts until this thread's next request. */
const char *hp_state_request_text(struct hp_program *program, const char *request);
