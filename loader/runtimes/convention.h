/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The part of a runtime's interface for probes: how its compiled code passes values, and on which
 * stacks it runs. It needs no process, and so no state. Only the table in convention.c knows the
 * modules by name. Code that none of them claims has C's convention.
 */
#pragma once

#include "common/elf/binary.h"
#include "include/convention.h"

/* By their numbers in DWARF. The last of each list counts only with `has_string_lengths`. */
struct convention_registers {
	uint8_t arguments[CONVENTION_ARGUMENTS], results[CONVENTION_RESULTS];
	uint8_t fiber;
};

#define FIBER_HEAD_WORDS 15

/* Where a runtime runs its code on fibers, whose stacks it may move. */
struct convention_fibers {
	uint16_t stack_top_offset; /* in the structure of a fiber, within its first words */
	/* By those words. `sp` is 0 while the fiber runs, and `high` once it has no stack. */
	struct fiber_stack (*stack_of)(const uint64_t head[FIBER_HEAD_WORDS]);
	/* How far below its caller's stack pointer a function keeps its return address, or 0. */
	uint32_t (*return_depth)(struct binary *binary, uint64_t function);
};

struct convention {
	const char *name; /* of the language */
	const struct convention_registers *registers;
	const struct convention_fibers *fibers; /* or NULL */
	bool has_string_lengths; /* as in `struct convention_places` */
	bool writes_below_stack; /* a return address may be overwritten as soon as it is popped */
	bool has_hidden_callers; /* no search of a file finds all the ways into a function */

	/* Each of these may be NULL. */
	const char *recovery_callee; /* a function may go on at a call of this, by no branch */
	const char *unfit_prefix; /* of the names of functions that switch stacks midway */
	const char *unwinding_remedy; /* for calls that were unwound unseen */
	const char *cost_remedy; /* for the cost of the module's own probes */
};

/* What a module with a convention of its own supplies. Each returns NULL for other code. */
struct convention_finder {
	const struct convention *(*of_file)(const struct binary *binary);
	const struct convention *(*at)(const struct binary *binary, uint64_t address);
};

extern const struct convention convention_of_c;

/* That of the runtime that is linked into the file, though parts of the file may be C's. */
const struct convention *convention_of_file(const struct binary *binary);

/* That of the code at the file's own `address`. */
const struct convention *convention_at(const struct binary *binary, uint64_t address);

/* The same as a number below MAX_CONVENTIONS, which is 0 for C. */
unsigned int convention_number_at(const struct binary *binary, uint64_t address);

struct convention_places convention_places_of(const struct convention *convention);
