/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What the workers hand to the merge: work units, each with its decoded runs in the stream's order.
 * Gaps and errors travel as decoded runs too, so that they keep their place in that order.
 */
#pragma once

#include "decode/flow/runs/attribution.h"
#include "decode/flow/runs/call_span.h"

enum decoded_run_kind {
	DECODED_RUN, /* code, with its flow items */
	/*
	 * The kernel ran an instruction that a uprobe displaced. If that branched, `end_address` is
	 * its target.
	 */
	DECODED_PROBED,
	DECODED_PTWRITE, /* a value without the code around it; its address may be 0 */
	DECODED_GAP,
	DECODED_ERROR,
};

/*
 * A run after decoding, or a gap or error. An error divides a run into several of these. Runs that
 * only an address filter parts, with no timing packet between them, make a single one.
 */
struct decoded_run {
	enum decoded_run_kind kind;
	struct attribution attribution; /* a gap lasts from its `begin_ns` to its `end_ns` */
	uint64_t offset; /* in the stream, in bytes */
	size_t log_end; /* how many bytes of the unit's `log` come before this */

	struct code_location start; /* an error has only the address, where it occurred */
	union {
		uint64_t end_address; /* where the thread is expected to go on, or 0 */
		uint64_t payload; /* DECODED_PTWRITE */
	};
	uint32_t first_item, item_count; /* its range of the unit's `flow_items` */
	struct flow_counts counts;
	uint8_t begin; /* enum run_begin */
	uint8_t end; /* enum run_end */
	uint8_t mode; /* 16, 32 or 64 */
	bool starts_afresh; /* the thread's earlier frames have nothing to do with this run */

	/*
	 * The rest is for gaps and errors. A gap is a loss unless it is to be expected, as from a
	 * stop, a thread's start, a circular buffer or a guest, or only follows from another.
	 */
	bool is_loss;
	bool is_repeat; /* a copy for one more thread, shown only if that has trace to lose */
	uint8_t reason; /* enum flow_reason */
	uint8_t gap_cause; /* for REASON_RECORDED_GAP: enum gap_cause, GAP_CAUSE_COUNT if unknown */
	uint8_t libipt_error; /* enum pt_error_code, for REASON_LIBIPT */
	const struct image *missing_image; /* the image whose bytes were needed, or NULL */
};

/* Some whole segments of one stream, which one worker decodes, and the results. */
struct work_unit {
	const struct stream *stream;
	size_t begin, end; /* offsets in the stream */
	/* The range around them in which no bytes are missing. */
	size_t unbroken_begin, unbroken_end;
	size_t first_gap, end_gap; /* the range of the stream's gaps that it reports */

	ARRAY(struct decoded_run) decoded_runs;
	ARRAY(struct flow_item) flow_items;
	struct call_spans spans; /* only for FLOW_SUMS and FLOW_LISTS */

	/*
	 * The threads of the slices before this one already have a gap and have not run since, so a
	 * further gap is not repeated for them. NULL if no slice is known to be so.
	 */
	const struct slice *gap_reported_until;
	uint64_t refused_bytes; /* as in struct flow_totals */
	char *log; /* the unit's part of the debug log, or NULL */
	size_t log_size;
};
