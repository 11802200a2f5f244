#include "control.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/file.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

/* The mirror waits while a line is parsed. */
#define MAX_ROOT_LINE (1 << 20)
#define MAX_USER_LINE 1024
#define MAX_USERS 32

#define READ_BYTES (64 << 10)
#define MAX_UNREAD_EVENT_BYTES (8 << 20)

#define for_each_client(client, control)                 \
	for (struct client *client = (control)->clients; \
	     client < (control)->clients + MAX_CLIENTS; client++)

/* ---- Buffers */

static size_t length(const struct buffer *buffer)
{
	return buffer->end - buffer->start;
}

/* Returns where the next `size` bytes may be written. */
static char *reserve(struct buffer *buffer, size_t size)
{
	if (buffer->start && buffer->end + size > buffer->room) {
		memmove(buffer->bytes, buffer->bytes + buffer->start, length(buffer));
		buffer->end -= buffer->start;
		buffer->start = 0;
	}
	buffer->bytes = hp_grow(buffer->bytes, &buffer->room, buffer->end + size, 1);
	return buffer->bytes + buffer->end;
}

static int append(const char *bytes, size_t size, void *context)
{
	struct buffer *buffer = context;

	memcpy(reserve(buffer, size), bytes, size);
	buffer->end += size;
	return 0;
}

static char *end_of_line(const struct buffer *buffer)
{
	return length(buffer) ? memchr(buffer->bytes + buffer->start, '\n', length(buffer)) : NULL;
}

/* ---- One client */

static void dismiss(struct control *control, struct client *client)
{
	if (client->fd < 0)
		return;
	close(client->fd);
	session_end(control->daemon, &client->session);
	free(client->input.bytes);
	free(client->output.bytes);
	*client = (struct client){ .fd = -1 };
}

static void flush(struct client *client)
{
	struct buffer *output = &client->output;
	ssize_t sent;

	if (!length(output))
		return;
	sent = send(client->fd, output->bytes + output->start, length(output), MSG_NOSIGNAL);
	if (sent < 0)
		sent = errno == EAGAIN ? 0 : length(output);
	output->start += sent;
	client->unread_reply -= MIN((size_t)sent, client->unread_reply);
}

/* Takes the message. */
static void queue(struct client *client, json_t *message)
{
	if (message) {
		json_dump_callback(message, append, &client->output, JSON_COMPACT);
		append("\n", 1, &client->output);
	}
	json_decref(message);
}

static void say(struct client *client, json_t *message)
{
	queue(client, message);
	flush(client);
}

static void reply(struct client *client, json_t *message)
{
	if (!message)
		return;
	say(client, message);
	client->unread_reply = length(&client->output);
}

/* The length of the next line, as far as it has come. */
static size_t next_line(const struct buffer *input)
{
	const char *end = end_of_line(input);

	return end ? (size_t)(end - input->bytes) - input->start : length(input);
}

static bool is_too_long(const struct client *client)
{
	return next_line(&client->input) >
	       (client->session.is_root ? MAX_ROOT_LINE : MAX_USER_LINE);
}

static bool has_line(const struct client *client)
{
	return end_of_line(&client->input) || is_too_long(client);
}

static bool is_listening(const struct client *client)
{
	return !client->has_ended && !has_line(client);
}

static void listen_to(struct client *client)
{
	ssize_t size = read(client->fd, reserve(&client->input, READ_BYTES), READ_BYTES);

	if (size > 0)
		client->input.end += size;
	else
		client->has_ended = !size || errno != EAGAIN;
}

/* Ask epoll for what the client is now waited for, or let it go if there is nothing left to do. */
static void watch(struct control *control, struct client *client)
{
	struct epoll_event event = {
		.events = (is_listening(client) ? EPOLLIN : 0) |
			  (length(&client->output) ? EPOLLOUT : 0),
		.data.ptr = client,
	};
	/* Or a client that has hung up would wake us for as long as its request waits. */
	int operation = !event.events	? EPOLL_CTL_DEL :
			client->watched ? EPOLL_CTL_MOD :
					  EPOLL_CTL_ADD;

	if (event.events != client->watched)
		epoll_ctl(control->epoll, operation, client->fd, &event);
	client->watched = event.events;
	if (!event.events && !client->session.request && !has_line(client))
		dismiss(control, client);
}

static bool is_ready(const struct control *control, const struct client *client)
{
	if (client->fd < 0)
		return false;
	if (client->session.request)
		return session_can_go_on(control->daemon, &client->session);
	return !client->unread_reply && has_line(client);
}

static void take_turn(struct control *control, struct client *client)
{
	struct buffer *input = &client->input;

	client->last_turn = ++control->turns;
	if (!client->session.request && is_too_long(client)) {
		reply(client, rpc_error(NULL, RPC_INVALID_REQUEST, "the line is too long"));
		input->start = input->end;
		client->has_ended = true;
	} else if (!client->session.request) {
		const char *line = input->bytes + input->start;
		size_t size = next_line(input);

		input->start += size + 1;
		reply(client, session_accept(&client->session, line, size));
	}
	if (client->session.request && session_can_go_on(control->daemon, &client->session))
		reply(client, session_go_on(control->daemon, &client->session));
	watch(control, client);
}

/* ---- All clients */

/* Users go first, then those who have nothing to lose, and of equals the one silent for longest. */
static bool is_less_needed(const struct client *one, const struct client *other)
{
	int mine = one->session.is_root * (1 + session_is_in_use(&one->session));
	int theirs = other->session.is_root * (1 + session_is_in_use(&other->session));

	return mine != theirs ? mine < theirs : one->last_turn < other->last_turn;
}

/* NULL if a user could be let in only in place of root. */
static struct client *make_room(struct control *control, bool is_root)
{
	struct client *vacant = NULL, *least_needed = NULL;
	size_t users = 0;

	for_each_client(client, control) {
		if (client->fd < 0)
			vacant = client;
		else if (!least_needed || is_less_needed(client, least_needed))
			least_needed = client;
		users += client->fd >= 0 && !client->session.is_root;
	}
	if (vacant && (is_root || users < MAX_USERS))
		return vacant;
	if (!is_root && least_needed->session.is_root)
		return NULL;
	dismiss(control, least_needed);
	return least_needed;
}

static void welcome(struct control *control)
{
	int fd = accept4(control->listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
	struct ucred peer = { .uid = -1 };
	socklen_t size = sizeof(peer);
	struct client *client;

	if (fd < 0)
		return;
	getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size);
	client = make_room(control, !peer.uid);
	if (!client) {
		close(fd);
		return;
	}
	*client = (struct client){ .fd = fd,
				   .session.is_root = !peer.uid,
				   .last_turn = ++control->turns };
	say(client, rpc_notification("hello", json_pack("{s:i}", "version", PROTOCOL_VERSION)));
	watch(control, client);
}

/* ---- Events */

static bool has_room_for_events(const struct client *client)
{
	return length(&client->output) <= MAX_UNREAD_EVENT_BYTES;
}

static void tell_of_losses(struct client *client)
{
	for (enum hp_event_kind kind = 0; kind < HP_EVENT_KINDS; kind++) {
		json_int_t count = client->lost_events[kind];

		if (!count || !has_room_for_events(client))
			continue;
		queue(client,
		      rpc_notification("lost", json_pack("{s:s, s:I}", "event",
							 hp_event_names[kind], "events", count)));
		client->lost_events[kind] = 0;
	}
}

static bool subscribes(const struct client *client, enum hp_event_kind kind)
{
	return client->fd >= 0 && client->session.events >> kind & 1;
}

/* The next exchange sends it, with all others of this turn. */
static void announce(void *context, enum hp_event_kind kind, json_t *params)
{
	struct control *control = context;

	for_each_client(client, control) {
		if (!subscribes(client, kind))
			continue;
		tell_of_losses(client);
		if (has_room_for_events(client)) {
			queue(client, rpc_notification(hp_event_names[kind], json_incref(params)));
		} else {
			client->lost_events[kind]++;
			hp_events_count_unread(control->daemon->instance->program, kind);
		}
		watch(control, client);
	}
	json_decref(params);
}

static void announce_losses(void *context, enum hp_event_kind kind, uint64_t count)
{
	struct control *control = context;

	for_each_client(client, control) {
		if (!subscribes(client, kind))
			continue;
		client->lost_events[kind] += count;
		tell_of_losses(client);
		watch(control, client);
	}
}

/* ---- Turns */

void control_exchange(struct control *control)
{
	struct epoll_event events[MAX_CLIENTS + 1];
	int count = epoll_wait(control->epoll, events, ARRAY_SIZE(events), 0);
	bool has_newcomer = false;

	for (int i = 0; i < count; i++) {
		struct client *client = events[i].data.ptr;

		has_newcomer |= !client;
		if (!client)
			continue;
		flush(client);
		tell_of_losses(client);
		if (is_listening(client))
			listen_to(client);
		watch(control, client);
	}
	/* Last, as it may take the place of another. */
	if (has_newcomer)
		welcome(control);
}

static struct client *next_client(struct control *control)
{
	struct client *next = NULL;

	for_each_client(client, control)
		if (is_ready(control, client) && (!next || client->last_turn < next->last_turn))
			next = client;
	return next;
}

bool control_has_request(struct control *control)
{
	return next_client(control);
}

void control_serve(struct control *control)
{
	struct client *next = next_client(control);

	if (next)
		take_turn(control, next);
}

/* ---- The socket */

static int take_lock(struct control *control, const char *path)
{
	struct stat held, named;

	do {
		if (control->lock >= 0)
			close(control->lock);
		control->lock = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
		if (control->lock < 0)
			return hp_fail(errno, "cannot create %s: %s", path, strerror(errno));
		if (flock(control->lock, LOCK_EX | LOCK_NB))
			return hp_fail(EBUSY, "this instance is already starting or stopping");
		/* A daemon that was ending may have removed the file that we locked. */
	} while (fstat(control->lock, &held) || stat(path, &named) || held.st_ino != named.st_ino);
	return 0;
}

int control_open(struct control *control, struct daemon *daemon)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	struct epoll_event event = { .events = EPOLLIN };
	const char *path = daemon->files.socket;

	*control = (struct control){ .daemon = daemon, .lock = -1 };
	for_each_client(client, control)
		client->fd = -1;
	if (strlen(path) >= sizeof(address.sun_path))
		return hp_fail(ENAMETOOLONG, "%s is too long for a socket", path);
	if (take_lock(control, daemon->files.lock))
		return -EBUSY;

	unlink(path);
	strcpy(address.sun_path, path);
	control->epoll = epoll_create1(EPOLL_CLOEXEC);
	control->listener = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	if (bind(control->listener, (struct sockaddr *)&address, sizeof(address)) ||
	    chmod(path, 0666) || listen(control->listener, MAX_CLIENTS) ||
	    epoll_ctl(control->epoll, EPOLL_CTL_ADD, control->listener, &event))
		return hp_fail(errno, "cannot listen on %s: %s", path, strerror(errno));
	daemon->audience = (struct hp_listener){ announce, announce_losses, control };
	return 0;
}

void control_close(struct control *control)
{
	for_each_client(client, control) {
		flush(client);
		dismiss(control, client);
	}
	unlink(control->daemon->files.socket);
	unlink(control->daemon->files.lock);
	close(control->listener);
	close(control->epoll);
	close(control->lock);
}
