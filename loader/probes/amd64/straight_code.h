/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Follows x86-64 code from a point to the next instruction that the kernel emulates at a uprobe, as
 * long as the instructions on the way take no time to speak of. Addresses are the ELF file's own.
 */
#pragma once

#include "common/elf/binary.h"
#include "common/x86/branch.h"

/* Sets of general registers have a bit for each, in the order of their encoding. Takes DWARF's. */
static inline uint16_t straight_code_register_bit(uint8_t number)
{
	static const uint8_t first_eight[] = { 0, 2, 1, 3, 6, 7, 5, 4 };

	return (uint16_t)(1U << (number < sizeof(first_eight) ? first_eight[number] : number));
}

struct way_rules {
	uint64_t end; /* the probe must lie before this address */
	uint16_t kept_registers;
	uint16_t fiber_register; /* of those: it points to memory that is always there; or 0 */
	bool keeps_strings; /* nothing may be stored where a captured string could lie */
	bool passes_pointers; /* else only the stack and the program's own variables may be touched
			       */
	bool follows_call; /* what lies just below the stack pointer must survive */
	bool avoids_calls;
};

struct probe_spot {
	uint64_t address; /* 0 if there is no such spot */
	int stack_growth; /* how many bytes the stack pointer has dropped on the way */
	bool is_push;
};

struct straight_way {
	struct probe_spot nearest; /* the first instruction that can take a probe */
	struct probe_spot emulated;
};

struct straight_way straight_code_follow(const struct binary *binary, uint64_t address,
					 const struct way_rules *rules);

/*
 * Moves `*end` back to the first instruction from `begin` on that changes one of `registers`.
 * Returns false if that must get no probe.
 */
bool straight_code_keep_registers(const struct binary *binary, uint64_t begin, uint64_t *end,
				  uint16_t registers);

/* Whether a kernel may skip it at a probe: it takes some VEX opcodes for jumps, or 0x90 for a nop.
 */
bool straight_code_is_misread(const ZydisDecodedInstruction *instruction);

/* Whether every kernel emulates the instruction at `address`. */
bool straight_code_is_emulated(const struct binary *binary, uint64_t address);

/* Whether all that lies from `begin` up to `end` is one endbr64. */
bool straight_code_is_landing_mark(const struct binary *binary, uint64_t begin, uint64_t end);
