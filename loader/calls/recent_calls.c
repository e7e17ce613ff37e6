// SPDX-License-Identifier: BSD-2-Clause
/* A ring of finished calls, and the choice of those that belong to a slow call. */
#include "loader/calls/recent_calls.h"

#include <sys/param.h>

void recent_calls_add(struct recent_calls *kept, const struct finished_call *call)
{
	if (kept->ring.count < kept->most) {
		array_push(&kept->ring, *call);
		return;
	}
	kept->evicted_ns = MAX(kept->evicted_ns, kept->ring.items[kept->oldest].end_ns);
	kept->ring.items[kept->oldest] = *call;
	kept->oldest = (kept->oldest + 1) % kept->most;
}

void recent_calls_list(const struct recent_calls *kept, uint64_t since_ns,
		       struct finished_calls *list)
{
	for (size_t i = 0; i < kept->ring.count; i++) {
		const struct finished_call *call =
			&kept->ring.items[(kept->oldest + i) % kept->most];

		if (call->end_ns >= since_ns)
			array_push(list, *call);
	}
}

/* The fiber that the hit's thread ran last before the hit, or 0. */
static uint64_t fiber_of(const struct finished_calls *list, const struct record *hit)
{
	const struct finished_call *last = NULL;

	array_for_each(call, list)
		if (call->tid == hit->tid && call->body.begin_ns <= hit->time_ns &&
		    (!last || call->body.begin_ns > last->body.begin_ns))
			last = call;
	return last ? last->fiber : 0;
}

/*
 * Whether the call lies in the span or around it. One instruction can have probes of both the
 * trigger and --calls, whose times then differ a little, so a call is fitted to where most of it
 * is.
 */
static bool fit_to_span(struct finished_call *call, uint64_t begin_ns, uint64_t end_ns)
{
	uint64_t middle_ns = call->body.begin_ns + (call->end_ns - call->body.begin_ns) / 2;

	if (call->body.begin_ns <= begin_ns && call->end_ns >= end_ns)
		return true;
	if (middle_ns < begin_ns || middle_ns > end_ns)
		return false;
	call->body.begin_ns = MAX(call->body.begin_ns, begin_ns);
	call->end_ns = MIN(call->end_ns, end_ns);
	return true;
}

/* Only the probes of its callees are known to have cost it anything. */
static struct finished_call frame_of(const struct finished_calls *list, const struct record *hit)
{
	static const uint8_t ends[] = { [CALL_RETURNED] = TIMED_RETURNED,
					[CALL_UNWOUND] = TIMED_UNWOUND,
					[CALL_RUNNING] = TIMED_CUT };
	struct finished_call frame = { .body = { .address = hit->trigger.address,
						 .begin_ns = hit->trigger.begin_ns,
						 .begin_cpu = hit->cpu,
						 .ended = ends[hit->trigger.ended] },
				       .end_ns = hit->time_ns,
				       .pid = hit->pid,
				       .tid = hit->tid,
				       .cpu = hit->cpu };
	uint64_t first_ns = UINT64_MAX, last_ns = 0;

	array_for_each(call, list) {
		if (call->body.begin_ns < frame.body.begin_ns || call->end_ns > frame.end_ns)
			continue;
		if (call->spent_ns < first_ns)
			frame.body.begin_cpu = call->body.begin_cpu;
		first_ns = MIN(first_ns, call->spent_ns);
		last_ns = MAX(last_ns, call->spent_ns + call->body.probe_ns);
	}
	frame.body.probe_ns = last_ns - MIN(first_ns, last_ns);
	return frame;
}

void finished_calls_narrow(struct finished_calls *list, const struct record *hit, bool needs_frame)
{
	uint64_t fiber = fiber_of(list, hit);
	struct finished_call frame;
	size_t count = 0;

	array_for_each(call, list)
		if (call->pid == hit->pid &&
		    (fiber ? call->fiber == fiber : call->tid == hit->tid) &&
		    fit_to_span(call, hit->trigger.begin_ns, hit->time_ns))
			list->items[count++] = *call;
	list->count = count;
	if (!needs_frame || fiber)
		return;
	frame = frame_of(list, hit);
	array_push(list, frame);
}
