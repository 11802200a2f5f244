/* The daemon's eyes in the kernel. One object, as relocating each takes libbpf some time. */
#include <linux/bpf.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>
#include <bpf/bpf_tracing.h>

#include "kernel.h"
#include "monitor.h"

#include "death.h"
#include "hooks.h"
#include "losses.h"
#include "queues.h"

char hp_license[] SEC("license") = "Dual BSD/GPL";
