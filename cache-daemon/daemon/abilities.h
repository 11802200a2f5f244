/* What a port's driver, and for a veth its peer, can do for XDP. */
#pragma once

#include "netlink/messages.h"

#define ADVICE_BYTES 160

struct abilities {
	bool redirects;
	uint32_t longest_packet; /* that can be sent out of it */

	/* Each is empty, or says what is wrong and how to mend it. */
	char cannot_send[ADVICE_BYTES];
	char hides_tags[ADVICE_BYTES];
	char spoils_checksums[ADVICE_BYTES];
};

struct usage {
	bool is_native;	      /* this port's program runs in the driver */
	bool any_is_native;   /* so this port can be sent XDP frames */
	bool is_alone;	      /* so it only ever sends back */
	bool any_has_buffers; /* so it can be sent frames that span several */
};

struct abilities abilities_probe(const struct link_message *link, const char *driver,
				 struct usage usage);

/* The driver's name, or an empty string. Returns whether the interface is of the virtual card. */
bool interface_driver(const char *name, char driver[32]);
