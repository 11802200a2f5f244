"""A small XDP program for each of the nfp driver's rules, and what `check` must say of it."""

import subprocess
import sysconfig

_TEMPLATE = """\
#include <linux/bpf.h>
#include <bpf/bpf_helpers.h>
#define MAP(name, kind, key, value, count, flags) struct {{ __uint(type, BPF_MAP_TYPE_##kind); \\
    __uint(key_size, key); __uint(value_size, value); __uint(max_entries, count); \\
    __uint(map_flags, flags); }} name SEC(".maps")
#define OPAQUE(x) asm volatile("" : "+r"(x))
char terms[] SEC("license") = "GPL";
{top}
SEC("xdp") int probe(struct xdp_md *ctx) {{
    __u32 *p = (void *)(long)ctx->data, key[16] = {{ 0 }};
    if ((void *)(p + 16) > (void *)(long)ctx->data_end) return XDP_PASS;
    __u32 *value = bpf_map_lookup_elem(&table, key);
    if (!value) return XDP_PASS;
    {body}
    return XDP_TX;
}}
"""
BODY_LINE = 14
_HASH = "MAP(table, HASH, 4, 32, 16, 0);"


def _map(declaration, expected):
    return declaration, "p[0] = value[0];", expected


def _code(body, expected, top=""):
    return _HASH + top, body, expected


PROBES = {
    "hash": _map(_HASH, None),
    "array": _map("MAP(table, ARRAY, 4, 56, 16, 0);", None),
    "lpm": _map("MAP(table, LPM_TRIE, 8, 4, 16, BPF_F_NO_PREALLOC);", "LPM_TRIE"),
    "per_cpu": _map("MAP(table, PERCPU_ARRAY, 4, 4, 16, 0);", "PERCPU_ARRAY"),
    "lru": _map("MAP(table, LRU_HASH, 4, 4, 16, 0);", "LRU_HASH"),
    "no_prealloc": _map("MAP(table, HASH, 4, 4, 16, BPF_F_NO_PREALLOC);", "flags"),
    "long_key": _map("MAP(table, HASH, 60, 4, 16, 0);", "keys of 60 bytes"),
    "long_entry": _map("MAP(table, HASH, 28, 36, 16, 0);", "values of 36"),
    "most_entries": _map("MAP(table, HASH, 4, 4, 2048000, 0);", None),
    "more_entries": _map("MAP(table, HASH, 4, 4, 2048001, 0);", "2,048,001 entries"),
    "more_maps": _code("", "129 maps", "".join(f"MAP(m{n}, HASH, 4, 4, 1, 0);" for n in range(128))),
    "bss": _code("p[0] = global;", ".bss", "__u32 global;"),
    "rodata": _code("p[0] = primes[p[1] & 3];", ".rodata", "const __u32 primes[] = { 2, 3, 5, 7 };"),
    "redirect": _code("if (p[0]) return bpf_redirect(1, 0);", "no bpf_redirect"),
    "fib_lookup": _code("p[0] = bpf_fib_lookup(ctx, (void *)key, 64, 0);", "no bpf_fib_lookup"),
    "ktime": _code("p[0] = bpf_ktime_get_ns();", "no bpf_ktime_get_ns"),
    "csum_diff": _code("p[0] = bpf_csum_diff(0, 0, p, 4, 0);", "no bpf_csum_diff"),
    "map_update": _code("bpf_map_update_elem(&table, key, key, 0);", "no bpf_map_update_elem"),
    "map_delete": _code("bpf_map_delete_elem(&table, key);", "no bpf_map_delete_elem"),
    "helpers": _code(
        "p[0] = bpf_get_prandom_u32(); bpf_xdp_adjust_head(ctx, -4); bpf_xdp_adjust_tail(ctx, -4);",
        None,
    ),
    "ifindex": _code("p[0] = ctx->ingress_ifindex;", "cannot read ingress_ifindex"),
    "read_queue": _code("p[0] = ctx->rx_queue_index;", "cannot read rx_queue_index"),
    "data_meta": _code("p[0] = ctx->data_meta == ctx->data;", "cannot read data_meta"),
    "write_queue": _code("ctx->rx_queue_index = p[0];", None),
    "map_store": _code("value[0] = p[0];", "cannot store to a map"),
    "map_index": _code("p[0] = value[p[1] & 7];", "offset into a map's value is variable"),
    "add": _code("__sync_fetch_and_add(value + 1, 1); p[0] = value[0];", None),
    "read_and_add": _code("__sync_fetch_and_add(value, 1); p[0] = value[0];", "added to atomically"),
    "fetch_and_add": _code("p[0] = __sync_fetch_and_add(value, 1);", "only atomic operation"),
    "two_pointers": _code("__u32 *q = p[0] ? p + 2 : value; OPAQUE(q); p[1] = *q;", "another kind"),
    "modulo": _code("p[0] %= 7;", "no modulo"),
    "variable_divisor": _code("p[0] /= p[1];", "only by a constant"),
    "constant_divisor": _code("p[0] /= 7;", None),
    "wide_product": _code("*(__u64 *)p *= *(__u64 *)(p + 2);", "at most 32 bits"),
    "product": _code("p[0] *= p[1];", None),
    "loop": _code('_Pragma("nounroll") for (int i = 0; i < 8; i++) p[i] += value[i];', None),
    "packet_index": _code(
        "__u32 *q = p + (p[0] & 15); if ((void *)(q + 1) <= (void *)(long)ctx->data_end) *q = 0;",
        None,
    ),
    "subprogram": _code("p[0] = mix(p[1]);", None, "static __noinline __u32 mix(__u32 x) { return x ^ x >> 3; }"),
    "in_subprogram": _code("p[0] = mix(p[1]);", "no modulo", "static __noinline __u32 mix(__u32 x) { return x % 3; }"),
    "long": _code("p[0] = p[0] * p[1] + 1; OPAQUE(p);" * 100, None),
    "too_long": _code("p[0] = p[0] * p[1] + 1; OPAQUE(p);" * 250, "instructions, and the card has"),
    "v4": _code("p[0] = __builtin_bswap32(p[1]);", "newer than the driver"),
}  # fmt: skip


def compile_probe(name, folder):
    top, body, _ = PROBES[name]
    (folder / f"{name}.c").write_text(_TEMPLATE.format(top=top, body=body))
    command = ["clang-19", "--target=bpfel", "-O2", "-g", f"-mcpu={'v4' if name == 'v4' else 'v3'}"]
    command += [f"-I/usr/include/{sysconfig.get_config_var('MULTIARCH')}", "-c", f"{name}.c"]
    subprocess.run(command, cwd=folder, check=True)
    return folder / f"{name}.o"
