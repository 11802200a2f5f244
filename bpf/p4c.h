/* The names that p4c-ebpf's output expects of its runtime, on the system's libbpf. */
#pragma once

#include <stdbool.h>

#define HP_USES_QDISCS
#include "pipeline.h"

#include <bpf/bpf_endian.h>

typedef __u8 u8;
typedef __u16 u16;
typedef __u32 u32;
typedef __u64 u64;
typedef __s8 i8, s8;
typedef __s16 i16, s16;
typedef __s32 i32, s32;
typedef __s64 i64, s64;
typedef unsigned long size_t;
typedef long ssize_t;

#define htons bpf_htons
#define htonl bpf_htonl
#define htonll bpf_cpu_to_be64
#define ntohll bpf_be64_to_cpu
#define bpf_htonll bpf_cpu_to_be64

#define load_byte(base, offset) hp_read8((const u8 *)(base) + (offset))
#define load_half(base, offset) hp_read16((const u8 *)(base) + (offset))
#define load_word(base, offset) hp_read32((const u8 *)(base) + (offset))
#define load_dword(base, offset) hp_read64((const u8 *)(base) + (offset))

#define REGISTER_START()
#define REGISTER_END()
#define BPF_ANNOTATE_KV_PAIR(...)
#define REGISTER_TABLE(...) REGISTER_TABLE_FLAGS(__VA_ARGS__, 0)
#define REGISTER_TABLE_FLAGS(name, map_type, key, value, entries, flags) \
	struct {                                                         \
		__uint(type, map_type);                                  \
		__uint(key_size, sizeof(key));                           \
		__uint(value_size, sizeof(value));                       \
		__uint(max_entries, entries);                            \
		__uint(map_flags, flags);                                \
	} name SEC(".maps");

#define BPF_MAP_LOOKUP_ELEM(map, ...) bpf_map_lookup_elem(&map, __VA_ARGS__)
#define BPF_MAP_UPDATE_ELEM(map, ...) bpf_map_update_elem(&map, __VA_ARGS__)

/* p4c has edited the packet by now, so it is too late to leave it to Linux. */
HP_INLINE __u32 hp_p4c_verdict(struct xdp_md *ctx, __u32 verdict, __u32 output_port, __u32 *port)
{
	if ((verdict == XDP_TX || verdict == XDP_REDIRECT) &&
	    hp_cannot_send(ctx, verdict, output_port))
		verdict = verdict == XDP_TX ? HP_TX_FAILED : HP_REDIRECT_FAILED;
	return hp_verdict(verdict, output_port, port);
}

#define HP_P4C_LAYOUT(condition) \
	_Static_assert(condition, "p4c lays this table out in a way that Hairpin cannot write")
#define HP_P4C_FIELD(type, field, at, bytes) \
	HP_P4C_LAYOUT(__builtin_offsetof(type, field) == at && sizeof(((type *)0)->field) == bytes)
