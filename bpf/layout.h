/* What kernel-side code and user space must agree on. */
#pragma once

#include <linux/types.h>

/* Describing inlined code to a debugger takes clang quadratic time, and the kernel needs none. */
#ifdef HP_NO_DEBUG
#define HP_INLINE static inline __attribute__((always_inline, unused, nodebug))
#else
#define HP_INLINE static inline __attribute__((always_inline, unused))
#endif
#define HP_UNUSED __attribute__((unused))

/*
 * A table is a variable in the program's .bss, which user space maps and writes while programs
 * read it: a header, an index from keys to entry words, and the records that those words name.
 * What changes under a reader is always one aligned number, of at most 64 bits.
 *
 * A key is an array of 64-bit numbers, filled from the first one's top bit.
 */
#define HP_TABLE_HEADER_BYTES 64
#define HP_MAX_KEY_BITS 512

/* The start of each record of a table with a direct counter. */
struct hp_counts {
	__u64 packets, bytes;
};

#define HP_METER_TICK_BITS 12

/* meters.h says how these work. */
struct hp_bucket {
	__u64 cost;  /* the time that a packet, or a byte, takes to earn */
	__u64 depth; /* the time that a whole burst does */
	__u64 full_at;
};

struct hp_meter {
	struct hp_bucket committed, peak;
};

/* Of a custom CRC, as BMv2 takes them. Until they are set, it is a crc16 or a crc32. */
struct hp_crc_parameters {
	__u32 polynomial, initial, final_xor;
	__u8 reflects_data, reflects_remainder, is_set;
};

/* The most bytes that a CRC takes at once. Those of a five-tuple of IPv4 are 13. */
#define HP_CRC_SLICES 16

struct hp_crc_table {
	__u32 slices[HP_CRC_SLICES][256];
};

/* crc.h says how these work. */
struct hp_crc_version {
	__u32 start, final_xor;
	__u16 reflects_data, reflects_remainder;
	struct hp_crc_table table;
};

struct hp_custom_crc {
	__u32 current;
	__u64 grace_period; /* of the library: after it, no packet reads the other version */
	struct hp_crc_version versions[2];
};

/* Apart from the tables, so that a program and its successor can take the same locks. */
#define HP_LOCKS_SECTION ".data.hp_locks"

/* The number that `count` bits of a key make, from 1 to 32 of them. */
HP_INLINE __u32 hp_key_bits(const __u64 *key, unsigned int offset, unsigned int count)
{
	__u64 bits = key[offset / 64] << offset % 64;

	if (offset % 64 + count > 64)
		bits |= key[offset / 64 + 1] >> (64 - offset % 64);
	return bits >> (64 - count);
}

/* Each packet adds one to a single counter of its port. The first five are XDP's verdicts. */
#define HP_REASONS 256
enum {
	HP_REPLICATE = 5, /* from a pipeline: it is for the replication step. Counted: multicast */
	HP_DIVERTED,	  /* passed to another CPU, or to a socket */
	HP_PROBED_PORT,	  /* grows by the port that a probe's packet would go to */
	HP_LOOP_LIMIT,	  /* it was resubmitted, recirculated or cloned too often */

	/* Lost, although the program had chosen a way out. */
	HP_OVER_MTU,
	HP_HAND_OVER_FAILED,
	HP_REDIRECT_FAILED,
	HP_TX_FAILED,

	/* Never counted: they end one of a packet's passes through the pipeline, in a test. */
	HP_PASS_CLONED,
	HP_PASS_RESUBMITTED,
	HP_PASS_RECIRCULATED,

	HP_OUTCOME_FIB = 16,				/* forwarded by the helper, by reason */
	HP_OUTCOME_STACK = HP_OUTCOME_FIB + HP_REASONS, /* left to Linux, by reason */
	HP_OUTCOMES = HP_OUTCOME_STACK + HP_REASONS,
};

/* A program is loaded once for each port, and these are constants to the verifier. */
struct hp_port_config {
	__u32 ifindex; /* 0: ask the context */
	__u32 number; /* the program's name for the port: its ifindex, or what the operator chose */
	__u32 is_sole_ingress; /* or else input_port is the device, such as a bond's member */
	__u32 is_probe;	       /* this copy is not attached; it answers what-if questions */
	__u32 is_veth;	       /* XDP_TX is then done as a redirect */
	__u32 multi_buffer;    /* the MTU admits packets that span buffers */
	__u64 secret;	       /* of replication/tickets.h */
	__u32 is_captured;     /* the daemon loads such a copy while anybody captures */
	__u32 has_cpu_port, cpu_port;
	__u32 is_cpu_port;
	__u32 packet_offset; /* HP_PACKET_OUT_PREFIX_BYTES there, and else 0 */
};

/* Linux takes no frame of under 14 bytes, so a packet-out comes behind this many zeros. */
#define HP_PACKET_OUT_PREFIX_BYTES 16

/* Of the CPU port and of the replication step. */
#define HP_LONGEST_FRAME (1 << 14)
#define HP_LONGEST_PACKET_OUT 16000

/* Where Linux keeps the lengths of a device's queues. bpf/monitor finds that out. */
struct hp_queues {
	__u64 first;	     /* the address of a pointer to a qdisc */
	__u32 count, stride; /* of such pointers */
	__u64 length_offset; /* in a qdisc */
};

/* A port, for those who send to it by tc. It has queues only while a qdisc shapes it. */
struct hp_link {
	__u32 ifindex, is_shaped;
	struct hp_queues queues;
};

/* Which frames a driver would drop or cut on their way from one port to another. 0 is none. */
typedef __u16 hp_limit;
enum {
	HP_LIMIT_CPUS = 0x1fff, /* unless these bits are 0, it has queues for that many CPUs */
	HP_LIMIT_NO_CARRIER = 0x2000,
	HP_LIMIT_ONE_BUFFER = 0x4000,
	HP_LIMIT_CLOSED = 0x8000,
};

#define HP_LIMIT_SLOTS 1024

/* In place of the longest frame, so that XDP_TX reads no second word to find a shaped port. */
#define HP_ONLY_BY_QDISC 1

/* What one port's copy of the program may send. The daemon rewrites it as the ports change. */
struct hp_limits {
	__u32 longest_frame; /* that XDP_TX may send; 0 for any */
	__u16 has_any;	     /* of those below, so that most packets need not look */
	hp_limit transmit;
	/* By the port's number. Numbers that share a slot share the stricter limit. */
	hp_limit redirect[HP_LIMIT_SLOTS];
};

#define HP_MAX_PORTS 256

/* Of a frame on its way from XDP to the replication step. The IEEE keeps it for local use. */
#define HP_TICKET_ETHERTYPE 0x88b6

/* For each port that the FIB helper may send to: the longest IPv4 and IPv6 packet, or 0. */
struct hp_fib_port {
	__u16 mtu4;
	__u16 mtu6;
};

/* What BPF_PERF_EVENT_OUTPUT() hands to user space. */
struct hp_report {
	__u32 port, length;
	__u8 start[2032];
};

/* Of events.h: the size of a ring and of a message, and why a message was lost. */
#define HP_EVENT_RING_BYTES (1 << 20)
#define HP_MAX_EVENT_WORDS 1024
enum { HP_NO_LISTENER, HP_RING_FULL, HP_LOSS_CAUSES };

/* Of port/live/capture.h. The packet's first bytes follow. */
struct hp_captured {
	__u64 time;
	__u32 port, is_outbound;
	__u32 outcome, length;
};
#define HP_CAPTURE_RING_BYTES (4 << 20)

/* In a message, a varbit starts with its count of bytes. */
#define HP_VARBIT_LENGTH_BITS 16

#define HP_TRACE_WORDS 4096

struct hp_steps {
	__u64 count;
	__u64 words[HP_TRACE_WORDS];
};

/* A test build finds this before each packet. */
struct hp_test_ports {
	__u32 in;
	__u32 out;
};
#define HP_TEST_PREFIX_BYTES 16

/* The end of a pass in a test build's replication step. One that sends also queues its bytes. */
struct hp_test_pass {
	__u32 outcome, is_original;
	__u32 has_port, port;
	__u32 length;
	__u32 traced_words; /* so far */
};
#define HP_TEST_OUTPUT_BYTES 4096
