/* Takes the state of an earlier program over, by name. hp_state_adopt() starts it. */
#pragma once

#include "store.h"

/* Where an entry of the new program has been counted until now. */
struct hp_counted {
	uint32_t counts_at;
	size_t table;
	uint64_t sequence; /* a first batch may have put another entry at its key */
	uint8_t key[sizeof(((struct hp_entry *)0)->key)];
};

/* A counter of another shape than before, with its old map. */
struct hp_old_counter {
	int counter; /* in the new program, or negative */
	int map;     /* negative if the new program shares it */
};

struct hp_adoption {
	struct hp_program *program;
	struct hp_stored old;
	json_t *losses;

	/* What the old program goes on counting while the new one loads. */
	struct hp_old_counter *counters;
	struct hp_counted *counted;
	size_t counted_count, counted_room;
	int tables_map;
};

/* Add a sentence to those that say what could not be kept. */
void hp_adoption_lose(struct hp_adoption *adoption, const char *format, ...)
	__attribute__((format(printf, 2, 3)));

/* Add a row to one of the new program's tables that exist only in the library. */
int hp_adoption_put(struct hp_adoption *adoption, size_t table, const void *key,
		    unsigned int action, const void *data);

void hp_adopt_profiles(struct hp_adoption *adoption);
void hp_adopt_tables(struct hp_adoption *adoption);
void hp_adopt_arrays(struct hp_adoption *adoption);
void hp_adopt_lru_tables(struct hp_adoption *adoption);

/* Once the old program gets no more packets, add its counts to the new one's. */
void hp_adopt_counts(struct hp_adoption *adoption);
void hp_adoption_finish(struct hp_program *program);
void hp_adoption_free(struct hp_adoption *adoption);

/* All zeros if `map` is not a map's descriptor. */
struct bpf_map_info hp_map_info(int map);
