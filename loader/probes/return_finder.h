/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Finds the instructions at which a function's calls begin, go on and end, each of which needs
 * a probe. Only 64-bit code is understood. Addresses are the ELF file's own. Nothing
 * here logs.
 */
#pragma once

#include "include/probes.h"
#include "loader/processes/function_lookup.h"

struct function_point {
	enum probe_point point;
	uint64_t address;
	/* Only for an entry. */
	uint64_t first_join; /* the next address to which the function itself jumps, or its end */
	bool may_join_anywhere; /* it has an indirect jump, not all of whose targets may be known */
};

/* What must be probed in a function, with all its clones and parts. */
struct function_points {
	/* The entries come last, so that BPF sees the end of each call whose entry it sees. */
	struct function_point *items;
	size_t count, capacity;
	/* A call may end at none of them: there is a tail call, an indirect jump or invalid code.
	 */
	bool leaves_by_jump;
};

/* Follows the branches from each entry of `function`. The caller frees the array. */
struct function_points function_points_of(struct binary *binary,
					  const struct function_matches *function);

/*
 * Moves `*address` past instructions with a VEX or similar prefix, which leave the stack pointer
 * alone. Kernels take some of those for jumps and skip them, so they must never get a probe.
 * Returns false if it meets invalid code first.
 */
bool function_points_make_safe(const struct binary *binary, uint64_t *address);
