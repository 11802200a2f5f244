/* Reading netlink attributes without trusting their sizes. One that is absent or wrong is 0. */
#pragma once

#include <libmnl/libmnl.h>

#include "lib/base.h"

/* A run of attributes. */
struct attributes {
	const void *start;
	size_t size;
};

/* The message's family header, or NULL if it is too short for one. */
const void *message_header(const struct nlmsghdr *message, size_t size, struct attributes *rest);

/* Take the next attribute off the run, or return NULL. */
const struct nlattr *attribute_next(struct attributes *run);

#define for_each_attribute(attribute, run)                                          \
	for (struct attributes rest_ = (run), *once_ = &rest_; once_; once_ = NULL) \
		for (const struct nlattr *attribute; (attribute = attribute_next(&rest_));)

const struct nlattr *attribute_find(struct attributes run, uint16_t type);
struct attributes attribute_nested(const struct nlattr *attribute);

/* An unsigned number of 1, 2, 4 or 8 bytes. */
uint64_t attribute_number(const struct nlattr *attribute);

/* Copy the value if it has exactly this size. */
bool attribute_copy(const struct nlattr *attribute, void *to, size_t size);

/* Always a terminated string. */
void attribute_text(const struct nlattr *attribute, char *to, size_t size);

static inline uint64_t find_number(struct attributes run, uint16_t type)
{
	return attribute_number(attribute_find(run, type));
}

static inline struct attributes find_nested(struct attributes run, uint16_t type)
{
	return attribute_nested(attribute_find(run, type));
}
