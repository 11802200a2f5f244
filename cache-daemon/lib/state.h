/*
 * A program's tables, counters, registers, meters and multicast groups, as clients see them.
 * docs/protocol.md has the methods.
 */
#pragma once

#include "program.h"

/* What one client has staged and not yet committed, and the listing that it is reading. */
struct hp_batch;
void hp_batch_free(struct hp_batch *batch);

/*
 * `staged` is the client's own slot, which is NULL while it has nothing under way.
 * Returns the result, or NULL with
 * hp_error(), or json_null() if the request has begun work that hp_state_resume() must finish.
 */
json_t *hp_state_request(struct hp_program *program, struct hp_batch **staged, const char *method,
			 json_t *params);

/*
 * The next step of that work, with the same returns. Until it is over, the caller must make no
 * other request of the program and must not replace it.
 */
json_t *hp_state_resume(struct hp_program *program);

/* A request with all of its steps, for the program's only client. */
json_t *hp_state_request_whole(struct hp_program *program, const char *method, json_t *params);

/* The same in text. The reply lasts until the next one. */
const char *hp_state_request_text(struct hp_program *program, const char *method,
				  const char *params);

/*
 * Between hp_program_open() and the first hp_copy_load(): take over, by name, all that the store
 * at `path` has. Its writer may be dead, or may be this process with the old program still at
 * work. Returns a sentence for each thing that could not be kept, or NULL on failure. No store is
 * an empty one.
 */
json_t *hp_state_adopt(struct hp_program *program, const char *path);

/*
 * Once the program has taken the old one's place: add what that has counted until now, and make
 * the store this program's. If that fails, the program refuses each batch that it cannot store.
 */
int hp_state_persist(struct hp_program *program, const char *path);
void hp_state_forget(const char *path);

/* For hp_program_close(). */
void hp_state_close(struct hp_program *program);
