/* The elements of a program's counters, registers and meters. */
#pragma once

#include "program.h"

/* The sum over all CPUs and cards, with what earlier maps and cards had counted. */
uint64_t hp_count_read(const struct hp_program *program, size_t counter, uint32_t index);

/* Add to a counter what was counted elsewhere, as by a card that is coming off. */
void hp_count_carry(struct hp_program *program, size_t counter, uint32_t index, uint64_t count);

/* Packets that are counted meanwhile come on top. */
void hp_count_write(struct hp_program *program, size_t counter, uint32_t index, uint64_t count);

/* Cut off the carries that additions have left above the width of an element in the map. */
void hp_element_trim(const struct hp_array_schema *array, struct hp_value *value);

/*
 * An element of a register or meter, whole, and between the @atomic blocks that use it. A read
 * includes what cards have added, and a write replaces that too.
 */
void hp_element_read(struct hp_program *program, size_t array, uint32_t index,
		     struct hp_value *value);
void hp_element_write(struct hp_program *program, size_t array, uint32_t index,
		      const void *element);
