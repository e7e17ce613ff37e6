/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Chooses the instructions whose probes time a function's calls most cheaply.
 *
 * The kernel emulates a few instructions, and single-steps all others, which in a virtual machine
 * costs over ten times as much. Which those are differs, so each architecture has a planner in a
 * folder of its own. A call is known by its slot: the word below the stack pointer as that was
 * before the call. x86-64 keeps the return address there.
 *
 * Only 64-bit code is understood. Addresses are the ELF file's own. Nothing here logs.
 */
#pragma once

#include "common/memory.h"
#include "loader/probes/probe.h"
#include "loader/processes/function_lookup.h"

struct plan_options {
	bool keeps_arguments; /* their registers must be unchanged at the entry's probe */
	bool keeps_result; /* likewise at a return site's */
	bool keeps_strings; /* and so must the memory to which they point */
	bool passes_pointers; /* an entry's probe may follow an access that can wait for a page */
	bool enters_inside; /* no PROBE_CALL, at which the function is not on the stack yet */
	bool avoids_calls; /* no probe moves onto a call, as a shadow stack demands */
	bool takes_poor_sites; /* of a function that leaves by a jump, where no `ret` can serve */
	size_t most_callers; /* a function with more direct calls gets no `return_sites` */
};

/*
 * `entries` with `rets` see every call, unless it `leaves_by_jump`. `entries` with `return_sites`
 * see the calls from those sites, which are all if it `has_all_callers`. Any other caller shows in
 * the return address at the entry, and plan_return_site() gives its probe.
 */
struct function_plan {
	/* The caller sets these two, and zeroes the rest. */
	const struct function_matches *function; /* with its clones and parts; not empty */
	uint16_t id; /* for the roles */

	struct probes entries; /* also the jumps and calls by which a call goes on at an entry */
	struct probes rets;
	struct probes return_sites; /* of the direct calls in the same file */
	bool lacks_entry; /* there is invalid code where a probe should be */
	bool leaves_by_jump; /* by a tail call or an indirect jump, and so may reach no `ret` */
	bool has_all_callers; /* nothing else in the file refers to it, and it is not exported */
	bool lacks_return_site; /* one of the direct calls has no fit place for a probe */
};

/* Fills in the plans for functions of one file. It reads all of the file once, for all of them. */
void plan_functions(struct binary *binary, struct function_plan *plans, size_t count,
		    const struct plan_options *options);

static inline void plan_free(struct function_plan *plan)
{
	array_free(&plan->entries);
	array_free(&plan->rets);
	array_free(&plan->return_sites);
}

enum site_fitness {
	SITE_IS_FIT,
	SITE_IS_POOR, /* it lies in a loop or after a setjmp, so the function's `rets` serve better
		       */
	SITE_IS_UNSAFE /* no call ends there; `probe` is not set */
};

/* Plans the probe for the calls that return to `address`, which may come from a target's stack. */
enum site_fitness plan_return_site(struct binary *binary, uint64_t address,
				   const struct plan_options *options, struct probe *probe);

/* Plans a PROBE_MARK on the instruction at `address`. Returns false if that must get no probe. */
bool plan_mark(const struct binary *binary, uint64_t address, uint16_t id, struct probe *probe);
