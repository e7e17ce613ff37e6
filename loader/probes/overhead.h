/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Acts when the trigger's probes cost too much. First they move to cheaper places. If that is not
 * enough, the user is warned; with --overhead they are detached instead. A hit costs the same
 * whatever BPF does, so nothing less would help.
 *
 * --overhead is held twice. All hits together stay within its share of the targets' own CPU time,
 * which covers threads that are short-lived or mostly wait. And each thread's stay within its share
 * of the elapsed time, so that one does not spend what the others have earned.
 */
#pragma once

#include "loader/host/cpu_clocks.h"
#include "loader/probes/cost_account.h"
#include "loader/probes/placement.h"

#define OVERHEAD_WARNING_PERCENT 5

struct overhead {
	struct placement *placement;
	double percent; /* of --overhead, or 0 */
	bool has_warned;
	uint64_t on_since_ns, off_since_ns; /* the second is 0 while the probes are attached */
	uint64_t earlier_off_ns; /* the length of the pauses that are over */
	uint64_t cut_calls; /* they had begun, and were given up when the probes went */

	struct cost_account account;
	struct cpu_clocks clocks;
	struct {
		uint64_t time_ns, cost_ns, calls;
	} reviewed; /* up to where `account` knows the clock and BPF's sums */
};

/* What went without probes. */
struct untimed {
	uint64_t ns;
	struct call_estimate calls;
};

void overhead_init(struct overhead *overhead, struct placement *placement, double percent);
void overhead_clear(struct overhead *overhead);

/* The CPU time of a target counts from the first of these to the second. */
void overhead_add_process(struct overhead *overhead, uint32_t pid);
void overhead_end_process(struct overhead *overhead, uint32_t pid, uint64_t exit_ns);

/* Takes BPF's word that the probes are past a share. May warn, naming them by `name`. */
void overhead_take_report(struct overhead *overhead, const struct message *report,
			  const char *name);

/* Call it at each tick. It brings the probes back when that is due. */
void overhead_tick(struct overhead *overhead);

/* Up to the latest tick, or the exit of the last target. */
struct untimed overhead_untimed(const struct overhead *overhead);

/* Says what went untimed, if anything did. */
void overhead_log(const struct overhead *overhead, const char *name);
