// SPDX-License-Identifier: BSD-2-Clause
/* The `json` of `diff`: every row. docs/sharing.md describes the keys. */
#include "decode/views/json.h"

#include <sys/param.h>

#include "decode/views/diff/rows.h"

static json_t *whole_number(double value)
{
	return json_integer((json_int_t)MAX(MIN(value, 0x1p62), -0x1p62));
}

static json_t *describe_change(struct diff_change change)
{
	if (!change.is_known)
		return json_null();
	return json_pack("{so so so sb}", "before", whole_number(change.before), "after",
			 whole_number(change.after), "change",
			 whole_number(change.after - change.before), "within_noise",
			 change.is_noise);
}

/* Takes `object` over, and returns it with the row's changes. */
static json_t *add_changes(json_t *object, const struct comparison *comparison,
			   const struct diff_row *row)
{
	for (size_t i = 0; i < comparison->weight_count; i++) {
		enum weight weight = comparison->weights[i];
		char key[32];

		snprintf(key, sizeof(key), "%s%s", report_weight_names[weight],
			 weight_is_time(weight) ? "_ns" : "");
		json_object_set_new(object, key, describe_change(row->costs[i]));
	}
	json_object_set_new(object, "calls", describe_change(row->calls));
	json_object_set_new(object, "p50_ns", describe_change(row->p50));
	json_object_set_new(object, "p99_ns", describe_change(row->p99));
	return object;
}

static json_t *describe_diff_row(const struct comparison *comparison, const struct diff_row *row)
{
	const struct function *function = row->function;
	json_t *object = json_pack("{ss ss*}", "name", row->name, "module",
				   function ? function_module(function) : NULL);

	if (function && function->source_file) {
		json_object_set_new(object, "file", json_string(function->source_file));
		view_json_set(object, "line", function->source_line);
	}
	return add_changes(object, comparison, row);
}

static json_t *count_if_known(uint64_t count)
{
	return count ? whole_number((double)count) : json_null();
}

static json_t *describe_side(const struct diff_side *side)
{
	char *name = text_valid_copy(side->view.input_name);
	json_t *object = json_pack(
		"{ss so so sb}", "input", name, "length_ns", count_if_known(side->length_ns),
		"calls", count_if_known(side->calls), "stepped", view_is_stepped(&side->view));

	view_json_set(object, "samples", side->profile.samples);
	view_json_set(object, "lost_records", side->view.trace->lost_records);
	view_json_set(object, "gaps", side->profile.gaps);
	view_json_set(object, "errors", side->profile.errors);
	free(name);
	return object;
}

static json_t *describe_latency(const struct latency_pair *pair)
{
	const struct record_calls *before = &pair->sides[BEFORE]->totals;
	const struct record_calls *after = &pair->sides[AFTER]->totals;

	if (!latency_pair_matches(pair))
		return json_null();
	return json_pack("{ss s{so so} so so so}", "function", after->name, "calls", "before",
			 count_if_known(before->timed), "after", count_if_known(after->timed),
			 "p50_ns", describe_change(change_of_latency(pair, 500)), "p99_ns",
			 describe_change(change_of_latency(pair, 990)), "p999_ns",
			 describe_change(change_of_latency(pair, 999)));
}

static void print_diff_json(const struct view *view, struct comparison *comparison)
{
	const struct diff_side *sides = comparison->sides;
	const struct diff_row total = diff_total_row(comparison);
	struct diff_rows rows = diff_rank_rows(comparison);
	const struct latency_pair together = { { &sides[BEFORE].findings.all,
						 &sides[AFTER].findings.all } };
	json_t *notes = json_array(), *listed = json_array(), *triggers = json_array(), *all;

	array_for_each(pair, &comparison->triggers)
		json_array_append_new(triggers, describe_latency(pair));
	array_for_each(note, &comparison->notes)
		json_array_append_new(notes, json_string(*note));
	array_for_each(row, &rows)
		json_array_append_new(listed, describe_diff_row(comparison, row));
	all = json_pack("{so so ss sf ss sb so so so so so}", "before",
			describe_side(&sides[BEFORE]), "after", describe_side(&sides[AFTER]), "per",
			diff_basis_names[comparison->basis], "scale", sides[BEFORE].scale, "source",
			comparison->has_calls ? "pt" : "samples", "with_callees",
			comparison->order != DIFF_BY_SELF, "notes", notes, "latency",
			describe_latency(&together), "triggers", triggers, "all",
			add_changes(json_object(), comparison, &total),
			report_row_keys[view->report->grouping], listed);
	json_dumpf(all, view->out, JSON_INDENT(2) | JSON_REAL_PRECISION(9));
	fputc('\n', view->out);
	json_decref(all);
	array_free(&rows);
}

int view_diff_json(const struct view *view)
{
	return comparison_show(view, PROFILE_FLAT, print_diff_json);
}
