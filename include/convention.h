/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* What BPF knows of a calling convention. loader/runtimes/convention.h has the whole of it. */
#pragma once

#include "include/messages.h"

#define MAX_CONVENTIONS 4
#define CONVENTION_ARGUMENTS 7 /* those of --capture, and the length of the last */
#define CONVENTION_RESULTS 2

/* Each register is given by its offset in `struct pt_regs`. */
struct convention_places {
	__u16 arguments[CONVENTION_ARGUMENTS], results[CONVENTION_RESULTS];
	__u16 fiber; /* the register that points to the running fiber */
	__u16 stack_top; /* the offset in that of the top of its stack */
	bool has_fibers; /* whose stacks move, and which change threads */
	bool has_string_lengths; /* a string has no NUL, and its length is in the next register */
};
