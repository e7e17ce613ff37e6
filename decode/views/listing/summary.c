// SPDX-License-Identifier: BSD-2-Clause
/*
 * The `summary` view: counts of the trace, as JSON. Without filters they are the flow's own totals,
 * which need no call events. With filters they are counted from the events that are kept.
 */
#include "decode/views/json.h"
#include "decode/views/shared/sampled_stack.h"

struct counted_thread {
	uint64_t entry_instructions; /* the thread's count when its outermost frame opened */
	bool has_returned; /* its previous event was a LEAVE that was counted as a return */
};

struct counter {
	struct flow_totals totals;
	struct counted_thread *threads; /* by thread index */
	/*
	 * The least depth at which an ENTER counts as a call. It is 2, because no traced
	 * instruction calls a thread's first frame; but 1 with --function, where depths count from
	 * that function.
	 */
	uint32_t min_called_depth;
};

/*
 * Counts call and return instructions, which are the ENTER and LEAVE events without flags. A tail
 * call is a plain LEAVE and then a flagged ENTER, so that ENTER takes the return back.
 */
static void count_frame(struct counter *counter, const struct event *event)
{
	struct counted_thread *thread = &counter->threads[event->thread->index];
	struct flow_totals *totals = &counter->totals;

	if (event->kind == EVENT_ENTER) {
		totals->calls += !event->flags && event->depth >= counter->min_called_depth;
		totals->returns -= thread->has_returned && event->flags & EVENT_TAIL_CALL;
		if (event->depth == 1)
			thread->entry_instructions = event->instructions;
	} else if (event->depth == 1) {
		totals->instructions += event->instructions - thread->entry_instructions;
	}
	thread->has_returned = event->kind == EVENT_LEAVE && !event->flags;
	totals->returns += thread->has_returned;
}

static int count_events(void *context, const struct event *events, size_t count)
{
	struct counter *counter = context;

	for (const struct event *event = events; event < events + count; event++) {
		if (event->kind == EVENT_ENTER || event->kind == EVENT_LEAVE)
			count_frame(counter, event);
		counter->totals.gaps += event->kind == EVENT_GAP;
		counter->totals.errors += event->kind == EVENT_ERROR;
	}
	return 0;
}

static int count_flow(const struct view *view, struct flow_totals *totals)
{
	bool filtered = selection_limits_scope(view->selection) || view->selection->min_duration_ns;
	struct counter counter = {
		.threads = memory_zeroed(view->trace->threads.count, sizeof(*counter.threads)),
		.min_called_depth = view->selection->function || view_has_timed_calls(view) ? 1 : 2,
	};
	int error = view_run_flow(view, filtered ? FLOW_CALLS : FLOW_COUNTS,
				  &(struct event_sink){ count_events, &counter }, totals);

	if (filtered) {
		counter.totals.bytes = totals->bytes;
		counter.totals.libipt_bytes = totals->libipt_bytes;
		if (view_has_timed_calls(view))
			counter.totals.instructions = 0;
		*totals = counter.totals;
	}
	free(counter.threads);
	return error;
}

/* Adds the counts that do not come from PT. */
static void add_sideband(json_t *summary, const struct view *view)
{
	const struct selection *selection = view->selection;
	const struct trace *trace = view->trace;
	uint64_t samples = 0, whole_stacks = 0, threads = 0;
	struct sampled_stack stack;

	array_for_each(sample, &trace->samples) {
		if (!sampled_stack_is_selected(selection, sample) ||
		    (selection->function &&
		     !sampled_stack_resolve(trace, selection, sample, 0, &stack)))
			continue;
		samples++;
		whole_stacks += sample->end == STACK_WHOLE;
	}
	array_for_each(thread, &trace->threads)
		threads += !(*thread)->bystander && selection_has_thread(selection, *thread);
	view_json_set(summary, "samples", samples);
	view_json_set(summary, "whole_stacks", whole_stacks);
	view_json_set(summary, "lost_records", trace->lost_records);
	view_json_set(summary, "threads", threads);
	view_json_set(summary, "duration_ns",
		      trace->end_ns == TIME_NEVER ? 0 : trace->end_ns - trace->begin_ns);
	if (trace->input == INPUT_PERF_DATA && trace->end_ns == TIME_NEVER)
		json_object_set_new(summary, "duration_ns", json_null());
	json_object_set_new(summary, "whole_stack_share",
			    samples ? json_real((double)whole_stacks / (double)samples) :
				      json_null());
	json_object_set_new(summary, "complete", json_boolean(trace->complete));
}

/* Adds the events of a perf.data. Their totals are the whole file's, whatever the filters. */
static void add_events(json_t *summary, const struct trace *trace)
{
	json_t *events = json_array();

	array_for_each(event, &trace->events) {
		json_t *object = json_pack("{ss}", "name", event->name);

		view_json_set(object, "samples", event->samples);
		view_json_set_period(object, "period", event, event->period);
		json_object_set_new(object, "unit",
				    json_string(event->unit == PERIOD_NS ? "ns" : "events"));
		json_array_append_new(events, object);
	}
	json_object_set_new(summary, "event", json_string(trace->event.name) ?: json_null());
	json_object_set_new(summary, "events", events);
}

int view_summary(const struct view *view)
{
	struct flow_totals totals;
	int error = count_flow(view, &totals);
	json_t *summary;

	if (error)
		return error;
	summary = json_object();
	view_json_set(summary, "bytes", totals.bytes);
	view_json_set(summary, "libipt_bytes", totals.libipt_bytes);
	view_json_set(summary, "instructions", totals.instructions);
	view_json_set(summary, "calls", totals.calls);
	view_json_set(summary, "returns", totals.returns);
	view_json_set(summary, "errors", totals.errors);
	view_json_set(summary, "gaps", totals.gaps);
	add_sideband(summary, view);
	json_object_set_new(summary, "architecture",
			    json_string(view->trace->architecture) ?: json_null());
	if (view->trace->input == INPUT_PERF_DATA)
		add_events(summary, view->trace);
	view_json_print(view, summary);
	return 0;
}
