/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The flow turns a trace's Intel PT into events: calls, returns, instructions, gaps and errors.
 *
 * PT holds only what cannot be read from the code: a bit for each conditional branch (TNT packets),
 * the target of each indirect branch (TIP packets), and now and then the time. It names no thread,
 * function or frame. The flow finds those in stages, each in a folder of its own:
 *
 *   scan/     Reads the packets of one segment, from a PSB packet to the next, into arrays
 *             of bits, targets and times, and divides them into runs of unbroken execution.
 *   runs/     Finds each run's thread and address space, from its time and the recorded
 *             context switches. Also defines the results of decoding a run.
 *   engine/   Follows a run through the program's code (code/), and notes its calls, returns
 *             and jumps between functions as flow items.
 *   workers/  Splits each stream into work units of whole segments, and takes each unit
 *             through the three stages above, on several threads at once.
 *   stacks/   Applies one traced thread's flow items to its call stack, which gives events.
 *   merge/    flow_run() itself. Takes the decoded runs of all streams in the order of time,
 *             hands each to its thread's stack, and words all that the user is told.
 *
 * Three words come from decode/model/trace.h: a stream is the PT of one CPU or one thread, a slice
 * is one thread's turn on a CPU, and a space is a process's mappings for as long as none changes.
 *
 * The data passes one way:
 *
 *   stream -> work_unit -> psb_segment -> run -> decoded_run and flow_items -> event -> sink
 *
 * Up to the decoded runs, no segment depends on another, so the work is parallel. Stacks depend on
 * all that came before, so only the thread that calls flow_run() keeps them. The events are
 * therefore the same for either engine and any number of jobs. Most calls depend on no outer frame,
 * though. For a view that can take them so, the workers match those with their returns, and add
 * them up or list them, which leaves that thread little to do.
 */
#pragma once

#include <stdio.h>

#include "decode/flow/event.h"

/* Which events the sink gets. Each level costs more than the one before. */
enum flow_detail {
	FLOW_COUNTS, /* only gaps and errors */
	FLOW_SUMS, /* as FLOW_CALLS, but most calls come added up, in an EVENT_CALLS */
	FLOW_LISTS, /* as FLOW_CALLS, but most calls come listed, in an EVENT_CALLS */
	FLOW_CALLS, /* and ENTER, LEAVE and PTWRITE */
	FLOW_INSTRUCTIONS, /* and each instruction */
};

enum flow_engine {
	FLOW_ENGINE_AUTO, /* the fast engine, and the slow one for what that leaves */
	FLOW_ENGINE_LIBIPT /* libipt reads each packet and instruction, as a check */
};

struct flow_options {
	enum flow_detail detail;
	enum flow_engine engine;
	unsigned int jobs; /* 0: one for each CPU */
	bool quiet; /* log no warning, as on a second pass over the same trace */

	/* For FLOW_SUMS. */
	struct duration_sink durations; /* must be set */
	bool sums_paths; /* the sums are also by call path */

	/* For FLOW_LISTS. */
	bool lists_instructions; /* the lists' times are counts of instructions */
	/* Lists may lack shorter calls. The sink may raise it at any time. NULL stands for 0. */
	const _Atomic uint64_t *min_listed_ns;

	/* Where to write the debug log of packets and instructions, or NULL. */
	FILE *log_file;
	size_t log_on_error_bytes; /* write only this much before each error; 0: the whole log */
};

/* What one flow_run() decoded, whatever its detail. */
struct flow_totals {
	uint64_t bytes; /* of PT in all streams */
	uint64_t libipt_bytes; /* the same with FLOW_ENGINE_LIBIPT, and else 0 */
	uint64_t refused_bytes; /* of the segments that the fast engine refused */
	uint64_t instructions, calls, returns; /* near call and return instructions */
	uint64_t errors, gaps; /* `gaps` counts only losses: see `is_loss` in decoded_run.h */
};

/*
 * Decodes all streams of `trace`, gives the events to `sink` on the calling thread, and fills
 * `totals`. `sink` may be NULL. Trace errors are data: they become events and warnings, and
 * decoding goes on. Shows its progress. Returns 0, or the sink's error, which it does not log.
 */
int flow_run(const struct trace *trace, const struct flow_options *options,
	     const struct event_sink *sink, struct flow_totals *totals);
