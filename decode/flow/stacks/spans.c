// SPDX-License-Identifier: BSD-2-Clause
/* A span gives an EVENT_CALLS, and then an ENTER and an EVENT_CALLS for each frame left open. */
#include "decode/flow/stacks/spans.h"

/* A span that is being applied. */
struct applied_span {
	struct call_stack *stack;
	const struct call_span *span;
	const struct call_spans *all;
	/* What the events point to. */
	struct call_sums *sums;
	struct call_list *lists; /* by depth */
};

/* The span's open frame with `outer` others of the span around it. */
static const struct span_frame *frame_of(const struct applied_span *applied, uint32_t outer)
{
	return &applied->all->frames.items[applied->span->frames.first + outer];
}

static struct event *add_calls_event(struct call_stack *stack)
{
	struct event *event = call_stack_add_event(stack, EVENT_CALLS, 0);

	event->depth = (uint32_t)(stack->frames.count - stack->initial_frames.count);
	return event;
}

/* Returns `data`, or if the stack holds its events back, a copy that lasts as long as those. */
static void *lasting(struct call_stack *stack, const void *data, size_t size)
{
	if (!stack->awaits_callers || !size)
		return (void *)data;
	array_push(&stack->held_data, memory_copy(data, size));
	return stack->held_data.items[stack->held_data.count - 1];
}

/* Adds the event of the calls that the frame at `depth` of the span has made, with FLOW_SUMS. */
static void add_sums(const struct applied_span *applied, uint32_t depth)
{
	struct call_cost cost =
		depth ? frame_of(applied, depth - 1)->in_callees : applied->span->in_callees;

	if (depth && !cost.ns && !cost.instructions)
		return;

	struct event *event = add_calls_event(applied->stack);

	event->sums = depth ? NULL : lasting(applied->stack, applied->sums, sizeof(*applied->sums));
	event->callee_ns = cost.ns;
	event->callee_instructions = cost.instructions;
}

/*
 * The same with FLOW_LISTS. Which calls are listed depends on the workers' timing, so an empty list
 * gets its event too.
 */
static void add_list(const struct applied_span *applied, uint32_t depth, struct call_list whole)
{
	struct ended_calls from = { 0 }, to = { whole.all_calls, whole.count };
	struct call_list *list = &applied->lists[depth];

	if (depth)
		from = frame_of(applied, depth - 1)->before;
	if (depth < applied->span->frames.count)
		to = frame_of(applied, depth)->before;
	if (from.all == to.all)
		return;
	*list = (struct call_list){ whole.calls + from.listed, whole.base_ns,
				    to.listed - from.listed, to.all - from.all, depth };
	add_calls_event(applied->stack)->list = lasting(applied->stack, list, sizeof(*list));
}

static void open_frame(struct call_stack *stack, const struct span_frame *open,
		       uint64_t instructions)
{
	stack->now.time_ns = open->at_entry.ns;
	stack->now.instructions = instructions + open->at_entry.instructions;
	call_stack_enter(stack,
			 (struct frame){ .function = open->function,
					 .return_address = open->return_address },
			 open->is_tail_call ? EVENT_TAIL_CALL : 0);
}

static bool fits(const struct thread_state *state, const struct call_span *span)
{
	const struct call_stack *stack = &state->stack;

	return !state->after_sigreturn && stack->frames.count &&
	       stack->frames.count + SPAN_MAX_DEPTH < STACK_MAX_DEPTH &&
	       stack->now.time_ns <= span->begin.ns &&
	       (!stack->awaits_callers ||
		stack->output->held + call_span_events(span) <= MAX_HELD_EVENTS);
}

#define start_of(array, range) ((array).items ? (array).items + (range).first : NULL)
#define lasting_range(stack, array, range) \
	lasting(stack, start_of(array, range), (range).count * sizeof(*(array).items))

bool spans_apply(struct thread_state *state, const struct call_spans *all, struct call_span *span,
		 uint64_t instructions)
{
	span->is_applied = fits(state, span);
	if (!span->is_applied)
		return false;

	struct call_stack *stack = &state->stack;
	size_t held = stack->output->held, held_count = stack->held.count;
	struct call_sums sums = { lasting_range(stack, all->functions, span->functions),
				  lasting_range(stack, all->paths, span->paths),
				  span->functions.count, span->paths.count };
	struct call_list lists[SPAN_MAX_DEPTH + 1];
	struct call_list whole = { lasting_range(stack, all->listed, span->listed), span->begin.ns,
				   span->listed.count, span->calls, 0 };
	struct applied_span applied = { stack, span, all, &sums, lists };

	stack->now.time_ns = span->begin.ns;
	stack->now.instructions = instructions + span->begin.instructions;
	if (state->options->lists_instructions)
		whole.base_ns = stack->now.instructions;
	for (uint32_t depth = 0; depth <= span->frames.count; depth++) {
		if (depth)
			open_frame(stack, frame_of(&applied, depth - 1), instructions);
		if (state->options->detail == FLOW_LISTS)
			add_list(&applied, depth, whole);
		else
			add_sums(&applied, depth);
	}
	stack->now.time_ns = span->end_ns;
	if (stack->awaits_callers) {
		stack->spanned_events += call_span_events(span) - (stack->held.count - held_count);
		stack->output->held = held + call_span_events(span);
	} else {
		event_buffer_flush(stack->output); /* since the events point into this frame */
	}
	return true;
}
