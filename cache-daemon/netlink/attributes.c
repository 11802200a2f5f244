#include "attributes.h"

#include <stdio.h>
#include <string.h>
#include <sys/param.h>

const void *message_header(const struct nlmsghdr *message, size_t size, struct attributes *rest)
{
	size_t payload_size = mnl_nlmsg_get_payload_len(message);

	*rest = (struct attributes){ 0 };
	if (payload_size < MNL_ALIGN(size))
		return NULL;
	rest->start = mnl_nlmsg_get_payload_offset(message, size);
	rest->size = payload_size - MNL_ALIGN(size);
	return mnl_nlmsg_get_payload(message);
}

const struct nlattr *attribute_next(struct attributes *run)
{
	const struct nlattr *attribute = run->start;
	size_t taken;

	if (!run->size || !mnl_attr_ok(attribute, run->size))
		return NULL;
	taken = MIN((size_t)MNL_ALIGN(attribute->nla_len), run->size);
	*run = (struct attributes){ (const uint8_t *)run->start + taken, run->size - taken };
	return attribute;
}

const struct nlattr *attribute_find(struct attributes run, uint16_t type)
{
	for_each_attribute(attribute, run)
		if (mnl_attr_get_type(attribute) == type)
			return attribute;
	return NULL;
}

struct attributes attribute_nested(const struct nlattr *attribute)
{
	if (!attribute)
		return (struct attributes){ 0 };
	return (struct attributes){ mnl_attr_get_payload(attribute),
				    mnl_attr_get_payload_len(attribute) };
}

uint64_t attribute_number(const struct nlattr *attribute)
{
	switch (attribute_nested(attribute).size) {
	case 1:
		return mnl_attr_get_u8(attribute);
	case 2:
		return mnl_attr_get_u16(attribute);
	case 4:
		return mnl_attr_get_u32(attribute);
	case 8:
		return mnl_attr_get_u64(attribute);
	}
	return 0;
}

bool attribute_copy(const struct nlattr *attribute, void *to, size_t size)
{
	if (!attribute || mnl_attr_get_payload_len(attribute) != size)
		return false;
	memcpy(to, mnl_attr_get_payload(attribute), size);
	return true;
}

void attribute_text(const struct nlattr *attribute, char *to, size_t size)
{
	struct attributes value = attribute_nested(attribute);
	size_t length = value.size ? strnlen(value.start, MIN(value.size, size - 1)) : 0;

	if (length)
		memcpy(to, value.start, length);
	to[length] = '\0';
}
