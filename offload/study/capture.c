/* Reads the destinations of a capture. In C, as Python would take a minute over a big one. */
#include <errno.h>
#include <net/ethernet.h>
#include <pcap/pcap.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "lib/dict.h"
#include "study.h"

#define ETHERTYPE_QINQ 0x88a8

/* Where a frame has its EtherType, if anywhere, and where its payload starts. */
static const struct link {
	int type, protocol, payload;
} links[] = {
	{ DLT_EN10MB, 12, 14 }, { DLT_LINUX_SLL, 14, 16 }, { DLT_LINUX_SLL2, 0, 20 },
	{ DLT_RAW, -1, 0 },	{ DLT_IPV4, -1, 0 },	   { DLT_IPV6, -1, 0 },
	{ DLT_NULL, -1, 4 },	{ DLT_C_HDLC, 2, 4 },
};

static bool find_destination(const struct link *link, const uint8_t *frame, size_t size,
			     struct hp_address *address)
{
	size_t start = link->payload;

	for (int at = link->protocol; at >= 0 && start <= size; at = start + 2, start += 4) {
		int protocol = frame[at] << 8 | frame[at + 1];

		if (protocol == ETHERTYPE_IP || protocol == ETHERTYPE_IPV6)
			break;
		if (protocol != ETHERTYPE_VLAN && protocol != ETHERTYPE_QINQ)
			return false;
	}
	*address = (struct hp_address){ .is_ipv6 = start + 40 <= size && frame[start] >> 4 == 6 };
	if (address->is_ipv6)
		return memcpy(address->bytes, frame + start + 24, 16);
	return start + 20 <= size && frame[start] >> 4 == 4 &&
	       memcpy(address->bytes, frame + start + 16, 4);
}

static int read_packets(struct hp_trace *trace, pcap_t *file, const struct link *link, size_t most)
{
	struct hp_dict numbers = HP_DICT(sizeof(struct hp_address), sizeof(uint32_t));
	size_t time_room = 0, packet_room = 0;
	struct pcap_pkthdr *header;
	struct hp_address address;
	const uint8_t *frame;
	double start = 0, now = 0;
	int result;

	while ((result = pcap_next_ex(file, &header, &frame)) == 1 && trace->packet_count <= most) {
		size_t at = trace->packet_count;
		double time = header->ts.tv_sec + header->ts.tv_usec / 1e6;
		uint32_t *number;

		if (!find_destination(link, frame, header->caplen, &address))
			continue;
		number = hp_dict_add(&numbers, &address);
		*number = *number ?: numbers.count;
		start = at ? start : time;
		trace->times = hp_grow(trace->times, &time_room, at + 1, sizeof(*trace->times));
		trace->packets = hp_grow(trace->packets, &packet_room, at + 1, sizeof(uint32_t));
		trace->times[at] = now = MAX(now, time - start);
		trace->packets[trace->packet_count++] = *number - 1;
	}
	trace->destination_count = numbers.count;
	trace->destinations = hp_alloc(numbers.count, sizeof(address));
	hp_dict_for_each(uint32_t, number, &numbers)
		memcpy(&trace->destinations[*number - 1], hp_dict_key(&numbers, number),
		       sizeof(address));
	hp_dict_clear(&numbers);
	if (trace->packet_count > most)
		return hp_fail(E2BIG, "a trace may have at most %zu packets", most);
	return result == PCAP_ERROR ? hp_fail(EINVAL, "%s", pcap_geterr(file)) : 0;
}

int hp_trace_read(struct hp_trace *trace, const char *path, size_t most)
{
	char complaint[PCAP_ERRBUF_SIZE];
	pcap_t *file = pcap_open_offline(path, complaint);
	int err;

	*trace = (struct hp_trace){ 0 };
	if (!file)
		return hp_fail(EINVAL, "%s", complaint);
	err = hp_fail(EINVAL, "its link type is %s, and not Ethernet, raw IP or Linux's own",
		      pcap_datalink_val_to_description_or_dlt(pcap_datalink(file)));
	for (size_t i = 0; i < ARRAY_SIZE(links); i++)
		if (links[i].type == pcap_datalink(file))
			err = read_packets(trace, file, &links[i], most);
	pcap_close(file);
	return err;
}

void hp_trace_free(struct hp_trace *trace)
{
	free(trace->times);
	free(trace->packets);
	free(trace->destinations);
}
