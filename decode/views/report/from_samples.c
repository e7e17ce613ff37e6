// SPDX-License-Identifier: BSD-2-Clause
/*
 * Builds a profile from sampled stacks. A timer sample stands for one period of running, one of
 * perf's for its own period, and the stack of a wait for that whole wait.
 */
#include "decode/views/report/profile.h"

static void count_sample(uint64_t *all, struct kernel_samples *in_kernel,
			 const struct sample *sample)
{
	if (!sample)
		return;
	++*all;
	in_kernel->system_calls += sample->activity == ACTIVITY_SYSTEM_CALL;
	in_kernel->page_faults += sample->activity == ACTIVITY_PAGE_FAULT;
}

/*
 * Adds `cost` to the total of each function on the stack, once even if it recurses, and to the
 * innermost function's own. Counts `timer_sample` likewise, unless it is NULL.
 */
static void add_stack(struct profile *profile, const struct thread *thread,
		      const struct sampled_stack *stack, const struct cost *cost,
		      const struct sample *timer_sample)
{
	struct call_tree *tree = profile->tree;

	for (uint32_t i = 0; i < stack->count; i++) {
		uint32_t number = profile_row_of(profile, thread, stack->functions[i]);
		struct profile_row *row = &profile->rows.items[number];

		if (!row->open_frames++) {
			cost_add(&row->total, cost);
			count_sample(&row->samples, &row->in_kernel, timer_sample);
		}
		if (i + 1 == stack->count) {
			cost_add(&row->self, cost);
			row->self_samples += timer_sample != NULL;
		}
		if (!profile->from_calls && i + 1 > row->max_depth)
			row->max_depth = i + 1;
	}
	for (size_t i = 0; i < stack->count; i++) {
		uint32_t number = profile_row_of(profile, thread, stack->functions[i]);

		profile->rows.items[number].open_frames = 0;
	}
	cost_add(&profile->all, cost);
	if (tree && (cost->elapsed_ns || cost->events)) {
		uint32_t node = call_tree_thread(tree, profile_keep_thread(profile, thread));

		node = call_tree_stack(tree, node, stack, profile->kept);
		cost_add(&tree->nodes.items[node].self, cost);
	}
}

/* The context of add_wait(). */
struct wait_adder {
	struct profile *profile;
	const struct view *view;
};

/* Time without a stack counts under "[incomplete stack]", and so in no --function. */
static void add_stackless(struct profile *profile, const struct view *view,
			  const struct thread *thread, const struct cost *cost)
{
	struct sampled_stack stack = { .functions = { &sampled_stack_missing_callers },
				       .count = 1 };

	if (cost->elapsed_ns && !view->selection->function)
		add_stack(profile, thread, &stack, cost, NULL);
}

static void add_wait(void *context, const struct wait *wait, const struct cost *cost)
{
	struct profile *profile = ((struct wait_adder *)context)->profile;
	const struct view *view = ((struct wait_adder *)context)->view;
	const struct sample *sample = wait->stack;
	/* As with PT, the wait belongs to the function that entered the kernel. */
	size_t skipped =
		sample->kernel_frame_count < sample->frame_count ? sample->kernel_frame_count : 0;
	struct sampled_stack stack;

	if (!sampled_stack_resolve(view->trace, view->selection, sample, skipped, &stack))
		return;
	add_stack(profile, sample->thread, &stack, cost, NULL);
	if (sample->end == STACK_WHOLE && sample->frame_count)
		cost_add(&profile->with_whole_stack, cost);
}

void profile_add_waits(struct profile *profile, const struct view *view,
		       const struct thread *thread)
{
	struct cost stackless =
		wait_shares_visit(view->trace, view->selection, thread, &profile->waits, add_wait,
				  &(struct wait_adder){ profile, view });

	add_stackless(profile, view, thread, &stackless);
}

static struct cost cost_of(const struct profile *profile, const struct sample *sample)
{
	if (profile->from_calls)
		return (struct cost){ 0 };
	if (profile->lacks_running)
		return (struct cost){ .events = sample->period };
	return (struct cost){ .elapsed_ns =
				      profile->event ? sample->period : profile->sample_period_ns };
}

void profile_add_samples(struct profile *profile, const struct view *view)
{
	struct sampled_stack stack;

	array_for_each(sample, &view->trace->samples) {
		const struct cost cost = cost_of(profile, sample);

		if (!sampled_stack_is_selected(view->selection, sample) ||
		    !sampled_stack_resolve(view->trace, view->selection, sample, 0, &stack))
			continue;
		count_sample(&profile->samples, &profile->in_kernel, sample);
		profile->idle_samples += !sample->thread->tid;
		add_stack(profile, sample->thread, &stack, &cost, sample);
		if (sample->end == STACK_WHOLE) {
			profile->whole_stacks++;
			cost_add(&profile->with_whole_stack, &cost);
		}
	}
	if (!profile->from_calls)
		array_for_each(thread, &view->trace->threads)
			profile_add_waits(profile, view, *thread);
}
