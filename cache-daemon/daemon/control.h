/*
 * The control socket. A client sends a JSON object and shuts its side; it gets one back.
 *
 * Anyone may connect, so nothing here ever waits for a client.
 */
#pragma once

#include <jansson.h>
#include <sys/un.h>

#include "lib/base.h"

#define MAX_CLIENTS 32

struct client {
	int fd; /* -1 for a free place */
	bool is_root;
	uint64_t arrival;
	char *text;
	size_t size;
};

struct control {
	int epoll, listener, lock;
	struct sockaddr_un address;
	char lock_path[sizeof(((struct sockaddr_un *)0)->sun_path) + 8];
	struct client clients[MAX_CLIENTS];
	uint64_t arrivals;
};

/* Returns the reply, which the caller then owns. */
typedef json_t *request_handler(const char *text, size_t size, bool is_root, void *context);

/* Fails if another daemon has the path. `epoll` is readable when there is something to serve. */
int control_open(struct control *control, const char *path);
void control_serve(struct control *control, request_handler *handle, void *context);
void control_close(struct control *control);
