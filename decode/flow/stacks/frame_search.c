// SPDX-License-Identifier: BSD-2-Clause
/* The searches of a thread's frames: by return address, by function and by landing pad. */
#include "decode/flow/stacks/frame_search.h"

#include <string.h>
#include <sys/param.h>

#include "common/elf/binary.h"
#include "decode/flow/stacks/coroutines.h"
#include "decode/flow/stacks/longjmp.h"

/* How many frames one search may test against .gcc_except_table, which is slow. */
#define MAX_RECURSION_TRIED 1024

/* How many frames a thread's searches of its whole stack may pass in vain. */
#define MISSED_FRAMES_AT_FIRST (16ULL * STACK_MAX_DEPTH)
#define MISSED_FRAMES_PER_INSTRUCTION 4

/* The length of "f" in "f.cold". */
static size_t whole_name_length(const struct function *function)
{
	const char *suffix = function->is_cold_part ? strstr(function->symbol, ".cold") : NULL;

	return suffix ? (size_t)(suffix - function->symbol) : strlen(function->symbol);
}

bool frame_search_is_same_function(const struct function *a, const struct function *b)
{
	if (!(a->is_cold_part || b->is_cold_part) || a->image != b->image || !a->symbol ||
	    !b->symbol)
		return a == b;
	return whole_name_length(a) == whole_name_length(b) &&
	       memcmp(a->symbol, b->symbol, whole_name_length(a)) == 0;
}

bool frame_search_may_be_part_of(const struct function *part, const struct function *whole)
{
	return part->is_cold_part && !part->symbol && part->image == whole->image && !whole->is_plt;
}

bool frame_search_may_hold(const struct frame *frame, const struct function *function)
{
	return function->is_unbounded || function->thunk ||
	       frame_search_is_same_function(frame->function, function) ||
	       frame_search_may_be_part_of(function, frame->function);
}

size_t frame_search_return(const struct call_stack *stack, uint64_t address, size_t reach)
{
	for (size_t depth = stack->frames.count; depth && reach--; depth--)
		if (stack->frames.items[depth - 1].return_address == address)
			return depth;
	return 0;
}

/* Whether an exception that comes out of the call at `return_address` goes on at `pad`. */
static bool is_landing_pad(const struct thread_state *state, uint64_t return_address, uint64_t pad)
{
	const struct mapping *mapping = code_mapping(&state->view, pad);
	struct binary *binary = mapping ? mapping->image->binary : NULL;
	uint64_t elf_pad, found; /* as addresses in the ELF file */

	return binary &&
	       binary_offset_to_address(binary, pad - mapping->start + mapping->offset, &elf_pad) &&
	       binary_landing_pad(binary, return_address - pad + elf_pad, &found) &&
	       found == elf_pad;
}

/*
 * Finds a frame of the function at `location`. In a recursion, that is the innermost frame whose
 * call has `location` as its landing pad in .gcc_except_table, or else simply the innermost.
 */
static size_t find_function(const struct thread_state *state, struct code_location location,
			    size_t reach)
{
	const struct frame *frames = state->stack.frames.items;
	size_t top = state->stack.frames.count, innermost = 0, tried = 0;
	uint64_t pad = location.address;

	for (size_t depth = top; depth && reach-- && tried < MAX_RECURSION_TRIED; depth--) {
		if (!frame_search_is_same_function(frames[depth - 1].function, location.function))
			continue;
		if (!innermost) {
			innermost = depth;
			continue;
		}
		/* The tables are read only once a second frame shows that there is a choice. */
		if (!tried++ && (innermost == top ||
				 is_landing_pad(state, frames[innermost].return_address, pad)))
			break;
		if (is_landing_pad(state, frames[depth].return_address, pad))
			return depth;
	}
	return innermost;
}

/* Finds the frame whose call has its landing pad at `location`, in a cold part without a name. */
static size_t find_catcher(const struct thread_state *state, struct code_location location,
			   size_t reach)
{
	const struct frame *frames = state->stack.frames.items;
	size_t depth = state->stack.frames.count;

	for (reach = MIN(reach, MAX_RECURSION_TRIED); depth-- > 1 && reach--;)
		if (frame_search_may_be_part_of(location.function, frames[depth - 1].function) &&
		    is_landing_pad(state, frames[depth].return_address, location.address))
			return depth;
	return 0;
}

bool frame_search_unwind(struct thread_state *state, struct code_location location, size_t reach)
{
	coroutines_choose(state);

	size_t depth = longjmp_choose_frame(&state->stack, location.address, reach);

	if (!depth)
		depth = find_function(state, location, reach);
	if (!depth && location.function->is_cold_part)
		depth = find_catcher(state, location, reach);
	if (depth)
		call_stack_leave_to(&state->stack, depth, EVENT_UNWOUND);
	return depth;
}

bool frame_search_unwind_if_open(struct thread_state *state, struct code_location location)
{
	uint64_t budget = MISSED_FRAMES_AT_FIRST +
			  MISSED_FRAMES_PER_INSTRUCTION * state->stack.now.instructions;

	if (state->missed_frames > budget)
		return frame_search_unwind(state, location, NEARBY_FRAMES);
	if (frame_search_unwind(state, location, STACK_MAX_DEPTH))
		return true;
	if (state->stack.frames.count > NEARBY_FRAMES)
		state->missed_frames += state->stack.frames.count;
	return false;
}
