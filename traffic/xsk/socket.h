/* An AF_XDP socket, with memory of its own. Every failure ends the program with a message. */
#pragma once

#include <stdbool.h>
#include <xdp/xsk.h>

#define CHUNK_BYTES 2048

enum waiting {
	WAIT_SPIN,	/* run to completion: never sleep, and leave the driver to its own CPU */
	WAIT_POLL,	/* sleep until there is work */
	WAIT_BUSY_POLL, /* run the driver from this thread */
};

struct xsk_settings {
	const char *interface;
	uint32_t queue, ring, batch;
	enum waiting waiting;
	bool receives, must_copy;
};

struct xsk {
	struct xsk_settings settings;
	struct xsk_socket *socket;
	struct xsk_umem *umem;
	struct xsk_ring_prod fill, tx;
	struct xsk_ring_cons rx, completions;
	uint8_t *memory;
	uint32_t chunks;
	uint64_t refused; /* by the driver */
	bool is_zero_copy;
};

/* One that receives joins the XDP program that the interface has, and starts with a full ring. */
void xsk_open(struct xsk *xsk, const struct xsk_settings *settings);
void xsk_close(struct xsk *xsk);

/* Up to a batch of packets, from `*first` on. If there is none, it waits a little first. */
uint32_t xsk_receive(struct xsk *xsk, uint32_t *first);

/* Give the kernel a chunk to receive into. */
void xsk_refill(struct xsk *xsk, uint64_t address);

/* Have the kernel send what has been submitted. */
void xsk_flush(struct xsk *xsk);
