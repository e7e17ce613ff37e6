// SPDX-License-Identifier: BSD-2-Clause
/* Makes, checks and applies the guess at a stack's callers. outer_frames.h has the rules. */
#include "decode/flow/stacks/outer_frames.h"

#include <string.h>
#include <sys/param.h>

#include "common/bisect.h"
#include "decode/flow/stacks/coroutines.h"
#include "decode/flow/stacks/thunks.h"
#include "decode/model/thread_samples.h"

#define MAX_SAMPLES_TRIED 16

/* With ring 0 traced, a sample is taken a while after the interrupt that the trace shows. */
#define INTERRUPT_LATENCY_NS 50000

/* A thread that runs again after a wait reaches user mode within this time. */
#define SWITCH_IN_LATENCY_NS 50000

/*
 * Takes the sample's outer frames as the guess, if it was taken at `address`, its inner frames are
 * those of the flow, and it reaches as far as the present guess. Frame pointers miss the caller of
 * a function that has set up no frame, so the sample may lack the innermost return address.
 */
static void try_sample(struct thread_state *state, const struct sample *taken, uint64_t address)
{
	const struct sample native = sample_native(taken), *sample = &native;
	const struct call_stack *stack = &state->stack;
	size_t next = sample->kernel_frame_count, open = stack->frames.count;
	bool verified = false;

	if (next >= sample->frame_count || sample->frames[next++] != address)
		return;
	for (size_t depth = open; depth > 1; depth--) {
		if (next < sample->frame_count &&
		    sample->frames[next] == stack->frames.items[depth - 1].return_address) {
			next++;
			verified = true;
		} else if (depth != open) {
			return;
		}
	}
	if (next == sample->frame_count || sample->frame_count - next < state->guessed.count)
		return;

	state->guessed.count = 0;
	state->guessed_return = sample->frames[next];
	state->guess_may_skip = !verified;
	for (; next < sample->frame_count; next++) {
		struct frame frame = {
			.function = trace_sample_function(state->trace, sample, next),
			.return_address =
				next + 1 < sample->frame_count ? sample->frames[next + 1] : 0,
			.flags = FRAME_INFERRED | FRAME_GUESSED_RETURN,
		};

		array_push(&state->guessed, frame);
	}
}

/* If a stack begins as its thread wakes up, its callers are those with which it went to sleep. */
static void consult_wait(struct thread_state *state, const struct decoded_run *decoded)
{
	const struct thread *thread = state->stack.now.thread;
	const struct wait *wait =
		bisect_last(&thread->waits, end_ns, decoded->attribution.begin_ns);

	if (wait && wait->stack && decoded->begin == BEGIN_ENABLE &&
	    decoded->attribution.begin_ns - wait->end_ns < SWITCH_IN_LATENCY_NS)
		try_sample(state, wait->stack, decoded->start.address);
}

void outer_frames_consult_samples(struct thread_state *state, const struct decoded_run *decoded)
{
	const struct call_stack *stack = &state->stack;
	const struct thread *thread = stack->now.thread;
	uint64_t to_ns = decoded ? decoded->attribution.latest_begin_ns : TIME_NEVER;

	if (!stack->awaits_callers || !stack->frames.count || state->candidate_count)
		return;
	/* A thunk's return addresses are on the thread's stack, but in no frame. */
	if (stack->frames.items[stack->frames.count - 1].flags & FRAME_IN_THUNK)
		return;
	if (decoded && !state->has_trace) {
		consult_wait(state, decoded);
		return;
	}
	if (!state->expected_address || (decoded && decoded->begin == BEGIN_MIDWAY))
		return;
	if (decoded && decoded->begin == BEGIN_INTERRUPT && to_ns != TIME_NEVER)
		to_ns += INTERRUPT_LATENCY_NS;

	size_t first = thread_samples_before(thread, stack->now.time_ns);
	size_t end = MIN(thread->samples.count, first + (decoded ? MAX_SAMPLES_TRIED : 1));

	for (size_t i = first; i < end && thread->samples.items[i]->time_ns <= to_ns; i++)
		try_sample(state, thread->samples.items[i], state->expected_address);
}

/* Removes the innermost `count` guessed frames, which the stack has gained. */
static void drop_guessed(struct thread_state *state, size_t count)
{
	struct frame *frames = state->guessed.items;

	state->guessed_return = frames[count - 1].return_address;
	state->guessed.count -= count;
	memmove(frames, frames + count, state->guessed.count * sizeof(*frames));
}

/*
 * The flow has reached a caller at `location`. Keeps the guess only if it agrees, or may lack just
 * this caller. Guessed frames that an unwind has skipped are added to the stack, and closed.
 */
static void check_guess(struct thread_state *state, struct code_location location, bool unwound)
{
	bool may_skip = state->guess_may_skip;

	state->guess_may_skip = false;
	for (size_t i = 0; i < state->guessed.count; i++) {
		if (unwound ? state->guessed.items[i].function != location.function :
			      i || state->guessed_return != location.address)
			continue;
		for (size_t skipped = 0; skipped < i; skipped++)
			call_stack_add_caller(&state->stack, state->guessed.items[skipped]);
		call_stack_leave_to(&state->stack, 0, EVENT_UNWOUND);
		drop_guessed(state, i + 1);
		return;
	}
	if (unwound || !may_skip)
		state->guessed.count = 0;
}

void outer_frames_add_caller(struct thread_state *state, struct code_location location,
			     bool unwound)
{
	struct call_stack *stack = &state->stack;

	if (!stack->awaits_callers || stack->initial_frames.count >= STACK_MAX_DEPTH) {
		outer_frames_commit(state);
		call_stack_begin(stack, location.function, EVENT_NOT_CALLED);
		return;
	}
	check_guess(state, location, unwound);
	call_stack_add_caller(stack, (struct frame){ .function = location.function });
	if (state->candidate_count)
		coroutines_narrow(state, location.address);
}

void outer_frames_commit(struct thread_state *state)
{
	struct call_stack *stack = &state->stack;

	coroutines_choose(state);
	if (stack->awaits_callers && state->guessed.count) {
		bool is_empty = !stack->frames.count;

		if (!is_empty) {
			stack->frames.items[0].return_address = state->guessed_return;
			stack->frames.items[0].flags |= FRAME_GUESSED_RETURN;
		}
		array_for_each(frame, &state->guessed)
			call_stack_add_caller(stack, *frame);
		if (is_empty)
			call_stack_leave_to(stack, 0, EVENT_CUT);
	}
	state->guessed.count = 0;
	call_stack_release(stack);
}
