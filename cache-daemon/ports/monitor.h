/* The daemon's side of bpf/monitor: the packets that Linux loses, and hooks that it does not list.
 */
#pragma once

#include "lib/copy.h"
#include "monitor/monitor.h"
#include "netlink/messages.h"

struct monitor;

/* Start counting a program's losses, and see that it learns of this process's death. NULL on
 * failure. */
struct monitor *monitor_start(const struct hp_program *program);
void monitor_stop(struct monitor *monitor);

/* Losses are counted against a port's position among the ports. */
void monitor_add_copy(struct monitor *monitor, uint32_t position, const struct hp_copy *copy);
void monitor_remove_copy(struct monitor *monitor, const struct hp_copy *copy);
void monitor_add_device(struct monitor *monitor, uint32_t position, uint32_t ifindex);

/* Move the packets that a port has lost from the outcomes that say "sent" to those that say why. */
void monitor_correct(const struct monitor *monitor, uint32_t position,
		     uint64_t outcomes[HP_OUTCOMES]);

/* These answer yes if they cannot tell. `hook` is one of NF_INET_*. */
bool monitor_has_rx_handler(const struct monitor *monitor, uint32_t ifindex);
bool monitor_has_netfilter_program(const struct monitor *monitor, enum family family, int hook);
bool monitor_lacks_conntrack(const struct monitor *monitor, enum family family);

/* It has a count of 0 if the device is gone. */
struct hp_queues monitor_find_queues(const struct monitor *monitor, uint32_t ifindex);
