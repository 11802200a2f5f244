/* What an instance says of itself, as JSON. docs/commands.md describes the members. */
#pragma once

#include "instance.h"

json_t *report_status(struct instance *instance);
json_t *report_stats(struct instance *instance);

/* Run packets, given in hex, through a port's program without sending them. NULL on failure. */
json_t *report_probes(struct instance *instance, const char *interface, json_t *packets);
