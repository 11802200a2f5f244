/*
 * What leaves a switch by its CPU port is an event. What comes in by it, the daemon writes to a
 * tap, which has a copy of the program as any port does.
 */
#pragma once

#include "event_rings.h"

HP_EVENT_RING(packet_in, HP_EVENT_RING_BYTES);

/* A ring takes a record of any size only from one piece of memory. */
struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__uint(key_size, sizeof(__u32));
	__uint(value_size, HP_LONGEST_FRAME);
} hp_packet_in_buffer SEC(".maps");

HP_INLINE int hp_is_cpu_port(__u32 port)
{
	return hp_port.has_cpu_port && port == hp_port.cpu_port;
}

/* `load` is the context's helper. This is 0 for a packet that is too long. */
#define hp_send_packet_in(load, context, offset, length)                                           \
	({                                                                                         \
		void *hp_bytes = bpf_map_lookup_elem(&hp_packet_in_buffer, &(__u32){ 0 });         \
		int hp_fits = hp_bytes && (length) - 1 < HP_LONGEST_FRAME;                         \
                                                                                                   \
		if (hp_fits && hp_packet_in_is_heard() &&                                          \
		    (load(context, offset, hp_bytes, hp_frame_bytes(length)) ||                    \
		     bpf_ringbuf_output(&hp_packet_in_ring, hp_bytes, hp_frame_bytes(length), 0))) \
			hp_lose_event(&hp_packet_in_lost, HP_RING_FULL);                           \
		hp_fits;                                                                           \
	})
