// SPDX-License-Identifier: BSD-2-Clause
/*
 * Builds what tells why a thread waited: the waker or device that ended its blocked time, and the
 * occupants and throttles that kept it from a CPU afterwards.
 */
#include "common/bisect.h"
#include "common/clock.h"
#include "decode/model/build/internal.h"

/* How long before its thread's switch an early wakeup may come. A virtual CPU can stall between. */
#define EARLY_WAKEUP_NS (20 * NS_PER_MS)

void blame_wakeup(struct wait *wait, const struct sched_record *wakeup, const struct thread *waker)
{
	static const uint8_t devices[] = { [WAKEUP_TIMER] = DEVICE_TIMER,
					   [WAKEUP_DISK] = DEVICE_DISK,
					   [WAKEUP_NETWORK] = DEVICE_NETWORK };

	wait->waker = waker;
	if (wakeup->source == WAKEUP_PLAIN && !waker)
		wait->device = DEVICE_INTERRUPT;
	else if (wakeup->source < ARRAY_SIZE(devices))
		wait->device = devices[wakeup->source];
}

const struct sched_record *blame_early_wakeup(const struct thread_entry *thread)
{
	const struct sched_record *wakeup = &thread->early_wakeup;
	const struct wait *wait;

	if (!wakeup->tid || !thread->is_waiting)
		return NULL;
	wait = &thread->thread.waits.items[thread->thread.waits.count - 1];
	if (wait->runnable_ns != TIME_NEVER || wakeup->time_ns + EARLY_WAKEUP_NS < wait->begin_ns)
		return NULL;
	return wakeup;
}

void blame_add_occupant(struct trace *trace, const struct sched_record *sched,
			const struct thread *occupant)
{
	struct cpu *cpu = &trace->cpus.items[sched->cpu];
	struct occupant *last = bisect_last(&cpu->occupants, begin_ns, TIME_NEVER);
	uint64_t begin_ns = MAX(sched->begin_ns, last ? last->end_ns : 0);

	if (last && last->end_ns == begin_ns && last->thread == occupant)
		last->end_ns = sched->time_ns;
	else if (begin_ns < sched->time_ns)
		array_push(&cpu->occupants,
			   (struct occupant){ begin_ns, sched->time_ns, occupant });
}

void blame_add_throttle(struct thread *thread, const struct sched_record *sched)
{
	const struct throttle *last = bisect_last(&thread->throttles, begin_ns, TIME_NEVER);
	uint64_t begin_ns = MAX(sched->begin_ns, last ? last->end_ns : 0);

	if (begin_ns < sched->time_ns)
		array_push(&thread->throttles, (struct throttle){ begin_ns, sched->time_ns });
}

/* The waker's stack has the very time of the wakeup, which stacks from other CPUs may share. */
static const struct sample *find_waker_stack(const struct trace *trace, const struct wait *wait)
{
	size_t count = bisect_count(&trace->waker_stacks, time_ns, wait->runnable_ns);

	for (size_t tries = MIN(count, trace->cpus.count); tries; tries--) {
		const struct sample *stack = &trace->waker_stacks.items[--count];

		if (stack->time_ns != wait->runnable_ns)
			break;
		if (stack->thread == wait->waker)
			return stack;
	}
	return NULL;
}

/* A thread lets go of a lock as it wakes a waiter. The stack, which is taken later, may name a
 * third. */
static const struct thread *find_holder(const struct trace *trace, const struct wait *wait)
{
	const struct sample *stack = wait->stack;

	if (!wait->device && wait->waker && wait->waker->process == stack->thread->process)
		return wait->waker;
	return stack->holder_tid ? trace_thread_at(trace, stack->holder_tid, stack->time_ns) : NULL;
}

void blame_finish(struct trace *trace)
{
	array_for_each(thread, &trace->threads)
		array_for_each(wait, &(*thread)->waits) {
			if (wait->waker)
				wait->waker_stack = find_waker_stack(trace, wait);
			if (wait->stack && wait->stack->lock)
				wait->holder = find_holder(trace, wait);
		}
}
