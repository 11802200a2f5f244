/*
 * The record of which XDP programs and tc filters are an instance's own.
 *
 * Programs are attached by netlink, so that they outlive the daemon. Whoever comes next knows them
 * by their IDs, which are on file before they are attached. Each change names the program that it
 * expects to find, so nobody else's is ever touched. `hairpin status` reads the file too.
 */
#pragma once

#include "ports.h"

/* The record, which is empty if there is no file. */
json_t *attachments_read(const char *path);

/* A link's program, if the record has it. */
struct attachment {
	int program; /* a new descriptor, or -1 */
	enum mode mode;
};

struct attachment attachments_find(json_t *record, const struct link_message *link);

/* Write a record of these ports' programs, and of those in `earlier`. Either may be NULL. */
int attachments_write(const char *path, const struct ports *ports, json_t *earlier);

/* Put `program` in place of `expected`. Either may be -1 for none. Fails with the driver's words.
 */
int attachment_exchange(uint32_t ifindex, enum mode mode, int expected, int program);

/* Put the port's filter on record, with `earlier`, and attach it; unless its program needs none. */
int attachments_add_filter(const struct ports *ports, struct port *port, json_t *earlier);

/*
 * Detach the programs of a record from all interfaces but these ports, which may be NULL. Then
 * remove the record's filters from all.
 */
void attachments_detach(json_t *record, const struct ports *kept);

/* The same for the record on file, which is then removed. */
void attachments_detach_all(const char *path);
