/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Reads compiled 64-bit functions from end to end, to find their instructions and their direct
 * calls. Addresses are the ELF file's own. Nothing here logs.
 */
#pragma once

#include "common/elf/binary.h"
#include "common/memory.h"

struct code_addresses {
	uint64_t *items;
	size_t count, capacity;
};

/* The bounds of the function around `address`, with or without a name. False if there is none. */
bool call_finder_function_at(struct binary *binary, uint64_t address, struct address_range *range);

/*
 * For each byte of `range`, whether an instruction begins there. The caller frees the array. NULL
 * unless the whole range is valid code, which ends where the range does.
 */
bool *call_finder_instructions(const struct binary *binary, struct address_range range);

/* The function or PLT stub that has exactly this name, as the symbol table spells it, or NULL. */
const struct symbol *call_finder_callee(struct binary *binary, const char *name);

/* Adds the return address of each direct call of `callee`, until `sites` holds `most`. */
void call_finder_add_sites(struct binary *binary, uint64_t callee, size_t most,
			   struct code_addresses *sites);

/* The same for calls through the GOT slot at `slot`, as Rust and -fno-plt make them. */
void call_finder_add_slot_sites(struct binary *binary, uint64_t slot, size_t most,
				struct code_addresses *sites);

/* Whether the file defines the function of this name, or imports it. */
bool call_finder_may_call(struct binary *binary, const char *name);

/*
 * Adds, in ascending order and until `sites` holds `most`, the end of each 32-bit displacement that
 * leads to one of `targets`, as in a call, a jump or a load. Some may only look like one.
 */
void call_finder_add_references(const struct binary *binary, const struct code_addresses *targets,
				size_t most, struct code_addresses *sites);
