/* SPDX-License-Identifier: BSD-2-Clause */
/* The traced code: the mapping, instruction and function at an address. */
#pragma once

#include "common/x86/branch.h"
#include "decode/model/trace.h"

/* All the memory that a run can execute: its process's address space, and the kernel's. */
struct code_view {
	const struct space *user, *kernel;
};

/* The kernel's space for a kernel address that is mapped there, and otherwise the user's. */
static inline const struct space *code_space(const struct code_view *view, uint64_t address)
{
	return address_is_kernel(address) && space_find(view->kernel, address) ? view->kernel :
										 view->user;
}

/* The mapping that holds `address`, or NULL. */
const struct mapping *code_mapping(const struct code_view *view, uint64_t address);

/* Whether `address` is on the page where the kernel has probed instructions run. */
bool code_is_slot(const struct code_view *view, uint64_t address);

/* Decodes the instruction at `address`. It is INSTRUCTION_UNKNOWN if its bytes are missing. */
struct instruction code_instruction(const struct code_view *view, uint64_t address,
				    unsigned int mode);

/*
 * Follows the code from `address` for as long as it needs no packet, and returns where that ends:
 * at `goal`, at the first instruction that needs one or is missing, or somewhere in a long loop.
 */
uint64_t code_follow(const struct code_view *view, uint64_t address, unsigned int mode,
		     uint64_t goal);

/* As trace_function_at(), but the code in front of a kernel function counts as part of that. */
const struct function *code_function(const struct trace *trace, const struct code_view *view,
				     uint64_t address);

/* Whether `image` is the page through which a uprobe on a long NOP enters the kernel. */
bool code_is_trampoline(const struct image *image);
/* Whether `address` is on that page. */
bool code_in_trampoline(const struct code_view *view, uint64_t address);

/* An address that the flow reaches, with what the call stack needs to know about it. */
struct code_location {
	uint64_t address;
	const struct function *function; /* never NULL */
	bool is_entry; /* the address is known to be the function's first */
	/*
	 * A call of the address only pushes a frame: the function is no thunk, nor special as
	 * setjmp is, and the address is its entry, or else the function's bounds are unknown.
	 */
	bool is_plain_entry;
};

/* Looks up the function at `address`. The trace owns that function. */
struct code_location code_locate(const struct trace *trace, const struct code_view *view,
				 uint64_t address);

/*
 * Whether a jump from one function to the other matters to the call stack, as a tail call does. It
 * does not if either has unknown bounds. A caller that keeps no stacks passes NULL for both.
 */
static inline bool code_leaves_function(const struct function *from, const struct function *to)
{
	return from != to && !from->is_unbounded && !to->is_unbounded;
}
