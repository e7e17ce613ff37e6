// SPDX-License-Identifier: BSD-2-Clause
/*
 * Finds what sets slow calls apart. A fast call leaves no record of its own, but the session's own
 * trace has samples and waits, and those with the trigger function on their stack, outside the slow
 * calls, show how the other calls spend their time. Each function's share of that is compared with
 * its share of the slow calls.
 */
#include <sys/param.h>

#include "common/clock.h"
#include "decode/model/fibers.h"
#include "decode/views/slow/findings.h"

#define MIN_OTHER_STACKS 20
#define MIN_FUNCTION_SHARE 0.05 /* of the slow calls' time */
#define MIN_FUNCTION_RATIO 3 /* of its two shares */
#define MIN_KIND_DIFFERENCE 0.2
#define MAX_FUNCTIONS 5

/* Index of a tally's two sides. */
enum side {
	SLOW,
	OTHER,
	SIDE_COUNT
};

struct function_tally {
	double ns[SIDE_COUNT]; /* with its callees */
	double named_ns; /* the slow time for which it is the frame that stands out */
	uint64_t last_stack; /* the number of the last stack that counted, as it may recurse */
};

struct contrast {
	struct findings *findings;
	const char *trigger; /* of the slowest call; other triggers' calls are not compared */
	uint64_t slow_ns; /* a call that took this long was slow */
	ARRAY(struct function_tally) functions; /* by index */
	double kind_ns[SIDE_COUNT][CAUSE_KIND_COUNT], whole_ns[SIDE_COUNT];
	double slow_with_stack_ns, slow_in_trigger_ns;
	uint64_t stack_count;
};

static struct function_tally *tally_of(struct contrast *contrast, const struct function *function)
{
	while (contrast->functions.count <= function->index)
		array_push(&contrast->functions, (struct function_tally){ 0 });
	return &contrast->functions.items[function->index];
}

/* `below` is the index of the first frame under the trigger function. */
static void add(struct contrast *contrast, enum side side, enum cause_kind kind,
		const struct call_path *path, size_t below, double ns)
{
	contrast->stack_count++;
	contrast->whole_ns[side] += ns;
	contrast->kind_ns[side][kind] += ns;
	for (size_t i = below; below && i < path->count; i++) {
		struct function_tally *tally = tally_of(contrast, path->items[i]);

		if (tally->last_stack != contrast->stack_count)
			tally->ns[side] += ns;
		tally->last_stack = contrast->stack_count;
	}
}

static void add_slow(struct contrast *contrast, const struct cause *cause)
{
	size_t below = call_path_trigger_depth(&cause->stack, contrast->trigger);

	add(contrast, SLOW, cause->kind, &cause->stack, below, (double)cause->ns);
	contrast->slow_with_stack_ns += cause->stack.count ? (double)cause->ns : 0;
	contrast->slow_in_trigger_ns += below ? (double)cause->ns : 0;
}

static void add_sample(struct contrast *contrast, const struct trace *trace,
		       const struct sample *sample)
{
	struct call_path path = call_path_of_sample(&contrast->findings->functions, trace, sample);
	size_t below = call_path_trigger_depth(&path, contrast->trigger);

	if (below) {
		add(contrast, OTHER, cause_kind_of_activity(sample->activity), &path, below,
		    (double)NS_PER_S / trace->start.sample_hz);
		contrast->findings->other_stacks++;
	}
	array_free(&path);
}

static void add_wait(struct contrast *contrast, const struct trace *trace, const struct wait *wait)
{
	struct call_path path =
		call_path_of_sample(&contrast->findings->functions, trace, wait->stack);
	size_t below = call_path_trigger_depth(&path, contrast->trigger);

	if (below) {
		add(contrast, OTHER, CAUSE_BLOCKED, &path, below,
		    wait_weight(wait) * (double)(wait->runnable_ns - wait->begin_ns));
		/* As in a slow call, runnable time belongs to no function. */
		add(contrast, OTHER, CAUSE_RUNNABLE, &path, 0,
		    wait_weight(wait) * (double)(wait->end_ns - wait->runnable_ns));
		contrast->findings->other_stacks++;
	}
	array_free(&path);
}

/* A wait that is slow by itself, or has no end, is of a slow call that got no snapshot. */
static void add_others(struct contrast *contrast, const struct trace *trace,
		       const struct thread *thread)
{
	const struct span_set *slow = &contrast->findings->slow_spans;

	array_for_each(sample, &thread->samples)
		if ((*sample)->cause == SAMPLE_TIMER &&
		    !span_set_has(slow, thread->tid, (*sample)->time_ns))
			add_sample(contrast, trace, *sample);
	array_for_each(wait, &thread->waits)
		if (wait->stack && wait->got_cpu && wait->begin_ns > trace->begin_ns &&
		    wait->end_ns - wait->begin_ns < contrast->slow_ns &&
		    !span_set_has(slow, thread->tid, wait->begin_ns))
			add_wait(contrast, trace, wait);
}

/* Adds each time that a fiber was parked in another call as a wait, with the runnable time after.
 */
static void add_parks(struct contrast *contrast, const struct trace *trace,
		      const struct fiber *fiber)
{
	for (size_t i = 0; i + 1 < fiber->spans.count; i++) {
		const struct fiber_span *park = &fiber->spans.items[i], *next = park + 1;
		const struct wait wait = { .begin_ns = park->begin_ns,
					   .runnable_ns = park->end_ns,
					   .end_ns = next->end_ns,
					   .stack = park->stack };

		if (park->stack && next->state == FIBER_STATE_RUNNABLE &&
		    wait.end_ns - wait.begin_ns < contrast->slow_ns &&
		    !span_set_has(&contrast->findings->slow_spans, park->thread->tid,
				  park->begin_ns))
			add_wait(contrast, trace, &wait);
	}
}

/* Of a slow stack, the outermost named frame that other calls use least stands for its time. */
static void name_stack(struct contrast *contrast, const struct cause *cause)
{
	size_t below = call_path_trigger_depth(&cause->stack, contrast->trigger);
	struct function_tally *best = NULL;

	for (size_t i = below; below && i < cause->stack.count; i++) {
		struct function_tally *tally = tally_of(contrast, cause->stack.items[i]);

		if (cause->stack.items[i]->symbol &&
		    (!best ||
		     tally->ns[OTHER] * best->ns[SLOW] < best->ns[OTHER] * tally->ns[SLOW]))
			best = tally;
	}
	if (best)
		best->named_ns += (double)cause->ns;
}

static int compare_differences(const void *a, const void *b)
{
	const struct difference *left = a, *right = b;

	return COMPARE(right->slow_share - right->other_share, left->slow_share - left->other_share) ?:
		       strcmp(left->function, right->function);
}

static void list_differences(struct contrast *contrast)
{
	struct findings *findings = contrast->findings;
	const double *whole_ns = contrast->whole_ns;

	for (size_t i = 0; i < contrast->functions.count; i++) {
		const struct function_tally *tally = &contrast->functions.items[i];
		struct difference difference = { findings->functions.functions.items[i]->name, 0,
						 tally->ns[SLOW] / whole_ns[SLOW],
						 tally->ns[OTHER] / whole_ns[OTHER] };

		if (tally->named_ns >= whole_ns[SLOW] * MIN_FUNCTION_SHARE &&
		    difference.slow_share >= difference.other_share * MIN_FUNCTION_RATIO)
			array_push(&findings->differences, difference);
	}
	array_sort(&findings->differences, compare_differences);
	findings->differences.count = MIN(findings->differences.count, MAX_FUNCTIONS);
	for (enum cause_kind kind = 0; kind < CAUSE_UNKNOWN; kind++) {
		struct difference difference = { NULL, kind,
						 contrast->kind_ns[SLOW][kind] / whole_ns[SLOW],
						 contrast->kind_ns[OTHER][kind] / whole_ns[OTHER] };

		if (difference.slow_share >= difference.other_share + MIN_KIND_DIFFERENCE)
			array_push(&findings->differences, difference);
	}
}

static void for_each_cause(struct contrast *contrast,
			   void (*take)(struct contrast *, const struct cause *))
{
	array_for_each(call, &contrast->findings->calls)
		array_for_each(cause, &(*call)->time->causes)
			if (!strcmp((*call)->function, contrast->trigger))
				take(contrast, *cause);
}

void findings_contrast(struct findings *findings, const struct trace *trace)
{
	struct contrast contrast = { .findings = findings,
				     .slow_ns = findings->all.totals.slower_than_ns ?: TIME_NEVER };
	const struct slow_call *slowest = findings->calls.items[0];

	array_for_each(call, &findings->calls) {
		contrast.slow_ns = MIN(contrast.slow_ns, (*call)->time->ns);
		if ((*call)->time->ns > slowest->time->ns)
			slowest = *call;
	}
	contrast.trigger = slowest->function;
	for_each_cause(&contrast, add_slow);
	/* Without timer samples, or without the trigger on the stacks, the picture is partial. */
	if (trace->start.sample_hz && contrast.slow_in_trigger_ns > contrast.slow_with_stack_ns / 2)
		array_for_each(thread, &trace->threads)
			add_others(&contrast, trace, *thread);
	if (trace->fibers)
		array_for_each(fiber, &trace->fibers->all)
			add_parks(&contrast, trace, *fiber);
	findings->is_compared =
		findings->other_stacks >= MIN_OTHER_STACKS && contrast.whole_ns[OTHER] > 0;
	if (findings->is_compared) {
		for_each_cause(&contrast, name_stack);
		list_differences(&contrast);
	}
	array_free(&contrast.functions);
}
