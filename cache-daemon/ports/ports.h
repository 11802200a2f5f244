/* The interfaces that the program is attached to, each with its own copy of it. */
#pragma once

#include <string.h>

#include "abilities.h"
#include "config.h"
#include "monitor.h"
#include "replication.h"

struct port {
	char name[IF_NAMESIZE], driver[32];
	uint32_t ifindex;
	bool is_virtual;  /* the card is Hairpin's own make-believe */
	bool is_trusted;  /* the operator vouches for what we cannot see or set */
	bool is_attached; /* the program is, or is about to replace an earlier one */
	bool is_shaped;	  /* what the program sends by it goes through tc, to its qdisc */
	enum mode mode;	  /* of the host's program */
	char not_offloaded[2 * ADVICE_BYTES];
	char not_native[2 * ADVICE_BYTES]; /* why `auto` chose generic XDP */
	struct hp_port_config config;
	struct hp_copy *copy;
	struct hp_copy *probe; /* loaded when first asked for */
	struct filter filter;
	struct abilities abilities;
	struct hp_limits limits; /* as `copy` has them */
	struct hp_link link;	 /* as the program has it */
};

struct ports {
	const struct hp_program *program;
	struct journal *journal;
	struct monitor *monitor;
	const char *attachments; /* the path of that record */
	bool are_of_a_switch;
	uint32_t snap_length; /* 0 while nobody captures */
	struct port all[HP_MAX_PORTS + 1];
	size_t count;
	struct port *cpu; /* NULL, or the CPU port, which comes after the `count` others */
	int tap;	  /* the CPU port's descriptor */
};

#define for_each_port(each, ports) \
	for (struct port *each = (ports)->all; each < (ports)->all + (ports)->count; each++)

#define for_each_port_and_cpu(each, ports)        \
	for (__auto_type each = &(ports)->all[0]; \
	     each < (ports)->all + (ports)->count + !!(ports)->cpu; each++)

static inline bool port_is_nfp(const struct port *port)
{
	return !strcmp(port->driver, "nfp");
}

static inline uint32_t port_position(const struct ports *ports, const struct port *port)
{
	return port - ports->all;
}

/* Find the interfaces and load a copy of the program for each. Close them even if this fails. */
int ports_open(struct ports *ports, const struct ports_config *config,
	       const struct hp_program *program, struct journal *journal, const char *attachments);

/* This detaches nothing. */
void ports_close(struct ports *ports);

struct port *ports_find(const struct ports *ports, uint32_t ifindex);
bool ports_any_native(const struct ports *ports);

/* Make the ports fit for XDP, again if need be, and tell each one's program what it may send. */
void ports_prepare(struct ports *ports);

/* The same, for ports at work: it also restores the features that they no longer need. */
void ports_refresh(struct ports *ports);

/* Have the programs capture so many bytes of each frame, or with 0 stop. It loads them again. */
int ports_capture(struct ports *ports, uint32_t snap_length);

/* How many of the port's packets have had each outcome. One that was lost is not among the sent. */
void port_outcomes(const struct ports *ports, const struct port *port,
		   uint64_t outcomes[HP_OUTCOMES]);

/* How many packets the FIB helper has forwarded. */
uint64_t ports_helper_packets(struct ports *ports);
