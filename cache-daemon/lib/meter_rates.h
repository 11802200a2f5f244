/*
 * The rates that meters were given, which the kernel has only rounded. Each array of meters has a
 * table for them that exists only in the library: index -> struct hp_settings.
 */
#pragma once

#include <string.h>

#include "contents.h"

/* The key of the row for all meters that have none of their own. */
#define HP_ALL_METERS UINT32_MAX

/* A meter that does not have rates is always green. */
static inline struct hp_settings hp_meter_settings(const struct hp_contents *contents,
						   const struct hp_array_schema *meters,
						   uint32_t index)
{
	const struct hp_dict *rows = &contents->tables[meters->rates].entries;
	const struct hp_held *held =
		hp_dict_find(rows, &index) ?: hp_dict_find(rows, &(uint32_t){ HP_ALL_METERS });
	struct hp_settings settings = { 0 };

	if (held)
		memcpy(&settings, held->data, sizeof(settings));
	return settings;
}
