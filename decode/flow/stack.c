// SPDX-License-Identifier: BSD-2-Clause
#include "decode/flow/stack.h"

#include <string.h>

/* A buffer of more events than this is freed once it is empty. */
#define KEPT_EVENTS 256

static void deliver(struct output *output, const struct event *events, size_t count)
{
	if (count && !output->error && output->sink)
		output->error = output->sink->take(output->sink->context, events, count);
}

void output_flush(struct output *output)
{
	deliver(output, output->batch, output->count);
	output->count = 0;
}

void stack_begin(struct stack *stack, const struct function *function, unsigned int event_flags)
{
	struct event opening = stack->now;

	stack_release(stack);
	opening.kind = EVENT_ENTER;
	opening.function = function;
	opening.flags = (uint8_t)event_flags;
	stack->holding = true;
	array_push(&stack->openings, opening);
	array_push(&stack->frames, (struct frame){ .function = function });
}

void stack_add_caller(struct stack *stack, struct frame frame)
{
	struct event opening = stack->openings.items[0];

	opening.function = frame.function;
	opening.flags = EVENT_NOT_CALLED | (frame.flags & FRAME_INFERRED ? EVENT_INFERRED : 0);
	array_push(&stack->openings, opening);
	stack->output->held++;

	array_push(&stack->frames, frame);
	memmove(stack->frames.items + 1, stack->frames.items,
		(stack->frames.count - 1) * sizeof(frame));
	stack->frames.items[0] = frame;
}

void stack_release(struct stack *stack)
{
	struct output *output = stack->output;
	uint32_t opened = (uint32_t)stack->openings.count;

	if (!stack->holding)
		return;
	for (uint32_t depth = 1; depth <= opened; depth++) {
		if (output->count == OUTPUT_BATCH_EVENTS)
			output_flush(output);
		output->batch[output->count] = stack->openings.items[opened - depth];
		output->batch[output->count++].depth = depth;
	}
	output_flush(output);
	array_for_each(event, &stack->held)
		if (event->kind == EVENT_ENTER || event->kind == EVENT_LEAVE)
			event->depth += opened;
	deliver(output, stack->held.items, stack->held.count);

	output->held -= stack->held.count + opened - 1;
	stack->holding = false;
	stack->held.count = stack->openings.count = 0;
	if (stack->held.capacity > KEPT_EVENTS)
		array_free(&stack->held);
}

void stack_free(struct stack *stack)
{
	array_free(&stack->frames);
	array_free(&stack->held);
	array_free(&stack->openings);
}
