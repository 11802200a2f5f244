/*
 * A compiled P4 program in the kernel: its maps, and any number of copies of its code.
 *
 * Each port runs a copy of its own, so that the port's number is a constant in the code and its
 * outcomes are counted apart. All other maps are shared.
 */
#pragma once

#include <bpf/libbpf.h>

#include "table.h"

#define HP_MANIFEST_VERSION 1

struct hp_program {
	json_t *manifest;
	void *elf;
	size_t elf_size;
	struct bpf_object *maps; /* only its maps exist in the kernel */
	void *memory;		 /* of all tables */
	size_t memory_size;
	struct hp_table *tables;
	size_t table_count;
	bool follows_linux; /* a mirror writes the tables that have roles */
};

/* Create the maps and fill them with the program's own entries. NULL on failure. */
struct hp_program *hp_program_open(const void *elf, size_t elf_size, const char *manifest);
void hp_program_close(struct hp_program *program);

struct hp_table *hp_program_table(struct hp_program *program, const char *name);
int hp_program_map(const struct hp_program *program, const char *symbol);

/* The sum over all CPUs. A counter that a sparse array does not have is 0. */
uint64_t hp_program_counter(const struct hp_program *program, const char *symbol, uint32_t index);

/* Load a copy of the code, or return NULL. A test build takes no configuration. */
struct bpf_object *hp_copy_load(const struct hp_program *program,
				const struct hp_port_config *config);
int hp_copy_fd(const struct bpf_object *copy);
int hp_copy_replica_fd(const struct bpf_object *copy); /* -ENOENT unless it multicasts */
int hp_copy_take_trace(const struct bpf_object *copy, struct hp_steps *trace);
void hp_copy_outcomes(const struct bpf_object *copy, uint64_t outcomes[HP_OUTCOMES]);

/* Run code on a packet, in place. Returns what the code did, or a negative errno. */
int hp_run(int code, uint8_t *packet, uint32_t *size, uint32_t room);

/* Fail with the last lines of the verifier's log. */
int hp_verifier_refused(int error, const char *log);
