#include "rates.h"

#include <errno.h>
#include <math.h>

#define TICKS_A_SECOND (1e9 * (1 << HP_METER_TICK_BITS))
#define LONGEST_BURST_SECONDS 3600
#define HIGHEST_RATE 1e11

static int read_rate(json_t *given, struct hp_rate *rate)
{
	if (json_unpack(given, "[F, F!]", &rate->each_second, &rate->burst))
		return hp_fail(EINVAL, "a rate and a burst are finite numbers above 0");
	if (!rate->each_second && !rate->burst)
		return 0;
	if (rate->each_second <= 0 || rate->each_second > HIGHEST_RATE)
		return hp_fail(EINVAL, "a rate is above 0 and at most 100,000,000,000 a second, "
				       "or is 0 with a burst of 0");
	if (rate->burst < 1 || rate->burst > rate->each_second * LONGEST_BURST_SECONDS)
		return hp_fail(EINVAL,
			       "a burst is at least 1, and at most what its rate gives in an hour");
	return 0;
}

int hp_rates_read(json_t *committed, json_t *peak, struct hp_rates *rates)
{
	if (read_rate(committed, &rates->committed) || read_rate(peak, &rates->peak))
		return -EINVAL;
	if (rates->committed.each_second > rates->peak.each_second)
		return hp_fail(EINVAL,
			       "the committed rate comes first, and cannot be above the peak rate");
	return 0;
}

static json_t *describe_rate(struct hp_rate rate)
{
	json_int_t whole = rate.each_second;

	return json_pack("[o, I]",
			 whole == rate.each_second ? json_integer(whole) :
						     json_real(rate.each_second),
			 (json_int_t)rate.burst);
}

json_t *hp_rates_describe(const struct hp_rates *rates)
{
	if (!rates)
		return json_null();
	return json_pack("[o, o]", describe_rate(rates->committed), describe_rate(rates->peak));
}

static struct hp_bucket bucket_with(struct hp_rate rate)
{
	/* A cost of 0 would mean that the meter is not set. */
	uint64_t cost = rate.each_second ? llround(TICKS_A_SECOND / rate.each_second) : 1;

	return (struct hp_bucket){ .cost = cost, .depth = cost * (uint64_t)rate.burst };
}

struct hp_meter hp_meter_with(const struct hp_rates *rates)
{
	return (struct hp_meter){ bucket_with(rates->committed), bucket_with(rates->peak) };
}
