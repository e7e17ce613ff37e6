/* SPDX-License-Identifier: BSD-2-Clause */
/* The trigger's state, and what the files that implement trigger.h and counts.h offer each other.
 */
#pragma once

#include "loader/probes/overhead.h"
#include "loader/probes/placement.h"
#include "loader/trigger/catalog.h"
#include "loader/trigger/early_calls.h"
#include "loader/trigger/marks.h"
#include "loader/trigger/sightings.h"
#include "loader/trigger/trigger.h"

#define HIT_STACKS 16

/* The stack at a thread's latest hit, innermost frame first. `tid` is 0 once it is used up. */
struct hit_stack {
	uint32_t tid, frame_count;
	uint64_t frames[RECORD_MAX_FRAMES];
};

struct trigger {
	const struct trigger_options *options;
	struct catalog catalog;
	struct programs *programs;
	struct placement placement;
	struct overhead overhead;
	struct marks marks;
	bool was_running; /* a target had run with a function's file before it was probed */
	bool has_convention; /* something has been probed, by that of `placement` */
	struct id_list
		family; /* the targets, as of the latest record; BPF's map is ahead of that */
	const struct task_table *tasks;
	const struct binary_cache *binaries;

	struct hit_stack stacks[HIT_STACKS]; /* indexed by tid % HIT_STACKS */
	struct sightings sightings;
	struct early_calls early;
	uint64_t unsure_calls; /* dismissed hits of calls that a fiber has left, nobody knows
				  when */
	char captured[CAPTURE_MAX_ITEMS][CAPTURE_FORMATTED_BYTES]; /* of the latest hit */
	uint64_t trapped_processes; /* how many died of SIGTRAP */
	uint64_t next_stuck_ns; /* no call can be stuck before then */
};

/* A spec's matches in one file, and the process in which to probe them. */
struct probe_job {
	struct trigger_spec *spec;
	const struct spec_matches *matches; /* not empty */
	const char *path;
	struct probe_request request; /* without `id` and `function` */
	const struct code_files *callers; /* in which to look for calls of the functions; or NULL */
};

/* As placement_probe, for matches that may prove unfit. */
int trigger_probe(struct trigger *trigger, const struct probe_job *job, struct failure *failure);

/* The mapping of code at `address` in the process, or NULL. */
const struct record_mapping *trigger_mapping_at(const struct trigger *trigger, uint32_t pid,
						uint64_t address);

/* Whether the target's memory shows that a call which BPF takes to be running is over. */
bool trigger_has_left_call(const struct trigger *trigger, const struct trigger_message *hit);

/* As catalog_trigger_at, with the addresses of process `pid`. */
uint8_t trigger_index_at(const struct trigger *trigger, uint32_t pid, uint64_t address,
			 uint64_t *start);

/* Ends the open spans of a thread, given its EXIT record. */
void trigger_cut_off_spans(struct trigger *trigger, const struct record *exit);

/* Ends the open calls of a process that has exited. BPF itself ends only each thread's outermost.
 */
void trigger_cut_off_calls(struct trigger *trigger, uint32_t pid, uint64_t exit_ns);

/* How many calls have had no hit, and have a thread that is known to be inside them. */
uint64_t trigger_running_calls(const struct trigger *trigger);
