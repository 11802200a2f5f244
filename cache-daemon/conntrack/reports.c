/* What `status`, `stats` and `explain` say of flows. */
#include "flows.h"

#define AS_REFUSAL_NAME(name) [REFUSED_##name] = #name,
static const char *const refusal_names[REFUSAL_COUNT] = { [ADMITTED] = "admissible",
							  REFUSALS(AS_REFUSAL_NAME) };

#define AS_ENDING_NAME(name) [ENDED_##name] = #name,
static const char *const ending_names[ENDING_COUNT] = { ENDINGS(AS_ENDING_NAME) };

static json_t *by_name(const uint64_t *counts, const char *const *names, size_t first, size_t end)
{
	json_t *object = json_object();

	for (size_t i = first; i < end; i++)
		json_object_set_new(object, names[i], json_integer(counts[i]));
	return object;
}

json_t *flows_report(const struct flows *flows)
{
	json_int_t held = 0;

	if (!flows)
		return json_null();
	for_each_family(family)
		if (flows->tables[family].role->table)
			held += hp_table_count(flows->tables[family].role->table) / WAYS;
	return json_pack(
		"{s:b, s:b, s:I, s:I, s:I, s:o, s:o}", "established", flows->takes_established,
		"flowtable", flows->has_flowtable, "held", held, "taken",
		(json_int_t)flows->counts.taken, "overflows", (json_int_t)flows->counts.overflows,
		"ended", by_name(flows->counts.ended, ending_names, 0, ENDING_COUNT), "refused",
		by_name(flows->counts.refused, refusal_names, ADMITTED + 1, REFUSAL_COUNT));
}

json_t *flows_explain(struct flows *flows, const uint8_t *frame, size_t size)
{
	struct hp_flow_key key = { 0 };
	struct flow flow;

	if (!flows || hp_flow_key_of(frame, frame + size, &key) < 0)
		return json_null();
	if (flow_table_has(flows, &key))
		return json_string("held");
	return json_string(refusal_names[flow_judge(flows, &key, &flow)]);
}
