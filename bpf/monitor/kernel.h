/* The few members of Linux's structures that the monitor reads. libbpf finds where they lie. */
#pragma once

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct hlist_node {
	struct hlist_node *next;
};

struct hlist_head {
	struct hlist_node *first;
};

struct nf_hook_entry {
	void *hook;
};

/* After its entries come as many pointers to struct nf_hook_ops. */
struct nf_hook_entries {
	__u16 num_hook_entries;
	struct nf_hook_entry hooks[];
};

enum nf_hook_ops_type { NF_HOOK_OP_UNDEFINED, NF_HOOK_OP_BPF = 2 };

#define NF_INET_PRE_ROUTING 0
#define NF_IP_PRI_CONNTRACK (-200) /* IPv6's too */

struct nf_hook_ops {
	enum nf_hook_ops_type hook_ops_type : 8;
	int priority;
};

struct netns_nf {
	struct nf_hook_entries *hooks_ipv4[5];
	struct nf_hook_entries *hooks_ipv6[5];
};

struct net {
	struct hlist_head *dev_index_head;
	struct netns_nf nf;
	__u64 net_cookie;
};

typedef struct {
	struct net *net;
} possible_net_t;

struct qdisc_skb_head {
	__u32 qlen;
};

struct Qdisc {
	struct qdisc_skb_head q;
};

struct netdev_queue {
	struct Qdisc *qdisc_sleeping;
};

struct net_device {
	int ifindex;
	struct Qdisc *qdisc;
	struct netdev_queue *_tx;
	unsigned int real_num_tx_queues;
	void *rx_handler;
	possible_net_t nd_net;
	struct hlist_node index_hlist;
};

struct nsproxy {
	struct net *net_ns;
};

struct task_struct {
	struct nsproxy *nsproxy;
};

struct bpf_prog_aux {
	__u32 id;
};

struct bpf_prog {
	struct bpf_prog_aux *aux;
};

#pragma clang attribute pop
