/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A summed span is a part of one thread's flow whose calls a worker has added up, so that the merge
 * need not follow them. Nothing in it depends on the frames that were open before it, and it leaves
 * those as they were. Its flow items stay in the unit, in case the merge cannot use the sums.
 */
#pragma once

#include "decode/flow/call_sums.h"
#include "decode/flow/runs/flow_item.h"

/* How deep its calls nest at most. */
#define SPAN_MAX_DEPTH 256

/* A call that began in the span, and has not ended. */
struct span_frame {
	const struct function *function;
	uint64_t return_address;
	struct call_cost
		at_entry; /* the instructions count from the start of the span's first run */
	struct call_cost in_callees; /* the totals of those that have ended */
	bool is_tail_call;
};

struct index_range {
	uint32_t first, count;
};

struct summed_span {
	/* It goes from an item of one of the unit's decoded runs to before an item of another. */
	uint32_t first_run, first_item, last_run, end_item;
	uint64_t begin_ns, end_ns; /* the thread's time after its first item, and at its end */
	struct flow_counts passed; /* of the runs before `last_run` */
	uint32_t events; /* how many ENTER and LEAVE events it stands for */
	struct call_cost in_callees; /* the totals of its outermost calls that have ended */
	struct index_range functions, durations, frames; /* in struct summed_spans */
};

/* All spans of a work unit, in order. */
struct summed_spans {
	ARRAY(struct summed_span) spans;
	ARRAY(struct function_sum) functions;
	ARRAY(struct call_duration) durations;
	ARRAY(struct span_frame) frames; /* outermost first */
};
