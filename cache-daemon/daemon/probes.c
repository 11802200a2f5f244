#include "probes.h"

#include <errno.h>
#include <string.h>

#include "lib/messages.h"
#include "ports/reach.h"
#include "reports.h"
#include "watchdog.h"

static uint32_t ifindex_of(struct instance *instance, uint32_t number)
{
	for_each_port(port, &instance->ports)
		if (port->config.number == number)
			return port->ifindex;
	return 0;
}

/* The outcome is the one counter that the packet moved. `counts` is kept up to date. */
static json_t *probe(struct instance *instance, const struct port *port, const char *hex,
		     uint64_t counts[HP_OUTCOMES])
{
	struct offloaded_port *offloaded = offload_find(&instance->offload, port);
	uint8_t packet[HP_RUN_MAX_BYTES + HP_RUN_GROWTH];
	int parsed = hp_from_hex(hex, packet, HP_RUN_MAX_BYTES), verdict;
	uint64_t before[HP_OUTCOMES];
	char out[2 * sizeof(packet) + 1] = "";
	uint32_t size = parsed, outcome = 0, egress = 0;
	json_t *result, *flow;

	if (parsed < 0)
		return NULL;
	flow = flows_explain(instance->flows, packet, size);
	verdict = hp_run(hp_copy_fd(port->probe), packet, &size, sizeof(packet));
	if (verdict < 0) {
		json_decref(flow);
		return NULL;
	}
	memcpy(before, counts, sizeof(before));
	hp_copy_outcomes(port->probe, counts);
	while (outcome < HP_OUTCOMES - 1 &&
	       (counts[outcome] == before[outcome] || outcome == HP_PROBED_PORT))
		outcome++;
	if (verdict == XDP_TX || verdict == XDP_REDIRECT)
		egress = verdict == XDP_TX ? port->ifindex :
					     ifindex_of(instance, counts[HP_PROBED_PORT] -
									  before[HP_PROBED_PORT]);
	hp_to_hex(packet, size, out);

	result = hp_outcome_describe(instance->program->manifest, outcome);
	json_object_set_new(result, "port", report_link_name(instance->mirror, egress));
	json_object_set_new(result, "packet", json_string(out));
	json_object_set_new(result, "flow", flow);
	if (offloaded)
		json_object_set_new(result, "card", json_string(offload_judge_probe(offloaded)));
	return result;
}

json_t *probes_run(struct instance *instance, const char *interface, json_t *packets)
{
	struct port *port = ports_find(&instance->ports, if_nametoindex(interface));
	uint64_t counts[HP_OUTCOMES];
	json_t *results, *packet;
	size_t i;

	if (!port) {
		hp_fail(ENODEV, "%s is not one of Hairpin's ports", interface);
		return NULL;
	}
	if (!port->probe) {
		struct hp_port_config config = { .ifindex = port->ifindex,
						 .number = port->config.number,
						 .is_sole_ingress = true,
						 .is_probe = true,
						 .has_cpu_port = port->config.has_cpu_port,
						 .cpu_port = port->config.cpu_port };

		port->probe = MAY_WAIT(hp_copy_load(instance->program, &config, NULL));
		if (!port->probe)
			return NULL;
	}
	limits_write(port->probe, &port->limits);
	hp_copy_outcomes(port->probe, counts);
	results = json_array();
	json_array_foreach(packets, i, packet) {
		watchdog_feed();
		if (json_array_append_new(
			    results, probe(instance, port, json_string_value(packet), counts))) {
			json_decref(results);
			return NULL;
		}
	}
	return json_pack("{s:o}", "results", results);
}
