/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * With FLOW_LISTS, an EVENT_CALLS lists the whole calls that it stands for. They are in the order
 * of their ends, so that each is complete when it is added, and can be left out if it was short.
 * Its callees were no longer, so what remains still nests.
 */
#pragma once

#include "decode/model/trace.h"

#define CALL_LIST_FUNCTION_BITS 21
#define CALL_LIST_TIME_BITS 18
#define CALL_LIST_DEPTH_BITS 7

/* A view may keep millions, so each has only eight bytes. */
struct listed_call {
	uint64_t function_index : CALL_LIST_FUNCTION_BITS; /* see trace_list_functions() */
	uint64_t ns : CALL_LIST_TIME_BITS;
	uint64_t begin_ns : CALL_LIST_TIME_BITS; /* after the list's `base_ns` */
	uint64_t depth : CALL_LIST_DEPTH_BITS; /* the list's `base_depth` for an outermost call */
};

struct call_list {
	const struct listed_call *calls;
	uint64_t base_ns;
	uint32_t count;
	uint32_t all_calls; /* with those that were too short to be listed */
	uint32_t base_depth;
};

/* Finds where the ENTER and the LEAVE of each call stand among the events of a list. */
struct call_order {
	uint32_t calls; /* so far */
	uint32_t inner_events[(1 << CALL_LIST_DEPTH_BITS) + 1]; /* of the open call at each depth */
};

struct event_places {
	uint32_t enter, leave;
};

/*
 * Takes the next call, which has `depth` callers in its list, and returns its events' indexes.
 * `order` begins zeroed.
 */
static inline struct event_places call_order_next(struct call_order *order, uint32_t depth)
{
	uint32_t leave = 2 * order->calls++ + depth + 1, inner = order->inner_events[depth + 1];

	order->inner_events[depth + 1] = 0;
	order->inner_events[depth] += inner + 2;
	return (struct event_places){ leave - inner - 1, leave };
}
