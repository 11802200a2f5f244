/* Loading an XDP object file onto a card, and reaching its maps there. */
#pragma once

#include <bpf/libbpf.h>

#include "channel.h"

/* Its context is the loaded object. */
extern const struct hp_device hp_kernel_device;

/* Have the interface's driver verify and translate every program. NULL, with errno, on failure. */
struct bpf_object *hp_card_load(const void *elf, size_t size, uint32_t ifindex);

/* Of the longest program, as the driver translated it. */
unsigned int hp_card_instructions(const struct bpf_object *object);
