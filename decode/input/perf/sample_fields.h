/* SPDX-License-Identifier: BSD-2-Clause */
/* The fields of a SAMPLE record that follow its ids, as far as a trace needs them. */
#pragma once

#include "decode/input/perf/file.h"

/* A field that the sample lacks is empty, or 0. */
struct perf_sample {
	uint64_t period;
	struct byte_cursor counters; /* of PERF_SAMPLE_READ; for perf_sample_next_counter() */
	struct byte_cursor chain; /* addresses, and PERF_CONTEXT_* marks */
	struct byte_cursor calls; /* struct perf_branch_entry of each open call, innermost first */
	uint64_t abi; /* PERF_SAMPLE_REGS_ABI_*; the task has no user mode if it is NONE */
	struct byte_cursor registers; /* one for each bit of the event's sample_regs_user */
	struct byte_cursor stack; /* from the user's stack pointer upwards */
};

/* Takes the fields off the record's body, which has `overran` set if they are not all there. */
void perf_sample_read(struct perf_record *record, struct perf_sample *sample);

/* Takes a counter off a copy of `counters`. Returns false at the end. */
bool perf_sample_next_counter(const struct perf_event_attr *attr, struct byte_cursor *counters,
			      uint64_t *id, uint64_t *value);

/* Returns false unless the sample has the registers of 64-bit code that unwinding begins with. */
bool perf_sample_dump(const struct perf_event_attr *attr, const struct perf_sample *sample,
		      const struct architecture *architecture, struct stack_dump *dump);
