// SPDX-License-Identifier: BSD-2-Clause
/*
 * Chooses what a profile is filled from: PT or samples, of one trace or, with --slow-calls, of all
 * snapshots of a session. Each of those gives the time of its own call, on that call's thread, less
 * what a later snapshot has given already.
 */
#include <sys/param.h>

#include "common/clock.h"
#include "common/log.h"
#include "decode/views/report/profile.h"
#include "decode/views/shared/span_set.h"
#include "decode/views/shared/waits.h"
#include "decode/views/slow/snapshots.h"

#define ASSUMED_SAMPLE_HZ 1000 /* for an input that does not give its rate */

struct collector {
	struct profile *profile;
	struct span_set counted;
};

static void choose_source(struct profile *profile, const struct view *view)
{
	uint32_t hz = view->trace->start.sample_hz;

	profile->from_calls = view->report->source != REPORT_FROM_SAMPLES &&
			      view->selection->frames == FRAMES_PLAIN && view_has_calls(view);
	profile->from_probes = profile->from_calls && view_has_timed_calls(view);
	profile->sample_period_ns = NS_PER_S / (hz && hz <= NS_PER_S ? hz : ASSUMED_SAMPLE_HZ);
	profile->lacks_waits = view_lacks_switches(view);
	if (profile->from_calls || !view->trace->event.name)
		return;
	profile->event = &view->trace->event;
	profile->lacks_running = profile->event->unit != PERIOD_NS;
	profile->sample_period_ns = profile->lacks_running ? 0 : profile->event->common_period;
}

/* Refuses, or warns of, a weight that needs a measure which the input lacks. */
static int check_measures(const struct profile *profile, const struct view *view)
{
	enum weight weight = view->report->weight;

	if (weight == WEIGHT_EVENTS && !profile->lacks_running)
		return log_failure(
			-EINVAL,
			"--weight=events is for a perf.data's samples of an event that is no clock; leave it out, or choose one with --event");
	if (weight == WEIGHT_BLOCKED || weight == WEIGHT_RUNNABLE || weight == WEIGHT_ELAPSED)
		view_warn_if_lacks_switches(view);
	return 0;
}

static int add_selected(struct profile *profile, const struct view *view)
{
	int error = check_measures(profile, view);

	if (!error &&
	    (view->report->source == REPORT_FROM_PT || view->report->weight == WEIGHT_INSTRUCTIONS))
		error = view_require_pt(view);
	if (!error && view->report->source == REPORT_FROM_PROBES && !view->trace->start.calls)
		error = log_failure(-ENODATA, "%s was recorded without --calls; leave out --from",
				    view->input_name);
	if (!error && (view->report->source == REPORT_FROM_CALLS ||
		       view->report->source == REPORT_FROM_PROBES))
		error = view_require_calls(view);
	if (!error && profile->from_calls)
		error = profile_add_calls(profile, view);
	if (!error)
		profile_add_samples(profile, view);
	profile->switch_loss_ns += waits_lost_ns(view->trace, view->selection);
	return error;
}

/* Adds a span of one thread, as far as the user's own filters keep it. */
static int add_span(struct profile *profile, const struct view *whole, const struct thread *thread,
		    struct span span)
{
	struct selection selection = *whole->selection;
	struct view view = *whole;
	int error;

	if (!selection_has_thread(&selection, thread) ||
	    !selection_clip(&selection, &span.begin_ns, &span.end_ns))
		return 0;
	selection.from_ns = span.begin_ns;
	selection.to_ns = span.end_ns;
	selection.tids = (struct id_list){ 0 };
	id_list_add(&selection.tids, thread->tid);
	view.selection = &selection;
	error = add_selected(profile, &view);
	id_list_free(&selection.tids);
	return error;
}

/* Adds what the recording has of a stay, and no other call has had. */
static int add_stay(struct collector *collector, const struct view *view, struct call_stay stay)
{
	struct spans fresh = { 0 };
	int error = 0;

	stay.span.begin_ns = MAX(stay.span.begin_ns, view->trace->begin_ns);
	span_set_add(&collector->counted, stay.thread->tid, stay.span, &fresh);
	array_for_each(part, &fresh)
		error = error ?: add_span(collector->profile, view, stay.thread, *part);
	array_free(&fresh);
	return error;
}

static int take_snapshot(void *context, const struct snapshot *snapshot)
{
	struct collector *collector = context;
	struct profile *profile = collector->profile;
	const struct view *view = snapshot->view;
	const struct thread *thread = snapshot_slow_thread(view->trace, snapshot->mark);
	struct call_stays stays;
	struct span span = { MAX(snapshot->mark->trigger.begin_ns, view->trace->begin_ns),
			     snapshot->mark->time_ns };
	int error = 0;

	if (!thread || span.begin_ns > span.end_ns)
		return 0;
	if (!profile->snapshot_count++)
		choose_source(profile, view);
	if (profile->from_calls && !view_has_calls(view))
		log_warning("%s has no %s, so its time is missing; use --from=samples",
			    view->input_name, profile->from_probes ? "timed call" : "PT");
	/* The indexes of functions and threads are this snapshot's own. */
	function_set_change_trace(profile->kept);
	array_free(&profile->row_numbers);
	stays = snapshot_call_stays(view->trace, snapshot->mark);
	array_for_each(stay, &stays)
		error = error ?: add_stay(collector, view, *stay);
	array_free(&stays);
	return error;
}

static int add_slow_calls(struct profile *profile, const struct view *view)
{
	struct collector collector = { .profile = profile };
	int error;

	profile->kept = memory_new(struct function_set);
	error = snapshots_visit(view, take_snapshot, &collector);
	span_set_free(&collector.counted);
	if (!error && !profile->snapshot_count)
		return log_failure(
			-ENODATA,
			"%s holds no slow call; record with --trigger and --slower-than, or leave out --slow-calls",
			view->input_name);
	if (!error && !profile->rows.count)
		log_warning("nothing was recorded in the slow calls%s",
			    selection_limits_scope(view->selection) ?
				    " that the filters keep; give fewer" :
				    "; raise -F");
	return error;
}

int profile_fill(struct profile *profile, const struct view *view)
{
	choose_source(profile, view);
	if (view->selection->frames != FRAMES_PLAIN && view_pt_bytes(view) &&
	    !view->trace->samples.count)
		return log_failure(
			-ENODATA,
			"--inline and --by=line count samples, and %s has only PT; 'iptbpf decode --format=insns --inline' lists its lines",
			view->input_name);
	return view->report->slow_calls ? add_slow_calls(profile, view) :
					  add_selected(profile, view);
}
