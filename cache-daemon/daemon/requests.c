#include "requests.h"

#include <errno.h>
#include <string.h>
#include <sys/param.h>

#include "lib/log.h"
#include "lib/state.h"
#include "ports/cpu_port.h"
#include "probes.h"
#include "reports.h"
#include "watchdog.h"

struct call {
	struct daemon *daemon;
	struct session *session;
	const char *method;
	json_t *params;
};

static json_t *handle_status(const struct call *call)
{
	return report_status(call->daemon->instance);
}

static json_t *handle_stats(const struct call *call)
{
	return report_stats(call->daemon->instance);
}

static json_t *handle_probe(const struct call *call)
{
	const char *port;
	json_t *packets;

	if (!json_unpack(call->params, "{s:s, s:o}", "port", &port, "packets", &packets))
		return probes_run(call->daemon->instance, port, packets);
	hp_fail(EINVAL, "a probe needs a port and packets");
	return NULL;
}

static json_t *handle_packet_out(const struct call *call)
{
	json_t *packets = json_object_get(call->params, "packets");

	return cpu_port_send(&call->daemon->instance->ports, packets) ? NULL : json_object();
}

/* On a reply, no card that is on holds what a table held before. */
static json_t *after_state(struct daemon *daemon, json_t *result)
{
	daemon->is_busy = json_is_null(result);
	if (result && !daemon->is_busy)
		instance_follow_tables(daemon->instance);
	return result;
}

static json_t *handle_state(const struct call *call)
{
	return after_state(call->daemon,
			   hp_state_request(call->daemon->instance->program, &call->session->staged,
					    call->method, call->params));
}

static json_t *handle_manifest(const struct call *call)
{
	return json_incref(call->daemon->instance->program->manifest);
}

/* Look now at what changes without an event, and not at the next survey. */
static json_t *handle_survey(const struct call *call)
{
	call->daemon->instance->mirror->needs_survey = true;
	return json_object();
}

/* A compiled program is too long for a line. */
static json_t *handle_replace(const struct call *call)
{
	const char *path = json_string_value(json_object_get(call->params, "file"));
	json_t *configuration = path ? json_load_file(path, 0, NULL) : NULL;
	int err = configuration ? daemon_run(call->daemon, configuration) :
				  hp_fail(EINVAL, "cannot read the file of the configuration");

	json_decref(configuration);
	return err ? NULL : json_object();
}

static json_t *handle_stop(const struct call *call)
{
	return daemon_stop(call->daemon);
}

static void set_events(struct daemon *daemon, struct session *session, unsigned int events)
{
	unsigned int wanted = 0;

	for (enum hp_event_kind kind = 0; kind < HP_EVENT_KINDS; kind++) {
		daemon->subscribers[kind] += (events >> kind & 1) - (session->events >> kind & 1);
		wanted |= !!daemon->subscribers[kind] << kind;
	}
	session->events = events;
	if (!daemon->instance)
		return;
	hp_events_listen(daemon->instance->program, wanted);
	if (!daemon->subscribers[HP_EVENT_FRAME] && daemon->instance->ports.snap_length &&
	    ports_capture(&daemon->instance->ports, 0))
		log_error("%s", hp_error());
}

static json_t *handle_subscribe(const struct call *call)
{
	int events = hp_events_read_kinds(json_object_get(call->params, "events"));

	if (events < 0)
		return NULL;
	set_events(call->daemon, call->session, events);
	return json_object();
}

/* Captures that overlap all get the longest that any has asked for. */
static json_t *handle_capture(const struct call *call)
{
	json_int_t snap_length = json_integer_value(json_object_get(call->params, "snap_length"));
	struct ports *ports = &call->daemon->instance->ports;
	unsigned int earlier = call->session->events;

	if (snap_length < 1 || snap_length > HP_LONGEST_FRAME) {
		hp_fail(EINVAL, "the snap length must be from 1 to %d", HP_LONGEST_FRAME);
		return NULL;
	}
	set_events(call->daemon, call->session,
		   earlier | 1 << HP_EVENT_FRAME | 1 << HP_EVENT_REPLACED);
	if (!ports_capture(ports, MAX(snap_length, ports->snap_length)))
		return json_object();
	set_events(call->daemon, call->session, earlier);
	return NULL;
}

/* The ring is read first, so that the reply follows the frames of all that the client has seen. */
static json_t *handle_end_capture(const struct call *call)
{
	struct daemon *daemon = call->daemon;

	/* Under a flood the ring would never be empty. */
	for (size_t read = 0, more = 1; more && read < HP_CAPTURE_RING_BYTES; read += more) {
		more = hp_events_deliver_kind(daemon->instance->program, HP_EVENT_FRAME,
					      &daemon->audience);
		watchdog_feed();
	}
	set_events(daemon, call->session, call->session->events & ~(1U << HP_EVENT_FRAME));
	return json_object();
}

struct method {
	const char *name;
	json_t *(*handle)(const struct call *call);
	bool is_for_anyone;
	bool waits_for_batch;
};

static const struct method methods[] = {
	{ "status", handle_status, .is_for_anyone = true },
	{ "stats", handle_stats, .is_for_anyone = true },
	{ "probe", handle_probe, .waits_for_batch = true },
	{ "packet_out", handle_packet_out, .waits_for_batch = false },
	{ "survey", handle_survey, .waits_for_batch = false },
	{ "manifest", handle_manifest, .waits_for_batch = false },
	{ "subscribe", handle_subscribe, .waits_for_batch = false },
	{ "capture", handle_capture, .waits_for_batch = true },
	{ "end_capture", handle_end_capture, .waits_for_batch = true },
	{ "replace", handle_replace, .waits_for_batch = true },
	{ "stop", handle_stop, .waits_for_batch = true },
	/* All others are the library's. */
	{ NULL, handle_state, .waits_for_batch = true },
};

static const char *method_name(const struct session *session)
{
	return json_string_value(json_object_get(session->request, "method"));
}

static const struct method *method_of(const struct session *session)
{
	const struct method *method = methods;

	while (method->name && strcmp(method->name, method_name(session)))
		method++;
	return method;
}

static json_t *reply_to(const struct session *session, json_t *result)
{
	return result ? rpc_result(session->request, result) : rpc_refusal(session->request);
}

static json_t *finish(struct session *session, json_t *reply)
{
	json_decref(session->request);
	session->request = session->reply = NULL;
	session->has_finished = false;
	return reply;
}

json_t *session_accept(struct session *session, const char *line, size_t size)
{
	json_t *error = NULL;

	session->request = rpc_parse(line, size, &error);
	if (!session->request || session->is_root || method_of(session)->is_for_anyone)
		return error;
	return finish(session,
		      rpc_error(session->request, RPC_NEEDS_ROOT, "this needs root: try sudo"));
}

bool session_can_go_on(const struct daemon *daemon, const struct session *session)
{
	return session->has_finished || !daemon->is_busy || !method_of(session)->waits_for_batch;
}

json_t *session_go_on(struct daemon *daemon, struct session *session)
{
	struct call call = { daemon, session, method_name(session),
			     json_object_get(session->request, "params") };
	json_t *result;

	if (session->has_finished)
		return finish(session, session->reply);
	result = method_of(session)->handle(&call);
	if (!json_is_null(result))
		return finish(session, reply_to(session, result));
	daemon->busy_for = session;
	return NULL;
}

bool session_is_in_use(const struct session *session)
{
	return session->events || session->staged || session->request;
}

void session_end(struct daemon *daemon, struct session *session)
{
	if (daemon->busy_for == session)
		daemon->busy_for = NULL;
	set_events(daemon, session, 0);
	hp_batch_free(session->staged);
	json_decref(finish(session, session->reply));
}

static void resume(struct daemon *daemon)
{
	json_t *result = after_state(daemon, hp_state_resume(daemon->instance->program));
	struct session *session = daemon->busy_for;

	if (daemon->is_busy)
		return;
	daemon->busy_for = NULL;
	if (!session) {
		json_decref(result);
		return;
	}
	session->reply = reply_to(session, result);
	session->has_finished = true;
}

int requests_work(struct daemon *daemon)
{
	int pause = hp_events_deliver(daemon->instance->program, &daemon->audience);

	if (!daemon->is_busy)
		return pause;
	resume(daemon);
	return 0;
}
