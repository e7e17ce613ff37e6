// SPDX-License-Identifier: BSD-2-Clause
/* Opens BEFORE, builds both profiles alike, and leaves out what only one of them can tell. */
#include "decode/views/diff/comparison.h"

#include <sys/param.h>

#include "common/log.h"
#include "decode/views/slow/snapshots.h"
#include "include/states.h"

#define NOTABLE_PART 100 /* of the waiting time: a smaller share without a stack is not noted */

const char *const diff_basis_names[] = { "auto", "second", "call", "run", NULL };

static const char *const side_names[] = { "BEFORE", "AFTER" };

#define add_note(comparison, ...) array_push(&(comparison)->notes, memory_printf(__VA_ARGS__))

/* The selected part of a span. */
static uint64_t selected_ns(const struct view *view, uint64_t begin_ns, uint64_t end_ns)
{
	begin_ns = MAX(begin_ns, view->trace->begin_ns);
	return begin_ns < end_ns && selection_clip(view->selection, &begin_ns, &end_ns) ?
		       end_ns - begin_ns :
		       0;
}

/* The mean time that the PT buffers cover which have overwritten older trace, or 0. */
static uint64_t wrapped_length_ns(const struct view *view)
{
	uint64_t sum_ns = 0, count = 0;

	array_for_each(stream, &view->trace->streams) {
		if (!stream->circular.wrapped || !stream->circular.begin_ns)
			continue;
		sum_ns += selected_ns(view, stream->circular.begin_ns, stream->circular.end_ns);
		count++;
	}
	return count ? sum_ns / count : 0;
}

/* A recording goes on for a moment after its target's exit, which would dilute a short one. */
static uint64_t target_end_ns(const struct trace *trace)
{
	uint64_t end_ns = 0;

	array_for_each(thread, &trace->threads)
		if (!(*thread)->bystander)
			end_ns = MAX(end_ns, MIN((*thread)->end_ns, (*thread)->process->end_ns));
	return MIN(end_ns ?: TIME_NEVER, trace->end_ns);
}

static uint64_t recorded_length_ns(const struct view *view)
{
	const struct trace *trace = view->trace;
	uint64_t length_ns;

	if (!trace->begin_ns || trace->end_ns == TIME_NEVER || trace->event.lacks_times ||
	    view_is_stepped(view))
		return 0;
	length_ns = selected_ns(view, trace->begin_ns, target_end_ns(trace));
	array_for_each(mark, &trace->marks)
		if (mark->kind == RECORD_RESTART)
			length_ns -= MIN(length_ns,
					 selected_ns(view, mark->span.begin_ns, mark->time_ns));
	return length_ns;
}

static uint64_t count_calls(const struct diff_side *side)
{
	const struct selection *selection = side->view.selection;
	uint64_t calls = 0;

	if (side->view.report->slow_calls)
		return side->profile.snapshot_count;
	if (!selection->function || side->profile.grouping != GROUP_BY_FUNCTION)
		return 0;
	array_for_each(row, &side->profile.rows)
		if (row->calls && selection_is_function(selection, row->function))
			calls += row->calls;
	return calls;
}

static void note_losses(struct comparison *comparison, size_t which)
{
	const struct profile *profile = &comparison->sides[which].profile;
	uint64_t lost = comparison->sides[which].view.trace->lost_records;
	char *waits = profile_describe_waits(profile);

	if (lost || profile->gaps || profile->errors)
		add_note(
			comparison,
			"%s has %s lost record%s, %s gap%s and %s decode error%s, so it shows too little.",
			side_names[which], text_count(lost).text, text_plural(lost),
			text_count(profile->gaps).text, text_plural(profile->gaps),
			text_count(profile->errors).text, text_plural(profile->errors));
	if (waits &&
	    (profile->switch_loss_ns || profile->waits.without_stack.elapsed_ns >
						profile->waits.all.elapsed_ns / NOTABLE_PART))
		add_note(comparison, "%s: %s", side_names[which], waits);
	free(waits);
}

static int build_side(struct comparison *comparison, size_t which, enum profile_shape shape)
{
	struct diff_side *side = &comparison->sides[which];
	const struct view *view = &side->view;
	int error = view_check_filters(view) ?: profile_build(view, shape, &side->profile);

	if (error)
		return error;
	if (snapshots_are_session(view) && !view->trace->start.version && !view->report->slow_calls)
		return log_failure(-ENODATA, "%s has only snapshots; add --slow-calls, or name one",
				   view->input_name);
	if (view->selection->min_duration_ns && !side->profile.from_calls)
		return log_failure(
			-EINVAL,
			"with samples, --min-duration would hide a function in one input alone, and show it as new or gone; use --limit");
	findings_gather(view, &side->findings);
	side->scale = 1;
	side->calls = count_calls(side);
	side->length_ns = view->report->slow_calls ? 0 : recorded_length_ns(view);
	if (side->length_ns && side->profile.from_calls && wrapped_length_ns(view)) {
		side->length_ns = wrapped_length_ns(view);
		add_note(
			comparison,
			"%s's PT buffers were overwritten, so its length is the mean of what they cover.",
			side_names[which]);
	}
	/* With --slow-calls the stacks are those of the snapshots, which may have other periods. */
	side->wait_period_ns = LONG_WAIT_NS;
	array_for_each(sample, &view->trace->samples)
		side->wait_period_ns = MAX(side->wait_period_ns, sample->period_ns);
	note_losses(comparison, which);
	return 0;
}

static bool tells(const struct diff_side *side, enum weight weight)
{
	const struct profile *profile = &side->profile;
	const struct record_start *start = &side->view.trace->start;
	bool counts = view_is_stepped(&side->view) || profile->weight == WEIGHT_INSTRUCTIONS ||
		      profile->weight == WEIGHT_EVENTS;
	bool has_running = !counts && !profile->lacks_running &&
			   (profile->from_calls || profile->samples || start->sample_hz);
	bool has_waits = !counts && (profile->waits.all.elapsed_ns || profile->all.blocked_ns ||
				     (start->has_scheduling && !profile->lacks_waits));

	switch (weight) {
	case WEIGHT_RUNNABLE:
	case WEIGHT_BLOCKED:
		return has_waits;
	case WEIGHT_ELAPSED:
		return has_running && has_waits;
	case WEIGHT_INSTRUCTIONS:
		return profile_has_instructions(profile);
	case WEIGHT_EVENTS:
		return profile->lacks_running;
	case WEIGHT_AUTO:
	case WEIGHT_RUNNING:
		break;
	}
	return has_running;
}

/* Returns whether both inputs tell the weight, and adds it then. */
static bool try_weight(struct comparison *comparison, enum weight weight)
{
	bool before = tells(&comparison->sides[BEFORE], weight);
	bool after = tells(&comparison->sides[AFTER], weight);

	if (before && after)
		comparison->weights[comparison->weight_count++] = weight;
	else if (before != after && weight_is_time(weight))
		add_note(comparison, "%s tells no %s time, so that is not compared.",
			 side_names[before ? AFTER : BEFORE], report_weight_names[weight]);
	return before && after;
}

static const char *describe_measure(const struct diff_side *side)
{
	if (side->profile.lacks_running)
		return side->profile.event->unit == PERIOD_SAMPLES ? "samples without periods" :
								     side->profile.event->name;
	if (view_is_stepped(&side->view))
		return "stepped instructions";
	return tells(side, WEIGHT_RUNNING) ? "running time" : "no running time";
}

/* A flame graph has one weight. Inside slow calls, all kinds of time matter alike. */
static int choose_weights(struct comparison *comparison, enum profile_shape shape)
{
	const struct diff_side *before = &comparison->sides[BEFORE];
	const struct diff_side *after = &comparison->sides[AFTER];
	const struct report_options *options = after->view.report;

	for (const struct diff_side *side = before; side <= after; side++)
		if (side->profile.from_probes && view_is_stepped(&side->view))
			return log_failure(
				-EINVAL,
				"%s was single-stepped, so its timed calls have no real times to compare; leave out --from",
				side->view.input_name);
	if (options->weight != WEIGHT_AUTO) {
		try_weight(comparison, options->weight);
	} else if (shape == PROFILE_WITH_TREE) {
		if (!options->slow_calls || !try_weight(comparison, WEIGHT_ELAPSED))
			try_weight(comparison, WEIGHT_RUNNING);
	} else {
		try_weight(comparison, WEIGHT_RUNNING);
		try_weight(comparison, WEIGHT_BLOCKED);
		if (options->slow_calls)
			try_weight(comparison, WEIGHT_RUNNABLE);
	}
	if (!comparison->weight_count && options->weight == WEIGHT_AUTO &&
	    !try_weight(comparison, WEIGHT_INSTRUCTIONS))
		try_weight(comparison, WEIGHT_EVENTS);
	if (comparison->weight_count &&
	    (comparison->weights[0] != WEIGHT_EVENTS ||
	     (!strcmp(before->profile.event->name, after->profile.event->name) &&
	      before->profile.event->unit == after->profile.event->unit)))
		return 0;
	return log_failure(
		-EINVAL,
		"%s and %s have no measure in common%s: the first has %s, and the second %s; %s",
		before->view.input_name, after->view.input_name,
		options->weight != WEIGHT_AUTO ? " for that --weight" : "",
		describe_measure(before), describe_measure(after),
		options->weight != WEIGHT_AUTO ? "leave it out, or choose another" :
						 "record both in the same way");
}

static int choose_scale(struct comparison *comparison)
{
	struct diff_side *before = &comparison->sides[BEFORE], *after = &comparison->sides[AFTER];
	bool has_lengths = before->length_ns && after->length_ns;

	if (comparison->basis == PER_AUTO && after->view.report->slow_calls)
		comparison->basis = PER_CALL;
	if (comparison->basis == PER_AUTO)
		comparison->basis = has_lengths ? PER_SECOND : PER_RUN;
	if (comparison->basis == PER_SECOND && !has_lengths)
		return log_failure(
			-ENODATA,
			"--per=second needs real lengths, which slow calls, stepped traces and inputs without times lack; use --per=call or --per=run");
	if (comparison->basis == PER_CALL && !(before->calls && after->calls))
		return log_failure(
			-ENODATA,
			"--per=call found no call to count in %s; give --slow-calls, or with PT a --function that both inputs call",
			(before->calls ? after : before)->view.input_name);
	if (comparison->basis == PER_SECOND)
		before->scale = (double)after->length_ns / (double)before->length_ns;
	if (comparison->basis == PER_CALL)
		before->scale = (double)after->calls / (double)before->calls;
	return 0;
}

bool latency_pair_matches(const struct latency_pair *pair)
{
	const struct record_calls *old = &pair->sides[BEFORE]->totals,
				  *new = &pair->sides[AFTER]->totals;

	return old->timed && new->timed && !strcmp(old->name, new->name) &&
	       !strcmp(old->until ?: "", new->until ?: "");
}

static const struct call_latency *trigger_at(const struct findings *findings, size_t index)
{
	if (!findings->triggers.count)
		return index ? NULL : &findings->all;
	return index < findings->triggers.count ? &findings->triggers.items[index] : NULL;
}

static void pair_triggers(struct comparison *comparison)
{
	const struct findings *before = &comparison->sides[BEFORE].findings;
	const struct findings *after = &comparison->sides[AFTER].findings;
	struct latency_pair pair;

	for (size_t i = 0; (pair.sides[AFTER] = trigger_at(after, i)); i++)
		for (size_t j = 0; (pair.sides[BEFORE] = trigger_at(before, j)); j++)
			if (latency_pair_matches(&pair)) {
				array_push(&comparison->triggers, pair);
				break;
			}
}

static void choose_details(struct comparison *comparison)
{
	const struct diff_side *before = &comparison->sides[BEFORE];
	const struct diff_side *after = &comparison->sides[AFTER];
	const struct record_calls *old = &before->findings.all.totals,
				  *new = &after->findings.all.totals;
	bool is_stepped = view_is_stepped(&before->view) || view_is_stepped(&after->view);

	comparison->has_calls = before->profile.from_calls && after->profile.from_calls;
	comparison->has_durations =
		comparison->has_calls && !is_stepped && before->profile.all.elapsed_ns &&
		after->profile.all.elapsed_ns && after->profile.grouping == GROUP_BY_FUNCTION;
	pair_triggers(comparison);
	if (old->timed && new->timed && !comparison->triggers.count)
		add_note(comparison,
			 "The triggers differ, %s and %s, so their calls are not compared.",
			 old->name, new->name);
	if (is_stepped)
		add_note(comparison,
			 "A single-stepped trace has no real times, so instructions are compared.");
}

static int check_order(const struct comparison *comparison)
{
	if (comparison->order == DIFF_BY_CALLS ?
		    comparison->has_calls :
		    comparison->order < DIFF_BY_CALLS || comparison->has_durations)
		return 0;
	return log_failure(
		-ENODATA,
		"that --sort needs each function's calls, and for a percentile their real times, which only PT in both inputs gives; use self or total");
}

static int compare(struct comparison *comparison, enum profile_shape shape)
{
	int error = build_side(comparison, BEFORE, shape) ?: build_side(comparison, AFTER, shape);

	if (error)
		return error;
	error = choose_weights(comparison, shape) ?: choose_scale(comparison);
	choose_details(comparison);
	return error ?: check_order(comparison);
}

static void free_comparison(struct comparison *comparison)
{
	for (size_t which = 0; which < SIDE_COUNT; which++) {
		profile_free(&comparison->sides[which].profile);
		findings_free(&comparison->sides[which].findings);
	}
	array_for_each(note, &comparison->notes)
		free(*note);
	array_free(&comparison->notes);
	array_free(&comparison->triggers);
}

/* `before` has its own trace, input and snapshots already. */
static int show_both(struct view before, const struct view *after, enum profile_shape shape,
		     void (*show)(const struct view *view, struct comparison *comparison))
{
	struct selection selection =
		selection_anchor(after->selection, view_begin_ns(before.trace));
	struct report_options report = *after->report;
	struct function_map match_cache = { 0 };
	struct comparison comparison = { .sides = { { .view = before }, { .view = *after } },
					 .basis = after->options.diff->basis,
					 .order = after->options.diff->order };
	int error;

	/* PT and samples differ by more than most changes do, so both sides get one source. */
	if (report.source == REPORT_FROM_AUTO && report.weight != WEIGHT_INSTRUCTIONS &&
	    (!view_pt_bytes(&before) != !view_pt_bytes(after) ||
	     view_has_timed_calls(&before) != view_has_timed_calls(after)) &&
	    !view_is_stepped(&before) && !view_is_stepped(after))
		report.source = REPORT_FROM_SAMPLES;
	selection.match_cache = &match_cache;
	comparison.sides[BEFORE].view.selection = &selection;
	comparison.sides[BEFORE].view.report = comparison.sides[AFTER].view.report = &report;
	error = compare(&comparison, shape);
	if (!error)
		show(after, &comparison);
	if (!error && !report.slow_calls)
		selection_warn_if_unmatched(&selection, before.trace, "in BEFORE, ");
	free_comparison(&comparison);
	array_free(&match_cache);
	return error;
}

int comparison_show(const struct view *view, enum profile_shape shape,
		    void (*show)(const struct view *view, struct comparison *comparison))
{
	struct input_options input = *view->input;
	struct snapshot_list snapshots = { 0 };
	struct view before = *view;
	struct trace *trace;
	int error;

	input.path = view->options.diff->before_path;
	input_list_snapshots(input.path, &snapshots);
	error = snapshots.count ? input_open_session(&input, &trace) : input_open(&input, &trace);
	before.trace = trace;
	before.input = &input;
	before.input_name = input.path;
	before.snapshots = &snapshots;
	if (!error)
		error = show_both(before, view, shape, show);
	trace_close(trace);
	array_free(&snapshots);
	return error;
}

char *comparison_describe_scale(const struct comparison *comparison)
{
	double scale = comparison->sides[BEFORE].scale;

	if (comparison->basis == PER_RUN)
		return memory_string("The totals are compared as they are.");
	return memory_printf(
		"BEFORE is scaled by %.3g to AFTER's %s; --per=run compares the totals.", scale,
		comparison->basis == PER_CALL ? "number of calls" : "length");
}
