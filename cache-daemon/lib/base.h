/* Errors and memory, for the library and the daemon. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))

static inline size_t hp_bytes_for(unsigned int bits)
{
	return (bits + 7) / 8;
}

/* Record a message for the user, and return -error. The format may quote hp_error(). */
int hp_fail(int error, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Add the line of the change that failed. With a file, both go before the message. */
int hp_fail_at(const char *source, uint32_t line);

/* The message of this thread's last failure. */
const char *hp_error(void);

/* What a program can act on: its errno, and the line that the client gave the change, or 0. */
struct hp_cause {
	int error;
	uint32_t line;
};

struct hp_cause hp_error_cause(void);

/* These abort if memory runs out, after which the tables that follow Linux are not used. */
void *hp_alloc(size_t count, size_t size);
void *hp_resize(void *memory, size_t count, size_t size);

/* Make an array that has room for *room items hold at least `count`. */
void *hp_grow(void *array, size_t *room, size_t count, size_t size);

/* `names` ends with NULL. */
bool hp_is_among(const char *name, const char *const *names);

/* Return the number of bytes, or -EINVAL if the text is not hex or would not fit. */
int hp_from_hex(const char *text, uint8_t *bytes, size_t room);
void hp_to_hex(const uint8_t *bytes, size_t count, char *text);
