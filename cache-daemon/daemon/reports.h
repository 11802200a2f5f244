/* What an instance says of itself, as JSON. docs/commands.md describes the members. */
#pragma once

#include "instance.h"

json_t *report_status(struct instance *instance);
json_t *report_restored(const struct journal *journal);
json_t *report_stats(struct instance *instance);

json_t *report_link_name(const struct mirror *mirror, uint32_t ifindex); /* or JSON's null */
