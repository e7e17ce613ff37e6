// SPDX-License-Identifier: BSD-2-Clause
/* Look-ups among a trace's fibers. */
#include "decode/model/fibers.h"

#include "common/bisect.h"

void fibers_free(struct trace_fibers *fibers)
{
	if (!fibers)
		return;
	array_for_each(fiber, &fibers->all) {
		array_free(&(*fiber)->spans);
		free(*fiber);
	}
	array_for_each(group, &fibers->groups) {
		if (*group)
			array_free(&(*group)->pauses);
		free(*group);
	}
	array_for_each(runs, &fibers->runs)
		array_free(runs);
	array_free(&fibers->all);
	array_free(&fibers->groups);
	array_free(&fibers->runs);
	array_free(&fibers->hits);
	free(fibers);
}

const struct fiber *fibers_of_trigger(const struct trace *trace, const struct record *trigger)
{
	if (trace->fibers)
		array_for_each(hit, &trace->fibers->hits)
			if (hit->time_ns == trigger->time_ns && hit->thread->tid == trigger->tid)
				return hit->fiber;
	return NULL;
}

const struct fiber_runs *fibers_runs_of(const struct trace *trace, const struct thread *thread)
{
	static const struct fiber_runs none;

	if (!trace->fibers || thread->index >= trace->fibers->runs.count)
		return &none;
	return &trace->fibers->runs.items[thread->index];
}

const struct fiber *fibers_running_at(const struct trace *trace, const struct thread *thread,
				      uint64_t time_ns)
{
	const struct fiber_run *run = bisect_last(fibers_runs_of(trace, thread), begin_ns, time_ns);

	return run && time_ns < run->end_ns ? run->fiber : NULL;
}
