/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What it takes to read one architecture's programs and recordings. Every build has all of these,
 * so that a recording decodes alike on any machine. Nothing here keeps state.
 */
#pragma once

#include <stdbool.h>

#include "common/text.h"
#include "include/arch.h"

#define MAX_REGISTERS 33
#define MAX_PRESERVED_REGISTERS 12
#define NO_REGISTER UINT8_MAX

/* A sample's registers have DWARF's numbers. */
struct register_set {
	uint8_t count;
	uint8_t sp, ip, frame_pointer;
	/* Where a call leaves its return address; NO_REGISTER if it pushes that. */
	uint8_t link;
	/* Those that a call preserves, and last the one in whose column DWARF has the return. */
	uint8_t preserved[MAX_PRESERVED_REGISTERS], preserved_count;
	uint8_t perf_numbers[MAX_REGISTERS]; /* each one's bit in perf's sample_regs_user */
};

/* What its bytes tell of some code, where unwind rules are missing or wrong. */
enum code_pattern {
	PATTERN_NONE,
	PATTERN_COROUTINE_START, /* the function of makecontext() returns to it */
	PATTERN_SIGNAL_RETURN, /* a signal's handler returns to it */
	PATTERN_STUB /* it only passes a call on, and leaves all as the caller had it */
};

/* A place in a file's code, with the bytes that may be read around it. */
struct code_place {
	const uint8_t *at;
	size_t before, after;
	uint64_t address;
};

/* A frame of Go's code, at one instruction. */
struct go_frame {
	int32_t cfa_offset; /* from the stack pointer */
	int32_t record_at; /* from the CFA; any return address on the stack is its second word */
	bool has_record; /* the caller's frame pointer is saved there */
	bool has_own_fp; /* and the frame pointer points at it */
};

struct architecture {
	const char *name; /* as uname(1) prints it */
	uint16_t elf_machine;
	uint32_t largest_page_bytes;
	/* By number, as far as the calls that all architectures share. */
	const char *const *system_calls;
	size_t system_call_count;

	struct register_set registers;
	uint16_t red_zone_bytes; /* that a function may use below the stack pointer */
	uint16_t signal_registers_offset; /* from the stack pointer at a PATTERN_SIGNAL_RETURN */
	/*
	 * The widths that user addresses can have, in falling order and ending with 0, if a return
	 * address may have a signature above its width.
	 */
	uint8_t address_widths[6];
	/* Whether the `size` bytes end with a call, so that a return address could follow them. */
	bool (*ends_with_call)(const uint8_t *bytes, size_t size);
	/* For a return address, `place` is the byte before it. */
	enum code_pattern (*pattern_at)(struct code_place place);
	/* `bytes` is the frame's size by Go's table, and at most `most_go_frame_bytes`. */
	struct go_frame (*go_frame_at)(struct code_place place, int32_t bytes);
	int32_t most_go_frame_bytes;

	uint32_t jump_slot, global_data, relative, indirect_relative; /* types of relocation */
	/*
	 * The slot of the GOT through which a PLT stub at `place` jumps; 0 if none begins there.
	 * `got_of_32_bit` is the table's address for 32-bit code, and else NULL.
	 */
	uint64_t (*slot_of_stub)(struct code_place place, const uint64_t *got_of_32_bit);
};

/* One for each row of arch.mk, such as architecture_amd64. */
#define DECLARE_ARCHITECTURE(arch) extern const struct architecture architecture_##arch;
EACH_ARCH(DECLARE_ARCHITECTURE)

/* These return NULL for one that is not known. i386 files count as x86-64's. */
const struct architecture *architecture_of_name(const char *name);
const struct architecture *architecture_of_machine(uint16_t elf_machine);

/*
 * Such as "read"; "syscall_512" for a number that has no name here, as is any if `architecture` is
 * NULL; or "unknown".
 */
struct short_text system_call_name(const struct architecture *architecture, uint16_t number);

/* The kernel has the upper half of the address space. */
static inline bool address_is_kernel(uint64_t address)
{
	return address >> 63;
}
