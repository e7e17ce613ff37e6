// SPDX-License-Identifier: BSD-2-Clause
/* Holds back and delivers a stack's events, and takes plain calls and returns quickly. */
#include "decode/flow/stacks/call_stack.h"

#include <string.h>
#include <sys/param.h>

static void deliver(struct event_buffer *output, const struct event *events, size_t count)
{
	if (count && !output->error && output->sink)
		output->error = output->sink->take(output->sink->context, events, count);
}

void event_buffer_flush(struct event_buffer *output)
{
	deliver(output, output->batch, output->count);
	output->count = 0;
}

void call_stack_begin(struct call_stack *stack, const struct function *function,
		      unsigned int event_flags)
{
	struct event initial = stack->now;

	call_stack_release(stack);
	initial.kind = EVENT_ENTER;
	initial.function = function;
	initial.flags = (uint8_t)event_flags;
	stack->awaits_callers = true;
	stack->held = stack->output->spare;
	stack->output->spare = (event_list){ 0 };
	array_push(&stack->initial_frames, initial);
	array_push(&stack->frames, (struct frame){ .function = function });
}

void call_stack_add_caller(struct call_stack *stack, struct frame frame)
{
	struct event initial = stack->initial_frames.items[0];

	initial.function = frame.function;
	initial.flags = EVENT_NOT_CALLED | (frame.flags & FRAME_INFERRED ? EVENT_INFERRED : 0);
	array_push(&stack->initial_frames, initial);
	stack->output->held++;

	array_push(&stack->frames, frame);
	memmove(stack->frames.items + 1, stack->frames.items,
		(stack->frames.count - 1) * sizeof(frame));
	stack->frames.items[0] = frame;
}

void call_stack_release(struct call_stack *stack)
{
	struct event_buffer *output = stack->output;
	uint32_t initial_count = (uint32_t)stack->initial_frames.count;

	if (!stack->awaits_callers)
		return;
	stack->awaits_callers = false;
	for (uint32_t depth = 1; depth <= initial_count; depth++) {
		struct event *event = call_stack_add_event(stack, EVENT_ENTER, 0);

		*event = stack->initial_frames.items[initial_count - depth];
		event->depth = depth;
	}
	event_buffer_flush(output);
	array_for_each(event, &stack->held)
		if (event->kind == EVENT_ENTER || event->kind == EVENT_LEAVE ||
		    event->kind == EVENT_CALLS)
			event->depth += initial_count;
	deliver(output, stack->held.items, stack->held.count);
	array_for_each(data, &stack->held_data)
		free(*data);

	/* call_stack_begin() does not count its own ENTER as held. */
	output->held -= stack->held.count + stack->spanned_events + initial_count - 1;
	stack->held.count = stack->held_data.count = stack->spanned_events =
		stack->initial_frames.count = 0;
	if (stack->held.capacity > output->spare.capacity) {
		array_free(&output->spare);
		output->spare = stack->held;
		stack->held.items = NULL;
	}
	array_free(&stack->held);
}

/*
 * No processor can predict whether a call or a return comes next, so the loop does not branch on
 * that. It writes a new frame in either case, and keeps it only for a call.
 */
static const struct flow_item *follow_while_room(struct call_stack *stack,
						 const struct flow_item *item,
						 const struct flow_item *end, uint64_t instructions,
						 uint64_t limit_ns)
{
	struct event_buffer *output = stack->output;
	size_t depth = stack->frames.count, initial_count = stack->initial_frames.count;
	size_t *count = stack->awaits_callers ? &stack->held.count : &output->count;
	size_t room = (stack->awaits_callers ? stack->held.capacity : EVENT_BUFFER_EVENTS) - *count;

	if (!room)
		return item;
	end = item + MIN(room, (size_t)(end - item));
	array_reserve(&stack->frames, depth + 1);

	struct event *event = (stack->awaits_callers ? stack->held.items : output->batch) + *count;
	struct event now = stack->now;
	struct frame *frames = stack->frames.items;
	size_t max_depth = MIN(stack->frames.capacity, STACK_MAX_DEPTH), taken = 0;

	for (; item < end && depth < max_depth; item++, taken++) {
		uint64_t address = item->target; /* or a call's `return_address`, in one load */
		bool is_call = item->kind == ITEM_CALL;
		bool matches = flow_item_may_return(item) & (depth > 1) & !frames[depth - 1].flags &
			       (frames[depth - 1].return_address == address);

		if (!((is_call & item->to_plain_entry) | matches))
			break;
		frames[depth] =
			(struct frame){ .function = item->function, .return_address = address };
		depth += is_call;
		now.time_ns = MAX(now.time_ns, MIN(item->time_ns, limit_ns));
		event[taken] = (struct event){
			.time_ns = now.time_ns,
			.thread = now.thread,
			.instructions = instructions + item->instructions,
			.function = frames[depth - 1].function,
			.depth = (uint32_t)(depth - initial_count),
			.cpu = now.cpu,
			.kind = is_call ? EVENT_ENTER : EVENT_LEAVE,
		};
		depth -= !is_call;
	}
	stack->now.time_ns = now.time_ns;
	stack->frames.count = depth;
	*count += taken;
	output->held += stack->awaits_callers ? taken : 0;
	return item;
}

/* Makes room for an event and a frame. Returns whether there was none. */
static bool make_room(struct call_stack *stack)
{
	if (stack->frames.count == stack->frames.capacity)
		array_reserve(&stack->frames, stack->frames.count + 1);
	else if (stack->awaits_callers && stack->held.count == stack->held.capacity)
		array_reserve(&stack->held, stack->held.count + 1);
	else if (!stack->awaits_callers && stack->output->count == EVENT_BUFFER_EVENTS)
		event_buffer_flush(stack->output);
	else
		return false;
	return true;
}

const struct flow_item *call_stack_follow(struct call_stack *stack, const struct flow_item *item,
					  const struct flow_item *end, uint64_t instructions,
					  uint64_t limit_ns)
{
	if (!stack->frames.count)
		return item;
	do
		item = follow_while_room(stack, item, end, instructions, limit_ns);
	while (item < end && make_room(stack));
	return item;
}

void call_stack_free(struct call_stack *stack)
{
	array_free(&stack->frames);
	array_free(&stack->held);
	array_free(&stack->held_data);
	array_free(&stack->initial_frames);
}
