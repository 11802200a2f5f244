/* Passing a packet to Linux on another CPU. The loader sizes the map, and fills it. */
#pragma once

struct {
	__uint(type, BPF_MAP_TYPE_CPUMAP);
	__uint(max_entries, 1);
	__uint(key_size, sizeof(__u32));
	__uint(value_size, sizeof(__u32));
} hp_cpus SEC(".maps");

HP_INLINE __u32 hp_pass_to_cpu(__u32 cpu)
{
	return hp_divert(&hp_cpus, cpu);
}
