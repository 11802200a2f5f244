/* A meter's rates as users give them, and the state that bpf/meters.h works on. */
#pragma once

#include <jansson.h>
#include <layout.h>

#include "base.h"

struct hp_rate {
	double each_second, burst;
};

struct hp_rates {
	struct hp_rate committed, peak;
};

/* Each is a pair of a rate a second and a burst. Returns 0 or -EINVAL. */
int hp_rates_read(json_t *committed, json_t *peak, struct hp_rates *rates);

/* As a pair of what hp_rates_read() takes; or null, for NULL. */
json_t *hp_rates_describe(const struct hp_rates *rates);

/* With full buckets. */
struct hp_meter hp_meter_with(const struct hp_rates *rates);
