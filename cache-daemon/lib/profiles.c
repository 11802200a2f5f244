#include "profiles.h"

#include <errno.h>
#include <stdlib.h>

#include "profile_rows.h"

struct weighted {
	uint32_t member, weight;
};

/* The change's target is the profile. A member's data, or a group's members, follow. */
struct command {
	enum hp_profile_verb verb;
	enum hp_rules rules;
	uint32_t id, member, count;
	bool takes_free_id;
	struct weighted rest[];
};

/* ---- Staging */

static int read_id(json_t *given, uint32_t *id)
{
	return hp_read_number(given, "an ID", UINT32_MAX, id);
}

static int by_member(const void *a, const void *b)
{
	uint32_t first = ((const struct weighted *)a)->member;
	uint32_t second = ((const struct weighted *)b)->member;

	return (first > second) - (first < second);
}

static int read_weighted(json_t *given, struct weighted *weighted)
{
	weighted->weight = 1;
	if (!json_is_array(given))
		return read_id(given, &weighted->member);
	if (json_array_size(given) != 2 ||
	    hp_read_number(json_array_get(given, 1), "a weight", INT32_MAX, &weighted->weight) ||
	    !weighted->weight)
		return hp_fail(EINVAL, "a member of a group has an ID, and a weight of at least 1");
	return read_id(json_array_get(given, 0), &weighted->member);
}

static int read_members(json_t *list, struct command *command)
{
	command->count = json_array_size(list);
	for (size_t i = 0; i < command->count; i++)
		if (read_weighted(json_array_get(list, i), &command->rest[i]))
			return -EINVAL;
	qsort(command->rest, command->count, sizeof(*command->rest), by_member);
	for (size_t i = 1; i < command->count; i++)
		if (command->rest[i].member == command->rest[i - 1].member)
			return hp_fail(EINVAL, "member %u is given twice; give it a weight instead",
				       command->rest[i].member);
	return 0;
}

static struct hp_change *add_command(struct hp_changes *changes, size_t profile,
				     const struct command *command, size_t more)
{
	struct hp_change *change =
		hp_changes_add(changes, HP_PROFILE, profile, sizeof(*command) + more);

	memcpy(change->bytes, command, sizeof(*command));
	return change;
}

/* The last argument of setting a member or a group, if given, says whether it must exist. */
static int stage_presence(const struct hp_schema *schema, const struct hp_profile_schema *profile,
			  const struct command *command, json_t *given, struct hp_changes *changes)
{
	bool is_member = command->verb == HP_MEMBER_SET;
	json_t *must_exist = json_array_get(given, is_member ? 5 : 4);

	if (!must_exist || command->takes_free_id)
		return 0;
	return hp_expectation_stage(changes, schema, is_member ? profile->members : profile->groups,
				    HP_ROW_KEY(command->id, 0), must_exist);
}

int hp_profile_stage(const struct hp_schema *schema, enum hp_rules rules, enum hp_profile_verb verb,
		     json_t *given, struct hp_changes *changes)
{
	json_t *id = json_array_get(given, 2), *third = json_array_get(given, 3);
	int index = hp_schema_profile(schema, json_array_get(given, 1));
	struct command command = { .verb = verb, .rules = rules };
	const struct hp_table_schema *members;
	struct hp_entry entry = { 0 };
	struct hp_change *change;

	if (index < 0)
		return index;
	members = &schema->tables[schema->profiles[index].members];
	if (verb >= HP_PROFILE_GROUP_SET && verb != HP_PROFILE_CLEAR &&
	    !schema->profiles[index].selects)
		return hp_fail(EINVAL, "%s is not an action_selector, and so has no groups",
			       members->name);
	command.takes_free_id =
		json_is_null(id) && (verb == HP_MEMBER_SET || verb == HP_PROFILE_GROUP_SET);
	if (id && !command.takes_free_id && read_id(id, &command.id))
		return -EINVAL;
	if (stage_presence(schema, &schema->profiles[index], &command, given, changes))
		return -EINVAL;

	if (verb == HP_MEMBER_SET) {
		if (hp_entry_read_action(members, rules, third, json_array_get(given, 4), &entry))
			return -EINVAL;
		change = add_command(changes, index, &command, members->data_bytes);
		change->action = entry.action;
		memcpy(change->bytes + sizeof(command), entry.data, members->data_bytes);
		return 0;
	}
	if (verb == HP_PROFILE_GROUP_SET) {
		if (!json_is_array(third) || json_array_size(third) > HP_MOST_GROUP_MEMBERS)
			return hp_fail(EINVAL, "expected a list of at most %u members",
				       HP_MOST_GROUP_MEMBERS);
		change = add_command(changes, index, &command,
				     json_array_size(third) * sizeof(struct weighted));
		return read_members(third, (struct command *)change->bytes);
	}
	if (third && read_id(third, &command.member))
		return -EINVAL;
	add_command(changes, index, &command, 0);
	return 0;
}

/* ---- Planning */

struct planning {
	struct hp_plan *plan;
	const struct hp_profile_schema *profile;
	const struct command *command;
};

static const char *kind_of(const struct hp_profile_schema *profile, size_t holder)
{
	return holder == profile->members ? "member" : "group";
}

static int check_exists(const struct hp_plan *plan, const struct hp_profile_schema *profile,
			size_t holder, uint32_t id)
{
	if (hp_plan_find(plan, holder, HP_ROW_KEY(id, 0)))
		return 0;
	return hp_fail(ENOENT, "%s has no %s %u", profile->name, kind_of(profile, holder), id);
}

/* A group's length, or a member in its list. 0 if there is no such row. */
static uint32_t number_at(const struct hp_plan *plan, size_t table, uint32_t group, uint32_t at)
{
	const struct hp_held *held = hp_plan_find(plan, table, HP_ROW_KEY(group, at));

	return held ? hp_row_number(held->data) : 0;
}

int hp_profile_check(const struct hp_plan *plan, size_t table, unsigned int action,
		     const void *data, bool needs_members)
{
	const struct hp_schema *schema = &plan->contents->schema;
	const struct hp_profile_schema *profile = schema->tables[table].profile;
	struct hp_reference named = hp_reference_in(schema, table, action, data);

	if (!named.holder)
		return 0;
	if (check_exists(plan, profile, named.holder, named.id))
		return -ENOENT;
	if (needs_members && named.holder == profile->groups &&
	    !number_at(plan, named.holder, named.id, 0))
		return hp_fail(EINVAL, "group %u of %s is empty", named.id, profile->name);
	return 0;
}

/* The ID that a member or group is to be put at. In BMv2, one that is given must exist. */
static int choose_id(const struct planning *planning, size_t holder, uint32_t *id)
{
	const struct hp_profile_schema *profile = planning->profile;
	const struct command *command = planning->command;
	struct hp_plan *plan = planning->plan;
	const struct hp_schema *schema = &plan->contents->schema;
	const struct hp_held *earlier;

	*id = command->takes_free_id ? hp_ledgers_lowest_free(schema, plan->ledgers, holder) :
				       command->id;
	if (command->rules == HP_BMV2_RULES && !command->takes_free_id)
		return check_exists(plan, profile, holder, *id);
	earlier = hp_dict_find(&plan->touched[holder], HP_ROW_KEY(*id, 0));
	if (command->rules == HP_P4RUNTIME_RULES && earlier && !earlier->is_removed)
		return hp_fail(EEXIST, "%s %u of %s is given twice", kind_of(profile, holder), *id,
			       profile->name);
	if (plan->counts[holder] >= schema->tables[holder].size &&
	    !hp_plan_find(plan, holder, HP_ROW_KEY(*id, 0)))
		return hp_fail(ENOSPC, "%s is full: it holds %zu %ss", profile->name,
			       schema->tables[holder].size, kind_of(profile, holder));
	return 0;
}

static void cut_list(const struct planning *planning, uint32_t group, uint32_t length)
{
	const struct hp_profile_schema *profile = planning->profile;

	for (uint32_t at = number_at(planning->plan, profile->groups, group, 0); at > length; at--)
		hp_plan_remove(planning->plan, profile->lists, HP_ROW_KEY(group, at - 1));
}

/* Make a group's list end at `length`, and show packets all that has changed in it. */
static int finish_list(const struct planning *planning, uint32_t group, uint32_t length)
{
	cut_list(planning, group, length);
	return hp_plan_put(planning->plan, planning->profile->groups, HP_ROW_KEY(group, 0), 0,
			   &length);
}

static int put_in_list(const struct planning *planning, uint32_t group, uint32_t at,
		       uint32_t member)
{
	const struct hp_profile_schema *profile = planning->profile;
	struct hp_plan *plan = planning->plan;
	const struct hp_held *held = hp_plan_find(plan, profile->lists, HP_ROW_KEY(group, at));

	if ((held && hp_row_number(held->data) == member) ||
	    !hp_plan_put(plan, profile->lists, HP_ROW_KEY(group, at), 0, &member))
		return 0;
	return hp_fail(ENOSPC, "%s is full: the weights in its groups may add up to %zu",
		       profile->name, plan->contents->schema.tables[profile->lists].size);
}

static int set_group(const struct planning *planning)
{
	const struct hp_profile_schema *profile = planning->profile;
	const struct command *command = planning->command;
	uint32_t group, length = 0;
	int err = choose_id(planning, profile->groups, &group);

	for (const struct weighted *next = command->rest;
	     !err && next < command->rest + command->count; next++) {
		err = check_exists(planning->plan, profile, profile->members, next->member);
		for (uint32_t i = 0; !err && i < next->weight; i++)
			err = put_in_list(planning, group, length++, next->member);
	}
	return err ?: finish_list(planning, group, length);
}

static int join(const struct planning *planning)
{
	uint32_t group = planning->command->id, member = planning->command->member;
	const struct hp_profile_schema *profile = planning->profile;
	uint32_t length = number_at(planning->plan, profile->groups, group, 0), at;

	for (at = length; at; at--) {
		uint32_t before = number_at(planning->plan, profile->lists, group, at - 1);

		if (before == member)
			return hp_fail(EEXIST, "member %u is already in group %u of %s", member,
				       group, profile->name);
		if (before < member)
			break;
		if (put_in_list(planning, group, at, before))
			return -ENOSPC;
	}
	return put_in_list(planning, group, at, member) ?: finish_list(planning, group, length + 1);
}

static int leave(const struct planning *planning)
{
	uint32_t group = planning->command->id, member = planning->command->member;
	const struct hp_profile_schema *profile = planning->profile;
	uint32_t length = number_at(planning->plan, profile->groups, group, 0), kept = 0;

	for (uint32_t at = 0; at < length; at++) {
		uint32_t there = number_at(planning->plan, profile->lists, group, at);

		if (there != member)
			put_in_list(planning, group, kept++, there);
	}
	if (kept == length)
		return hp_fail(ENOENT, "member %u is not in group %u of %s", member, group,
			       profile->name);
	return finish_list(planning, group, kept);
}

static int remove_unused(const struct planning *planning, size_t holder, uint32_t id)
{
	const struct hp_profile_schema *profile = planning->profile;

	if (check_exists(planning->plan, profile, holder, id))
		return -ENOENT;
	if (hp_ledger_is_used(&planning->plan->ledgers[holder], id))
		return hp_fail(EBUSY, "%s %u of %s is still in use", kind_of(profile, holder), id,
			       profile->name);
	if (holder == profile->groups)
		cut_list(planning, id, 0);
	return hp_plan_remove(planning->plan, holder, HP_ROW_KEY(id, 0));
}

static int remove_all(const struct planning *planning, size_t holder)
{
	struct hp_changes keys = hp_plan_keys(planning->plan, holder);
	const struct hp_change *key;
	int err = 0;

	for (size_t offset = 0; !err && (key = hp_changes_next(&keys, &offset));)
		err = remove_unused(planning, holder, hp_row_id(key->bytes));
	free(keys.bytes);
	return err;
}

int hp_profile_plan(struct hp_plan *plan, const struct hp_change *staged)
{
	const struct hp_profile_schema *profile = &plan->contents->schema.profiles[staged->target];
	const struct command *command = (const void *)staged->bytes;
	const struct planning planning = { plan, profile, command };
	uint32_t id;

	switch (command->verb) {
	case HP_MEMBER_SET:
		return choose_id(&planning, profile->members, &id) ?:
			       hp_plan_put(plan, profile->members, HP_ROW_KEY(id, 0),
					   staged->action, command->rest);
	case HP_MEMBER_REMOVE:
		return remove_unused(&planning, profile->members, command->id);
	case HP_PROFILE_GROUP_SET:
		return set_group(&planning);
	case HP_PROFILE_GROUP_REMOVE:
		return remove_unused(&planning, profile->groups, command->id);
	case HP_PROFILE_CLEAR:
		return remove_all(&planning, profile->groups) ?:
			       remove_all(&planning, profile->members);
	default:
		if (check_exists(plan, profile, profile->members, command->member) ||
		    check_exists(plan, profile, profile->groups, command->id))
			return -ENOENT;
		return command->verb == HP_PROFILE_GROUP_JOIN ? join(&planning) : leave(&planning);
	}
}

/* ---- Reading */

uint32_t *hp_group_list(const struct hp_contents *contents, const struct hp_profile_schema *profile,
			uint32_t group, uint32_t *ids, size_t *count, size_t *room)
{
	const struct hp_dict *rows = &contents->tables[profile->lists].entries;
	const struct hp_held *held;

	for (uint32_t at = 0; (held = hp_dict_find(rows, HP_ROW_KEY(group, at))); at++) {
		ids = hp_grow(ids, room, *count + 1, sizeof(*ids));
		ids[(*count)++] = hp_row_number(held->data);
	}
	return ids;
}

json_t *hp_group_describe(const uint32_t *ids, size_t count)
{
	json_t *members = json_array();

	for (size_t start = 0, end = 0; start < count; start = end) {
		while (end < count && ids[end] == ids[start])
			end++;
		json_array_append_new(members, json_pack("[I, I]", (json_int_t)ids[start],
							 (json_int_t)(end - start)));
	}
	return members;
}
