/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Finds what a wakeup came from, by the kernel frames that led to it. An interrupt runs on top of
 * whichever task has the CPU, and only the frames tell whether that task had a part in the wakeup.
 */
#pragma once

#include "common/memory.h"
#include "include/maps.h"
#include "include/recording.h"

/* The kernel functions that tell sources apart, by address. Zeroed, it knows none. */
struct wakeup_sources {
	ARRAY(struct telling_function) functions;
};

/*
 * Finds those functions in a file like /proc/kallsyms, without keeping the rest. If it cannot be
 * read, or hides its addresses, the wakeups that depend on them have an unknown source.
 */
void wakeup_sources_load(struct wakeup_sources *sources, const char *path);

/* Fills in the kernel's handlers of exceptions, on an architecture where BPF needs them. */
void wakeup_sources_name_entry_handlers(const struct wakeup_sources *sources,
					volatile struct entry_handler handlers[MAX_ENTRY_HANDLERS]);

void wakeup_sources_free(struct wakeup_sources *sources);

/* The waker and the source of a wakeup, whose kernel frames follow the message. */
struct record_wakeup wakeup_sources_find(const struct wakeup_sources *sources,
					 const struct wakeup_message *message);

/* How many of a waker's innermost kernel frames are those of the BPF program that took them. */
uint32_t wakeup_sources_own_frames(const struct wakeup_sources *sources, const uint64_t *frames,
				   uint32_t count);
