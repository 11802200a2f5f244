#include "instance.h"

#include <errno.h>
#include <stdlib.h>

static int check_bypasses(const struct instance *instance)
{
	const struct roles *roles = &instance->mirror->roles;

	for (size_t i = 0; i < instance->config.bypass_count; i++) {
		const struct bypass *bypass = &instance->config.bypasses[i];
		enum family family = bypass->prefix.address.family;

		if (bypass->is_source && roles->routes[family].table &&
		    !roles->sources[family].table)
			return hp_fail(EINVAL,
				       "to bypass by source, the program needs a table with "
				       "@linux(\"sources%d\")",
				       family == IPV4 ? 4 : 6);
	}
	return 0;
}

struct instance *instance_start(json_t *configuration, struct instance *old)
{
	struct instance *instance = hp_alloc(1, sizeof(*instance));
	struct config *config = &instance->config;

	if (config_parse(config, configuration))
		goto fail;
	/* Nobody reads its events while the new program loads. */
	if (old)
		mirror_pause(old->mirror, BOTH);
	instance->program = hp_program_open(config->elf, config->elf_size, config->manifest);
	if (!instance->program || ports_open(&instance->ports, config, instance->program))
		goto fail;
	instance->mirror = mirror_create(config, instance->program, &instance->ports);
	if (!instance->mirror || check_bypasses(instance))
		goto fail;
	if (ports_attach(&instance->ports, old ? &old->ports : NULL))
		goto fail;
	return instance;
fail:
	instance_stop(instance);
	return NULL;
}

void instance_stop(struct instance *instance)
{
	if (!instance)
		return;
	ports_close(&instance->ports);
	mirror_destroy(instance->mirror);
	hp_program_close(instance->program);
	config_free(&instance->config);
	free(instance);
}

bool instance_has_ports(struct instance *instance)
{
	if (instance->mirror->needs_restart)
		return true;
	for_each_port(port, &instance->ports)
		if (link_find(instance->mirror, port->ifindex))
			return true;
	return false;
}
