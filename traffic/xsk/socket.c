#include "socket.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <err.h>
#include <errno.h>
#include <net/if.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#define MAX_MAPS 64
#define POLL_MILLISECONDS 20
#define BUSY_POLL_MICROSECONDS 20
#define BIND_ATTEMPTS 200
#define BIND_PAUSE_MICROSECONDS 5000

static void check(int result, const char *doing)
{
	if (result < 0)
		err(1, "cannot %s", doing);
}

static int find_socket_map(const char *interface)
{
	uint32_t maps[MAX_MAPS], id = 0;
	struct bpf_prog_info program = { .nr_map_ids = MAX_MAPS, .map_ids = (uintptr_t)maps };
	uint32_t size = sizeof(program);

	bpf_xdp_query_id(if_nametoindex(interface), 0, &id);
	if (!id || bpf_obj_get_info_by_fd(bpf_prog_get_fd_by_id(id), &program, &size))
		errx(1, "%s has no XDP program: try hairpin up %s --program sockets", interface,
		     interface);
	for (uint32_t i = 0; i < program.nr_map_ids && i < MAX_MAPS; i++) {
		int fd = bpf_map_get_fd_by_id(maps[i]);
		struct bpf_map_info map = { 0 };

		size = sizeof(map);
		if (!bpf_obj_get_info_by_fd(fd, &map, &size) && map.type == BPF_MAP_TYPE_XSKMAP)
			return fd;
		close(fd);
	}
	errx(1, "the program on %s never calls pass_to_socket()", interface);
}

/* The kernel frees a queue some time after its last socket has closed. */
static void bind_socket(struct xsk *xsk)
{
	const struct xsk_settings *settings = &xsk->settings;
	struct xsk_socket_config config = {
		.rx_size = settings->ring,
		.tx_size = settings->ring,
		.libxdp_flags = XSK_LIBXDP_FLAGS__INHIBIT_PROG_LOAD,
		/* With neither XDP_COPY nor XDP_ZEROCOPY, the kernel takes the better. */
		.bind_flags = XDP_USE_NEED_WAKEUP | (settings->must_copy ? XDP_COPY : 0),
	};
	int result = -EBUSY;

	for (int attempt = 0; result == -EBUSY && attempt < BIND_ATTEMPTS; attempt++) {
		usleep(attempt ? BIND_PAUSE_MICROSECONDS : 0);
		result = xsk_socket__create(&xsk->socket, settings->interface, settings->queue,
					    xsk->umem, &xsk->rx, &xsk->tx, &config);
	}
	errno = -result;
	if (result)
		err(1, "cannot bind to queue %u of %s", settings->queue, settings->interface);
}

static void set_option(const struct xsk *xsk, int name, int value)
{
	check(setsockopt(xsk_socket__fd(xsk->socket), SOL_SOCKET, name, &value, sizeof(value)),
	      "poll busily");
}

void xsk_open(struct xsk *xsk, const struct xsk_settings *settings)
{
	/* These two rings hold all chunks, so neither is ever full. */
	uint32_t chunks = 2 * settings->ring;
	struct xsk_umem_config config = { chunks, chunks, CHUNK_BYTES, 0, 0 };
	size_t bytes = (size_t)chunks * CHUNK_BYTES;
	struct xdp_options options;
	socklen_t size = sizeof(options);
	int map;

	if (!if_nametoindex(settings->interface))
		errx(1, "there is no interface %s in this network namespace", settings->interface);
	if (geteuid())
		errx(1, "an AF_XDP socket needs root: try sudo");
	map = settings->receives ? find_socket_map(settings->interface) : -1;

	*xsk = (struct xsk){ .settings = *settings, .chunks = chunks };
	xsk->memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	check(xsk->memory == MAP_FAILED ? -1 : 0, "allocate the packets' memory");
	errno = -xsk_umem__create(&xsk->umem, xsk->memory, bytes, &xsk->fill, &xsk->completions,
				  &config);
	check(-errno, "register the packets' memory");
	bind_socket(xsk);
	check(getsockopt(xsk_socket__fd(xsk->socket), SOL_XDP, XDP_OPTIONS, &options, &size),
	      "read the socket's mode");
	xsk->is_zero_copy = options.flags & XDP_OPTIONS_ZEROCOPY;

	if (settings->waiting == WAIT_BUSY_POLL) {
		set_option(xsk, SO_PREFER_BUSY_POLL, 1);
		set_option(xsk, SO_BUSY_POLL, BUSY_POLL_MICROSECONDS);
		set_option(xsk, SO_BUSY_POLL_BUDGET, settings->batch);
	}
	if (settings->receives) {
		for (uint64_t chunk = 0; chunk < chunks; chunk++)
			xsk_refill(xsk, chunk * CHUNK_BYTES);
		check(xsk_socket__update_xskmap(xsk->socket, map), "join the XDP program");
	}
}

void xsk_close(struct xsk *xsk)
{
	xsk_socket__delete(xsk->socket);
	xsk_umem__delete(xsk->umem);
	munmap(xsk->memory, (size_t)xsk->chunks * CHUNK_BYTES);
}

uint32_t xsk_receive(struct xsk *xsk, uint32_t *first)
{
	struct pollfd input = { xsk_socket__fd(xsk->socket), POLLIN, 0 };
	uint32_t count = xsk_ring_cons__peek(&xsk->rx, xsk->settings.batch, first);

	if (count)
		return count;
	if (xsk->settings.waiting == WAIT_POLL)
		poll(&input, 1, POLL_MILLISECONDS);
	else if (xsk->settings.waiting == WAIT_BUSY_POLL || xsk_ring_prod__needs_wakeup(&xsk->fill))
		recv(input.fd, NULL, 0, MSG_DONTWAIT);
	return xsk_ring_cons__peek(&xsk->rx, xsk->settings.batch, first);
}

void xsk_refill(struct xsk *xsk, uint64_t address)
{
	uint32_t at = 0;

	xsk_ring_prod__reserve(&xsk->fill, 1, &at);
	*xsk_ring_prod__fill_addr(&xsk->fill, at) = address;
	xsk_ring_prod__submit(&xsk->fill, 1);
}

static bool has_unsent(struct xsk *xsk)
{
	return xsk_prod_nb_free(&xsk->tx, xsk->settings.ring) < xsk->settings.ring;
}

/* When it copies, the kernel takes a few packets for each call, and stops at one that it drops. */
void xsk_flush(struct xsk *xsk)
{
	if (xsk->settings.waiting != WAIT_BUSY_POLL && !xsk_ring_prod__needs_wakeup(&xsk->tx))
		return;
	for (uint32_t calls = 0; calls < xsk->settings.batch && has_unsent(xsk); calls++) {
		if (send(xsk_socket__fd(xsk->socket), NULL, 0, MSG_DONTWAIT) >= 0)
			return;
		if (errno == EBUSY)
			xsk->refused++;
		else if (errno != EAGAIN && errno != ENOBUFS)
			err(1, "cannot send on %s", xsk->settings.interface);
	}
}
