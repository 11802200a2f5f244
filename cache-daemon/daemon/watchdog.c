#include "watchdog.h"

#include <err.h>
#include <signal.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "clock.h"

#define NOTIFY_INTERVAL_MS 250

static int timeout;

static void arm(void)
{
	struct itimerspec when = { .it_value = { timeout / 1000, timeout % 1000 * 1000000L } };
	struct sigevent kill = { .sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGKILL };
	static pid_t owner; /* a timer does not survive fork() */
	static timer_t timer;

	if (owner != getpid() && timer_create(CLOCK_MONOTONIC, &kill, &timer))
		err(EXIT_FAILURE, "cannot create the watchdog's timer");
	owner = getpid();
	timer_settime(timer, 0, &when, NULL);
}

void watchdog_set(int milliseconds)
{
	timeout = milliseconds;
	arm();
}

void watchdog_feed(void)
{
	static int64_t last_armed, last_notified;
	int64_t now = milliseconds();

	if (now - last_armed >= timeout / 16) {
		last_armed = now;
		arm();
	}
	if (now - last_notified >= NOTIFY_INTERVAL_MS) {
		last_notified = now;
		notify_manager("WATCHDOG=1");
	}
}

void notify_manager(const char *state)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	const char *path = getenv("NOTIFY_SOCKET");
	size_t length = path ? strlen(path) : 0;
	int manager;

	if (!length || length > sizeof(address.sun_path))
		return;
	memcpy(address.sun_path, path, length);
	if (path[0] == '@')
		address.sun_path[0] = '\0';
	manager = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	sendto(manager, state, strlen(state), MSG_DONTWAIT, (struct sockaddr *)&address,
	       offsetof(struct sockaddr_un, sun_path) + length);
	close(manager);
}
