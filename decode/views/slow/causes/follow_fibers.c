// SPDX-License-Identifier: BSD-2-Clause
/*
 * Divides a fiber's time by its states, as follow.c divides a thread's. While it has a thread, that
 * thread's time is its own. While it is parked, its waker is followed. While it is runnable, the
 * thread that it gets next tells what kept it waiting.
 */
#include <sys/param.h>

#include "common/bisect.h"
#include "decode/views/shared/waits.h"
#include "decode/views/slow/causes/follow.h"

static void follow_fiber(struct cause_search *search, const struct link *link,
			 const struct fiber *fiber, uint64_t begin_ns, uint64_t end_ns);

static void add_plain(struct cause_search *search, const struct cause_key *key, uint64_t begin_ns,
		      uint64_t end_ns)
{
	if (begin_ns < end_ns)
		follow_add_time(search, key, begin_ns, end_ns, end_ns - begin_ns);
}

static void add_unknown(struct cause_search *search, struct cause *list, const char *note,
			uint64_t begin_ns, uint64_t end_ns)
{
	add_plain(search, &(struct cause_key){ .list = list, .kind = CAUSE_UNKNOWN, .note = note },
		  begin_ns, end_ns);
}

static void add_runnable(struct cause_search *search, struct cause *list, const char *device,
			 uint64_t begin_ns, uint64_t end_ns)
{
	add_plain(search,
		  &(struct cause_key){ .list = list, .kind = CAUSE_RUNNABLE, .device = device },
		  begin_ns, end_ns);
}

/* The thread had no fiber. It was asleep, or looking for one, or itself waiting for a CPU. */
static void add_free_thread(struct cause_search *search, struct cause *list,
			    const struct thread *thread, uint64_t now_ns, uint64_t end_ns)
{
	for (size_t i = bisect_count(&thread->waits, end_ns, now_ns);
	     i < thread->waits.count && thread->waits.items[i].begin_ns < end_ns; i++) {
		struct wait part = thread->waits.items[i];

		search->steps++;
		if (!wait_clip(&part, now_ns, end_ns) || part.runnable_ns >= part.end_ns)
			continue;
		add_runnable(search, list, CAUSE_BY_SCHEDULER, now_ns, part.runnable_ns);
		follow_add_runnable(search, list, thread, &part);
		now_ns = part.end_ns;
	}
	add_runnable(search, list, CAUSE_BY_SCHEDULER, now_ns, end_ns);
}

static void add_holders(struct cause_search *search, const struct link *outer,
			const struct thread *thread, uint64_t now_ns, uint64_t end_ns)
{
	const struct fiber_runs *runs;

	if (!thread || follow_is_exhausted(search, outer))
		return add_runnable(search, outer->cause, CAUSE_BY_SCHEDULER, now_ns, end_ns);
	runs = fibers_runs_of(search->view->trace, thread);
	for (size_t i = bisect_count(runs, end_ns, now_ns);
	     i < runs->count && runs->items[i].begin_ns < end_ns; i++) {
		const struct fiber_run *run = &runs->items[i];
		const struct cause_key key = { .list = outer->cause,
					       .kind = CAUSE_RUNNABLE,
					       .party = thread,
					       .fiber = run->fiber };
		uint64_t from_ns = MAX(run->begin_ns, now_ns), to_ns = MIN(run->end_ns, end_ns);
		struct link link = { .key = &key, .depth = outer->depth + 1 };

		search->steps++;
		if (from_ns >= to_ns)
			continue;
		add_free_thread(search, outer->cause, thread, now_ns, from_ns);
		link.cause = follow_add_time(search, &key, from_ns, to_ns, to_ns - from_ns)->cause;
		follow_thread(search, &link, thread, from_ns, to_ns);
		now_ns = to_ns;
	}
	add_free_thread(search, outer->cause, thread, now_ns, end_ns);
}

/* During a pause, no fiber could have had the thread, whatever that did. */
static void add_waiting_for_thread(struct cause_search *search, const struct link *link,
				   const struct fiber_group *group, const struct fiber_span *part)
{
	uint64_t now_ns = part->begin_ns;

	for (size_t i = bisect_count(&group->pauses, end_ns, now_ns);
	     i < group->pauses.count && group->pauses.items[i].begin_ns < part->end_ns; i++) {
		const struct fiber_pause *pause = &group->pauses.items[i];
		uint64_t from_ns = MAX(pause->begin_ns, now_ns);

		add_holders(search, link, part->thread, now_ns, from_ns);
		now_ns = MIN(pause->end_ns, part->end_ns);
		add_runnable(search, link->cause,
			     pause->is_for_collector ? CAUSE_BY_COLLECTOR : CAUSE_BY_PAUSE, from_ns,
			     now_ns);
	}
	add_holders(search, link, part->thread, now_ns, part->end_ns);
}

static const char *device_of(enum fiber_source source)
{
	switch (source) {
	case FIBER_BY_TIMER:
		return device_name(DEVICE_TIMER);
	case FIBER_BY_POLLER:
		return CAUSE_BY_POLLER;
	case FIBER_BY_RUNTIME:
	case FIBER_BY_COLLECTOR:
		return CAUSE_BY_RUNTIME;
	case FIBER_BY_NOTHING:
	case FIBER_BY_FIBER:
		break;
	}
	return NULL;
}

/* `part` is `whole`, cut to the time that is being followed. */
static void add_parked(struct cause_search *search, const struct link *outer, const void *whole,
		       const struct fiber_span *part)
{
	struct cause_key key = {
		.list = outer->cause,
		.kind = CAUSE_BLOCKED,
		.party = part->waker ? part->waker_thread : NULL,
		.fiber = part->waker,
		.device = device_of(part->source),
		.reason = function_set_keep_text(search->functions, part->reason),
		.node = part->stack ? search_node_of(search, part->stack) : 0,
	};
	struct link link = { .first = whole };

	follow_add_blocked(search, outer, &key, &link, part->stack, part->begin_ns, part->end_ns);
	if (part->waker)
		follow_fiber(search, &link, part->waker, part->begin_ns, part->end_ns);
}

static void add_span(struct cause_search *search, const struct link *link,
		     const struct fiber *fiber, const struct fiber_span *whole,
		     const struct fiber_span *part)
{
	switch ((enum fiber_state)part->state) {
	case FIBER_STATE_RUNNING:
		return follow_thread(search, link, part->thread, part->begin_ns, part->end_ns);
	case FIBER_STATE_PARKED:
		return add_parked(search, link, whole, part);
	case FIBER_STATE_RUNNABLE:
		return add_waiting_for_thread(search, link, fiber->group, part);
	case FIBER_STATE_UNKNOWN:
		break;
	}
}

/* Until a fiber is born, it waits for its creator. Returns the time that it has got to. */
static uint64_t add_unborn(struct cause_search *search, const struct link *link,
			   const struct fiber *fiber, uint64_t begin_ns, uint64_t end_ns)
{
	const struct fiber_span part = {
		.begin_ns = begin_ns,
		.end_ns = MIN(end_ns, fiber->begin_ns),
		.source = fiber->creator ? FIBER_BY_FIBER : FIBER_BY_RUNTIME,
		.reason = CAUSE_NOT_STARTED,
		.waker = fiber->creator,
		.waker_thread = fiber->creator_thread,
	};

	if (part.begin_ns >= part.end_ns)
		return begin_ns;
	add_parked(search, link, fiber, &part);
	return part.end_ns;
}

static void follow_fiber(struct cause_search *search, const struct link *link,
			 const struct fiber *fiber, uint64_t begin_ns, uint64_t end_ns)
{
	const char *gap = fiber->group->followed_ns == TIME_NEVER ? CAUSE_FIBER_UNSEEN : NULL;
	bool *is_followed = &search->followed_fibers[fiber->index];
	uint64_t now_ns;

	/* Two fibers that take turns each wake the other, but never wait at the same time. */
	if (*is_followed || follow_is_exhausted(search, link))
		return add_unknown(search, link->cause, CAUSE_NOT_FOLLOWED, begin_ns, end_ns);
	*is_followed = true;
	now_ns = add_unborn(search, link, fiber, begin_ns, end_ns);
	for (size_t i = bisect_count(&fiber->spans, end_ns, now_ns);
	     i < fiber->spans.count && fiber->spans.items[i].begin_ns < end_ns; i++) {
		struct fiber_span part = fiber->spans.items[i];

		search->steps++;
		part.begin_ns = MAX(part.begin_ns, now_ns);
		part.end_ns = MIN(part.end_ns, end_ns);
		if (part.begin_ns >= part.end_ns)
			continue;
		add_unknown(search, link->cause, gap, now_ns, part.begin_ns);
		add_span(search, link, fiber, &fiber->spans.items[i], &part);
		now_ns = part.end_ns;
	}
	add_unknown(search, link->cause, gap, now_ns, end_ns);
	*is_followed = false;
}

struct cause *search_fiber_causes(const struct view *view, struct function_set *functions,
				  const struct fiber *fiber, uint64_t begin_ns, uint64_t end_ns)
{
	struct cause_search search;
	struct cause *call = follow_begin(&search, view, functions, begin_ns, end_ns);

	search.follow_fiber = follow_fiber;
	search.followed_fibers = memory_zeroed(view->trace->fibers->all.count, sizeof(bool));
	follow_fiber(&search, &(struct link){ .cause = call }, fiber, begin_ns, end_ns);
	free(search.followed_fibers);
	follow_end(&search, call);
	return call;
}
