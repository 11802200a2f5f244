/* Finds the ports that a qdisc shapes, and tells the program which way to take to each port. */
#pragma once

#include "ports.h"

/* Set each port's `is_shaped`. A program that leaves such ports to Linux has none. */
void shaping_survey(struct ports *ports);

/* Whether the ports' programs may hand packets over to tc, and so need their filters. */
bool shaping_needs_filters(const struct ports *ports);

/* Tell the program of a port, if that has changed. A shaped one needs the filters in place. */
int shaping_publish(const struct ports *ports, struct port *port);
