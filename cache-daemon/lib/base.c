#include "base.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static _Thread_local char message[2048];
static _Thread_local struct hp_cause cause;

int hp_fail(int error, const char *format, ...)
{
	char text[sizeof(message)];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	strcpy(message, text);
	cause = (struct hp_cause){ .error = error };
	return -error;
}

int hp_fail_at(const char *source, uint32_t line)
{
	if (source && line)
		hp_fail(cause.error, "%s:%u: %s", source, line, message);
	cause.line = line;
	return -EINVAL;
}

struct hp_cause hp_error_cause(void)
{
	return cause;
}

const char *hp_error(void)
{
	return message;
}

static void *or_abort(void *memory)
{
	if (!memory) {
		fputs("hairpin: out of memory\n", stderr);
		abort();
	}
	return memory;
}

void *hp_alloc(size_t count, size_t size)
{
	return or_abort(calloc(count ?: 1, size ?: 1));
}

void *hp_resize(void *memory, size_t count, size_t size)
{
	return or_abort(reallocarray(memory, count, size));
}

void *hp_grow(void *array, size_t *room, size_t count, size_t size)
{
	if (count <= *room)
		return array;
	*room = 2 * count + 64;
	return hp_resize(array, *room, size);
}

bool hp_is_among(const char *name, const char *const *names)
{
	while (*names && strcmp(name, *names))
		names++;
	return *names;
}

static const char hex_digits[] = "0123456789abcdef";

static unsigned int digit_value(char digit)
{
	return digit <= '9' ? digit - '0' : digit - 'a' + 10;
}

int hp_from_hex(const char *text, uint8_t *bytes, size_t room)
{
	size_t digits = text ? strlen(text) : 0;

	if (!text || digits % 2 || digits / 2 > room || strspn(text, hex_digits) != digits)
		return hp_fail(EINVAL, "expected at most %zu bytes in hex", room);
	for (size_t i = 0; i < digits / 2; i++)
		bytes[i] = digit_value(text[2 * i]) << 4 | digit_value(text[2 * i + 1]);
	return digits / 2;
}

void hp_to_hex(const uint8_t *bytes, size_t count, char *text)
{
	for (size_t i = 0; i < count; i++) {
		*text++ = hex_digits[bytes[i] >> 4];
		*text++ = hex_digits[bytes[i] & 0xf];
	}
	*text = '\0';
}
