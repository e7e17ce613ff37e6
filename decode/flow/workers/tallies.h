/* SPDX-License-Identifier: BSD-2-Clause */
/* For FLOW_SUMS: adds up the calls of one span, by function and maybe by call path. */
#pragma once

#include <sys/param.h>

#include "decode/flow/runs/call_span.h"

#define PATH_SLOT_BITS 13

struct tally {
	struct function_sum sum; /* its `function` is NULL until the span calls that */
	uint32_t open_frames;
	uint32_t instant_calls; /* those that took no time, which share one struct call_duration */
};

/* A zeroed one is empty. */
struct tallies {
	ARRAY(struct tally) by_function;
	/* The indexes of the span's functions, in the order of their first calls. */
	ARRAY(uint32_t) called;

	bool with_paths;
	ARRAY(struct path_sum) paths;
	/* A direct-mapped cache of indexes in `paths`. A path that it has lost is added again. */
	uint32_t path_slots[1 << PATH_SLOT_BITS];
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

/* Returns 1 plus the index of the path, which it adds if need be. */
static inline uint32_t tallies_path(struct tallies *tallies, uint32_t caller,
				    const struct function *function)
{
	uint64_t key = (uint64_t)caller << 32 | function->index;
	uint32_t *slot = &tallies->path_slots[key * 0x9e3779b97f4a7c15 >> (64 - PATH_SLOT_BITS)];

	if (*slot >= tallies->paths.count || tallies->paths.items[*slot].caller != caller ||
	    tallies->paths.items[*slot].function != function) {
		*slot = (uint32_t)tallies->paths.count;
		array_push(&tallies->paths, (struct path_sum){ function, .caller = caller });
	}
	return *slot + 1;
}

/* Begins the call of `frame`, which has its function, and follows its caller's in memory. */
static inline void tallies_enter(struct tallies *tallies, struct span_frame *frame)
{
	const struct function *function = frame->function;

	if (function->index >= tallies->by_function.count ||
	    !tallies_of(tallies, function)->sum.function)
		tallies_add_function(tallies, function);
	tallies_of(tallies, function)->open_frames++;
	frame->in_callees = (struct call_cost){ 0 };
	if (tallies->with_paths)
		frame->path = tallies_path(tallies, frame[-1].path, function);
}

/* Ends the call of `frame`. Returns how long it took. */
static inline uint64_t tallies_leave(struct tallies *tallies, struct span_frame *frame,
				     uint32_t depth, struct call_cost now)
{
	struct tally *tally = tallies_of(tallies, frame->function);
	uint64_t ns = now.ns - frame->at_entry.ns;
	uint64_t instructions = now.instructions - frame->at_entry.instructions;
	struct call_cost self = { ns - frame->in_callees.ns,
				  instructions - frame->in_callees.instructions };
	uint64_t if_outermost = --tally->open_frames ? 0 : UINT64_MAX;

	call_cost_add(&frame[-1].in_callees, (struct call_cost){ ns, instructions });
	call_cost_add(&tally->sum.self, self);
	if (tallies->with_paths)
		call_cost_add(&tallies->paths.items[frame->path - 1].self, self);
	tally->sum.total.ns += ns & if_outermost;
	tally->sum.total.instructions += instructions & if_outermost;
	tally->sum.calls++;
	tally->instant_calls += !ns;
	tally->sum.max_depth = MAX(tally->sum.max_depth, depth);
	return ns;
}
