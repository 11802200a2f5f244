/*
 * The benchmarks' baseline: a forwarder of xdp-forward's design, with the checks that it makes and
 * no others. It is not Linux's equal on odd packets, and is not meant to be.
 */
#include <linux/bpf.h>
#include <linux/if_ether.h>
#include <linux/in.h>
#include <linux/ip.h>
#include <linux/ipv6.h>

#include <bpf/bpf_endian.h>
#include <bpf/bpf_helpers.h>

#define AF_INET 2
#define AF_INET6 10
#define IPV6_FLOWINFO_BITS 0x0fffffff

char program_license[] SEC("license") = "Dual BSD/GPL";

struct {
	__uint(type, BPF_MAP_TYPE_DEVMAP_HASH);
	__uint(max_entries, 64);
	__type(key, __u32);
	__type(value, __u32);
} ports SEC(".maps");

static __always_inline int has_route(struct xdp_md *ctx, struct bpf_fib_lookup *query)
{
	return bpf_fib_lookup(ctx, query, sizeof(*query), 0) == BPF_FIB_LKUP_RET_SUCCESS &&
	       bpf_map_lookup_elem(&ports, &query->ifindex);
}

static __always_inline int route_ipv4(struct xdp_md *ctx, struct bpf_fib_lookup *query,
				      struct iphdr *ip, void *end)
{
	__u32 checksum;

	if ((void *)(ip + 1) > end || ip->ttl <= 1)
		return 0;
	query->family = AF_INET;
	query->tos = ip->tos;
	query->l4_protocol = ip->protocol;
	query->tot_len = bpf_ntohs(ip->tot_len);
	query->ipv4_src = ip->saddr;
	query->ipv4_dst = ip->daddr;
	if (!has_route(ctx, query))
		return 0;
	checksum = ip->check + bpf_htons(0x0100);
	ip->check = checksum + (checksum >= 0xffff);
	ip->ttl--;
	return 1;
}

static __always_inline int route_ipv6(struct xdp_md *ctx, struct bpf_fib_lookup *query,
				      struct ipv6hdr *ip, void *end)
{
	if ((void *)(ip + 1) > end || ip->hop_limit <= 1)
		return 0;
	query->family = AF_INET6;
	query->flowinfo = *(__be32 *)ip & bpf_htonl(IPV6_FLOWINFO_BITS);
	query->l4_protocol = ip->nexthdr;
	query->tot_len = bpf_ntohs(ip->payload_len);
	*(struct in6_addr *)query->ipv6_src = ip->saddr;
	*(struct in6_addr *)query->ipv6_dst = ip->daddr;
	if (!has_route(ctx, query))
		return 0;
	ip->hop_limit--;
	return 1;
}

SEC("xdp")
int fib_forward(struct xdp_md *ctx)
{
	struct bpf_fib_lookup query = { .ifindex = ctx->ingress_ifindex };
	struct ethhdr *ethernet = (void *)(long)ctx->data;
	void *end = (void *)(long)ctx->data_end, *ip = ethernet + 1;
	int is_routed = 0;

	if (ip > end)
		return XDP_PASS;
	if (ethernet->h_proto == bpf_htons(ETH_P_IP))
		is_routed = route_ipv4(ctx, &query, ip, end);
	else if (ethernet->h_proto == bpf_htons(ETH_P_IPV6))
		is_routed = route_ipv6(ctx, &query, ip, end);
	if (!is_routed)
		return XDP_PASS;

	__builtin_memcpy(ethernet->h_dest, query.dmac, ETH_ALEN);
	__builtin_memcpy(ethernet->h_source, query.smac, ETH_ALEN);
	return bpf_redirect_map(&ports, query.ifindex, 0);
}
