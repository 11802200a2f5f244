#include "attachments.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <linux/if_link.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/pool.h"
#include "netlink/queries.h"
#include "netlink/socket.h"
#include "shaping.h"

json_t *attachments_read(const char *path)
{
	return json_load_file(path, 0, NULL) ?: json_array();
}

struct attachment attachments_find(json_t *record, const struct link_message *link)
{
	json_t *entry;
	size_t i;

	json_array_foreach(record, i, entry) {
		uint32_t id = json_integer_value(json_object_get(entry, "id"));

		if (id == link->native_program || id == link->generic_program)
			return (struct attachment){ bpf_prog_get_fd_by_id(id),
						    id == link->native_program ? MODE_NATIVE :
										 MODE_GENERIC };
	}
	return (struct attachment){ -1, MODE_AUTO };
}

static json_t *describe(const struct ports *ports, const struct port *port)
{
	json_t *manifest = ports->program->manifest;

	return json_pack("{s:o*, s:I, s:I, s:I, s:O?, s:O?, s:o?}", "filter",
			 filter_describe(&port->filter), "id", (json_int_t)hp_copy_id(port->copy),
			 "ifindex", (json_int_t)port->ifindex, "number",
			 (json_int_t)port->config.number, "program",
			 json_object_get(manifest, "name"), "numbers_ports",
			 json_object_get(manifest, "numbers_ports"), "cpu_port",
			 ports->cpu ? json_integer(ports->cpu->config.number) : NULL);
}

int attachments_write(const char *path, const struct ports *ports, json_t *earlier)
{
	json_t *record = json_array();
	char draft[PATH_MAX + 8];
	int err = 0;

	for (size_t i = 0; ports && i < ports->count; i++)
		json_array_append_new(record, describe(ports, &ports->all[i]));
	json_array_extend(record, earlier);
	snprintf(draft, sizeof(draft), "%s.new", path);
	if (!json_array_size(record))
		unlink(path);
	else if (json_dump_file(record, draft, 0) || chmod(draft, 0644) || rename(draft, path))
		err = hp_fail(errno, "cannot write %s: %s", path, strerror(errno));
	json_decref(record);
	return err;
}

int attachment_exchange(uint32_t ifindex, enum mode mode, int expected, int program)
{
	int err =
		link_set_xdp(ifindex, mode == MODE_NATIVE ? XDP_FLAGS_DRV_MODE : XDP_FLAGS_SKB_MODE,
			     expected, program);

	if (err && *netlink_complaint())
		return hp_fail(-err, "%s", netlink_complaint());
	return err ? hp_fail(-err, "%s (dmesg may say more)", strerror(-err)) : 0;
}

/* Whether the qdisc is there because an earlier program of this instance needed it. */
static bool has_made_qdisc(json_t *record, uint32_t ifindex)
{
	json_t *entry;
	size_t i;

	json_array_foreach(record, i, entry) {
		struct filter filter = filter_read(json_object_get(entry, "filter"));

		if (filter.owns_qdisc && filter_is_attached(ifindex, &filter))
			return true;
	}
	return false;
}

int attachments_add_filter(const struct ports *ports, struct port *port, json_t *earlier)
{
	int code = hp_copy_replication_fd(port->copy);

	if (!shaping_needs_filters(ports))
		return 0;
	port->filter = filter_plan(port->ifindex, code);
	port->filter.owns_qdisc |= has_made_qdisc(earlier, port->ifindex);
	if (attachments_write(ports->attachments, ports, earlier))
		return -EINVAL;
	if (filter_attach(port->ifindex, &port->filter, code))
		return hp_fail(EINVAL, "cannot add a tc filter to %s, for copies or qdiscs: %s",
			       port->name, hp_error());
	return 0;
}

/* Packets that the programs have handed over may still be on their way to the filters. */
static void remove_filters(json_t *record)
{
	bool has_waited = false;
	json_t *entry;
	size_t i;

	json_array_foreach(record, i, entry) {
		struct filter filter = filter_read(json_object_get(entry, "filter"));

		if (filter.program && !has_waited) {
			hp_has_readers = true; /* even if they are a dead daemon's */
			hp_wait_for_readers();
			has_waited = true;
		}
		filter_remove(json_integer_value(json_object_get(entry, "ifindex")), &filter);
	}
}

void attachments_detach(json_t *record, const struct ports *kept)
{
	json_t *entry;
	size_t i;

	json_array_foreach(record, i, entry) {
		uint32_t ifindex = json_integer_value(json_object_get(entry, "ifindex"));
		struct attachment found;
		struct link_message link;

		if (ports_find(kept, ifindex) || !query_link(ifindex, &link))
			continue;
		found = attachments_find(record, &link);
		if (found.program >= 0)
			attachment_exchange(ifindex, found.mode, found.program, -1);
		close(found.program);
	}
	remove_filters(record);
}

void attachments_detach_all(const char *path)
{
	json_t *record = attachments_read(path);

	attachments_detach(record, NULL);
	json_decref(record);
	unlink(path);
}
