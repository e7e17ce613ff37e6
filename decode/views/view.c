// SPDX-License-Identifier: BSD-2-Clause
/*
 * What all views use. Events reach a view through a chain of sinks, each of which is present only
 * if it is needed: flow_run(), timed_calls_run() or sampled_calls_run(), then instructions as time,
 * then the scope filter, then the duration filter, then the view.
 */
#include "decode/views/view.h"

#include "common/log.h"
#include "common/pt/packet_reader.h"
#include "decode/views/filter/stages.h"

static int count_time_in_instructions(void *context, const struct event *events, size_t count)
{
	struct event_batch *batch = context;

	for (size_t i = 0; i < count; i++)
		event_batch_add(batch, &events[i])->time_ns = events[i].instructions;
	return event_batch_flush(batch);
}

int view_run_flow(const struct view *view, enum flow_detail detail, const struct event_sink *sink,
		  struct flow_totals *totals)
{
	struct duration_stage *duration = NULL;
	struct scope_stage *scope = NULL;
	struct flow_options options = view->flow;
	struct event_sink first = *sink;
	struct event_batch retimed;
	struct flow_totals unwanted;
	int error;

	totals = totals ? totals : &unwanted;
	*totals = (struct flow_totals){ 0 };
	if (!view_has_calls(view) && !view->guesses_calls)
		return 0;
	/* The chain is built from the view backwards: each stage goes in front of `first`. */
	if (view->selection->min_duration_ns)
		duration =
			duration_stage_new(view->trace, view->selection->min_duration_ns, &first);
	if (selection_limits_scope(view->selection))
		scope = scope_stage_new(view->trace, view->selection, &first);
	/* The filters must see each call. */
	if (first.take != sink->take && (detail == FLOW_SUMS || detail == FLOW_LISTS))
		detail = FLOW_CALLS;
	if (view->instructions_as_time) {
		retimed = (struct event_batch){ .next = first };
		first = (struct event_sink){ count_time_in_instructions, &retimed };
		options.lists_instructions = true;
		detail = detail == FLOW_SUMS ? FLOW_CALLS : detail;
	}
	options.detail = detail;
	if (view_pt_bytes(view))
		error = flow_run(view->trace, &options, &first, totals);
	else if (view_has_timed_calls(view))
		error = timed_calls_run(view->trace, &first, totals);
	else
		error = sampled_calls_run(view->trace, view->selection->frames, &first);
	scope_stage_free(scope);
	duration_stage_free(duration);
	return error;
}

uint64_t view_psb_ns(const struct trace *trace, const struct stream *stream, size_t offset)
{
	uint64_t tsc = offset < stream->size ? psb_tsc(stream->bytes, offset, stream->size) : 0;

	return tsc ? trace_tsc_to_ns(trace, tsc) : 0;
}

uint64_t view_begin_ns(const struct trace *trace)
{
	uint64_t earliest_ns = 0;

	if (trace->begin_ns)
		return trace->begin_ns;
	array_for_each(stream, &trace->streams) {
		uint64_t ns = view_psb_ns(trace, stream, psb_find(stream->bytes, 0, stream->size));

		if (ns && (!earliest_ns || ns < earliest_ns))
			earliest_ns = ns;
	}
	return earliest_ns;
}

uint64_t view_pt_bytes(const struct view *view)
{
	uint64_t bytes = 0;

	array_for_each(stream, &view->trace->streams)
		bytes += stream->size;
	return view->ignores_pt ? 0 : bytes;
}

int view_require_pt(const struct view *view)
{
	if (view_pt_bytes(view))
		return 0;
	return log_failure(
		-ENODATA,
		"%s holds no instruction trace; 'iptbpf report' shows its samples, and 'iptbpf record --pt=step' traces instructions on any machine",
		view->input_name);
}

int view_require_calls(const struct view *view)
{
	if (view_has_calls(view))
		return 0;
	if (!view->trace->start.calls)
		return view_require_pt(view);
	return log_failure(
		-ENODATA,
		"%s holds no call of the functions of --calls; with --slower-than, only its snapshots have them",
		view->input_name);
}

bool view_lacks_switches(const struct view *view)
{
	return view->trace->input == INPUT_PERF_DATA && !view->trace->start.has_scheduling;
}

void view_warn_if_lacks_switches(const struct view *view)
{
	if (view_lacks_switches(view))
		log_warning(
			"%s has no context switches with a CPU and a time, so its waits are unknown; record with perf record --switch-events --sample-cpu, or with iptbpf",
			view->input_name);
}

int view_check_filters(const struct view *view)
{
	const struct sampled_event *event = &view->trace->event;
	const struct selection *selection = view->selection;

	if (view_pt_bytes(view))
		return 0;
	if (event->lacks_times && (selection->from.kind || selection->to.kind))
		return log_failure(
			-ENODATA,
			"the samples of %s have no times; leave out --time, or record with perf record -T",
			view->input_name);
	if (event->lacks_cpus && selection->cpus.count)
		return log_failure(
			-ENODATA,
			"the samples of %s name no CPU; leave out --cpu-id, or record with perf record --sample-cpu",
			view->input_name);
	return 0;
}
