/* SPDX-License-Identifier: BSD-2-Clause */
/* Short ways to write records. Further fields follow as designators, such as `.task.cr3 = 1`. */
#pragma once

#include "include/recording.h"

#define RECORD_OF(name, time, process, thread, ...) \
	((struct record){ .kind = RECORD_##name,    \
			  .time_ns = (time),        \
			  .pid = (process),         \
			  .tid = (thread),          \
			  __VA_ARGS__ })

#define START_AT(time, ...) \
	RECORD_OF(START, time, 0, 0, .start.version = RECORDING_VERSION, __VA_ARGS__)
#define END_AT(time) RECORD_OF(END, time, 0, 0, )
#define CLOCK_AT(time, ticks, error) RECORD_OF(CLOCK, time, 0, 0, .clock = { ticks, error })

#define FORK_AT(time, parent, child, ...)                                \
	RECORD_OF(FORK, time, child, child, .task.parent_pid = (parent), \
		  .task.parent_tid = (parent), __VA_ARGS__)

#define MAP_AT(time, process, address, bytes, file, ...)                       \
	RECORD_OF(MAPPING, time, process, process, .mapping.start = (address), \
		  .mapping.size = (bytes), .mapping.path = (file), __VA_ARGS__)

/* A tid belongs to the process of its hundreds: 203 is a thread of 200. */
#define SWITCH_AT(time, on, from, how, to)                             \
	RECORD_OF(SWITCH, time, (from) / 100 * 100, from, .cpu = (on), \
		  .sched_switch = { LEAVE_##how, (to) / 100 * 100, to, 0 })

#define SAMPLE_AT(time, thread, why, ...)                                                          \
	RECORD_OF(                                                                                 \
		SAMPLE, time, (thread) / 100 * 100, thread,                                        \
		.sample = { .cause = SAMPLE_##why,                                                 \
			    .frame_count = sizeof((uint64_t[]){ __VA_ARGS__ }) / sizeof(uint64_t), \
			    .frames = (uint64_t[]){ __VA_ARGS__ } })

/* Writes them as a recording's sideband. Ends the program if it fails. */
void records_save(const char *path, const struct record *records, size_t count);
