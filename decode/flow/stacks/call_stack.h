/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A thread's open frames, and the events that they give.
 *
 * Trace may begin anywhere, so the outermost known frame has callers that show only later: when it
 * returns, or in a BPF stack. Their ENTER events must come first, and they change every depth. So a
 * new stack awaits its callers: it holds its events back until call_stack_release().
 */
#pragma once

#include "decode/flow/runs/decoded_run.h"

#define STACK_MAX_DEPTH 65536
#define EVENT_BUFFER_EVENTS 512
/* How many events of all threads together may wait for their outer frames: 24 MiB of them. */
#define MAX_HELD_EVENTS (1 << 19)

typedef ARRAY(struct event) event_list;

/* Collects the events of all threads into batches for the sink. */
struct event_buffer {
	const struct event_sink *sink; /* may be NULL */
	int error; /* the sink's first; it is sticky, and later events are dropped */
	size_t held; /* how many events all stacks together hold back, with those of spans */
	event_list spare; /* the largest array that has held events, for the next stack */
	size_t count; /* of events in `batch` */
	struct event batch[EVENT_BUFFER_EVENTS];
};

enum frame_flags {
	FRAME_SIGNAL = 1 << 0, /* `return_address` is where the thread was interrupted */
	FRAME_FAR = 1 << 1, /* it ends by a far return */
	FRAME_IN_RETPOLINE = 1 << 2, /* its next return is really an indirect branch */
	FRAME_SWITCHES_STACK = 1 << 3, /* its function leaves for another stack */
	FRAME_GUESSED_RETURN = 1 << 4, /* only a BPF stack gives `return_address` */
	FRAME_INFERRED = 1 << 5, /* only a BPF stack gives the frame at all */
	FRAME_LONGJMP_TARGET = 1 << 6, /* a longjmp has come back to it */
	/*
	 * This frame is a retry loop. A longjmp that seems aimed at the next inner frame with the
	 * same `setjmp_site` comes here instead.
	 */
	FRAME_RETRY_LOOP = 1 << 7,
	FRAME_CALLS_THUNK =
		1 << 8, /* it has called a thunk, which has not reached the callee yet */
};

/* One open call. */
struct frame {
	const struct function *function;
	uint64_t return_address; /* 0 if unknown */
	uint64_t setjmp_site; /* the return address of its last call of setjmp, or 0 */
	uint32_t flags; /* enum frame_flags */
};

/* One thread's stack. A zeroed one is empty, and needs only `output` and `now.thread`. */
struct call_stack {
	struct event_buffer *output;
	struct event now; /* the time, thread, count of instructions and CPU of the next event */
	ARRAY(struct frame) frames; /* outermost first; a frame's depth is its index plus 1 */

	bool awaits_callers; /* events go to `held`, and not to `output` */
	event_list held; /* their depths still lack `initial_frames.count` */
	ARRAY(void *) held_data; /* what held events point to */
	size_t spanned_events; /* how many more than themselves its held EVENT_CALLS stand for */
	/* While it awaits callers, the ENTERs of its first frame and then of each known caller. */
	event_list initial_frames;
};

/* Gives the batch to the sink. */
void event_buffer_flush(struct event_buffer *output);

/* Opens the first frame of an empty stack, which then awaits its callers. */
void call_stack_begin(struct call_stack *stack, const struct function *function,
		      unsigned int event_flags);

/* Adds an outermost frame, as open since call_stack_begin(). The stack must await its callers. */
void call_stack_add_caller(struct call_stack *stack, struct frame frame);

/* Stops awaiting callers, if it did: gives the initial frames' events, and then the held ones. */
void call_stack_release(struct call_stack *stack);

/*
 * The fast path for flow items: takes plain calls, and the returns that match them. Returns the
 * first item that it did not take, or `end`. `instructions` is the thread's count at the start of
 * the items' run, and `limit_ns` caps their times.
 */
const struct flow_item *call_stack_follow(struct call_stack *stack, const struct flow_item *item,
					  const struct flow_item *end, uint64_t instructions,
					  uint64_t limit_ns);

/* Frees what the stack holds, without giving any event. */
void call_stack_free(struct call_stack *stack);

/* The innermost frame. The stack must not be empty. */
static inline struct frame *call_stack_top(struct call_stack *stack)
{
	return &stack->frames.items[stack->frames.count - 1];
}

/* Adds an event as of `now`. The caller fills in the rest, before it adds another. */
static inline struct event *call_stack_add_event(struct call_stack *stack, enum event_kind kind,
						 unsigned int flags)
{
	struct event_buffer *output = stack->output;
	struct event *event;

	if (__builtin_expect(stack->awaits_callers, 0)) {
		array_reserve(&stack->held, stack->held.count + 1);
		event = &stack->held.items[stack->held.count++];
		output->held++;
	} else {
		if (output->count == EVENT_BUFFER_EVENTS)
			event_buffer_flush(output);
		event = &output->batch[output->count++];
	}
	*event = (struct event){
		.time_ns = stack->now.time_ns,
		.thread = stack->now.thread,
		.instructions = stack->now.instructions,
		.cpu = stack->now.cpu,
		.kind = kind,
		.flags = (uint8_t)flags,
	};
	return event;
}

/* Adds the ENTER or LEAVE of the innermost frame. */
static inline void call_stack_add_frame_event(struct call_stack *stack, enum event_kind kind,
					      unsigned int flags)
{
	struct event *event = call_stack_add_event(stack, kind, flags);

	event->function = call_stack_top(stack)->function;
	event->depth = (uint32_t)(stack->frames.count - stack->initial_frames.count);
}

static inline void call_stack_enter(struct call_stack *stack, struct frame frame,
				    unsigned int event_flags)
{
	array_push(&stack->frames, frame);
	call_stack_add_frame_event(stack, EVENT_ENTER, event_flags);
}

/* Closes the innermost frame, and returns it. */
static inline struct frame call_stack_leave(struct call_stack *stack, unsigned int event_flags)
{
	call_stack_add_frame_event(stack, EVENT_LEAVE, event_flags);
	return stack->frames.items[--stack->frames.count];
}

/* Closes frames until `depth` remain. */
static inline void call_stack_leave_to(struct call_stack *stack, size_t depth,
				       unsigned int event_flags)
{
	while (stack->frames.count > depth)
		call_stack_leave(stack, event_flags);
}
