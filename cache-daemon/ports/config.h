/* Which interfaces the operator named, and how the program is to be attached to them. */
#pragma once

#include <jansson.h>
#include <layout.h>

enum mode { MODE_AUTO, MODE_OFFLOAD, MODE_NATIVE, MODE_GENERIC, MODE_COUNT };

static const char *const mode_names[MODE_COUNT] = { "auto", "offload", "native", "generic" };

struct ports_config {
	const char *ports[HP_MAX_PORTS];
	size_t port_count;
	json_t *numbers; /* of the ports, unless the program knows them by their ifindex */
	json_t *trusted; /* the names of the ports that are used even if they seem unfit */
	enum mode mode;
	bool has_cpu_port;
	uint32_t cpu_port;
	uint32_t snap_length; /* of a capture that goes on from the earlier program, or 0 */
};
