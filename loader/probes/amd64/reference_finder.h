/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Finds all that leads to the first bytes of some functions, from anywhere in their file. Whatever
 * only looks like a reference counts as one, except as a direct call. Addresses are the file's own.
 */
#pragma once

#include "loader/probes/call_finder.h"

struct entry_references {
	/* The caller sets these, and zeroes the rest. Entries must not overlap. */
	uint64_t address;
	uint64_t last; /* the furthest instruction that is of interest */
	struct address_range own; /* of the function, whose short jumps are known already */

	struct code_addresses calls; /* the return address of each direct call, ascending */
	bool has_others; /* its address is taken or exported, or a jump leads to it */
	bool is_entered_midway; /* something leads past `address`, and not past `last` */
};

/* Reads the file once. The caller frees each `calls`. */
void reference_finder_search(struct binary *binary, struct entry_references *entries, size_t count);
