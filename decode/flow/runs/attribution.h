/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The attribution stage: which thread ran a run, when, and in which address space.
 *
 * A thread's own stream needs only the address space found. A CPU's stream mixes threads, and a run
 * belongs to the thread whose time slice on that CPU holds the run's time. If a timing packet lies
 * inside the run, that is certain. A shorter run is known only to lie between two timing packets.
 * If a context switch lies there too, these decide, in turn:
 *
 *   1. Which process owns the run's CR3, with ring 0 traced, or else maps the run's code.
 *   2. Which of two threads of one process had stopped where the run begins. Only the merge
 *      knows that, so the attribution names both.
 *
 * If neither decides, the run goes to no thread, and each that it could be from gets a gap.
 */
#pragma once

#include "decode/flow/code/code.h"
#include "decode/flow/scan/segment.h"

struct attribution {
	const struct thread *thread; /* NULL if unknown */
	const struct slice *slice; /* the thread's time on the CPU; NULL if none was chosen */
	/* A later slice, of another thread of the process, that fits the run as well; or NULL. */
	const struct slice *other_candidate;
	struct code_view view; /* `user` is the kernel's space if the process is unknown */
	uint64_t begin_ns, end_ns; /* estimates, which trail the truth, but lie in the slice */
	uint64_t latest_begin_ns; /* the run began no later than this; may be TIME_NEVER */
	uint64_t limit_ns; /* the slice's end, which no event may pass; or TIME_NEVER */
};

/*
 * One worker's last attribution. A filter or system calls can start a run every few bytes, but the
 * thread and its spaces seldom change, so most runs need only their times. A zeroed one is ready.
 */
struct attributor {
	struct attribution result;
	/* Any run of `stream`, unless that is NULL, has the same result within these two times. */
	const struct stream *stream;
	uint64_t from_ns, to_ns;
	bool is_steady; /* the last run lay within them, so the next with its times has its result
			 */
};

/* Sets the attributor's `result` for `run`. Like all functions here, it only reads the trace. */
void attributor_take(struct attributor *attributor, const struct flow_config *config,
		     const struct stream *stream, const struct psb_segment *segment,
		     const struct run *run);

/*
 * A run goes on across a replacement of JIT code, and with ring 0 traced, across a context switch.
 * If `run` does, this shortens it to end at the first indirect branch after that change, gives
 * `rest` the remainder, and returns true.
 */
bool attribution_split_run(const struct flow_config *config, const struct stream *stream,
			   const struct psb_segment *segment, struct run *run, struct run *rest);

/*
 * Ends `run` with the branch of the tip at `at`, and makes `rest` of what follows. `run` keeps the
 * time points before `at`.
 */
void attribution_split_at_tip(const struct psb_segment *segment, struct segment_cursor at,
			      struct run *run, struct run *rest);

/* Gives the run to the slice's thread, and clamps its times to the slice. */
void attribution_set_slice(struct attribution *attribution, const struct slice *slice);

/* The CPU on which a per-thread stream's run ran, or EVENT_NO_CPU. */
uint16_t attribution_find_cpu(const struct attribution *attribution);

/*
 * Finds the slices of the stream's CPU that overlap `from_ns` to `to_ns`. Sets `first`, and returns
 * the end of the range. Both are NULL if there are none, as for every per-thread stream.
 */
const struct slice *attribution_slices(const struct trace *trace, const struct stream *stream,
				       uint64_t from_ns, uint64_t to_ns,
				       const struct slice **first);

/* The thread of a per-thread stream at `time_ns`, or the trace's only thread; else NULL. */
const struct thread *attribution_of_stream(const struct trace *trace, const struct stream *stream,
					   uint64_t time_ns);
