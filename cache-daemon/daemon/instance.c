#include "instance.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "lib/events.h"
#include "lib/state.h"
#include "ports/attach.h"

static int check_bypasses(const struct instance *instance)
{
	const struct roles *roles = &instance->mirror->roles;

	for (size_t i = 0; i < instance->config.mirror.bypass_count; i++) {
		const struct bypass *bypass = &instance->config.mirror.bypasses[i];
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

/* Without losing the reason for which their successor failed. */
static void restore_cards(struct instance *old)
{
	char *reason = strdup(hp_error());

	offload_start(&old->offload, &old->config, old->program, &old->ports);
	hp_fail(EINVAL, "%s", reason ?: "");
	free(reason);
}

static uint64_t count_on_cards(void *offload, size_t counter, uint32_t index)
{
	return offload_count(offload, counter, index);
}

static int adopt_state(struct instance *instance, const char *store)
{
	enum keep keep = instance->config.keep;

	instance->not_kept =
		keep == KEEP_NOTHING ? json_array() : hp_state_adopt(instance->program, store);
	if (!instance->not_kept)
		return -EINVAL;
	if (keep == KEEP_ALL && json_array_size(instance->not_kept))
		return hp_fail(EINVAL, "the state cannot be kept: %s",
			       json_string_value(json_array_get(instance->not_kept, 0)));
	return 0;
}

static int commit_first_batch(struct instance *instance)
{
	json_t *reply;

	if (!instance->config.batch)
		return 0;
	reply = hp_state_request_whole(instance->program, "commit", instance->config.batch);
	json_decref(reply);
	/* It may be far larger than the program. */
	json_object_clear(instance->config.batch);
	return reply ? 0 : -EINVAL;
}

struct instance *instance_start(json_t *configuration, struct instance *old,
				const struct files *files, struct journal *journal)
{
	struct instance *instance = hp_alloc(1, sizeof(*instance));
	struct config *config = &instance->config;
	bool had_cards = false;

	if (config_parse(config, configuration))
		goto fail;
	/* Nobody reads its events while the new program loads. */
	if (old)
		mirror_pause(old->mirror, BOTH);
	instance->program = hp_program_open(config->elf, config->elf_size, config->manifest);
	if (!instance->program)
		goto fail;
	/* Before its first packet, so that subscribers miss nothing. */
	if (old) {
		hp_events_listen(instance->program, hp_events_wanted(old->program));
		config->ports.snap_length = old->ports.snap_length;
	}
	instance->program->follows_linux = true;
	instance->program->count_on_cards = count_on_cards;
	instance->program->cards = &instance->offload;
	registers_open(&instance->registers, &instance->offload, instance->program);
	if (old && old->offload.count && config->keep != KEEP_NOTHING)
		registers_prepare(&old->registers, instance->program);
	if (adopt_state(instance, files->store) ||
	    ports_open(&instance->ports, &config->ports, instance->program, journal,
		       files->attachments) ||
	    commit_first_batch(instance))
		goto fail;
	instance->mirror = mirror_create(&config->mirror, instance->program, &instance->ports,
					 offload_cards(&instance->offload));
	if (!instance->mirror || check_bypasses(instance) || locals_read(instance->mirror))
		goto fail;
	if (flows_open(&instance->flows, instance->mirror,
		       (struct flow_cards){ &instance->offload, offload_has_used },
		       config->takes_established))
		goto fail;
	if (instance->mirror->roles.icmp_errors.table &&
	    !(instance->icmp_errors = icmp_errors_open(instance->mirror, files->icmp_rules)))
		goto fail;

	/* A card has no room for two programs' maps. The host tier bridges the gap. */
	had_cards = old && old->offload.count;
	if (had_cards) {
		registers_hand_over(&old->registers);
		offload_hand_over(&old->offload, old->program);
	}
	if (offload_start(&instance->offload, config, instance->program, &instance->ports) ||
	    ports_attach(&instance->ports, &config->ports))
		goto fail;
	if (hp_state_persist(instance->program, files->store))
		json_array_append_new(
			instance->not_kept,
			json_sprintf("no entry can be changed until the next hairpin up: %s",
				     hp_error()));
	return instance;
fail:
	instance_stop(instance);
	if (had_cards)
		restore_cards(old);
	/* That restores the features which only the new ports needed. */
	if (old)
		old->mirror->needs_survey = true;
	return NULL;
}

void instance_stop(struct instance *instance)
{
	if (!instance)
		return;
	offload_stop(&instance->offload);
	registers_close(&instance->registers);
	ports_close(&instance->ports);
	icmp_errors_close(instance->icmp_errors);
	flows_close(instance->flows);
	mirror_destroy(instance->mirror);
	hp_program_close(instance->program);
	json_decref(instance->not_kept);
	config_free(&instance->config);
	free(instance);
}

static bool is_behind(const struct instance *instance)
{
	return instance->mirror->behind || (instance->flows && instance->flows->is_behind);
}

/* While the mirror is behind, the cards stay off and keep their caches: most is still right. */
int instance_work(struct instance *instance)
{
	int pause = mirror_work(instance->mirror), card_pause;
	int flow_pause = flows_work(instance->flows);

	pause = MIN(pause, flow_pause);
	icmp_errors_work(instance->icmp_errors);
	if (is_behind(instance))
		return pause;
	card_pause = offload_work(&instance->offload);
	return MIN(pause, card_pause);
}

void instance_follow_tables(struct instance *instance)
{
	if (!is_behind(instance))
		offload_work(&instance->offload);
}

bool instance_has_ports(struct instance *instance)
{
	if (instance->mirror->needs_restart || !instance->ports.count)
		return true;
	for_each_port(port, &instance->ports)
		if (link_find(instance->mirror, port->ifindex))
			return true;
	return false;
}
