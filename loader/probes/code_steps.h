/* SPDX-License-Identifier: BSD-2-Clause */
/* Reads one instruction for mapping_calls.c, which wants the constants that a call is given. */
#pragma once

#include "common/elf/binary.h"

#define STEP_ARGUMENTS 5
#define UNKNOWN_ARGUMENT UINT64_MAX /* one that is no constant */

struct code_step {
	uint64_t next; /* the address after it; 0 if it is invalid */
	uint64_t target; /* of a direct call or jump, or the slot of an indirect one; else 0 */
	uint64_t constant; /* an address in the file that it may be loading, if `has_constant` */
	bool has_constant;
};

/* Updates `arguments` by what the instruction puts into the registers of a call's first ones. */
struct code_step code_step_at(const struct binary *binary, uint64_t address,
			      uint64_t arguments[STEP_ARGUMENTS]);
