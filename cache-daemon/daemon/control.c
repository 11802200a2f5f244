#include "control.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

/* Root's requests can hold a program. */
#define MAX_ROOT_REQUEST (64 << 20)
#define MAX_USER_REQUEST 1024
#define READ_BYTES (256 << 10)

static int take_lock(struct control *control)
{
	struct stat held, named;

	do {
		if (control->lock >= 0)
			close(control->lock);
		control->lock = open(control->lock_path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
		if (control->lock < 0)
			return hp_fail(errno, "cannot create %s: %s", control->lock_path,
				       strerror(errno));
		if (flock(control->lock, LOCK_EX | LOCK_NB))
			return hp_fail(EBUSY,
				       "Hairpin is already starting in this network namespace");
		/* A daemon that was ending may have removed the file that we locked. */
	} while (fstat(control->lock, &held) || stat(control->lock_path, &named) ||
		 held.st_ino != named.st_ino);
	return 0;
}

static int watch(struct control *control, int fd, struct client *client)
{
	struct epoll_event event = { .events = EPOLLIN, .data.ptr = client };

	return epoll_ctl(control->epoll, EPOLL_CTL_ADD, fd, &event);
}

int control_open(struct control *control, const char *path)
{
	*control = (struct control){ .lock = -1, .address.sun_family = AF_UNIX };
	for (size_t i = 0; i < MAX_CLIENTS; i++)
		control->clients[i].fd = -1;
	snprintf(control->address.sun_path, sizeof(control->address.sun_path), "%s", path);
	snprintf(control->lock_path, sizeof(control->lock_path), "%s.lock",
		 control->address.sun_path);
	if (take_lock(control))
		return -EBUSY;

	unlink(path);
	control->epoll = epoll_create1(EPOLL_CLOEXEC);
	control->listener = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	if (bind(control->listener, (struct sockaddr *)&control->address,
		 sizeof(control->address)) ||
	    chmod(path, 0666) || listen(control->listener, MAX_CLIENTS) ||
	    watch(control, control->listener, NULL))
		return hp_fail(errno, "cannot listen on %s: %s", path, strerror(errno));
	return 0;
}

static void dismiss(struct client *client)
{
	if (client->fd >= 0)
		close(client->fd);
	free(client->text);
	*client = (struct client){ .fd = -1 };
}

/* A free place, or else that of the oldest client, and of a user's before root's. */
static struct client *make_room(struct control *control)
{
	struct client *chosen = control->clients;

	for (struct client *client = chosen; client < control->clients + MAX_CLIENTS; client++)
		if (client->is_root != chosen->is_root ? chosen->is_root :
							 client->arrival < chosen->arrival)
			chosen = client;
	dismiss(chosen);
	return chosen;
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
	client = make_room(control);
	*client = (struct client){ .fd = fd, .is_root = !peer.uid, .arrival = ++control->arrivals };
	if (watch(control, fd, client))
		dismiss(client);
}

/* The socket is given room for the whole reply, so that sending it cannot block. */
static void answer(struct client *client, json_t *reply)
{
	char *text = json_dumps(reply, JSON_COMPACT);

	if (text) {
		int room = strlen(text) + 65536;

		setsockopt(client->fd, SOL_SOCKET, SO_SNDBUFFORCE, &room, sizeof(room));
		send(client->fd, text, strlen(text), MSG_NOSIGNAL);
	}
	free(text);
	json_decref(reply);
}

static void listen_to(struct client *client, request_handler *handle, void *context)
{
	size_t limit = client->is_root ? MAX_ROOT_REQUEST : MAX_USER_REQUEST;
	ssize_t size;

	client->text = hp_resize(client->text, client->size + READ_BYTES, 1);
	size = read(client->fd, client->text + client->size, READ_BYTES);
	if (size < 0 && errno == EAGAIN)
		return;
	if (size > 0 && (client->size += size) <= limit)
		return;
	if (size > 0)
		answer(client, json_pack("{s:s}", "error", "the request is too long"));
	else if (!size)
		answer(client, handle(client->text, client->size, client->is_root, context));
	dismiss(client);
}

/* One step at a time, so that events are read between requests. */
void control_serve(struct control *control, request_handler *handle, void *context)
{
	struct epoll_event event;

	if (epoll_wait(control->epoll, &event, 1, 0) != 1)
		return;
	if (event.data.ptr)
		listen_to(event.data.ptr, handle, context);
	else
		welcome(control);
}

void control_close(struct control *control)
{
	for (size_t i = 0; i < MAX_CLIENTS; i++)
		dismiss(&control->clients[i]);
	unlink(control->address.sun_path);
	unlink(control->lock_path);
	close(control->listener);
	close(control->epoll);
	close(control->lock);
}
