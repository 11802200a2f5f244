#include "roles.h"

#include <errno.h>
#include <string.h>

static const struct {
	const char *name;
	size_t parameter_count;
} signatures[ACTION_COUNT] = {
	[LEAVE_TO_STACK] = { "leave_to_stack", 1 },
	[LEAVE_TO_FIB] = { "leave_to_fib", 1 },
	[RECEIVE] = { "receive", 3 },
	[RECEIVE_GATED] = { "receive_gated", 3 },
	[RECEIVE_STRICT] = { "receive_strict", 3 },
	[RECEIVE_LOOSE] = { "receive_loose", 3 },
	[VIA] = { "via", 1 },
	[SPREAD] = { "spread", 1 },
	[SPREAD_BY] = { "spread_by", 2 },
	[ON_LINK] = { "on_link", 1 },
	[FORWARD] = { "forward", 7 },
	[NO_ACTION] = { "NoAction", 0 },
};

#define AS_MEMBER(name, member, key, action) { #name, &roles->member },

struct role *roles_find(struct roles *roles, const char *name)
{
	const struct {
		const char *name;
		struct role *role;
	} members[] = { TABLE_ROLES(AS_MEMBER) };

	for (size_t i = 0; i < ARRAY_SIZE(members); i++)
		if (!strcmp(members[i].name, name))
			return members[i].role;
	return NULL;
}

static int bind_action(struct role *role, enum action action)
{
	struct bound_action *bound = &role->actions[action];
	json_t *parameters;

	bound->index = hp_table_action(role->table, signatures[action].name);
	if (bound->index < 0)
		return action == LEAVE_TO_STACK ? -EINVAL : 0;
	parameters = role->table->actions[bound->index].parameters;
	if (json_array_size(parameters) != signatures[action].parameter_count)
		return -EINVAL;
	for (size_t i = 0; i < signatures[action].parameter_count; i++)
		if (json_unpack(json_array_get(parameters, i), "{s:i, s:i}", "offset",
				&bound->parameters[i].offset, "width",
				&bound->parameters[i].width) ||
		    bound->parameters[i].width > 64)
			return -EINVAL;
	return 0;
}

static int bind_table(struct roles *roles, struct hp_table *table)
{
	struct role *role = roles_find(roles, table->role);

	if (!role)
		return hp_fail(EINVAL, "%s: there is no role %s", table->name, table->role);
	role->table = table;
	role->reasons = roles->reasons;
	for (enum action action = 0; action < ACTION_COUNT; action++)
		if (bind_action(role, action))
			return hp_fail(EINVAL, "%s: the action %s must be hairpin.p4's",
				       table->name, signatures[action].name);
	return 0;
}

int roles_bind(struct roles *roles, struct hp_program *program)
{
	json_t *reasons = json_object_get(program->manifest, "reasons"), *counter;
	size_t i;

	*roles = (struct roles){ 0 };
	for (enum reason reason = NO_REASON + 1; reason < REASON_COUNT; reason++)
		roles->reasons[reason] =
			json_integer_value(json_object_get(reasons, reason_names[reason]));
	for (i = 0; i < program->table_count; i++)
		if (program->tables[i].role && bind_table(roles, &program->tables[i]))
			return -EINVAL;
	json_array_foreach(json_object_get(program->manifest, "counters"), i, counter)
		if (json_is_string(json_object_get(counter, "role"))) {
			roles->stale_use = json_string_value(json_object_get(counter, "symbol"));
			roles->stale_use_number = i;
		}
	return 0;
}

bool role_has(const struct role *role, enum action action)
{
	return role->table && role->actions[action].index >= 0;
}

/* Write the answer's data, and return its action's index in the table. */
static unsigned int encode(const struct role *role, struct answer answer,
			   uint8_t data[HP_MAX_DATA_BYTES])
{
	const struct bound_action *bound;

	if (answer.action == LEAVE_TO_FIB && !role_has(role, LEAVE_TO_FIB))
		answer.action = LEAVE_TO_STACK;
	if (answer.action == LEAVE_TO_FIB || answer.action == LEAVE_TO_STACK)
		answer.arguments[0] = role->reasons[answer.arguments[0]];
	bound = &role->actions[answer.action];
	memset(data, 0, HP_MAX_DATA_BYTES);
	for (size_t i = 0; i < signatures[answer.action].parameter_count; i++)
		hp_put_bits(data, bound->parameters[i].offset, bound->parameters[i].width,
			    answer.arguments[i]);
	return bound->index;
}

bool role_set(struct role *role, const uint8_t *key, unsigned int length, struct answer answer)
{
	uint8_t data[HP_MAX_DATA_BYTES];

	if (!role->table ||
	    !hp_table_set(role->table, key, length, encode(role, answer, data), data))
		return true;
	/* What the entry said before is no longer true. */
	hp_table_remove(role->table, key, length);
	role->has_overflowed = true;
	return false;
}

void role_remove(struct role *role, const uint8_t *key, unsigned int length)
{
	if (role->table)
		hp_table_remove(role->table, key, length);
}

bool role_set_row(struct role *role, const struct hp_row *row, struct answer answer)
{
	uint8_t data[HP_MAX_DATA_BYTES];

	if (!hp_table_set_row(role->table, row, encode(role, answer, data), data))
		return true;
	role->has_overflowed = true;
	return false;
}

void role_remove_row(struct role *role, const struct hp_row *row)
{
	hp_table_set_row(role->table, row, 0, NULL);
}

void role_set_default(struct role *role, struct answer answer)
{
	uint8_t data[HP_MAX_DATA_BYTES];

	if (role->table)
		hp_table_set_default(role->table, encode(role, answer, data), data);
}

void role_abandon(struct role *role, const uint8_t *key, struct answer answer)
{
	uint8_t data[HP_MAX_DATA_BYTES];

	hp_table_abandon(role->table, key, encode(role, answer, data), data);
}

void role_clear(struct role *role)
{
	if (role->table && (hp_table_count(role->table) || role->has_overflowed))
		hp_table_clear(role->table);
	role->has_overflowed = false;
}

void role_keep_only(struct role *role, struct hp_dict *written, struct hp_dict wanted,
		    unsigned int length)
{
	hp_dict_for_each(uint8_t, old, written)
		if (!hp_dict_find(&wanted, hp_dict_key(written, old)))
			role_remove(role, hp_dict_key(written, old), length);
	hp_dict_clear(written);
	*written = wanted;
}

static struct answer decode(const struct role *role, enum action action, const uint8_t *data)
{
	int offset = role->actions[action].parameters->offset;
	uint64_t number = 0;

	for (int bit = offset; bit < offset + role->actions[action].parameters->width; bit++)
		number = number << 1 | (data[bit / 8] >> (7 - bit % 8) & 1);
	if (action != LEAVE_TO_FIB && action != LEAVE_TO_STACK)
		return (struct answer){ action, { number } };
	for (enum reason reason = NO_REASON; reason < REASON_COUNT; reason++)
		if (role->reasons[reason] == number)
			return (struct answer){ action, { reason } };
	return (struct answer){ action, { NO_REASON } };
}

struct answer role_match(const struct role *role, const uint8_t *key, struct answer on_miss)
{
	uint8_t data[HP_MAX_DATA_BYTES];
	int index = hp_table_match(role->table, key, data);

	for (enum action action = 0; index >= 0 && action < ACTION_COUNT; action++)
		if (role->actions[action].index == index)
			return decode(role, action, data);
	return on_miss;
}
