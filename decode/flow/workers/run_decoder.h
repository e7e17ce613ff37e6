/* SPDX-License-Identifier: BSD-2-Clause */
/* Decodes the runs of a scanned segment: finds each one's thread, and has an engine walk it. */
#pragma once

#include "decode/flow/engine/fast_engine.h"
#include "decode/flow/engine/libipt_follower.h"

/* One worker's state. Zero it, and set the walk's `config`, `segment` and `unit`. */
struct run_decoder {
	struct attributor attributor; /* its result is that of the present run */
	bool returns_lost; /* code was skipped, so the processor's return stack may hold more */
	/*
	 * Where the segment's last walk in user code ended, or 0. After a uprobe, that is the
	 * probed instruction.
	 */
	uint64_t last_stop_address;
	/* The segment's last run, if one that follows at the same time may join its decoded run. */
	const struct run *joinable;
	size_t joinable_count; /* how many decoded runs the unit has, if nothing came between */
	uint32_t deferred_bits; /* how many of the last run's bits belong to the next */
	/* The fast engine has refused a run, so the segment's results are void; and it is left out.
	 */
	bool was_refused, avoids_fast_engine;
	struct libipt_follower libipt;
	struct walk walk;
	struct fast_engine fast;
};

/* Forgets all that the runs so far have left, but for `avoids_fast_engine` and `defers_tips`. */
void run_decoder_begin_segment(struct run_decoder *decoder);

/* Adds the decoded runs, gaps and errors of the segment's next run to the unit. */
void run_decoder_take(struct run_decoder *decoder, const struct run *run);
