/*
 * Hooks on the forwarding path that netlink does not show. The daemon runs these programs itself,
 * so they look at its network namespace. Past their bounds they answer yes, which is safe.
 */
#pragma once

#define DEVICE_BUCKETS 256 /* NETDEV_HASHENTRIES */
#define LONGEST_LIST 64

HP_INLINE struct net *current_namespace(void)
{
	struct task_struct *task = (struct task_struct *)bpf_get_current_task();

	return BPF_CORE_READ(task, nsproxy, net_ns);
}

HP_INLINE void *pointer_at(const void *array, __u32 index)
{
	void *pointer = NULL;

	bpf_probe_read_kernel(&pointer, sizeof(pointer), (void *const *)array + index);
	return pointer;
}

HP_INLINE struct net_device *find_device(int ifindex)
{
	struct net *net = current_namespace();
	struct hlist_node *node =
		pointer_at(BPF_CORE_READ(net, dev_index_head), ifindex & (DEVICE_BUCKETS - 1));

	for (int i = 0; node && i < LONGEST_LIST; i++, node = BPF_CORE_READ(node, next)) {
		struct net_device *device =
			(void *)node - bpf_core_field_offset(struct net_device, index_hlist);

		if (BPF_CORE_READ(device, ifindex) == ifindex)
			return device;
	}
	return NULL;
}

/* A macvlan or ipvlan has one on its lower device, whichever namespace it is in itself. */
SEC("raw_tp")
int BPF_PROG(has_rx_handler, int ifindex)
{
	struct net_device *device = find_device(ifindex);

	return !device || BPF_CORE_READ(device, rx_handler);
}

/* The registrations on one of netfilter's hooks. Returns how many there are. */
HP_INLINE __u32 find_hook_ops(int is_ipv6, __u32 hook, const void **all_ops)
{
	struct net *net = current_namespace();
	struct nf_hook_entries *entries;
	__u32 count;

	if (!bpf_core_field_exists(net->nf))
		return 0;
	entries = is_ipv6 ? pointer_at(&net->nf.hooks_ipv6, hook) :
			    pointer_at(&net->nf.hooks_ipv4, hook);
	count = BPF_CORE_READ(entries, num_hook_entries);
	*all_ops = (void *)entries + bpf_core_field_offset(struct nf_hook_entries, hooks) +
		   count * bpf_core_type_size(struct nf_hook_entry);
	return count;
}

/* A BPF link says which hook it is on, but not in which namespace. */
SEC("raw_tp")
int BPF_PROG(has_netfilter_program, int is_ipv6, __u32 hook)
{
	const void *all_ops = NULL;
	__u32 count = find_hook_ops(is_ipv6, hook, &all_ops);

	for (__u32 i = 0; i < count && i < LONGEST_LIST; i++) {
		struct nf_hook_ops *ops = pointer_at(all_ops, i);

		if (BPF_CORE_READ_BITFIELD_PROBED(ops, hook_ops_type) == NF_HOOK_OP_BPF)
			return 1;
	}
	return count > LONGEST_LIST;
}

/* Conntrack leaves the hooks with the last rule that needs it, and keeps its entries. */
SEC("raw_tp")
int BPF_PROG(lacks_conntrack, int is_ipv6)
{
	const void *all_ops = NULL;
	__u32 count = find_hook_ops(is_ipv6, NF_INET_PRE_ROUTING, &all_ops);

	for (__u32 i = 0; i < count && i < LONGEST_LIST; i++) {
		struct nf_hook_ops *ops = pointer_at(all_ops, i);

		if (BPF_CORE_READ_BITFIELD_PROBED(ops, hook_ops_type) == NF_HOOK_OP_UNDEFINED &&
		    BPF_CORE_READ(ops, priority) == NF_IP_PRI_CONNTRACK)
			return 0;
	}
	return 1;
}
