// SPDX-License-Identifier: BSD-2-Clause
/*
 * Builds a profile from calls. Each thread has a running total of its time, waits and instructions.
 * A call's total cost is the difference between its LEAVE and its ENTER, and its own cost is that
 * less its callees' totals. This code runs for every call, so it does little for each.
 */
#include <sys/param.h>

#include "decode/views/report/profile.h"
#include "decode/views/report/shared_durations.h"
#include "decode/views/shared/waits.h"

/* A call that has had its ENTER, but not yet its LEAVE. */
struct open_call {
	struct cost at_entry; /* cost_until() at the call's ENTER */
	struct cost in_callees; /* the sum of the totals of its finished callees */
	uint32_t row, node; /* its indexes in the profile's rows and tree */
	bool called; /* the trace saw the call begin */
};

struct profiled_thread {
	ARRAY(struct open_call) frames; /* the first stands for the thread itself */
	/* The time of its previous event, and its waits until then. */
	uint64_t now_ns, runnable_ns, blocked_ns;
	struct wait_cursor waits;
};

struct profiler {
	struct profile *profile;
	const struct trace *trace;
	struct profiled_thread *threads; /* by thread index */
	struct profiled_thread *current; /* the thread whose stack `open_frames` counts */
	ARRAY(uint32_t) path_nodes; /* room for add_paths() */
};

/* Adds `change` to `open_frames` for each frame of the current thread. */
static void count_open_frames(struct profiler *profiler, int change)
{
	const struct profiled_thread *thread = profiler->current;

	for (size_t i = 1; thread && i < thread->frames.count; i++)
		profiler->profile->rows.items[thread->frames.items[i].row].open_frames +=
			(uint32_t)change;
}

/*
 * Makes the rows' `open_frames` count the stack of `next`, since recursion is a matter of one
 * thread. Sets the thread up at its first event.
 */
static void switch_to(struct profiler *profiler, const struct thread *next)
{
	struct profiled_thread *thread = &profiler->threads[next->index];
	struct call_tree *tree = profiler->profile->tree;

	if (!thread->frames.count) {
		const struct thread *kept = profile_keep_thread(profiler->profile, next);

		array_push(&thread->frames,
			   (struct open_call){ .node = tree ? call_tree_thread(tree, kept) : 0 });
		thread->waits = wait_cursor_of(profiler->trace, next);
	}
	count_open_frames(profiler, -1);
	profiler->current = thread;
	count_open_frames(profiler, 1);
}

/* The thread's running total at the event. Only the difference of two has a meaning. */
static struct cost cost_until(const struct profiled_thread *thread, const struct event *event)
{
	return (struct cost){ .elapsed_ns = event->time_ns,
			      .instructions = event->instructions,
			      .runnable_ns = thread->runnable_ns,
			      .blocked_ns = thread->blocked_ns };
}

static void enter(struct profile *profile, struct profiled_thread *thread,
		  const struct event *event)
{
	uint32_t number = profile_row_of(profile, event->thread, event->function);
	struct profile_row *row = &profile->rows.items[number];
	uint32_t depth = (uint32_t)thread->frames.count;
	struct open_call *frame;

	array_reserve(&thread->frames, thread->frames.count + 1);
	frame = &thread->frames.items[thread->frames.count++];
	frame->at_entry = cost_until(thread, event);
	frame->in_callees = (struct cost){ 0 };
	frame->row = number;
	frame->called = !(event->flags & EVENT_NOT_CALLED);
	if (profile->tree)
		frame->node = call_tree_child(profile->tree, frame[-1].node, row->function);
	row->calls += frame->called;
	row->open_frames++;
	row->max_depth = depth > row->max_depth ? depth : row->max_depth;
}

static void leave(struct profile *profile, struct profiled_thread *thread,
		  const struct event *event)
{
	struct open_call *frame = &thread->frames.items[--thread->frames.count];
	struct profile_row *row = &profile->rows.items[frame->row];
	struct cost now = cost_until(thread, event);
	struct cost total = cost_minus(&now, &frame->at_entry);
	struct cost self = cost_minus(&total, &frame->in_callees);

	cost_add(&frame[-1].in_callees, &total);
	cost_add(&row->self, &self);
	/* In a recursion, the outermost call's total holds those of the others. */
	if (!--row->open_frames)
		cost_add(&row->total, &total);
	if (frame->called && !(event->flags & EVENT_CUT))
		histogram_add(&row->durations, total.elapsed_ns);
	else if (event->flags & EVENT_RESUMED)
		histogram_add(&row->durations, event->whole_ns);
	if (profile->tree)
		cost_add(&profile->tree->nodes.items[frame->node].self, &self);
}

static inline struct cost cost_of(struct call_cost cost)
{
	return (struct cost){ .elapsed_ns = cost.ns, .instructions = cost.instructions };
}

static void add_sums(struct profile *profile, const struct thread *thread,
		     const struct call_sums *sums, uint32_t depth)
{
	for (size_t i = 0; i < sums->function_count; i++) {
		const struct function_sum *sum = &sums->functions[i];
		uint32_t number = profile_row_of(profile, thread, sum->function);
		struct profile_row *row = &profile->rows.items[number];
		struct cost self = cost_of(sum->self), total = cost_of(sum->total);

		cost_add(&row->self, &self);
		if (!row->open_frames)
			cost_add(&row->total, &total);
		row->calls += sum->calls;
		row->max_depth = MAX(row->max_depth, depth + sum->max_depth);
	}
}

/* Adds the sums' paths to the tree, below the node `caller`. */
static void add_paths(struct profiler *profiler, const struct call_sums *sums, uint32_t caller)
{
	struct call_tree *tree = profiler->profile->tree;

	array_reserve(&profiler->path_nodes, sums->path_count + 1);

	uint32_t *nodes = profiler->path_nodes.items;

	nodes[0] = caller;
	for (size_t i = 0; i < sums->path_count; i++) {
		const struct path_sum *path = &sums->paths[i];
		struct cost self = cost_of(path->self);

		nodes[i + 1] = call_tree_child(tree, nodes[path->caller], path->function);
		cost_add(&tree->nodes.items[nodes[i + 1]].self, &self);
	}
}

static void add_calls(struct profiler *profiler, struct profiled_thread *thread,
		      const struct event *event)
{
	uint32_t depth = (uint32_t)thread->frames.count - 1;
	struct cost cost =
		cost_of((struct call_cost){ event->callee_ns, event->callee_instructions });

	cost_add(&thread->frames.items[depth].in_callees, &cost);
	if (!event->sums)
		return;
	add_sums(profiler->profile, event->thread, event->sums, depth);
	if (profiler->profile->tree)
		add_paths(profiler, event->sums, thread->frames.items[depth].node);
}

static int take(void *context, const struct event *events, size_t count)
{
	struct profiler *profiler = context;

	for (const struct event *event = events; event < events + count; event++) {
		struct profiled_thread *thread;

		if (event->kind != EVENT_ENTER && event->kind != EVENT_LEAVE &&
		    event->kind != EVENT_CALLS)
			continue;
		thread = &profiler->threads[event->thread->index];
		if (thread != profiler->current)
			switch_to(profiler, event->thread);
		if (event->time_ns > thread->waits.next_begin_ns)
			wait_cursor_measure(&thread->waits, thread->now_ns, event->time_ns,
					    &thread->runnable_ns, &thread->blocked_ns);
		thread->now_ns = event->time_ns;
		if (event->kind == EVENT_ENTER)
			enter(profiler->profile, thread, event);
		else if (event->kind == EVENT_LEAVE)
			leave(profiler->profile, thread, event);
		else
			add_calls(profiler, thread, event);
	}
	return 0;
}

/* Such a thread has no PT, and may be the very one that hangs. */
static bool waited_throughout(const struct thread *thread)
{
	return thread->waits.count == 1 && thread->waits.items->is_open &&
	       thread->waits.items->stack;
}

/* Runs the flow for its sums, whose durations the workers collect apart from the rows. */
static int run_for_sums(struct profiler *profiler, struct view view, struct flow_totals *totals)
{
	struct shared_durations *durations = shared_durations_new();

	view.flow.durations = (struct duration_sink){ shared_durations_take, durations };
	view.flow.sums_paths = profiler->profile->tree;

	int error = view_run_flow(&view, FLOW_SUMS, &(struct event_sink){ take, profiler }, totals);

	array_for_each(row, &profiler->profile->rows)
		shared_durations_move(durations, row->function, &row->durations);
	shared_durations_free(durations);
	array_free(&profiler->path_nodes);
	return error;
}

int profile_add_calls(struct profile *profile, const struct view *view)
{
	size_t count = view->trace->threads.count;
	struct profiler profiler = { .profile = profile,
				     .trace = view->trace,
				     .threads = memory_zeroed(count, sizeof(*profiler.threads)) };
	/* Sums tell recursion only by function. */
	bool takes_sums = !profile->kept && profile->grouping == GROUP_BY_FUNCTION;
	struct flow_totals totals;
	int error = takes_sums ? run_for_sums(&profiler, *view, &totals) :
				 view_run_flow(view, FLOW_CALLS,
					       &(struct event_sink){ take, &profiler }, &totals);

	profile->errors += totals.errors;
	profile->gaps += totals.gaps;
	for (size_t i = 0; i < count; i++) {
		const struct thread *thread = view->trace->threads.items[i];

		if (profiler.threads[i].frames.count)
			cost_add(&profile->all, &profiler.threads[i].frames.items[0].in_callees);
		else if (!profile->from_probes && waited_throughout(thread))
			profile_add_waits(profile, view, thread);
		array_free(&profiler.threads[i].frames);
	}
	free(profiler.threads);
	return error;
}
