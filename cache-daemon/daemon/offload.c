#include "offload.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <limits.h>
#include <linux/if_link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/arrays.h"
#include "lib/clock.h"
#include "lib/log.h"
#include "netlink/socket.h"
#include "ports/device.h"
#include "watchdog.h"

#define SAMPLES_MAP "hp_own_samples"
#define READS_TOO_FAR "the program may read further into a packet of this MTU than the card can"

static void set_period(const struct hp_copy *copy, uint32_t period)
{
	hp_copy_write(copy, "hp_own_period", &period);
}

static int take_sample(void *card, void *sample, size_t size)
{
	hp_card_sample(card, sample, size);
	return 0;
}

static void close_port(struct offloaded_port *offloaded)
{
	struct hp_kernel_card *loaded = offloaded->loaded;

	if (loaded->link >= 0)
		MAY_WAIT(close(loaded->link));
	set_period(offloaded->port->copy, 0);
	ring_buffer__free(offloaded->samples);
	close(offloaded->samples_map);
	hp_card_close(offloaded->card);
	close(loaded->idle);
	MAY_WAIT((bpf_object__close(loaded->object), 0));
	free(loaded);
}

static void read_finished(struct offloaded_port *offloaded)
{
	static const char *const names[] = { "bpf_app1_pkts", "bpf_app2_pkts", NULL };
	struct device device;
	uint64_t readings[2];

	if (!device_open(&device, OWN_NAMESPACE, offloaded->port->ifindex))
		return;
	if (device_statistics(&device, names, readings))
		for (size_t i = 0; i < ARRAY_SIZE(readings); i++) {
			bool was_reset = readings[i] < offloaded->readings[i];

			offloaded->finished[i] +=
				readings[i] - (was_reset ? 0 : offloaded->readings[i]);
			offloaded->readings[i] = readings[i];
		}
	device_close(&device);
}

static int set_running(void *loaded, bool is_running)
{
	return MAY_WAIT(hp_kernel_device.set_running(loaded, is_running));
}

static const struct hp_device *waiting_device(void)
{
	static struct hp_device device;

	device = hp_kernel_device;
	device.set_running = set_running;
	return &device;
}

static int load(struct offloaded_port *offloaded, const struct config *config)
{
	const struct port *port = offloaded->port;

	if (!port_is_nfp(port))
		return hp_fail(EOPNOTSUPP, "the %s driver cannot offload XDP; only nfp can",
			       port->driver);
	if (!config->card_elf)
		return hp_fail(EINVAL, "%s", config->card_refusal ?: "there is no program for it");
	offloaded->loaded->object = hp_card_load_for_port(config->card_elf, config->card_elf_size,
							  port->ifindex, port->config.number);
	if (!offloaded->loaded->object)
		return hp_fail(errno, "%s (has it the BPF firmware? dmesg may say more)",
			       hp_error());
	return 0;
}

/* A program with a guard is off while that is empty. Any other starts as the idle one. */
static int attach(struct offloaded_port *offloaded)
{
	LIBBPF_OPTS(bpf_link_create_opts, options, .flags = XDP_FLAGS_HW_MODE);
	struct hp_kernel_card *loaded = offloaded->loaded;
	int program = bpf_program__fd(bpf_object__next_program(loaded->object, NULL));

	if (!offloaded->card->guard)
		program = loaded->idle = hp_card_load_idle(offloaded->port->ifindex);
	loaded->link =
		program < 0 ? program :
			      bpf_link_create(program, offloaded->port->ifindex, BPF_XDP, &options);
	if (loaded->link == -EBUSY || loaded->link == -EEXIST)
		return hp_fail(EBUSY, "its card already has a program");
	if (loaded->link == -EOPNOTSUPP)
		return hp_fail(errno, READS_TOO_FAR);
	return loaded->link < 0 ? hp_fail(errno, "cannot attach: %s", strerror(errno)) : 0;
}

static int open_port(struct offload *offload, struct offloaded_port *offloaded,
		     const struct config *config, struct hp_program *program)
{
	const struct port *port = offloaded->port;

	if (load(offloaded, config))
		return -EINVAL;
	offloaded->card = hp_card_open(json_object_get(program->manifest, "card"), program->tables,
				       program->table_count,
				       (struct hp_channel){ waiting_device(), offloaded->loaded,
							    .budget = &offload->budget },
				       port->config.number);
	if (!offloaded->card)
		return -EINVAL;
	offloaded->samples_map = hp_copy_open_map(port->copy, SAMPLES_MAP);
	offloaded->samples =
		ring_buffer__new(offloaded->samples_map, take_sample, offloaded->card, NULL);
	if (!offloaded->samples)
		return hp_fail(errno, "cannot read the host's samples: %s", strerror(errno));
	read_finished(offloaded);
	memset(offloaded->finished, 0, sizeof(offloaded->finished));
	return attach(offloaded);
}

int offload_start(struct offload *offload, const struct config *config, struct hp_program *program,
		  struct ports *ports)
{
	offload->budget = (struct hp_budget){ config->card_messages, 0, seconds() };
	for_each_port(port, ports) {
		struct offloaded_port *offloaded = &offload->all[offload->count];

		if (config->ports.mode != MODE_OFFLOAD &&
		    !(config->ports.mode == MODE_AUTO && port_is_nfp(port)))
			continue;
		*offloaded = (struct offloaded_port){ port, hp_alloc(1, sizeof(*offloaded->loaded)),
						      .samples_map = -1 };
		*offloaded->loaded = (struct hp_kernel_card){ .link = -1, .idle = -1 };
		if (!open_port(offload, offloaded, config, program)) {
			offload->count++;
			continue;
		}
		close_port(offloaded);
		snprintf(port->not_offloaded, sizeof(port->not_offloaded), "not offloaded: %s",
			 hp_error());
		if (config->ports.mode == MODE_OFFLOAD)
			return hp_fail(EINVAL, "cannot offload to %s: %s", port->name, hp_error());
	}
	return 0;
}

void offload_stop(struct offload *offload)
{
	while (offload->count)
		close_port(&offload->all[--offload->count]);
}

struct offloaded_port *offload_find(struct offload *offload, const struct port *port)
{
	for_each_offloaded(offloaded, offload)
		if (offloaded->port == port)
			return offloaded;
	return NULL;
}

/* A card that has not done as it was told may hold anything, so its program comes off. */
static void drop_the_failed(struct offload *offload)
{
	for (size_t i = offload->count; i--;) {
		struct offloaded_port *offloaded = &offload->all[i];
		int error = -offloaded->card->channel.error;
		struct port *port = offloaded->port;

		if (!error)
			continue;
		snprintf(port->not_offloaded, sizeof(port->not_offloaded),
			 "no longer offloaded: %s%s",
			 error == EOPNOTSUPP ? "" : "a control message failed: ",
			 error == EOPNOTSUPP ? READS_TOO_FAR : strerror(error));
		log_error("%s is %s", port->name, port->not_offloaded);
		close_port(offloaded);
		*offloaded = offload->all[--offload->count];
	}
}

/* A card without a guard holds nothing that follows Linux. */
static void switch_off(void *context)
{
	struct offload *offload = context;

	if (!offload->count || !offload->all->card->guard)
		return;
	for_each_offloaded(offloaded, offload)
		hp_card_switch_off(offloaded->card);
	drop_the_failed(offload);
}

static void tick(struct offloaded_port *offloaded, double now)
{
	hp_card_set_time(offloaded->card, now);
	ring_buffer__consume(offloaded->samples);
	hp_card_learn(offloaded->card);
	if (offloaded->period != offloaded->card->sample_period)
		set_period(offloaded->port->copy,
			   offloaded->period = offloaded->card->sample_period);
}

int offload_work(struct offload *offload)
{
	double now = seconds();

	if (!offload->count)
		return INT_MAX;
	hp_budget_fill(&offload->budget, now);
	for_each_offloaded(offloaded, offload)
		hp_card_follow(offloaded->card);
	if (now >= offload->next_tick) {
		/* The first to ask gets most of what is spare, so they take turns. */
		size_t first = (size_t)(now / HP_CARD_TICK_SECONDS);

		offload->next_tick = now + HP_CARD_TICK_SECONDS;
		for (size_t i = 0; i < offload->count; i++)
			tick(&offload->all[(first + i) % offload->count], now);
	}
	drop_the_failed(offload);
	return 1 + 1000 * (offload->next_tick - now);
}

uint64_t offload_count_on(struct offload *offload, struct hp_card *card, size_t counter,
			  uint32_t index)
{
	for (; offload->budget.tokens < 1; hp_budget_fill(&offload->budget, seconds())) {
		usleep(1e6 / offload->budget.limit);
		watchdog_feed();
	}
	return hp_card_count(card, counter, index);
}

uint64_t offload_count(struct offload *offload, size_t counter, uint32_t index)
{
	uint64_t sum = 0;

	for_each_offloaded(offloaded, offload)
		sum += offload_count_on(offload, offloaded->card, counter, index);
	return sum;
}

static void keep_counts(struct offload *offload, struct hp_card *card, struct hp_program *program)
{
	for (size_t counter = 0; counter < program->contents.schema.counter_count; counter++) {
		const struct hp_dict *slots = &card->counters[counter].slots;

		if (program->contents.schema.counters[counter].role)
			continue;
		hp_dict_for_each(uint8_t, slot, slots) {
			uint32_t index = *(const uint32_t *)hp_dict_key(slots, slot);

			hp_count_carry(program, counter, index,
				       offload_count_on(offload, card, counter, index));
		}
	}
}

void offload_hand_over(struct offload *offload, struct hp_program *program)
{
	for_each_offloaded(offloaded, offload) {
		hp_card_switch_off(offloaded->card);
		keep_counts(offload, offloaded->card, program);
	}
	offload_stop(offload);
}

static uint64_t count(void *offload, size_t counter, uint32_t index)
{
	return offload_count(offload, counter, index);
}

static size_t copies(void *context, const struct hp_table *table, const uint8_t *key)
{
	__u64 words[HP_MAX_KEY_WORDS] = { 0 };
	struct offload *offload = context;
	size_t sum = 0;

	hp_key_from_bytes(words, key, table->key_width);
	for_each_offloaded(offloaded, offload)
		sum += hp_card_copies(offloaded->card, table, words);
	return sum;
}

bool offload_has_used(void *context, const struct hp_table *table, const uint8_t *key, bool recalls)
{
	__u64 words[HP_MAX_KEY_WORDS] = { 0 };
	struct offload *offload = context;
	bool has_used = false;

	hp_key_from_bytes(words, key, table->key_width);
	for_each_offloaded(offloaded, offload)
		has_used |= hp_card_has_used(offloaded->card, table, words, recalls);
	return has_used;
}

struct mirror_cards offload_cards(struct offload *offload)
{
	return (struct mirror_cards){ offload, switch_off, count, copies };
}

void offload_read_finished(struct offload *offload)
{
	for_each_offloaded(offloaded, offload)
		read_finished(offloaded);
}

struct judgement {
	const struct hp_card *card;
	bool is_possible, is_held;
};

static int judge_sample(void *context, void *data, size_t size)
{
	const struct hp_sample *sample = data;
	struct judgement *judgement = context;

	judgement->is_possible |= sample->number == HP_SAMPLE_OF_PACKET;
	judgement->is_held &= hp_card_holds(judgement->card, sample, size);
	return 0;
}

const char *offload_judge_probe(struct offloaded_port *offloaded)
{
	struct judgement judgement = { offloaded->card, false, true };
	int map = hp_copy_open_map(offloaded->port->probe, SAMPLES_MAP);
	struct ring_buffer *samples = ring_buffer__new(map, judge_sample, &judgement, NULL);

	if (samples)
		ring_buffer__consume(samples);
	ring_buffer__free(samples);
	close(map);
	if (!judgement.is_possible)
		return "cannot";
	return !hp_card_is_wholly_on(offloaded->card) ? "off" :
	       judgement.is_held		      ? "finishes" :
							"not_cached";
}
