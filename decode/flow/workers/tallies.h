/* SPDX-License-Identifier: BSD-2-Clause */
/* For FLOW_SUMS: adds up the calls of one span, function by function. */
#pragma once

#include <sys/param.h>

#include "decode/flow/runs/call_span.h"

struct tally {
	struct function_sum sum; /* its `function` is NULL until the span calls that */
	uint32_t open_frames;
	uint32_t instant_calls; /* those that took no time, which share one struct call_duration */
};

/* A zeroed one is empty. */
struct tallies {
	ARRAY(struct tally) by_function;
	ARRAY(uint32_t)
	called; /* the indexes of the span's functions, in the order of first calls */
};

void tallies_free(struct tallies *tallies);

/* Only for tallies_enter(). */
void tallies_add_function(struct tallies *tallies, const struct function *function);

/* Empties the tallies. Unless `spans` is NULL, it gets their sums and their instant calls. */
void tallies_take(struct tallies *tallies, struct call_spans *spans);

static inline struct tally *tallies_of(struct tallies *tallies, const struct function *function)
{
	return &tallies->by_function.items[function->index];
}

static inline void tallies_enter(struct tallies *tallies, struct span_frame *frame)
{
	const struct function *function = frame->function;

	if (function->index >= tallies->by_function.count ||
	    !tallies_of(tallies, function)->sum.function)
		tallies_add_function(tallies, function);
	tallies_of(tallies, function)->open_frames++;
	frame->in_callees = (struct call_cost){ 0 };
}

/* Ends the call of `frame`, which follows its caller's in memory. Returns how long it took. */
static inline uint64_t tallies_leave(struct tallies *tallies, struct span_frame *frame,
				     uint32_t depth, struct call_cost now)
{
	struct tally *tally = tallies_of(tallies, frame->function);
	uint64_t ns = now.ns - frame->at_entry.ns;
	uint64_t instructions = now.instructions - frame->at_entry.instructions;
	uint64_t if_outermost = --tally->open_frames ? 0 : UINT64_MAX;

	frame[-1].in_callees.ns += ns;
	frame[-1].in_callees.instructions += instructions;
	tally->sum.self.ns += ns - frame->in_callees.ns;
	tally->sum.self.instructions += instructions - frame->in_callees.instructions;
	tally->sum.total.ns += ns & if_outermost;
	tally->sum.total.instructions += instructions & if_outermost;
	tally->sum.calls++;
	tally->instant_calls += !ns;
	tally->sum.max_depth = MAX(tally->sum.max_depth, depth);
	return ns;
}
