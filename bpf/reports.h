/* Copies of packets, for user space. While the ring is full, new ones are lost. */
#pragma once

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 1 << 21);
} hp_reports SEC(".maps");

HP_INLINE void hp_report(struct xdp_md *ctx)
{
	struct hp_report *report = bpf_ringbuf_reserve(&hp_reports, sizeof(*report), 0);
	__u64 size;

	if (!report)
		return;
	report->port = hp_ingress(ctx);
	size = report->length = hp_length(ctx);
	size = hp_pinned((size < sizeof(report->start) ? size : sizeof(report->start)) - 1);
	if (size < sizeof(report->start))
		bpf_xdp_load_bytes(ctx, HP_PACKET_OFFSET, report->start, size + 1);
	bpf_ringbuf_submit(report, BPF_RB_NO_WAKEUP);
}
