/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Acts when the trigger's probes take too much of a thread's time. First they move to cheaper
 * places. If that is not enough, the user is warned; with --overhead they are detached instead,
 * until every thread is within its share again. A hit costs the same whatever BPF does, so nothing
 * less would help.
 */
#pragma once

#include "loader/probes/placement.h"

#define OVERHEAD_WARNING_PERCENT 5

struct overhead {
	struct placement *placement;
	double percent; /* of --overhead, or 0 */
	bool has_warned;
	uint64_t on_since_ns, off_since_ns; /* the second is 0 while the probes are attached */
	uint64_t entered_before; /* how many calls had begun by `on_since_ns` */
	double calls_per_ns; /* when the probes were last on */
	struct untimed {
		uint64_t ns; /* for which the probes were off */
		uint64_t estimated_calls; /* in that time, at the rate before it */
	} earlier; /* without the present pause */
	uint64_t cut_calls; /* they had begun, and were given up when the probes went */
};

void overhead_init(struct overhead *overhead, struct placement *placement, double percent);

/* Takes BPF's word that a thread is past its share. May warn, naming the probes by `name`. */
void overhead_take_report(struct overhead *overhead, const struct message *report,
			  const char *name);

/* Call it at each tick. It brings the probes back when that is due. */
void overhead_tick(struct overhead *overhead);

/* Up to now. */
struct untimed overhead_untimed(const struct overhead *overhead);

/* Says what went untimed, if anything did. */
void overhead_log(const struct overhead *overhead, const char *name);
