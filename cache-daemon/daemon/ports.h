/*
 * The interfaces that the program is attached to.
 *
 * Each is attached by a BPF link that only this process holds, so it is detached when the daemon
 * ends, however it ends, and nobody else's program is ever touched.
 */
#pragma once

#include <string.h>

#include "abilities.h"
#include "config.h"

struct port {
	char name[IF_NAMESIZE], driver[32];
	uint32_t ifindex;
	bool is_virtual; /* the card is Hairpin's own make-believe */
	enum mode mode;	 /* of the host's program */
	char not_offloaded[2 * ADVICE_BYTES];
	bool fell_back; /* to generic, as the driver has no XDP of its own */
	struct hp_port_config config;
	struct bpf_object *copy;
	struct bpf_object *probe; /* loaded when first asked for */
	int link;
	struct abilities abilities;
};

struct ports {
	const struct hp_program *program;
	struct port all[HP_MAX_PORTS];
	size_t count;
};

#define for_each_port(each, ports) \
	for (struct port *each = (ports)->all; each < (ports)->all + (ports)->count; each++)

static inline bool port_is_nfp(const struct port *port)
{
	return !strcmp(port->driver, "nfp");
}

/* Find the interfaces and load a copy of the program for each. Close them even if this fails. */
int ports_open(struct ports *ports, const struct config *config, const struct hp_program *program);

/* Attach all or none. The links of `old`, if given, are taken over without a gap. */
int ports_attach(struct ports *ports, struct ports *old);
void ports_close(struct ports *ports);

struct port *ports_find(const struct ports *ports, uint32_t ifindex);

/* Follow a change to the interface, and probe its abilities again. */
void port_refresh(struct ports *ports, struct port *port, const struct link_message *link);

/* A bond's program runs in its members, so it sees only the tags that they leave in place. */
void port_add_member(struct port *bond, const struct link_message *member);

/* How many packets the FIB helper has forwarded. */
uint64_t ports_helper_packets(struct ports *ports);
