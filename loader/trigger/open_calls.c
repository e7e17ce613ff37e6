// SPDX-License-Identifier: BSD-2-Clause
/* Goes through BPF's table of open calls, for those that no probe or switch will report. */
#include <sys/param.h>

#include "common/clock.h"
#include "loader/trigger/internal.h"

struct call_search {
	struct programs *programs;
	uint64_t time_ns;
	uint64_t pid, tid, count; /* a `tid` of 0 stands for every thread */
	bool repeats; /* a call that has had a hit as running gets another */
};

static bool needs_hit(const struct call_search *search, const struct probed_call *call)
{
	return !call->is_slow || (search->repeats && call->is_stuck);
}

static bool repeats_hits(const struct trigger *trigger, bool is_last)
{
	return is_last && trigger->options->keep == KEEP_SLOWEST;
}

static void note_oldest(void *context, const struct call_key *key, const struct probed_call *call)
{
	struct call_search *search = context;

	if (needs_hit(search, call))
		search->time_ns = MIN(search->time_ns, call->begin_ns);
}

bool trigger_has_stuck_call(struct trigger *trigger, uint64_t age_ns, bool is_last)
{
	uint64_t now_ns = clock_now_ns();
	struct call_search oldest = { .time_ns = trigger->early.since_ns ?: now_ns,
				      .repeats = repeats_hits(trigger, is_last) };

	programs_list_calls(trigger->programs, note_oldest, &oldest);
	trigger->next_stuck_ns = oldest.time_ns + MIN(trigger->options->stuck_after_ns, INT64_MAX);
	return now_ns - oldest.time_ns > age_ns;
}

bool trigger_may_have_stuck_call(const struct trigger *trigger)
{
	return trigger->options->stuck_after_ns && clock_now_ns() >= trigger->next_stuck_ns;
}

static void report_if_older(void *context, const struct call_key *key,
			    const struct probed_call *call)
{
	const struct call_search *search = context;

	if (needs_hit(search, call) && call->begin_ns < search->time_ns)
		programs_report_call(search->programs, key, call->begin_ns, 0);
}

void trigger_report_stuck_calls(struct trigger *trigger, uint64_t age_ns, bool is_last)
{
	uint64_t now_ns = clock_now_ns();

	programs_list_calls(trigger->programs, report_if_older,
			    &(struct call_search){ .programs = trigger->programs,
						   .time_ns = now_ns - MIN(age_ns, now_ns),
						   .repeats = repeats_hits(trigger, is_last) });
	early_calls_report(&trigger->early);
}

static void cut_off(void *context, const struct call_key *key, const struct probed_call *call)
{
	const struct call_search *search = context;

	if (key->pid == search->pid && call->begin_ns < search->time_ns)
		programs_report_call(search->programs, key, call->begin_ns, search->time_ns);
}

void trigger_cut_off_calls(struct trigger *trigger, uint32_t pid, uint64_t exit_ns)
{
	if (programs_state(trigger->programs)->has_unwatched_calls)
		programs_list_calls(trigger->programs, cut_off,
				    &(struct call_search){ .programs = trigger->programs,
							   .time_ns = exit_ns,
							   .pid = pid });
}

static void cut_off_span(void *context, const struct call_key *key, const struct probed_call *call)
{
	const struct call_search *search = context;

	if (key->level >= FIRST_SPAN_LEVEL && (!search->tid || key->slot == search->tid))
		cut_off(context, key, call);
}

void trigger_cut_off_spans(struct trigger *trigger, const struct record *exit)
{
	programs_list_calls(trigger->programs, cut_off_span,
			    &(struct call_search){ .programs = trigger->programs,
						   .time_ns = exit->time_ns,
						   .pid = exit->pid,
						   .tid = exit->task.last ? 0 : exit->tid });
}

static void count_running(void *context, const struct call_key *key, const struct probed_call *call)
{
	((struct call_search *)context)->count +=
		!key->level && call->is_on_stack && !call->is_slow;
}

uint64_t trigger_running_calls(const struct trigger *trigger)
{
	struct call_search running = { 0 };

	programs_list_calls(trigger->programs, count_running, &running);
	return running.count;
}
