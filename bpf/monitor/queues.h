/* Where a device's qdiscs are. The generated programs read their lengths, and have no relocations.
 */
#pragma once

struct hp_queues found_queues SEC(".data.queues");

/* Returns 0 if it has found them. */
SEC("raw_tp")
int BPF_PROG(find_queues, int ifindex)
{
	struct net_device *device = find_device(ifindex);
	struct netdev_queue *first = BPF_CORE_READ(device, _tx);
	/* A root such as mq holds no packets, and has a child for each of the device's queues. */
	int has_one = BPF_CORE_READ(device, qdisc) == BPF_CORE_READ(first, qdisc_sleeping);

	found_queues = (struct hp_queues){
		.first = (__u64)first + bpf_core_field_offset(struct netdev_queue, qdisc_sleeping),
		.count = has_one ? 1 : BPF_CORE_READ(device, real_num_tx_queues),
		.stride = bpf_core_type_size(struct netdev_queue),
		.length_offset = bpf_core_field_offset(struct Qdisc, q.qlen),
	};
	return !device;
}
