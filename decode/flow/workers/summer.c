// SPDX-License-Identifier: BSD-2-Clause
/*
 * Follows a unit's flow items with a stack of its own, which begins empty at each span. It knows
 * only those rules of stacks/ that hold whatever the outer frames are: a plain call, its return, a
 * tail call, and a run that goes on where the last one stopped or called out of the filter.
 * Anything else ends the span, and is left to the merge.
 */
#include "decode/flow/workers/summer.h"

#include <sys/param.h>

#include "common/bisect.h"
#include "decode/model/thread_samples.h"

/* The merge is as quick to follow a span with fewer events. */
#define SPAN_MIN_EVENTS 16
/*
 * Estimates of the time can overshoot, so the thread's time may be ahead of what a unit's first
 * runs say. The merge then cannot use their span, which is therefore kept this short.
 */
#define SETTLING_NS 500

/* A function's sum in the present span. */
struct tally {
	struct function_sum sum; /* its `function` is NULL until the span calls that */
	uint32_t open_frames;
};

struct open_frame {
	struct span_frame frame;
	struct tally *tally;
	uint32_t depth; /* its index */
};

struct summer {
	const struct flow_config *config;
	struct work_unit *unit;
	ARRAY(struct tally) tallies; /* by function index */
	ARRAY(uint32_t) called; /* the tallies of the present span */

	const struct thread *thread; /* of the last run; NULL if that is not certain */
	uint64_t now_ns; /* its time, as far as this unit tells */
	uint64_t settled_ns; /* when its time is no longer in doubt */

	bool has_span;
	struct summed_span span;
	uint64_t until_ns; /* the span must end by then, as when a wait begins */
	uint64_t next_sample_ns; /* a sample may show the thread's callers */
	uint32_t depth;
	struct open_frame frames[SPAN_MAX_DEPTH + 1]; /* the first stands for the span's caller */
};

struct summer *summer_new(const struct flow_config *config)
{
	struct summer *summer = memory_new(struct summer);

	summer->config = config;
	for (uint32_t depth = 0; depth <= SPAN_MAX_DEPTH; depth++)
		summer->frames[depth].depth = depth;
	return summer;
}

void summer_free(struct summer *summer)
{
	array_free(&summer->tallies);
	array_free(&summer->called);
	free(summer);
}

static void begin_span(struct summer *summer, uint32_t run, uint32_t item)
{
	const struct thread *thread = summer->thread;
	uint64_t now_ns = summer->now_ns;
	size_t wait = bisect_count(&thread->waits, end_ns, now_ns);
	size_t sample = thread_samples_before(thread, now_ns);

	summer->has_span = true;
	summer->span = (struct summed_span){
		.first_run = run,
		.first_item = item,
		.begin_ns = now_ns,
		.durations.first = (uint32_t)summer->unit->sums.durations.count,
	};
	summer->frames[0].frame.in_callees = (struct call_cost){ 0 };
	summer->until_ns = now_ns < summer->settled_ns ? summer->settled_ns : TIME_NEVER;
	if (wait < thread->waits.count)
		summer->until_ns =
			MIN(summer->until_ns, MAX(now_ns, thread->waits.items[wait].begin_ns));
	summer->next_sample_ns = sample < thread->samples.count ?
					 thread->samples.items[sample]->time_ns :
					 TIME_NEVER;
}

static void keep_span(struct summer *summer)
{
	struct summed_spans *sums = &summer->unit->sums;
	struct summed_span *span = &summer->span;

	span->in_callees = summer->frames[0].frame.in_callees;
	span->durations.count = (uint32_t)sums->durations.count - span->durations.first;
	span->functions = (struct index_range){ (uint32_t)sums->functions.count,
						(uint32_t)summer->called.count };
	span->frames = (struct index_range){ (uint32_t)sums->frames.count, summer->depth };
	array_for_each(index, &summer->called)
		array_push(&sums->functions, summer->tallies.items[*index].sum);
	for (uint32_t depth = 1; depth <= summer->depth; depth++)
		array_push(&sums->frames, summer->frames[depth].frame);
	array_push(&sums->spans, *span);
}

/* Ends the span, if there is one, before `item` of the unit, which lies in or ends `run`. */
static void end_span(struct summer *summer, uint32_t run, uint32_t item)
{
	struct summed_span *span = &summer->span;

	if (!summer->has_span)
		return;
	span->last_run = run;
	span->end_item = item;
	span->end_ns = summer->now_ns;
	span->events = summer->depth;
	array_for_each(index, &summer->called)
		span->events += 2 * summer->tallies.items[*index].sum.calls;
	if (span->events >= SPAN_MIN_EVENTS)
		keep_span(summer);
	else
		summer->unit->sums.durations.count = span->durations.first;
	array_for_each(index, &summer->called)
		summer->tallies.items[*index] = (struct tally){ 0 };
	summer->called.count = summer->depth = 0;
	summer->has_span = false;
}

/* It may move the tallies of the open frames, which lie before `end`. */
static __attribute__((noinline)) void add_tally(struct summer *summer, const struct open_frame *end,
						const struct function *function)
{
	if (summer->tallies.count <= function->index) {
		while (summer->tallies.count <= 2 * (size_t)function->index)
			array_push(&summer->tallies, (struct tally){ 0 });
		for (struct open_frame *open = summer->frames + 1; open < end; open++)
			open->tally = &summer->tallies.items[open->frame.function->index];
	}
	summer->tallies.items[function->index].sum.function = function;
	array_push(&summer->called, function->index);
}

static inline void enter(struct summer *summer, struct open_frame *open,
			 const struct function *function, struct call_cost now)
{
	uint32_t index = function->index;

	if (index >= summer->tallies.count || !summer->tallies.items[index].sum.function)
		add_tally(summer, open, function);
	open->tally = &summer->tallies.items[index];
	open->tally->open_frames++;
	open->frame.function = function;
	open->frame.at_entry = now;
	open->frame.in_callees = (struct call_cost){ 0 };
}

static inline void leave(struct summer *summer, struct open_frame *open, struct call_cost now)
{
	const struct span_frame *frame = &open->frame;
	struct call_cost *in_caller = &open[-1].frame.in_callees;
	struct tally *tally = open->tally;
	typeof(summer->unit->sums.durations) *durations = &summer->unit->sums.durations;
	uint64_t ns = now.ns - frame->at_entry.ns;
	uint64_t instructions = now.instructions - frame->at_entry.instructions;
	uint64_t if_outermost = --tally->open_frames ? 0 : UINT64_MAX;

	in_caller->ns += ns;
	in_caller->instructions += instructions;
	tally->sum.self.ns += ns - frame->in_callees.ns;
	tally->sum.self.instructions += instructions - frame->in_callees.instructions;
	tally->sum.total.ns += ns & if_outermost;
	tally->sum.total.instructions += instructions & if_outermost;
	tally->sum.calls++;
	tally->sum.instant_calls += !ns;
	tally->sum.max_depth = MAX(tally->sum.max_depth, open->depth);
	durations->items[durations->count] = (struct call_duration){ frame->function, ns };
	durations->count += ns != 0;
}

static bool is_plain_call(const struct flow_item *item)
{
	return item->kind == ITEM_CALL && item->to_plain_entry;
}

/* Takes a jump from the frame `top`. Returns false if its meaning depends on other frames. */
static bool take_jump(struct summer *summer, struct open_frame *top, const struct flow_item *item,
		      struct call_cost now)
{
	if (item->kind != ITEM_JUMP && item->kind != ITEM_INDIRECT_JUMP)
		return false;
	if (item->function->thunk)
		return !item->leaves_trace;
	if (!top->depth || !item->to_entry || !item->to_plain_entry ||
	    item->function->is_cold_part || top->frame.function->is_cold_part)
		return false;
	if (item->function != top->frame.function) {
		leave(summer, top, now);
		enter(summer, top, item->function, now);
		top->frame.is_tail_call = true;
	}
	return true;
}

/* Adds items to the span. Returns the first that it cannot take, or `end`. */
static const struct flow_item *take_items(struct summer *summer, const struct flow_item *item,
					  const struct flow_item *end, uint64_t limit_ns)
{
	uint64_t now_ns = summer->now_ns, instructions = summer->span.passed.instructions;
	struct open_frame *top = &summer->frames[summer->depth];

	for (; item < end; item++) {
		struct call_cost now = { MAX(now_ns, MIN(item->time_ns, limit_ns)),
					 instructions + item->instructions };

		if (now.ns > summer->until_ns)
			break;
		if (is_plain_call(item) && top->depth < SPAN_MAX_DEPTH) {
			enter(summer, ++top, item->function, now);
			top->frame.return_address = item->return_address;
			top->frame.is_tail_call = false;
		} else if (flow_item_may_return(item) && top->depth &&
			   top->frame.return_address == item->target) {
			leave(summer, top--, now);
		} else if (!take_jump(summer, top, item, now)) {
			break;
		}
		now_ns = now.ns;
	}
	summer->now_ns = now_ns;
	summer->depth = top->depth;
	return item;
}

static void take_run(struct summer *summer, uint32_t index)
{
	const struct work_unit *unit = summer->unit;
	const struct decoded_run *run = &unit->decoded_runs.items[index];
	const struct flow_item *items = unit->flow_items.items;
	uint64_t limit_ns = run->attribution.limit_ns;

	for (uint32_t at = run->first_item, end = at + run->item_count; at < end;) {
		if (summer->has_span) {
			at = (uint32_t)(take_items(summer, items + at, items + end, limit_ns) -
					items);
			if (at < end)
				end_span(summer, index, at);
			continue;
		}
		summer->now_ns = MAX(summer->now_ns, MIN(items[at].time_ns, limit_ns));
		if (is_plain_call(&items[at]))
			begin_span(summer, index, at);
		else
			at++;
	}
}

/* Whether nothing but the thread's stack can tell the two runs from one. */
static bool are_joined(const struct summer *summer, const struct decoded_run *last,
		       const struct decoded_run *run)
{
	const struct attribution *before = &last->attribution, *after = &run->attribution;
	const struct trace *trace = summer->config->trace;

	/* Without slices, another CPU's stream may hold what the thread ran in between. */
	if (before->slice != after->slice ||
	    !(after->slice || summer->unit->stream->id.per_thread || trace->streams.count == 1))
		return false;
	if (last->end == END_CUT || last->end == END_BRANCH || run->begin == BEGIN_INTERRUPT ||
	    run->starts_afresh || last->mode != run->mode)
		return false;
	if (last->end == END_INTERRUPT &&
	    (!last->end_address || (summer->config->has_uprobes && trace->pt_config.kernel)))
		return false;
	if (last->end_address && run->begin != BEGIN_MIDWAY &&
	    summer->next_sample_ns != TIME_NEVER &&
	    summer->next_sample_ns <= after->latest_begin_ns)
		return false;
	return before->view.user == after->view.user && before->view.kernel == after->view.kernel &&
	       address_is_kernel(last->start.address) == address_is_kernel(run->start.address);
}

/* Takes the span from the end of `last` into `run`, at `now_ns`. Returns false if it cannot. */
static bool cross(struct summer *summer, const struct decoded_run *last,
		  const struct decoded_run *run, uint64_t now_ns)
{
	const struct span_frame *top = &summer->frames[summer->depth].frame;
	uint64_t expected = last->end_address ?: summer->depth ? top->return_address : 0;

	if (!expected || expected != run->start.address || now_ns > summer->until_ns ||
	    !are_joined(summer, last, run))
		return false;
	flow_counts_add(&summer->span.passed, &last->counts);
	if (!last->end_address)
		leave(summer, &summer->frames[summer->depth--],
		      (struct call_cost){ now_ns, summer->span.passed.instructions });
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
static void begin_run(struct summer *summer, uint32_t index)
{
	const struct decoded_run *run = &summer->unit->decoded_runs.items[index];
	const struct thread *thread = thread_of(run);
	uint64_t now_ns = run->attribution.begin_ns;
	bool goes_on = thread && thread == summer->thread;

	if (goes_on)
		now_ns = MAX(MAX(now_ns, summer->now_ns),
			     MIN(run[-1].attribution.end_ns, run[-1].attribution.limit_ns));
	else
		summer->settled_ns = now_ns + SETTLING_NS;
	if (summer->has_span && !(goes_on && cross(summer, run - 1, run, now_ns)))
		end_span(summer, index - 1, run[-1].first_item + run[-1].item_count);
	summer->thread = thread;
	summer->now_ns = now_ns;
}

void summer_run(struct summer *summer, struct work_unit *unit)
{
	uint32_t count = (uint32_t)unit->decoded_runs.count;

	summer->unit = unit;
	summer->thread = NULL;
	unit->sums.spans.count = unit->sums.functions.count = 0;
	unit->sums.durations.count = unit->sums.frames.count = 0;
	/* Each item and each run ends at most one call. */
	array_reserve(&unit->sums.durations, unit->flow_items.count + count);
	for (uint32_t index = 0; index < count; index++) {
		begin_run(summer, index);
		if (summer->thread)
			take_run(summer, index);
	}
	if (summer->has_span) {
		const struct decoded_run *last = &unit->decoded_runs.items[count - 1];

		end_span(summer, count - 1, last->first_item + last->item_count);
	}
}
