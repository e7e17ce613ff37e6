/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What each thread's stack samples say of its being inside a call of the trigger function.
 *
 * BPF takes a call to be open while its return address lies in its slot, above the stack pointer.
 * After an exception that can still be so, if deeper frames leave the slot alone. An unwound stack
 * is not misled: the return address is among its frames, or it is not. Nothing here logs.
 */
#pragma once

#include <uthash.h>

#include "include/recording.h"

struct thread_sightings {
	uint32_t tid;
	uint64_t inside_ns; /* of the latest stack that had a call of the function; or 0 */
	uint64_t left_ns, outside_ns; /* of the first and the latest whole stack since; or 0 */
	uint64_t dismissed_begin_ns; /* for the owner: a call that stacks have shown to be over */
	UT_hash_handle hh;
};

/* A zeroed one is empty. */
struct sightings {
	struct sighted_process *processes; /* by pid; only those that have called the function */
};

/* Whether it has a whole user stack. That of a thread that exits can be whole, and all kernel. */
bool sample_shows_all_calls(const struct record_sample *sample);

/* Notes that a call of the function in process `pid` returns to `address`. */
void sightings_add_site(struct sightings *sightings, uint32_t pid, uint64_t address);

/* Takes any record. It looks at samples, and forgets a thread or process at its exit or exec. */
void sightings_follow(struct sightings *sightings, const struct record *record);

/* NULL if no stack can tell of the thread's call that returns to `return_address`. */
struct thread_sightings *sightings_of(const struct sightings *sightings, uint32_t pid, uint32_t tid,
				      uint64_t return_address);

void sightings_clear(struct sightings *sightings);
