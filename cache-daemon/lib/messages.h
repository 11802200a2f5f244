/* Turns the record that a packet has written into an event's members, as the manifest says. */
#pragma once

#include <layout.h>

#include "value.h"

/* Returns NULL if the manifest does not describe the record. */
typedef json_t *hp_message_reader(json_t *manifest, const void *record, size_t size);

hp_message_reader hp_digest_read, hp_log_read, hp_packet_in_read, hp_frame_read;

/* The `tier` and the `reason` that users know it by. */
json_t *hp_outcome_describe(json_t *manifest, unsigned int outcome);
