/* Runs packets through a port's program without sending them, for `hairpin explain`. */
#pragma once

#include "instance.h"

/* The packets are in hex. NULL on failure. */
json_t *probes_run(struct instance *instance, const char *interface, json_t *packets);
