/*
 * A program only asks for a packet to be sent. Linux reports a failure later, at a tracepoint.
 * These count it against the port that the packet came in by.
 */
#pragma once

#include <linux/errno.h>

const volatile __u64 own_namespace SEC(".rodata.namespace");

#define PORT_MAP(name, entries)                       \
	struct {                                      \
		__uint(type, BPF_MAP_TYPE_HASH);      \
		__uint(max_entries, entries);         \
		__uint(map_flags, BPF_F_NO_PREALLOC); \
		__type(key, __u32);                   \
		__type(value, __u32);                 \
	} name SEC(".maps")

/* From a program's ID, or from the ifindex of a port or a bond's member, to the port's position. */
PORT_MAP(port_of_program, 2 * HP_MAX_PORTS);
PORT_MAP(port_of_device, 16 * HP_MAX_PORTS);

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, HP_MAX_PORTS + 1); /* the CPU port comes after the others */
	__type(key, __u32);
	__type(value, __u64[HP_LOSSES]);
} losses SEC(".maps");

HP_INLINE const __u32 *port_running(const struct bpf_prog *program)
{
	__u32 id = BPF_CORE_READ(program, aux, id);

	return bpf_map_lookup_elem(&port_of_program, &id);
}

HP_INLINE const __u32 *port_having(const struct net_device *device)
{
	__u32 ifindex = BPF_CORE_READ(device, ifindex);

	if (BPF_CORE_READ(device, nd_net.net, net_cookie) != own_namespace)
		return NULL;
	return bpf_map_lookup_elem(&port_of_device, &ifindex);
}

HP_INLINE int count_loss(const __u32 *port, enum hp_loss loss, __u64 packets)
{
	__u64 *counts = port ? bpf_map_lookup_elem(&losses, port) : NULL;

	if (counts)
		counts[loss] += packets;
	return 0;
}

HP_INLINE int count_unsent(const __u32 *from, const struct net_device *device, __u64 packets)
{
	const __u32 *to = port_having(device);

	if (from && to && *from == *to)
		return count_loss(from, HP_LOST_TRANSMITTING, packets);
	return count_loss(from, HP_LOST_REDIRECTING, packets);
}

SEC("raw_tp/xdp_redirect_err")
int BPF_PROG(redirect_refused, const struct net_device *device, const struct bpf_prog *program,
	     const void *target, int error, enum bpf_map_type map_type)
{
	const __u32 *port = port_running(program);

	if (map_type == BPF_MAP_TYPE_XSKMAP || map_type == BPF_MAP_TYPE_CPUMAP)
		return count_loss(port, HP_LOST_DIVERTING, 1);
	if (error == -EMSGSIZE)
		return count_loss(port, HP_LOST_OVER_MTU, 1);
	return count_loss(port, HP_LOST_REDIRECTING, 1);
}

/* This one runs for every bulk of frames that any program redirects, so it must leave early. */
SEC("raw_tp/xdp_devmap_xmit")
int BPF_PROG(bulk_redirected, const struct net_device *from, const struct net_device *to, int sent,
	     int drops)
{
	return drops ? count_unsent(port_having(from), to, drops) : 0;
}

/* Generic XDP reports a redirect that it could not send as XDP_TX, on the egress device. */
SEC("raw_tp/xdp_exception")
int BPF_PROG(transmit_refused, const struct net_device *device, const struct bpf_prog *program,
	     __u32 verdict)
{
	return verdict == XDP_TX ? count_unsent(port_running(program), device, 1) : 0;
}

SEC("raw_tp/xdp_bulk_tx")
int BPF_PROG(bulk_transmitted, const struct net_device *device, int sent, int drops)
{
	return drops ? count_loss(port_having(device), HP_LOST_TRANSMITTING, drops) : 0;
}
