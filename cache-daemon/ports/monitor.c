#include "monitor.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "device.h"

#define TRACEPOINTS 5

asm(".pushsection .rodata\n"
    ".balign 8\n"
    "monitor_elf: .incbin \"" MONITOR_OBJECT "\"\n"
    "monitor_elf_end:\n"
    ".popsection");
extern const char monitor_elf[], monitor_elf_end[];

struct monitor {
	struct bpf_object *object;
	struct bpf_link *links[TRACEPOINTS];
	size_t link_count;
};

static struct bpf_map *map_of(const struct monitor *monitor, const char *name)
{
	return bpf_object__find_map_by_name(monitor->object, name);
}

static bool ask(const struct monitor *monitor, const char *name, uint64_t first, uint64_t second)
{
	uint64_t arguments[] = { first, second };
	LIBBPF_OPTS(bpf_test_run_opts, run, .ctx_in = arguments, .ctx_size_in = sizeof(arguments));
	int code = bpf_program__fd(bpf_object__find_program_by_name(monitor->object, name));

	return bpf_prog_test_run_opts(code, &run) || run.retval;
}

/* The program need not have it. */
static int share(struct monitor *monitor, const struct hp_program *program, const char *name)
{
	int map = hp_program_map(program, name);

	return map < 0 ? 0 : bpf_map__reuse_fd(map_of(monitor, name), map);
}

static int load(struct monitor *monitor, const struct hp_program *program)
{
	LIBBPF_OPTS(bpf_object_open_opts, options, .object_name = "hp_monitor");
	uint64_t cookie = namespace_cookie();
	struct bpf_program *code;
	int err;

	monitor->object =
		bpf_object__open_mem(monitor_elf, monitor_elf_end - monitor_elf, &options);
	if (!monitor->object)
		return -errno;
	err = bpf_map__set_initial_value(map_of(monitor, ".rodata.namespace"), &cookie,
					 sizeof(cookie));
	err = err ?: share(monitor, program, HP_ORPHANED_SECTION);
	err = err ?: bpf_object__load(monitor->object);
	if (err)
		return err;
	if (ask(monitor, "meet_daemon", 0, 0))
		return -errno;
	bpf_object__for_each_program(code, monitor->object) {
		if (!strchr(bpf_program__section_name(code), '/'))
			continue;
		if (!(monitor->links[monitor->link_count++] = bpf_program__attach(code)))
			return -errno;
	}
	return 0;
}

struct monitor *monitor_start(const struct hp_program *program)
{
	struct monitor *monitor = hp_alloc(1, sizeof(*monitor));
	int err = load(monitor, program);

	if (!err)
		return monitor;
	monitor_stop(monitor);
	hp_fail(-err, "cannot trace XDP, which needs a kernel with BTF and BPF_EVENTS: %s",
		strerror(-err));
	return NULL;
}

void monitor_stop(struct monitor *monitor)
{
	if (!monitor)
		return;
	while (monitor->link_count)
		bpf_link__destroy(monitor->links[--monitor->link_count]);
	bpf_object__close(monitor->object);
	free(monitor);
}

void monitor_add_copy(struct monitor *monitor, uint32_t position, const struct hp_copy *copy)
{
	uint32_t id = hp_copy_id(copy);

	bpf_map_update_elem(bpf_map__fd(map_of(monitor, "port_of_program")), &id, &position,
			    BPF_ANY);
}

void monitor_remove_copy(struct monitor *monitor, const struct hp_copy *copy)
{
	uint32_t id = hp_copy_id(copy);

	bpf_map_delete_elem(bpf_map__fd(map_of(monitor, "port_of_program")), &id);
}

void monitor_add_device(struct monitor *monitor, uint32_t position, uint32_t ifindex)
{
	bpf_map_update_elem(bpf_map__fd(map_of(monitor, "port_of_device")), &ifindex, &position,
			    BPF_ANY);
}

/* Returns how many are still to be taken. */
static uint64_t take(uint64_t *outcome, uint64_t packets)
{
	uint64_t taken = MIN(*outcome, packets);

	*outcome -= taken;
	return packets - taken;
}

/* Linux does not say which tier chose the way of a packet that it lost, so the likeliest pays. */
static void take_from_sent(uint64_t outcomes[HP_OUTCOMES], int likeliest, uint64_t packets)
{
	packets = take(&outcomes[likeliest], packets);
	packets = take(&outcomes[XDP_REDIRECT], packets);
	for (int reason = 0; reason < HP_REASONS; reason++)
		packets = take(&outcomes[HP_OUTCOME_FIB + reason], packets);
	take(&outcomes[XDP_TX], packets);
}

void monitor_correct(const struct monitor *monitor, uint32_t position,
		     uint64_t outcomes[HP_OUTCOMES])
{
	static const struct {
		int was, is;
	} corrections[HP_LOSSES] = {
		[HP_LOST_OVER_MTU] = { XDP_REDIRECT, HP_OVER_MTU },
		[HP_LOST_REDIRECTING] = { XDP_REDIRECT, HP_REDIRECT_FAILED },
		[HP_LOST_TRANSMITTING] = { XDP_TX, HP_TX_FAILED },
		[HP_LOST_DIVERTING] = { HP_DIVERTED, HP_REDIRECT_FAILED },
	};
	uint64_t lost[HP_LOSSES];

	hp_sum_over_cpus(bpf_map__fd(map_of(monitor, "losses")), position, lost, HP_LOSSES);
	for (enum hp_loss loss = 0; loss < HP_LOSSES; loss++) {
		take_from_sent(outcomes, corrections[loss].was, lost[loss]);
		outcomes[corrections[loss].is] += lost[loss];
	}
}

bool monitor_has_rx_handler(const struct monitor *monitor, uint32_t ifindex)
{
	return ask(monitor, "has_rx_handler", ifindex, 0);
}

bool monitor_has_netfilter_program(const struct monitor *monitor, enum family family, int hook)
{
	return ask(monitor, "has_netfilter_program", family == IPV6, hook);
}

bool monitor_lacks_conntrack(const struct monitor *monitor, enum family family)
{
	return ask(monitor, "lacks_conntrack", family == IPV6, 0);
}

struct hp_queues monitor_find_queues(const struct monitor *monitor, uint32_t ifindex)
{
	struct hp_queues queues = { 0 };

	if (!ask(monitor, "find_queues", ifindex, 0))
		bpf_map_lookup_elem(bpf_map__fd(map_of(monitor, ".data.queues")), &(uint32_t){ 0 },
				    &queues);
	return queues;
}
