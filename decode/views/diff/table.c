// SPDX-License-Identifier: BSD-2-Clause
/* The `table` of `diff`: for each measure, AFTER's value and how that differs from BEFORE's. */
#include <ctype.h>
#include <sys/param.h>

#include "decode/views/diff/rows.h"
#include "decode/views/shared/short_name.h"

#define MAX_CELLS (3 * MAX_WEIGHTS + 6)
#define LEAST_NAME_COLUMNS 32 /* rather than cut a name further, let the line wrap */

/* A line's cells before the name, and their headings. */
struct diff_line {
	struct short_text headings[MAX_CELLS], cells[MAX_CELLS];
	size_t count;
};

static struct short_text capitals(const char *word)
{
	struct short_text text = { "" };

	for (size_t i = 0; word[i] && i + 1 < sizeof(text.text); i++)
		text.text[i] = (char)toupper(word[i]);
	return text;
}

static void add_cell(struct diff_line *line, const char *heading, struct short_text cell)
{
	line->headings[line->count] = capitals(heading);
	line->cells[line->count++] = cell;
}

static void add_measure(struct diff_line *line, const char *heading, struct diff_change change,
			bool is_time)
{
	const struct short_text none = { "-" };

	add_cell(line, heading, change.after > 0 ? change_value_text(change.after, is_time) : none);
	add_cell(line, "change",
		 change.before > 0 || change.after > 0 ? change_text(change, is_time) : none);
}

static struct diff_line format_line(const struct comparison *comparison, const struct diff_row *row)
{
	struct diff_line line = { 0 };

	for (size_t i = 0; i < comparison->weight_count; i++) {
		enum weight weight = comparison->weights[i];

		add_measure(&line, report_weight_names[weight], row->costs[i],
			    weight_is_time(weight));
		add_cell(&line, "", change_percent_text(row->costs[i]));
	}
	if (comparison->has_calls)
		add_measure(&line, "calls", row->calls, false);
	if (comparison->has_durations) {
		add_measure(&line, "p50", row->p50, true);
		add_measure(&line, "p99", row->p99, true);
	}
	return line;
}

static void print_name(const struct view *view, const struct diff_row *row, size_t used)
{
	char *label, *fitted;

	if (!row->function) {
		fprintf(view->out, "%s\n", row->name);
		return;
	}
	label = function_label(row->function);
	used += strlen("  ()") + strlen(function_module(row->function));
	fitted = view->columns ?
			 short_name_fit(label,
					MAX(view->columns, used + LEAST_NAME_COLUMNS) - used) :
			 NULL;
	fprintf(view->out, "%s  (%s)\n", fitted ?: label, function_module(row->function));
	free(fitted);
	free(label);
}

/* Returns how many columns it took. */
static size_t print_cells(FILE *out, const struct short_text *cells, const int *widths,
			  size_t count)
{
	size_t used = 0;

	for (size_t i = 0; i < count; i++)
		used += (size_t)fprintf(out, "%*s  ", widths[i], cells[i].text);
	return used;
}

static void widen(int *widths, const struct diff_line *line)
{
	for (size_t i = 0; i < line->count; i++)
		widths[i] = MAX(widths[i], (int)MAX(strlen(line->headings[i].text),
						    strlen(line->cells[i].text)));
}

static void print_rows(const struct view *view, const struct comparison *comparison,
		       const struct diff_row *rows, size_t count)
{
	const struct diff_row total = diff_total_row(comparison);
	struct diff_line line;
	int widths[MAX_CELLS] = { 0 };
	size_t used;

	for (size_t i = 0; i <= count; i++) {
		line = format_line(comparison, i < count ? &rows[i] : &total);
		widen(widths, &line);
	}
	used = print_cells(view->out, line.headings, widths, line.count);
	fprintf(view->out, "%s\n", capitals(report_grouping_names[view->report->grouping]).text);
	print_cells(view->out, line.cells, widths, line.count);
	fputs("[all]\n", view->out);
	for (size_t i = 0; i < count; i++) {
		line = format_line(comparison, &rows[i]);
		print_cells(view->out, line.cells, widths, line.count);
		print_name(view, &rows[i], used);
	}
}

static void print_side(FILE *out, const char *title, const struct diff_side *side)
{
	const struct profile *profile = &side->profile;
	char *name = text_printable_copy(side->view.input_name);

	fprintf(out, "%-8s%s: ", title, name);
	if (side->calls)
		fprintf(out, "%s %scall%s, ", text_count(side->calls).text,
			side->view.report->slow_calls ? "slow " : "", text_plural(side->calls));
	if (side->length_ns)
		fprintf(out, "%s, ", text_duration(side->length_ns).text);
	if (profile->from_calls)
		fprintf(out, "%s traced instructions\n",
			text_count(profile->all.instructions).text);
	else
		fprintf(out, "%s sample%s%s%s\n", text_count(profile->samples).text,
			text_plural(profile->samples), profile->event ? " of " : "",
			profile->event ? profile->event->name : "");
	free(name);
}

static void print_latency(FILE *out, const struct latency_pair *pair)
{
	static const struct {
		const char *name;
		unsigned int per_mille;
	} percentiles[] = { { "p50", 500 }, { "p99", 990 }, { "p99.9", 999 } };
	const struct record_calls *after = &pair->sides[AFTER]->totals;

	fprintf(out, "\nAll %s %s: %s before, %s after\n",
		after->until && *after->until ? "spans from" : "calls of", after->name,
		text_count(pair->sides[BEFORE]->totals.timed).text, text_count(after->timed).text);
	for (size_t i = 0; i < ARRAY_SIZE(percentiles); i++) {
		struct diff_change change = change_of_latency(pair, percentiles[i].per_mille);

		fprintf(out, "  %-5s  %7s -> %7s  %9s  %s\n", percentiles[i].name,
			change_value_text(change.before, true).text,
			change_value_text(change.after, true).text, change_text(change, true).text,
			change_percent_text(change).text);
	}
}

static void print_diff_table(const struct view *view, struct comparison *comparison)
{
	struct diff_rows rows = diff_rank_rows(comparison);
	size_t count = MIN(view->report->max_rows ?: rows.count, rows.count);
	char *scale = comparison_describe_scale(comparison);

	print_side(view->out, "BEFORE", &comparison->sides[BEFORE]);
	print_side(view->out, "AFTER", &comparison->sides[AFTER]);
	fprintf(view->out,
		"%s\nValues are AFTER's, %s callees. ~ marks a change within sampling noise.\n",
		scale, comparison->order == DIFF_BY_SELF ? "without" : "with");
	array_for_each(note, &comparison->notes)
		fprintf(view->out, "%s\n", *note);
	array_for_each(pair, &comparison->triggers)
		print_latency(view->out, pair);
	fputc('\n', view->out);
	print_rows(view, comparison, rows.items, count);
	if (count < rows.count)
		fprintf(view->out, "... and %s more; --limit=0 lists all\n",
			text_count(rows.count - count).text);
	array_free(&rows);
	free(scale);
}

int view_diff_table(const struct view *view)
{
	return comparison_show(view, PROFILE_FLAT, print_diff_table);
}
