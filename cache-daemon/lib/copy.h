/*
 * A copy of a program's code in the kernel.
 *
 * Each port runs a copy of its own, so that the port's number is a constant in the code and its
 * outcomes are counted apart.
 */
#pragma once

#include "program.h"

struct hp_copy;

/*
 * NULL on failure. A test build takes no configuration. Given a `predecessor`, the copy goes on
 * with that one's counters, sockets and samples.
 */
struct hp_copy *hp_copy_load(const struct hp_program *program, const struct hp_port_config *config,
			     const struct hp_copy *predecessor);
void hp_copy_close(struct hp_copy *copy);

uint32_t hp_copy_id(const struct hp_copy *copy); /* the kernel's, of its code */
int hp_copy_fd(const struct hp_copy *copy);

/* The tc program that takes what XDP hands over, or -ENOENT if it never hands any over. */
int hp_copy_replication_fd(const struct hp_copy *copy);

/* A new descriptor for a map or data section that the copy does not share, or a negative errno. */
int hp_copy_open_map(const struct hp_copy *copy, const char *name);

/* Replace the one value of such a map. */
int hp_copy_write(const struct hp_copy *copy, const char *name, const void *value);

int hp_copy_take_trace(const struct hp_copy *copy, struct hp_steps *trace);

/* After a test build's replication step: its next pass, and the bytes of one that sent a packet. */
bool hp_copy_take_pass(const struct hp_copy *copy, struct hp_test_pass *pass,
		       uint8_t output[HP_TEST_OUTPUT_BYTES]);

void hp_copy_outcomes(const struct hp_copy *copy, uint64_t outcomes[HP_OUTCOMES]);

/* The longest packet that tests and probes run, and the room that they leave for it to grow. */
#define HP_RUN_MAX_BYTES 3000
#define HP_RUN_GROWTH 256

/* Run code on a packet, in place. Returns what the code did, or a negative errno. */
int hp_run(int code, uint8_t *packet, uint32_t *size, uint32_t room);
