// SPDX-License-Identifier: BSD-2-Clause
/* The findings as JSON, with whole names and stacks. docs/decoding.md describes the keys. */
#include "decode/views/json.h"

#include "common/record/codec.h"
#include "common/text.h"
#include "decode/input/input.h"
#include "decode/views/slow/findings.h"
#include "decode/views/slow/slow.h"

static void set_text(json_t *object, const char *key, const char *text)
{
	if (text)
		json_object_set_new(object, key, json_string(text));
}

static void set_unless_zero(json_t *object, const char *key, uint64_t count)
{
	if (count)
		view_json_set(object, key, count);
}

static void set_stack(json_t *object, const struct call_path *stack)
{
	json_t *names = json_array();

	array_for_each(function, stack)
		json_array_append_new(names, json_string((*function)->name));
	json_object_set_new(object, "stack", names);
	if (stack->count && stack->ends_early)
		json_object_set_new(object, "stack_incomplete", json_true());
}

static void set_fiber(json_t *object, const struct party_fiber *fiber)
{
	json_t *description = json_pack("{ss}", "kind", fiber->kind);

	set_unless_zero(description, "number", fiber->number);
	set_text(description, "function", fiber->function);
	json_object_set_new(object, "fiber", description);
}

static void set_thread(json_t *object, const struct party *thread)
{
	view_json_set(object, "tid", thread->tid);
	view_json_set(object, "pid", thread->pid);
	set_text(object, "comm", thread->name);
	if (thread->fiber.kind)
		set_fiber(object, &thread->fiber);
}

static void set_party(json_t *object, const struct cause *cause)
{
	json_t *party;

	if (cause->merged_count)
		json_object_set_new(object, "by_several", json_true());
	if (!cause->by.name && !cause->by.device)
		return;
	party = json_object();
	set_text(party, "device", cause->by.device);
	if (cause->by.name)
		set_thread(party, &cause->by);
	if (cause->waker_stack.count)
		set_stack(party, &cause->waker_stack);
	json_object_set_new(object, "by", party);
}

static json_t *describe_causes(const struct cause *list)
{
	json_t *causes = json_array();

	array_for_each(item, &list->causes) {
		const struct cause *cause = *item;
		json_t *object = json_pack("{ss}", "kind", cause_kind_names[cause->kind]);

		view_json_set(object, "ns", cause->ns);
		set_stack(object, &cause->stack);
		set_text(object, "source_file", cause->line ? cause->line->source_file : NULL);
		set_unless_zero(object, "source_line", cause->line ? cause->line->source_line : 0);
		set_text(object, "system_call", cause->system_call);
		set_text(object, "file", cause->file);
		set_text(object, "wait_channel", cause->channel);
		set_text(object, "reason", cause->reason);
		set_text(object, "note", cause->note);
		set_unless_zero(object, "waits", cause->kind == CAUSE_BLOCKED ? cause->count : 0);
		set_unless_zero(object, "timeouts", cause->timeouts);
		set_party(object, cause);
		set_unless_zero(object, "hand_overs", cause->hand_overs);
		if (cause->causes.count)
			json_object_set_new(object, "causes", describe_causes(cause));
		json_array_append_new(causes, object);
	}
	return causes;
}

static json_t *describe_also_blocked(const struct cause *list)
{
	json_t *threads = json_array();

	array_for_each(cause, &list->causes) {
		json_t *object = json_object();

		set_thread(object, &(*cause)->by);
		view_json_set(object, "threads", (*cause)->merged_count);
		view_json_set(object, "ns", (*cause)->ns);
		set_stack(object, &(*cause)->stack);
		json_array_append_new(threads, object);
	}
	return threads;
}

/* An address stays a text, "0x...", since few readers of JSON keep 64 bits. */
static json_t *describe_value(const struct slow_value *value)
{
	char *end, *text;
	long long number = strtoll(value->text, &end, 10);
	json_t *string;

	if (!value->is_string && !*end)
		return *value->text ? json_integer(number) : json_null();
	text = text_valid_copy(value->text);
	string = json_string(text);
	free(text);
	return string;
}

static json_t *describe_call(const struct slow_call *call)
{
	json_t *object = json_object(), *captured = json_array();

	json_object_set_new(object, "snapshot",
			    call->snapshot ? json_integer(call->snapshot) : json_null());
	set_text(object, "function", call->function);
	set_thread(object, &call->thread);
	view_json_set(object, "begin_ns", call->time->begin_ns);
	view_json_set(object, "duration_ns", call->time->ns);
	set_unless_zero(object, "probe_ns", call->probe_ns);
	set_text(object, "ended", record_call_end_name(call->ended));
	set_unless_zero(object, "root_cause", call->group);
	set_unless_zero(object, "incident", call->incident);
	array_for_each(value, &call->captured)
		json_array_append_new(captured, describe_value(value));
	json_object_set_new(object, "captured", captured);
	json_object_set_new(object, "causes", describe_causes(call->time));
	if (call->also_blocked)
		json_object_set_new(object, "also_blocked",
				    describe_also_blocked(call->also_blocked));
	return object;
}

static json_t *describe_latency(const struct call_latency *latency)
{
	json_t *object = json_object(), *histogram = json_array();

	view_json_set(object, "calls", latency->totals.timed + latency->totals.untimed);
	view_json_set(object, "p50_ns", latency_percentile(latency, 500));
	view_json_set(object, "p99_ns", latency_percentile(latency, 990));
	view_json_set(object, "p999_ns", latency_percentile(latency, 999));
	view_json_set(object, "max_ns", latency->totals.max_ns);
	view_json_set(object, "untimed_calls", latency->totals.untimed);
	view_json_set(object, "slow_calls", latency->totals.slow);
	view_json_set(object, "slower_than_ns", latency->totals.slower_than_ns);
	set_unless_zero(object, "probe_ns", latency->totals.probe_ns);
	set_unless_zero(object, "unprobed_ns", latency->totals.unprobed_ns);
	if (latency->totals.unprobed_ns)
		view_json_set_estimate(object, &latency->totals.unprobed_calls);
	array_for_each(bucket, &latency->durations) {
		json_t *row = json_object();

		view_json_set(row, "least_ns", bucket->least_ns);
		view_json_set(row, "most_ns", bucket->most_ns);
		view_json_set(row, "calls", bucket->count);
		json_array_append_new(histogram, row);
	}
	json_object_set_new(object, "histogram", histogram);
	return object;
}

static json_t *describe_trigger(const struct call_latency *latency)
{
	static const char *const kinds[] = { [TRIGGER_ON_CALLS] = "calls",
					     [TRIGGER_ON_SPANS] = "spans",
					     [TRIGGER_ON_HITS] = "hits" };
	json_t *object = json_pack("{ss}", "function", latency->totals.name);

	if (latency->totals.kind < ARRAY_SIZE(kinds))
		set_text(object, "kind", kinds[latency->totals.kind]);
	set_text(object, "until", latency->totals.until);
	json_object_set_new(object, "latency", describe_latency(latency));
	return object;
}

static json_t *describe_triggers(const struct findings *findings)
{
	json_t *triggers = json_array();

	array_for_each(latency, &findings->triggers)
		json_array_append_new(triggers, describe_trigger(latency));
	if (!findings->triggers.count && findings->all.totals.name)
		json_array_append_new(triggers, describe_trigger(&findings->all));
	return triggers;
}

static json_t *describe_incident(const struct incident *incident)
{
	json_t *object = json_object(), *snapshots = json_array();

	view_json_set(object, "incident", incident->witness->incident);
	if (incident->witness->root.thread.name)
		set_thread(object, &incident->witness->root.thread);
	set_text(object, "file", incident->witness->root.cause.file);
	for (size_t i = 0; i < incident->count; i++)
		json_array_append_new(snapshots, json_integer(incident->calls[i]->snapshot));
	json_object_set_new(object, "snapshots", snapshots);
	return object;
}

static json_t *describe_group(const struct cause_group *group)
{
	const struct root *root = &group->incidents->witness->root;
	json_t *object = json_pack("{ss}", "kind", cause_kind_names[root->cause.kind]);
	json_t *incidents = json_array();

	set_stack(object, &root->stack);
	set_text(object, "system_call", root->cause.system_call);
	set_text(object, "file", group->file);
	set_party(object, &root->cause);
	view_json_set(object, "calls", group->call_count);
	view_json_set(object, "duration_ns", group->ns);
	view_json_set(object, "ns", group->root_ns);
	for (size_t i = 0; i < group->count; i++)
		json_array_append_new(incidents, describe_incident(&group->incidents[i]));
	json_object_set_new(object, "incidents", incidents);
	return object;
}

static void add_session(const struct view *view, const struct findings *findings, json_t *report)
{
	json_t *differences = findings->is_compared ? json_array() : json_null();
	json_t *left_out = json_array();

	array_for_each(difference, &findings->differences)
		json_array_append_new(
			differences,
			json_pack("{ss sf sf}", difference->function ? "function" : "kind",
				  difference->function ?: cause_kind_names[difference->kind],
				  "slow_share", difference->slow_share, "other_share",
				  difference->other_share));
	json_object_set_new(report, "differences", differences);
	view_json_set(report, "other_stacks", findings->other_stacks);
	array_for_each(snapshot, view->snapshots)
		if (snapshot->is_unusable)
			json_array_append_new(left_out, json_integer(snapshot->number));
	json_object_set_new(report, "damaged_snapshots", left_out);
}

void slow_add_json(const struct view *view, json_t *report)
{
	struct findings findings;
	json_t *calls, *groups;

	findings_gather(view, &findings);
	if (findings.is_session || findings.calls.count || findings.other_snapshots) {
		json_object_set_new(report, "latency",
				    findings.all.totals.name ? describe_latency(&findings.all) :
							       json_null());
		json_object_set_new(report, "triggers", describe_triggers(&findings));
		json_object_set_new(report, "slow_calls", calls = json_array());
		json_object_set_new(report, "root_causes", groups = json_array());
		array_for_each(call, &findings.calls)
			json_array_append_new(calls, describe_call(*call));
		array_for_each(group, &findings.groups)
			json_array_append_new(groups, describe_group(group));
	}
	if (findings.is_session)
		add_session(view, &findings, report);
	findings_free(&findings);
}
