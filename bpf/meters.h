/*
 * Two-rate, three-colour meters (RFC 2698), as elements of a register.
 *
 * A bucket holds no tokens, but the time at which it will be full again, so nothing has to
 * refill it. Times are in 4,096ths of a nanosecond, and wrap. A meter of zeros is always green.
 */
#pragma once

#define HP_METER_TICK_BITS 12

/* Another CPU may have read the clock this much later, and still have written first. */
#define HP_METER_SLACK (1000000000ULL << HP_METER_TICK_BITS)

enum { HP_GREEN, HP_YELLOW, HP_RED };

struct hp_bucket {
	__u64 cost;  /* the time that a packet, or a byte, takes to earn */
	__u64 depth; /* the time that a whole burst does */
	__u64 full_at;
};

struct hp_meter {
	struct hp_bucket committed, peak;
};

HP_INLINE __u64 hp_bucket_debt(const struct hp_bucket *bucket, __u64 now)
{
	__u64 debt = *(const volatile __u64 *)&bucket->full_at - now;

	return debt <= bucket->depth + HP_METER_SLACK ? debt : 0;
}

HP_INLINE int hp_bucket_lacks(const struct hp_bucket *bucket, __u64 now, __u32 amount)
{
	return hp_bucket_debt(bucket, now) + amount * bucket->cost > bucket->depth;
}

HP_INLINE void hp_bucket_take(struct hp_bucket *bucket, __u64 now, __u32 amount)
{
	if (hp_bucket_debt(bucket, now))
		__sync_fetch_and_add(&bucket->full_at, amount * bucket->cost);
	else
		bucket->full_at = now + amount * bucket->cost;
}

HP_INLINE __u32 hp_meter_colour(void *meters, __u32 index, __u32 amount)
{
	const struct hp_meter *meter = bpf_map_lookup_elem(meters, &index);
	__u64 now = bpf_ktime_get_ns() << HP_METER_TICK_BITS;

	if (!meter || !meter->peak.cost)
		return HP_GREEN;
	if (hp_bucket_lacks(&meter->peak, now, amount))
		return HP_RED;
	return hp_bucket_lacks(&meter->committed, now, amount) ? HP_YELLOW : HP_GREEN;
}

HP_INLINE void hp_meter_charge(void *meters, __u32 index, __u32 amount, __u32 colour)
{
	struct hp_meter *meter = bpf_map_lookup_elem(meters, &index);
	__u64 now;

	if (!meter || colour == HP_RED)
		return;
	now = bpf_ktime_get_ns() << HP_METER_TICK_BITS;
	hp_bucket_take(&meter->peak, now, amount);
	if (colour == HP_GREEN)
		hp_bucket_take(&meter->committed, now, amount);
}
