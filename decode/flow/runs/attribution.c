// SPDX-License-Identifier: BSD-2-Clause
/* Matches runs to the recorded time slices and address spaces. attribution.h has the rules. */
#include "decode/flow/runs/attribution.h"

#include <sys/param.h>

#include "common/bisect.h"

/* How many slices, or address spaces, are examined for one run. */
#define MAX_CANDIDATES 64

/* A range of time in which the run is known to have been under way at some moment. */
struct window {
	uint64_t from_ns, to_ns;
};

const struct slice *attribution_slices(const struct trace *trace, const struct stream *stream,
				       uint64_t from_ns, uint64_t to_ns, const struct slice **first)
{
	*first = NULL;
	if (stream->id.per_thread || stream->id.number >= trace->cpus.count)
		return NULL;

	const struct cpu *cpu = &trace->cpus.items[stream->id.number];
	size_t begin = bisect_count(&cpu->slices, end_ns, from_ns);
	size_t end = bisect_count(&cpu->slices, begin_ns, to_ns);

	if (begin >= end)
		return NULL;
	*first = cpu->slices.items + begin;
	return cpu->slices.items + end;
}

const struct thread *attribution_of_stream(const struct trace *trace, const struct stream *stream,
					   uint64_t time_ns)
{
	if (stream->id.per_thread) {
		const struct thread *thread = trace_thread_at(trace, stream->id.number, time_ns);

		return thread ? thread : stream->thread;
	}
	if (trace->threads.count == 1 && !trace->start.has_scheduling && !trace->start.system_wide)
		return trace->threads.items[0];
	return NULL;
}

/* The run began before the next time point, and within the greatest lag of the last one. */
static inline uint64_t latest_begin_ns(const struct flow_config *config,
				       const struct psb_segment *segment, const struct run *run)
{
	const struct time_point *next = segment->time_points.items + run->first.time_point;
	uint64_t begin = segment_tsc(segment, run->first), latest = UINT64_MAX;

	if (begin && config->max_lag_ticks && next[-1].source != TIME_FROM_BOUND)
		latest = begin + config->max_lag_ticks;
	if (run->first.time_point < segment->time_points.count)
		latest = MIN(latest, MAX(begin, next->tsc));
	if (latest == UINT64_MAX)
		return TIME_NEVER;
	return clock_line_holds(&segment->clock, latest) ? clock_line_ns(&segment->clock, latest) :
							   flow_config_ns(config, latest);
}

/*
 * The narrowest window that the packets allow. If the run outlasted its latest beginning, the
 * window is one moment, in the middle of the time that is certain: that is furthest from both
 * context switches, which leaves the most room for errors of the clock.
 */
static struct window running_window(const struct attribution *attribution,
				    const struct psb_segment *segment, const struct run *run)
{
	enum time_source source = segment->time_points.items[run->first.time_point - 1].source;
	bool begins_at_psb = run->begin == BEGIN_MIDWAY && source == TIME_FROM_PSB;
	uint64_t running_ns = begins_at_psb ? attribution->begin_ns : attribution->latest_begin_ns;

	if (running_ns > attribution->end_ns)
		return (struct window){ attribution->end_ns, running_ns };
	running_ns += (attribution->end_ns - running_ns) / 2;
	return (struct window){ running_ns, running_ns };
}

/* The process that owns the run's CR3, or NULL. PT reports changes of CR3 only with ring 0. */
static const struct process *process_by_paging(const struct trace *trace, const struct run *run,
					       uint64_t time_ns)
{
	if (!run->cr3 || !trace->pt_config.kernel)
		return NULL;
	return trace_process_by_cr3(trace, run->cr3, time_ns);
}

/* Whether the slice's process could have run the run's code. */
static bool could_run(const struct trace *trace, const struct slice *slice, const struct run *run,
		      struct window window)
{
	if (!slice->thread || address_is_kernel(run->begin_address) || run->is_lone_ptwrite)
		return true;

	const struct process *process = slice->thread->process;
	const struct process *paged = process_by_paging(trace, run, window.from_ns);
	uint64_t from_ns = MAX(window.from_ns, slice->begin_ns);
	uint64_t to_ns = MIN(window.to_ns, slice->end_ns - 1);

	if (paged)
		return paged == process;
	return space_find(trace_space_at(trace, process, from_ns), run->begin_address) ||
	       space_find(trace_space_at(trace, process, to_ns), run->begin_address);
}

static bool are_siblings(const struct thread *a, const struct thread *b)
{
	return a && b && a != b && a->process == b->process;
}

/*
 * Returns the slice that the run belongs to, or NULL if none fits or too many do. If just two
 * threads of one process fit, returns the earlier and sets `other_candidate` to the later.
 */
static const struct slice *choose_slice(const struct flow_config *config,
					const struct stream *stream,
					const struct psb_segment *segment, const struct run *run,
					struct window window, const struct slice **other_candidate)
{
	const struct trace *trace = config->trace;
	const struct slice *first, *chosen = NULL;
	const struct slice *end =
		attribution_slices(trace, stream, window.from_ns, window.to_ns, &first);

	if (!first || first + 1 == end)
		return first;

	/*
	 * Unless the recording is system-wide, tracing restarts at the beginning of each slice,
	 * with a TSC packet. If the run began before the last slice's restart, it is not of that
	 * slice.
	 */
	const struct time_point *next = segment->time_points.items + run->first.time_point;

	if (!trace->start.system_wide && run->first.time_point < segment->time_points.count &&
	    next->source == TIME_FROM_RESTART && end[-1].end_ns > flow_config_ns(config, next->tsc))
		end--;

	for (const struct slice *slice = first; slice < end; slice++) {
		if (slice - first == MAX_CANDIDATES)
			return NULL;
		if (!could_run(trace, slice, run, window))
			continue;
		/* The restart gave an exact time, so the earliest slice is the run's. */
		if (run->after_restart)
			return slice;
		if (!chosen)
			chosen = slice;
		else if (!*other_candidate && are_siblings(chosen->thread, slice->thread))
			*other_candidate = slice;
		else if (chosen->thread != slice->thread || *other_candidate)
			return NULL;
	}
	return chosen;
}

/* It may be in any process, since a needless cut is cheaper than finding the run's. */
static uint64_t next_replacement_ns(const struct trace *trace, uint64_t begin_ns)
{
	size_t next = bisect_count(&trace->jit_replacements, time_ns, begin_ns);

	return next < trace->jit_replacements.count ? trace->jit_replacements.items[next].time_ns :
						      TIME_NEVER;
}

/*
 * The run's time trails the truth, and other threads may map code while it runs. So this finds the
 * window's first space that holds `address`, and moves on to later ones while they only add to it.
 */
static const struct space *choose_space(const struct trace *trace, const struct process *process,
					uint64_t address, struct window window)
{
	const struct space *space = trace_space_at(trace, process, window.from_ns);

	for (int i = 0; i < MAX_CANDIDATES && space->end_ns != TIME_NEVER; i++) {
		if (space->end_ns > window.to_ns)
			break;

		const struct space *next = trace_space_at(trace, process, space->end_ns);

		if (space_find(space, address) && next->replaces)
			break;
		space = next;
	}
	return space;
}

void attribution_set_slice(struct attribution *attribution, const struct slice *slice)
{
	attribution->slice = slice;
	attribution->thread = slice->thread;
	attribution->limit_ns = slice->end_ns;
	attribution->begin_ns = MIN(MAX(attribution->begin_ns, slice->begin_ns), slice->end_ns);
	attribution->end_ns = MIN(MAX(attribution->end_ns, slice->begin_ns), slice->end_ns);
	attribution->latest_begin_ns =
		MIN(MAX(attribution->latest_begin_ns, slice->begin_ns), slice->end_ns);
}

static struct attribution attribution_of_run(const struct flow_config *config,
					     const struct stream *stream,
					     const struct psb_segment *segment,
					     const struct run *run)
{
	const struct trace *trace = config->trace;
	struct attribution attribution = {
		.begin_ns = segment_ns(segment, run->first),
		.end_ns = segment_ns(segment, run->last),
		.latest_begin_ns = latest_begin_ns(config, segment, run),
		.limit_ns = TIME_NEVER,
	};

	attribution.end_ns = MAX(attribution.end_ns, attribution.begin_ns);

	struct window window = running_window(&attribution, segment, run);
	const struct slice *other_candidate = NULL;
	const struct slice *slice =
		choose_slice(config, stream, segment, run, window, &other_candidate);

	if (slice) {
		attribution_set_slice(&attribution, slice);
		attribution.other_candidate = other_candidate;
	} else {
		attribution.thread = attribution_of_stream(trace, stream, window.from_ns);
	}

	const struct process *process = process_by_paging(trace, run, window.from_ns);

	if (!process && attribution.thread)
		process = attribution.thread->process;
	window.from_ns = MIN(MAX(window.from_ns, attribution.begin_ns), attribution.end_ns);
	window.to_ns = MIN(MAX(window.to_ns, attribution.end_ns), attribution.limit_ns);
	/* A run that was not cut at a replacement of JIT code made all its indirect branches
	 * before. */
	window.from_ns = MIN(window.from_ns, next_replacement_ns(trace, attribution.begin_ns) - 1);
	attribution.view.kernel = trace_space_at(trace, NULL, window.from_ns);
	attribution.view.user = process ? choose_space(trace, process, run->begin_address, window) :
					  attribution.view.kernel;
	return attribution;
}

/* Narrows the time in which the attributor's result stays true. */
static void keep_within(struct attributor *attributor, uint64_t begin_ns, uint64_t end_ns)
{
	attributor->from_ns = MAX(attributor->from_ns, begin_ns);
	if (end_ns != TIME_NEVER)
		attributor->to_ns = MIN(attributor->to_ns, end_ns - 1);
	if (begin_ns >= end_ns)
		attributor->stream = NULL;
}

static __attribute__((noinline)) void attribute_anew(struct attributor *attributor,
						     const struct flow_config *config,
						     const struct stream *stream,
						     const struct psb_segment *segment,
						     const struct run *run)
{
	const struct attribution *result = &attributor->result;
	const struct slice *first;

	*attributor =
		(struct attributor){ .result = attribution_of_run(config, stream, segment, run),
				     .stream = stream,
				     .to_ns = TIME_NEVER };
	keep_within(attributor, result->view.user->begin_ns, result->view.user->end_ns);
	keep_within(attributor, result->view.kernel->begin_ns, result->view.kernel->end_ns);
	if (result->slice)
		keep_within(attributor, result->slice->begin_ns, result->slice->end_ns);

	bool is_tid_reused = stream->id.per_thread &&
			     attribution_of_stream(config->trace, stream, 0) !=
				     attribution_of_stream(config->trace, stream, TIME_NEVER);

	if (config->trace->pt_config.kernel || is_tid_reused || result->other_candidate ||
	    (!result->slice && attribution_slices(config->trace, stream, 0, TIME_NEVER, &first)))
		attributor->stream = NULL;
}

static bool holds(const struct attributor *attributor, const struct stream *stream,
		  uint64_t from_ns, uint64_t to_ns)
{
	return attributor->stream == stream && from_ns >= attributor->from_ns &&
	       to_ns <= attributor->to_ns;
}

void attributor_take(struct attributor *attributor, const struct flow_config *config,
		     const struct stream *stream, const struct psb_segment *segment,
		     const struct run *run)
{
	struct attribution *result = &attributor->result;
	uint64_t begin_ns = segment_ns(segment, run->first);
	uint64_t end_ns = MAX(begin_ns, segment_ns(segment, run->last));
	uint64_t latest_ns = latest_begin_ns(config, segment, run);

	result->begin_ns = begin_ns;
	result->end_ns = end_ns;
	result->latest_begin_ns = latest_ns;
	uint64_t from_ns = MIN(begin_ns, latest_ns), to_ns = MAX(end_ns, latest_ns);

	if (!holds(attributor, stream, from_ns, to_ns))
		attribute_anew(attributor, config, stream, segment, run);
	attributor->is_steady = holds(attributor, stream, from_ns, to_ns);
}

uint16_t attribution_find_cpu(const struct attribution *attribution)
{
	uint64_t middle_ns =
		attribution->begin_ns + (attribution->end_ns - attribution->begin_ns) / 2;
	const struct stay *stay = attribution->thread ? bisect_last(&attribution->thread->stays,
								    begin_ns, middle_ns) :
							NULL;

	return stay && middle_ns <= stay->end_ns ? stay->cpu : EVENT_NO_CPU;
}

void attribution_split_at_tip(const struct psb_segment *segment, struct segment_cursor at,
			      struct run *run, struct run *rest)
{
	const struct time_point *time_points = segment->time_points.items;
	const struct tip *tip = &segment->tips.items[at.tip];

	at.bit = tip->bit;
	while (at.mark < run->last.mark && segment->marks.items[at.mark].tip <= at.tip)
		at.mark++;
	*rest = *run;
	run->last = at;
	run->end = END_BRANCH;
	run->deferrable_bits = tip->deferrable_bits;
	run->is_aborted = run->is_stopped = false;
	run->end_address = rest->begin_address = tip->address;
	run->end_offset = rest->begin_offset = tip->end_offset;
	while (at.time_point < rest->last.time_point &&
	       time_points[at.time_point].position <= at.bit + at.tip)
		at.time_point++;
	at.tip++;
	rest->first = at;
	rest->begin = BEGIN_MIDWAY;
	rest->after_restart = false;
}

/* The first context switch from `begin_ns` on that a run goes on across, or TIME_NEVER. */
static uint64_t next_switch_ns(const struct trace *trace, const struct stream *stream,
			       uint64_t begin_ns, uint64_t end_ns)
{
	const struct slice *slice;

	if (!trace->pt_config.kernel ||
	    !attribution_slices(trace, stream, begin_ns, end_ns, &slice))
		return TIME_NEVER;
	return slice->begin_ns > begin_ns ? slice->begin_ns : slice->end_ns;
}

bool attribution_split_run(const struct flow_config *config, const struct stream *stream,
			   const struct psb_segment *segment, struct run *run, struct run *rest)
{
	if (!config->trace->pt_config.kernel && !config->trace->jit_replacements.count)
		return false;

	const struct time_point *time_points = segment->time_points.items;
	const struct tip *tips = segment->tips.items;
	uint64_t begin_ns = segment_ns(segment, run->first);
	uint64_t end_ns = segment_ns(segment, run->last);
	struct segment_cursor at = run->first;
	uint64_t switch_ns = next_switch_ns(config->trace, stream, begin_ns, end_ns);
	uint64_t change_ns = MIN(switch_ns, next_replacement_ns(config->trace, begin_ns));

	if (change_ns > end_ns)
		return false;
	/* Find the first time point at or after the change, and then the first tip after that. */
	while (at.time_point < run->last.time_point &&
	       flow_config_ns(config, time_points[at.time_point].tsc) < change_ns)
		at.time_point++;
	if (at.time_point == run->last.time_point)
		return false;
	while (at.tip < run->last.tip &&
	       tips[at.tip].bit + at.tip < time_points[at.time_point].position)
		at.tip++;
	if (at.tip == run->last.tip)
		return false;
	attribution_split_at_tip(segment, at, run, rest);
	return true;
}
