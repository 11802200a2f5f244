#include "config.h"

#include <arpa/inet.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "card/channel.h"
#include "lib/multicast.h"

static int index_of(const char *name, const char *const *names, int first, int end)
{
	for (int i = first; name && i < end; i++)
		if (!strcmp(name, names[i]))
			return i;
	return -1;
}

static int parse_ports(struct ports_config *config, json_t *names)
{
	json_t *name;
	size_t i;

	config->port_count = json_array_size(names);
	/* A controller may start a switch before there is anything to connect. */
	if ((!config->port_count && !config->numbers) || config->port_count > HP_MAX_PORTS)
		return hp_fail(EINVAL, "give from 1 to %d interfaces", HP_MAX_PORTS);
	json_array_foreach(names, i, name)
		if (!(config->ports[i] = json_string_value(name)))
			return hp_fail(EINVAL, "an interface's name must be text");
	return 0;
}

static int parse_cpu_port(struct ports_config *config, json_t *json)
{
	const json_int_t highest = HP_GROUP_PORTS - 2; /* the last is v1model's port for drops */
	json_int_t wanted = json_integer_value(json);
	json_t *number;
	size_t i;

	if (!json || json_is_null(json))
		return 0;
	if (!config->numbers)
		return hp_fail(
			EINVAL,
			"only a v1model program has a CPU port; this program's ports are ifindexes");
	if (!json_is_integer(json) || wanted < 0 || wanted > highest)
		return hp_fail(EINVAL, "the CPU port must be a number from 0 to %lld", highest);
	json_array_foreach(config->numbers, i, number)
		if (i < config->port_count && json_integer_value(number) == wanted)
			return hp_fail(EINVAL, "port %lld cannot be both the CPU port and %s",
				       wanted, config->ports[i]);
	config->has_cpu_port = true;
	config->cpu_port = wanted;
	return 0;
}

static int parse_waivers(struct mirror_config *config, json_t *names)
{
	json_t *name;
	size_t i;

	json_array_foreach(names, i, name) {
		int reason =
			index_of(json_string_value(name), reason_names, FIRST_GATE, REASON_COUNT);

		if (reason < 0)
			return hp_fail(EINVAL, "there is no gate %s",
				       json_string_value(name) ?: "");
		config->waived[reason] = true;
	}
	return 0;
}

static int parse_bypass(struct bypass *bypass, json_t *json)
{
	struct address *address = &bypass->prefix.address;
	int length, is_source;
	const char *text;

	if (json_unpack(json, "{s:s, s:i, s:b}", "address", &text, "length", &length, "source",
			&is_source))
		return hp_fail(EINVAL, "a bypass needs an address, a length and a side");
	address->family = strchr(text, ':') ? IPV6 : IPV4;
	if (inet_pton(socket_family(address->family), text, address->bytes) != 1 || length < 0 ||
	    length > 8 * (int)address_size(address->family))
		return hp_fail(EINVAL, "%s/%d is not a prefix", text, length);
	bypass->prefix.length = length;
	bypass->is_source = is_source;
	return 0;
}

static int parse_object(const char *hex, uint8_t **elf, size_t *size)
{
	*size = strlen(hex) / 2;
	*elf = hp_alloc(*size, 1);
	return hp_from_hex(hex, *elf, *size) < 0 ? -EINVAL : 0;
}

static int parse_card(struct config *config, json_t *json)
{
	const char *elf = NULL;

	if (!json)
		return 0;
	if (json_unpack(json, "{s?s, s?s, s:i}", "object", &elf, "refusal", &config->card_refusal,
			"messages", &config->card_messages) ||
	    config->card_messages < HP_LEAST_BUDGET)
		return hp_fail(EINVAL, "a card needs a budget of at least %d messages a second",
			       HP_LEAST_BUDGET);
	return elf ? parse_object(elf, &config->card_elf, &config->card_elf_size) : 0;
}

static int parse_state(struct config *config, json_t *json)
{
	static const char *const names[] = {
		[KEEP_WHAT_FITS] = "what_fits",
		[KEEP_ALL] = "all",
		[KEEP_NOTHING] = "nothing",
	};
	int keep = index_of(json_string_value(json_object_get(json, "keep")), names, 0, KEEP_COUNT);

	if (keep < 0)
		return hp_fail(EINVAL, "malformed configuration: it must say what to keep");
	config->keep = keep;
	config->batch = json_object_get(json, "batch");
	return 0;
}

int config_parse(struct config *config, json_t *json)
{
	json_t *ports, *waivers, *bypasses;
	const char *elf, *mode;
	json_error_t error;
	int result;

	*config = (struct config){ .json = json_incref(json) };
	if (json_unpack_ex(json, &error, 0, "{s:s, s:s, s:o, s:s, s:o, s:o, s:i, s:i, s:i}",
			   "object", &elf, "manifest", &config->manifest, "ports", &ports, "mode",
			   &mode, "waive", &waivers, "bypass", &bypasses, "watchdog_ms",
			   &config->watchdog, "survey_ms", &config->mirror.survey_interval,
			   "event_buffer", &config->mirror.event_buffer))
		return hp_fail(EINVAL, "malformed configuration: %s", error.text);
	if (config->watchdog <= 0 || config->mirror.survey_interval <= 0)
		return hp_fail(EINVAL, "malformed configuration: times must be positive");

	result = index_of(mode, mode_names, 0, MODE_COUNT);
	if (result < 0)
		return hp_fail(EINVAL, "there is no mode %s", mode);
	config->ports.mode = result;
	config->ports.numbers = json_object_get(json, "numbers");
	config->takes_established = json_is_true(json_object_get(json, "established"));
	config->ports.trusted = json_object_get(json, "trust");

	if (parse_object(elf, &config->elf, &config->elf_size) ||
	    parse_card(config, json_object_get(json, "card")) || parse_state(config, json))
		return -EINVAL;

	config->mirror.bypass_count = json_array_size(bypasses);
	config->mirror.bypasses =
		hp_alloc(config->mirror.bypass_count, sizeof(*config->mirror.bypasses));
	for (size_t i = 0; i < config->mirror.bypass_count; i++)
		if (parse_bypass(&config->mirror.bypasses[i], json_array_get(bypasses, i)))
			return -EINVAL;
	if (parse_ports(&config->ports, ports) ||
	    parse_cpu_port(&config->ports, json_object_get(json, "cpu_port")))
		return -EINVAL;
	return parse_waivers(&config->mirror, waivers);
}

void config_free(struct config *config)
{
	json_decref(config->json);
	free(config->elf);
	free(config->card_elf);
	free(config->mirror.bypasses);
}
