#include "rpc.h"

#include <string.h>

#include "lib/base.h"

json_t *rpc_parse(const char *line, size_t size, json_t **error)
{
	json_t *request, *params = NULL;
	const char *version, *method;
	json_error_t problem;

	request = json_loadb(line, size, JSON_REJECT_DUPLICATES, &problem);
	if (!request) {
		*error = rpc_error(NULL, RPC_PARSE_ERROR, problem.text);
		return NULL;
	}
	if (json_unpack(request, "{s:s, s:s, s?o}", "jsonrpc", &version, "method", &method,
			"params", &params) ||
	    strcmp(version, "2.0") || (params && !json_is_object(params))) {
		*error = rpc_error(
			NULL, RPC_INVALID_REQUEST,
			"a request has \"jsonrpc\": \"2.0\", a method, and params by name");
		json_decref(request);
		return NULL;
	}
	if (!params)
		json_object_set_new(request, "params", json_object());
	return request;
}

static json_t *reply(json_t *request, const char *member, json_t *value)
{
	json_t *id = request ? json_object_get(request, "id") : json_null();

	if (id)
		return json_pack("{s:s, s:O, s:o}", "jsonrpc", "2.0", "id", id, member, value);
	json_decref(value);
	return NULL;
}

json_t *rpc_result(json_t *request, json_t *result)
{
	return reply(request, "result", result);
}

/* A message may quote Linux's names, which need not be UTF-8. */
static json_t *error_reply(json_t *request, enum rpc_code code, const char *message, json_t *data)
{
	return reply(request, "error",
		     json_pack("{s:i, s:o, s:o*}", "code", code, "message",
			       json_string(message) ?: json_string("failed"), "data", data));
}

json_t *rpc_error(json_t *request, enum rpc_code code, const char *message)
{
	return error_reply(request, code, message, NULL);
}

json_t *rpc_refusal(json_t *request)
{
	struct hp_cause cause = hp_error_cause();

	return error_reply(
		request, RPC_REFUSED, hp_error(),
		json_pack("{s:i, s:I}", "errno", cause.error, "line", (json_int_t)cause.line));
}

json_t *rpc_notification(const char *method, json_t *params)
{
	return json_pack("{s:s, s:s, s:o}", "jsonrpc", "2.0", "method", method, "params", params);
}
