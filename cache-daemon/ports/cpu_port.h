/*
 * The way into a switch by its CPU port: a tap, with a copy of the program as on any port.
 *
 * Only what the daemon writes to it reaches that program. It has no carrier, so Linux gives it no
 * address and sends it nothing. It goes, with its program and filter, when the daemon lets go of
 * it.
 *
 * BPF_PROG_TEST_RUN would need no device. But with live frames it takes no jumbo frame, and without
 * them Linux 6.1 lets other packets interrupt the program while that holds a lock.
 */
#pragma once

#include "ports.h"

/* Make the tap and start its program, if the switch has a CPU port. Close it even if this fails. */
int cpu_port_open(struct ports *ports, const struct ports_config *config);
void cpu_port_close(struct ports *ports);

/* Run packets, given in hex, through the program. If one is malformed, none is run. */
int cpu_port_send(const struct ports *ports, json_t *packets);
