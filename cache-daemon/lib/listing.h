/* A table's entries as they were at one moment, handed out in order, a page at a time. */
#pragma once

#include "program.h"

struct hp_selection {
	size_t table;
	const void *key; /* only the entries whose keys start with these bytes, or NULL for all */
	size_t key_bytes;
	bool only_default;
	bool as_numbers; /* see hp_entry_numbers() */
};

struct hp_listing *hp_listing_take(const struct hp_program *program,
				   const struct hp_selection *selection);
void hp_listing_free(struct hp_listing *listing);

/* The result of the method `entries`. The program that it was taken from must still be open. */
json_t *hp_listing_page(struct hp_listing *listing);

/* The offset of the next page. */
size_t hp_listing_offset(const struct hp_listing *listing);
