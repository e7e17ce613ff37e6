// SPDX-License-Identifier: BSD-2-Clause
/* Look-ups in the trace for the steps of a search. */
#include "decode/views/slow/causes/search.h"

#include "common/arch/architecture.h"
#include "decode/views/shared/short_name.h"

/* Of the time waited so far, the parts for which a thread may run, and block, before a retry. */
#define RETRY_RUNNING_PART 10
#define RETRY_BLOCKED_PART 2
/* For one call. Interleaved series of timeouts are searched anew from each of their waits. */
#define MAX_RETRY_STEPS 1000000

struct party search_party(const struct trace *trace, struct function_set *functions,
			  const struct thread *thread, const struct fiber *fiber)
{
	struct party party = { .pid = thread->process->pid,
			       .tid = thread->tid,
			       .name = function_set_keep_text(functions, thread->name) };
	const struct space *space;
	char *name;

	if (!fiber)
		return party;
	party.fiber = (struct party_fiber){ function_set_keep_text(functions, fiber->group->kind),
					    fiber->id, fiber->number, NULL };
	if (!fiber->function || !fiber->spans.count)
		return party;
	space = trace_space_at(trace, thread->process, fiber->spans.items[0].begin_ns);
	name = short_name_of(trace_function_at(trace, space, fiber->function)->name,
			     BREVITY_NO_NAMESPACE);
	party.fiber.function = function_set_keep_text(functions, name);
	free(name);
	return party;
}

uint32_t search_node_of(struct cause_search *search, const struct sample *sample)
{
	struct path_frames frames = call_path_frames(search->view->trace, sample);
	uint32_t node = 0;

	if (sample->end != STACK_WHOLE && sample->frame_count > sample->kernel_frame_count)
		node = call_tree_child(search->stacks, node, &sampled_stack_missing_callers);
	array_for_each(frame, &frames)
		node = call_tree_child(search->stacks, node, frame->function);
	array_free(&frames);
	return node;
}

uint32_t search_add_inlined(struct cause_search *search, uint32_t node, const struct sample *sample)
{
	struct path_frames frames = call_path_frames(search->view->trace, sample);
	size_t first = frames.count;

	while (first && frames.items[first - 1].function->is_inlined)
		first--;
	if (first && frames.items[first - 1].function == search->stacks->nodes.items[node].function)
		for (size_t i = first; i < frames.count; i++)
			node = call_tree_child(search->stacks, node, frames.items[i].function);
	array_free(&frames);
	return node;
}

const struct function *search_own_function(const struct cause_search *search, uint32_t node)
{
	const struct call_node *nodes = search->stacks->nodes.items;

	while (node && call_path_is_in_standard_library(nodes[node].function))
		node = nodes[node].parent;
	return nodes[node].function;
}

const struct function *search_line_in(struct cause_search *search, const struct sample *sample,
				      const struct function *function)
{
	struct path_frames frames = call_path_frames(search->view->trace, sample);
	const struct function *line = NULL;

	array_for_each(frame, &frames)
		if (frame->function == function)
			line = frame->at_line;
	array_free(&frames);
	return line && line->source_file ? function_set_keep(search->functions, line) : NULL;
}

struct call_path search_path_of(struct cause_search *search, uint32_t node)
{
	const struct function *functions[CALL_TREE_MAX_DEPTH];
	size_t depth = call_tree_path(search->stacks, node, functions);
	struct call_path path = { 0 };

	for (size_t i = 0; i < depth; i++) {
		if (functions[i] == &sampled_stack_missing_callers)
			path.ends_early = true;
		else
			array_push(&path, function_set_keep(search->functions, functions[i]));
	}
	return path;
}

const char *search_name_system_call(struct cause_search *search, uint16_t number)
{
	if (number == SYSTEM_CALL_UNKNOWN)
		return NULL;
	return function_set_keep_text(
		search->functions,
		system_call_name(architecture_of_name(search->view->trace->architecture), number)
			.text);
}

static bool has_timed_out(const struct wait *wait)
{
	return wait->stack && (wait->device == DEVICE_TIMER || wait->device == DEVICE_INTERRUPT);
}

/*
 * The next wait on the same stack, if it follows at once. Time without a CPU is no delay. Other
 * waits may lie between, as when PostgreSQL takes locks to look for a deadlock after its timeout.
 */
static const struct wait *find_retry(struct cause_search *search, const struct thread *thread,
				     const struct wait *first, const struct wait *last)
{
	const struct wait *end = thread->waits.items + thread->waits.count;
	uint64_t waited_ns = last->runnable_ns - first->begin_ns, blocked_ns = 0;
	uint64_t due_ns = last->end_ns + waited_ns / RETRY_RUNNING_PART;

	for (const struct wait *next = last + 1;
	     next < end && next->begin_ns <= due_ns && next->begin_ns < search->end_ns; next++) {
		if (next->state != LEAVE_PREEMPTED && next->stack &&
		    search_node_of(search, next->stack) == search_node_of(search, first->stack))
			return next;
		blocked_ns += next->runnable_ns - next->begin_ns;
		if (blocked_ns > waited_ns / RETRY_BLOCKED_PART ||
		    ++search->retry_steps > MAX_RETRY_STEPS)
			break;
		due_ns += next->end_ns - next->begin_ns;
	}
	return NULL;
}

const struct wait *search_final_wait(struct cause_search *search, const struct thread *thread,
				     const struct wait *wait)
{
	struct searched_thread *searched = &search->threads[thread->index];
	const struct wait *last = searched->last_retried, *next;

	if (!has_timed_out(wait) || wait->runnable_ns - wait->begin_ns < LONG_WAIT_NS)
		return wait;
	if (!last || wait < searched->first_retried || wait > last ||
	    search_node_of(search, wait->stack) != search_node_of(search, last->stack)) {
		/* A retry whose waker was not recorded is passed over, if it is taken up again too.
		 */
		for (last = wait; (has_timed_out(last) || (!last->waker && !last->device)) &&
				  (next = find_retry(search, thread, wait, last));)
			last = next;
		if (last == wait)
			return wait;
		searched->first_retried = wait;
		searched->last_retried = last;
	}
	return last->waker && !last->device ? last : wait;
}
