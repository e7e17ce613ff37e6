// SPDX-License-Identifier: BSD-2-Clause
/*
 * Keeps a timeline to a size that Perfetto can load, by leaving out its shortest calls and waits.
 * The cutoff must be known before the first call is written, so the calls of a large trace are
 * measured and kept here, and drawn afterwards.
 */
#include <sys/param.h>

#include "common/log.h"
#include "common/text.h"
#include "decode/views/shared/histogram.h"
#include "decode/views/shared/waits.h"
#include "decode/views/timeline/kept_calls.h"
#include "decode/views/timeline/timeline.h"

#define DEFAULT_MAX_SLICES 2000000 /* about 550 MB in Perfetto */
#define SLICES_PER_WAIT 20 /* with its stacks, a wait takes the room of about so many calls */

/*
 * The most calls that a byte of PT can hold: a return takes at least a bit, and may end a tail call
 * too. A trace that cannot exceed the default limit is not measured.
 */
#define CALLS_PER_BYTE 16

/* The cutoff so far is worked out anew after this many calls. */
#define CALLS_PER_CUTOFF 65536

struct measurement {
	struct histogram durations;
	uint64_t max_slices;
	uint64_t calls; /* all, though `durations` lacks some that cannot matter */
	uint64_t min_ns,
		min_ns_calls; /* the cutoff, as it was after so many calls; it only rises */
	_Atomic uint64_t min_listed_ns; /* shorter calls cannot change the cutoff any more */
	struct kept_calls *kept; /* NULL if the events must be made again */
	/* When each open frame began, by thread index and depth. */
	uint64_t (*entered_ns)[TIMELINE_MAX_DEPTH];
};

static uint64_t max_slices(const struct view *view)
{
	return view->options.max_slices ? view->options.max_slices : DEFAULT_MAX_SLICES;
}

static uint64_t most_calls(const struct view *view)
{
	uint64_t frames = 0;

	if (!view->guesses_calls)
		return view_pt_bytes(view) * CALLS_PER_BYTE + view->trace->timed_calls;
	array_for_each(sample, &view->trace->samples)
		frames += sample->frame_count;
	return frames;
}

static void measure_frame(struct measurement *measurement, const struct event *event)
{
	measurement->calls += event->kind == EVENT_LEAVE;
	if (event->depth > TIMELINE_MAX_DEPTH)
		return;

	uint64_t *entered_ns = &measurement->entered_ns[event->thread->index][event->depth - 1];

	if (event->kind == EVENT_ENTER)
		*entered_ns = event->time_ns;
	else
		histogram_add(&measurement->durations, event->time_ns - *entered_ns);
}

static void measure_list(struct measurement *measurement, const struct event *event)
{
	const struct call_list *list = event->list;

	measurement->calls += list->all_calls;
	for (const struct listed_call *call = list->calls; call < list->calls + list->count; call++)
		if (event->depth + call->depth - list->base_depth < TIMELINE_MAX_DEPTH)
			histogram_add(&measurement->durations, call->ns);
}

static void raise_cutoff(struct measurement *measurement)
{
	measurement->min_ns = histogram_cutoff(&measurement->durations, measurement->max_slices);
	measurement->min_ns_calls = measurement->calls;
	measurement->min_listed_ns =
		histogram_least_relevant(&measurement->durations, measurement->max_slices);
}

/* A sink that collects the duration of each call that the timeline could draw. */
static int measure(void *context, const struct event *events, size_t count)
{
	struct measurement *measurement = context;

	for (const struct event *event = events; event < events + count; event++) {
		if (event->kind == EVENT_ENTER || event->kind == EVENT_LEAVE)
			measure_frame(measurement, event);
		else if (event->kind == EVENT_CALLS)
			measure_list(measurement, event);
	}
	if (measurement->calls >= measurement->min_ns_calls + CALLS_PER_CUTOFF)
		raise_cutoff(measurement);
	if (measurement->kept &&
	    !kept_calls_add(measurement->kept, events, count, measurement->min_ns)) {
		kept_calls_free(measurement->kept);
		measurement->kept = NULL;
	}
	return 0;
}

/* Runs the flow, whose duration filter drops the calls under `min_ns`. */
static int run_long_calls(struct view view, uint64_t min_ns, const struct event_sink *sink)
{
	struct selection long_calls = *view.selection;

	long_calls.min_duration_ns = min_ns;
	view.selection = &long_calls;
	return view_run_flow(&view, FLOW_CALLS, sink, NULL);
}

int timeline_run_calls(const struct view *view, const struct event_sink *sink)
{
	struct measurement measurement = { .max_slices = max_slices(view) };
	struct view measured = *view, quiet = *view;

	if (view->selection->has_min_duration ||
	    (!view->options.max_slices && most_calls(view) < DEFAULT_MAX_SLICES))
		return view_run_flow(view, FLOW_CALLS, sink, NULL);
	/* Calls that are not from PT cost next to nothing to make again. */
	if (view_pt_bytes(view))
		measurement.kept = kept_calls_new(view->trace);
	measurement.entered_ns =
		memory_zeroed(view->trace->threads.count, sizeof(*measurement.entered_ns));
	measured.flow.min_listed_ns = &measurement.min_listed_ns;

	int error = view_run_flow(&measured, FLOW_LISTS,
				  &(struct event_sink){ measure, &measurement }, NULL);
	uint64_t min_ns = histogram_cutoff(&measurement.durations, measurement.max_slices);

	if (!error && min_ns)
		log_info(
			"%s calls are too many for Perfetto, so the timeline leaves out those under %s; to see a part in full: iptbpf decode %s --time=FROM-TO -o part.fxt",
			text_count(measurement.calls).text, text_duration(min_ns).text,
			view->input_name);
	/* The first pass has reported the trace's errors, and written the log. */
	quiet.flow.quiet = true;
	quiet.flow.log_file = NULL;
	if (!error)
		error = measurement.kept ? kept_calls_play(measurement.kept, min_ns, sink) :
					   run_long_calls(quiet, min_ns, sink);
	kept_calls_free(measurement.kept);
	histogram_free(&measurement.durations);
	free(measurement.entered_ns);
	return error;
}

uint64_t timeline_choose_min_wait(const struct view *view)
{
	const struct selection *selection = view->selection;
	struct histogram durations = { 0 };
	uint64_t min_ns;

	if (selection->has_min_duration)
		return selection->min_duration_ns;
	array_for_each(thread, &view->trace->threads) {
		struct wait_cursor waits = wait_cursor_of(view->trace, *thread);
		struct wait wait;

		if (selection_has_thread(selection, *thread))
			while (wait_cursor_next(&waits, selection->from_ns, selection->to_ns,
						&wait))
				if (selection_has_cpu(selection, wait.cpu))
					histogram_add(&durations, wait.end_ns - wait.begin_ns);
	}
	min_ns = histogram_cutoff(&durations,
				  MAX(max_slices(view), DEFAULT_MAX_SLICES) / SLICES_PER_WAIT);
	if (min_ns)
		log_info(
			"of %s waits, those under %s show only as thread states, without their stacks; --time=FROM-TO gives a part in full",
			text_count(durations.count).text, text_duration(min_ns).text);
	histogram_free(&durations);
	return min_ns;
}
