// SPDX-License-Identifier: BSD-2-Clause
/*
 * The rules for everything but a plain call and its matching return. In outline:
 *
 *   - A jump to a function's entry is a tail call, and replaces the innermost frame.
 *   - An indirect jump into the middle of a function that has a frame is a longjmp or an
 *     exception, and unwinds to that frame.
 *   - A return to an outer frame's return address unwinds too. One to no known address is a
 *     switch to another stack.
 *   - A return from the kernel to a function's entry, not to where the thread was, is a signal.
 */
#include "decode/flow/stacks/branch_rules.h"

#include <sys/param.h>

#include "decode/flow/code/special_functions.h"
#include "decode/flow/stacks/coroutines.h"
#include "decode/flow/stacks/frame_search.h"
#include "decode/flow/stacks/longjmp.h"
#include "decode/flow/stacks/outer_frames.h"
#include "decode/flow/stacks/thunks.h"

/* longjmp and the unwinder make their final jump within this many frames of their entry. */
#define UNWINDER_DEPTH 3

void branch_rules_cut_all(struct thread_state *state)
{
	outer_frames_commit(state);
	call_stack_leave_to(&state->stack, 0, EVENT_CUT);
}

/* Where a branch leads. A call's item does not keep the address, which is then 0. */
static struct code_location target_of(const struct flow_item *item)
{
	bool is_call = item->kind == ITEM_CALL || item->kind == ITEM_FAR_CALL;

	return (struct code_location){ is_call ? 0 : item->target, item->function, item->to_entry,
				       item->to_plain_entry };
}

static bool switches_stack(enum special_function special)
{
	return special == SPECIAL_SWAP || special == SPECIAL_ABANDON;
}

/* Opens `frame` for the function at `location`, and notes what a special function will do. */
static void enter(struct thread_state *state, struct code_location location, struct frame frame,
		  unsigned int event_flags)
{
	struct call_stack *stack = &state->stack;
	enum special_function special =
		location.is_plain_entry ? SPECIAL_ORDINARY : special_function_of(location.function);

	if (stack->frames.count >= STACK_MAX_DEPTH)
		branch_rules_cut_all(state);
	if (special == SPECIAL_PROGRAM_ENTRY && !stack->frames.count)
		outer_frames_commit(state);
	if (special == SPECIAL_SETJMP && stack->frames.count)
		call_stack_top(stack)->setjmp_site = frame.return_address;
	if (switches_stack(special))
		frame.flags |= FRAME_SWITCHES_STACK;
	frame.function = location.function;
	call_stack_enter(stack, frame, event_flags);
}

/* The innermost frame goes on as another function, and keeps its return address. */
static void replace_top(struct thread_state *state, struct code_location location,
			unsigned int event_flags)
{
	struct frame frame = call_stack_leave(&state->stack, 0);

	frame.setjmp_site = 0;
	frame.flags &= ~(FRAME_SWITCHES_STACK | FRAME_IN_THUNK | FRAME_INFERRED |
			 FRAME_LONGJMP_TARGET | FRAME_RETRY_LOOP);
	enter(state, location, frame, event_flags);
}

/* The innermost frame has been left for `location`, with no return address to check against. */
static void arrive_in_caller(struct thread_state *state, struct code_location location)
{
	struct call_stack *stack = &state->stack;

	if (!stack->frames.count)
		outer_frames_add_caller(state, location, false);
	else if (!frame_search_may_hold(call_stack_top(stack), location.function) &&
		 !frame_search_unwind(state, location, NEARBY_FRAMES))
		replace_top(state, location, EVENT_NOT_CALLED);
}

/* The innermost frame leaves for another stack, unless it goes back to a getcontext on this one. */
static void switch_stack(struct thread_state *state, struct code_location location)
{
	struct call_stack *stack = &state->stack;
	bool resumable = special_function_of(call_stack_top(stack)->function) != SPECIAL_ABANDON;

	coroutines_choose(state);

	size_t depth = longjmp_choose_frame(stack, location.address, STACK_MAX_DEPTH);

	if (depth) {
		call_stack_leave_to(stack, depth, EVENT_UNWOUND);
		return;
	}

	uint64_t resume_address = call_stack_leave(stack, 0).return_address;

	outer_frames_commit(state);
	coroutines_switch(state, location, resumable ? resume_address : 0);
}

/*
 * Whether an indirect jump ends a longjmp or an exception. An unwinder may lack symbols, so a jump
 * into the middle of another image's function counts too.
 */
static bool is_unwinding(struct call_stack *stack, const struct function *target)
{
	const struct frame *top = call_stack_top(stack);

	for (size_t i = 0; i < MIN(stack->frames.count, UNWINDER_DEPTH); i++)
		if (special_function_of((top - i)->function) == SPECIAL_UNWIND)
			return true;
	return target->image != top->function->image;
}

/*
 * Takes a jump to another function: a tail call, an unwind, a switch of stacks, or a move between a
 * function and its cold part, which changes nothing. A jump to or from the PLT counts as a tail
 * call.
 */
static void jump(struct thread_state *state, const struct flow_item *item)
{
	struct call_stack *stack = &state->stack;
	const struct frame *top = call_stack_top(stack);
	const struct function *target = item->function;
	bool may_stay = frame_search_may_be_part_of(target, top->function);
	bool is_call = (item->to_entry && !target->is_cold_part) || target->is_plt ||
		       top->function->is_plt;

	if (frame_search_is_same_function(top->function, target) ||
	    (may_stay && item->kind == ITEM_JUMP))
		return;
	if (item->kind == ITEM_INDIRECT_JUMP && top->flags & FRAME_SWITCHES_STACK) {
		switch_stack(state, target_of(item));
	} else if (item->kind == ITEM_JUMP || is_call) {
		replace_top(state, target_of(item), is_call ? EVENT_TAIL_CALL : EVENT_NOT_CALLED);
	} else if (!is_unwinding(stack, target)) {
		if (!frame_search_unwind_if_open(state, target_of(item)) && !may_stay)
			replace_top(state, target_of(item), EVENT_NOT_CALLED);
	} else if (!frame_search_unwind(state, target_of(item), STACK_MAX_DEPTH)) {
		/* The target is in a caller from before the trace began. */
		call_stack_leave_to(stack, 0, EVENT_UNWOUND);
		outer_frames_add_caller(state, target_of(item), true);
	}
}

/* Takes a return that does not go to the innermost frame's return address. */
static void mismatched_return(struct thread_state *state, struct code_location location)
{
	struct call_stack *stack = &state->stack;
	struct frame top = *call_stack_top(stack);
	size_t depth = frame_search_return(stack, location.address, NEARBY_FRAMES);

	if (depth) {
		call_stack_leave_to(stack, depth, EVENT_UNWOUND);
		call_stack_leave(stack, 0);
		if (depth == 1)
			outer_frames_add_caller(state, location, false);
	} else if (top.flags & FRAME_GUESSED_RETURN) {
		/* The BPF stack lacked this caller. */
		replace_top(state, location, EVENT_NOT_CALLED);
	} else if (address_is_kernel(location.address)) {
		/* The kernel switches stacks a little after the time that its sideband gives. */
		if (!frame_search_unwind(state, location, NEARBY_FRAMES))
			replace_top(state, location, EVENT_NOT_CALLED);
	} else {
		switch_stack(state, location);
	}
}

/*
 * Takes a near return. A signal handler returns to a stub that calls sigreturn, which gets no
 * frame.
 */
static void leave(struct thread_state *state, const struct flow_item *item)
{
	struct call_stack *stack = &state->stack;
	const struct frame *top = call_stack_top(stack);
	bool is_known = top->return_address;

	if (top->flags & FRAME_SWITCHES_STACK ||
	    switches_stack(special_function_of(top->function))) {
		switch_stack(state, target_of(item));
	} else if ((top->flags & (FRAME_SIGNAL | FRAME_FAR)) == FRAME_SIGNAL &&
		   stack->frames.count > 1) {
		state->after_sigreturn = call_stack_leave(stack, 0).return_address;
	} else if (is_known && item->target && top->return_address != item->target) {
		mismatched_return(state, target_of(item));
	} else {
		call_stack_leave(stack, 0);
		if (item->leaves_trace && !stack->frames.count)
			outer_frames_commit(state);
		else if (!stack->frames.count || (!is_known && !item->leaves_trace))
			arrive_in_caller(state, target_of(item));
	}
}

/* Takes a call, return or jump. */
static void branch_near(struct thread_state *state, const struct flow_item *branch)
{
	struct call_stack *stack = &state->stack;
	struct flow_item item = thunks_fold(state, branch);

	if (item.kind == ITEM_CALL) {
		enter(state, target_of(&item),
		      (struct frame){ .return_address = item.return_address }, 0);
	} else if (item.kind == ITEM_RETURN) {
		leave(state, &item);
	} else if (item.kind != ITEM_NONE) {
		jump(state, &item);
		/* Neither this frame's return nor its caller will be traced, so it closes now. */
		if (item.leaves_trace && !call_stack_top(stack)->return_address)
			call_stack_leave(stack, EVENT_CUT);
	}
}

/* Nothing connects `location` to the open frames, so a new stack begins there. */
static void restart(struct thread_state *state, struct code_location location,
		    unsigned int event_flags)
{
	branch_rules_cut_all(state);
	state->awaits_thunk_target = location.function->thunk;
	if (state->awaits_thunk_target)
		return;
	call_stack_begin(&state->stack, location.function, event_flags);
	if (special_function_of(location.function) == SPECIAL_PROGRAM_ENTRY)
		call_stack_release(&state->stack);
}

/* The kernel has sent the thread to `location`, and not back to `expected`. */
static void resume_elsewhere(struct thread_state *state, struct code_location location,
			     uint64_t expected)
{
	if (location.is_entry)
		enter(state, location,
		      (struct frame){ .return_address = expected, .flags = FRAME_SIGNAL },
		      EVENT_SIGNAL);
	else if (!frame_search_may_hold(call_stack_top(&state->stack), location.function) &&
		 !frame_search_unwind(state, location, STACK_MAX_DEPTH))
		restart(state, location, EVENT_NOT_CALLED);
}

/*
 * At a uprobe on a direct branch, the traced kernel emulates that and returns to its target. This
 * takes the branch at `address`, if it explains where the far return `item` leads.
 */
static bool follow_emulated(struct thread_state *state, uint64_t address,
			    const struct flow_item *item)
{
	struct instruction probed = code_instruction(&state->view, address, state->mode);
	uint64_t next = address + probed.size;

	if (!probed.displacement || next + (uint64_t)(int64_t)probed.displacement != item->target)
		return false;

	struct flow_item branch = flow_item_to(
		probed.kind == INSTRUCTION_CALL ? ITEM_CALL : ITEM_JUMP, target_of(item), next);

	branch_near(state, &branch);
	return true;
}

/* A far return ends the innermost system call or interrupt, and all frames inside it. */
static void leave_far(struct thread_state *state, const struct flow_item *item)
{
	struct call_stack *stack = &state->stack;
	size_t depth = stack->frames.count;

	while (depth && !(stack->frames.items[depth - 1].flags & FRAME_FAR))
		depth--;

	uint64_t expected = depth ? stack->frames.items[depth - 1].return_address : 0;

	call_stack_leave_to(stack, MAX(depth, 1), EVENT_UNWOUND);
	call_stack_leave(stack, 0);
	if (!item->target || item->leaves_trace)
		return;
	if (!stack->frames.count && item->function->thunk)
		restart(state, target_of(item), 0);
	else if (!stack->frames.count)
		outer_frames_add_caller(state, target_of(item), false);
	else if (item->target != expected && !follow_emulated(state, expected, item))
		resume_elsewhere(state, target_of(item), expected);
}

/* Adds the event of an instruction or a PTWRITE. The caller fills in the rest. */
static struct event *add_address_event(struct thread_state *state, enum event_kind kind,
				       uint64_t address)
{
	struct event *event = call_stack_add_event(&state->stack, kind, 0);

	event->space = code_space(&state->view, address);
	event->address = address;
	return event;
}

/* Enters the kernel, with ring 0 traced. A sigreturn will come back to where the signal came. */
static void call_far(struct thread_state *state, const struct flow_item *item)
{
	uint64_t back = state->after_sigreturn ?: item->return_address;

	state->after_sigreturn = 0;
	enter(state, target_of(item), (struct frame){ .return_address = back, .flags = FRAME_FAR },
	      0);
}

/* The thread comes back from code outside the address filter, by a return, call or unwind. */
static void reenter(struct thread_state *state, struct code_location location)
{
	struct call_stack *stack = &state->stack;
	size_t depth = frame_search_return(stack, location.address, NEARBY_FRAMES);

	if (!stack->frames.count)
		restart(state, location, location.is_entry ? 0 : EVENT_NOT_CALLED);
	else if (depth > 1)
		call_stack_leave_to(stack, depth - 1, 0);
	else if (location.is_entry)
		enter(state, location, (struct frame){ 0 }, 0);
	else if (!frame_search_unwind(state, location, STACK_MAX_DEPTH))
		restart(state, location, EVENT_NOT_CALLED);
}

void branch_rules_apply(struct thread_state *state, const struct flow_item *item)
{
	enum flow_item_kind kind = item->kind;

	if (!state->stack.frames.count && kind < ITEM_REENTRY) {
		if (state->awaits_thunk_target && !item->leaves_trace)
			restart(state, target_of(item), item->to_entry ? 0 : EVENT_NOT_CALLED);
		return;
	}
	switch (kind) {
	case ITEM_NONE:
		break;
	case ITEM_INSTRUCTION:
		add_address_event(state, EVENT_INSTRUCTION, item->address)->mode = state->mode;
		break;
	case ITEM_PTWRITE:
		add_address_event(state, EVENT_PTWRITE, item->address)->payload = item->payload;
		break;
	case ITEM_CALL:
	case ITEM_RETURN:
	case ITEM_JUMP:
	case ITEM_INDIRECT_JUMP:
		branch_near(state, item);
		break;
	case ITEM_REENTRY:
		reenter(state, target_of(item));
		break;
	case ITEM_FAR_CALL:
		call_far(state, item);
		break;
	case ITEM_FAR_RETURN:
		leave_far(state, item);
		break;
	}
}

void branch_rules_follow(struct thread_state *state, const struct flow_item *item,
			 const struct flow_item *end, uint64_t instructions, uint64_t limit_ns)
{
	struct call_stack *stack = &state->stack;

	for (; item < end &&
	       (item = call_stack_follow(stack, item, end, instructions, limit_ns)) < end;
	     item++) {
		stack->now.time_ns = MAX(stack->now.time_ns, MIN(item->time_ns, limit_ns));
		stack->now.instructions = instructions + item->instructions;
		branch_rules_apply(state, item);
	}
}

void branch_rules_resume(struct thread_state *state, const struct decoded_run *decoded)
{
	struct code_location start = decoded->start;

	if (!state->stack.frames.count) {
		restart(state, start,
			start.is_entry && decoded->begin != BEGIN_MIDWAY ? 0 : EVENT_NOT_CALLED);
		if (!state->has_trace)
			outer_frames_consult_samples(state, decoded);
	} else if (decoded->begin == BEGIN_INTERRUPT) {
		enter(state, start,
		      (struct frame){ .return_address = state->expected_address,
				      .flags = FRAME_SIGNAL | FRAME_FAR },
		      EVENT_SIGNAL);
	} else if (!state->expected_address) {
		reenter(state, start);
	} else if (start.address != state->expected_address) {
		start.is_entry &= decoded->begin == BEGIN_ENABLE;
		resume_elsewhere(state, start, state->expected_address);
	}
}
