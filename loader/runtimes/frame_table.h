/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Numbers the places in interpreted code that stacks refer to, and records them. A place is known
 * by its names and lines, and not by any address, so all processes share one table.
 */
#pragma once

#include "include/recording.h"

#define FRAME_TABLE_MAX_TEXT_BYTES 1024 /* of a name or a file, with its NUL */

/* It starts zeroed, with `records` set. */
struct frame_table {
	struct record_sink records;
	struct numbered_frame *frames;
	uint32_t last_id;
	uint32_t recording; /* how many have been closed */
};

/* The id of `frame`, whose own is ignored. Puts its record, if this recording has not had it. */
uint32_t frame_table_id(struct frame_table *table, const struct record_interpreted_frame *frame,
			uint64_t time_ns);

/* Puts all records again, since a circular session may have lost the first of each. */
void frame_table_close_recording(struct frame_table *table);

void frame_table_free(struct frame_table *table);
