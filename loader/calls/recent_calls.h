/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The newest finished calls of a circular session. They stay out of its history, where they would
 * push the samples out, and from which every snapshot would get the fast calls too.
 */
#pragma once

#include "common/memory.h"
#include "loader/calls/call_stacks.h"

struct finished_calls {
	struct finished_call *items;
	size_t count, capacity;
};

/* To start, zero it and set `most`. */
struct recent_calls {
	struct finished_calls ring; /* grows to `most`, and is then overwritten from `oldest` on */
	size_t most, oldest;
	uint64_t evicted_ns; /* the latest end of a call that was overwritten, or 0 */
};

void recent_calls_add(struct recent_calls *kept, const struct finished_call *call);

/* Appends the calls that end at `since_ns` or later, in the order in which they were added. */
void recent_calls_list(const struct recent_calls *kept, uint64_t since_ns,
		       struct finished_calls *list);

/*
 * Leaves in `list` only the calls inside and around the slow call of a TRIGGER record. If that call
 * `needs_frame`, since its function has only the trigger's probes, it is added.
 */
void finished_calls_narrow(struct finished_calls *list, const struct record *hit, bool needs_frame);
