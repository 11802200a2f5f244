/* A card's maps in memory, for the daemon's code to write to. */
#pragma once

#include "card/channel.h"
#include "lib/dict.h"

#define HP_MODEL_MAPS 128

/* The context of hp_model_device. It starts as zeros. */
struct hp_model {
	struct hp_dict maps[HP_MODEL_MAPS];
	size_t count;
};

extern const struct hp_device hp_model_device;

void hp_model_clear(struct hp_model *model);
