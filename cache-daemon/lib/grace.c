/*
 * Waiting for an RCU grace period from user space.
 *
 * The kernel waits for one after each update of a map of maps, so that no program can still be
 * using the old inner map. membarrier() would do the same, but is refused under nohz_full.
 */
#include <bpf/bpf.h>
#include <err.h>
#include <stdlib.h>

#include "pool.h"

bool hp_has_readers;

void hp_wait_for_readers(void)
{
	static int inner = -1, outer = -1;
	uint32_t key = 0;

	if (!hp_has_readers)
		return;
	if (outer < 0) {
		LIBBPF_OPTS(bpf_map_create_opts, options);

		inner = bpf_map_create(BPF_MAP_TYPE_ARRAY, "hp_grace", sizeof(key), 1, 1, NULL);
		options.inner_map_fd = inner;
		outer = bpf_map_create(BPF_MAP_TYPE_ARRAY_OF_MAPS, "hp_grace", sizeof(key),
				       sizeof(inner), 1, &options);
	}
	if (bpf_map_update_elem(outer, &key, &inner, BPF_ANY))
		err(EXIT_FAILURE, "cannot wait for running BPF programs");
}
