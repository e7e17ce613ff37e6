// SPDX-License-Identifier: BSD-2-Clause
/* Has a profile filled, chooses its weight, and ranks its rows. */
#include "decode/views/report/profile.h"

#include "common/log.h"

const char *const report_weight_names[] = { "auto",    "running",      "runnable", "blocked",
					    "elapsed", "instructions", "events",   NULL };

static uint64_t rank_of(const struct profile_row *row, const struct report_options *ranking)
{
	switch (ranking->order) {
	case REPORT_BY_TOTAL:
		return cost_weight(&row->total, ranking->weight);
	case REPORT_BY_CALLS:
		return row->calls;
	case REPORT_BY_MAX:
		return row->durations.max;
	case REPORT_BY_SELF:
		break;
	}
	return cost_weight(&row->self, ranking->weight);
}

static int compare_rows(const void *a, const void *b, void *context)
{
	const struct profile_row *left = a, *right = b;
	const struct report_options *ranking = context;

	return COMPARE(rank_of(right, ranking), rank_of(left, ranking))		?:
		       COMPARE(right->total.elapsed_ns, left->total.elapsed_ns) ?:
		       strcmp(left->function->name, right->function->name)	?:
		       COMPARE(left->first_seen, right->first_seen);
}

/* --min-duration, which cannot apply to a count of events. */
static uint64_t least_total_ns(const struct profile *profile, const struct view *view)
{
	return profile->weight == WEIGHT_EVENTS ? 0 : view->selection->min_duration_ns;
}

/* Drops the functions whose total is below --min-duration, and sorts the rest, heaviest first. */
static void rank_rows(struct profile *profile, const struct view *view)
{
	struct report_options ranking = { .order = view->report->order, .weight = profile->weight };
	uint32_t kept = 0;

	array_for_each(row, &profile->rows) {
		/* Only a probed function has a depth. Any other's time is unknown, and not 0. */
		if (row->total.elapsed_ns >= least_total_ns(profile, view) &&
		    (!profile->from_probes || row->max_depth))
			profile->rows.items[kept++] = *row;
		else
			histogram_free(&row->durations);
	}
	profile->rows.count = kept;
	if (kept)
		qsort_r(profile->rows.items, kept, sizeof(struct profile_row), compare_rows,
			&ranking);
}

/*
 * Events stand in for a running time that a perf.data cannot give. Where PT's times are missing, or
 * distorted by stepping, instructions rank better.
 */
static enum weight choose_weight(const struct profile *profile, const struct view *view)
{
	enum weight asked = view->report->weight;

	if (profile->lacks_running && asked != WEIGHT_BLOCKED && asked != WEIGHT_RUNNABLE)
		return WEIGHT_EVENTS;
	if (asked != WEIGHT_AUTO)
		return asked;
	if (profile_has_instructions(profile) &&
	    (view_is_stepped(view) || !profile->all.elapsed_ns))
		return WEIGHT_INSTRUCTIONS;
	return WEIGHT_RUNNING;
}

int profile_build(const struct view *view, enum profile_shape shape, struct profile *profile)
{
	int error;

	*profile = (struct profile){
		.grouping = view->report->grouping,
		.tree = shape == PROFILE_WITH_TREE ? call_tree_new() : NULL,
	};
	if (profile->tree && !profile_has_functions(profile))
		return log_failure(
			-EINVAL,
			"--by groups the rows of a table, and this format has call paths; use --format=table or json");
	error = profile_fill(profile, view);
	if (error)
		return error;
	profile->weight = choose_weight(profile, view);
	rank_rows(profile, view);
	if (profile->tree)
		call_tree_finish(profile->tree, least_total_ns(profile, view));
	return 0;
}

void profile_free(struct profile *profile)
{
	array_for_each(row, &profile->rows)
		histogram_free(&row->durations);
	array_free(&profile->rows);
	array_free(&profile->row_numbers);
	profile_free_groups(profile);
	call_tree_free(profile->tree);
	if (profile->kept)
		function_set_free(profile->kept);
	free(profile->kept);
}

/* A format with call paths has no place for this remark. */
static void mention_missing_names(const struct profile *profile)
{
	char *text = profile_describe_missing_names(profile);

	if (text)
		log_info("%s", text);
	free(text);
}

static void warn_of_unused_option(const struct profile *profile, const char *option)
{
	log_warning(
		"samples of %s tell no running time, so %s has no effect; record with perf record -e cpu-clock",
		profile->event->name, option);
}

static void warn_of_unused_options(const struct profile *profile, const struct view *view)
{
	if (view->report->weight != WEIGHT_AUTO && view->report->weight != profile->weight)
		warn_of_unused_option(profile, "--weight");
	if (view->selection->min_duration_ns != least_total_ns(profile, view))
		warn_of_unused_option(profile, "--min-duration");
}

int profile_show(const struct view *view, enum profile_shape shape,
		 void (*show)(const struct view *view, struct profile *profile))
{
	struct profile profile;
	int error = profile_build(view, shape, &profile);

	if (!error)
		warn_of_unused_options(&profile, view);
	if (!error && profile.tree && profile.tree->overflowed)
		log_warning(
			"some call paths are too deep or too many to keep, and count in their callers; narrow the report with --function or --time");
	if (!error && profile.tree)
		mention_missing_names(&profile);
	if (!error)
		show(view, &profile);
	profile_free(&profile);
	return error;
}

struct short_text profile_weight_name(const struct profile *profile)
{
	struct short_text name;

	if (profile->weight == WEIGHT_EVENTS && profile->event->unit == PERIOD_SAMPLES)
		return (struct short_text){ "samples" };
	snprintf(name.text, sizeof(name.text), "%s%s", report_weight_names[profile->weight],
		 weight_is_time(profile->weight) ? " time" : "");
	return name;
}

char *profile_describe_waits(const struct profile *profile)
{
	if (profile->weight == WEIGHT_EVENTS)
		return NULL;
	return wait_shares_describe(&profile->waits, profile->weight, profile->switch_loss_ns);
}
