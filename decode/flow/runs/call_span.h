/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A span is a part of one thread's flow whose calls a worker has matched with their returns, and
 * has added up or listed, so that the merge need not follow them. Nothing in it depends on the
 * frames that were open before it, and it leaves those as they were. Its flow items stay in the
 * unit, in case the merge cannot use it.
 */
#pragma once

#include "decode/flow/call_list.h"
#include "decode/flow/call_sums.h"
#include "decode/flow/runs/flow_item.h"

/* How deep its calls nest at most. */
#define SPAN_MAX_DEPTH (1 << CALL_LIST_DEPTH_BITS)

/* How many of a span's calls have ended, and how many of those are listed. */
struct ended_calls {
	uint32_t all, listed;
};

/* A call that began in the span, and has not ended. */
struct span_frame {
	const struct function *function;
	uint64_t return_address;
	struct call_cost at_entry; /* instructions count from the start of the span's first run */
	union {
		struct call_cost in_callees; /* FLOW_SUMS: the totals of those that have ended */
		struct ended_calls before; /* FLOW_LISTS: at its entry */
	};
	uint32_t path; /* FLOW_SUMS: as the `caller` of its callees' paths */
	bool is_tail_call;
};

struct index_range {
	uint32_t first, count;
};

struct call_span {
	/* It goes from an item of one of the unit's decoded runs to before an item of another. */
	uint32_t first_run, first_item, last_run, end_item;
	struct call_cost begin; /* the thread's time after its first item, and that item's count */
	uint64_t end_ns;
	struct flow_counts passed; /* of the runs before `last_run` */
	uint32_t calls; /* that have ended */
	struct call_cost in_callees; /* FLOW_SUMS: the totals of the outermost of those */
	struct index_range frames, functions, paths, durations, listed; /* in struct call_spans */
	bool is_applied; /* the merge has used it */
};

/* All spans of a work unit, in order. */
struct call_spans {
	ARRAY(struct call_span) spans;
	ARRAY(struct span_frame) frames; /* outermost first */
	ARRAY(struct function_sum) functions;
	ARRAY(struct path_sum) paths;
	ARRAY(struct call_duration) durations;
	ARRAY(struct listed_call) listed;
};

/* How many ENTER and LEAVE events the span stands for. */
static inline uint32_t call_span_events(const struct call_span *span)
{
	return 2 * span->calls + span->frames.count;
}
