// SPDX-License-Identifier: BSD-2-Clause
/*
 * The `table` report: a line for each function. Columns that the profile cannot fill are left out.
 */
#include <ctype.h>
#include <sys/param.h>

#include "common/call_estimate.h"
#include "decode/views/report/profile.h"
#include "decode/views/shared/short_name.h"
#include "decode/views/slow/slow.h"
#include "decode/views/slow/snapshots.h"

#define COLUMN_COUNT 16
#define MOST_UNTIMED_NAMES 8
#define ROWS_UNDER_SESSION 5
#define INLINED_MARK ", inlined"
#define LEAST_NAME_COLUMNS 32 /* rather than cut a name further, let the line wrap */

/*
 * A line's cells, before the function's name. `heading` and `is_shown` are the same in all lines.
 */
struct line {
	struct {
		const char *heading;
		bool is_shown;
		struct short_text value;
	} cells[COLUMN_COUNT];
};

static struct short_text duration_cell(uint64_t ns)
{
	return ns ? text_duration(ns) : (struct short_text){ "-" };
}

/* Formats one row. The list in here is the only one of the columns, so it has the headings too. */
static struct line format_row(const struct view *view, const struct profile *profile,
			      struct profile_row *row)
{
	bool by_total = view->report->order == REPORT_BY_TOTAL;
	uint64_t part = cost_weight(by_total ? &row->total : &row->self, profile->weight);
	uint64_t whole = cost_weight(&profile->all, profile->weight);
	bool by_insns = profile->weight == WEIGHT_INSTRUCTIONS, from_calls = profile->from_calls;
	bool by_events = profile->weight == WEIGHT_EVENTS;
	bool has_time = profile->all.elapsed_ns && !profile->lacks_running,
	     has_durations = from_calls && has_time && profile->grouping == GROUP_BY_FUNCTION;
	bool has_waits = profile->all.runnable_ns || profile->all.blocked_ns;
	struct line line = { {
		{ .heading = "SHARE", .is_shown = true },
		{ "SELF-INSNS", by_insns, text_count(row->self.instructions) },
		{ "TOTAL-INSNS", by_insns, text_count(row->total.instructions) },
		{ "SELF", by_events, text_count(row->self.events) },
		{ "TOTAL", by_events, text_count(row->total.events) },
		{ "SELF", has_time, duration_cell(row->self.elapsed_ns) },
		{ "TOTAL", has_time, duration_cell(row->total.elapsed_ns) },
		{ "PROBES", profile->from_probes, duration_cell(row->total.probe_ns) },
		{ "RUNNING", has_waits && has_time,
		  duration_cell(cost_weight(&row->total, WEIGHT_RUNNING)) },
		{ "RUNNABLE", has_waits, duration_cell(row->total.runnable_ns) },
		{ "BLOCKED", has_waits, duration_cell(row->total.blocked_ns) },
		{ "SAMPLES", !from_calls, text_count(row->self_samples) },
		{ "CALLS", from_calls, text_count(row->calls) },
		{ "P50", has_durations, duration_cell(histogram_percentile(&row->durations, 50)) },
		{ "P99", has_durations, duration_cell(histogram_percentile(&row->durations, 99)) },
		{ "MAX", has_durations, duration_cell(row->durations.max) },
	} };

	snprintf(line.cells[0].value.text, sizeof(struct short_text), "%.1f%%",
		 whole ? 100.0 * (double)part / (double)whole : 0.0);
	return line;
}

/* A function's name, shortened to what a terminal has left after `used` columns and the module. */
static char *fit_function(const struct view *view, const struct function *function, size_t used)
{
	used += strlen("  ()") + strlen(function_module(function)) +
		(function->is_inlined ? strlen(INLINED_MARK) : 0);
	if (!view->columns)
		return memory_string(function->name);
	return short_name_fit(function->name, MAX(view->columns, used + LEAST_NAME_COLUMNS) - used);
}

/* Prints the last column: the row's name, and what tells it from others of that name. */
static void print_name(const struct view *view, const struct profile *profile,
		       const struct profile_row *row, size_t used_columns)
{
	const struct process *process = row->thread->process;
	FILE *out = view->out;
	char *name;

	if (profile->grouping == GROUP_BY_LINE) {
		name = function_line_text(row->function);
		used_columns += (size_t)fprintf(out, "%s  ", name ?: "[no line]");
		free(name);
	}
	name = profile_has_functions(profile) ? fit_function(view, row->function, used_columns) :
						memory_string(profile_row_name(profile, row));
	fputs(name, out);
	free(name);
	switch (profile->grouping) {
	case GROUP_BY_FUNCTION:
	case GROUP_BY_LINE:
		fprintf(out, "  (%s%s)", function_module(row->function),
			row->function->is_inlined ? INLINED_MARK : "");
		break;
	case GROUP_BY_MODULE:
		break;
	case GROUP_BY_THREAD:
		fprintf(out, "  (tid %u, pid %u)", row->thread->tid, process->pid);
		break;
	case GROUP_BY_PROCESS:
		fprintf(out, "  (pid %u", process->pid);
		if (process->parent_pid)
			fprintf(out, ", parent %u", process->parent_pid);
		fprintf(out, ")%s%s", process->command_line ? "  " : "",
			process->command_line ?: "");
		break;
	}
	fputc('\n', out);
}

/* Prints the headings and the first `count` rows. Each column is as wide as its widest cell. */
static void print_rows(const struct view *view, struct profile *profile, size_t count)
{
	struct line columns = format_row(view, profile, &(struct profile_row){ 0 });
	struct line *lines = memory_zeroed(count, sizeof(*lines));
	int widths[COLUMN_COUNT];
	size_t used_columns = 0;

	for (size_t i = 0; i < count; i++)
		lines[i] = format_row(view, profile, &profile->rows.items[i]);
	for (size_t j = 0; j < COLUMN_COUNT; j++) {
		widths[j] = (int)strlen(columns.cells[j].heading);
		for (size_t i = 0; i < count; i++)
			widths[j] = MAX(widths[j], (int)strlen(lines[i].cells[j].value.text));
		if (columns.cells[j].is_shown)
			used_columns += (size_t)fprintf(view->out, "%*s  ", widths[j],
							columns.cells[j].heading);
	}
	for (const char *letter = report_grouping_names[profile->grouping]; *letter; letter++)
		fputc(toupper(*letter), view->out);
	fputc('\n', view->out);
	for (size_t i = 0; i < count; i++) {
		for (size_t j = 0; j < COLUMN_COUNT; j++)
			if (columns.cells[j].is_shown)
				fprintf(view->out, "%*s  ", widths[j],
					lines[i].cells[j].value.text);
		print_name(view, profile, &profile->rows.items[i], used_columns);
	}
	free(lines);
}

/* Prints ", 3 gaps", or nothing for none. */
static void print_count(FILE *out, uint64_t count, const char *what)
{
	if (count)
		fprintf(out, ", %s %s%s", text_count(count).text, what, text_plural(count));
}

/* Prints the share of the report's weight that has whole stacks. Samples speak only for running. */
static void print_whole_stacks(FILE *out, const struct profile *profile)
{
	uint64_t all = cost_weight(&profile->all, profile->weight);
	double whole = (double)cost_weight(&profile->with_whole_stack, profile->weight);

	if (!all)
		return;
	fprintf(out, ", %u%%", (unsigned int)(100 * whole / (double)all));
	if (profile->weight != WEIGHT_RUNNING && profile->weight != WEIGHT_EVENTS)
		fprintf(out, " of the %s", profile_weight_name(profile).text);
	fputs(" with whole stacks", out);
}

/* Prints a line each on missing names, the waits' stacks, idling, and time in the kernel. */
static void print_notes(FILE *out, const struct profile *profile)
{
	const struct kernel_samples *samples = &profile->in_kernel;
	char *waits = profile_describe_waits(profile);
	char *names = profile_describe_missing_names(profile);

	if (names)
		fprintf(out, "%s.\n", names);
	free(names);
	if (waits)
		fprintf(out, "%s\n", waits);
	free(waits);
	if (profile->event && profile->event->lacks_stacks)
		fputs("The samples have no callers; perf record -g or --call-graph dwarf adds them.\n",
		      out);
	if (profile->idle_samples)
		fprintf(out, "The idle task, swapper, has %s of the samples.\n",
			text_count(profile->idle_samples).text);
	if (profile->weight == WEIGHT_RUNNING && profile->waits.all.blocked_ns &&
	    !cost_weight(&profile->all, WEIGHT_RUNNING))
		fputs("No thread was seen to run; --format=waits shows where each is blocked.\n",
		      out);
	if ((samples->system_calls || samples->page_faults) &&
	    (profile->weight == WEIGHT_RUNNING || profile->weight == WEIGHT_ELAPSED))
		fprintf(out,
			"Of the running time, %.1f%% is in system calls and %.1f%% in page faults.\n",
			100.0 * (double)samples->system_calls / (double)profile->samples,
			100.0 * (double)samples->page_faults / (double)profile->samples);
}

/* Says what the timed calls leave out. */
static void print_probe_notes(FILE *out, const struct trace *trace)
{
	size_t count = trace->untimed_functions.count;

	fputs("PROBES is the part of TOTAL that probing took. --from=samples shows all functions.\n",
	      out);
	if (trace->start.calls == CALLS_AUTO)
		fputs("--calls auto counted each function only once it had chosen it.\n", out);
	for (size_t i = 0; i < MIN(count, MOST_UNTIMED_NAMES); i++) {
		const struct record_untimed_function *function = &trace->untimed_functions.items[i];

		fprintf(out, "%s%s", i ? ", " : "Not timed, or not to the end: ", function->name);
		if (function->unprobed_calls.count)
			fprintf(out, " (an estimated %s calls%s)",
				text_count(function->unprobed_calls.count).text,
				call_estimate_caveat(&function->unprobed_calls));
	}
	if (count > MOST_UNTIMED_NAMES)
		fprintf(out, " and %s more", text_count(count - MOST_UNTIMED_NAMES).text);
	if (count)
		fputs("; --format=json says why.\n", out);
}

static void print_preamble(const struct view *view, const struct profile *profile)
{
	FILE *out = view->out;

	if (view_is_stepped(view))
		fputs("Note: " STEPPED_NOTICE ".\n", out);
	if (view->report->slow_calls)
		fputs("Inside the slow calls: ", out);
	else if (snapshots_are_session(view) && view->trace->calls.slow)
		fprintf(out,
			"The session's last %s (for the slow calls alone, add --slow-calls):\n",
			text_duration(view->trace->end_ns - view->trace->begin_ns).text);
	if (profile->from_probes)
		fputs("Timed calls", out);
	else if (profile->from_calls)
		fprintf(out, "%s traced instructions", text_count(profile->all.instructions).text);
	else
		fprintf(out, "%s sample%s", text_count(profile->samples).text,
			text_plural(profile->samples));
	if (profile->event)
		fprintf(out, " of %s%s", profile->event->is_tracepoint ? "the tracepoint " : "",
			profile->event->name);
	if (profile->weight == WEIGHT_EVENTS && profile->event &&
	    profile->event->unit == PERIOD_EVENTS)
		print_count(out, profile->all.events, "event");
	if (!profile->from_calls)
		print_whole_stacks(out, profile);
	print_count(out, profile->gaps, "gap");
	print_count(out, profile->errors, "decode error");
	print_count(out, view->trace->lost_records, "lost record");
	fprintf(out, ". SHARE is of %s, %s callees.\n", profile_weight_name(profile).text,
		view->report->order == REPORT_BY_TOTAL ? "with" : "without");
	if (profile->from_probes)
		print_probe_notes(out, view->trace);
	print_notes(out, profile);
	fputc('\n', out);
}

static void print_table(const struct view *view, struct profile *profile)
{
	size_t count = profile->rows.count;

	if (view->report->max_rows && view->report->max_rows < count)
		count = view->report->max_rows;
	print_preamble(view, profile);
	print_rows(view, profile, count);
	if (count < profile->rows.count)
		fprintf(view->out, "... and %s more; --limit=0 lists all\n",
			text_count(profile->rows.count - count).text);
}

int view_table(const struct view *view)
{
	bool said = slow_print(view, view->report->max_rows);
	struct report_options options = *view->report;
	struct view limited = *view;

	/* A session that lacks its own recording has only its snapshots to show. */
	if (snapshots_are_session(view) && !view->trace->start.version && !view->report->slow_calls)
		return 0;
	if (said)
		fputc('\n', view->out);
	/* On a terminal, the table must not push a session's report off the screen. */
	if (said && snapshots_are_session(view) && !options.has_limit && !options.slow_calls)
		options.max_rows = MIN(options.max_rows, ROWS_UNDER_SESSION);
	/* A slow call may have waited all the time, and then running time ranks nothing. */
	if (options.slow_calls && options.weight == WEIGHT_AUTO && !view_is_stepped(view))
		options.weight = WEIGHT_ELAPSED;
	limited.report = &options;
	return profile_show(&limited, PROFILE_FLAT, print_table);
}
