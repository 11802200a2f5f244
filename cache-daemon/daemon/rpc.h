/* The messages of JSON-RPC 2.0. docs/protocol.md has the methods. */
#pragma once

#include <jansson.h>

#define PROTOCOL_VERSION 1

enum rpc_code {
	RPC_PARSE_ERROR = -32700,
	RPC_INVALID_REQUEST = -32600,
	RPC_REFUSED = 1,
	RPC_NEEDS_ROOT = 2,
};

/* The request, with `params` an object. NULL if it is none, and then *error is the reply. */
json_t *rpc_parse(const char *line, size_t size, json_t **error);

/* These take `result` and `params`. A reply to a request that has no id is NULL. */
json_t *rpc_result(json_t *request, json_t *result);
json_t *rpc_notification(const char *method, json_t *params);

/* With no request, the id is null. */
json_t *rpc_error(json_t *request, enum rpc_code code, const char *message);

/* The error RPC_REFUSED, for the library's last failure. */
json_t *rpc_refusal(json_t *request);
