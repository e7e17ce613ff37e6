// SPDX-License-Identifier: BSD-2-Clause
/* Gathers the slow calls of a session, one snapshot at a time. */
#include "decode/views/slow/findings.h"

#include <sys/param.h>

#include "common/bisect.h"
#include "common/clock.h"
#include "common/record/codec.h"
#include "common/text.h"
#include "decode/views/shared/waits.h"
#include "decode/views/slow/causes/search.h"
#include "decode/views/slow/snapshots.h"

#define EXACT_END_PART 20 /* an unwound call's end counts as known to this part of its time */
#define MAX_ALSO_BLOCKED 64 /* different stacks */

static const char *keep_printable(struct findings *findings, const char *text)
{
	char *printable = text_printable_copy(text);
	const char *kept = function_set_keep_text(&findings->functions, printable);

	free(printable);
	return kept;
}

static struct call_latency copy_latency(struct findings *findings, const struct trace *trace,
					const struct record_calls *totals)
{
	struct call_latency latency = { .totals = *totals };

	latency.totals.name = keep_printable(findings, totals->name);
	latency.totals.until = *totals->until ? keep_printable(findings, totals->until) : NULL;
	array_for_each(bucket, &trace->durations)
		if (bucket->trigger == totals->trigger)
			array_push(&latency.durations, *bucket);
	return latency;
}

static void free_latencies(struct findings *findings)
{
	array_free(&findings->all.durations);
	array_for_each(latency, &findings->triggers)
		array_free(&latency->durations);
	array_free(&findings->triggers);
}

/* Each recording counts the calls until it was written, so the largest count is the latest. */
static void take_totals(struct findings *findings, const struct trace *trace)
{
	if (!trace->calls.name ||
	    (findings->all.totals.name && trace->calls.timed < findings->all.totals.timed))
		return;
	free_latencies(findings);
	findings->all = copy_latency(findings, trace, &trace->calls);
	array_for_each(totals, &trace->triggers)
		array_push(&findings->triggers, copy_latency(findings, trace, totals));
}

uint64_t latency_at_rank(const struct call_latency *latency, uint64_t rank)
{
	uint64_t timed = latency->totals.timed;

	for (size_t i = 0; rank < timed && i < latency->durations.count; i++) {
		const struct record_durations *bucket = &latency->durations.items[i];

		if (rank <= bucket->count)
			return MIN(bucket->least_ns + (bucket->most_ns - bucket->least_ns) / 2,
				   latency->totals.max_ns);
		rank -= bucket->count;
		timed -= bucket->count;
	}
	return latency->totals.max_ns;
}

uint64_t latency_percentile(const struct call_latency *latency, unsigned int per_mille)
{
	unsigned __int128 timed = latency->totals.timed;

	return latency_at_rank(latency, (uint64_t)((timed * per_mille + 999) / 1000));
}

struct call_path findings_trigger_stack(struct findings *findings, const struct trace *trace,
					const struct thread *thread, uint64_t time_ns)
{
	const struct sample *found = NULL;

	array_for_each(sample, &thread->samples)
		if ((*sample)->cause == SAMPLE_TRIGGER && (!found || (*sample)->time_ns <= time_ns))
			found = *sample;
	return found ? call_path_of_sample(&findings->functions, trace, found) :
		       (struct call_path){ 0 };
}

/* A call that did not return has no stack from its end, but those of its causes have its callers.
 */
static void find_stack(struct findings *findings, const struct trace *trace,
		       const struct thread *thread, struct slow_call *call)
{
	if (call->ended == CALL_RETURNED)
		call->stack = findings_trigger_stack(findings, trace, thread, call->time->end_ns);
	array_for_each(cause, &call->time->causes)
		if (!call->stack.count && call_path_trigger_depth(&(*cause)->stack, call->function))
			call->stack = call_path_copy(&(*cause)->stack, (*cause)->stack.count);
}

/* The wait in which the thread was blocked at that time, without a known end; or NULL. */
static const struct wait *endless_wait(const struct thread *thread, uint64_t time_ns)
{
	const struct wait *wait = bisect_last(&thread->waits, begin_ns, time_ns);

	return wait && wait->runnable_ns >= time_ns && !wait->woken && wait->stack ? wait : NULL;
}

static void add_also_blocked(struct findings *findings, const struct trace *trace,
			     const struct thread *thread, const struct wait *wait,
			     struct cause *list)
{
	struct call_path stack = call_path_of_sample(&findings->functions, trace, wait->stack);
	struct cause *cause;

	array_for_each(known, &list->causes) {
		if (!call_path_compare(&(*known)->stack, &stack)) {
			(*known)->merged_count++;
			array_free(&stack);
			return;
		}
	}
	cause = memory_new(struct cause);
	*cause = (struct cause){ .kind = CAUSE_BLOCKED,
				 .ns = list->end_ns - wait->begin_ns,
				 .stack = stack,
				 .by = search_party(trace, &findings->functions, thread, NULL),
				 .merged_count = 1 };
	array_push(&list->causes, cause);
}

/*
 * Nobody has woken a call that hangs, so no record leads to its cause. In a deadlock, the other
 * side is among the threads that have long been blocked in the same kind of wait.
 */
static struct cause *find_also_blocked(struct findings *findings, const struct trace *trace,
				       const struct thread *stuck, uint64_t time_ns)
{
	const struct wait *own = endless_wait(stuck, time_ns);
	struct cause *list;

	if (!own || own->stack->activity != ACTIVITY_SYSTEM_CALL)
		return NULL;
	list = memory_new(struct cause);
	list->end_ns = time_ns;
	array_for_each(thread, &trace->threads) {
		const struct wait *wait = *thread == stuck ? NULL : endless_wait(*thread, time_ns);

		if (wait && wait->stack->activity == ACTIVITY_SYSTEM_CALL &&
		    wait->stack->system_call == own->stack->system_call &&
		    time_ns - wait->begin_ns >= (time_ns - own->begin_ns) / 2 &&
		    list->causes.count < MAX_ALSO_BLOCKED)
			add_also_blocked(findings, trace, *thread, wait, list);
	}
	return list;
}

static void add_wait_stacks(struct findings *findings, const struct cause *cause)
{
	if (cause->kind == CAUSE_BLOCKED)
		wait_stacks_add(&findings->wait_stacks, &cause->stack);
	array_for_each(inner, &cause->causes)
		add_wait_stacks(findings, *inner);
}

void findings_take_captured(struct findings *findings, const struct record_trigger *trigger,
			    struct slow_call *call)
{
	struct captured_value value;

	for (size_t i = 0; record_captured(trigger, i, &value); i++) {
		char *bytes = text_unescaped_copy(value.text);

		value.item[strcspn(value.item, ":")] = '\0';
		array_push(&call->captured,
			   (struct slow_value){ keep_printable(findings, value.item),
						function_set_keep_text(&findings->functions, bytes),
						value.is_string });
		free(bytes);
	}
}

/* A span includes its end, at which a fiber parks. */
static void add_slow_spans(struct findings *findings, const struct trace *trace,
			   const struct record *mark)
{
	struct call_stays stays = snapshot_call_stays(trace, mark);

	array_for_each(stay, &stays)
		span_set_add(&findings->slow_spans, stay->thread->tid,
			     (struct span){ stay->span.begin_ns, stay->span.end_ns + 1 }, NULL);
	array_free(&stays);
}

static int take_snapshot(void *context, const struct snapshot *snapshot)
{
	struct findings *findings = context;
	const struct trace *trace = snapshot->view->trace;
	const struct record_trigger *trigger = &snapshot->mark->trigger;
	const struct thread *thread = snapshot_slow_thread(trace, snapshot->mark);
	const struct fiber *fiber = fibers_of_trigger(trace, snapshot->mark);
	uint64_t begin_ns = trigger->begin_ns, end_ns = snapshot->mark->time_ns;
	struct slow_call *call;

	take_totals(findings, trace);
	findings->other_snapshots += !thread;
	if (!thread)
		return 0;
	function_set_change_trace(&findings->functions);
	call = memory_new(struct slow_call);
	call->snapshot = snapshot->number;
	call->function = keep_printable(findings, trigger->name);
	call->thread = search_party(trace, &findings->functions, thread, fiber);
	call->ended = trigger->ended;
	call->probe_ns = trace->calls.hit_probe_ns;
	call->may_be_longer = trigger->gone_ns > end_ns + (end_ns - begin_ns) / EXACT_END_PART;
	if ((fiber || !trace->streams.count) && trace->start.sample_hz)
		call->sample_period_ns = NS_PER_S / trace->start.sample_hz;
	if (fiber)
		call->time = search_fiber_causes(snapshot->view, &findings->functions, fiber,
						 begin_ns, end_ns);
	else
		call->time = search_causes(snapshot->view, &findings->functions, thread, begin_ns,
					   end_ns);
	if (!fiber && call->ended == CALL_RUNNING)
		call->also_blocked = find_also_blocked(findings, trace, thread, end_ns);
	findings_take_captured(findings, trigger, call);
	find_stack(findings, trace, thread, call);
	add_wait_stacks(findings, call->time);
	wait_stacks_add_trace(&findings->wait_stacks, &findings->functions, trace);
	add_slow_spans(findings, trace, snapshot->mark);
	array_push(&findings->calls, call);
	return 0;
}

void findings_gather(const struct view *view, struct findings *findings)
{
	*findings = (struct findings){ 0 };
	snapshots_visit(view, take_snapshot, findings);
	take_totals(findings, view->trace);
	/* A trigger session in which no call was slow has no snapshot. */
	findings->is_session = snapshots_are_session(view) ||
			       (view->trace->calls.name && !snapshot_find_mark(view->trace));
	if (findings->is_session && findings->calls.count) {
		function_set_change_trace(&findings->functions);
		wait_stacks_add_trace(&findings->wait_stacks, &findings->functions, view->trace);
		findings_contrast(findings, view->trace);
	}
	findings_group(findings);
}

void findings_free(struct findings *findings)
{
	array_for_each(call, &findings->calls) {
		array_free(&(*call)->captured);
		array_free(&(*call)->stack);
		array_free(&(*call)->root.stack);
		cause_free((*call)->time);
		cause_free((*call)->also_blocked);
		free(*call);
	}
	array_for_each(incident, &findings->incidents)
		free(incident->key);
	array_free(&findings->calls);
	array_free(&findings->ordered);
	array_free(&findings->incidents);
	array_free(&findings->groups);
	array_free(&findings->differences);
	free_latencies(findings);
	wait_stacks_free(&findings->wait_stacks);
	span_set_free(&findings->slow_spans);
	function_set_free(&findings->functions);
}
