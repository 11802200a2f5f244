/* A program at work: its configuration, its ports, and the mirror that feeds its tables. */
#pragma once

#include "conntrack/flows.h"
#include "files.h"
#include "icmp_errors.h"
#include "mirror/mirror.h"
#include "offload.h"
#include "registers.h"

struct instance {
	struct config config;
	struct hp_program *program;
	struct ports ports;
	struct offload offload;
	struct card_registers registers;
	struct mirror *mirror;
	struct flows *flows;		 /* NULL unless the program has a table of them */
	struct icmp_errors *icmp_errors; /* NULL unless the program asks for them */
	json_t *not_kept; /* sentences on the earlier program's state that this one could not take
			   */
};

/*
 * Load and attach a program, in place of that of `old` if there is one. Linux forwards until the
 * new mirror has caught up. Returns NULL, with `old` still at work and nothing else attached, on
 * failure; otherwise the caller stops `old`.
 */
struct instance *instance_start(json_t *configuration, struct instance *old,
				const struct files *files, struct journal *journal);

/* The host's programs stay attached. */
void instance_stop(struct instance *instance);

/* Do a bounded part of what there is to do. Returns how many milliseconds may pass before more. */
int instance_work(struct instance *instance);

/* On return, no card that is on holds what a table held before. */
void instance_follow_tables(struct instance *instance);

/* Whether any of its ports still exists, or it never had one. */
bool instance_has_ports(struct instance *instance);
