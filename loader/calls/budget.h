/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Keeps the probes of --calls within --overhead, which is a share of the CPU time that the targets
 * use for their own work. What they do not spend is saved, up to a limit, to pay for a burst.
 */
#pragma once

#include "loader/calls/timed_functions.h"
#include "loader/host/cpu_clocks.h"

struct budget {
	double share; /* 0 for no limit */
	uint64_t idle_part; /* the targets count as using at least this part of one CPU */
	double balance_ns; /* negative while the probes have cost too much */
	double trial_ns; /* the same for the smaller share of `auto`, which pays for its trials */
	double allowed_ns, length_ns; /* recent ones, like a function's `usage` */
	uint64_t spent_ns; /* since the last review */
	uint64_t reviewed_ns;
	struct cpu_clocks clocks;
};

/* A `share` of 1 is no limit. If --calls `has_names`, the savings begin full. */
void budget_init(struct budget *budget, double share, bool has_names);
void budget_free(struct budget *budget);

/* Counts the CPU time of a process from now on. Its first hit does that too. */
void budget_watch(struct budget *budget, uint32_t pid);

/* Charges a hit to a function, which may be NULL. Returns whether a review cannot wait. */
bool budget_charge(struct budget *budget, struct timed_function *function,
		   const struct call_message *message);

/* Gives a `reason` to the functions that are too hot. Call it at least ten times a second. */
void budget_review(struct budget *budget, struct timed_functions *functions);

/* The calls of a function since it was dropped as too hot, up to the latest review. */
struct call_estimate budget_unprobed_calls(const struct timed_function *function);

/* Which further functions may be tried. */
enum budget_room {
	ROOM_FOR_NONE,
	ROOM_FOR_LONG, /* those whose calls seem long, and so are hardly hot */
	ROOM_FOR_ANY /* the savings can pay for a hot one */
};

enum budget_room budget_room(const struct budget *budget);
