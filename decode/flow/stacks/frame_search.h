/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Finds the open frame to which an address or a function belongs. A search returns a frame's depth,
 * or 0, and looks only at the innermost `reach` frames.
 */
#pragma once

#include "decode/flow/stacks/thread_state.h"

/* The reach of a search that may fail again and again on the same deep stack. */
#define NEARBY_FRAMES 256

/* A function and its cold part, which the compiler has moved away as "f.cold", count as one. */
bool frame_search_is_same_function(const struct function *a, const struct function *b);

/*
 * Without symbols, a cold part is known only by its .eh_frame entry, which begins inside a frame.
 * It may then belong to any function of its image.
 */
bool frame_search_may_be_part_of(const struct function *part, const struct function *whole);

/* Whether code of `function` may be running in `frame`. */
bool frame_search_may_hold(const struct frame *frame, const struct function *function);

/* Finds the frame that returns to `address`. */
size_t frame_search_return(const struct call_stack *stack, uint64_t address, size_t reach);

/*
 * The thread turns up in the middle of a function. Unwinds to the frame that called setjmp there,
 * or else to one of that function. Returns whether there was such a frame.
 */
bool frame_search_unwind(struct thread_state *state, struct code_location location, size_t reach);

/* As frame_search_unwind(), but failures have a budget, which keeps the time of decoding linear. */
bool frame_search_unwind_if_open(struct thread_state *state, struct code_location location);
