/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Follows the traced processes and what they map. Every record about a task or a mapping passes
 * through here on its way to the host, whether BPF, perf, /proc or the stepper found it. So the
 * unwinder and the trigger see the same processes as the recording, and the output learns which
 * binaries its data refers to.
 */
#pragma once

#include "loader/calls/calls.h"
#include "loader/processes/binary_cache.h"
#include "loader/processes/outsiders.h"
#include "loader/runtimes/runtimes.h"
#include "loader/sideband/host.h"

/* It starts zeroed, with `host` and the two flags set. */
struct process_tracker {
	struct sideband_host host;
	bool system_wide;
	bool keeps_command_lines;
	struct trigger *trigger; /* is told of mappings, forks and exits; NULL without --trigger */
	struct calls *calls; /* likewise, for --calls */
	struct runtimes *runtimes; /* NULL until process_tracker_add_runtimes() */
	uint32_t command_pid; /* until its exec it is a copy of the recorder, and is not scanned */

	struct task_table tasks;
	struct binary_cache binaries;
	struct outsiders outsiders; /* those met since the last tidying */
	struct departed_process *departed; /* since the last tidying, by pid */
	struct unreachable_file *unreachable; /* the mapped files that could not be opened */
};

/* Call it before the first record. `programs` may be NULL. */
void process_tracker_add_runtimes(struct process_tracker *tracker, struct programs *programs);

void process_tracker_free(struct process_tracker *tracker);

/* Applies any record to the table of tasks, notes the binaries that it needs, and passes it on. */
void process_tracker_put(struct process_tracker *tracker, const struct record *record);

/* Tells the output that data of `time_ns` refers to the binary at this address. */
void process_tracker_need_code(struct process_tracker *tracker, uint32_t pid, uint64_t address,
			       uint64_t time_ns);

/* Puts a MAPPING record for new executable memory of a known process, and saves its binary. */
void process_tracker_add_mapping(struct process_tracker *tracker, const struct mapped_file *mapped);

/* The same for all that /proc shows of the process. What is known already is not put again. */
void process_tracker_scan_mappings(struct process_tracker *tracker, uint32_t pid, uint64_t time_ns);

/*
 * Prepares for a stack of the record's thread, if its process is not traced. The other arguments
 * are as in struct outsider.
 */
void process_tracker_meet_outsider(struct process_tracker *tracker, const struct record *record,
				   uint32_t parent_pid, bool runs_parents_code);

/*
 * The mapping that holds an address of a process, or NULL. It is valid until the tracker's next
 * call. An outsider's mapping is put, and its binary saved, only once it is asked for here.
 */
const struct record_mapping *process_tracker_mapping(struct process_tracker *tracker, uint32_t pid,
						     uint64_t address);

/*
 * Notes that the process has been on a CPU. A system-wide recording saves its binaries only then,
 * because most of a machine's processes sleep throughout.
 */
void process_tracker_note_run(struct process_tracker *tracker, uint32_t pid);

/* Lets the runtimes tidy, and closes the binaries that nothing maps. Call it about once a second.
 */
void process_tracker_tidy(struct process_tracker *tracker);
