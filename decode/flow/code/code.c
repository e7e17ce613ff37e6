// SPDX-License-Identifier: BSD-2-Clause
/* Looks up addresses in the user's or the kernel's address space, whichever holds them. */
#include "decode/flow/code/code.h"

#include <string.h>

#include "decode/flow/code/special_functions.h"

/* The padding before a kernel function has 16 bytes, or with some options nearly 64. */
#define MAX_PREFIX_BYTES 64
/* Code can loop for ever without needing a packet. */
#define MAX_FOLLOWED_STEPS 4096

const struct mapping *code_mapping(const struct code_view *view, uint64_t address)
{
	return space_find(code_space(view, address), address);
}

bool code_is_slot(const struct code_view *view, uint64_t address)
{
	const struct mapping *mapping = code_mapping(view, address);

	return mapping && mapping->image->is_uprobe_slots;
}

struct instruction code_instruction(const struct code_view *view, uint64_t address,
				    unsigned int mode)
{
	uint8_t bytes[INSTRUCTION_MAX_BYTES];
	size_t size = space_read(code_space(view, address), address, bytes, sizeof(bytes));

	return instruction_decode(bytes, size, mode);
}

uint64_t code_follow(const struct code_view *view, uint64_t address, unsigned int mode,
		     uint64_t goal)
{
	for (int i = 0; i < MAX_FOLLOWED_STEPS && address != goal; i++) {
		struct instruction instruction = code_instruction(view, address, mode);

		if (!instruction_needs_no_packet(instruction.kind))
			break;
		address += instruction.size;
		if (instruction.kind == INSTRUCTION_JUMP || instruction.kind == INSTRUCTION_CALL)
			address += (uint64_t)(int64_t)instruction.displacement;
	}
	return address;
}

/*
 * Linux names the padding before a function f `__pfx_f` or `__cfi_f`. With call depth tracking or
 * FineIBT it holds code, at which calls of f begin.
 */
static bool is_prefix(const struct function *function)
{
	return function->symbol &&
	       (!strncmp(function->symbol, "__pfx_", 6) || !strncmp(function->symbol, "__cfi_", 6));
}

const struct function *code_function(const struct trace *trace, const struct code_view *view,
				     uint64_t address)
{
	const struct space *space = code_space(view, address);
	const struct function *function = trace_function_at(trace, space, address);

	for (int i = 0; i < MAX_PREFIX_BYTES && address_is_kernel(address) && is_prefix(function);
	     i++)
		function = trace_function_at(trace, space, ++address);
	return function;
}

bool code_is_trampoline(const struct image *image)
{
	/* The name is "[uprobes-trampoline]", but perf's record of the mapping cuts it short. */
	static const char name[] = "[uprobes-trampo";

	return !image->bytes && !strncmp(image->path, name, sizeof(name) - 1);
}

bool code_in_trampoline(const struct code_view *view, uint64_t address)
{
	const struct mapping *mapping = code_mapping(view, address);

	return mapping && code_is_trampoline(mapping->image);
}

struct code_location code_locate(const struct trace *trace, const struct code_view *view,
				 uint64_t address)
{
	const struct space *space = code_space(view, address);
	const struct function *function = code_function(trace, view, address);
	bool is_entry =
		!function->is_unbounded && trace_function_at(trace, space, address - 1) != function;

	return (struct code_location){ address, function, is_entry,
				       (is_entry || function->is_unbounded) && !function->thunk &&
					       special_function_of(function) == SPECIAL_ORDINARY };
}
