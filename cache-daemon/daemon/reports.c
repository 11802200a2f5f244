#include "reports.h"

#include <stdio.h>
#include <unistd.h>

#include "card/loader.h"
#include "lib/events.h"
#include "lib/messages.h"
#include "lib/outcomes.h"
#include "ports/reach.h"

static const char *const family_names[FAMILIES] = { "ipv4", "ipv6" };
static const char *const direction_names[DIRECTIONS] = { "in", "out" };

/* Linux's names are bytes, and JSON's strings must be UTF-8. */
static json_t *text(const char *bytes)
{
	return json_string(bytes) ?: json_string("(not UTF-8)");
}

static json_t *names_in(unsigned int set, const char *const names[2])
{
	json_t *array = json_array();

	for (int i = 0; i < 2; i++)
		if (set & ONLY(i))
			json_array_append_new(array, json_string(names[i]));
	return array;
}

json_t *report_link_name(const struct mirror *mirror, uint32_t ifindex)
{
	const struct link *link = link_find(mirror, ifindex);

	return link ? text(link->state.name) : json_null();
}

static json_t *describe_card(const struct offloaded_port *offloaded)
{
	const struct hp_card *card = offloaded->card;
	json_t *caches = json_array();

	for (size_t i = 0; i < card->table_count; i++) {
		const struct hp_cache *cache = &card->tables[i].cache;

		if (card->tables[i].how == HP_CACHED)
			json_array_append_new(caches,
					      json_pack("{s:s, s:I, s:I, s:I, s:I}", "table",
							cache->table->name, "blocks",
							(json_int_t)cache->count, "size",
							(json_int_t)cache->map.room, "installs",
							(json_int_t)cache->installs, "evictions",
							(json_int_t)cache->evictions));
	}
	return json_pack("{s:b, s:b, s:s?, s:I, s:I, s:i, s:o}", "virtual",
			 offloaded->port->is_virtual, "on", hp_card_is_wholly_on(card),
			 "overflowing", card->overflowing ? card->overflowing->name : NULL,
			 "messages", (json_int_t)card->channel.messages, "switches_off",
			 (json_int_t)card->switches_off, "instructions",
			 MAY_WAIT(hp_card_instructions(offloaded->loaded->object)), "caches",
			 caches);
}

static json_t *describe_change(const struct feature_change *change, bool on)
{
	return json_pack("{s:o, s:o?, s:o, s:b}", "interface", text(change->interface), "peer_of",
			 change->owner.is_peer ? text(change->peer_of) : NULL, "feature",
			 text(change->feature), "on", on);
}

static json_t *describe_changes(const struct journal *journal, const struct port *port)
{
	json_t *changes = json_array();

	for (size_t i = 0; i < journal->count; i++) {
		const struct feature_change *change = &journal->changes[i];

		if (change->port == port->ifindex)
			json_array_append_new(changes, describe_change(change, change->turned_on));
	}
	return changes;
}

json_t *report_restored(const struct journal *journal)
{
	json_t *restored = json_array();

	for (size_t i = 0; i < journal->count; i++) {
		const struct feature_change *change = &journal->changes[i];

		json_array_append_new(restored, describe_change(change, !change->turned_on));
	}
	return json_pack("{s:o}", "restored", restored);
}

static void add_note(json_t *notes, const char *cause, const char *effect)
{
	char note[4 * ADVICE_BYTES];

	snprintf(note, sizeof(note), "%s%s", cause, effect);
	if (*cause)
		json_array_append_new(notes, text(note));
}

static json_t *describe_notes(const struct mirror *mirror, const struct port *port,
			      bool is_offloaded)
{
	struct hindrances hindrances = hindrances_of(mirror->ports, port);
	json_t *notes = json_array();

	if (!link_find(mirror, port->ifindex))
		add_note(notes, "the interface is gone", "");
	else if (!port->is_attached)
		add_note(notes, "the program has been taken off it", ": run hairpin up again");
	add_note(notes, port->not_native, "");
	if (port->is_shaped && is_offloaded)
		add_note(notes, "what the card sends back bypasses the qdisc",
			 ": use --mode native");
	if (!is_offloaded)
		add_note(notes, port->not_offloaded, "");
	/* Otherwise a gate says so. */
	if (!hp_program_has_roles(mirror->program))
		add_note(notes, port->abilities.unfit,
			 ", so Linux gets what the program would send on from it");
	add_note(notes, hindrances.isolation, ", so Linux gets those packets");
	add_note(notes, hindrances.cpus, ", so Linux gets those packets");
	add_note(notes, hindrances.buffers, ", so Linux gets those packets");
	return notes;
}

static json_t *describe_port(const struct mirror *mirror, const struct port *port,
			     const struct offloaded_port *offloaded)
{
	const struct abilities *abilities = &port->abilities;
	json_t *vlans = json_object();

	hp_dict_for_each(struct link, link, &mirror->links) {
		char id[8];

		snprintf(id, sizeof(id), "%u", link->state.vlan);
		if (link->port == port && link->state.vlan)
			json_object_set_new(vlans, id, text(link->state.name));
	}
	return json_pack(
		"{s:o, s:i, s:i, s:o, s:s, s:s, s:o?, s:b, s:b, s:b, s:b, s:o, s:o, s:o}", "name",
		text(port->name), "ifindex", port->ifindex, "number", port->config.number, "driver",
		text(port->driver), "mode", mode_names[offloaded ? MODE_OFFLOAD : port->mode],
		"host_mode", mode_names[port->mode], "card",
		offloaded ? describe_card(offloaded) : NULL, "redirects",
		abilities->xdp.redirects || port->mode == MODE_GENERIC, "transmits",
		abilities->xdp.transmits || !hindrances_of(mirror->ports, port).isolation[0],
		"sees_tags", !abilities->hides_tags, "shaped", port->is_shaped, "vlans", vlans,
		"notes", describe_notes(mirror, port, offloaded), "changes",
		describe_changes(mirror->ports->journal, port));
}

static json_t *describe_closure(const struct mirror *mirror, const struct closure *closure)
{
	bool has_helper = closure->helper_honours;

	for_each_family(family)
		if (closure->families & ONLY(family))
			has_helper &= helper_is_trusted(mirror, family);
	return json_pack("{s:s, s:o, s:o, s:o, s:s, s:b, s:o, s:o}", "name",
			 reason_names[closure->reason], "families",
			 names_in(closure->families, family_names), "interface",
			 report_link_name(mirror, closure->ifindex), "directions",
			 names_in(closure->directions, direction_names), "tier",
			 has_helper ? "fib" : "stack", "waived", closure->is_waived, "cause",
			 text(closure->cause), "traffic",
			 closure->impact ? impact_describe(mirror, closure->impact) : json_array());
}

static json_t *describe_table(struct mirror *mirror, const struct hp_table *table)
{
	const struct role *role = table->role ? roles_find(&mirror->roles, table->role) : NULL;

	return json_pack("{s:s, s:s?, s:I, s:b}", "name", table->name, "role", table->role,
			 "entries", (json_int_t)hp_table_count(table), "full",
			 role && role->has_overflowed);
}

json_t *report_status(struct instance *instance)
{
	json_t *ports = json_array(), *gates = json_array(), *tables = json_array();
	const struct port *cpu = instance->ports.cpu;
	struct mirror *mirror = instance->mirror;

	for_each_port(port, &instance->ports)
		json_array_append_new(
			ports, describe_port(mirror, port, offload_find(&instance->offload, port)));
	for (size_t i = 0; i < mirror->survey.closure_count; i++)
		json_array_append_new(gates, describe_closure(mirror, &mirror->survey.closures[i]));
	for (size_t i = 0; i < instance->program->table_count; i++)
		json_array_append_new(tables,
				      describe_table(mirror, &instance->program->tables[i]));
	return json_pack(
		"{s:O?, s:b, s:o?, s:O?, s:i, s:b, s:o, s:o, s:o, s:o, s:O, s:I, s:I, s:I, s:o}",
		"not_kept", instance->not_kept, "numbers_ports",
		instance->config.ports.numbers != NULL, "cpu_port",
		cpu ? json_integer(cpu->config.number) : NULL, "program",
		json_object_get(instance->program->manifest, "name"), "pid", getpid(), "in_step",
		!mirror->behind && !mirror->busy_since, "behind",
		names_in(mirror->behind, family_names), "ports", ports, "gates", gates, "tables",
		tables, "bypass", json_object_get(instance->config.json, "bypass"), "events",
		(json_int_t)mirror->counts.events, "overflows",
		(json_int_t)mirror->counts.overflows, "dumps", (json_int_t)mirror->counts.dumps,
		"flows", flows_report(instance->flows));
}

json_t *report_stats(struct instance *instance)
{
	uint64_t outcomes[HP_OUTCOMES];
	json_t *rows = json_array();

	offload_read_finished(&instance->offload);
	for_each_port_and_cpu(port, &instance->ports) {
		const struct offloaded_port *offloaded = offload_find(&instance->offload, port);

		for (int were_sent = 0; offloaded && were_sent < 2; were_sent++)
			if (offloaded->finished[were_sent])
				json_array_append_new(
					rows,
					json_pack("{s:s, s:s, s:o, s:I}", "tier", "card", "reason",
						  verdict_names[were_sent ? XDP_TX : XDP_DROP],
						  "port", text(port->name), "packets",
						  (json_int_t)offloaded->finished[were_sent]));
		port_outcomes(&instance->ports, port, outcomes);
		for (unsigned int outcome = 0; outcome < HP_OUTCOMES; outcome++) {
			json_t *row;

			if (!outcomes[outcome])
				continue;
			row = hp_outcome_describe(instance->program->manifest, outcome);
			json_object_set_new(row, "port", text(port->name));
			json_object_set_new(row, "packets", json_integer(outcomes[outcome]));
			json_array_append_new(rows, row);
		}
	}
	return json_pack("{s:o, s:o, s:o}", "counters", rows, "lost_events",
			 hp_events_losses(instance->program), "flows",
			 flows_report(instance->flows));
}
