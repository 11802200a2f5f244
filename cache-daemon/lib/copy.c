#include "copy.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define CONFIG_SECTION ".rodata.hp_port"
#define TRACE_SECTION ".data.hp_trace"
#define OUTCOMES_MAP "hp_own_outcomes"
#define VERIFIER_LOG_BYTES (1 << 20)

/*
 * libbpf's object has a descriptor for every map, and hundreds of ports would run out of them.
 * The code keeps its maps alive, so their IDs will do.
 */
struct hp_copy {
	int code, filter;
	uint32_t id;
	json_t *own_maps; /* name -> ID */
};

int hp_copy_open_map(const struct hp_copy *copy, const char *name)
{
	json_t *id = json_object_get(copy->own_maps, name);

	return id ? bpf_map_get_fd_by_id(json_integer_value(id)) : -ENOENT;
}

static int inherit_map(struct bpf_map *map, const struct hp_copy *predecessor)
{
	int fd = hp_copy_open_map(predecessor, bpf_map__name(map));
	int err = fd < 0 ? 0 : bpf_map__reuse_fd(map, fd);

	close(fd);
	return err;
}

static int share_maps(const struct hp_program *program, struct bpf_object *object,
		      const struct hp_copy *predecessor)
{
	struct bpf_map *map, *original = NULL;

	bpf_object__for_each_map(map, object) {
		int err = 0;

		original = bpf_object__next_map(program->maps, original);
		if (hp_map_is_shared(object, map))
			err = bpf_map__reuse_fd(map, bpf_map__fd(original));
		else if (predecessor && !bpf_map__is_internal(map))
			err = inherit_map(map, predecessor);
		if (err)
			return hp_kernel_refused(-err, "to share a map");
	}
	return 0;
}

static int load_code(struct bpf_object *object)
{
	char *log = hp_alloc(VERIFIER_LOG_BYTES, 1);
	struct bpf_program *code;
	int err;

	bpf_object__for_each_program(code, object) {
		/* Always, so that no port's MTU is limited by the program. */
		if (bpf_program__type(code) == BPF_PROG_TYPE_XDP)
			bpf_program__set_flags(code, BPF_F_XDP_HAS_FRAGS);
		bpf_program__set_log_buf(code, log, VERIFIER_LOG_BYTES);
	}
	err = bpf_object__load(object);
	if (err && *log)
		hp_verifier_refused(-err, log);
	else if (err)
		hp_kernel_refused(-err, "the program");
	free(log);
	return err;
}

static int configure(struct bpf_object *object, const struct hp_port_config *config)
{
	struct bpf_map *map = bpf_object__find_map_by_name(object, CONFIG_SECTION);

	if (!map || bpf_map__set_initial_value(map, config, sizeof(*config)))
		return hp_fail(EINVAL, "the program was not compiled for a port by this Hairpin");
	return 0;
}

static int keep_code(const struct bpf_object *object, enum bpf_prog_type type)
{
	struct bpf_program *code;

	bpf_object__for_each_program(code, object)
		if (bpf_program__type(code) == type)
			return fcntl(bpf_program__fd(code), F_DUPFD_CLOEXEC, 0);
	return -ENOENT;
}

static uint32_t id_of_code(int code)
{
	struct bpf_prog_info info = { 0 };
	uint32_t size = sizeof(info);

	bpf_obj_get_info_by_fd(code, &info, &size);
	return info.id;
}

static struct hp_copy *keep(const struct bpf_object *object)
{
	struct hp_copy *copy = hp_alloc(1, sizeof(*copy));
	struct bpf_map *map;

	copy->code = keep_code(object, BPF_PROG_TYPE_XDP);
	copy->filter = keep_code(object, BPF_PROG_TYPE_SCHED_CLS);
	copy->id = id_of_code(copy->code);
	copy->own_maps = json_object();
	if (copy->code == -1 || copy->filter == -1) {
		hp_kernel_refused(errno, "to keep the program");
		hp_copy_close(copy);
		return NULL;
	}
	bpf_object__for_each_map(map, object) {
		struct bpf_map_info info = { 0 };
		uint32_t size = sizeof(info);

		/* Even a map that the code never reads is to outlive the daemon. */
		if (hp_map_is_shared(object, map))
			bpf_prog_bind_map(copy->code, bpf_map__fd(map), NULL);
		else if (!bpf_obj_get_info_by_fd(bpf_map__fd(map), &info, &size))
			json_object_set_new(copy->own_maps, bpf_map__name(map),
					    json_integer(info.id));
	}
	return copy;
}

struct hp_copy *hp_copy_load(const struct hp_program *program, const struct hp_port_config *config,
			     const struct hp_copy *predecessor)
{
	struct bpf_object *object = hp_program_object(program);
	struct hp_copy *copy = NULL;

	if (object && !(config && configure(object, config)) &&
	    !share_maps(program, object, predecessor) && !load_code(object))
		copy = keep(object);
	bpf_object__close(object);
	return copy;
}

void hp_copy_close(struct hp_copy *copy)
{
	if (!copy)
		return;
	close(copy->code);
	close(copy->filter);
	json_decref(copy->own_maps);
	free(copy);
}

uint32_t hp_copy_id(const struct hp_copy *copy)
{
	return copy->id;
}

int hp_copy_fd(const struct hp_copy *copy)
{
	return copy->code;
}

int hp_copy_replication_fd(const struct hp_copy *copy)
{
	return copy->filter;
}

int hp_copy_write(const struct hp_copy *copy, const char *name, const void *value)
{
	int map = hp_copy_open_map(copy, name);
	int err = map < 0 ? map : bpf_map_update_elem(map, &(uint32_t){ 0 }, value, BPF_ANY);

	close(map);
	return err;
}

int hp_copy_take_trace(const struct hp_copy *copy, struct hp_steps *trace)
{
	static const struct hp_steps empty;
	int map = hp_copy_open_map(copy, TRACE_SECTION);
	int err = bpf_map_lookup_elem(map, &(uint32_t){ 0 }, trace);

	close(map);
	if (err || hp_copy_write(copy, TRACE_SECTION, &empty))
		return hp_fail(EINVAL, "the program was not compiled to be traced");
	return 0;
}

static bool take(const struct hp_copy *copy, const char *queue, void *value)
{
	int map = hp_copy_open_map(copy, queue);
	int err = bpf_map_lookup_and_delete_elem(map, NULL, value);

	close(map);
	return !err;
}

bool hp_copy_take_pass(const struct hp_copy *copy, struct hp_test_pass *pass,
		       uint8_t output[HP_TEST_OUTPUT_BYTES])
{
	if (!take(copy, "hp_own_passes", pass))
		return false;
	return (pass->outcome != XDP_TX && pass->outcome != XDP_REDIRECT) ||
	       take(copy, "hp_own_outputs", output);
}

void hp_copy_outcomes(const struct hp_copy *copy, uint64_t outcomes[HP_OUTCOMES])
{
	int map = hp_copy_open_map(copy, OUTCOMES_MAP);

	hp_sum_over_cpus(map, 0, outcomes, HP_OUTCOMES);
	close(map);
}

int hp_run(int code, uint8_t *packet, uint32_t *size, uint32_t room)
{
	LIBBPF_OPTS(bpf_test_run_opts, run, .data_in = packet, .data_size_in = *size,
		    .data_out = packet, .data_size_out = room);
	int err = bpf_prog_test_run_opts(code, &run);

	if (err)
		return hp_kernel_refused(-err, "to run the program on that packet");
	*size = run.data_size_out;
	return run.retval;
}
