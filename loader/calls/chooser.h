/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * --calls auto: counts the functions in the targets' sampled stacks, and has the most frequent ones
 * timed, a few at a time. With a trigger only those under it count, and those in slow calls go
 * first. A sample cannot tell how often a function is called, so the budget finds that out.
 */
#pragma once

#include "loader/calls/timed_functions.h"

#define CHOOSER_THREADS 251

/* Tells whether an address of a process lies in a trigger's function. */
struct trigger_test {
	bool (*holds)(void *context, uint32_t pid, uint64_t address);
	void *context;
};

/* To start, zero it and set the first two fields. */
struct auto_chooser {
	struct timed_functions *functions;
	struct trigger_test trigger; /* `holds` is NULL if all frames count */
	struct candidate *candidates; /* by file and address */
	struct seen_address *addresses; /* likewise: the candidate of each frame */
	struct noted_stack *stacks; /* the latest, in a ring */
	size_t stack_count;
	size_t latest[CHOOSER_THREADS]; /* by a hash of the tid: 1 + the number of its last stack,
					   or 0 */
	size_t chosen_count;
};

/* Takes a SAMPLE record of a target. */
void chooser_take_stack(struct auto_chooser *chooser, const struct record *sample);

/* Takes the TRIGGER record of a slow call, whose stacks have come before. */
void chooser_take_slow_call(struct auto_chooser *chooser, const struct record *hit);

/* Which functions may be tried. Each scope includes those before it. */
enum chooser_scope {
	CHOOSE_LONG, /* its calls seem to outlast several samples, or it has blocked a slow call */
	CHOOSE_LARGE, /* each call seems to be a large part of a slow call */
	CHOOSE_ANY
};

/* Has the next few functions timed, if any deserve it. Warns of a file that cannot be probed. */
void chooser_choose(struct auto_chooser *chooser, enum chooser_scope scope);

void chooser_free(struct auto_chooser *chooser);
