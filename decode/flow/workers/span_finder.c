// SPDX-License-Identifier: BSD-2-Clause
/*
 * Follows a unit's flow items with a stack of its own, which begins empty at each span. It knows
 * only those rules of stacks/ that hold whatever the outer frames are: a plain call, its return, a
 * tail call, and a run that goes on where the last one stopped or called out of the filter.
 * Anything else ends the span, and is left to the merge.
 */
#include "decode/flow/workers/span_finder.h"

#include <sys/param.h>

#include "common/bisect.h"
#include "decode/flow/workers/tallies.h"
#include "decode/model/thread_samples.h"

/* The merge is as quick to follow a span with fewer events. */
#define SPAN_MIN_EVENTS 16
/*
 * Estimates of the time can overshoot, so the thread's time may be ahead of what a unit's first
 * runs say. The merge then cannot use their span, which is therefore kept this short.
 */
#define SETTLING_NS 500
/* A listed span takes at most so many nanoseconds, and as many instructions. */
#define LIST_MAX_LENGTH ((1 << CALL_LIST_TIME_BITS) - 1)

/* Where the present span has got to. The inner loop keeps a copy in registers. */
struct span_cursor {
	struct span_frame *top; /* the innermost of the finder's `frames` */
	uint32_t depth; /* its index */
	uint32_t calls; /* that have ended */
	uint32_t kept; /* how many of those are in the unit's `listed` or `durations` */
};

struct span_finder {
	const struct flow_config *config;
	struct work_unit *unit;
	bool lists; /* it works for FLOW_LISTS, and not for FLOW_SUMS */
	bool lists_instructions; /* as in struct flow_options */
	uint64_t min_listed_ns;
	struct tallies tallies;

	const struct thread *thread; /* of the last run; NULL if that is not certain */
	uint64_t now_ns; /* its time, as far as this unit tells */
	uint64_t settled_ns; /* when its time is no longer in doubt */

	bool has_span;
	struct call_span span;
	struct call_cost until; /* the span must end by then, as when a wait begins */
	uint64_t next_sample_ns; /* a sample may show the thread's callers */
	uint64_t base_ns; /* of its list */
	union { /* its part of the unit's array */
		struct listed_call *listed;
		struct call_duration *durations;
	};
	struct span_cursor at;
	struct span_frame frames[SPAN_MAX_DEPTH + 1]; /* the first stands for the span's caller */
};

struct span_finder *span_finder_new(const struct flow_config *config)
{
	struct span_finder *finder = memory_new(struct span_finder);

	finder->config = config;
	finder->lists = config->options.detail == FLOW_LISTS;
	finder->tallies.with_paths = config->options.sums_paths;
	finder->lists_instructions = config->options.lists_instructions;
	return finder;
}

void span_finder_free(struct span_finder *finder)
{
	tallies_free(&finder->tallies);
	free(finder);
}

static void begin_span(struct span_finder *finder, uint32_t run, uint32_t item)
{
	const struct thread *thread = finder->thread;
	uint64_t now_ns = finder->now_ns;
	const struct work_unit *unit = finder->unit;
	size_t wait = bisect_count(&thread->waits, end_ns, now_ns);
	size_t sample = thread_samples_before(thread, now_ns);
	struct call_cost begin = { now_ns, unit->flow_items.items[item].instructions };
	struct call_cost *until = &finder->until;

	finder->has_span = true;
	finder->span = (struct call_span){
		.first_run = run,
		.first_item = item,
		.begin = begin,
		.functions.first = (uint32_t)unit->spans.functions.count,
		.paths.first = (uint32_t)unit->spans.paths.count,
		.durations.first = (uint32_t)unit->spans.durations.count,
		.listed.first = (uint32_t)unit->spans.listed.count,
	};
	finder->at = (struct span_cursor){ .top = finder->frames };
	finder->frames[0].in_callees = (struct call_cost){ 0 };
	*until = (struct call_cost){ TIME_NEVER, UINT64_MAX };
	if (finder->lists) {
		*until = (struct call_cost){ MIN(now_ns, TIME_NEVER - LIST_MAX_LENGTH) +
						     LIST_MAX_LENGTH,
					     begin.instructions + LIST_MAX_LENGTH };
		finder->base_ns = finder->lists_instructions ? begin.instructions : begin.ns;
		finder->listed = unit->spans.listed.items + unit->spans.listed.count;
	} else {
		finder->durations = unit->spans.durations.items + unit->spans.durations.count;
	}
	if (now_ns < finder->settled_ns)
		until->ns = MIN(until->ns, finder->settled_ns);
	if (wait < thread->waits.count)
		until->ns = MIN(until->ns, MAX(now_ns, thread->waits.items[wait].begin_ns));
	finder->next_sample_ns = sample < thread->samples.count ?
					 thread->samples.items[sample]->time_ns :
					 TIME_NEVER;
}

static void keep_span(struct span_finder *finder)
{
	struct call_spans *all = &finder->unit->spans;
	struct call_span *span = &finder->span;

	if (finder->lists) {
		all->listed.count += span->listed.count = finder->at.kept;
	} else {
		all->durations.count += finder->at.kept;
		tallies_take(&finder->tallies, all);
		span->durations.count = (uint32_t)all->durations.count - span->durations.first;
		span->functions.count = (uint32_t)all->functions.count - span->functions.first;
		span->paths.count = (uint32_t)all->paths.count - span->paths.first;
		span->in_callees = finder->frames[0].in_callees;
	}
	array_append(&all->frames, finder->frames + 1, span->frames.count);
	array_push(&all->spans, *span);
}

/* Ends the span before `item` of the unit, which lies in or ends `run`. */
static void end_span(struct span_finder *finder, uint32_t run, uint32_t item)
{
	struct call_span *span = &finder->span;

	span->last_run = run;
	span->end_item = item;
	span->end_ns = finder->now_ns;
	span->calls = finder->at.calls;
	span->frames = (struct index_range){ (uint32_t)finder->unit->spans.frames.count,
					     finder->at.depth };
	if (call_span_events(span) >= SPAN_MIN_EVENTS)
		keep_span(finder);
	else
		tallies_take(&finder->tallies, NULL);
	finder->has_span = false;
}

/* Opens the cursor's frame for `function`. Here and below, `lists` is the finder's. */
static inline __attribute__((always_inline)) void enter(struct span_finder *finder,
							struct span_cursor *at,
							const struct function *function,
							struct call_cost now, bool lists)
{
	at->top->function = function;
	at->top->at_entry = now;
	if (lists)
		at->top->before = (struct ended_calls){ at->calls, at->kept };
	else
		tallies_enter(&finder->tallies, at->top);
}

/* Ends the call of the cursor's frame. It writes an entry in any case, to save a branch. */
static inline __attribute__((always_inline)) void
leave(struct span_finder *finder, struct span_cursor *at, struct call_cost now, bool lists)
{
	struct span_frame *frame = at->top;

	at->calls++;
	if (lists) {
		bool by_count = finder->lists_instructions;
		uint64_t begin = by_count ? frame->at_entry.instructions : frame->at_entry.ns;
		uint64_t ns = (by_count ? now.instructions : now.ns) - begin;

		finder->listed[at->kept] =
			(struct listed_call){ frame->function->index, ns, begin - finder->base_ns,
					      at->depth - 1 };
		at->kept += ns >= finder->min_listed_ns;
	} else {
		uint64_t ns = tallies_leave(&finder->tallies, frame, at->depth, now);

		finder->durations[at->kept] =
			(struct call_duration){ ns, frame->function->index, 1 };
		at->kept += ns != 0;
	}
}

static inline __attribute__((always_inline)) void
take_return(struct span_finder *finder, struct span_cursor *at, struct call_cost now, bool lists)
{
	leave(finder, at, now, lists);
	at->top--;
	at->depth--;
}

static inline bool is_too_late(const struct span_finder *finder, struct call_cost now, bool lists)
{
	return now.ns > finder->until.ns ||
	       (lists && now.instructions > finder->until.instructions);
}

/* Whether a span can have a frame for the item's target. */
static inline bool may_enter(const struct flow_item *item, bool lists)
{
	return item->to_plain_entry && !(lists && item->function->index >> CALL_LIST_FUNCTION_BITS);
}

static inline bool is_plain_call(const struct flow_item *item, bool lists)
{
	return item->kind == ITEM_CALL && may_enter(item, lists);
}

/* Takes a jump from the cursor's frame. Returns false if its meaning depends on other frames. */
static inline __attribute__((always_inline)) bool take_jump(struct span_finder *finder,
							    struct span_cursor *at,
							    const struct flow_item *item,
							    struct call_cost now, bool lists)
{
	if (item->kind != ITEM_JUMP && item->kind != ITEM_INDIRECT_JUMP)
		return false;
	if (item->function->thunk)
		return !item->leaves_trace;
	if (!at->depth || !item->to_entry || !may_enter(item, lists) ||
	    item->function->is_cold_part || at->top->function->is_cold_part)
		return false;
	if (item->function != at->top->function) {
		leave(finder, at, now, lists);
		enter(finder, at, item->function, now, lists);
		at->top->is_tail_call = true;
	}
	return true;
}

/* Adds items to the span. Returns the first that it cannot take, or `end`. */
static inline __attribute__((always_inline)) const struct flow_item *
take_items(struct span_finder *finder, const struct flow_item *item, const struct flow_item *end,
	   uint64_t limit_ns, bool lists)
{
	uint64_t now_ns = finder->now_ns, instructions = finder->span.passed.instructions;
	struct span_cursor at = finder->at;

	for (; item < end; item++) {
		struct call_cost now = { MAX(now_ns, MIN(item->time_ns, limit_ns)),
					 instructions + item->instructions };

		if (is_too_late(finder, now, lists))
			break;
		if (is_plain_call(item, lists) && at.depth < SPAN_MAX_DEPTH) {
			at.top++;
			at.depth++;
			enter(finder, &at, item->function, now, lists);
			at.top->return_address = item->return_address;
			at.top->is_tail_call = false;
		} else if (flow_item_may_return(item) && at.depth &&
			   at.top->return_address == item->target) {
			take_return(finder, &at, now, lists);
		} else if (!take_jump(finder, &at, item, now, lists)) {
			break;
		}
		now_ns = now.ns;
	}
	finder->now_ns = now_ns;
	finder->at = at;
	return item;
}

static void take_run(struct span_finder *finder, uint32_t index)
{
	const struct work_unit *unit = finder->unit;
	const struct decoded_run *run = &unit->decoded_runs.items[index];
	const struct flow_item *items = unit->flow_items.items;
	uint64_t limit_ns = run->attribution.limit_ns;

	for (uint32_t at = run->first_item, end = at + run->item_count; at < end;) {
		if (finder->has_span) {
			const struct flow_item *left =
				finder->lists ? take_items(finder, items + at, items + end,
							   limit_ns, true) :
						take_items(finder, items + at, items + end,
							   limit_ns, false);

			at = (uint32_t)(left - items);
			if (at < end)
				end_span(finder, index, at);
			continue;
		}
		finder->now_ns = MAX(finder->now_ns, MIN(items[at].time_ns, limit_ns));
		if (is_plain_call(&items[at], finder->lists))
			begin_span(finder, index, at);
		else
			at++;
	}
}

/* Whether nothing but the thread's stack can tell the two runs from one. */
static bool are_joined(const struct span_finder *finder, const struct decoded_run *last,
		       const struct decoded_run *run)
{
	const struct attribution *before = &last->attribution, *after = &run->attribution;
	const struct trace *trace = finder->config->trace;

	/* Without slices, another CPU's stream may hold what the thread ran in between. */
	if (before->slice != after->slice ||
	    !(after->slice || finder->unit->stream->id.per_thread || trace->streams.count == 1))
		return false;
	if (last->end == END_CUT || last->end == END_BRANCH || run->begin == BEGIN_INTERRUPT ||
	    run->starts_afresh || last->mode != run->mode)
		return false;
	if (last->end == END_INTERRUPT &&
	    (!last->end_address || (finder->config->has_uprobes && trace->pt_config.kernel)))
		return false;
	if (last->end_address && run->begin != BEGIN_MIDWAY &&
	    finder->next_sample_ns != TIME_NEVER &&
	    finder->next_sample_ns <= after->latest_begin_ns)
		return false;
	return before->view.user == after->view.user && before->view.kernel == after->view.kernel &&
	       address_is_kernel(last->start.address) == address_is_kernel(run->start.address);
}

/* Takes the span from the end of `last` into `run`, at `now_ns`. Returns false if it cannot. */
static bool cross(struct span_finder *finder, const struct decoded_run *last,
		  const struct decoded_run *run, uint64_t now_ns)
{
	struct span_cursor *at = &finder->at;
	uint64_t expected = last->end_address ?: at->depth ? at->top->return_address : 0;
	struct call_cost now = { now_ns,
				 finder->span.passed.instructions + last->counts.instructions };

	if (!expected || expected != run->start.address ||
	    is_too_late(finder, now, finder->lists) || !are_joined(finder, last, run))
		return false;
	flow_counts_add(&finder->span.passed, &last->counts);
	if (!last->end_address)
		take_return(finder, at, now, finder->lists);
	return true;
}

/* The thread whose stack is certain to get the run, or NULL. */
static const struct thread *thread_of(const struct decoded_run *run)
{
	return run->kind == DECODED_RUN && !run->attribution.other_candidate ?
		       run->attribution.thread :
		       NULL;
}

/* Goes from the run before `index`, if any, to that one. */
static void begin_run(struct span_finder *finder, uint32_t index)
{
	const struct decoded_run *run = &finder->unit->decoded_runs.items[index];
	const struct thread *thread = thread_of(run);
	uint64_t now_ns = run->attribution.begin_ns;
	bool goes_on = thread && thread == finder->thread;

	if (goes_on)
		now_ns = MAX(MAX(now_ns, finder->now_ns),
			     MIN(run[-1].attribution.end_ns, run[-1].attribution.limit_ns));
	else
		finder->settled_ns = now_ns + SETTLING_NS;
	if (finder->has_span && !(goes_on && cross(finder, run - 1, run, now_ns)))
		end_span(finder, index - 1, run[-1].first_item + run[-1].item_count);
	finder->thread = thread;
	finder->now_ns = now_ns;
}

void span_finder_run(struct span_finder *finder, struct work_unit *unit)
{
	const _Atomic uint64_t *min_listed_ns = finder->config->options.min_listed_ns;
	uint32_t count = (uint32_t)unit->decoded_runs.count;
	struct call_spans *all = &unit->spans;

	finder->unit = unit;
	finder->thread = NULL;
	finder->min_listed_ns = min_listed_ns ? *min_listed_ns : 0;
	all->spans.count = all->frames.count = all->functions.count = 0;
	all->paths.count = all->durations.count = all->listed.count = 0;
	/* Each item and each run ends at most one call. */
	if (finder->lists)
		array_reserve(&all->listed, unit->flow_items.count + count);
	else
		array_reserve(&all->durations, unit->flow_items.count + count);
	for (uint32_t index = 0; index < count; index++) {
		begin_run(finder, index);
		if (finder->thread)
			take_run(finder, index);
	}
	if (finder->has_span) {
		const struct decoded_run *last = &unit->decoded_runs.items[count - 1];

		end_span(finder, count - 1, last->first_item + last->item_count);
	}
}

void span_finder_give_durations(const struct span_finder *finder, struct work_unit *unit)
{
	const struct duration_sink *sink = &finder->config->options.durations;
	struct call_duration *durations = unit->spans.durations.items;
	size_t count = 0;

	array_for_each(span, &unit->spans.spans) {
		if (!span->is_applied || !span->durations.count)
			continue;
		if (count != span->durations.first)
			memmove(durations + count, durations + span->durations.first,
				span->durations.count * sizeof(*durations));
		count += span->durations.count;
	}
	if (count)
		sink->take(sink->context, durations, count);
	unit->spans.spans.count = 0;
}
