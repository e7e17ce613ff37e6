/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The filters between the flow and a view. Each is a sink that feeds another sink, and keeps the
 * promises of decode/flow/event.h; above all, each ENTER that it passes on gets its LEAVE.
 *
 * A constructor takes `*sink` as the stage's output, and replaces it with the stage's input. The
 * destructors accept NULL.
 */
#pragma once

#include "decode/flow/flow.h"
#include "decode/views/shared/event_batch.h"
#include "decode/views/shared/selection.h"

/*
 * Keeps the selected threads, CPUs, time and function. A call that crosses a border of the time or
 * CPUs is cut there. Depths count from the outermost frame that is kept. Borrows `selection`.
 */
struct scope_stage *scope_stage_new(const struct trace *trace, const struct selection *selection,
				    struct event_sink *sink);
void scope_stage_free(struct scope_stage *stage);

/* Drops the calls that are shorter than `min_ns`, with their instructions. */
struct duration_stage *duration_stage_new(const struct trace *trace, uint64_t min_ns,
					  struct event_sink *sink);
void duration_stage_free(struct duration_stage *stage);

/*
 * Takes the place of the flow where there is no PT: gives `sink` the frames that sampled stacks
 * suggest, with EVENT_INFERRED, one thread after another. Returns 0, or the sink's error.
 */
int sampled_calls_run(const struct trace *trace, enum frame_detail detail,
		      const struct event_sink *sink);

/*
 * Takes the place of the flow for the calls that probes timed, one thread after another. It counts
 * them in `totals`. Returns 0, or the sink's error.
 */
int timed_calls_run(const struct trace *trace, const struct event_sink *sink,
		    struct flow_totals *totals);
