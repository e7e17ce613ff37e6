/* SPDX-License-Identifier: BSD-2-Clause */
/* What an EVENT_CALLS tells of the whole calls that it stands for, function by function. */
#pragma once

#include "decode/model/trace.h"

struct call_cost {
	uint64_t ns, instructions;
};

static inline void call_cost_add(struct call_cost *sum, struct call_cost more)
{
	sum->ns += more.ns;
	sum->instructions += more.instructions;
}

struct function_sum {
	const struct function *function;
	struct call_cost self; /* without its callees */
	struct call_cost total; /* with them, of those calls that lie in no other of these of it */
	uint32_t calls;
	uint32_t max_depth; /* 1 for a callee of the thread's innermost frame; 0 without `calls` */
};

/* The calls of a function from one chain of callers. Two of these may stand for the same. */
struct path_sum {
	const struct function *function;
	struct call_cost self;
	uint32_t caller; /* 1 plus the index of its caller's path; 0 for the innermost frame */
};

struct call_sums {
	const struct function_sum *functions; /* in the order of their first calls */
	const struct path_sum *paths; /* likewise; only with the option `sums_paths` */
	size_t function_count, path_count;
};

/* So many calls of one function took this long each. */
struct call_duration {
	uint64_t ns;
	uint32_t function_index, calls;
};

/*
 * `take` gets the durations of the calls in all sums, before flow_run() returns. Any number of
 * threads call it at once, and in no order. It must not keep `durations`.
 */
struct duration_sink {
	void (*take)(void *context, const struct call_duration *durations, size_t count);
	void *context; /* passed to `take` */
};
