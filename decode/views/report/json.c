// SPDX-License-Identifier: BSD-2-Clause
/* The `json` report: every row of the profile. docs/decoding.md describes the keys. */
#include "decode/views/json.h"

#include <sys/param.h>

#include "decode/views/report/profile.h"
#include "decode/views/slow/slow.h"

const char *const report_row_keys[] = { "functions", "lines", "modules", "threads", "processes" };

static void place_function(json_t *object, const struct function *function)
{
	json_object_set_new(object, "module", json_string(function_module(function)));
	if (function->is_inlined)
		json_object_set_new(object, "inlined", json_true());
	if (function->source_file) {
		json_object_set_new(object, "file", json_string(function->source_file));
		view_json_set(object, "line", function->source_line);
	}
}

/* The row's name, and what tells it from others of that name. */
static json_t *identify_row(const struct profile *profile, const struct profile_row *row)
{
	json_t *object = json_pack("{ss}", "name", profile_row_name(profile, row));
	const struct process *process = row->thread->process;

	if (profile_has_functions(profile))
		place_function(object, row->function);
	if (profile->grouping == GROUP_BY_THREAD)
		view_json_set(object, "tid", row->thread->tid);
	if (profile->grouping < GROUP_BY_THREAD)
		return object;
	view_json_set(object, "pid", process->pid);
	if (process->parent_pid)
		view_json_set(object, "parent_pid", process->parent_pid);
	if (process->command_line)
		json_object_set_new(object, "command_line", json_string(process->command_line));
	return object;
}

/* Sets those of the keys that the object has to null. The list ends with NULL. */
static void set_null(json_t *object, const char *const *keys)
{
	for (; *keys; keys++)
		if (json_object_get(object, *keys))
			json_object_set_new(object, *keys, json_null());
}

/* A time that a perf.data cannot give is null. */
static void clear_unknown_times(const struct profile *profile, json_t *object)
{
	static const char *const running[] = { "self_ns", "total_ns", "running_ns",
					       "self_running_ns", NULL };
	static const char *const waiting[] = { "runnable_ns", "blocked_ns",   "waiting_ns",
					       "no_stack_ns", "estimated_ns", "switch_loss_ns",
					       NULL };
	static const char *const of_calls[] = { "p50_ns", "p99_ns", "max_ns", NULL };
	/* Only a perf.data lacks waits, and one whose PT has no timestamps always does. */
	bool is_timeless_pt =
		profile->from_calls && profile->lacks_waits && !profile->all.elapsed_ns;

	if (profile->lacks_running || is_timeless_pt)
		set_null(object, running);
	if (profile->lacks_waits)
		set_null(object, waiting);
	if (profile->event || is_timeless_pt)
		set_null(object, of_calls);
}

/* Adds the sum of the periods of a perf.data's samples. */
static void add_period(const struct profile *profile, json_t *object, const char *key,
		       const struct cost *cost)
{
	if (profile->event)
		view_json_set_period(
			object, key, profile->event,
			cost_weight(cost, profile->lacks_running ? WEIGHT_EVENTS : WEIGHT_RUNNING));
}

static json_t *describe_row(const struct profile *profile, struct profile_row *row)
{
	json_t *object = identify_row(profile, row);

	view_json_set(object, "calls", row->calls);
	view_json_set(object, "self_ns", row->self.elapsed_ns);
	view_json_set(object, "total_ns", row->total.elapsed_ns);
	view_json_set(object, "p50_ns", histogram_percentile(&row->durations, 50));
	view_json_set(object, "p99_ns", histogram_percentile(&row->durations, 99));
	view_json_set(object, "max_ns", row->durations.max);
	view_json_set(object, "max_depth", row->max_depth);
	view_json_set(object, "samples", row->samples);
	view_json_set(object, "system_call_samples", row->in_kernel.system_calls);
	view_json_set(object, "page_fault_samples", row->in_kernel.page_faults);
	view_json_set(object, "self_samples", row->self_samples);
	view_json_set(object, "running_ns", cost_weight(&row->total, WEIGHT_RUNNING));
	view_json_set(object, "runnable_ns", row->total.runnable_ns);
	view_json_set(object, "blocked_ns", row->total.blocked_ns);
	view_json_set(object, "self_running_ns", cost_weight(&row->self, WEIGHT_RUNNING));
	view_json_set(object, "instructions",
		      profile_has_instructions(profile) ? row->total.instructions : 0);
	view_json_set(object, "self_instructions",
		      profile_has_instructions(profile) ? row->self.instructions : 0);
	if (profile->from_probes) {
		view_json_set(object, "probe_ns", row->total.probe_ns);
		view_json_set(object, "self_probe_ns", row->self.probe_ns);
		view_json_set(object, "untimed_calls",
			      row->calls - MIN(row->calls, row->durations.count));
	}
	add_period(profile, object, "period", &row->total);
	add_period(profile, object, "self_period", &row->self);
	clear_unknown_times(profile, object);
	return object;
}

static json_t *describe_untimed(const struct trace *trace)
{
	json_t *list = json_array();

	array_for_each(function, &trace->untimed_functions) {
		json_t *object =
			json_pack("{ss ss}", "name", function->name, "reason", function->reason);

		if (function->calls_per_second) {
			view_json_set(object, "calls_per_second", function->calls_per_second);
			view_json_set_estimate(object, &function->unprobed_calls);
		}
		json_array_append_new(list, object);
	}
	return list;
}

static void print_json(const struct view *view, struct profile *profile)
{
	json_t *report = json_pack("{ss ss}", "source",
				   profile->from_probes ? "calls" :
				   profile->from_calls	? "pt" :
							  "samples",
				   "weight", profile_weight_name(profile).text);
	json_t *functions = json_array();

	if (profile->event)
		json_object_set_new(report, "event", json_string(profile->event->name));
	add_period(profile, report, "period", &profile->all);
	view_json_set(report, "samples", profile->samples);
	view_json_set(report, "system_call_samples", profile->in_kernel.system_calls);
	view_json_set(report, "page_fault_samples", profile->in_kernel.page_faults);
	view_json_set(report, "whole_stacks", profile->whole_stacks);
	view_json_set(report, "waiting_ns", profile->waits.all.elapsed_ns);
	view_json_set(report, "switch_loss_ns", profile->switch_loss_ns);
	view_json_set(report, "no_stack_ns", profile->waits.without_stack.elapsed_ns);
	view_json_set(report, "estimated_ns", profile->waits.estimated.elapsed_ns);
	view_json_set(report, "errors", profile->errors);
	view_json_set(report, "gaps", profile->gaps);
	view_json_set(report, "lost_records", view->trace->lost_records);
	if (view->trace->start.calls)
		json_object_set_new(report, "untimed_functions", describe_untimed(view->trace));
	clear_unknown_times(profile, report);
	array_for_each(row, &profile->rows)
		json_array_append_new(functions, describe_row(profile, row));
	json_object_set_new(report, report_row_keys[profile->grouping], functions);
	slow_add_json(view, report);
	view_json_print(view, report);
}

int view_json(const struct view *view)
{
	return profile_show(view, PROFILE_FLAT, print_json);
}
